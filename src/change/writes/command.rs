//! `run`: any engine command in a prepared unit, on the user's terminal.

use super::apply::{create_workspace, record_part, record_whole};
use crate::base::{Diagnostic, Result};
use crate::change::bookkeeper::Bookkeeper;
use crate::change::evidence::of_state::Purpose;
use crate::change::gate::{Gate, StateChange};
use crate::engine::EngineCommand;
use crate::past::{Rescuer, advice_on_rescued, find_rescued};
use crate::plan::{
    Effects, Hooks, Locked, OwnState, Prepared, Readiness, Setup, StateNeed, Stop, Unit,
    format_in_place,
};

/// Returns the engine's exit status.
pub fn run_engine_command<'a>(
    gate: &'a Gate<'a>,
    hooks: &'a Hooks<'a>,
    unit: &'a Unit<'a>,
    command: &EngineCommand,
) -> Result<i32, Stop> {
    let root = hooks.graph.root();
    if command.verb() == "fmt" {
        return Ok(format_in_place(&hooks.launcher, root, unit, command)?);
    }
    let prepared = prepare(gate, hooks, unit, command)?;
    let home = unit.spec.home.absolute(root);
    let current = std::env::current_dir().unwrap_or_default();
    let command = command.with_files_from(&home, &current, &prepared.dir.place.dir);
    let mut permit = None;
    if command.may_write_state() {
        let effects = effects(gate, &prepared, &command)?;
        permit = Some(gate.judge(&prepared, StateChange::Command(&command, &effects))?);
    }

    let mut status = None;
    let pass_through = || match *status.insert(prepared.dir.pass_through(&command, permit)?) {
        0 => Ok(()),
        failed => Err(Diagnostic::new(format!("exit status {failed}")).into()),
    };
    let ran = prepared.around(command.verb(), pass_through, |(), error| error.into());
    if let Some(status) = status {
        tidy_up(&prepared, &gate.books, &command, status == 0)?;
    }
    match status {
        Some(failed) if failed != 0 => Ok(failed),
        _ => ran.map(|()| 0),
    }
}

fn prepare<'a>(
    gate: &'a Gate<'a>,
    hooks: &'a Hooks<'a>,
    unit: &'a Unit<'a>,
    command: &EngineCommand,
) -> Result<Prepared<'a>, Stop> {
    let known = &gate.inspector.known;
    let need = match command.may_write_state() {
        true if command.repairs() => StateNeed::Repair,
        true => StateNeed::Write,
        false => StateNeed::Workspace,
    };
    let mut locked = Locked::take(known, hooks.narrator, unit, Readiness::Code, need)?;
    if locked.evaluation.preview.is_some() && command.reads_variables() {
        return Err(locked.wait("it was never applied"));
    }
    if locked.writes {
        gate.admit(&locked, Purpose::of_command(command))?;
    }
    let mut setup = Setup::Command;
    if matches!(locked.state, OwnState::WithoutWorkspace(_)) && command.verb() == "workspace" {
        setup = Setup::Workspaces;
    } else if locked.writes {
        create_workspace(gate, &mut locked, Purpose::of_command(command))?;
    }
    match command.verb() {
        "init" => locked.without_init(&known.binder, hooks, setup),
        _ => locked.prepare(&known.binder, hooks, setup),
    }
}

/// What the command would destroy. Where a guard could object, its plan is made and judged first.
fn effects(gate: &Gate, prepared: &Prepared, command: &EngineCommand) -> Result<Effects, Stop> {
    if !command.applies() || !gate.may_refuse_a_plan(prepared) {
        return Ok(Effects::default());
    }
    let dir = &prepared.dir;
    let whole = command.with_implied(&dir.implied_arguments(command.verb()));
    let json = match whole.saved_plan() {
        Some(plan) => dir.show_json_of(plan)?,
        None if prepared.runs_remotely() && whole.destroys() => return Ok(Effects::teardown()),
        None if prepared.runs_remotely() => return Ok(Effects::unknown()),
        None => {
            dir.rehearse(&whole.plan_arguments())?;
            dir.show_json()?
        }
    };
    let mut effects = Effects::of(&json.document);
    effects.is_teardown |= whole.destroys();
    Ok(effects)
}

fn tidy_up(
    prepared: &Prepared,
    books: &Bookkeeper,
    command: &EngineCommand,
    has_succeeded: bool,
) -> Result<(), Stop> {
    let unit = prepared.unit;
    let graph = prepared.graph();
    let dir = &prepared.dir;
    if let Some(file) =
        Rescuer::of_unit(books.record(), graph, unit.node).rescue_from(&dir.place.dir)?
    {
        return Err(advice_on_rescued(unit.id(), &file).into());
    }
    dir.keep_lock_file(matches!(command.verb(), "init" | "providers"))?;
    if !command.may_write_state() {
        return Ok(());
    }
    dir.note_products()?;
    books.history.outdate(unit.id());
    if let Some(pushed) = command.pushed_file()
        && has_succeeded
    {
        // The backend has it now, which cannot be seen of an encrypted one by comparing.
        let pushed = dir.place.dir.join(pushed).canonicalize().ok();
        let address = prepared.own_state().map(|own| &own.address);
        let rescued = find_rescued(
            books.record(),
            graph,
            unit.spec,
            &graph.files.fresh(),
            address,
            true,
        )?;
        if let Some(file) = rescued
            .iter()
            .find(|file| file.canonicalize().ok() == pushed)
        {
            let _ = std::fs::remove_file(file);
        }
    }
    if has_succeeded
        && command.verb() == "apply"
        && command.saved_plan().is_none()
        && !command.is_partial()
    {
        return record_whole(prepared, books).map(drop);
    }
    // A repair passes no guard, so it must not settle where the state is.
    if !command.repairs() {
        let _ = record_part(prepared, books);
    }
    Ok(())
}
