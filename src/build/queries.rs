//! What people ask of one unit, or do to it, outside a build.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::binding::Analysis;
use super::check::last_plan;
use super::context::UnitContext;
use super::run::stopped;
use super::stop::Stop;
use super::{Builder, EngineCommand, Migration, Plan, Run, ShownError, Verdict, change};
use crate::analysis::Graph;
use crate::base::{Diagnostic, ProjectPath};
use crate::cloud::Environment;
use crate::graph::NodeId;
use crate::lang::Binding;
use crate::secrets::Mask;
use crate::select::Selection;
use crate::state::{Backend, Located, State};

type Answer<T> = Result<T, Vec<ShownError>>;

/// The plan with which a unit's last run ended.
pub struct LastPlan {
    pub plan: Arc<Plan>,
    /// Without what is secret now.
    pub text: Option<String>,
    /// Why a build would not serve it.
    pub staleness: Vec<String>,
}

/// A unit's state, with what must not be shown of its outputs unasked.
pub struct AppliedState {
    pub state: Arc<State>,
    pub secret_outputs: Vec<String>,
    pub mask: Mask,
}

/// A unit's backend with its secrets, and what it logs in with.
pub struct ReachedBackend {
    pub backend: Backend,
    pub env: Environment,
    pub mask: Mask,
}

impl Run<'_> {
    fn on_unit<T>(
        &self,
        node: NodeId,
        work: impl FnOnce(&UnitContext) -> Result<T, Stop>,
    ) -> Answer<T> {
        let unit = UnitContext::new(&self.context, node);
        let result = work(&unit);
        for note in unit.take_notes() {
            self.context
                .observer
                .line(unit.id(), &unit.mask.text(&note));
        }
        self.context.history.save();
        let _ = self.context.memory.save();
        result.map_err(|stop| {
            self.learn_secrets(&unit);
            let finished = stopped(&self.context, stop, &unit.mask);
            if let Verdict::Failed { problems, .. } = finished.verdict {
                return problems;
            }
            let diagnostic =
                Diagnostic::new(format!("{} {}", unit.id(), finished.reasons.join("; ")));
            vec![ShownError {
                diagnostic,
                line: None,
            }]
        })
    }

    fn analysis<'r>(&'r self, unit: &UnitContext<'r>) -> Analysis<'r> {
        let upstreams = self.known.upstreams_of(&self.context, unit.node);
        Analysis::of(unit, Arc::new(upstreams), None)
    }

    /// Adds a unit's secrets to its mask: the source line that an error shows may hold one.
    pub(super) fn learn_secrets(&self, unit: &UnitContext) {
        self.analysis(unit);
    }

    /// In `Mode::Explain`. `selection` is the unit and what it needs.
    pub fn last_plan(&mut self, selection: &Selection, node: NodeId) -> Option<LastPlan> {
        let id = self.context.graph.id(node);
        let is_current = self.context.history.get(id).is_current;
        let plan = last_plan(&UnitContext::new(&self.context, node)).filter(|_| is_current)?;
        self.begin(selection).ok()?;
        self.drive_all();
        let run = &self.context;
        let unit = UnitContext::new(run, node);
        let text = plan.text(&run.graph.loaded).map(|text| {
            unit.mask.add_all(self.known.secrets());
            self.analysis(&unit).secrets(&unit).plan_text(&text)
        });
        let moved = unit
            .moved()
            .ok()
            .flatten()
            .filter(|it| !it.changes.is_empty());
        let text = text.map(|text| moved.map(|it| it.text()).unwrap_or_default() + &text);
        let outcome = self.outcome_of(node)?;
        let staleness = match &outcome.verdict {
            Verdict::Cached(_) => Vec::new(),
            _ => outcome.reasons.clone(),
        };
        Some(LastPlan {
            plan,
            text,
            staleness,
        })
    }

    pub fn state_of(&self, node: NodeId) -> Answer<AppliedState> {
        self.on_unit(node, |_| {
            let applied = self.known.applied_unit(&self.context, node)?;
            let outputs = applied.outputs.values().iter();
            Ok(AppliedState {
                secret_outputs: outputs
                    .filter(|(_, it)| it.is_secret)
                    .map(|(name, _)| name.clone())
                    .collect(),
                state: applied.state,
                mask: applied.mask,
            })
        })
    }

    /// Its variables, with what is applied upstream where this run's mode can read that.
    pub fn variables_of(&self, node: NodeId) -> Answer<(BTreeMap<String, Binding>, Mask)> {
        self.on_unit(node, |unit| {
            let analysis = self.analysis(unit);
            let summary = analysis.summary();
            Stop::on_errors(summary.health.errors.iter().chain(summary.unparsed()))?;
            Ok((analysis.detail.bindings.clone(), unit.mask.clone()))
        })
    }

    /// `None` where the address of its state is not known before a plan.
    pub fn backend_of(&self, node: NodeId) -> Answer<Option<ReachedBackend>> {
        self.on_unit(node, |unit| {
            let analysis = self.analysis(unit);
            let summary = analysis.summary();
            Stop::on_errors(summary.health.errors.iter().chain(summary.unparsed()))?;
            let Some(own) = &analysis.bound.states.own else {
                return Ok(None);
            };
            Ok(Some(ReachedBackend {
                env: own.login_environment(unit.run, &unit.mask)?,
                backend: own.backend.clone(),
                mask: unit.mask.clone(),
            }))
        })
    }

    /// Runs any engine command in the prepared unit, and returns its exit status.
    pub fn run_command(&self, node: NodeId, command: &EngineCommand) -> Answer<i32> {
        self.on_unit(node, |unit| change::run_command(unit, &self.known, command))
    }

    pub fn migrate(
        &self,
        node: NodeId,
        from: Option<(&str, ProjectPath)>,
        agree: &dyn Fn(&Migration) -> bool,
    ) -> Answer<Option<Migration>> {
        self.on_unit(node, |unit| {
            super::guards::check_selection(&self.context, &self.known, &[node].into())?;
            change::migrate(unit, &self.known, from, agree)
        })
    }
}

impl Builder<'_> {
    /// How a unit's state was last read, unless that is a plain file.
    pub fn way_to_state(&self, graph: &Graph, unit: NodeId) -> Option<String> {
        match &graph.summary(unit).state.located {
            Located::At(address) => self.reader.way_to(address),
            _ => None,
        }
    }
}
