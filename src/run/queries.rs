//! What people ask of one unit, or do to it, outside a build.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::driver::Driver;
use super::finished::Finished;
use super::outcome::Verdict;
use super::shown_error::ShownError;
use super::start::Run;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::change::{Migration, Moved, forget, migrate_state, run_engine_command};
use crate::cloud::Environment;
use crate::engine::EngineCommand;
use crate::graph::NodeId;
use crate::lang::{Binding, Value};
use crate::plan::{Analyzed, Evaluation, Plan, Stop, Unit};
use crate::secrets::Mask;
use crate::state::{Backend, State};

pub(super) type Answer<T> = Result<T, Vec<ShownError>>;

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
    /// Its engine chooses a login or a server by other rules than tfgraph.
    pub logs_in_otherwise: bool,
}

impl Run<'_> {
    pub(super) fn on_unit<T>(
        &self,
        node: NodeId,
        work: impl FnOnce(&Unit) -> Result<T, Stop>,
    ) -> Answer<T> {
        let unit = self.unit(node);
        let result = work(&unit);
        for note in unit.take_notes() {
            self.stages
                .hooks
                .narrator
                .line(unit.id(), &unit.mask.text(&note));
        }
        let books = &self.stages.gate.books;
        books.history.save();
        let _ = books.record().save();
        result.map_err(|stop| {
            self.stages.learn_secrets(&unit);
            let finished =
                Finished::stopped(stop, self.aim.writes_states, &self.graph.files, &unit.mask);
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

    /// For a run that explains the unit and what it needs.
    pub fn last_plan(&self, node: NodeId) -> Option<LastPlan> {
        let unit = self.unit(node);
        let plans = &self.stages.plans;
        if !plans.history.get(unit.id()).is_current {
            return None;
        }
        let plan = plans.last_plan(unit.id())?;
        let moves = self.moves();
        let outcomes = Driver::drive_all(self, &moves);

        let moved = moves.get(&node).and_then(|it| it.as_ref().ok());
        let moved = moved.filter(|it| !it.changes.is_empty());
        let text = plan.text(&self.graph.loaded).map(|text| {
            unit.mask.add_all(self.stages.known().secrets());
            let (_, evaluation) = self.stages.known().evaluate(&unit);
            moved.map(Moved::text).unwrap_or_default() + &evaluation.secrets(&unit).plan_text(&text)
        });
        let outcome = outcomes.into_iter().find(|it| it.node == node)?;
        let staleness = match outcome.verdict {
            Verdict::Cached(_) => Vec::new(),
            _ => outcome.reasons,
        };
        Some(LastPlan {
            plan,
            text,
            staleness,
        })
    }

    pub fn state_of(&self, node: NodeId) -> Answer<AppliedState> {
        self.on_unit(node, |_| {
            let applied = self.stages.known().applied_unit(node)?;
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

    /// Its variables, with what is applied upstream where this run can read that.
    pub fn variables_of(&self, node: NodeId) -> Answer<(BTreeMap<String, Binding>, Mask)> {
        self.on_unit(node, |unit| {
            let mut bindings = self.evaluate_sound(unit)?.1.detail.bindings;
            let files = self.graph.secret_files(node);
            for binding in bindings
                .values_mut()
                .filter(|it| files.iter().any(|file| it.is_from(file)))
            {
                binding.value = binding.value.clone().sensitive();
            }
            Ok((bindings, unit.mask.clone()))
        })
    }

    /// A Buildfile's expression, as a unit would see it in its `inputs`, with what is applied upstream.
    pub fn evaluate(&self, text: &str, unit: Option<NodeId>) -> Result<Value> {
        let (graph, project) = (self.graph, self.graph.project());
        let spec = unit.map(|unit| graph.unit(unit));
        let outputs = |name: &str, path: &[&str], _| {
            let node = project.resolve(name, spec.and_then(|it| it.env.as_deref()))?;
            let applied = self.stages.known().applied_unit(node)?.outputs;
            let declared = &graph.summary(node).declared;
            let value = |name: &String| {
                let found = applied.values().get(name);
                let is_secret = applied.is_secret(name, graph.summary(node));
                let value = found.map_or_else(Value::unknown, |it| it.bare());
                (
                    name.clone(),
                    if is_secret { value.sensitive() } else { value },
                )
            };
            let mut all: BTreeMap<_, _> = declared.outputs.iter().map(value).collect();
            let Some(&output) = path.first() else {
                return Ok(Value::object(all));
            };
            all.remove(output).ok_or_else(|| {
                Diagnostic::new(format!("stack `{name}` has no output `{output}`"))
                    .suggest(output, &declared.outputs)
            })
        };
        let ambient = self.stages.gate.ambient_secrets();
        let value = project
            .evaluate(&graph.files, text, spec, &outputs)
            .map_err(|error| ambient.diagnostic(error))?;
        Ok(if ambient.finds(&value.canonical()) {
            value.sensitive()
        } else {
            value
        })
    }

    /// `None` where the address of its state is not known before a plan.
    pub fn backend_of(&self, node: NodeId) -> Answer<Option<ReachedBackend>> {
        self.on_unit(node, |unit| {
            let (analyzed, _) = self.evaluate_sound(unit)?;
            let Some(own) = analyzed.own_state() else {
                return Ok(None);
            };
            let env = analyzed.upstreams.states.access.login(own, &unit.mask)?;
            Ok(Some(ReachedBackend {
                logs_in_otherwise: analyzed.upstreams.states.access.logs_in_otherwise(own),
                env,
                backend: own.backend.clone(),
                mask: unit.mask.clone(),
            }))
        })
    }

    fn evaluate_sound<'u>(
        &'u self,
        unit: &'u Unit<'u>,
    ) -> Result<(Analyzed<'u>, Evaluation), Stop> {
        let (analyzed, evaluation) = self.stages.known().evaluate(unit);
        let summary = analyzed.summary();
        Stop::on_errors(summary.health.errors.iter().chain(summary.unparsed()))?;
        Ok((analyzed, evaluation))
    }

    /// Runs any engine command in the prepared unit, and returns its exit status.
    pub fn run_command(&self, node: NodeId, command: &EngineCommand) -> Answer<i32> {
        self.on_unit(node, |unit| {
            run_engine_command(&self.stages.gate, &self.stages.hooks, unit, command)
        })
    }

    /// `migrate --forget`; says what was forgotten.
    pub fn forget(&self, id: &str) -> Result<String> {
        let inspector = &self.stages.gate.inspector;
        let of_present = |node| {
            let seen = inspector
                .states()
                .observe_now(&inspector.known.state_of(node)?)
                .ok()?;
            Some(
                inspector
                    .past()
                    .for_unit(self.graph, node, Some(&seen.status)),
            )
        };
        let past = self.graph.project().position(id).and_then(of_present);
        forget(self.graph, past.unwrap_or(inspector.past()), id)
    }

    pub fn migrate(
        &self,
        node: NodeId,
        from: Option<(&str, ProjectPath)>,
        agree: &dyn Fn(&Migration) -> bool,
    ) -> Answer<Option<Migration>> {
        self.on_unit(node, |unit| {
            self.check_selection()?;
            migrate_state(&self.stages.gate, unit, from, agree)
        })
    }
}
