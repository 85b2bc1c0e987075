//! What a plan showed, as the cache keeps it. It is never a plan file, and nothing can apply it.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::hiding::Secrets;
use super::output_value::OutputValues;
use super::shape::Digester;
use crate::analysis::LoadedProject;
use crate::base::ProjectPath;
use crate::engine::{Action, PlanEntry};
use crate::files::{Digest, Key};

/// It is in the key too, so releases that share a store never meet each other's plans.
pub const PLAN_VERSION: u32 = 6;

/// Of texts and files, which are named by their content.
pub const BODY_VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub created: SystemTime,
    pub has_changes: bool,
    /// It is a plan to destroy, or leaves nothing of the unit.
    pub is_teardown: bool,
    /// It deletes every resource that the unit has.
    pub deletes_all: bool,
    pub counts: Counts,
    /// Resources by address, then outputs as `output.NAME`.
    pub changes: Vec<Change>,
    /// What was changed outside the engine.
    pub drift: Vec<Change>,
    /// The engine's own.
    pub warnings: Vec<String>,
    pub outputs: OutputValues,
    /// The applied values of the secret outputs that it changes.
    pub former_secrets: Vec<String>,
    /// JSON: digests of what its apply would rest on and it does not show (see `review`).
    pub context: String,
    pub text: Digest,
    pub json: Option<Digest>,
    /// The files that only its real values name.
    pub named_paths: Vec<NamedPath>,
    /// What making it has written into the project, such as a zip that another unit may read.
    pub products: Vec<(ProjectPath, Digest)>,
    /// That of the state from which it starts.
    pub serial: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NamedPath {
    pub path: ProjectPath,
    /// The products under a directory.
    pub left_out: Vec<ProjectPath>,
    pub digest: Digest,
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

impl Change {
    pub fn is_output(&self) -> bool {
        self.address.starts_with("output.")
    }

    pub fn read(entry: &PlanEntry, secrets: &Secrets, digester: &Digester) -> Option<Change> {
        let action = entry.action()?;
        let moved_from = entry.moved_from();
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

impl Plan {
    /// For a unit that needs no engine to tell.
    pub fn without_changes() -> Plan {
        Plan {
            created: SystemTime::now(),
            has_changes: false,
            is_teardown: false,
            deletes_all: false,
            counts: Counts::default(),
            changes: Vec::new(),
            drift: Vec::new(),
            warnings: Vec::new(),
            outputs: OutputValues::new(),
            former_secrets: Vec::new(),
            context: String::new(),
            text: Digest::of(&[]),
            json: None,
            named_paths: Vec::new(),
            products: Vec::new(),
            serial: None,
        }
    }

    pub fn age(&self) -> Duration {
        // A clock that runs ahead must not make a plan immortal.
        self.created
            .elapsed()
            .unwrap_or_else(|ahead| ahead.duration())
    }

    pub fn holds_secrets(&self) -> bool {
        !self.former_secrets.is_empty() || self.outputs.values().any(|it| it.is_secret)
    }

    /// Without the secrets that were known when it was made.
    pub fn text(&self, loaded: &LoadedProject) -> Option<String> {
        cached_body(loaded, self.text)
    }

    /// The engine's own document, which holds secrets in clear.
    pub fn json(&self, loaded: &LoadedProject) -> Option<String> {
        cached_body(loaded, self.json?)
    }
}

pub fn cached_body(loaded: &LoadedProject, content: Digest) -> Option<String> {
    loaded.cache.get(&body_key(loaded, content), BODY_VERSION)
}

/// Text and JSON are named by their content, so a plan is never paired with another's.
pub fn body_key(loaded: &LoadedProject, content: Digest) -> Key {
    loaded.analyzer.hash.key("body", &content)
}

impl Counts {
    pub fn of(changes: &[Change]) -> Counts {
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
    pub fn of_text(text: &str) -> Counts {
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
