//! `run`: any engine command in a prepared unit, on the user's terminal.

use std::sync::Arc;

use super::EngineCommand;
use super::apply::{record_part, record_whole};
use crate::base::Diagnostic;
use crate::build::binding::Analysis;
use crate::build::check;
use crate::build::context::UnitContext;
use crate::build::guards::{self, Effects, Purpose, Subject};
use crate::build::known_outputs::KnownOutputs;
use crate::build::planning::PlanJson;
use crate::build::states::{self, BackendDir, unsaved};
use crate::build::stop::Stop;
use crate::build::working_dir::{Prepared, StateSource, WorkingDir, format_in_place, prepare};
use crate::engine::Resolved;

/// Returns the engine's exit status.
pub fn run_command(
    unit: &UnitContext,
    known: &KnownOutputs,
    command: &EngineCommand,
) -> Result<i32, Stop> {
    if command.verb() == "fmt" {
        return Ok(format_in_place(unit, command)?);
    }
    let run = unit.run;
    Stop::on_errors(run.graph.shared_state(unit.node))?;
    let engine = run.engine_of(unit.spec)?;
    let lock = unit.lock()?;
    let analysis = Analysis::of(
        unit,
        Arc::new(known.upstreams_of(run, unit.node)),
        Some(engine.flavor),
    );
    let bound = &analysis.bound;
    check::admit(unit, bound)?;
    if analysis.preview.is_some() && command.reads_variables() {
        return Err(bound.wait("it was never applied"));
    }

    let writes = command.may_write_state();
    let own = bound
        .states
        .own
        .as_ref()
        .filter(|own| !own.backend.runs_remotely());
    let observed = own.filter(|own| writes || own.is_in_remote_workspace());
    let state = match observed.map(|own| states::observe_now(run, own)) {
        // A state that cannot be read may be the very thing to repair.
        Some(Err(_)) if command.repairs() => None,
        observed => observed.transpose()?,
    };
    let purpose = if command.repairs() {
        Purpose::Repair
    } else {
        Purpose::Change
    };
    let subject = Subject {
        unit,
        bound,
        state: state.as_ref(),
        known,
    };
    let clearance = writes
        .then(|| guards::clear(&subject, &lock, purpose))
        .transpose()?;

    let mut source = StateSource::Real;
    if let Some(own) = own.filter(|_| state.as_ref().is_some_and(|state| state.is_unborn)) {
        match &clearance {
            _ if command.verb() == "workspace" => source = StateSource::DefaultWorkspace,
            Some(clearance) => BackendDir::open(run, own)?.create_workspace(clearance)?,
            None => source = StateSource::StandIn,
        }
    }
    let prepared = if command.verb() == "init" {
        // Its own `init` may be the cure for one that fails.
        let dir = WorkingDir::open(unit, &lock, engine, &analysis, source)?;
        Prepared {
            analysis,
            dir,
            versions: Resolved::new(),
        }
    } else {
        prepare(unit, &lock, &engine, analysis, source)?
    };

    let home = unit.spec.home.absolute(run.root());
    let current = std::env::current_dir().unwrap_or_default();
    let command = command.with_files_from(&home, &current, &prepared.dir.dir);
    let subject = Subject {
        unit,
        bound: &prepared.analysis.bound,
        state: state.as_ref(),
        known,
    };
    let permit = match clearance {
        Some(clearance) => {
            Some(clearance.permit_command(&subject, &effects(&subject, &prepared, &command)?)?)
        }
        None => None,
    };
    let mut status = None;
    let pass_through =
        || match *status.insert(prepared.dir.pass_through(&command, permit.as_ref())?) {
            0 => Ok(()),
            failed => Err(Diagnostic::new(format!("exit status {failed}")).into()),
        };
    let ran = prepared
        .dir
        .around(command.verb(), pass_through, |(), error| error.into());
    if let Some(status) = status {
        tidy_up(unit, &prepared, &command, status == 0)?;
    }
    match status {
        Some(failed) if failed != 0 => Ok(failed),
        _ => ran.map(|()| 0),
    }
}

/// What the command would destroy. Where a guard could object, its plan is made and judged first.
fn effects(
    subject: &Subject,
    prepared: &Prepared,
    command: &EngineCommand,
) -> Result<Effects, Stop> {
    if !command.applies() || !guards::may_refuse_a_plan(subject) {
        return Ok(Effects::default());
    }
    let dir = &prepared.dir;
    let whole = command.with_implied(&dir.implied_arguments(command.verb()));
    let is_remote = prepared.analysis.summary().state.backend.runs_remotely();
    let json = match whole.saved_plan() {
        Some(plan) => dir.show_json_of(plan)?,
        None if is_remote && whole.destroys() => return Ok(Effects::teardown()),
        None if is_remote => return Ok(Effects::unknown()),
        None => dir.rehearse(&whole.plan_arguments())?,
    };
    let mut effects = Effects::of(&PlanJson::parse(&json)?.document);
    effects.is_teardown |= whole.destroys();
    Ok(effects)
}

fn tidy_up(
    unit: &UnitContext,
    prepared: &Prepared,
    command: &EngineCommand,
    has_succeeded: bool,
) -> Result<(), Stop> {
    let run = unit.run;
    let dir = &prepared.dir;
    if let Some(file) = unsaved::rescue_from(unit, &dir.dir)? {
        return Err(unsaved::advice(unit.id(), &file).into());
    }
    dir.keep_lock_file(matches!(command.verb(), "init" | "providers"))?;
    if !command.may_write_state() {
        return Ok(());
    }
    dir.note_products()?;
    run.history
        .update(unit.id(), |last| last.is_current = false);
    if let Some(pushed) = command.pushed_file().filter(|_| has_succeeded) {
        // The backend has it now, which cannot be seen of an encrypted one by comparing.
        let pushed = dir.dir.join(pushed).canonicalize().ok();
        let address = prepared
            .analysis
            .bound
            .states
            .own
            .as_ref()
            .map(|own| &own.address);
        let rescued = unsaved::find(unit, &run.graph.files.fresh(), address, true);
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
        return record_whole(unit, prepared).map(drop);
    }
    // A repair passes no guard, so it must not settle where the state is.
    if !command.repairs() {
        let _ = record_part(unit, prepared);
    }
    Ok(())
}
