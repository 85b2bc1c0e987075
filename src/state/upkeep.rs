//! What a state notes beside its values: what a resource depends on, which provider configuration and
//! schema it has, and `create_before_destroy`. A destroy goes by these once the resource's code is gone.
//! A plan brings them up to date without showing a change, and only its apply stores them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::document::State;

#[derive(Default, Deserialize, PartialEq)]
#[serde(default)]
struct Notes {
    index_key: Value,
    deposed: String,
    /// OpenTofu has it here for a provider with `for_each`, and otherwise with the resource.
    provider: Option<String>,
    schema_version: u64,
    dependencies: BTreeSet<String>,
    create_before_destroy: bool,
}

impl State {
    /// Whether both have the same instances, with the same such notes.
    pub fn has_the_notes_of(&self, other: &State) -> bool {
        self.notes() == other.notes()
    }

    fn notes(&self) -> BTreeMap<[String; 6], Notes> {
        let mut found = BTreeMap::new();
        for resource in self.resources() {
            for instance in &resource.instances {
                let mut notes: Notes = serde_json::from_str(instance.get()).unwrap_or_default();
                notes
                    .provider
                    .get_or_insert_with(|| resource.provider.clone());
                let key = notes.index_key.to_string();
                let address = [
                    &resource.module,
                    &resource.mode,
                    &resource.kind,
                    &resource.name,
                    &key,
                    &notes.deposed,
                ];
                found.insert(address.map(String::clone), notes);
            }
        }
        found
    }
}
