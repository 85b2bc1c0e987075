//! The facts by which a plan is judged. States are read only where the plan's effects make them matter.

use std::collections::BTreeSet;

use super::inspector::Inspector;
use crate::base::{Diagnostic, Result};
use crate::change::guards::on_dependents::Dependents;
use crate::change::guards::on_moves::{Harm, Unfound};
use crate::change::guards::on_plan::PlanFacts;
use crate::graph::NodeId;
use crate::plan::{Effects, Observed};
use crate::project::{Move, MoveSource};
use crate::state::is_within;

impl Inspector<'_> {
    /// Without the dependents, which are found in another way for a preview than for an apply.
    pub fn plan_facts<'o>(&'o self, observed: &'o Observed, effects: &Effects) -> PlanFacts<'o> {
        let spec = observed.unit.spec;
        let id = spec.id.as_str();
        let settings = &spec.settings;
        let own = observed.own_state();

        let mut missing = Vec::new();
        let mut lost_state = None;
        if let Some(own) = own
            && (effects.is_unknown || !effects.created.is_empty())
        {
            for unit in self.may_duplicate(observed) {
                let addresses = self.addresses_in(unit, &own.at_former(&unit.location));
                // A state that cannot be read must not stop every unit that makes something.
                if addresses.is_ok() || observed.state.is_empty() {
                    missing.push((unit.id.as_str(), addresses));
                }
            }
            if let Some(status) = observed.state.status()
                && self.past().has_lost(id, &own.address, status)
            {
                lost_state = Some(own.address.to_string());
            }
        }

        let former_owner = self.past().taken_from(id, own.map(|it| &it.address));
        let (protected_giver, protected_resources) =
            self.protection_of(observed.unit.node, former_owner.as_deref(), effects);
        let is_given = |owner: &String| {
            self.givers_of(observed.unit.node)
                .any(|(giver, moved)| giver == owner && moved.is_none())
        };
        PlanFacts {
            id,
            flags: self.past().flags(),
            place: spec.place.clone(),
            protection: settings.protect.then(|| settings.protection()),
            protected_giver,
            protected_resources,
            own_patterns: &settings.protect_resources,
            lost_state,
            allow_destroy: self.allow_destroy,
            taken_from: former_owner.filter(|owner| !is_given(owner)),
            missing,
            has_resources: !observed.state.is_empty(),
            is_targeted: observed.unit.goal.is_targeted(),
            heir: self.heir_of(observed),
            misplaced: self.misplaced(observed, effects),
            shared: self
                .shared_by_marked(observed, effects)
                .or_else(|| self.shared_by_half_move(observed, effects)),
            strayed: self
                .strayed_protected(observed.unit.node, effects)
                .or_else(|| self.strayed_from_missing(observed, effects)),
            dependents: Dependents::default(),
        }
    }

    /// What the unit must not do, since `moved` blocks have found nothing.
    pub fn unfound_moves(&self, observed: &Observed, effects: &Effects) -> Result<Vec<Unfound>> {
        let node = observed.unit.node;
        let own = self
            .outlook(node)?
            .unfound
            .into_iter()
            .filter(|(unit, _)| *unit == node);
        let mut found: Vec<Unfound> = own.map(|(_, it)| it).collect();
        for block in self.moves.iter().filter(|_| !effects.deleted.is_empty()) {
            let pairs = || block.resources.iter().flatten();
            if block.to == node {
                let problem = Diagnostic::new("`moved` leads to an instance that the code does not have").at(block.place.clone())
.hint("give it the key that the code has; once the move is done, a `moved` block in the stack's own code changes the key; if that is meant, remove the block");
                found.extend(pairs().map(|(_, new)| Unfound {
                    problem: problem.clone(),
                    harm: Harm::Rekeying(new.clone()),
                }));
            } else if self.leaves_behind(block, node) {
                let problem = Diagnostic::new(format!(
                    "`moved` has no receiver for {}",
                    observed.unit.id()
                ))
                .at(block.place.clone());
                found.push(Unfound {
                    problem: problem.hint("build the receiving stack in this env too; if the resources are to go here, remove the block once it is done elsewhere"),
                    harm: Harm::Destroying(named_by(block, effects)),
                });
            } else if !block.units().any(|unit| unit == node)
                && self
                    .graph()
                    .unit(block.to)
                    .serves(observed.unit.spec.env.as_deref())
            {
                // Its `from` may be a slip for this very unit.
                let named = named_by(block, effects);
                if !named.is_empty()
                    && let Some((_, unfound)) = self.outlook(block.to)?.unfound.pop()
                {
                    found.push(Unfound {
                        harm: Harm::Destroying(named),
                        ..unfound
                    });
                }
            }
        }
        if !effects.created.is_empty() {
            found.extend(
                self.moves
                    .iter()
                    .flat_map(|block| self.left_out_of(block, node)),
            );
        }
        Ok(found)
    }

    /// What a receiver must not make, since the block leads to its stack in other envs only.
    fn left_out_of(&self, block: &Move, unit: NodeId) -> Vec<Unfound> {
        let graph = self.graph();
        let spec = graph.unit(unit);
        let MoveSource::Unit(giver) = block.from else {
            return Vec::new();
        };
        if graph.unit(block.to).stack != spec.stack || self.moves.iter().any(|it| it.to == unit) {
            return Vec::new();
        }
        let is_own_giver = |&it: &NodeId| {
            it != unit
                && graph.unit(it).stack == graph.unit(giver).stack
                && graph.unit(it).env_name() == spec.env_name()
        };
        let held = graph
            .units()
            .find(is_own_giver)
            .and_then(|it| self.addresses_of(it))
            .unwrap_or_default();
        let problem = Diagnostic::new(format!("`moved` does not lead to {}", spec.id))
            .at(block.place.clone())
            .hint("name the stacks without an env, so that it holds in each");
        let pairs = block.resources.iter().flatten();
        let left = pairs.filter(|(old, _)| held.iter().any(|it| is_within(it, old)));
        left.map(|(_, new)| Unfound {
            problem: problem.clone(),
            harm: Harm::Creating(new.clone()),
        })
        .collect()
    }

    /// Whether the block takes from this unit's stack in other envs only.
    fn leaves_behind(&self, block: &Move, unit: NodeId) -> bool {
        let graph = self.graph();
        let is_sibling = matches!(block.from, MoveSource::Unit(giver) if graph.unit(giver).stack == graph.unit(unit).stack);
        is_sibling
            && !self
                .moves
                .iter()
                .any(|other| other.units().any(|it| it == unit) && other.resources.is_some())
    }

    /// The unit that its state has moved to, with what that has now. A new stack may take the old name,
    /// and so may the old stack again, in a merge.
    fn heir_of<'o>(&self, observed: &'o Observed) -> Option<(&'o str, Vec<String>)> {
        let heir = observed.state.status()?.moved_to.as_deref()?;
        Some((
            heir,
            self.addresses_of(self.graph().project().position(heir)?)?,
        ))
    }
}

/// What the plan deletes of the resources that a block names.
fn named_by(block: &Move, effects: &Effects) -> BTreeSet<String> {
    let is_named = |address: &&String| {
        block
            .resources
            .iter()
            .flatten()
            .any(|(old, _)| is_within(address, old))
    };
    effects.deleted.iter().filter(is_named).cloned().collect()
}
