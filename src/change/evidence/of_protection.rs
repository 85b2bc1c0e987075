//! What protects a unit's resources, and the patterns that protect nothing.

use std::collections::BTreeMap;

use super::inspector::Inspector;
use crate::base::{Diagnostic, Place};
use crate::change::guards::on_protected::{Protected, Strayed};
use crate::graph::NodeId;
use crate::plan::Effects;
use crate::project::{UnitSpec, address_matcher, may_match_blocks};
use crate::state::{EditedState, block_of};

impl<'a> Inspector<'a> {
    /// The id of each unit from which a `moved` block leads to this one, with the block's resources.
    pub fn givers_of(
        &self,
        unit: NodeId,
    ) -> impl Iterator<Item = (&'a str, Option<&'a BTreeMap<String, String>>)> {
        let units = &self.graph().project().units;
        let blocks = self.moves.iter().filter(move |block| block.to == unit);
        blocks.map(|block| (block.source(units).id.as_str(), block.resources.as_ref()))
    }

    /// The protected unit whose whole state it gets, and its own patterns with those of its givers.
    /// A pattern that it has dropped counts where another unit of its env has that: it may have gone
    /// there with its resource. It also counts where the plan makes something protected, as after a search and replace.
    pub fn protection_of(
        &self,
        unit: NodeId,
        former_owner: Option<&str>,
        effects: &Effects,
    ) -> (Option<String>, Vec<Protected<'_>>) {
        let graph = self.graph();
        let of_present = |node| graph.unit(node).settings.protect_resources.clone();
        let spec = graph.unit(unit);
        let mut patterns = of_present(unit);
        let makes_protected = !patterns.is_empty()
            && address_matcher(&patterns)
                .is_ok_and(|own| effects.created.iter().any(|it| own.is_match(it)));
        let is_elsewhere = |pattern: &String| {
            let mut others = graph
                .project()
                .units
                .iter()
                .filter(|it| it.serves(spec.env.as_deref()));
            !spec.settings.protect_resources.contains(pattern)
                && (makes_protected
                    || others.any(|it| it.settings.protect_resources.contains(pattern)))
        };
        patterns.extend(
            self.past()
                .protected_resources(graph.id(unit))
                .into_iter()
                .filter(is_elsewhere),
        );
        let mut protected = vec![Protected {
            patterns,
            moved: None,
        }];
        let mut protected_giver = None;
        let mut givers: Vec<(&str, _)> = self.givers_of(unit).collect();
        givers.extend(former_owner.map(|id| (id, None)));
        for (id, moved) in givers.into_iter().filter(|(id, _)| *id != graph.id(unit)) {
            let present = graph.project().position(id).filter(|_| moved.is_some());
            protected.extend(present.map(|node| Protected {
                patterns: of_present(node),
                moved,
            }));
            protected.push(Protected {
                patterns: Vec::from_iter(self.past().protected_resources(id)),
                moved,
            });
            if moved.is_none() && self.past().versions_of(id).any(|it| it.is_protected) {
                protected_giver = Some(id.to_owned());
            }
        }
        (protected_giver, protected)
    }

    /// A resource whose code has gone to a unit that protects it, with no `moved` block. The plan deletes it
    /// here, or makes it a second time there.
    pub fn strayed_protected(&self, unit: NodeId, effects: &Effects) -> Option<Strayed> {
        let graph = self.graph();
        if graph.loaded.past || effects.deleted.is_empty() && effects.created.is_empty() {
            return None;
        }
        let declares = |unit: NodeId, address: &str| {
            graph
                .summary(unit)
                .declared
                .resources
                .contains(&block_of(address))
        };
        let protects = |patterns: &[String], address: &str| {
            !patterns.is_empty() && address_matcher(patterns).is_ok_and(|it| it.is_match(address))
        };
        let holds = |unit: NodeId, address: &String| {
            self.addresses_of(unit).map(|all| all.contains(address))
        };
        let is_neighbour = |&other: &NodeId| {
            other != unit && graph.unit(other).serves(graph.unit(unit).env.as_deref())
        };
        let strayed = |address: &String, from: NodeId, to: NodeId| Strayed {
            address: address.clone(),
            from: graph.unit(from).stack.clone(),
            to: graph.unit(to).stack.clone(),
        };
        for other in graph.units().filter(is_neighbour) {
            let patterns = &graph.unit(other).settings.protect_resources;
            let has_gone_there = |it: &&String| {
                !patterns.is_empty()
                    && declares(other, it)
                    && !declares(unit, it)
                    && protects(patterns, it)
                    && holds(other, it) == Some(false)
            };
            if let Some(address) = effects.deleted.iter().find(has_gone_there) {
                return Some(strayed(address, unit, other));
            }
            let own = &graph.unit(unit).settings.protect_resources;
            if own.is_empty()
                || !self.past().has_had(graph.id(other)) && !self.has_dropped_a_pattern(other)
            {
                continue;
            }
            let former = Vec::from_iter(self.past().protected_resources(graph.id(other)));
            let has_come_here = |it: &&String| {
                !declares(other, it)
                    && protects(own, it)
                    && protects(&former, it)
                    && holds(other, it) == Some(true)
            };
            if let Some(address) = effects.created.iter().find(has_come_here) {
                return Some(strayed(address, other, unit));
            }
        }
        None
    }

