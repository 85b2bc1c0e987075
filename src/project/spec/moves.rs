//! A stack that was renamed, or resources that change stacks.

use std::collections::BTreeMap;

use super::unit::UnitSpec;
use crate::base::Place;
use crate::graph::NodeId;

/// One `moved` block in one env.
pub struct Move {
    pub from: MoveSource,
    pub to: NodeId,
    /// Old and new addresses; `None` for the whole state.
    pub resources: Option<BTreeMap<String, String>>,
    pub place: Place,
}

pub enum MoveSource {
    Unit(NodeId),
    /// A unit that is gone: the receiver as it would be under the old name.
    Former(Box<UnitSpec>),
}

impl Move {
    pub fn source<'a>(&'a self, units: &'a [UnitSpec]) -> &'a UnitSpec {
        match &self.from {
            MoveSource::Unit(node) => &units[node.index()],
            MoveSource::Former(spec) => spec,
        }
    }

    /// The present units whose states it changes.
    pub fn units(&self) -> impl Iterator<Item = NodeId> + use<> {
        let from = match self.from {
            MoveSource::Unit(node) => Some(node),
            MoveSource::Former(_) => None,
        };
        from.into_iter().chain([self.to])
    }
}
