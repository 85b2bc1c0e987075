//! How a node's steps end.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::outcome::Verdict;
use super::shown_error::ShownError;
use crate::analysis::Parts;
use crate::change::Identity;
use crate::engine::Failure;
use crate::files::Files;
use crate::plan::{
    Analyzed, Observed, OutputSource, Plan, Reached, ReviewContext, Stop, UnitOutputs,
};
use crate::secrets::Mask;

pub struct Finished {
    pub verdict: Verdict,
    pub reasons: Vec<String>,
    /// Of a task or a template. A unit collects its own.
    pub notes: Vec<String>,
    /// What its readers get in place of its state.
    pub outputs: Option<UnitOutputs>,
    pub identity: Option<Identity>,
    /// Nothing is in its state.
    pub is_new: bool,
    /// For `explain`.
    pub parts: Option<Parts>,
    pub remarks: BTreeMap<String, String>,
}

impl Finished {
    pub fn new(verdict: Verdict, reasons: Vec<String>) -> Finished {
        Finished {
            verdict,
            reasons,
            notes: Vec::new(),
            outputs: None,
            identity: None,
            is_new: false,
            parts: None,
            remarks: BTreeMap::new(),
        }
    }

    /// `ambient` has the secrets that a hook's words may hold.
    pub fn of_unit(analyzed: &Analyzed, ambient: &Mask, verdict: Verdict) -> Finished {
        let unit = analyzed.unit;
        let mut identity = Identity::of(analyzed.summary());
        if let Some(plan) = verdict.plan() {
            for warning in &plan.warnings {
                unit.note(format!("the engine warns: {warning}"));
            }
            if unit.goal.is_targeted() {
                let targets = unit.goal.target.join(", ");
                unit.note(format!("TARGETED at {targets}: other changes are left out"));
            }
            let context: Option<ReviewContext> =
                serde_json::from_str(&plan.context).unwrap_or_default();
            identity.context = context.and_then(|it| it.with_hooks(analyzed, ambient).ok());
        }
        for note in &analyzed.summary().health.notes {
            unit.note(note);
        }
        Finished {
            identity: Some(identity),
            ..Finished::new(verdict, Vec::new())
        }
    }

    /// Gives the unit's readers the outputs of a plan.
    pub fn handing_on(self, observed: &Observed, plan: Arc<Plan>) -> Finished {
        Finished {
            outputs: planned_outputs(observed, plan),
            ..self
        }
    }

    /// `must_not_wait` where all that was going to be applied has been.
    pub fn stopped(stop: Stop, must_not_wait: bool, files: &Files, mask: &Mask) -> Finished {
        let (reached, failure) = match stop {
            Stop::NeedsUpstream { error, .. } if must_not_wait => (Reached::NoChange, error.into()),
            Stop::NeedsUpstream { reason, .. } | Stop::Deferred(reason) => {
                return Finished::new(Verdict::Deferred, vec![mask.text(&reason)]);
            }
            Stop::Skipped(reason) => {
                return Finished::new(Verdict::Skipped, vec![mask.text(&reason)]);
            }
            Stop::Failed(failure) => (Reached::NoChange, failure),
            Stop::FailedAt(reached, failure) => (reached, failure),
        };
        let Failure { errors, log, .. } = failure;
        let problems: Vec<ShownError> = errors
            .into_iter()
            .map(|error| ShownError::new(error, files, mask))
            .collect();
        let reasons = problems
            .iter()
            .map(|problem| problem.diagnostic.to_string())
            .collect();
        Finished::new(
            Verdict::Failed {
                problems,
                log,
                reached,
            },
            reasons,
        )
    }
}

fn planned_outputs(observed: &Observed, plan: Arc<Plan>) -> Option<UnitOutputs> {
    let goal = &observed.unit.goal;
    // An output that a targeted plan lacks may never have been applied, and must not pass for null.
    let mut declared = observed.summary().declared.outputs.iter();
    if goal.destroy || goal.is_targeted() && !declared.all(|name| plan.outputs.contains_key(name)) {
        return None;
    }
    Some(UnitOutputs {
        status: observed.state.status()?.clone(),
        state: observed.own_state().cloned().map(Arc::new),
        after_moves: observed.state.after_moves().cloned(),
        source: OutputSource::Plan(plan),
    })
}
