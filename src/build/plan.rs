//! What a plan showed, as the cache keeps it. It is never a plan file, and nothing can apply it.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::hiding::Secrets;
use super::outputs::OutputValues;
use super::review::Digester;
use crate::analysis::LoadedProject;
use crate::files::{Digest, Key};

/// It is in the key too, so releases that share a store never meet each other's plans.
pub(super) const VERSION: u32 = 2;
/// Of texts and files, which are named by their content.
pub(super) const BODY_VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub created: SystemTime,
    pub has_changes: bool,
    /// It is a plan to destroy, or leaves nothing of the unit.
    pub(super) is_teardown: bool,
    pub counts: Counts,
    /// Resources by address, then outputs as `output.NAME`.
    pub changes: Vec<Change>,
    /// What was changed outside the engine.
    pub drift: Vec<Change>,
    /// The engine's own.
    pub warnings: Vec<String>,
    pub(super) outputs: OutputValues,
    /// The applied values of the secret outputs that it changes.
    pub(super) former_secrets: Vec<String>,
    /// JSON: digests of what its apply would rest on and it does not show (see `review`).
    pub(super) context: String,
    pub(super) text: Digest,
    pub(super) json: Option<Digest>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub add: usize,
    pub change: usize,
    pub destroy: usize,
    pub import: usize,
    pub moved: usize,
    pub forget: usize,
    pub outputs: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Delete,
    Replace,
    Forget,
    Update,
    Create,
    /// Only moved or imported.
    Keep,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub address: String,
    pub action: Action,
    /// A replacement that only unknown values cause.
    pub uncertain: bool,
    pub imported: bool,
    pub moved_from: Option<String>,
    /// JSON: digests of the new values (see `review`).
    pub values: String,
    /// JSON: digests of the object's id and of the old values that change.
    pub before: String,
}

/// One change in the engine's JSON.
pub struct Entry<'j> {
    pub address: String,
    /// The resource's entry, or null for an output.
    pub resource: &'j Json,
    pub change: &'j Json,
}

impl<'j> Entry<'j> {
    /// The changes of resources, then those of outputs.
    pub fn all_changes(json: &'j Json) -> impl Iterator<Item = Entry<'j>> {
        let outputs = json["output_changes"].as_object().into_iter().flatten();
        let outputs = outputs.map(|(name, change)| Entry {
            address: format!("output.{name}"),
            resource: &Json::Null,
            change,
        });
        Entry::resources(&json["resource_changes"]).chain(outputs)
    }

    /// Providers turn a null into an empty collection on the first refresh, which is nobody's
    /// change.
    pub fn all_drift(json: &'j Json) -> impl Iterator<Item = Entry<'j>> {
        let differs = |entry: &Entry| {
            without_empties(&entry.change["before"]) != without_empties(&entry.change["after"])
        };
        Entry::resources(&json["resource_drift"]).filter(differs)
    }

    fn resources(list: &'j Json) -> impl Iterator<Item = Entry<'j>> {
        list.as_array().into_iter().flatten().map(|resource| {
            let address = resource["address"].as_str().unwrap_or_default();
            Entry {
                address: match resource["deposed"].as_str() {
                    Some(key) => format!("{address} (deposed {key})"),
                    None => address.to_owned(),
                },
                resource,
                change: &resource["change"],
            }
        })
    }

    fn is_imported(&self) -> bool {
        !self.change["importing"].is_null()
    }

    /// `None` where nothing happens to it.
    pub fn action(&self) -> Option<Action> {
        let actions = self.change["actions"].as_array()?;
        let has = |action: &str| actions.iter().any(|one| one == action);
        let is_moved = !self.resource["previous_address"].is_null();
        Some(match (has("create"), has("delete"), has("forget")) {
            (true, true, _) | (true, _, true) => Action::Replace,
            (true, ..) => Action::Create,
            (_, true, _) => Action::Delete,
            (.., true) => Action::Forget,
            _ if has("update") => Action::Update,
            _ if self.is_imported() || is_moved => Action::Keep,
            _ => return None,
        })
    }

    /// Whether every value that forces its replacement is unknown.
    fn has_only_unknown_causes(&self) -> bool {
        let is_unknown = |path: &Json| {
            let mut unknown = &self.change["after_unknown"];
            for step in path.as_array().into_iter().flatten() {
                if *unknown == true {
                    break;
                }
                unknown = match step.as_u64() {
                    Some(index) => &unknown[index as usize],
                    None => &unknown[step.as_str().unwrap_or_default()],
                };
            }
            any_true(unknown)
        };
        let causes = self.change["replace_paths"].as_array();
        causes.is_some_and(|paths| !paths.is_empty() && paths.iter().all(is_unknown))
    }
}

impl Change {
    pub fn is_output(&self) -> bool {
        self.address.starts_with("output.")
    }

    /// It has no digests, so it serves no review.
    pub(super) fn of_heading(address: &str, action: Action, secrets: &Secrets) -> Change {
        Change {
            address: secrets.address(address),
            action,
            uncertain: false,
            imported: false,
            moved_from: None,
            values: Json::Null.to_string(),
            before: Json::Null.to_string(),
        }
    }

    pub(super) fn read(entry: &Entry, secrets: &Secrets, digester: &Digester) -> Option<Change> {
        let action = entry.action()?;
        let moved_from = entry.resource["previous_address"].as_str();
        Some(Change {
            address: secrets.address(&entry.address),
            action,
            uncertain: action == Action::Replace && entry.has_only_unknown_causes(),
            imported: entry.is_imported(),
            moved_from: moved_from.map(|address| secrets.address(address)),
            values: digester.new_values(entry, secrets).to_string(),
            before: digester.old_values(entry, secrets).to_string(),
        })
    }
}

/// Whether a mask, such as `after_unknown`, marks anything.
pub(super) fn any_true(mask: &Json) -> bool {
    match mask {
        Json::Array(items) => items.iter().any(any_true),
        Json::Object(fields) => fields.values().any(any_true),
        other => *other == true,
    }
}

fn without_empties(value: &Json) -> Json {
    match value {
        Json::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(name, field)| (name.clone(), without_empties(field)));
            let kept: serde_json::Map<_, _> =
                fields.filter(|(_, field)| !field.is_null()).collect();
            if kept.is_empty() {
                Json::Null
            } else {
                kept.into()
            }
        }
        Json::Array(items) if items.is_empty() => Json::Null,
        Json::Array(items) => items.iter().map(without_empties).collect(),
        other => other.clone(),
    }
}

impl Plan {
    /// For a unit that needs no engine to tell.
    pub(super) fn without_changes() -> Plan {
        Plan {
            created: SystemTime::now(),
            has_changes: false,
            is_teardown: false,
            counts: Counts::default(),
            changes: Vec::new(),
            drift: Vec::new(),
            warnings: Vec::new(),
            outputs: OutputValues::new(),
            former_secrets: Vec::new(),
            context: String::new(),
            text: Digest::of(&[]),
            json: None,
        }
    }

