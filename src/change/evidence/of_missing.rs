//! Looks at the states of the units that the project no longer has.

use rayon::prelude::*;

use super::inspector::Inspector;
use crate::base::{Diagnostic, ProjectPath, Result, shell_word};
use crate::change::guards::hints::{env_of, migrate_command, stack_of};
use crate::change::guards::holding::Holding;
use crate::change::guards::on_protected::Strayed;
use crate::past::MissingUnit;
use crate::plan::{Effects, Observed};
use crate::project::address_matcher;
use crate::select::Selection;
use crate::state::{EditedState, StateRef};

impl Inspector<'_> {
    /// The missing units that this one may be: under a new name in its env, or in another env.
    pub fn may_duplicate(&self, observed: &Observed) -> Vec<&MissingUnit> {
        if self.allow_destroy {
            return Vec::new();
        }
        let id = observed.unit.id();
        let envs = &self.graph().project().envs;
        let has_no_present_env =
            |id: &str| envs.iter().all(|env| Some(env.name.as_str()) != env_of(id));
        let may_be = |other: &str| {
            env_of(other) == env_of(id)
                || stack_of(other) == stack_of(id)
                || env_of(id).is_none()
                || has_no_present_env(other)
        };
        let mut found: Vec<&MissingUnit> = self
            .past_of(observed)
            .missing()
            .iter()
            .filter(|it| may_be(&it.id))
            .collect();
        // The likeliest goes into the block that a refusal offers.
        found.sort_by_key(|it| {
            (
                env_of(&it.id) != env_of(id),
                stack_of(&it.id) != stack_of(id),
            )
        });
        found
    }

    /// What a missing unit's state holds once the `moved` blocks are done. Each is read once in a run.
    pub fn addresses_in(&self, missing: &MissingUnit, state: &StateRef) -> Result<Vec<String>> {
        self.missing_addresses.get(state.address.clone(), || {
            let mut left = self.read_former(state)?;
            if left.status.resources == 0
                && self
                    .past()
                    .has_lost(&missing.id, &state.address, &left.status)
            {
                return Err(Diagnostic::new(
                    "it had resources, and is now absent, empty or another state",
                ));
            }
            let units = &self.graph().project().units;
            if let Some(block) = self
                .moves
                .iter()
                .find(|it| it.source(units).id.as_str() == missing.id)
            {
                let mut givers = self
                    .outlook(block.to)?
                    .steps
                    .into_iter()
                    .map(|step| step.giver);
                left = givers
                    .rfind(|it| it.state.address == state.address)
                    .map_or(left, |it| it.after);
            }
            Ok(EditedState::parse(left.bytes())?
                .managed_addresses()
                .map(str::to_owned)
                .collect())
        })
    }

    /// A resource that the unit makes, and that a missing one of its env has protected and still has.
    pub fn strayed_from_missing(&self, observed: &Observed, effects: &Effects) -> Option<Strayed> {
        let (id, own) = (observed.unit.id(), observed.own_state()?);
        let is_near = |it: &&MissingUnit| env_of(&it.id) == env_of(id);
        self.past()
            .missing()
            .iter()
            .filter(is_near)
            .find_map(|missing| {
                let patterns = Vec::from_iter(self.past().protected_resources(&missing.id));
                let protected = address_matcher(&patterns).ok()?;
                let protects_all = observed.state.is_empty()
                    && self
                        .past()
                        .versions_of(&missing.id)
                        .any(|it| it.is_protected);
                let mut copies = effects
                    .created
                    .iter()
                    .filter(|it| protects_all || protected.is_match(it))
                    .peekable();
                copies.peek()?;
                let held = self
                    .addresses_in(missing, &own.at_former(&missing.location))
                    .ok()?;
                Some(Strayed {
                    address: copies.find(|it| held.contains(it))?.clone(),
                    from: stack_of(&missing.id).to_owned(),
                    to: stack_of(id).to_owned(),
                })
            })
    }

    /// With the engine and the login of the present unit that is most like it.
    fn state_of_missing(&self, missing: &MissingUnit) -> Option<StateRef> {
        let graph = self.graph();
        let unlikeness = |&unit: &_| {
            let id = graph.id(unit);
            let backend = &graph.summary(unit).state.backend;
            (
                backend.kind != missing.location.backend.kind,
                env_of(id) != env_of(&missing.id),
                stack_of(id) != stack_of(&missing.id),
            )
        };
        let lender = graph.units().min_by_key(unlikeness)?;
        Some(match self.known.state_of(lender) {
            Some(own) => own.at_former(&missing.location),
            None => StateRef::remembered(lender, &missing.location),
        })
    }

    /// An error for each missing unit that may still be there, in a directory that cannot be read.
    pub fn units_out_of_sight(&self) -> Vec<Diagnostic> {
        let error = |missing: &MissingUnit| {
            let home = ProjectPath::new(stack_of(&missing.id));
            let dir = self
                .unreadable
                .iter()
                .find(|dir| home.under(dir).is_some())?;
            Some(
                Diagnostic::new(format!(
                    "`{}` lies in {dir}, which cannot be read",
                    missing.id
                ))
                .hint("make it readable"),
            )
        };
        self.past().missing().iter().filter_map(error).collect()
    }

    /// Warns of the missing units whose states have resources, and forgets those that have none.
    pub fn missing_units(&self, selection: &Selection) -> Vec<Diagnostic> {
        let project = self.graph().project();
        let is_told_of = |id: &str| {
            let is_beyond_a_wall = env_of(id).is_some_and(|env| selection.other_envs.contains(env));
            is_beyond_a_wall || selection.removed.contains(id) || project.is_renamed(id)
        };
        let warning = |missing: &MissingUnit| {
            let MissingUnit { id, location, .. } = missing;
            let state = self.state_of_missing(missing)?;
            let holding = match Holding::of(self.read_former(&state).map(|it| it.status.clone())) {
                Holding::Resources(count) => format!("has {count} resources"),
                Holding::Unknown(why) => format!("may have resources ({why})"),
                Holding::Nothing => {
                    if self.past().record.lies_at(id, &location.address) {
                        self.past().record.forget_location(id);
                    }
                    return None;
                }
            };
            let flags = self.past().flags();
            let hint = format!(
                "if it was renamed, add a `moved` block, or `tfgraph migrate NEW_UNIT{flags} --from {}`; to destroy it, bring it back with `destroy = true`; to leave it, `{} --forget`",
                shell_word(id),
                migrate_command(id, &flags),
            );
            Some(
                Diagnostic::new(format!(
                    "`{id}` is gone, and its state {} {holding}",
                    location.address
                ))
                .hint(hint),
            )
        };
        let missing = self.past().missing().par_iter();
        missing
            .filter(|it| !is_told_of(&it.id))
            .filter_map(warning)
            .collect()
    }
}