    fn has_dropped_a_pattern(&self, unit: NodeId) -> bool {
        let present = &self.graph().unit(unit).settings.protect_resources;
        self.past()
            .protected_resources(self.graph().id(unit))
            .iter()
            .any(|it| !present.contains(it))
    }

    /// Of the resources in a present unit's state. `None` if that cannot be read.
    pub fn addresses_of(&self, unit: NodeId) -> Option<Vec<String>> {
        let state = self.states().read(&self.known.state_of(unit)?).ok()?;
        Some(
            EditedState::parse(state.bytes())
                .ok()?
                .managed_addresses()
                .map(str::to_owned)
                .collect(),
        )
    }

    /// A pattern of the unit's that matches nothing in the code or the state of any unit that has it.
    pub fn idle_protection(&self, unit: NodeId) -> Option<Diagnostic> {
        let graph = self.graph();
        let spec = graph.unit(unit);
        if spec.settings.protect_resources.is_empty() || graph.loaded.past {
            return None;
        }
        let declared = &graph.summary(unit).declared;
        let is_idle = |pattern: &&String| {
            let place = place_of(spec, pattern);
            let name = ((*pattern).clone(), place.as_ref().map(Place::to_string));
            !self
                .pattern_matches
                .get(name, || self.matches_anywhere(pattern, &place))
        };
        let pattern = declared.idle_protection.iter().find(is_idle)?;
        let error = Diagnostic::new(format!(
            "`{pattern}` in `protect_resources` matches no resource, so it protects nothing"
        ));
        Some(
            error
                .at(place_of(spec, pattern))
                .hint("correct it, or remove it")
                .suggest(pattern, &declared.resources),
        )
    }

    fn matches_anywhere(&self, pattern: &String, place: &Option<Place>) -> bool {
        let graph = self.graph();
        let has_it = |&unit: &NodeId| {
            let spec = graph.unit(unit);
            spec.settings.protect_resources.contains(pattern) && place_of(spec, pattern) == *place
        };
        let units: Vec<NodeId> = graph.units().filter(has_it).collect();
        let in_code = |&unit: &NodeId| {
            !graph
                .summary(unit)
                .declared
                .idle_protection
                .contains(pattern)
        };
        let has_moved_out = |&unit: &NodeId| {
            let blocks = self
                .moves
                .iter()
                .filter(|it| it.to != unit && it.units().any(|it| it == unit));
            let old: Vec<String> = blocks
                .flat_map(|it| it.resources.iter().flat_map(BTreeMap::keys))
                .cloned()
                .collect();
            may_match_blocks(pattern, &old)
        };
        let in_state = |&unit: &NodeId| {
            let matcher = address_matcher(std::slice::from_ref(pattern)).ok()?;
            Some(
                self.addresses_of(unit)?
                    .iter()
                    .any(|it| matcher.is_match(it)),
            )
        };
        units.iter().any(in_code)
            || units.iter().any(has_moved_out)
            || units.iter().any(|unit| in_state(unit) == Some(true))
    }
}

/// Of the attribute that gives a unit the pattern.
fn place_of(spec: &UnitSpec, pattern: &str) -> Option<Place> {
    let given = spec
        .given
        .iter()
        .filter(|it| it.counts())
        .map(|it| &it.attribute);
    let attributes: Vec<_> = given.filter(|it| it.name == "protect_resources").collect();
    let spelling_it = attributes
        .iter()
        .find(|it| it.expr.text().contains(pattern));
    spelling_it.or(attributes.first()).map(|it| it.place())
}
