//! The facts by which a plan is judged. States are read only where the plan's effects make them matter.

use super::inspector::Inspector;
use crate::base::Result;
use crate::change::guards::on_dependents::Dependents;
use crate::change::guards::on_plan::PlanFacts;
use crate::past::MissingUnit;
use crate::plan::{Effects, Observed};
use crate::state::{EditedState, StateRef};

impl Inspector<'_> {
    /// Without the dependents, which are found in another way for a preview than for an apply.
    pub fn plan_facts<'o>(&'o self, observed: &'o Observed, effects: &Effects) -> PlanFacts<'o> {
        let spec = observed.unit.spec;
        let settings = &spec.settings;
        let taken_from = self.past().taken_from(spec.id.as_str());
        let mut missing = Vec::new();
        if let Some(own) = observed.own_state()
            && !effects.created.is_empty()
        {
            for unit in self.may_duplicate(observed) {
                missing.push((
                    unit.id.as_str(),
                    self.addresses_in(&own.at_former(&unit.location)),
                ));
            }
        }
        PlanFacts {
            id: spec.id.as_str(),
            stack: &spec.stack,
            place: spec.place.clone(),
            protection: settings.protect.then(|| settings.protection()),
            protected_resources: &settings.protect_resources,
            allow_destroy: self.allow_destroy,
            taken_from: taken_from.filter(|owner| !self.graph().project().is_renamed(owner)),
            missing,
            dependents: Dependents::default(),
        }
    }

    /// The missing units that this one may be, under a new name.
    pub fn may_duplicate(&self, observed: &Observed) -> Vec<&MissingUnit> {
        if !observed.state.is_empty() || self.allow_destroy {
            return Vec::new();
        }
        let missing = self.past().missing().iter();
        missing
            .filter(|it| env_of(&it.id) == env_of(observed.unit.id()))
            .collect()
    }

    fn addresses_in(&self, state: &StateRef) -> Result<Vec<String>> {
        let state = self.states().read(state)?;
        let state = EditedState::parse(state.bytes())?;
        Ok(state.managed_addresses().map(str::to_owned).collect())
    }
}

fn env_of(id: &str) -> Option<&str> {
    id.rsplit_once('@').map(|(_, env)| env)
}
