//! An `after_apply` hook is pending from the start of an apply until it has succeeded.

use crate::base::Result;
use crate::past::{PendingHooks, Record};
use crate::plan::{Hooks, Occasion, Plan, Unit, cached_body};
use crate::project::HookPoint;

fn set_pending(record: &Record, id: &str, pending: Option<PendingHooks>) {
    record.update(id, move |unit| unit.pending_hooks = pending.clone());
}

pub fn pending_hooks(record: &Record, id: &str) -> Option<PendingHooks> {
    record.look(id, |unit| unit.pending_hooks.clone())
}

/// Records that the hooks must follow this plan. What it returns undoes that.
pub fn expect_hooks<'r>(
    hooks: &Hooks,
    record: &'r Record,
    unit: &'r Unit,
    plan: &Plan,
) -> Result<impl FnOnce() + use<'r>> {
    let id = unit.id();
    let before = pending_hooks(record, id);
    let names: Vec<String> = hooks
        .at(unit, HookPoint::AfterApply)?
        .into_iter()
        .map(|it| it.name)
        .collect();
    let plan_json = plan.json;
    set_pending(
        record,
        id,
        (!names.is_empty()).then_some(PendingHooks { names, plan_json }),
    );
    Ok(move || set_pending(record, id, before))
}

/// Runs those that an earlier apply has left.
pub fn catch_up_on_hooks(hooks: &Hooks, record: &Record, unit: &Unit) -> Result<()> {
    let Some(pending) = pending_hooks(record, unit.id()) else {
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
    let Some(mut pending) = pending_hooks(record, unit.id()) else {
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
            set_pending(record, unit.id(), Some(pending.clone()));
            record.save_unit(unit.id())?;
        }
    }
    set_pending(record, unit.id(), None);
    record.save_unit(unit.id())
}
