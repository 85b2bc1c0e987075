//! Where the facts come from.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::analysis::Graph;
use crate::base::{ProjectPath, Result};
use crate::change::moves::group::pending_move;
use crate::graph::NodeId;
use crate::past::Past;
use crate::plan::KnownOutputs;
use crate::project::Move;
use crate::state::States;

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

    pub fn pending_move(&self, unit: NodeId) -> Result<Option<String>> {
        pending_move(self.moves, &self.known, unit)
    }
}
