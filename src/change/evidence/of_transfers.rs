//! Code and states that disagree about a move between stacks: the code is from before a move that is done, as on an
//! old branch or after a revert, or the block is gone before its move is done. Either would destroy a resource
//! in one stack, and make it anew in the other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::inspector::Inspector;
use crate::base::Once;
use crate::change::guards::on_plan::Misplaced;
use crate::change::moves::instances::DeclaredInstances;
use crate::plan::{Effects, Observed};
use crate::select::OtherEnd;
use crate::state::block_of;

/// Instances of the judged unit, each with its place in another.
type Ends = Vec<(String, OtherEnd)>;

impl Inspector<'_> {
    pub fn misplaced(&self, observed: &Observed, effects: &Effects) -> Option<Misplaced> {
        if effects.created.is_empty() && effects.deleted.is_empty() {
            return None;
        }
        let id = observed.unit.id();
        let done = self.past().transfers(id, &observed.own_state()?.address);
        let declared = self.past().declared_transfers(id);
        let others = Once::default();
        let other = |end: &OtherEnd| {
            others.get(end.unit.clone(), || {
                self.other_unit(&end.unit).map(Arc::new)
            })
        };
        let is_declared_there =
            |end: &OtherEnd| other(end).is_some_and(|it| it.may_declare(&end.address));
        let is_awaited_there =
            |end: &OtherEnd| other(end).is_some_and(|it| it.would_make(&end.address));
        let is_held_there = |end: &OtherEnd| other(end).is_some_and(|it| it.holds(&end.address));
        // A destroy deletes what the code still has.
        let own_blocks = &observed.summary().declared.resources;
        let mut dropped = effects.deleted.clone();
        dropped.retain(|it| !effects.is_teardown || !own_blocks.contains(&block_of(it)));

        let remade = ends_of(&effects.created, &done.out, |end| !is_declared_there(end));
        let given_up = ends_of(&dropped, &done.into, is_awaited_there);
        let made_early = ends_of(&effects.created, &declared.into, is_held_there);
        let not_given = ends_of(&dropped, &declared.out, is_awaited_there);
        coming_to(id, remade, true)
            .or_else(|| leaving(id, given_up, true))
            .or_else(|| coming_to(id, made_early, false))
            .or_else(|| leaving(id, not_given, false))
    }

    fn other_unit(&self, id: &str) -> Option<OtherUnit> {
        let unit = self.graph().project().position(id)?;
        let held = self.addresses_of(unit).map(BTreeSet::from_iter);
        Some(OtherUnit {
            blocks: self.graph().summary(unit).declared.resources.clone(),
            instances: DeclaredInstances::of_unit(&self.known, unit),
            held_blocks: held.iter().flatten().map(|it| block_of(it)).collect(),
            held,
        })
    }
}

/// The code and the state at the other end of a move.
struct OtherUnit {
    blocks: Vec<String>,
    instances: DeclaredInstances,
    /// `None` if its state cannot be read.
    held: Option<BTreeSet<String>>,
    held_blocks: BTreeSet<String>,
}

impl OtherUnit {
    fn may_declare(&self, address: &str) -> bool {
        self.blocks.contains(&block_of(address)) && !self.instances.lacks(address)
    }

    fn holds(&self, address: &str) -> bool {
        self.held.as_ref().is_some_and(|all| all.contains(address))
    }

    fn would_make(&self, address: &str) -> bool {
        if self.held.is_none() || self.holds(address) {
            return false;
        }
        // Where the code does not tell its keys, only a block without any instance is a sign.
        let is_new_block = !self.held_blocks.contains(&block_of(address));
        self.instances.has(address) || self.may_declare(address) && is_new_block
    }
}

/// Those of the instances that a move names, and whose other end is `wanted`, as far as they share it with the first.
fn ends_of(
    instances: &[String],
    moved: &BTreeMap<String, OtherEnd>,
    wanted: impl Fn(&OtherEnd) -> bool,
) -> Ends {
    let with_end = |instance: &String| Some((instance.clone(), OtherEnd::of(instance, moved)?));
    let mut ends: Ends = instances.iter().filter_map(with_end).collect();
    ends.retain(|(_, end)| wanted(end));
    let first = ends.first().map(|(_, end)| end.unit.clone());
    ends.retain(|(_, end)| Some(&end.unit) == first.as_ref());
    ends
}

fn leaving(id: &str, ends: Ends, is_move_done: bool) -> Option<Misplaced> {
    Some(Misplaced {
        holder: id.to_owned(),
        declarer: ends.first()?.1.unit.clone(),
        addresses: ends
            .into_iter()
            .map(|(own, end)| (own, end.address))
            .collect(),
        is_move_done,
    })
}

fn coming_to(id: &str, ends: Ends, is_move_done: bool) -> Option<Misplaced> {
    Some(Misplaced {
        holder: ends.first()?.1.unit.clone(),
        declarer: id.to_owned(),
        addresses: ends
            .into_iter()
            .map(|(own, end)| (end.address, own))
            .collect(),
        is_move_done,
    })
}
