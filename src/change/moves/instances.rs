//! Whether a unit's code has the instances that a move would give it. A plan can tell only once they
//! have moved, and by then a revert would destroy them.

use std::collections::HashSet;

use crate::analysis::{Examined, Unknowns};
use crate::graph::NodeId;
use crate::plan::KnownOutputs;
use crate::state::without_keys;

#[derive(Default)]
pub struct DeclaredInstances {
    addresses: HashSet<String>,
    /// The resources that have instances, all of whose keys are known.
    settled: HashSet<String>,
}

impl DeclaredInstances {
    pub fn of_unit(known: &KnownOutputs, unit: NodeId) -> DeclaredInstances {
        let graph = known.binder.graph;
        let flavor = graph.loaded.engine(graph.unit(unit)).likely_flavor();
        let list = |examined: &Examined| examined.certain.instance_addresses();
        let (_, found) = graph
            .loaded
            .analyze(unit, &graph.files, flavor, &Unknowns, list);
        DeclaredInstances::new(found.unwrap_or_default())
    }

    fn new(addresses: Vec<String>) -> DeclaredInstances {
        let resources = |has_unknown_key: bool| -> HashSet<String> {
            let some = addresses
                .iter()
                .filter(|it| it.contains("[*]") == has_unknown_key);
            some.filter_map(|it| without_keys(&it.replace("[*]", "")))
                .collect()
        };
        DeclaredInstances {
            settled: &resources(false) - &resources(true),
            addresses: addresses.into_iter().collect(),
        }
    }

    /// Whether the code has that resource, and is sure to give it only other keys.
    pub fn lacks(&self, address: &str) -> bool {
        !self.addresses.contains(address)
            && without_keys(address).is_some_and(|it| self.settled.contains(&it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_key_that_is_sure_to_be_wrong_is_lacking() {
        let declared = DeclaredInstances::new(
            ["t.a[\"k\"]", "t.b[*]", "module.m[0].t.c"]
                .map(String::from)
                .into(),
        );
        for (address, expected) in [
            ("t.a[\"k\"]", false),
            ("t.a[\"typo\"]", true),
            ("t.a", true),
            ("t.b[0]", false),
            ("module.m[1].t.c", true),
            ("t.unseen", false),
        ] {
            assert_eq!(declared.lacks(address), expected, "{address}");
        }
    }
}
