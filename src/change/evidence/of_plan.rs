//! The facts by which a plan is judged. States are read only where the plan's effects make them matter.

use std::collections::BTreeSet;

use super::inspector::Inspector;
use crate::base::{Diagnostic, Result};
use crate::change::guards::on_dependents::Dependents;
use crate::change::guards::on_moves::{Harm, Unfound};
use crate::change::guards::on_plan::PlanFacts;
use crate::plan::{Effects, Observed};
use crate::project::MoveSource;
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
                missing.push((
                    unit.id.as_str(),
                    self.addresses_in(unit, &own.at_former(&unit.location)),
                ));
            }
            if let Some(status) = observed.state.status()
                && self.past().has_lost(id, &own.address, status)
            {
                lost_state = Some(own.address.to_string());
            }
        }

        let former_owner = self.past().taken_from(id, own.map(|it| &it.address));
        let (protected_giver, protected_resources) =
            self.protection_of(observed.unit.node, former_owner.as_deref());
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
            lost_state,
            allow_destroy: self.allow_destroy,
            taken_from: former_owner.filter(|owner| !is_given(owner)),
            missing,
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
            } else if matches!(block.from, MoveSource::Former(_))
                && self
                    .graph()
                    .unit(block.to)
                    .serves(observed.unit.spec.env.as_deref())
            {
                // Its `from` may be a slip for this very unit.
                let named = effects
                    .deleted
                    .iter()
                    .filter(|it| pairs().any(|(old, _)| is_within(it, old)));
                let named: BTreeSet<String> = named.cloned().collect();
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
        Ok(found)
    }
}
