//! An `after_apply` hook is pending from the start of an apply until it has succeeded. The record says so,
//! and the shared cache tells other clones.

use crate::base::Result;
use crate::past::{PendingHooks, Record};
use crate::plan::{Hooks, Occasion, Plan, Unit, cached_body};
use crate::project::HookPoint;
use crate::state::Address;

/// Under which the shared cache has the unit's. Only a unit with such hooks is worth a request.
fn shared_address<'h>(hooks: &'h Hooks, unit: &Unit) -> Option<&'h Address> {
    let has_hooks = hooks
        .graph
        .project()
        .has_hook(unit.spec, HookPoint::AfterApply);
    hooks
        .graph
        .summary(unit.node)
        .state
        .located
        .address()
        .filter(|_| has_hooks)
}

fn set_pending(
    hooks: &Hooks,
    record: &Record,
    unit: &Unit,
    pending: Option<PendingHooks>,
) -> Result<()> {
    if let Some(address) = shared_address(hooks, unit) {
        record.shared.set_pending_hooks(address, pending.as_ref())?;
    }
    record.update(unit.id(), move |unit| unit.pending_hooks = pending.clone());
    Ok(())
}

pub fn pending_hooks(hooks: &Hooks, record: &Record, unit: &Unit) -> Result<Option<PendingHooks>> {
    let shared = shared_address(hooks, unit).map(|address| record.shared.pending_hooks(address));
    Ok(shared
        .transpose()?
        .flatten()
        .or_else(|| record.look(unit.id(), |unit| unit.pending_hooks.clone())))
}

/// Records that the hooks must follow this plan. What it returns undoes that.
pub fn expect_hooks<'r>(
    hooks: &'r Hooks<'r>,
    record: &'r Record,
    unit: &'r Unit<'r>,
    plan: &Plan,
) -> Result<impl FnOnce() + use<'r>> {
    let before = pending_hooks(hooks, record, unit)?;
    let names: Vec<String> = hooks
        .at(unit, HookPoint::AfterApply)?
        .into_iter()
        .map(|it| it.name)
        .collect();
    let plan_json = plan.json;
    set_pending(
        hooks,
        record,
        unit,
        (!names.is_empty()).then_some(PendingHooks { names, plan_json }),
    )?;
    // Where this fails, a hook runs once too often.
    Ok(move || drop(set_pending(hooks, record, unit, before)))
}

/// Runs those that an earlier apply has left.
pub fn catch_up_on_hooks(hooks: &Hooks, record: &Record, unit: &Unit) -> Result<()> {
    let Some(pending) = pending_hooks(hooks, record, unit)? else {
        return Ok(());
    };
    let json = pending
        .plan_json
        .and_then(|digest| cached_body(&hooks.graph.loaded, digest));
    run_pending_hooks(hooks, record, unit, json.as_deref())?;
    for name in pending.names {
        unit.note(format!(
            "the hook `{name}` was owed since its last apply, and no longer is"
        ));
    }
    Ok(())
}

/// Runs them in order, and strikes each off as it succeeds.
pub fn run_pending_hooks(
    hooks: &Hooks,
    record: &Record,
    unit: &Unit,
    plan_json: Option<&str>,
) -> Result<()> {
    let Some(mut pending) = pending_hooks(hooks, record, unit)? else {
        return Ok(());
    };
    for hook in hooks.at(unit, HookPoint::AfterApply)? {
        if pending.names.contains(&hook.name) {
            let ran = hooks.run(
                unit,
                &hook,
                Occasion {
                    plan_json,
                    ..Occasion::default()
                },
            );
            ran.map_err(|error| {
                error.hint("the unit is applied; the next `apply` runs this hook again")
            })?;
            pending.names.retain(|name| *name != hook.name);
            set_pending(hooks, record, unit, Some(pending.clone()))?;
            record.save_unit(unit.id())?;
        }
    }
    set_pending(hooks, record, unit, None)?;
    record.save_unit(unit.id())
}
