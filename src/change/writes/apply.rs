//! Applies a plan that was made a moment ago, with the state locked.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::base::{Diagnostic, Result};
use crate::change::bookkeeper::Bookkeeper;
use crate::change::evidence::of_state::Purpose;
use crate::change::gate::{Gate, StateChange};
use crate::change::pending_hooks::{expect_hooks, run_pending_hooks};
use crate::engine::{Failure, Permit, PlanDocument};
use crate::past::{ERRORED, Record, Rescuer, advice_on_rescued};
use crate::plan::{
    Applied, Effects, Hooks, Locked, Narrator, OutputValue, OwnState, Planned, Prepared, Reached,
    Stop, UnitOutputs, is_from_provisioner, learn_made, makes_secrets,
};
use crate::project::HookPoint;
use crate::secrets::Secret;

/// Gives the real outputs, for the unit's readers.
pub fn apply_plan(
    permit: Permit,
    prepared: &Prepared,
    planned: &Planned,
    hooks: &Hooks,
    books: &Bookkeeper,
) -> Result<Option<UnitOutputs>, Stop> {
    let unit = prepared.unit;
    let record = books.record();
    hooks.run_at(unit, HookPoint::BeforeApply, planned.json_text())?;

    // From here on tfgraph may be killed while the engine goes on.
    let forget_hooks = expect_hooks(hooks, record, unit, &planned.plan)?;
    let places = &prepared.evaluation.secret_places;
    books.share_all_secret_places(prepared);
    record.add_secret_places(unit.id(), places.clone());
    record.save_unit(unit.id())?;
    let new_secrets = planned
        .json
        .as_ref()
        .map(|it| &it.document)
        .filter(|it| makes_secrets(it));
    let held_back = new_secrets.map(|_| Mutex::default());
    let result = call_engine(permit, prepared, record, held_back.as_ref());
    prepared.upstreams.states.note_write();
    if let Some((document, lines)) = new_secrets.zip(held_back) {
        tell_held_back(
            prepared,
            document,
            lines.into_inner(),
            result.as_ref().err(),
        );
    }
    if let Err(failure) = result {
        forget_hooks();
        if failure.met_lock {
            return Err(failure.into());
        }
        let _ = record_part(prepared, books);
        return Err(Stop::FailedAt(Reached::PartOfApply, failure));
    }

    // A targeted apply leaves the rest of the state as it was.
    if !unit.goal.is_targeted() {
        if let Some(own) = prepared.own_state() {
            record.shared.set_secret_places(&own.address, places);
        }
        record.set_secret_places(unit.id(), places.clone());
    }
    books.end_transfers(prepared, &Effects::of_preview(&planned.plan));
    let after = record_whole(prepared, books).and_then(|outputs| {
        run_pending_hooks(hooks, record, unit, planned.json_text())?;
        Ok(outputs)
    });
    after.map_err(|stop| match stop {
        Stop::Failed(failure) => Stop::FailedAt(Reached::EndOfApply(planned.plan.clone()), failure),
        other => other,
    })
}

/// Applies a plan that touches no resource, and so runs no hook. Gives the real outputs.
pub fn apply_upkeep(
    permit: Permit,
    prepared: &Prepared,
    books: &Bookkeeper,
) -> Result<Option<UnitOutputs>, Stop> {
    let result = call_engine(permit, prepared, books.record(), None);
    prepared.upstreams.states.note_write();
    result?;
    record_whole(prepared, books)
}

/// Creates the remote workspace that a unit lacks, so that a plan can be made in it.
pub fn create_workspace(gate: &Gate, locked: &mut Locked, purpose: Purpose) -> Result<(), Stop> {
    let (OwnState::WithoutWorkspace(_), Some(own)) = (&locked.state, locked.own_state()) else {
        return Ok(());
    };
    let states = gate.inspector.states();
    let permit = gate.judge(locked, StateChange::NewWorkspace(purpose))?;
    gate.supervisor.step(locked.unit.id(), "workspace");
    states.backend(own)?.create_workspace(&permit)?;
    let status = states.observe_now(own)?.status;
    locked.found(status);
    Ok(())
}

/// Provisioners and errors may quote a secret that this very apply has made, and that only its state tells.
fn tell_held_back(
    prepared: &Prepared,
    plan: &PlanDocument,
    lines: Vec<String>,
    failure: Option<&Failure>,
) {
    if lines.is_empty() && failure.is_none() {
        return;
    }
    let unit = prepared.unit;
    let state = prepared.read_state().ok();
    state
        .iter()
        .for_each(|state| learn_made(&unit.mask, plan, state));
    let knows_all = state.is_some() && !failure.is_some_and(|it| it.left_unsaved_state);
    if knows_all {
        lines
            .iter()
            .for_each(|line| prepared.dir.narrator.line(unit.id(), &unit.mask.text(line)));
    } else if !lines.is_empty() {
        unit.note(
            "what its provisioners printed is only in its log, since it may hold a new secret",
        );
    }
}

