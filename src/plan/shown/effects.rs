//! What a plan would take away, judged by its content and never by the flags that made it.

use std::collections::BTreeMap;

use super::plan::Plan;
use crate::engine::{Action, Difference, PlanDocument, PlanEntry, ResourceChange, ResourceMode};

#[derive(Default)]
pub struct Effects {
    /// It is a plan to destroy, or leaves nothing of the unit.
    pub is_teardown: bool,
    /// It deletes every resource that the unit has, whatever it keeps or makes beside them.
    pub deletes_all: bool,
    /// The former addresses of the resources that it renames, by their new ones.
    pub renamed: BTreeMap<String, String>,
    /// The addresses of the resources that it deletes or replaces.
    pub destroyed: Vec<String>,
    /// Those of them that it does not replace.
    pub deleted: Vec<String>,
    /// The addresses of those that it creates anew.
    pub created: Vec<String>,
    /// It may destroy anything.
    pub is_unknown: bool,
}

impl Effects {
    /// For a command that destroys, and whose plan cannot be had.
    pub fn teardown() -> Effects {
        Effects {
            is_teardown: true,
            ..Effects::unknown()
        }
    }

    /// For any other command whose plan cannot be had.
    pub fn unknown() -> Effects {
        Effects {
            is_unknown: true,
            ..Effects::default()
        }
    }

    /// Of a plan that is only shown.
    pub fn of_preview(plan: &Plan) -> Effects {
        let addresses = |actions: &[Action]| {
            let changes = plan.changes.iter();
            let wanted = changes.filter(|it| !it.is_output() && actions.contains(&it.action));
            wanted.map(|it| it.address.clone()).collect()
        };
        Effects {
            is_teardown: plan.is_teardown,
            deletes_all: plan.deletes_all,
            renamed: plan
                .changes
                .iter()
                .filter_map(|it| Some((it.address.clone(), it.moved_from.clone()?)))
                .collect(),
            destroyed: addresses(&[Action::Delete, Action::Replace]),
            deleted: addresses(&[Action::Delete]),
            created: addresses(&[Action::Create]),
            is_unknown: false,
        }
    }

    pub fn of(plan: &PlanDocument) -> Effects {
        let is_managed = |it: &&ResourceChange| it.mode == ResourceMode::Managed;
        let managed: Vec<&ResourceChange> =
            plan.resource_changes.iter().filter(is_managed).collect();
        let is_deleted = |change: &Difference| change.action == Some(Action::Delete);
        let only_deletes = managed.iter().all(|it| is_deleted(&it.change));
        let drops_all_outputs = plan.output_changes.values().all(is_deleted);

        // Outside a plan to destroy, the engines say why each object goes, and an output goes only
        // with its block.
        let has_no_reason =
            |it: &&ResourceChange| it.action_reason.is_none() && it.deposed.is_none();
        let mut outputs = plan.output_changes.keys();
        let drops_declared_output =
            drops_all_outputs && outputs.any(|name| plan.declares_output(name));
        let is_destroy_mode =
            managed.iter().any(has_no_reason) || managed.is_empty() && drops_declared_output;

        let prior = plan.prior_resources().into_iter();
        let in_state = prior.filter(|it| it.mode == ResourceMode::Managed).count();
        let leaves_nothing = !managed.is_empty() && managed.len() >= in_state && drops_all_outputs;

        let addresses = |actions: &[Action]| {
            let wanted = managed
                .iter()
                .filter(|it| it.change.action.is_some_and(|it| actions.contains(&it)));
            wanted
                .map(|it| PlanEntry::of_resource(it).address)
                .collect()
        };
        let deleted = managed.iter().filter(|it| is_deleted(&it.change)).count();
        let former = |it: &&ResourceChange| {
            Some((
                PlanEntry::of_resource(it).address,
                it.previous_address.clone()?,
            ))
        };
        Effects {
            deletes_all: deleted > 0 && deleted >= in_state,
            renamed: managed.iter().filter_map(former).collect(),
            is_teardown: only_deletes && (is_destroy_mode || leaves_nothing),
            destroyed: addresses(&[Action::Delete, Action::Replace]),
            deleted: addresses(&[Action::Delete]),
            created: addresses(&[Action::Create]),
            is_unknown: false,
        }
    }
}