    pub fn age(&self) -> Duration {
        // A clock that runs ahead must not make a plan immortal.
        self.created
            .elapsed()
            .unwrap_or_else(|ahead| ahead.duration())
    }

    pub(super) fn holds_secrets(&self) -> bool {
        !self.former_secrets.is_empty() || self.outputs.values().any(|it| it.is_secret)
    }

    /// Without the secrets that were known when it was made.
    pub fn text(&self, loaded: &LoadedProject) -> Option<String> {
        body(loaded, self.text)
    }

    /// The engine's own document, which holds secrets in clear.
    pub fn json(&self, loaded: &LoadedProject) -> Option<String> {
        body(loaded, self.json?)
    }
}

pub(super) fn body(loaded: &LoadedProject, content: Digest) -> Option<String> {
    loaded.cache.get(&body_key(loaded, content), BODY_VERSION)
}

/// Text and JSON are named by their content, so a plan is never paired with another's.
pub(super) fn body_key(loaded: &LoadedProject, content: Digest) -> Key {
    loaded.analyzer.hash.key("body", &content)
}

impl Counts {
    pub(super) fn of(changes: &[Change]) -> Counts {
        let resources = || changes.iter().filter(|change| !change.is_output());
        let count = |actions: &[Action]| {
            resources()
                .filter(|change| actions.contains(&change.action))
                .count()
        };
        Counts {
            add: count(&[Action::Create, Action::Replace]),
            change: count(&[Action::Update]),
            destroy: count(&[Action::Delete, Action::Replace]),
            import: resources().filter(|change| change.imported).count(),
            moved: resources()
                .filter(|change| change.moved_from.is_some())
                .count(),
            forget: count(&[Action::Forget]),
            outputs: changes.len() - resources().count(),
        }
    }

    /// From the line `Plan: 1 to add, 0 to change, 0 to destroy.`
    pub(super) fn of_text(text: &str) -> Counts {
        static COUNT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("([0-9]+) to ([a-z]+)").expect("valid"));
        let line = text
            .lines()
            .rfind(|line| line.starts_with("Plan: "))
            .unwrap_or_default();
        let count = |verb: &str| {
            let found = COUNT.captures_iter(line).find(|found| &found[2] == verb);
            found.and_then(|found| found[1].parse().ok()).unwrap_or(0)
        };
        Counts {
            add: count("add"),
            change: count("change"),
            destroy: count("destroy"),
            import: count("import"),
            forget: count("forget"),
            ..Counts::default()
        }
    }
}
