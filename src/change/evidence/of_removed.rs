//! A removed unit's state may be a copy, as after a migration or an import. Destroying it would destroy
//! what a present unit has.

use rayon::prelude::*;

use super::inspector::Inspector;
use crate::base::{Diagnostic, Result, shell_word};
use crate::change::guards::hints::{env_of, moved_block};
use crate::graph::NodeId;
use crate::plan::{Effects, Observed, state_not_found, state_not_read};
use crate::state::{EditedState, Located, State};

/// Why a state is to be destroyed.
#[derive(Clone, Copy, PartialEq)]
enum Doom {
    Removed,
    /// With `destroy = true`. Such a unit is judged with its stage's login, which may not read every state.
    Marked,
}

impl Inspector<'_> {
    /// Refuses where a present unit, which is not known to be in another env, has any of the objects
    /// in these removed units' states.
    pub fn refuse_shared_objects(&self, removed: &[(&str, &State)]) -> Result<()> {
        self.find_shared_objects(removed, Doom::Removed)
    }

    /// The same for a unit with `destroy = true`, which may be a removed one that was brought back for that.
    pub fn shared_by_marked(&self, observed: &Observed, effects: &Effects) -> Option<Diagnostic> {
        if !observed.unit.spec.settings.destroy
            || effects.destroyed.is_empty()
            || self.graph().loaded.past
        {
            return None;
        }
        let state = match observed.state.after_moves() {
            Some(moved) => moved.clone(),
            None => self.states().read(observed.own_state()?).ok()?,
        };
        self.find_shared_objects(&[(observed.unit.id(), &state)], Doom::Marked)
            .err()
    }

    /// A move that was cut off leaves an object in both states. Without its block, one unit would destroy it.
    pub fn shared_by_half_move(
        &self,
        observed: &Observed,
        effects: &Effects,
    ) -> Option<Diagnostic> {
        let (id, own) = (observed.unit.id(), observed.own_state()?);
        if effects.deleted.is_empty() || observed.state.after_moves().is_some() {
            return None;
        }
        let parse = |state| EditedState::parse(self.states().read(state)?.bytes());
        let refuse_shared_with = |partner: &String| {
            let node = self.graph().project().position(partner);
            let Some(theirs) = node
                .filter(|&it| it != observed.unit.node)
                .and_then(|it| self.known.state_of(it))
            else {
                return Ok(());
            };
            let theirs = EditedState::parse(self.states().read(&theirs)?.bytes())?.identities();
            let ours = parse(own)?;
            let Some(address) = effects
                .deleted
                .iter()
                .find(|it| ours.has_any_at(it, &theirs))
            else {
                return Ok(());
            };
            let message = format!(
                "this would destroy {address}, which `{partner}` has too, since a move between them was cut off"
            );
            let (unit, address) = (shell_word(id), shell_word(address));
            Err(Diagnostic::new(message).hint(format!(
                "if it is to stay with `{partner}`, run `tfgraph run {unit} -- state rm {address}`"
            )))
        };
        self.past()
            .move_partners(id, &own.address)
            .iter()
            .try_for_each(refuse_shared_with)
            .err()
    }

    fn find_shared_objects(&self, removed: &[(&str, &State)], doom: Doom) -> Result<()> {
        let graph = self.graph();
        let mut doomed = Vec::new();
        for (id, state) in removed
            .iter()
            .filter(|(_, state)| state.status.resources > 0)
        {
            let env =
                env_of(id).filter(|env| graph.project().envs.iter().any(|it| it.name == *env));
            doomed.push((*id, env, EditedState::parse(state.bytes())?.identities()));
        }
        let check = |unit: NodeId| {
            let id = graph.id(unit);
            let may_share = |env: Option<&str>| {
                env.zip(graph.unit(unit).env_name())
                    .is_none_or(|(one, other)| one == other)
            };
            let near: Vec<_> = doomed
                .iter()
                .filter(|(_, env, _)| may_share(*env))
                .collect();
            if near.is_empty() || graph.summary(unit).state.located == Located::NeedsWorkspace {
                return Ok(());
            }
            let own = self.known.state_of(unit).ok_or_else(|| state_not_found(id));
            let read = own.and_then(|own| {
                self.states()
                    .read(&own)
                    .map_err(|error| state_not_read(id, error))
            });
            if doom == Doom::Marked && (read.is_err() || graph.unit(unit).settings.destroy) {
                return Ok(());
            }
            let state = read.map_err(|error| {
                error.hint(
                    "it may have a removed unit's objects; if it has none, pass `--allow-destroy`",
                )
            })?;
            let state = EditedState::parse(state.bytes())?;
            for (gone, _, identities) in near {
                if let Some(address) = state.find_among(identities) {
                    let message = format!(
                        "`{gone}` is not destroyed, since `{id}` has one of its objects too, as {address}"
                    );
                    return Err(Diagnostic::new(message).detail(moved_block(gone, id, "")).hint(
                        "if that unit has all of them, put this block in the Buildfile; if they are other objects, pass `--allow-destroy`",
                    ));
                }
            }
            Ok(())
        };
        Vec::from_iter(graph.units())
            .into_par_iter()
            .map(check)
            .collect::<Vec<_>>()
            .into_iter()
            .collect()
    }
}
