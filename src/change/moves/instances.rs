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
    /// All resources that may have instances. `None` if the code does not tell.
    possible: Option<HashSet<String>>,
}

impl DeclaredInstances {
    pub fn of_unit(known: &KnownOutputs, unit: NodeId) -> DeclaredInstances {
        let graph = known.binder.graph;
        let flavor = graph.loaded.engine(graph.unit(unit)).likely_flavor();
        let list = |examined: &Examined| examined.certain.instance_addresses();
        let (_, found) = graph
            .loaded
            .analyze(unit, &graph.files, flavor, &Unknowns, list);
        found.map(DeclaredInstances::new).unwrap_or_default()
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
            possible: Some(&resources(false) | &resources(true)),
            addresses: addresses.into_iter().collect(),
        }
    }

    /// Whether the code is sure to have this instance.
    pub fn has(&self, address: &str) -> bool {
        self.addresses.contains(address)
    }

    /// Whether the code is sure to give that resource only other keys, or none. A module's code may be unseen.
    pub fn lacks(&self, address: &str) -> bool {
        let has_none = |resource: &String| {
            !resource.starts_with("module.")
                && self
                    .possible
                    .as_ref()
                    .is_some_and(|all| !all.contains(resource))
        };
        !self.has(address)
            && without_keys(address).is_some_and(|it| self.settled.contains(&it) || has_none(&it))
    }

    /// Whether the code lacks this instance, and has another of its resource that is yet to be made.
    pub fn replaces(&self, address: &str, exists: impl Fn(&str) -> bool) -> bool {
        let resource = without_keys(address);
        self.lacks(address)
            && self
                .addresses
                .iter()
                .any(|it| without_keys(it) == resource && !exists(it))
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
            ("t.none[0]", true),
            ("module.remote.t.unseen", false),
        ] {
            assert_eq!(declared.lacks(address), expected, "{address}");
        }
    }
}
