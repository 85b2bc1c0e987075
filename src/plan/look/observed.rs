//! A unit with its engine and its state: the step from [`Analyzed`] to [`Observed`].

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::analysis::Graph;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::engine::Engine;
use crate::files::repository_top;
use crate::graph::NodeId;
use crate::plan::history::History;
use crate::plan::stop::Stop;
use crate::plan::unit::Unit;
use crate::plan::values::analyzed::Analyzed;
use crate::plan::values::known_outputs::KnownOutputs;
use crate::plan::values::obstacle::Readiness;
use crate::plan::values::state_refs::StateRefs;
use crate::state::{EarlyStates, SeenState, State, StateRef, Status};

/// The state from which a unit's plan starts.
#[derive(Clone)]
pub enum OwnState {
    /// Only the engine or a remote service can find it.
    Unknown,
    Found(Status),
    /// It is empty, in a remote workspace that planning in would create.
    WithoutWorkspace(Status),
    /// As `moved` blocks will leave it, while they are only previewed.
    AfterMoves(Arc<State>),
}

impl From<SeenState> for OwnState {
    fn from(seen: SeenState) -> OwnState {
        if seen.lacks_workspace {
            OwnState::WithoutWorkspace(seen.status)
        } else {
            OwnState::Found(seen.status)
        }
    }
}

impl OwnState {
    pub fn status(&self) -> Option<&Status> {
        match self {
            OwnState::Unknown => None,
            OwnState::Found(status) | OwnState::WithoutWorkspace(status) => Some(status),
            OwnState::AfterMoves(state) => Some(&state.status),
        }
    }

    /// It is known to have neither resources nor outputs.
    pub fn is_empty(&self) -> bool {
        self.status().is_some_and(Status::is_empty)
    }

    pub fn after_moves(&self) -> Option<&Arc<State>> {
        match self {
            OwnState::AfterMoves(state) => Some(state),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct Observed<'a> {
    pub(in crate::plan) analyzed: Analyzed<'a>,
    pub engine: Arc<Engine>,
    pub state: OwnState,
    /// The state was not read, but taken from the last build.
    pub is_assumed: bool,
}

impl<'a> std::ops::Deref for Observed<'a> {
    type Target = Analyzed<'a>;

    fn deref(&self) -> &Analyzed<'a> {
        &self.analyzed
    }
}

impl Observed<'_> {
    /// A state that a newer engine has written may be closed to the one that the team has agreed on.
    pub fn check_engine_pin(&self) -> Result<()> {
        let root = self.graph().root();
        // A file above the repository is one person's default.
        let Some(pin) = self
            .engine
            .unmet_pin
            .as_ref()
            .filter(|it| it.file.starts_with(repository_top(root)))
        else {
            return Ok(());
        };
        let message = format!(
            "{} pins {} {}, and this is {} {}",
            ProjectPath::from_absolute(root, &pin.file),
            pin.flavor.program(),
            pin.version,
            self.engine.flavor.program(),
            self.engine.version
        );
        Err(Diagnostic::new(message)
            .hint("name that engine in `--engine`, or change the file to upgrade"))
    }
}

impl Analyzed<'_> {
    /// The state to look at before a plan. A remote run finds its own, and only a destroy must know
    /// whether that is empty.
    pub fn state_to_observe(&self) -> Option<&StateRef> {
        self.own_state()
            .filter(|_| !self.runs_remotely() || self.unit.goal.destroy)
    }
}

/// Takes the first look at each unit, for which a state that was read a moment ago will do.
pub struct Lookout<'a> {
    pub known: Arc<KnownOutputs<'a>>,
    pub early: EarlyStates,
    /// With `--assume-state`, what the last build saw.
    pub assumed: Option<Arc<History>>,
}

impl<'a> Lookout<'a> {
    pub fn observe<'u>(
        &'u self,
        unit: &'u Unit<'u>,
        needed: Readiness,
        after_moves: Option<&Arc<State>>,
    ) -> Result<Observed<'u>, Stop> {
        let binder = &self.known.binder;
        let upstreams = Arc::new(self.known.upstreams_of(unit.node));
        let engine = binder.launcher.engine_of(unit.spec)?;
        let analyzed = binder.analyze(unit, upstreams, Some(engine.flavor));
        analyzed.require(needed)?;

        let mut is_assumed = false;
        let state = if let Some(state) = after_moves {
            OwnState::AfterMoves(state.clone())
        } else if let Some(seen) = self.assumed_state(&analyzed) {
            is_assumed = true;
            seen.into()
        } else if let Some(own) = analyzed.state_to_observe() {
            match self.early.take(own) {
                Some(answer) => binder.states.complete(own, answer?)?.into(),
                None => binder.states.observe(own, analyzed.files())?.into(),
            }
        } else {
            OwnState::Unknown
        };
        Ok(Observed {
            analyzed,
            engine,
            state,
            is_assumed,
        })
    }

    fn assumed_state(&self, analyzed: &Analyzed) -> Option<SeenState> {
        let id = analyzed.unit.id();
        let status = self.assumed.as_ref()?.get(id).status?;
        let own = analyzed.own_state()?;
        let is_same_state = self.known.binder.past.record.lies_at(id, &own.address);
        is_same_state.then(|| SeenState::of_object(own, status))
    }
}

/// The remote states of these nodes that can be asked for before any node has run, in the graph's
/// order.
pub fn states_to_ask_early(graph: &Graph, nodes: &BTreeSet<NodeId>) -> Vec<StateRef> {
    let mut states = HashMap::new();
    for &node in nodes.iter().filter(|&&it| graph.is_unit(it)) {
        let summary = graph.summary(node);
        let is_remote = summary
            .state
            .located
            .address()
            .is_some_and(|it| it.local_path().is_none());
        if !is_remote || StateRefs::need_analysis(summary) {
            continue;
        }
        // A task may write what its login reads.
        if graph.needs(node).iter().all(|&need| graph.is_unit(need)) {
            states.extend(
                StateRefs::of_summary(graph, node, summary)
                    .own
                    .map(|it| (node, it)),
            );
        }
    }
    if states.is_empty() {
        return Vec::new();
    }
    graph
        .dag
        .order()
        .iter()
        .filter_map(|node| states.remove(node))
        .collect()
}
