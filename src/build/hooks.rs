//! Hooks. An `after_plan` hook is a policy: its pass is remembered for that plan and those files, a
//! failure never. An `after_apply` hook is owed from the start of an apply until it has succeeded.

use super::Plan;
use super::context::UnitContext;
use super::memory::OwedHooks;
use super::plan::{BODY_VERSION, body};
use crate::analysis::command_files;
use crate::base::{Diagnostic, Result};
use crate::files::{Files, Key, Tracker};
use crate::process::run_command;
use crate::project::{Hook, HookPoint};

pub fn at<'a>(
    unit: &UnitContext<'a>,
    point: HookPoint,
) -> impl Iterator<Item = &'a Hook> + use<'a> {
    let spec = unit.spec;
    let hooks = unit.run.graph.project().hooks.iter();
    hooks.filter(move |hook| hook.on == point && hook.covers(spec))
}

/// Says whether there were any.
pub fn run_all(unit: &UnitContext, point: HookPoint, plan_json: Option<&str>) -> Result<bool> {
    let mut has_run = false;
    for hook in at(unit, point) {
        run_one(unit, hook, plan_json)?;
        has_run = true;
    }
    Ok(has_run)
}

/// The policies that a plan has yet to pass, each with the key of its pass.
pub fn open_policies<'a>(
    unit: &UnitContext<'a>,
    files: &Files,
    plan: &Plan,
) -> Result<Vec<(&'a Hook, Key)>> {
    let run = unit.run;
    let loaded = &run.graph.loaded;
    let mut open = Vec::new();
    for hook in at(unit, HookPoint::AfterPlan) {
        let tree = Tracker::new(files, run.hash());
        let (command, globs) = hook.action(&loaded.project, &tree, unit.spec)?;
        let parts = command_files(loaded, &tree, &command, &globs, &[])?;
        let key = run.hash().key("policy", &(unit.id(), plan.json, parts));
        if plan.json.is_none() || run.cache().get::<bool>(&key, BODY_VERSION).is_none() {
            open.push((hook, key));
        }
    }
    Ok(open)
}

pub fn pass_policies(
    unit: &UnitContext,
    files: &Files,
    plan: &Plan,
    json: impl FnOnce() -> Option<String>,
) -> Result<()> {
    let open = open_policies(unit, files, plan)?;
    if open.is_empty() {
        return Ok(());
    }
    let json = json().ok_or_else(|| {
        Diagnostic::new("the plan's JSON has just left the cache").hint("run it again")
    })?;
    for (hook, key) in open {
        run_one(unit, hook, Some(&json))?;
        unit.run.cache().put(&key, BODY_VERSION, &true);
    }
    Ok(())
}

/// Records that the `after_apply` hooks must follow this plan, and returns what was owed before.
pub fn owe(unit: &UnitContext, plan: &Plan) -> Option<OwedHooks> {
    let before = unit.run.memory.get(unit.id()).owed_hooks;
    let names: Vec<String> = at(unit, HookPoint::AfterApply)
        .map(|hook| hook.name.clone())
        .collect();
    let plan_json = plan.json;
    set_owed(
        unit,
        (!names.is_empty()).then_some(OwedHooks { names, plan_json }),
    );
    before
}

pub fn set_owed(unit: &UnitContext, owed: Option<OwedHooks>) {
    unit.run
        .memory
        .update(unit.id(), move |memory| memory.owed_hooks = owed.clone());
}

/// Where this run will not run them, it says so.
pub fn owes_any(unit: &UnitContext) -> bool {
    let Some(owed) = unit
        .run
        .memory
        .look(unit.id(), |memory| memory.owed_hooks.clone())
    else {
        return false;
    };
    if !unit.run.options.mode.changes_states() {
        for name in owed.names {
            unit.note(format!(
                "the hook `{name}` has not succeeded since its last apply; `tfgraph apply` runs it"
            ));
        }
    }
    true
}

/// Runs what an earlier apply still owes.
pub fn run_owed(unit: &UnitContext) -> Result<()> {
    let Some(owed) = unit.run.memory.get(unit.id()).owed_hooks else {
        return Ok(());
    };
    let json = owed
        .plan_json
        .and_then(|digest| body(&unit.run.graph.loaded, digest));
    settle(unit, json.as_deref())?;
    for name in owed.names {
        unit.note(format!(
            "the hook `{name}` was owed since its last apply, and no longer is"
        ));
    }
    Ok(())
}

/// Runs the owed hooks in order, and strikes each off as it succeeds.
pub fn settle(unit: &UnitContext, plan_json: Option<&str>) -> Result<()> {
    let Some(mut owed) = unit.run.memory.get(unit.id()).owed_hooks else {
        return Ok(());
    };
    for hook in at(unit, HookPoint::AfterApply) {
        if owed.names.contains(&hook.name) {
            let ran = run_one(unit, hook, plan_json);
            ran.map_err(|error| {
                error.hint("the unit is applied; the next `apply` runs this hook again")
            })?;
            owed.names.retain(|name| *name != hook.name);
            set_owed(unit, Some(owed.clone()));
            unit.run.memory.save()?;
        }
    }
    set_owed(unit, None);
    unit.run.memory.save()
}

fn run_one(unit: &UnitContext, hook: &Hook, plan_json: Option<&str>) -> Result<()> {
    let run = unit.run;
    run.observer.step(unit.id(), &format!("hook {}", hook.name));
    let (command, _) = hook.action(run.graph.project(), &run.graph.files.renewed(), unit.spec)?;
    let file = plan_json
        .map(|json| unit.write_private("plan.json", json))
        .transpose()?;
    let mut env = run.environment(unit.spec, &unit.mask)?;
    env.push(("TFGRAPH_UNIT".into(), unit.id().into()));
    if let Some(file) = &file {
        env.push((
            "TFGRAPH_PLAN_JSON".into(),
            file.path().display().to_string(),
        ));
    }
    let ran = run_command(&command, run.root(), &env, &run.scratch(), &unit.cancel);
    let ran = ran.map_err(|error| error.at(hook.place.clone()))?;
    let printed = unit.mask.text(&ran.printed());
    if !ran.success {
        let failed = Diagnostic::new(format!("the hook `{}` failed ({})", hook.name, ran.status));
        return Err(failed.at(hook.place.clone()).detail(printed));
    }
    for line in printed.lines() {
        run.observer.line(unit.id(), line);
    }
    Ok(())
}
