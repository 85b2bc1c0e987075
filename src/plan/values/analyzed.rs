//! A unit's analysis with its upstreams' values filled in.

use std::sync::Arc;

use super::obstacle::{Condition, Obstacle, Readiness, obstacle};
use super::state_refs::StateRefs;
use super::upstreams::Upstreams;
use crate::analysis::{Graph, Summary};
use crate::base::Result;
use crate::files::{Files, Traced};
use crate::plan::stop::Stop;
use crate::plan::unit::Unit;
use crate::state::{Located, StateRef};

/// Enough to decide about a unit. It is remembered from build to build, so it costs little.
#[derive(Clone)]
pub struct Analyzed<'a> {
    pub unit: &'a Unit<'a>,
    pub upstreams: Arc<Upstreams<'a>>,
    /// A later view than the graph's, where that may be out of date.
    pub(in crate::plan::values) newer_files: Option<Arc<Files>>,
    pub summary: Arc<Traced<Summary>>,
    pub states: StateRefs,
}

impl<'a> Analyzed<'a> {
    pub fn summary(&self) -> &Summary {
        &self.summary.value
    }

    pub fn graph(&self) -> &'a Graph<'a> {
        self.upstreams.graph
    }

    pub fn files(&self) -> &Files {
        self.newer_files.as_deref().unwrap_or(&self.graph().files)
    }

    /// `None` where its address is not known before a plan.
    pub fn own_state(&self) -> Option<&StateRef> {
        self.states.own.as_ref()
    }

    pub fn runs_remotely(&self) -> bool {
        self.summary().state.backend.runs_remotely()
    }

    pub fn is_speculative(&self) -> bool {
        self.upstreams.are_speculative(self.summary())
    }

    /// Stops the unit until its upstreams are applied.
    pub fn wait(&self, why: &str) -> Stop {
        Stop::waiting(&self.upstreams.awaited(self.summary()), why)
    }

    /// Stops a unit that cannot go that far.
    pub fn require(&self, needed: Readiness) -> Result<(), Stop> {
        let summary = self.summary();
        let health = &summary.health;
        let own_errors = &self.graph().summary(self.unit.node).health.errors;
        let condition = Condition {
            has_sound_address: own_errors.is_empty() && self.own_state().is_some(),
            needs_workspace: summary.state.located == Located::NeedsWorkspace,
            has_errors: !health.errors.is_empty(),
            is_waiting: health.waiting,
            has_findings: !health.findings.is_empty(),
            lacks_a_value: self.upstreams.lack_a_value(summary),
            is_speculative: needed == Readiness::Apply && self.is_speculative(),
        };
        if needed > Readiness::State {
            for name in self.upstreams.absent_for_destroy(summary) {
                self.unit.note(format!("it gets null for {name}, since that unit's state is empty; `-var` can give its variable a value"));
            }
        }
        if needed >= Readiness::Check
            && let Some(error) = self.graph().output_without_edge(self.unit.node, summary)
        {
            return Err(error.into());
        }
        match obstacle(needed, condition) {
            None => Ok(()),
            Some(Obstacle::RefuseForErrors) => Stop::on_errors(&health.errors),
            Some(Obstacle::RefuseForFindings) => {
                Stop::on_errors(health.findings.iter().map(|it| &it.diagnostic))
            }
            Some(Obstacle::Defer(why)) => Err(self.wait(why)),
            Some(Obstacle::Skip) => Err(Stop::Skipped(
                "needs a workspace: give its stack `workspace = …`, or select one with the engine"
                    .into(),
            )),
        }
    }
}

/// The address of a unit's state, as reports and permits name it.
pub fn state_name(summary: &Summary) -> String {
    match &summary.state.located {
        Located::At(address) => address.to_string(),
        _ => format!(
            "an unknown place in the `{}` backend",
            summary.state.backend.kind
        ),
    }
}
