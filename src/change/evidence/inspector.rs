//! Where the facts come from.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::analysis::Graph;
use crate::base::{Diagnostic, Once, ProjectPath, Result};
use crate::change::moves::group::{Group, Outlook, concerned};
use crate::graph::NodeId;
use crate::past::Past;
use crate::plan::{KnownOutputs, Observed};
use crate::project::Move;
use crate::state::{Address, State, StateRef, States};

#[derive(Clone)]
pub struct Inspector<'a> {
    pub known: Arc<KnownOutputs<'a>>,
    /// The `moved` blocks that count.
    pub moves: &'a [Move],
    /// Units that the graph shows as readers, and that are known to read nothing which is to go.
    pub cleared: BTreeSet<NodeId>,
    /// The directories that cannot be read, and so may hold any stack.
    pub unreadable: &'a [ProjectPath],
    /// All selected units are to be destroyed, readers first.
    pub destroys_all: bool,
    pub allow_destroy: bool,
    /// The addresses in each missing unit's state.
    pub missing_addresses: Arc<Once<Address, Result<Vec<String>>>>,
    /// Whether each pattern of `protect_resources`, as written at one place, matches anywhere.
    pub pattern_matches: Arc<Once<(String, Option<String>), bool>>,
}

impl<'a> Inspector<'a> {
    pub fn graph(&self) -> &'a Graph<'a> {
        self.known.binder.graph
    }

    pub fn states(&self) -> &States<'a> {
        &self.known.binder.states
    }

    pub fn past(&self) -> &Past {
        &self.known.binder.past
    }

    pub fn past_of(&self, observed: &Observed) -> &Past {
        self.past()
            .for_unit(self.graph(), observed.unit.node, observed.state.status())
    }

    /// What the `moved` blocks that have to do with a unit have still to do.
    pub fn outlook(&self, unit: NodeId) -> Result<Outlook> {
        if !self
            .moves
            .iter()
            .any(|block| concerned(block, self.graph()).any(|it| it == unit))
        {
            return Ok(Outlook::default());
        }
        let groups = Group::around(self.moves, self.graph(), &[unit].into());
        groups.first().map_or_else(
            || Ok(Outlook::default()),
            |group| group.outlook(&self.known),
        )
    }

    /// A move that has yet to change a unit's state, in words.
    pub fn pending_move(&self, unit: NodeId) -> Result<Option<String>> {
        let steps = self.outlook(unit)?.steps;
        let own = steps
            .iter()
            .find(|step| [step.giver.unit, step.receiver.unit].contains(&Some(unit)));
        Ok(own.map(|step| step.describe()))
    }

    /// A state that a unit has left. It may be from before the unit was encrypted, or from after.
    pub fn read_former(&self, state: &StateRef) -> Result<Arc<State>> {
        if let Ok(Some(_)) = self.past().record.shared.unsaved(&state.address) {
            return Err(Diagnostic::new("a newer state could not be saved there"));
        }
        match self.states().read(&state.in_clear()) {
            Err(_) if state.is_encrypted => self.states().read(state),
            read => read,
        }
    }
}