/// Whatever the engine does, a state that it could not save is safe when this returns. `held_back` takes
/// what provisioners print.
fn call_engine(
    permit: Permit,
    prepared: &Prepared,
    record: &Record,
    held_back: Option<&Mutex<Vec<String>>>,
) -> Result<(), Failure> {
    let unit = prepared.unit;
    let dir = &prepared.dir;
    let secrets = prepared.secrets();
    // What follows `Outputs:` may be a secret that this very apply made.
    let is_past_outputs = AtomicBool::new(false);
    let narrator = dir.narrator;
    let on_line = |line: &str| {
        is_past_outputs.fetch_or(line == "Outputs:", Relaxed);
        if !is_past_outputs.load(Relaxed)
            && !line.trim().is_empty()
            && let Some(shown) = secrets.apply_line(line)
        {
            match held_back.filter(|_| is_from_provisioner(line)) {
                Some(lines) => lines.lock().push(shown),
                None => narrator.line(unit.id(), &shown),
            }
        }
    };
    let before = dir.expect_writes();
    let mut failure = dir
        .apply(permit, &on_line)
        .err()
        .unwrap_or_else(|| Failure::of(Vec::new()));

    let rescuer = Rescuer::of_unit(record, prepared.graph(), unit.node);
    let mut unsaved = Vec::new();
    if let Some(state) = failure.dumped_state.take() {
        unsaved.push(keep_dumped(&rescuer, narrator, unit.id(), &state));
        // The engine prints a state only after it failed to write this file, so it is a fragment.
        let _ = std::fs::remove_file(dir.place.dir.join(ERRORED));
    }
    match rescuer.rescue_from(&dir.place.dir) {
        Ok(rescued) => unsaved.extend(rescued.map(|file| advice_on_rescued(unit.id(), &file))),
        Err(error) => unsaved.push(error),
    }
    failure.left_unsaved_state |= !unsaved.is_empty();
    failure.errors.extend(unsaved);
    failure.errors.extend(dir.deliver(before).err());
    if failure.errors.is_empty() {
        Ok(())
    } else {
        Err(failure)
    }
}

/// Keeps a state that the engine printed. Losing it is worse than showing it, so where no disk takes
/// it, it is shown.
fn keep_dumped(rescuer: &Rescuer, narrator: &dyn Narrator, id: &str, state: &Secret) -> Diagnostic {
    if let Some(file) = rescuer.keep(state) {
        return advice_on_rescued(id, &file);
    }
    narrator.last_copy(id, state);
    Diagnostic::new("a new state could not be saved anywhere, and is printed above")
        .hint("copy its JSON into a file now, and give that to `state push`")
}

/// After a failure the state may have some of the resources.
pub fn record_part(prepared: &Prepared, books: &Bookkeeper) -> Result<(), Stop> {
    if prepared.own_state().is_none() || prepared.runs_remotely() {
        return Ok(());
    }
    let status = &prepared.read_state()?.status;
    books.note_state(prepared, status);
    let own = prepared.own_state().map(|it| &it.address);
    if own.is_some_and(|address| !books.past.has_lost(prepared.unit.id(), address, status)) {
        books.share(prepared, status);
    }
    Ok(books.record().save_unit(prepared.unit.id())?)
}

/// Gives the real outputs, for the unit's readers.
pub fn record_whole(prepared: &Prepared, books: &Bookkeeper) -> Result<Option<UnitOutputs>, Stop> {
    let unit = prepared.unit;
    if prepared.runs_remotely() {
        return Ok(None);
    }
    let state = match prepared.read_state() {
        // An apply that got to its end despite the interrupt has happened.
        Err(_) if unit.cancel.is_requested() => return Ok(None),
        state => state?,
    };
    let has_output = |name: &str| state.outputs.contains_key(name);
    let mut never_applied = BTreeSet::new();
    if unit.goal.is_targeted() {
        let declared = prepared.summary().declared.outputs.iter();
        never_applied.extend(declared.filter(|name| !has_output(name)).cloned());
        books.note_state(prepared, &state.status);
    } else {
        books.note_converged(prepared, &state.status, has_output);
    }
    books.share(prepared, &state.status);
    books.record().save_unit(unit.id())?;
    let mut values = OutputValue::all_applied(&state);
    unit.mask
        .add_all(values.values().flat_map(OutputValue::secrets));
    prepared.secrets().mark_outputs(&mut values);
    let applied = Applied {
        values,
        never_applied,
    };
    Ok(Some(UnitOutputs::applied(
        state.status.clone(),
        prepared.own_state().cloned(),
        applied,
    )))
}
