//! What a unit gives to those that read it: its outputs as they will be once its plan is applied.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::analysis::Summary;
use crate::plan::shown::output_value::{OutputValue, OutputValues};
use crate::plan::shown::plan::Plan;
use crate::secrets::Mask;
use crate::state::{Pattern, State, StateRef, Status};
use crate::template::Wanted;

#[derive(Clone)]
pub struct UnitOutputs {
    pub status: Status,
    pub state: Option<Arc<StateRef>>,
    /// What a `moved` block will make of that state.
    pub after_moves: Option<Arc<State>>,
    pub source: OutputSource,
}

#[derive(Clone)]
pub enum OutputSource {
    Plan(Arc<Plan>),
    State(Arc<Applied>),
}

pub struct Applied {
    pub values: OutputValues,
    /// Declared outputs that the state lacks, and not because they are null.
    pub never_applied: BTreeSet<String>,
}

impl UnitOutputs {
    pub fn applied(status: Status, state: Option<StateRef>, applied: Applied) -> UnitOutputs {
        UnitOutputs {
            status,
            state: state.map(Arc::new),
            after_moves: None,
            source: OutputSource::State(Arc::new(applied)),
        }
    }

    /// `summary` is the unit's own. Its code may say so before its state does.
    pub fn is_secret(&self, name: &String, summary: &Summary) -> bool {
        let is_marked = self.values().get(name).is_some_and(|value| value.is_secret);
        is_marked || summary.declared.sensitive_outputs.contains(name)
    }

    pub fn values(&self) -> &OutputValues {
        match &self.source {
            OutputSource::Plan(plan) => &plan.outputs,
            OutputSource::State(applied) => &applied.values,
        }
    }

    pub fn plan(&self) -> Option<&Arc<Plan>> {
        match &self.source {
            OutputSource::Plan(plan) => Some(plan),
            OutputSource::State(_) => None,
        }
    }

    pub fn was_never_applied(&self, name: &str) -> bool {
        matches!(&self.source, OutputSource::State(applied) if applied.never_applied.contains(name))
    }

    /// Neither planned in this run nor ever applied, so nothing is known of its outputs.
    pub fn is_blank(&self) -> bool {
        self.plan().is_none() && self.status.is_empty()
    }

    /// Whether the state already has what is wanted. A removed output is in the plan's changes
    /// alone.
    pub fn is_settled(&self, wanted: &Wanted) -> bool {
        let changes = self.plan().into_iter().flat_map(|plan| &plan.changes);
        let mut changed = changes.filter_map(|change| change.address.strip_prefix("output."));
        match wanted {
            Wanted::Output(name) => !changed.any(|changed| changed == name),
            Wanted::Outputs => changed.next().is_none(),
            Wanted::Resources(address) | Wanted::Instances(address) => {
                self.are_resources_settled(address)
            }
        }
    }

    pub fn are_resources_settled(&self, address: &str) -> bool {
        let plan = self.plan().filter(|plan| plan.has_changes);
        let Some((plan, pattern)) = plan.zip(Pattern::parse(address)) else {
            return true;
        };
        // A key that is hidden as a secret may be any.
        let may_match =
            |address: &String| pattern.rank(address).is_some() || address.contains(Mask::TEXT);
        let mut changed = plan
            .changes
            .iter()
            .flat_map(|change| change.moved_from.iter().chain([&change.address]));
        // A data source is read anew by every plan, and only an apply saves it.
        !pattern.is_data() && !changed.any(may_match)
    }

    /// The secrets among its outputs, as applied and as planned.
    pub fn secrets(&self) -> Vec<String> {
        let present = self.values().values().flat_map(OutputValue::secrets);
        let former = self
            .plan()
            .into_iter()
            .flat_map(|plan| plan.former_secrets.clone());
        present.chain(former).collect()
    }
}
