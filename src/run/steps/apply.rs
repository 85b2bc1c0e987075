//! A unit's fresh plan, through the gate and into its state.

use std::sync::Arc;

use super::stages::{
    Assignment, Looked, Stages, at_first, has_nothing_to_destroy, note_unselected,
};
use crate::base::{Diagnostic, Result};
use crate::change::{
    Purpose, StateChange, apply_plan, apply_upkeep, catch_up_on_hooks, compare_before_hooks,
    create_workspace, has_other_code, pending_hooks,
};
use crate::plan::{
    Depth, Locked, Observed, Plan, PlanKey, Prepared, Reached, Readiness, StateNeed, Stop, Unit,
    refuse_lost_arguments,
};
use crate::project::{Hook, HookPoint, Moment};
use crate::run::finished::Finished;
use crate::run::outcome::Verdict;

impl Stages<'_> {
    /// It takes the lock too: an engine that outlived its tfgraph may yet change the state.
    pub fn look_to_apply(&self, unit: &Unit, assignment: &Assignment) -> Result<Looked, Stop> {
        self.check_reviewed(unit)?;
        if assignment.demand.refresh && !unit.goal.destroy {
            return Ok(Looked::NeedsWork(None));
        }
        let locked = self.lock_to_apply(unit)?;
        let has_pending_hooks =
            pending_hooks(&self.hooks, self.gate.books.record(), unit)?.is_some();
        if !has_pending_hooks && let Some(finished) = self.without_plan(&locked, assignment)? {
            return Ok(finished.into());
        }
        Ok(Looked::NeedsWork(None))
    }

    pub fn apply(&self, unit: &Unit, assignment: &Assignment) -> Result<Finished, Stop> {
        let command = if unit.goal.destroy {
            "destroy"
        } else {
            "apply"
        };
        refuse_lost_arguments(unit, command, &[])?;
        let mut locked = self.lock_to_apply(unit)?;
        if let Some(finished) = self.without_plan(&locked, assignment)? {
            catch_up_on_hooks(&self.hooks, self.gate.books.record(), unit)?;
            return Ok(finished);
        }
        if let Some(report) = self.gate.consent.report()
            && !locked.detail().hooks.is_empty()
        {
            compare_before_hooks(report, &locked, self.gate.ambient_secrets())?;
        }
        create_workspace(&self.gate, &mut locked, Purpose::Change)?;
        let prepared =
            locked.prepare_for_plan(&self.known().binder, &self.hooks, Readiness::Apply)?;
        let key = PlanKey::of(&prepared, &prepared.versions, &self.plans.launcher)?;
        let after_work = |done: Finished, error: Diagnostic| match done.verdict {
            Verdict::Applied(plan) | Verdict::Destroyed(plan) => {
                Stop::FailedAt(Reached::EndOfApply(plan), error.into())
            }
            _ => error.into(),
        };
        prepared.around(command, || self.plan_and_apply(&prepared, &key), after_work)
    }

    fn lock_to_apply<'u>(&'u self, unit: &'u Unit<'u>) -> Result<Locked<'u>, Stop> {
        let needed = at_first(unit, Readiness::Apply);
        let locked = Locked::take(
            self.known(),
            self.hooks.narrator,
            unit,
            needed,
            StateNeed::Write,
        )?;
        self.gate.admit(&locked, Purpose::Change)?;
        if !self.gate.inspector.destroys_all {
            note_unselected(&locked);
        }
        Ok(locked)
    }

    /// The end of a unit that has nothing to destroy, or a cached plan without changes.
    fn without_plan(
        &self,
        locked: &Locked,
        assignment: &Assignment,
    ) -> Result<Option<Finished>, Stop> {
        if has_nothing_to_destroy(locked) {
            self.gate.judge_nothing_to_destroy(locked)?;
            return Ok(Some(self.finish(locked, Verdict::Unchanged(None))));
        }
        if locked.unit.goal.destroy {
            return locked.require(Readiness::Apply).map(|()| None);
        }
        // No record tells whether such a hook passed the last time.
        let follows_applies = |hook: &Hook| hook.moments.contains(&Moment::After("apply".into()));
        if assignment.demand.refresh || locked.detail().hooks.iter().any(follows_applies) {
            return Ok(None);
        }
        let Some(lookup) = self.plans.look_up_early(locked, assignment.demand)? else {
            return Ok(None);
        };
        let Some(plan) = lookup.hit() else {
            return Ok(None);
        };
        self.adopt(locked, &lookup.key, plan);
        self.control.note_spared(plan.age());
        Ok(Some(self.unchanged(locked, plan.clone())))
    }

    fn plan_and_apply(&self, prepared: &Prepared, key: &PlanKey) -> Result<Finished, Stop> {
        let unit = prepared.unit;
        let books = &self.gate.books;
        let planned = prepared.plan(&self.plans, key, Depth::Full)?;
        let judged = self
            .hooks
            .run_at(unit, HookPoint::AfterPlan, planned.json_text());
        judged
            .map_err(|error| Stop::FailedAt(Reached::Denial(planned.plan.clone()), error.into()))?;
        if !planned.plan.has_changes {
            catch_up_on_hooks(&self.hooks, books.record(), unit)?;
            // It may have been applied by hand, or its resources renamed by `state mv`.
            books.share_all_secret_places(prepared);
            books.note_planned(prepared, &planned.plan);
            if let Some(status) = prepared.state.status()
                && !unit.goal.is_targeted()
            {
                books.share(prepared, status);
            }
            let Some(file) = planned.file.filter(|_| !unit.goal.destroy) else {
                return Ok(self.unchanged(prepared, planned.plan));
            };
            let report = self.gate.consent.report();
            if report.is_some_and(|it| has_other_code(it, unit.id(), prepared.summary())) {
                unit.note("its code is not the reviewed one, so its state does not get that code's dependencies, providers or key");
                return Ok(self.unchanged(prepared, planned.plan));
            }
            let permit = self.gate.judge(prepared, StateChange::Upkeep(file))?;
            return Ok(Finished {
                outputs: apply_upkeep(permit, prepared, books)?,
                ..self.finish(prepared, Verdict::Unchanged(Some(planned.plan)))
            });
        }
        let permit = self.gate.judge(prepared, StateChange::Plan(&planned))?;
        let applied = apply_plan(permit, prepared, &planned, &self.hooks, books);
        if !planned.plan.drift.is_empty() {
            self.plans.note_mending(key);
        }
        let outputs = applied?;
        let verdict = if unit.goal.destroy {
            Verdict::Destroyed(planned.plan)
        } else {
            Verdict::Applied(planned.plan)
        };
        Ok(Finished {
            outputs,
            ..self.finish(prepared, verdict)
        })
    }

    fn unchanged(&self, observed: &Observed, plan: Arc<Plan>) -> Finished {
        let verdict = Verdict::Unchanged(Some(plan.clone()));
        let finished = Finished {
            is_new: observed.state.is_empty(),
            ..self.finish(observed, verdict)
        };
        finished.handing_on(observed, plan)
    }
}
