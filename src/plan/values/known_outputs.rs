//! The outputs that a run knows: what it has planned or applied, and else what the states hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use super::analyzed::Analyzed;
use super::binder::Binder;
use super::evaluation::Evaluation;
use super::outputs::{Applied, UnitOutputs};
use super::state_refs::StateRefs;
use super::upstreams::Upstreams;
use crate::analysis::{Link, Unknowns, Via};
use crate::base::{Diagnostic, Once, Result};
use crate::graph::NodeId;
use crate::plan::history::History;
use crate::plan::shown::output_value::OutputValue;
use crate::plan::unit::Unit;
use crate::secrets::Mask;
use crate::state::{BackendKind, State, StateRef};

pub struct KnownOutputs<'a> {
    pub binder: Binder<'a>,
    history: Arc<History>,
    /// The units that are to be destroyed.
    leaving: BTreeSet<NodeId>,
    /// Those whose states are known to be as their code says, with no plan in this run.
    pub converged: BTreeSet<NodeId>,
    /// Set once a unit has ended, to what its readers get in place of its state.
    ended: Vec<OnceLock<Option<UnitOutputs>>>,
    applied: Once<NodeId, Result<UnitOutputs>>,
    /// For each node, whether it has a secret or may get one from upstream.
    near_secrets: OnceLock<Vec<bool>>,
}

/// A unit's state, with what its code says about it.
pub struct AppliedUnit {
    pub state: Arc<State>,
    pub outputs: UnitOutputs,
    /// A state does not mark an output that took a secret through a plain variable.
    pub mask: Mask,
}

