//! The gate: it shows the guards what is true under a unit's lock, gets consent, and makes the permit.

use std::sync::Arc;

use super::bookkeeper::Bookkeeper;
use super::consent::{Consent, Proposal, Supervisor};
use super::review::{Review, compare_moves, compare_plan};
use crate::base::{Diagnostic, Result};
use crate::change::evidence::inspector::Inspector;
use crate::change::evidence::of_state::Purpose;
use crate::change::guards::hints::lost_state_hint;
use crate::change::guards::on_moves::judge_unfound;
use crate::change::guards::on_plan::judge_plan;
use crate::change::guards::on_state::judge_state;
use crate::change::moves::group::Moved;
use crate::change::moves::step::Side;
use crate::engine::{EngineCommand, Permit, PlanDocument, StateWrite};
use crate::files::Digest;
use crate::past::Rescuer;
use crate::plan::{Effects, Locked, Plan, Planned, Stop, rescue_leftovers, state_name};
use crate::secrets::Mask;

#[derive(Clone)]
pub struct Gate<'a> {
    pub inspector: Inspector<'a>,
    pub books: Bookkeeper,
    pub consent: &'a Consent,
    pub supervisor: Arc<dyn Supervisor + Send + 'a>,
}

/// What is to be written into a state.
pub enum StateChange<'c> {
    /// A plan of tfgraph's own, which is shown and agreed to at the gate.
    Plan(&'c Planned),
    /// The file of a plan without changes, which only brings the state's notes or its encryption up to date.
    /// No engine asks about that either.
    Upkeep(Digest),
    /// The workspace in which a plan is about to be made.
    NewWorkspace(Purpose),
    /// One state's side of a `moved` block. A unit that is gone is judged with its heir.
    Move(&'c Side, &'c AgreedMoves),
    /// A state from the unit's former address.
    Migration(&'c [u8]),
    /// What the user has asked for by its own name.
    Command(&'c EngineCommand, &'c Effects),
}

/// Someone has agreed to a unit's moves.
pub struct AgreedMoves(());

impl Purpose {
    pub fn of_command(command: &EngineCommand) -> Purpose {
        if command.repairs() {
            Purpose::Repair
        } else {
            Purpose::Change
        }
    }
}

impl Gate<'_> {
    pub fn judge(&self, locked: &Locked, change: StateChange) -> Result<Permit, Stop> {
        let mut state = state_name(locked.summary());
        let write = match change {
            StateChange::Plan(planned) => {
                let (Some(json), Some(file)) = (&planned.json, planned.file) else {
                    return Err(Diagnostic::new("its plan has no JSON to judge").into());
                };
                self.admit(locked, Purpose::Change)?;
                self.judge_effects(locked, &Effects::of(&json.document))?;
                self.agree_to_plan(locked, planned, &json.document)?;
                StateWrite::Plan(file)
            }
            StateChange::Upkeep(file) => {
                self.admit(locked, Purpose::Change)?;
                StateWrite::Plan(file)
            }
            StateChange::NewWorkspace(purpose) => {
                self.admit(locked, purpose)?;
                StateWrite::NewWorkspace
            }
            StateChange::Move(side, AgreedMoves(())) => {
                state = side.state.address.to_string();
                StateWrite::Push(Digest::of(side.after.bytes()))
            }
            StateChange::Migration(bytes) => {
                self.admit(locked, Purpose::Migration)?;
                StateWrite::Push(Digest::of(bytes))
            }
            StateChange::Command(command, effects) => {
                self.admit(locked, Purpose::of_command(command))?;
                self.judge_effects(locked, effects)?;
                StateWrite::Command(command.words().to_vec())
            }
        };
        // The state's address is on the disk before anything is in it, whatever happens next.
        self.books.record().save_unit(locked.unit.id())?;
        #[expect(clippy::disallowed_methods, reason = "this is the gate")]
        Ok(Permit::grant(
            locked.unit.id(),
            state,
            write,
            locked.lock.lock.clone(),
        ))
    }

    /// Judges the state alone. A caller asks this before it prepares a change, which would be
    /// refused in the end.
    pub fn admit(&self, locked: &Locked, purpose: Purpose) -> Result<()> {
        locked.check_engine_pin()?;
        let record = self.books.record();
        record.refresh()?;
        rescue_leftovers(
            &Rescuer::of_unit(record, locked.graph(), locked.unit.node),
            locked.unit,
        )?;
        judge_state(&self.inspector.state_facts(locked, purpose)?)?;
        if let Some(status) = locked.state.status()
            && purpose == Purpose::Change
        {
            self.books.note_state(locked, status);
        }
        Ok(())
    }

    pub fn judge_effects(&self, locked: &Locked, effects: &Effects) -> Result<()> {
        if let Some(own) = locked.own_state() {
            let creates = effects.is_unknown || !effects.created.is_empty();
            self.books.record().shared.read_for_guards(
                &own.address,
                creates,
                !effects.deleted.is_empty(),
            )?;
        }
        judge_unfound(&self.inspector.unfound_moves(locked, effects)?, effects)?;
        let mut facts = self.inspector.plan_facts(locked, effects);
        if effects.is_teardown && facts.protection.is_none() {
            facts.dependents = self.inspector.dependents_of_unit(locked.unit.node)?;
        }
        judge_plan(&facts, effects)
            .into_iter()
            .next()
            .map_or(Ok(()), Err)
    }

    /// For a destroy that finds no state. One that was lost most likely has its resources still.
    pub fn judge_nothing_to_destroy(&self, locked: &Locked) -> Result<()> {
        let (id, past) = (locked.unit.id(), self.inspector.past());
        let Some((own, status)) = locked.own_state().zip(locked.state.status()) else {
            return Ok(());
        };
        past.record
            .shared
            .read_for_guards(&own.address, true, false)?;
        if !past.has_lost(id, &own.address, status) {
            return Ok(());
        }
        let message = format!(
            "{} had resources and is now absent, so nothing can be destroyed",
            own.address
        );
        Err(Diagnostic::new(message).hint(lost_state_hint(id, &past.flags())))
    }

    fn agree_to_plan(
        &self,
        locked: &Locked,
        planned: &Planned,
        document: &PlanDocument,
    ) -> Result<(), Stop> {
        let unit = locked.unit;
        let proposal = Proposal {
            id: unit.id(),
            text: &planned.text,
            plan: &planned.plan,
            empty_state: locked
                .state
                .is_empty()
                .then(|| state_name(locked.summary())),
        };
        let compare =
            |review: &Review| compare_plan(review, locked, self.ambient_secrets(), document);
        let is_agreed = self
            .consent
            .ask(&*self.supervisor, &proposal, &unit.mask, compare)?;
        if let Some(address) = &proposal.empty_state {
            unit.note(format!("its state was EMPTY: {address}"));
        }
        if let Some(reason) = self.supervisor.reason_not_to_start() {
            return Err(Stop::Skipped(reason));
        }
        if !is_agreed {
            return Err(Stop::Skipped("declined".into()));
        }
        Ok(())
    }

    /// Judges a unit's state for its `moved` blocks, and shows them.
    pub fn agree_to_moves(&self, locked: &Locked, moved: &Moved) -> Result<AgreedMoves> {
        self.admit(locked, Purpose::Move)?;
        let unit = locked.unit;
        let proposal = Proposal {
            id: unit.id(),
            text: &moved.text(),
            plan: &moved.added_to(&Plan::without_changes()),
            empty_state: None,
        };
        let summary = locked.graph().summary(unit.node);
        let compare = |review: &Review| compare_moves(review, unit.id(), summary, &moved.changes);
        if !self
            .consent
            .ask(&*self.supervisor, &proposal, &unit.mask, compare)?
            || self.supervisor.is_stopping()
        {
            return Err(Diagnostic::new(
                "the move was declined, and no plan is right without it",
            ));
        }
        Ok(AgreedMoves(()))
    }

    pub fn ambient_secrets(&self) -> &Mask {
        self.inspector.known.binder.launcher.ambient_secrets()
    }
}
