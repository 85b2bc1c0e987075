//! `run`: any engine command in a prepared unit, on the user's terminal.

use super::apply::{create_workspace, record_part, record_whole};
use crate::analysis::Graph;
use crate::base::{Context, Diagnostic, Result};
use crate::change::bookkeeper::Bookkeeper;
use crate::change::consent::Proposal;
use crate::change::evidence::of_state::Purpose;
use crate::change::gate::{Gate, StateChange};
use crate::engine::EngineCommand;
use crate::files::Digest;
use crate::past::{Rescuer, advice_on_rescued, find_rescued};
use crate::plan::{
    Answer, Effects, Hooks, Inventory, Locked, OwnState, Prepared, Readiness, Setup, StateNeed,
    Stop, Unit, format_in_place, read_plan, refuse_lost_arguments,
};
use crate::project::HookPoint;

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
    refuse_passing_settings(hooks.graph, unit, command)?;
    let prepared = prepare(gate, hooks, unit, command)?;
    let home = unit.spec.home.absolute(root);
    let current = std::env::current_dir().unwrap_or_default();
    let command = command.with_files_from(&home, &current, &prepared.dir.place.dir);
    let mut status = None;
    let before = command
        .may_write_state()
        .then(|| prepared.dir.expect_writes())
        .flatten();
    let pass_through = || {
        let (final_command, effects) = match command.applies() {
            true => settle_plan(gate, hooks, &prepared, &command)?,
            false => (command.clone(), Effects::default()),
        };
        let change = StateChange::Command(&final_command, &effects);
        let permit = command
            .may_write_state()
            .then(|| gate.judge(&prepared, change))
            .transpose()?;
        match *status.insert(prepared.dir.pass_through(&final_command, permit)?) {
            0 => Ok(()),
            failed => Err(Diagnostic::new(format!("exit status {failed}")).into()),
        }
    };
    let ran = prepared.around(command.verb(), pass_through, |(), error| error.into());
    if let Some(status) = status {
        tidy_up(&prepared, &gate.books, &command, before, status == 0)?;
    }
    match status {
        Some(failed) if failed != 0 => Ok(failed),
        _ => ran.map(|()| 0),
    }
}

/// The next command would work on the unit's own state all the same, while the user takes it to be another.
fn refuse_passing_settings(graph: &Graph, unit: &Unit, command: &EngineCommand) -> Result<()> {
    let own = graph.summary(unit.node).state.workspace.as_deref();
    let (what, hint) = match command.selected_workspace() {
        Some(name) if Some(name) != own => (
            "another workspace",
            "give the stack `workspace = …`, or set `TF_WORKSPACE`",
        ),
        _ if command.configures_backend() => (
            "other backend settings",
            "give the stack `backend_config`; a `moved` block or `tfgraph migrate` takes the state along",
        ),
        _ => return Ok(()),
    };
    Err(Diagnostic::new(format!("{what} would not last beyond this command")).hint(hint))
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
    let mut setup = if matches!(command.verb(), "test" | "validate") {
        Setup::Tests
    } else {
        Setup::Command
    };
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

/// Makes the plan of a user's `apply` or `destroy`, and takes it past the policies and a person. Gives
/// the command that applies that very plan, and what it does.
fn settle_plan(
    gate: &Gate,
    hooks: &Hooks,
    prepared: &Prepared,
    command: &EngineCommand,
) -> Result<(EngineCommand, Effects), Stop> {
    let unit = prepared.unit;
    let dir = &prepared.dir;
    let whole = command.with_implied(&dir.implied_arguments(command.verb()));
    refuse_lost_arguments(prepared.unit, command.verb(), &whole.shaping_flags())?;
    if prepared.runs_remotely() && whole.saved_plan().is_none() {
        if !hooks.at(unit, HookPoint::AfterPlan)?.is_empty() {
            let error = Diagnostic::new(
                "it runs remotely, so this command has no plan for an `after_plan` hook",
            );
            return Err(error
                .hint("use `tfgraph apply`, or leave this stack out of the hook's `stacks`")
                .into());
        }
        return Ok((
            command.clone(),
            if whole.destroys() {
                Effects::teardown()
            } else {
                Effects::unknown()
            },
        ));
    }

    let printed = whole
        .saved_plan()
        .is_none()
        .then(|| dir.rehearse(&whole.plan_arguments()))
        .transpose()?;
    let file = match whole.saved_plan() {
        Some(file) => dir.place.dir.join(file),
        None => dir.engine_dir().plan_file(),
    };
    let content = || {
        std::fs::read(&file)
            .map(|bytes| Digest::of(&bytes))
            .context(|| format!("cannot read {}", file.display()))
    };
    let judged = content()?;
    let json = dir.show_json_of(&file)?;
    let mut effects = Effects::of(&json.document);
    effects.is_teardown |= whole.destroys();
    gate.judge_effects(prepared, &effects)?;
    hooks.run_at(unit, HookPoint::AfterPlan, Some(&json.text))?;

    let mut final_command = command.clone();
    if let Some(printed) = printed {
        let (plan, text) = read_plan(
            prepared,
            &Answer {
                printed,
                json: Some(json),
            },
            None,
        );
        let proposal = Proposal {
            id: unit.id(),
            text: &text,
            plan: &plan,
            empty_state: None,
        };
        if !gate
            .supervisor
            .propose(&proposal, plan.has_changes && !whole.is_auto_approved())
        {
            return Err(
                Diagnostic::new("the plan was declined, so nothing was changed")
                    .hint("with the engine's `-auto-approve`, after the `--`, it asks nothing")
                    .into(),
            );
        }
        final_command = whole.applying(&file, dir.saved_plan_takes_variables());
    }
    if content()? != judged {
        return Err(
            Diagnostic::new("the plan's file changed after the guards had judged it")
                .hint("no hook may replace it")
                .into(),
        );
    }
    Ok((final_command, effects))
}

fn tidy_up(
    prepared: &Prepared,
    books: &Bookkeeper,
    command: &EngineCommand,
    before: Option<Inventory>,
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
    dir.deliver(before)?;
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
            if let Some(address) = address
                && books
                    .record()
                    .shared
                    .unsaved(address)?
                    .is_some_and(|it| std::fs::read(file).is_ok_and(|own| own == it))
            {
                books.record().shared.remove_unsaved(address)?;
            }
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