impl<'a> KnownOutputs<'a> {
    pub fn new(
        binder: Binder<'a>,
        history: Arc<History>,
        leaving: BTreeSet<NodeId>,
    ) -> KnownOutputs<'a> {
        KnownOutputs {
            ended: binder.graph.nodes().map(|_| OnceLock::new()).collect(),
            binder,
            history,
            leaving,
            converged: BTreeSet::new(),
            applied: Once::default(),
            near_secrets: OnceLock::new(),
        }
    }

    /// One that has read nothing yet.
    pub fn blank(&self) -> KnownOutputs<'a> {
        KnownOutputs::new(
            self.binder.clone(),
            self.history.clone(),
            self.leaving.clone(),
        )
    }

    pub fn has_ended(&self, node: NodeId) -> bool {
        self.ended[node].get().is_some()
    }

    pub fn is_leaving(&self, unit: NodeId) -> bool {
        self.leaving.contains(&unit)
    }

    /// Analyses a unit anew, with what it gets of the others.
    pub fn evaluate<'u>(&'u self, unit: &'u Unit<'u>) -> (Analyzed<'u>, Evaluation) {
        self.binder
            .evaluate(unit, Arc::new(self.upstreams_of(unit.node)), None)
    }

    pub fn record(&self, node: NodeId, outputs: Option<UnitOutputs>) {
        self.ended[node].get_or_init(|| outputs);
    }

    /// Every secret among the outputs that this run has planned or applied.
    pub fn secrets(&self) -> Vec<String> {
        let outputs = self.ended.iter().filter_map(OnceLock::get).flatten();
        outputs.flat_map(UnitOutputs::secrets).collect()
    }

    /// What a node gets of the units that it needs.
    pub fn upstreams_of(&self, reader: NodeId) -> Upstreams<'_> {
        self.read_ahead(reader);
        let mut upstreams = self.gather(reader);
        if self.binder.reach.for_keys {
            // Units that read each other's states have no order, so each gets what is applied.
            for edge in self.binder.graph.reads_in_cycle(reader) {
                let applied = self.applied_unit(edge.to);
                upstreams
                    .outputs
                    .insert(edge.to, applied.map(|it| Some(it.outputs)));
            }
        }
        upstreams
    }

    fn gather(&self, reader: NodeId) -> Upstreams<'_> {
        let mut upstreams = Upstreams {
            graph: self.binder.graph,
            states: &self.binder.states,
            decrypts: self.binder.reach.decrypts,
            is_leaving: self.is_leaving(reader),
            reader,
            outputs: BTreeMap::new(),
            unselected: BTreeSet::new(),
            renewed: BTreeSet::new(),
        };
        for unit in self.sources(reader) {
            let outputs = match self.ended[unit].get() {
                Some(Some(outputs)) => {
                    upstreams.renewed.insert(unit);
                    Ok(Some(outputs.clone()))
                }
                Some(None) => self.applied(unit),
                None => {
                    upstreams.unselected.insert(unit);
                    self.applied(unit)
                }
            };
            upstreams.outputs.insert(unit, outputs);
        }
        upstreams
    }

    /// The units whose outputs or states a node needs.
    fn sources(&self, reader: NodeId) -> BTreeSet<NodeId> {
        let graph = self.binder.graph;
        // A node with a finding may be on a cycle.
        if !graph.findings(reader).is_empty() {
            return BTreeSet::new();
        }
        let has_key = self.binder.reach.for_keys;
        let edges = graph.edges(reader).iter().filter(|edge| match edge.via {
            Via::Input(_) | Via::Template(_) => true,
            Via::RemoteState(_) => has_key || self.is_near_secrets(edge.to),
            // A read that a condition hides is allowed of a unit that `after` names.
            Via::After => {
                has_key
                    || !graph.summary(reader).inputs.templates.is_empty()
                    || graph.unit(reader).has_inputs()
            }
            Via::File(_) => false,
        });
        edges.map(|edge| edge.to).collect()
    }

    /// Reads the states that `reader` depends on from the farthest to the nearest, so that a long
    /// chain of units takes no deep recursion.
    fn read_ahead(&self, reader: NodeId) {
        let is_open = |&unit: &NodeId| {
            let is_renewed = matches!(self.ended[unit].get(), Some(Some(_)));
            !is_renewed && !self.applied.has(&unit) && self.needs_upstreams(unit)
        };
        let mut seen = BTreeSet::new();
        let mut stack = vec![(reader, false)];
        while let Some((node, is_ready)) = stack.pop() {
            if is_ready && node != reader {
                let _ = self.applied(node);
            } else if !is_ready && seen.insert(node) {
                stack.push((node, true));
                let sources = self.sources(node).into_iter().filter(is_open);
                stack.extend(sources.map(|source| (source, false)));
            }
        }
    }

    /// Whether reading its state takes the values of other units: a key, or the secrets in them.
    fn needs_upstreams(&self, unit: NodeId) -> bool {
        self.binder.graph.summary(unit).state.encrypted || self.is_near_secrets(unit)
    }

    fn is_near_secrets(&self, node: NodeId) -> bool {
        let graph = self.binder.graph;
        let spread = || {
            let holders = graph.units().filter(|&unit| {
                let summary = graph.summary(unit);
                let mut remotes = summary.upstream.remotes.iter();
                let is_external = |remote| matches!(graph.link(unit, remote), Link::External(_));
                summary.declared.has_secrets || remotes.any(is_external)
            });
            let reached = graph.dag_with_cycles().with_dependents(&holders.collect());
            graph.nodes().map(|node| reached.contains(&node)).collect()
        };
        self.near_secrets.get_or_init(spread)[node]
    }

    fn applied(&self, unit: NodeId) -> Result<Option<UnitOutputs>> {
        let is_local = self.binder.graph.summary(unit).state.backend.kind == BackendKind::Local;
        if !self.binder.reach.remote_states && !is_local {
            return Ok(None);
        }
        let read = || Ok(self.read_applied(unit)?.outputs);
        self.applied.get(unit, read).map(Some)
    }

    /// Reads a unit's state now.
    pub fn applied_unit(&self, node: NodeId) -> Result<AppliedUnit> {
        if self.needs_upstreams(node) {
            self.read_ahead(node);
        }
        self.read_applied(node)
    }

    /// Where a unit's state is; `None` if that is not known before a plan.
    pub fn state_of(&self, node: NodeId) -> Option<StateRef> {
        let graph = self.binder.graph;
        let summary = graph.summary(node);
        if !StateRefs::need_analysis(summary) {
            return StateRefs::of_summary(graph, node, summary).own;
        }
        self.evaluate(&Unit::new(graph, node)).0.states.own
    }

    fn read_applied(&self, node: NodeId) -> Result<AppliedUnit> {
        let graph = self.binder.graph;
        let unit = Unit::new(graph, node);
        let id = unit.id();
        let summary = graph.summary(node);
        let (state_ref, evaluation) =
            if self.needs_upstreams(node) || StateRefs::need_analysis(summary) {
                let (analyzed, evaluation) =
                    self.binder
                        .evaluate(&unit, Arc::new(self.gather(node)), None);
                (analyzed.states.own, Some(evaluation))
            } else {
                (StateRefs::of_summary(graph, node, summary).own, None)
            };
        let state_ref = state_ref.ok_or_else(|| state_not_found(id))?;
        let state = self.binder.states.read(&state_ref);
        let state = state.map_err(|error| unit.mask.diagnostic(state_not_read(id, error)))?;

        let mut values = OutputValue::all_applied(&state);
        if let Some(evaluation) = &evaluation {
            evaluation.secrets(&unit).mark_outputs(&mut values);
        }
        let applied = Applied {
            never_applied: self.never_applied(node, &state),
            values,
        };
        Ok(AppliedUnit {
            outputs: UnitOutputs::applied(state.status.clone(), Some(state_ref), applied),
            state,
            mask: unit.mask,
        })
    }

    /// A state lacks an output that is null, and one that was never applied. Taking the second for the
    /// first would destroy what hangs on it, so where that could be applied, doubt counts as never.
    fn never_applied(&self, node: NodeId, state: &State) -> BTreeSet<String> {
        let graph = self.binder.graph;
        let declared = graph.summary(node).declared.outputs.iter();
        let mut missing: BTreeSet<String> = declared
            .filter(|name| !state.outputs.contains_key(*name))
            .cloned()
            .collect();
        if let Some((fingerprint, null)) = self.history.get(graph.id(node)).null_outputs
            && fingerprint == state.status.fingerprint
        {
            missing.retain(|name| !null.contains(name));
        }
        if missing.is_empty() || state.status.is_empty() {
            return BTreeSet::new();
        }
        let doubt_counts =
            self.binder.reach.doubts_absent_outputs && !self.converged.contains(&node);
        let flavor = graph.loaded.engine(graph.unit(node)).likely_flavor();
        graph
            .loaded
            .analyze(node, &graph.files, flavor, &Unknowns, |examined| {
                missing.retain(|name| {
                    let value = examined.deployment.root().output(name);
                    if value.is_unknown() {
                        doubt_counts
                    } else {
                        !value.is_null()
                    }
                });
            });
        missing
    }
}

pub fn state_not_found(id: &str) -> Diagnostic {
    Diagnostic::new(format!("the state of `{id}` cannot be found")).hint(format!(
        "`tfgraph explain {id}` shows what is wrong with its backend or workspace"
    ))
}

pub fn state_not_read(id: &str, mut error: Diagnostic) -> Diagnostic {
    error.message = format!("cannot read the state of `{id}`: {}", error.message);
    error
}
