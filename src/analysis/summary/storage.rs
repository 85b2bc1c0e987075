//! A backend's settings as values.

use std::collections::BTreeMap;

use crate::base::{Place, ProjectPath};
use crate::lang::Value;
use crate::state::{Backend, BackendKind};

/// A backend with all its settings, secrets included.
#[derive(Clone, Default)]
pub struct Storage {
    pub kind: BackendKind,
    pub values: BTreeMap<String, Value>,
    /// Those of the values that come from `backend_config`.
    pub extra: BTreeMap<String, Value>,
    pub workspace: Option<String>,
    /// The files of `backend_config`.
    pub files: Vec<ProjectPath>,
    pub place: Option<Place>,
}

/// Settings by their dotted names; `None` for an unknown one.
pub fn flatten(values: &BTreeMap<String, Value>) -> BTreeMap<String, Option<String>> {
    let mut flat = BTreeMap::new();
    let mut open: Vec<(String, Value)> = values.clone().into_iter().collect();
    while let Some((name, value)) = open.pop() {
        if let Some(fields) = value.fields() {
            open.extend(
                fields
                    .into_iter()
                    .map(|(key, value)| (format!("{name}.{key}"), value)),
            );
        } else if let Some(items) = value.items() {
            open.extend(
                items
                    .into_iter()
                    .enumerate()
                    .map(|(index, value)| (format!("{name}.{index}"), value)),
            );
        } else if !value.is_null() {
            flat.insert(name, value.to_text());
        }
    }
    flat
}

impl Storage {
    pub fn backend(&self) -> Backend {
        Backend {
            kind: self.kind.clone(),
            settings: flatten(&self.values),
        }
    }

    pub fn is_local(&self) -> bool {
        self.kind == BackendKind::Local
    }
}
