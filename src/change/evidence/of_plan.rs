//! The facts by which a plan is judged. States are read only where the plan's effects make them matter.

use super::inspector::Inspector;
use crate::base::Result;
use crate::change::guards::on_dependents::Dependents;
use crate::change::guards::on_moves::Unfound;
use crate::change::guards::on_plan::PlanFacts;
use crate::plan::{Effects, Observed};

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
                    self.addresses_in(&own.at_former(&unit.location)),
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
    pub fn unfound_moves(&self, observed: &Observed) -> Result<Vec<Unfound>> {
        let node = observed.unit.node;
        let all = self.outlook(node)?.unfound.into_iter();
        Ok(all
            .filter(|(unit, _)| *unit == node)
            .map(|(_, it)| it)
            .collect())
    }
}
