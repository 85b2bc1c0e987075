//! Code from before a move between stacks, as on an old branch or after a revert, would make the resource
//! again in one stack and destroy it in the other.

use std::collections::BTreeMap;

use super::inspector::Inspector;
use crate::change::guards::on_plan::Undone;
use crate::plan::{Effects, Observed};
use crate::select::OtherEnd;
use crate::state::{block_of, is_within};

impl Inspector<'_> {
    /// The first resource that the plan makes or deletes as if it had not moved.
    pub fn undone_move(&self, observed: &Observed, effects: &Effects) -> Option<Undone> {
        if effects.created.is_empty() && effects.deleted.is_empty() {
            return None;
        }
        let graph = self.graph();
        let id = observed.unit.id();
        let transfers = self.past().transfers(id, &observed.own_state()?.address);
        let declaring = |end: &OtherEnd| {
            let unit = graph.project().position(&end.unit)?;
            graph
                .summary(unit)
                .declared
                .resources
                .contains(&block_of(&end.address))
                .then_some(unit)
        };
        let remade = ends_of(&effects.created, &transfers.out)
            .find(|(_, receiver)| declaring(receiver).is_none());
        if let Some((address, receiver)) = remade {
            return Some(Undone {
                giver: id.to_owned(),
                old: address.clone(),
                receiver: receiver.unit,
                new: receiver.address,
            });
        }

        let is_awaited = |giver: &OtherEnd| {
            let held = declaring(giver).and_then(|unit| self.addresses_of(unit));
            held.is_some_and(|all| {
                !all.iter()
                    .any(|it| block_of(it) == block_of(&giver.address))
            })
        };
        // A destroy deletes what the code still has.
        let declared = &observed.summary().declared.resources;
        let (address, giver) = ends_of(&effects.deleted, &transfers.into)
            .find(|(address, giver)| !declared.contains(&block_of(address)) && is_awaited(giver))?;
        Some(Undone {
            giver: giver.unit,
            old: giver.address,
            receiver: id.to_owned(),
            new: address.clone(),
        })
    }
}

/// Those of the instances that have moved, each with its place in the other unit.
fn ends_of<'a>(
    instances: &'a [String],
    moved: &'a BTreeMap<String, OtherEnd>,
) -> impl Iterator<Item = (&'a String, OtherEnd)> {
    instances.iter().filter_map(|instance| {
        let starts = instance
            .match_indices(['.', '['])
            .map(|(at, _)| &instance[..at]);
        let mut outer = starts
            .chain([instance.as_str()])
            .filter(|it| is_within(instance, it));
        let (outer, end) = outer.find_map(|it| moved.get_key_value(it))?;
        let address = format!("{}{}", end.address, &instance[outer.len()..]);
        Some((
            instance,
            OtherEnd {
                unit: end.unit.clone(),
                address,
            },
        ))
    })
}
