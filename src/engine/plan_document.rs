//! The JSON of a saved plan, as types. What is not known here is refused: a word of a later engine
//! must never pass for "no change".

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::base::{Diagnostic, Result};

const FORMAT: &str = "1";

/// The engine's own document, with secrets in clear.
pub struct PlanJson {
    pub text: String,
    pub document: PlanDocument,
}

impl PlanJson {
    pub(super) fn parse(bytes: &[u8]) -> Result<PlanJson> {
        Ok(PlanJson {
            document: PlanDocument::parse(bytes)?,
            text: String::from_utf8_lossy(bytes).into_owned(),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PlanDocument {
    format_version: String,
    pub resource_changes: Vec<ResourceChange>,
    resource_drift: Vec<ResourceChange>,
    pub output_changes: BTreeMap<String, Difference>,
    prior_state: PriorState,
    planned_values: PlannedValues,
    configuration: Configuration,
    action_invocations: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct ResourceChange {
    pub address: String,
    #[serde(default, rename = "type")]
    kind: String,
    /// Its instance key, or null.
    #[serde(default)]
    pub index: Json,
    pub previous_address: Option<String>,
    pub mode: ResourceMode,
    pub deposed: Option<String>,
    pub action_reason: Option<String>,
    pub change: Difference,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResourceMode {
    Managed,
    Data,
    Ephemeral,
}

/// The old and the new value of a resource or an output. A mask has the value's shape, with `true`
/// for each part that it marks.
#[derive(Deserialize)]
pub struct Difference {
    /// `None` where nothing is written.
    #[serde(rename = "actions", deserialize_with = "read_action")]
    pub action: Option<Action>,
    #[serde(default)]
    pub before: Json,
    #[serde(default)]
    pub after: Json,
    #[serde(default)]
    pub after_unknown: Json,
    #[serde(default)]
    pub before_sensitive: Json,
    #[serde(default)]
    pub after_sensitive: Json,
    replace_paths: Option<Vec<Vec<Json>>>,
    importing: Option<IgnoredAny>,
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

fn read_action<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Option<Action>, D::Error> {
    let words = Vec::<String>::deserialize(json)?;
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    Ok(match words[..] {
        ["no-op" | "read" | "open"] => None,
        ["create"] => Some(Action::Create),
        ["update"] => Some(Action::Update),
        ["delete"] => Some(Action::Delete),
        ["forget"] => Some(Action::Forget),
        ["create", "delete" | "forget"] | ["delete" | "forget", "create"] => Some(Action::Replace),
        _ => {
            let message = format!("it has the unknown action {words:?}");
            return Err(serde::de::Error::custom(message));
        }
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PriorState {
    values: PriorValues,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PriorValues {
    root_module: PriorModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PriorModule {
    resources: Vec<PriorResource>,
    child_modules: Vec<PriorModule>,
}

/// An instance in the state from which the plan starts.
#[derive(Deserialize)]
pub struct PriorResource {
    pub address: String,
    #[serde(default, rename = "type")]
    kind: String,
    /// Its instance key, or null.
    #[serde(default)]
    pub index: Json,
    pub mode: ResourceMode,
    pub deposed_key: Option<String>,
    #[serde(default)]
    pub values: Json,
    #[serde(default)]
    pub sensitive_values: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PlannedValues {
    outputs: BTreeMap<String, PlannedOutput>,
}

#[derive(Deserialize)]
struct PlannedOutput {
    #[serde(rename = "type")]
    kind: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    root_module: ConfiguredModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfiguredModule {
    outputs: BTreeMap<String, IgnoredAny>,
}

impl PlanDocument {
    pub fn parse(bytes: &[u8]) -> Result<PlanDocument> {
        let refuse = |cause: String| {
            Diagnostic::new(format!("tfgraph cannot read the engine's plan: {cause}"))
                .hint("if the engine is newer than tfgraph, upgrade tfgraph")
        };
        let parsed = serde_json::from_slice::<PlanDocument>(bytes);
        let document = parsed.map_err(|error| refuse(error.to_string()))?;
        let version = &document.format_version;
        if version.split('.').next() != Some(FORMAT) {
            return Err(refuse(format!(
                "its `format_version` is {version:?}, and not {FORMAT}.x"
            )));
        }
        Ok(document)
    }

    /// The changes of resources, then those of outputs.
    pub fn changes(&self) -> impl Iterator<Item = PlanEntry<'_>> {
        let outputs = self.output_changes.iter().map(|(name, change)| PlanEntry {
            address: format!("output.{name}"),
            resource: None,
            change,
        });
        self.resource_changes
            .iter()
            .map(PlanEntry::of_resource)
            .chain(outputs)
    }

    /// Providers turn a null into an empty collection on the first refresh, which is nobody's
    /// change.
    pub fn drift(&self) -> impl Iterator<Item = PlanEntry<'_>> {
        let differs = |it: &&ResourceChange| {
            without_empties(&it.change.before) != without_empties(&it.change.after)
        };
        self.resource_drift
            .iter()
            .filter(differs)
            .map(PlanEntry::of_resource)
    }

    pub fn has_changes(&self) -> bool {
        !self.action_invocations.is_empty() || self.changes().any(|it| it.action().is_some())
    }

    pub fn shows_old_values(&self) -> bool {
        let mut shown = self.changes().chain(self.drift());
        shown.any(|it| it.action().is_some() && !it.change.before.is_null())
    }

    /// Those of all modules.
    pub fn prior_resources(&self) -> Vec<&PriorResource> {
        let mut found = Vec::new();
        let mut modules = vec![&self.prior_state.values.root_module];
        while let Some(module) = modules.pop() {
            modules.extend(&module.child_modules);
            found.extend(&module.resources);
        }
        found
    }

    /// Visits each instance as the plan leaves it, with its type: `data.TYPE` for a data source.
    pub fn each_value(&self, visit: &mut dyn FnMut(&str, &Json)) {
        for it in &self.resource_changes {
            let prefix = if it.mode == ResourceMode::Data {
                "data."
            } else {
                ""
            };
            visit(&format!("{prefix}{}", it.kind), &it.change.after);
        }
        for it in self
            .prior_resources()
            .into_iter()
            .filter(|it| it.mode == ResourceMode::Data)
        {
            visit(&format!("data.{}", it.kind), &it.values);
        }
    }

    /// Each part of a resource or an output that the engine marks as sensitive, before or after.
    pub fn sensitive_values(&self) -> Vec<&Json> {
        let mut found = Vec::new();
        for PlanEntry { change, .. } in self.changes() {
            add_marked(&change.before, &change.before_sensitive, &mut found);
            add_marked(&change.after, &change.after_sensitive, &mut found);
        }
        found
    }

    /// The engines give it only for a value that is wholly known.
    pub fn output_type(&self, name: &str) -> Option<&Json> {
        self.planned_values.outputs.get(name)?.kind.as_ref()
    }

    pub fn declares_output(&self, name: &str) -> bool {
        self.configuration.root_module.outputs.contains_key(name)
    }
}

/// The change of one resource instance or one output.
pub struct PlanEntry<'j> {
    pub address: String,
    /// `None` for an output.
    pub resource: Option<&'j ResourceChange>,
    pub change: &'j Difference,
}

impl<'j> PlanEntry<'j> {
    pub fn of_resource(resource: &'j ResourceChange) -> PlanEntry<'j> {
        let address = match &resource.deposed {
            Some(key) => format!("{} (deposed {key})", resource.address),
            None => resource.address.clone(),
        };
        PlanEntry {
            address,
            resource: Some(resource),
            change: &resource.change,
        }
    }

    pub fn is_imported(&self) -> bool {
        self.change.importing.is_some()
    }

    pub fn moved_from(&self) -> Option<&str> {
        self.resource?.previous_address.as_deref()
    }

    /// `None` where nothing happens to it.
    pub fn action(&self) -> Option<Action> {
        let is_kept = self.is_imported() || self.moved_from().is_some();
        self.change.action.or(is_kept.then_some(Action::Keep))
    }

    /// Whether every value that forces its replacement is unknown.
    pub fn has_only_unknown_causes(&self) -> bool {
        let is_unknown = |path: &Vec<Json>| {
            let mut unknown = &self.change.after_unknown;
            for step in path {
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
        let causes = self.change.replace_paths.as_deref().unwrap_or_default();
        !causes.is_empty() && causes.iter().all(is_unknown)
    }
}

/// Whether a mask, such as `after_unknown`, marks anything.
pub fn any_true(mask: &Json) -> bool {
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

/// Adds the parts of `value` at which `marks` has `true`.
pub fn add_marked<'j>(value: &'j Json, marks: &Json, found: &mut Vec<&'j Json>) {
    match marks {
        Json::Bool(true) => found.push(value),
        Json::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(at, marks)| add_marked(&value[at], marks, found)),
        Json::Object(fields) => fields
            .iter()
            .for_each(|(name, marks)| add_marked(&value[name], marks, found)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_actions(actions: &str) -> Result<PlanDocument> {
        let resource = format!(
            r#"{{"address": "a.b", "mode": "managed", "change": {{"actions": {actions}}}}}"#
        );
        let text = format!(r#"{{"format_version": "1.2", "resource_changes": [{resource}]}}"#);
        PlanDocument::parse(text.as_bytes())
    }

    #[test]
    fn each_known_action_has_its_meaning() {
        for (actions, expected) in [
            (r#"["no-op"]"#, None),
            (r#"["read"]"#, None),
            (r#"["create"]"#, Some(Action::Create)),
            (r#"["update"]"#, Some(Action::Update)),
            (r#"["delete"]"#, Some(Action::Delete)),
            (r#"["forget"]"#, Some(Action::Forget)),
            (r#"["delete", "create"]"#, Some(Action::Replace)),
            (r#"["create", "delete"]"#, Some(Action::Replace)),
            (r#"["create", "forget"]"#, Some(Action::Replace)),
        ] {
            let document = with_actions(actions).unwrap();
            assert_eq!(
                document.changes().next().unwrap().action(),
                expected,
                "{actions}"
            );
            assert_eq!(document.has_changes(), expected.is_some(), "{actions}");
        }
    }

    #[test]
    fn an_unknown_action_or_format_is_refused() {
        for actions in [r#"["retire"]"#, r#"["update", "delete"]"#, "[]", "null"] {
            assert!(with_actions(actions).is_err(), "{actions}");
        }
        for text in [
            "",
            "{}",
            r#"{"format_version": "2.0"}"#,
            r#"{"format_version": "10.1"}"#,
        ] {
            assert!(PlanDocument::parse(text.as_bytes()).is_err(), "{text}");
        }
        assert!(PlanDocument::parse(br#"{"format_version": "1.9", "new": 1}"#).is_ok());
    }
}
