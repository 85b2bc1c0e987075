//! The stages that a unit can pass, and what a run tells them about it.

use std::sync::Arc;
use std::time::Duration;

use crate::analysis::Graph;
use crate::base::Result;
use crate::change::{Gate, Moved, await_review};
use crate::graph::NodeId;
use crate::plan::{
    Analyzed, Cause, Demand, Hooks, KnownOutputs, Lookout, Observed, OwnState, Plan, PlanKey,
    Plans, Readiness, Renders, Stop, Unit,
};
use crate::run::aim::Intent;
use crate::run::control::Control;
use crate::run::finished::Finished;
use crate::run::outcome::Verdict;
use crate::secrets::Mask;
use crate::select::Selection;
use crate::state::Located;

pub struct Stages<'a> {
    pub lookout: Lookout<'a>,
    pub plans: Plans<'a>,
    pub hooks: Hooks<'a>,
    pub gate: Gate<'a>,
    pub control: Arc<Control<'a>>,
}

/// What a run wants of one unit.
pub struct Assignment<'a> {
    pub intent: Intent,
    pub demand: Demand,
    /// It may get a quick preview if its last full plan took this long.
    pub quick_after: Option<Duration>,
    pub moved: Option<&'a Moved>,
    pub selection: &'a Selection,
}

pub enum Looked {
    Done(Box<Finished>),
    /// It needs an engine or a hook. With its state, if that has really been read.
    NeedsWork(Option<OwnState>),
}

impl From<Finished> for Looked {
    fn from(finished: Finished) -> Looked {
        Looked::Done(Box::new(finished))
    }
}

impl<'a> Stages<'a> {
    pub fn known(&self) -> &KnownOutputs<'a> {
        &self.lookout.known
    }

    pub fn finish(&self, analyzed: &Analyzed, verdict: Verdict) -> Finished {
        // Only the hooks of a plan with changes need them, and finding them takes time.
        let has_changes = verdict.plan().is_some_and(|plan| plan.has_changes);
        let ambient = if has_changes {
            self.gate.ambient_secrets()
        } else {
            &Mask::default()
        };
        Finished::of_unit(analyzed, ambient, verdict)
    }

    /// Takes a cached plan as this run's.
    pub fn adopt(&self, observed: &Observed, key: &PlanKey, plan: &Plan) {
        if self.plans.history.get(observed.unit.id()).key != Some(key.key) {
            self.gate.books.note_unchanged(observed, plan);
            self.keep_renders(observed);
        }
        self.plans.record_as(observed.unit, key, key.key);
    }

    pub fn keep_renders(&self, analyzed: &Analyzed) {
        if analyzed.summary().inputs.templates.is_empty() {
            return;
        }
        let unit = analyzed.unit;
        let (_, evaluation) = self.known().evaluate(unit);
        Renders::of_unit(&evaluation.detail, &unit.mask).keep(
            analyzed.graph(),
            unit.node,
            &unit.mask,
            self.hooks.narrator,
        );
    }

    /// Stops a unit whose plan nobody has seen in the report.
    pub fn check_reviewed(&self, unit: &Unit) -> Result<(), Stop> {
        let is_skipped =
            self.plans.graph.summary(unit.node).state.located == Located::NeedsWorkspace;
        match self.gate.consent.report() {
            Some(report) if !is_skipped => await_review(report, unit),
            _ => Ok(()),
        }
    }

    pub fn reasons(
        &self,
        observed: &Observed,
        assignment: &Assignment,
        key: &PlanKey,
        cause: Cause,
    ) -> Vec<String> {
        let why_selected =
            || why_selected(observed.graph(), assignment.selection, observed.unit.node);
        self.plans.reasons(observed, key, cause, why_selected)
    }
}

/// A unit that is to be destroyed needs no more than its state, until that turns out to hold something.
pub fn at_first(unit: &Unit, needed: Readiness) -> Readiness {
    if unit.goal.destroy {
        Readiness::State
    } else {
        needed
    }
}

pub fn has_nothing_to_destroy(observed: &Observed) -> bool {
    observed.unit.goal.destroy && observed.state.is_empty()
}

pub fn note_unselected(analyzed: &Analyzed) {
    for &upstream in &analyzed.upstreams.unselected {
        let id = analyzed.graph().id(upstream);
        analyzed.unit.note(format!(
            "rests on what is applied of {id}, which is not selected"
        ));
    }
}

/// Why a unit with no earlier plan is planned.
fn why_selected(graph: &Graph, selection: &Selection, unit: NodeId) -> Vec<String> {
    if let Some(edits) = selection.edits.get(&unit) {
        return edits.clone();
    }
    if !selection.edits.is_empty() && !selection.needed.contains(&unit) {
        let upstream = graph.dag.with_dependencies(&[unit].into());
        if let Some(&edited) = upstream
            .iter()
            .find(|node| selection.edits.contains_key(node))
        {
            return vec![format!(
                "it depends on {}, which was edited",
                graph.id(edited)
            )];
        }
    }
    vec!["no earlier plan".into()]
}
