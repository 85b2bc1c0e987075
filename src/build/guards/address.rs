//! The guards against leaving a state behind, and against taking over another's.

use std::collections::BTreeSet;

use super::{Effects, Subject};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::build::context::UnitContext;
use crate::build::memory::StateLocation;
use crate::build::states::{self, StateRef};
use crate::files::{Tree, glob};
use crate::state::{Located, State, Status};

/// Where the unit's state was, if it is now said to be somewhere else.
pub fn former_location(unit: &UnitContext, present: &StateRef) -> Option<StateLocation> {
    let former = unit.run.memory.look(unit.id(), |memory| {
        memory
            .location
            .as_ref()
            .filter(|it| it.address != present.address)
            .cloned()
    })?;
    // Selecting another workspace by hand is no move.
    let is_switch = !former.pinned
        && unit.spec.settings.workspace.is_none()
        && former.workspace != present.workspace
        && former.backend == present.backend.without_secrets();
    (!is_switch).then_some(former)
}

pub fn refuse_changed_address(subject: &Subject) -> Result<()> {
    let unit = subject.unit;
    let (Some(present), Some(state)) = (&subject.bound.states.own, subject.state) else {
        return Ok(());
    };
    let Some(former) = former_location(unit, present) else {
        return Ok(());
    };
    let id = unit.id();
    let old = present.at_former(&former);
    let old_status =
        states::observe_now(unit.run, &old.in_clear()).or_else(|error| match old.is_encrypted {
            true => states::observe_now(unit.run, &old),
            false => Err(error),
        });
    let holding = match old_status.map(|old| old.status) {
        Ok(old) if old.resources == 0 || old.content == state.status.content => return Ok(()),
        Ok(old) => format!("still holds {} resources", old.resources),
        Err(error) => format!("may still hold resources ({})", error.message),
    };
    Err(Diagnostic::new(format!(
        "its state's address changed, and {} {holding}",
        former.address
    ))
    .detail(format!("the new address is {}", present.address))
    .hint(format!(
        "`tfgraph migrate {id}` moves them; `tfgraph migrate {id} --forget` leaves them there"
    )))
}

/// With the memory lost, an empty state may be one whose address has changed.
pub fn refuse_after_damage(subject: &Subject) -> Result<()> {
    let is_empty = subject.state.is_some_and(|state| state.status.is_empty());
    match is_empty.then(|| subject.unit.run.memory.damage()).flatten() {
        Some(damage) => Err(damage),
        None => Ok(()),
    }
}

/// An apply on an empty state must not make again what a state beside it already has.
pub fn refuse_unclaimed_state(subject: &Subject) -> Result<()> {
    if !subject.state.is_some_and(|state| state.status.is_empty()) {
        return Ok(());
    }
    let unit = subject.unit;
    let graph = unit.run.graph;
    let files = graph.files.fresh();
    let is_claimed = |path: &ProjectPath| {
        let mut states = graph.units().map(|node| &graph.summary(node).state.located);
        states.any(
            |located| matches!(located, Located::At(address) if address.local_path() == Some(path)),
        )
    };
    let mut paths = Vec::new();
    let own = subject
        .bound
        .states
        .own
        .as_ref()
        .and_then(|own| own.address.local_path());
    let name = own.map_or("terraform.tfstate", ProjectPath::name);
    for (dir, pattern) in unit.spec.stray_state_globs(name) {
        let names = glob(&files, &dir, &pattern)?;
        let states = names.iter().filter(|name| !name.contains("/.terraform/"));
        paths.extend(states.map(|name| dir.join(name)));
    }
    for path in paths {
        let Some(bytes) = files.read(&path).ok().filter(|_| !is_claimed(&path)) else {
            continue;
        };
        // One that cannot be read may hold anything.
        if State::parse(&bytes, unit.run.hash()).map_or(true, |state| state.status.resources > 0) {
            let id = unit.id();
            return Err(Diagnostic::new(format!("its state is empty, while {path} has resources and belongs to no unit"))
                .hint(format!("`tfgraph migrate {id} --from {path}` makes it this unit's; or declare its unit, or move it away")));
        }
    }
    Ok(())
}

/// A unit at another's former address is most often that one under a new name. If its plan would
/// destroy what is there, it may as well be a mistake.
pub fn refuse_takeover(subject: &Subject, effects: &Effects) -> Result<()> {
    let id = subject.unit.id();
    let former_owner = subject
        .unit
        .run
        .memory
        .look(id, |memory| memory.taken_from.clone());
    let project = subject.unit.run.graph.project();
    let former_owner = former_owner.filter(|owner| !project.is_renamed(owner));
    let Some(former_owner) = former_owner.filter(|_| !effects.destroyed.is_empty()) else {
        return Ok(());
    };
    Err(Diagnostic::new(format!("its state was that of `{former_owner}`, and this would destroy resources in it"))
        .hint(format!("give it an address of its own; or, if they are now this unit's, run `tfgraph migrate {id} --forget`")))
}

pub fn remember_location(subject: &Subject) {
    if let (Some(own), Some(state)) = (&subject.bound.states.own, subject.state) {
        remember_state(subject.unit, own, &state.status);
    }
}

pub fn remember_state(unit: &UnitContext, state: &StateRef, status: &Status) {
    let run = unit.run;
    let id = unit.id();
    let seen = status.clone();
    run.history
        .update(id, move |last| last.status = Some(seen.clone()));

    let location = StateLocation {
        address: state.address.clone(),
        backend: state.backend.without_secrets(),
        workspace: state.workspace.clone(),
        pinned: unit.spec.settings.workspace.is_some(),
        resources: status.resources,
    };
    let (is_unchanged, is_new_address) = run.memory.look(id, |memory| match &memory.location {
        Some(known) => (*known == location, known.address != location.address),
        None => (false, true),
    });
    if is_unchanged {
        return;
    }
    if is_new_address {
        let former_owner = run
            .memory
            .former_owner(&location.address)
            .filter(|owner| *owner != id);
        let is_still_there = |owner: &&str| {
            run.memory.look(owner, |memory| {
                memory
                    .location
                    .as_ref()
                    .is_some_and(|it| it.address == location.address)
            })
        };
        let former_owner = former_owner.filter(is_still_there).map(str::to_owned);
        if let Some(gone) = former_owner
            .as_ref()
            .filter(|owner| run.graph.project().position(owner).is_none())
        {
            run.memory.update(gone, |memory| memory.location = None);
        }
        let taken_from = former_owner.filter(|_| status.resources > 0);
        run.memory
            .update(id, move |memory| memory.taken_from = taken_from.clone());
    }
    run.memory
        .update(id, move |memory| memory.location = Some(location.clone()));
}

/// The state is as the code says: after an apply, or where a plan has no changes.
pub fn remember_applied(unit: &UnitContext, state: Option<&StateRef>, status: &Status) {
    if let Some(state) = state {
        remember_state(unit, state, status);
    }
    let graph = unit.run.graph;
    let needs = graph.unit_needs(unit.node).into_iter();
    let reads: BTreeSet<String> = needs.map(|need| graph.id(need).to_owned()).collect();
    unit.run.memory.update(unit.id(), move |memory| {
        memory.taken_from = None;
        memory.reads = reads.clone();
    });
}
