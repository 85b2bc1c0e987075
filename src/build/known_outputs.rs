//! The outputs that a run knows: what it has planned or applied, and else what the states hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use super::Mode;
use super::binding::Analysis;
use super::context::{RunContext, UnitContext};
use super::outputs::{Applied, OutputValue, Source, UnitOutputs};
use super::states::{self, StateRef, StateRefs};
use super::upstreams::Upstreams;
use crate::analysis::{Unknowns, Via};
use crate::base::{Diagnostic, Once, Result};
use crate::graph::NodeId;
use crate::secrets::Mask;
use crate::state::{BackendKind, State};

pub struct KnownOutputs {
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

impl KnownOutputs {
    pub fn new(run: &RunContext) -> KnownOutputs {
        KnownOutputs {
            ended: run.graph.nodes().map(|_| OnceLock::new()).collect(),
            applied: Once::default(),
            near_secrets: OnceLock::new(),
        }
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
    pub fn upstreams_of<'a>(&self, run: &'a RunContext<'a>, reader: NodeId) -> Upstreams<'a> {
        self.read_ahead(run, reader);
        let mut upstreams = self.gather(run, reader);
        if run.options.mode.plans() || run.options.mode == Mode::Explain {
            // Units that read each other's states have no order, so each gets what is applied.
            for edge in run.graph.reads_in_cycle(reader) {
                let applied = self.applied_unit(run, edge.to);
                upstreams
                    .outputs
                    .insert(edge.to, applied.map(|it| Some(it.outputs)));
            }
        }
        upstreams
    }

    fn gather<'a>(&self, run: &'a RunContext<'a>, reader: NodeId) -> Upstreams<'a> {
        let mut upstreams = Upstreams {
            run,
            reader,
            outputs: BTreeMap::new(),
            unselected: BTreeSet::new(),
            renewed: BTreeSet::new(),
        };
        for unit in self.sources(run, reader) {
            let outputs = match self.ended[unit].get() {
                Some(Some(outputs)) => {
                    upstreams.renewed.insert(unit);
                    Ok(Some(outputs.clone()))
                }
                Some(None) => self.applied(run, unit),
                None => {
                    upstreams.unselected.insert(unit);
                    self.applied(run, unit)
                }
            };
            upstreams.outputs.insert(unit, outputs);
        }
        upstreams
    }

    /// The units whose outputs or states a node needs in this mode.
    fn sources(&self, run: &RunContext, reader: NodeId) -> BTreeSet<NodeId> {
        let graph = run.graph;
        // A node with a finding may be on a cycle.
        if !graph.findings(reader).is_empty() {
            return BTreeSet::new();
        }
        let has_key = run.options.mode.plans() || run.options.mode == Mode::Explain;
        let edges = graph.edges(reader).iter().filter(|edge| match edge.via {
            Via::Input(_) | Via::Template(_) => true,
            Via::RemoteState(_) => has_key || self.is_near_secrets(run, edge.to),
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
    fn read_ahead(&self, run: &RunContext, reader: NodeId) {
        let is_open = |&unit: &NodeId| {
            let is_renewed = matches!(self.ended[unit].get(), Some(Some(_)));
            !is_renewed && !self.applied.has(&unit) && self.needs_upstreams(run, unit)
        };
        let mut seen = BTreeSet::new();
        let mut stack = vec![(reader, false)];
        while let Some((node, is_ready)) = stack.pop() {
            if is_ready && node != reader {
                let _ = self.applied(run, node);
            } else if !is_ready && seen.insert(node) {
                stack.push((node, true));
                let sources = self.sources(run, node).into_iter().filter(is_open);
                stack.extend(sources.map(|source| (source, false)));
            }
        }
    }

    /// Whether reading its state takes the values of other units: a key, or the secrets in them.
    fn needs_upstreams(&self, run: &RunContext, unit: NodeId) -> bool {
        run.graph.summary(unit).state.encrypted || self.is_near_secrets(run, unit)
    }

    fn is_near_secrets(&self, run: &RunContext, node: NodeId) -> bool {
        let graph = run.graph;
        let spread = || {
            let holders = graph.units().filter(|&unit| {
                let summary = graph.summary(unit);
                let mut remotes = summary.upstream.remotes.iter();
                let is_external =
                    |remote| matches!(graph.link(unit, remote), crate::analysis::Link::External(_));
                summary.declared.has_secrets || remotes.any(is_external)
            });
            let reached = graph.dag_with_cycles().with_dependents(&holders.collect());
            graph.nodes().map(|node| reached.contains(&node)).collect()
        };
        self.near_secrets.get_or_init(spread)[node]
    }

    fn applied(&self, run: &RunContext, unit: NodeId) -> Result<Option<UnitOutputs>> {
        let is_local = run.graph.summary(unit).state.backend.kind == BackendKind::Local;
        if run.options.mode == Mode::Offline && !is_local {
            return Ok(None);
        }
        let read = || Ok(self.read_applied(run, unit)?.outputs);
        self.applied.get(unit, read).map(Some)
    }

    /// Reads a unit's state now.
    pub fn applied_unit(&self, run: &RunContext, node: NodeId) -> Result<AppliedUnit> {
        if self.needs_upstreams(run, node) {
            self.read_ahead(run, node);
        }
        self.read_applied(run, node)
    }

    /// Where a unit's state is; `None` if that is not known before a plan.
    pub fn state_of(&self, run: &RunContext, node: NodeId) -> Option<StateRef> {
        let summary = run.graph.summary(node);
        if !StateRefs::need_analysis(summary) {
            return StateRefs::of_summary(run, node, summary).own;
        }
        let upstreams = Arc::new(self.upstreams_of(run, node));
        Analysis::of(&UnitContext::new(run, node), upstreams, None)
            .bound
            .states
            .own
    }

    fn read_applied(&self, run: &RunContext, node: NodeId) -> Result<AppliedUnit> {
        let unit = UnitContext::new(run, node);
        let id = unit.id();
        let summary = run.graph.summary(node);
        let needs_analysis = self.needs_upstreams(run, node) || StateRefs::need_analysis(summary);
        let analysis =
            needs_analysis.then(|| Analysis::of(&unit, Arc::new(self.gather(run, node)), None));
        let state_ref = match &analysis {
            Some(analysis) => analysis.bound.states.own.clone(),
            None => StateRefs::of_summary(run, node, summary).own,
        };
        let state_ref = state_ref.ok_or_else(|| {
            Diagnostic::new(format!("the state of `{id}` cannot be found")).hint(format!(
                "`tfgraph explain {id}` shows what is wrong with its backend or workspace"
            ))
        })?;
        let state = states::read(run, &state_ref).map_err(|mut error| {
            error.message = format!("cannot read the state of `{id}`: {}", error.message);
            unit.mask.diagnostic(error)
        })?;
        let mut values = OutputValue::all_applied(&state);
        if let Some(analysis) = &analysis {
            analysis.secrets(&unit).mark_outputs(&mut values);
        }
        let applied = Applied {
            never_applied: never_applied(run, node, &state),
            values,
        };
        let outputs = UnitOutputs {
            status: state.status.clone(),
            state: Some(Arc::new(state_ref)),
            stand_in: None,
            source: Source::State(Arc::new(applied)),
        };
        Ok(AppliedUnit {
            state,
            outputs,
            mask: unit.mask,
        })
    }
}

/// A state lacks an output that is null, and one that was never applied. Taking the second for the
/// first would destroy what hangs on it, so where that could be applied, doubt counts as never.
fn never_applied(run: &RunContext, node: NodeId, state: &State) -> BTreeSet<String> {
    let graph = run.graph;
    let declared = graph.summary(node).declared.outputs.iter();
    let mut missing: BTreeSet<String> = declared
        .filter(|name| !state.outputs.contains_key(*name))
        .cloned()
        .collect();
    if let Some((fingerprint, null)) = run.history.get(graph.id(node)).null_outputs
        && fingerprint == state.status.fingerprint
    {
        missing.retain(|name| !null.contains(name));
    }
    if missing.is_empty() || state.status.is_empty() {
        return BTreeSet::new();
    }
    let doubt_counts = matches!(
        run.options.mode,
        Mode::Build | Mode::Explain | Mode::Apply | Mode::Manual
    );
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
