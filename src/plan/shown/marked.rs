//! The secrets that only a plan or a state shows: what the engine marks as sensitive, and what the code
//! has made of a secret. Hooks, provisioners and errors may print them.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::hiding::{Secrets, resource_of};
use crate::engine::{Difference, PlanDocument, ResourceChange, add_marked, any_true};
use crate::lang::Value;
use crate::secrets::Mask;
use crate::state::State;

fn add(mask: &Mask, values: Vec<&Json>) {
    for value in values {
        mask.add_all(Value::from_json(value).sensitive().secrets());
    }
}

pub fn learn_marked(mask: &Mask, plan: &PlanDocument) {
    add(mask, plan.sensitive_values());
}

fn has_new_secret(change: &Difference) -> bool {
    any_true(&change.after_sensitive) && any_true(&change.after_unknown)
}

/// Whether its apply may make a secret, which no mask knows before that has ended.
pub fn makes_secrets(plan: &PlanDocument) -> bool {
    plan.resource_changes
        .iter()
        .any(|it| has_new_secret(&it.change))
}

/// The values that an apply has given to what its plan marked and did not know.
pub fn learn_made(mask: &Mask, plan: &PlanDocument, state: &State) {
    for resource in plan
        .resource_changes
        .iter()
        .filter(|it| has_new_secret(&it.change))
    {
        for instance in state.instances(&resource.address) {
            let mut found = Vec::new();
            add_marked(
                &instance.values,
                &resource.change.after_sensitive,
                &mut found,
            );
            add(mask, found);
        }
    }
}

impl Secrets<'_> {
    /// A text that a secret has reached is one itself. A list or a map may hold much that is none.
    pub fn learn_reached(&self, plan: &PlanDocument) {
        let has_secret_key =
            |it: &&ResourceChange| it.index.as_str().is_some_and(|key| self.mask.finds(key));
        let keyed_by_secrets = BTreeSet::from_iter(
            plan.resource_changes
                .iter()
                .filter(has_secret_key)
                .map(|it| resource_of(&it.address)),
        );
        for resource in &plan.resource_changes {
            let address = resource_of(&resource.address);
            // Its other keys may be made of it, or be the one that it replaces.
            if keyed_by_secrets.contains(&address) {
                self.mask.add_all(resource.index.as_str());
            }
            let names = [self.present, self.former]
                .into_iter()
                .filter_map(|it| it.attributes.get(&address));
            for name in names.flatten() {
                let values = [&resource.change.before, &resource.change.after];
                self.mask
                    .add_all(values.into_iter().filter_map(|it| it[name].as_str()));
            }
        }
    }
}
