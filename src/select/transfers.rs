//! The resources that `moved` blocks have taken from one unit's state to another's. The record, the shared
//! cache and the JSON document hold these: fields may be added, and none may change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::analysis::Graph;
use crate::graph::NodeId;

/// Of one state. An address may be that of an instance, a resource or a module.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transfers {
    /// By the address that each had here.
    pub out: BTreeMap<String, OtherEnd>,
    /// By the address that each got here.
    pub into: BTreeMap<String, OtherEnd>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OtherEnd {
    pub unit: String,
    pub address: String,
}

impl Transfers {
    /// As a graph's blocks name them.
    pub fn of(graph: &Graph, unit: NodeId) -> Transfers {
        let project = graph.project();
        let mut transfers = Transfers::default();
        for block in project
            .moves
            .iter()
            .filter(|it| it.units().any(|it| it == unit))
        {
            for (old, new) in block.resources.iter().flatten() {
                if block.to == unit {
                    transfers.receive(block.source(&project.units).id.as_str(), old, new);
                } else {
                    transfers.give(graph.id(block.to), old, new);
                }
            }
        }
        transfers
    }

    pub fn is_empty(&self) -> bool {
        self.out.is_empty() && self.into.is_empty()
    }

    pub fn give(&mut self, receiver: &str, old: &str, new: &str) {
        self.into.remove(old);
        self.out
            .insert(old.to_owned(), OtherEnd::new(receiver, new));
    }

    pub fn receive(&mut self, giver: &str, old: &str, new: &str) {
        self.out.remove(new);
        self.into.insert(new.to_owned(), OtherEnd::new(giver, old));
    }

    pub fn absorb(&mut self, other: Transfers) {
        self.out.extend(other.out);
        self.into.extend(other.into);
    }
}

impl OtherEnd {
    /// Where an instance has come from or gone to, also as a part of its resource or module.
    pub fn of(instance: &str, moved: &BTreeMap<String, OtherEnd>) -> Option<OtherEnd> {
        let lengths = instance.match_indices(['.', '[']).map(|(at, _)| at);
        lengths.chain([instance.len()]).find_map(|length| {
            let (outer, rest) = instance.split_at(length);
            let end = moved.get(outer)?;
            Some(OtherEnd::new(&end.unit, &format!("{}{rest}", end.address)))
        })
    }

    fn new(unit: &str, address: &str) -> OtherEnd {
        OtherEnd {
            unit: unit.to_owned(),
            address: address.to_owned(),
        }
    }
}
