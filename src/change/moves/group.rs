//! The `moved` blocks that share a unit, and what they mean for each of their units.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use petgraph::unionfind::UnionFind;
use rayon::prelude::*;

use super::simulation::Simulation;
use super::step::Step;
use crate::analysis::Graph;
use crate::base::Result;
use crate::change::guards::on_moves::Unfound;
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
#[derive(Default)]
pub struct Outlook {
    pub steps: Vec<Step>,
    /// What each unit must not do, since a block has found nothing.
    pub unfound: Vec<(NodeId, Unfound)>,
}

impl<'a> Group<'a> {
    /// The groups that have to do with any of `units`.
    pub fn around(blocks: &'a [Move], graph: &Graph, units: &BTreeSet<NodeId>) -> Vec<Group<'a>> {
        let mut sets = UnionFind::new(blocks.len());
        let mut first_with: HashMap<&str, usize> = HashMap::new();
        for (at, block) in blocks.iter().enumerate() {
            for id in [
                block.source(&graph.project().units).id.as_str(),
                graph.id(block.to),
            ] {
                sets.union(at, *first_with.entry(id).or_insert(at));
            }
        }
        let mut groups: BTreeMap<usize, Group> = BTreeMap::new();
        for (block, label) in blocks.iter().zip(sets.into_labeling()) {
            let group = groups.entry(label).or_insert_with(|| Group {
                moves: Vec::new(),
                units: BTreeSet::new(),
            });
            group.moves.push(block);
            group.units.extend(concerned(block, graph));
        }
        let mut groups: Vec<Group> = groups.into_values().collect();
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
            unfound: simulation.unfound,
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
        for (node, unfound) in &self.unfound {
            units
                .entry(*node)
                .or_default()
                .warnings
                .push(unfound.problem.message.clone());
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

/// A block's units, and a present one with the giver's name: that may still lie on the giver's state.
pub fn concerned(block: &Move, graph: &Graph) -> impl Iterator<Item = NodeId> + use<> {
    let project = graph.project();
    block
        .units()
        .chain(project.position(block.source(&project.units).id.as_str()))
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
    let groups = Group::around(blocks, known.binder.graph, units);
    groups.par_iter().flat_map(preview_one).collect()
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
