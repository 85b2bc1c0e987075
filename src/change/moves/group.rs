//! The `moved` blocks that share a unit, and what they mean for each of their units.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::simulation::Simulation;
use super::step::Step;
use crate::base::Result;
use crate::graph::NodeId;
use crate::plan::{Change, KnownOutputs, Plan};
use crate::project::Move;
use crate::state::State;

/// What a run's moves mean for one unit.
#[derive(Default)]
pub struct Moved {
    /// Its state as they will leave it, while they are only previewed.
    pub state_after: Option<Arc<State>>,
    /// One for each resource that comes or goes.
    pub changes: Vec<Change>,
    /// What its owner should know of the blocks that move nothing.
    pub warnings: Vec<String>,
    /// Each move in words.
    pub steps: Vec<String>,
    /// The removed units that give it resources, each with the state that is left.
    pub removed_givers: Vec<(String, Arc<State>)>,
}

pub type MovedUnits = BTreeMap<NodeId, Result<Moved>>;

/// Moves that share a unit, in their order. Each starts from what the one before leaves.
pub struct Group<'a> {
    moves: Vec<&'a Move>,
    pub units: BTreeSet<NodeId>,
}

/// What a group has still to do.
pub struct Outlook {
    pub steps: Vec<Step>,
    /// What a receiver's owner should know of a block that moves nothing.
    notes: Vec<(NodeId, String)>,
}

impl<'a> Group<'a> {
    /// The groups that have to do with any of `units`.
    pub fn around(blocks: &'a [Move], units: &BTreeSet<NodeId>) -> Vec<Group<'a>> {
        let mut groups: Vec<Group> = Vec::new();
        for next in blocks {
            let mut joined = Group {
                moves: Vec::new(),
                units: next.units().collect(),
            };
            let shares_a_unit =
                |group: &mut Group| next.units().any(|it| group.units.contains(&it));
            for group in groups.extract_if(.., shares_a_unit) {
                joined.moves.extend(group.moves);
                joined.units.extend(group.units);
            }
            joined.moves.push(next);
            groups.push(joined);
        }
        groups.retain(|group| !group.units.is_disjoint(units));
        groups
    }

    /// Reads the states as they are now.
    pub fn outlook(&self, known: &KnownOutputs) -> Result<Outlook> {
        let mut simulation = Simulation::new(known);
        let mut steps = Vec::new();
        for next in &self.moves {
            let step = simulation.step(next);
            steps.extend(step.map_err(|error| error.at(next.place.clone()))?);
        }
        Ok(Outlook {
            steps,
            notes: simulation.notes,
        })
    }

    /// Gives each of its units its share, or the error.
    pub fn share_out(&self, result: Result<BTreeMap<NodeId, Moved>>) -> MovedUnits {
        match result {
            Ok(all) => all.into_iter().map(|(node, it)| (node, Ok(it))).collect(),
            Err(error) => {
                let failed = |&node| (node, Err(error.clone()));
                self.units.iter().map(failed).collect()
            }
        }
    }
}

impl Outlook {
    pub fn by_unit(&self) -> BTreeMap<NodeId, Moved> {
        let mut units: BTreeMap<NodeId, Moved> = BTreeMap::new();
        for (node, note) in &self.notes {
            units.entry(*node).or_default().warnings.push(note.clone());
        }
        for step in &self.steps {
            for side in [&step.giver, &step.receiver] {
                let Some(node) = side.unit else { continue };
                let moved = units.entry(node).or_default();
                moved.state_after = Some(side.after.clone());
                moved.changes.extend(step.changes_of(side));
                moved.steps.push(step.describe());
                if step.giver.unit.is_none() {
                    moved
                        .removed_givers
                        .push((step.giver.id.clone(), step.giver.after.clone()));
                }
            }
        }
        units
    }
}

pub fn preview_moves(
    blocks: &[Move],
    known: &KnownOutputs,
    units: &BTreeSet<NodeId>,
) -> MovedUnits {
    let preview_one = |group: &Group| {
        let outlook = group.outlook(known);
        group.share_out(outlook.map(|outlook| outlook.by_unit()))
    };
    let groups = Group::around(blocks, units);
    groups.par_iter().flat_map(preview_one).collect()
}

/// A move that has yet to change a unit's state, in words.
pub fn pending_move(blocks: &[Move], known: &KnownOutputs, unit: NodeId) -> Result<Option<String>> {
    let Some(group) = Group::around(blocks, &[unit].into()).pop() else {
        return Ok(None);
    };
    let steps = group.outlook(known)?.steps;
    let own = steps
        .iter()
        .find(|step| [step.giver.unit, step.receiver.unit].contains(&Some(unit)));
    Ok(own.map(|step| step.describe()))
}

impl Moved {
    pub fn notes(&self) -> Vec<String> {
        [&self.warnings[..], &self.steps].concat()
    }

    /// In place of a plan's text.
    pub fn text(&self) -> String {
        let line = |change: &Change| {
            let old = change.moved_from.as_deref().unwrap_or_default();
            format!("  {old} moves to {}\n", change.address)
        };
        let lines: String = self.changes.iter().map(line).collect();
        format!("{}\n{lines}", self.notes().join("\n"))
    }

    /// The plan with these moves among its changes, which is how every report shows them.
    pub fn added_to(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        plan.has_changes = true;
        plan.counts.moved += self.changes.len();
        plan.changes.splice(..0, self.changes.iter().cloned());
        plan
    }
}
