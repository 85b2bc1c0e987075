//! The one gate to a state. Whatever can write one needs a [`Permit`], and only this module can make
//! one.
//!
//! There are two steps, both under the unit's lock. [`clear`] looks at the state as it is now, and
//! gives a [`Clearance`]. That becomes a permit once the plan's effects have passed too, and someone
//! has agreed. A guard that cannot find out refuses.

mod address;
mod consent;
mod dependents;
mod effects;
mod gone;
mod moved;
mod protected;
mod removal;
mod rescued;
mod selection;

use std::marker::PhantomData;

use super::binding::{Analysis, Bound};
use super::context::{UnitContext, UnitLock};
use super::known_outputs::KnownOutputs;
use super::moves::Moved;
use super::planning::FreshPlan;
use super::states::Observed;
use super::stop::Stop;
use super::{Mode, Plan};
use crate::base::{Diagnostic, Result};

pub use address::{former_location, remember_applied, remember_state};
pub use consent::{rehearse_moves, rehearse_plan};
pub use effects::Effects;
pub use removal::check_removal;
pub use rescued::rescue_from_mirrors;
pub use selection::check_selection;

/// A unit whose state is to be changed.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub unit: &'a UnitContext<'a>,
    pub bound: &'a Bound<'a>,
    /// As it is now; `None` where only the engine or a remote service can find it.
    pub state: Option<&'a Observed>,
    pub known: &'a KnownOutputs,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To change resources, or what the state says of them.
    Change,
    /// To carry out a `moved` block.
    Move,
    /// To bring a state to the unit's address, which is the way out of a changed one.
    Migration,
    /// To push a state or free its lock, which is the way out of all the rest.
    Repair,
}

/// Nothing is wrong with the state itself.
pub struct Clearance<'l>(PhantomData<&'l UnitLock>);

/// The state may be written, for as long as the unit's lock is held.
pub struct Permit<'l>(PhantomData<&'l UnitLock>);

type StateGuard = fn(&Subject) -> Result<()>;
type PlanGuard = fn(&Subject, &Effects) -> Result<()>;

const BEFORE_ANY_CHANGE: [StateGuard; 1] = [rescued::refuse_unsaved_state];
const BEFORE_A_MOVE_OR_PLAN: [StateGuard; 1] = [address::refuse_changed_address];
const BEFORE_A_PLAN: [StateGuard; 4] = [
    moved::refuse_moved_state,
    moved::refuse_pending_move,
    address::refuse_after_damage,
    address::refuse_unclaimed_state,
];
/// A build can tell what these will say.
const ON_ANY_PLAN: [PlanGuard; 4] = [
    protected::refuse_protected,
    protected::refuse_protected_resources,
    address::refuse_takeover,
    moved::refuse_duplicates,
];
const ON_THE_PLAN_TO_APPLY: [PlanGuard; 1] = [dependents::refuse_live_dependents];

pub fn clear<'l>(subject: &Subject, _: &'l UnitLock, purpose: Purpose) -> Result<Clearance<'l>> {
    subject.unit.run.memory.refresh();
    rescued::collect(subject.unit)?;
    if purpose != Purpose::Repair {
        BEFORE_ANY_CHANGE
            .iter()
            .try_for_each(|guard| guard(subject))?;
    }
    if matches!(purpose, Purpose::Move | Purpose::Change) {
        BEFORE_A_MOVE_OR_PLAN
            .iter()
            .try_for_each(|guard| guard(subject))?;
    }
    if purpose == Purpose::Change {
        BEFORE_A_PLAN.iter().try_for_each(|guard| guard(subject))?;
        address::remember_location(subject);
    }
    Ok(Clearance(PhantomData))
}

/// What a build, which changes nothing, takes from the guards: a plan at a changed address would
/// mislead, and the rest is worth a note.
pub fn advise(subject: &Subject) -> Result<()> {
    address::refuse_changed_address(subject)?;
    moved::refuse_moved_state(subject)?;
    if subject.unit.stand_in().is_none() {
        address::remember_location(subject);
    }
    rescued::collect_after_kill(subject.unit)?;
    if let Err(unsaved) = rescued::refuse_unsaved_state(subject) {
        let hint = unsaved.hint.as_deref().unwrap_or_default();
        subject.unit.note(format!("{}; {hint}", unsaved.message));
    }
    Ok(())
}

/// Marks a previewed plan that an apply would refuse. In a rehearsal, that fails the unit.
pub fn foresee(subject: &Subject, plan: &Plan) -> Result<()> {
    let unit = subject.unit;
    let options = unit.run.options;
    if options.mode != Mode::Build || !plan.has_changes {
        return Ok(());
    }
    let effects = Effects::of_preview(plan);
    let guards = ON_ANY_PLAN
        .iter()
        .chain([&(dependents::refuse_lasting_readers as PlanGuard)]);
    for refusal in guards.filter_map(|guard| guard(subject, &effects).err()) {
        if options.rehearsed().is_some() {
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
            unit.run.warn(Diagnostic::new(message).detail(block));
        }
    }
    Ok(())
}

/// Whether any plan at all could be refused for this unit, so that it is worth making one to judge.
pub fn may_refuse_a_plan(subject: &Subject) -> bool {
    let worst = Effects {
        destroyed: vec![String::new()],
        ..Effects::teardown()
    };
    judge(subject, &worst).is_err() || moved::may_duplicate(subject)
}

fn judge(subject: &Subject, effects: &Effects) -> Result<()> {
    ON_ANY_PLAN
        .iter()
        .chain(&ON_THE_PLAN_TO_APPLY)
        .try_for_each(|guard| guard(subject, effects))
}

impl<'l> Clearance<'l> {
    /// For a plan of tfgraph's own, which is shown and agreed to here.
    pub fn permit_plan(
        self,
        subject: &Subject,
        analysis: &Analysis,
        fresh: &FreshPlan,
    ) -> Result<Permit<'l>, Stop> {
        let json = fresh.json.as_ref();
        let json = json.ok_or_else(|| Diagnostic::new("its plan has no JSON to judge"))?;
        judge(subject, &Effects::of(&json.document))?;
        consent::for_plan(subject, analysis, fresh, &json.document)?;
        Ok(self.permit(subject)?)
    }

    /// For the `moved` blocks of one unit, which are shown and agreed to here.
    pub fn permit_move(self, subject: &Subject, moved: &Moved) -> Result<Permit<'l>> {
        consent::for_move(subject, moved)?;
        self.permit(subject)
    }

    /// For what the user has asked for by its own name: a migration, or an engine's command.
    pub fn permit_command(self, subject: &Subject, effects: &Effects) -> Result<Permit<'l>, Stop> {
        judge(subject, effects)?;
        Ok(self.permit(subject)?)
    }

    /// The state's address is on the disk before anything is in it, whatever happens next.
    fn permit(self, subject: &Subject) -> Result<Permit<'l>> {
        subject.unit.run.memory.save()?;
        Ok(Permit(self.0))
    }
}

impl<'l> Permit<'l> {
    /// Whoever may write a state may create its workspace.
    pub fn clearance(&self) -> Clearance<'l> {
        Clearance(self.0)
    }
}
