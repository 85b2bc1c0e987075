//! A unit's plan, from the cache or from the engine, which is only shown.

use std::sync::Arc;

use super::stages::{
    Assignment, Looked, Stages, at_first, has_nothing_to_destroy, note_unselected,
};
use crate::base::{Diagnostic, Result};
use crate::change::{compare_moves, compare_plan, pending_hooks};
use crate::plan::{
    Basis, Cause, Decision, Depth, Locked, Lookup, Observed, OwnState, Plan, PlanKey, Planned,
    Prepared, Readiness, StateNeed, Stop, Unit, pass_policies, verify_cached,
};
use crate::run::aim::Baseline;
use crate::run::finished::Finished;
use crate::run::outcome::{Preview, Verdict};

const QUICK_NOTE: &str = "QUICK preview: the cloud was not asked, so drift does not show";

impl Stages<'_> {
    pub fn look_to_preview(
        &self,
        unit: &Unit,
        assignment: &Assignment,
        baseline: Baseline,
    ) -> Result<Looked, Stop> {
        self.check_reviewed(unit)?;
        if let Some(report) = self.gate.consent.report()
            && let Some(moved) = assignment.moved
            && !moved.changes.is_empty()
        {
            compare_moves(
                report,
                unit.id(),
                self.plans.graph.summary(unit.node),
                &moved.changes,
            )?;
        }
        let observed = self.observe(unit, assignment, Readiness::Preview)?;
        if baseline == Baseline::Planned {
            note_unselected(&observed);
        }
        // A shared cache that cannot be read fails no preview.
        let pending =
            pending_hooks(&self.hooks, self.gate.books.record(), unit).unwrap_or_default();
        for name in pending.into_iter().flat_map(|it| it.names) {
            unit.note(format!(
                "the hook `{name}` has not succeeded since its last apply; `tfgraph apply` runs it"
            ));
        }
        if has_nothing_to_destroy(&observed) {
            self.plans.history.outdate(unit.id());
            return Ok(self.nothing_to_preview(&observed).into());
        }
        if unit.goal.destroy {
            observed.require(Readiness::Preview)?;
        }
        if let Some(lookup) = self.plans.look_up_early(&observed, assignment.demand)?
            && lookup.hit().is_some()
            && let Some(finished) = self.serve(&observed, baseline, &lookup)?
        {
            return Ok(finished.into());
        }
        Ok(Looked::NeedsWork(
            (!observed.is_assumed).then_some(observed.state),
        ))
    }

    pub fn preview(
        &self,
        unit: &Unit,
        assignment: &Assignment,
        baseline: Baseline,
        seen: Option<OwnState>,
    ) -> Result<Finished, Stop> {
        let known = self.known();
        let locked = Locked::take(
            known,
            self.hooks.narrator,
            unit,
            Readiness::Preview,
            StateNeed::Preview(seen),
        )?;
        if let Some(lookup) = self.plans.look_up_early(&locked, assignment.demand)?
            && let Some(finished) = self.serve(&locked, baseline, &lookup)?
        {
            return Ok(finished);
        }
        let prepared = locked.prepare_for_plan(&known.binder, &self.hooks, Readiness::Preview)?;
        // `init` may have chosen versions, or written a lock file, with which the plan is known.
        let lookup = self
            .plans
            .look_up(&prepared, &prepared.versions, assignment.demand)?;
        if let Some(finished) = self.serve(&prepared, baseline, &lookup)? {
            return Ok(finished);
        }

        let Lookup {
            key,
            decision,
            cached,
        } = lookup;
        let cause = match decision {
            Decision::Plan(cause) => cause,
            _ => Cause::Dirty,
        };
        let reasons = self.reasons(&prepared, assignment, &key, cause);
        if cause == Cause::Dirty
            && let Some(threshold) = assignment.quick_after
            && let Some(basis) = Basis::find(&prepared, &key, threshold)
        {
            return self.preview_quickly(&prepared, &key, &basis, reasons);
        }
        let wants_json = assignment.demand.needs_json || baseline == Baseline::Applied;
        let planned = prepared.plan(
            &self.plans,
            &key,
            if wants_json {
                Depth::FullWithJson
            } else {
                Depth::Full
            },
        )?;
        pass_policies(&self.hooks, &prepared, &planned.plan, planned.json_text())?;
        if let Some(cached) = cached
            && cause == Cause::Verify
        {
            verify_cached(&cached, &planned.plan)?;
        }
        self.foresee(&prepared, baseline, &planned.plan)?;
        if let Some(report) = self.gate.consent.report()
            && let Some(json) = &planned.json
            && planned.plan.has_changes
        {
            compare_plan(
                report,
                &prepared,
                self.gate.ambient_secrets(),
                &json.document,
            )?;
        }
        self.gate.books.note_planned(&prepared, &planned.plan);
        Ok(Finished {
            reasons,
            ..self.previewed(&prepared, baseline, planned.plan, Verdict::Planned)
        })
    }

    /// Unlike a full plan, it is no proof that the state is as the code says.
    fn preview_quickly(
        &self,
        prepared: &Prepared,
        key: &PlanKey,
        basis: &Basis,
        reasons: Vec<String>,
    ) -> Result<Finished, Stop> {
        let unit = prepared.unit;
        let graph = prepared.graph();

        let (plan, json, mut finished) = match basis.earlier_preview(prepared, key) {
            Some(plan) => {
                self.plans
                    .record_as(unit, key, key.of_quick_preview(graph.hash()));
                (
                    plan.clone(),
                    None,
                    self.previewed(prepared, Baseline::Planned, plan, Verdict::Cached),
                )
            }
            None => {
                let Planned { plan, json, .. } = prepared.plan(&self.plans, key, Depth::Quick)?;
                let planned =
                    self.previewed(prepared, Baseline::Planned, plan.clone(), Verdict::Planned);
                (
                    plan,
                    json.map(|it| it.text),
                    Finished { reasons, ..planned },
                )
            }
        };
        pass_policies(&self.hooks, prepared, &plan, json.as_deref())?;
        self.foresee(prepared, Baseline::Planned, &plan)?;
        if let Verdict::Planned(preview) | Verdict::Cached(preview) = &mut finished.verdict {
            preview.quick = true;
        }
        unit.note(QUICK_NOTE);
        Ok(finished)
    }

    /// The first look at a unit whose state is not going to be written.
    pub fn observe<'u>(
        &'u self,
        unit: &'u Unit<'u>,
        assignment: &Assignment,
        needed: Readiness,
    ) -> Result<Observed<'u>, Stop> {
        let after_moves = assignment.moved.and_then(|it| it.state_after.as_ref());
        let observed = self
            .lookout
            .observe(unit, at_first(unit, needed), after_moves)?;
        self.gate.advise(&observed)?;
        Ok(observed)
    }

    /// `None` unless the cached plan serves, perhaps after its policies.
    fn serve(
        &self,
        observed: &Observed,
        baseline: Baseline,
        lookup: &Lookup,
    ) -> Result<Option<Finished>, Stop> {
        let Lookup {
            key,
            decision,
            cached,
        } = lookup;
        let (Decision::Reuse | Decision::ReuseAfterPolicies, Some(plan)) = (decision, cached)
        else {
            return Ok(None);
        };
        self.adopt(observed, key, plan);
        if *decision == Decision::ReuseAfterPolicies {
            pass_policies(&self.hooks, observed, plan, None)?;
        }
        self.foresee(observed, baseline, plan)?;
        Ok(Some(self.previewed(
            observed,
            baseline,
            plan.clone(),
            Verdict::Cached,
        )))
    }

    /// Marks a plan that an apply would refuse. Where plans are held to a report, that fails the unit.
    fn foresee(&self, observed: &Observed, baseline: Baseline, plan: &Plan) -> Result<()> {
        if baseline == Baseline::Applied {
            return Ok(());
        }
        let unit = observed.unit;
        for refusal in self.gate.foresee(observed, plan)? {
            if self.gate.consent.report().is_some() {
                return Err(refusal);
            }
            let hint = refusal.hint.as_deref().unwrap_or_default();
            unit.note(format!(
                "an apply would be REFUSED: {}; {hint}",
                refusal.message
            ));
            // A note has no room for a block to paste.
            if let Some(block) = refusal.detail.clone() {
                let message = format!(
                    "if `{}` was renamed, the Buildfile needs this block",
                    unit.spec.stack
                );
                self.control.warn(Diagnostic::new(message).detail(block));
            }
        }
        Ok(())
    }

    /// `verdict` is `Planned` or `Cached`.
    pub fn previewed(
        &self,
        observed: &Observed,
        baseline: Baseline,
        plan: Arc<Plan>,
        verdict: fn(Preview) -> Verdict,
    ) -> Finished {
        let preview = Preview {
            plan: plan.clone(),
            speculative: observed.is_speculative(),
            quick: false,
        };
        let finished = Finished {
            is_new: observed.state.is_empty(),
            ..self.finish(observed, verdict(preview))
        };
        match baseline {
            Baseline::Planned => finished.handing_on(observed, plan),
            Baseline::Applied => finished,
        }
    }

    /// The end of a unit that is to be destroyed and has nothing.
    pub fn nothing_to_preview(&self, observed: &Observed) -> Finished {
        let preview = Preview {
            plan: Plan::without_changes().into(),
            speculative: false,
            quick: false,
        };
        self.finish(observed, Verdict::Cached(preview))
    }
}
