//! The one way into any work on a unit: its lock, then its analysis, then its state.

use std::sync::Arc;

use crate::analysis::Detail;
use crate::base::{Diagnostic, Result};
use crate::plan::look::observed::{Observed, OwnState};
use crate::plan::narrator::Narrator;
use crate::plan::shown::hiding::Secrets;
use crate::plan::stop::Stop;
use crate::plan::unit::{Unit, UnitLock};
use crate::plan::values::binder::Binder;
use crate::plan::values::evaluation::Evaluation;
use crate::plan::values::known_outputs::KnownOutputs;
use crate::plan::values::obstacle::Readiness;
use crate::state::{StateRef, Status};

pub struct Locked<'a> {
    observed: Observed<'a>,
    pub evaluation: Arc<Evaluation>,
    pub lock: UnitLock,
    /// The work may write the state, so the engine locks that too.
    pub writes: bool,
}

/// What the work needs of the state.
pub enum StateNeed {
    /// To preview a plan. What was seen before the lock serves, unless another process had that.
    Preview(Option<OwnState>),
    /// To write it.
    Write,
    /// To write it, also if it cannot be read: that may be the very thing to repair.
    Repair,
    /// Only to know whether its workspace exists.
    Workspace,
    Nothing,
}

impl<'a> std::ops::Deref for Locked<'a> {
    type Target = Observed<'a>;

    fn deref(&self) -> &Observed<'a> {
        &self.observed
    }
}

impl<'a> Locked<'a> {
    pub fn take(
        known: &'a KnownOutputs<'a>,
        narrator: &dyn Narrator,
        unit: &'a Unit<'a>,
        needed: Readiness,
        need: StateNeed,
    ) -> Result<Locked<'a>, Stop> {
        Locked::under(unit.lock(narrator)?, known, unit, needed, need)
    }

    /// For a caller that has locked several units at once.
    pub fn under(
        lock: UnitLock,
        known: &'a KnownOutputs<'a>,
        unit: &'a Unit<'a>,
        needed: Readiness,
        need: StateNeed,
    ) -> Result<Locked<'a>, Stop> {
        let binder = &known.binder;
        Stop::on_errors(binder.graph.shared_state(unit.node))?;
        let upstreams = Arc::new(known.upstreams_of(unit.node));
        let engine = binder.launcher.engine_of(unit.spec)?;
        let (analyzed, evaluation) = binder.evaluate(unit, upstreams, Some(engine.flavor));
        analyzed.require(needed)?;

        let observe = |own: Option<&StateRef>| match own {
            Some(own) => binder.states.observe_now(own).map(OwnState::from),
            None => Ok(OwnState::Unknown),
        };
        let own = analyzed.state_to_observe();
        let writes = matches!(need, StateNeed::Write | StateNeed::Repair);
        let state = match need {
            StateNeed::Preview(Some(seen))
                if !lock.was_contended || seen.after_moves().is_some() =>
            {
                seen
            }
            StateNeed::Preview(_) | StateNeed::Write => observe(own)?,
            StateNeed::Repair => observe(own).unwrap_or(OwnState::Unknown),
            StateNeed::Nothing => OwnState::Unknown,
            StateNeed::Workspace => observe(own.filter(|it| it.is_in_remote_workspace()))?,
        };
        let observed = Observed {
            analyzed,
            engine,
            state,
            is_assumed: false,
        };
        Ok(Locked {
            observed,
            evaluation: Arc::new(evaluation),
            lock,
            writes,
        })
    }

    pub fn detail(&self) -> &Detail {
        &self.evaluation.detail
    }

    pub fn secrets(&self) -> Secrets<'_> {
        self.evaluation.secrets(self.unit)
    }

    /// Whether nothing that it read has been written since.
    pub fn is_current(&self) -> bool {
        self.evaluation.is_current(self, self.writes)
    }

    /// Notes a state that was just read, in a workspace that exists.
    pub fn found(&mut self, status: Status) {
        self.observed.state = OwnState::Found(status);
    }

    /// Analyses the unit again, as after an `init` that wrote the lock file.
    pub fn analyze_again(&mut self, binder: &Binder<'a>) -> Result<(), Stop> {
        let (anew, evaluation) =
            binder.evaluate(self.unit, self.upstreams.clone(), Some(self.engine.flavor));
        anew.require(Readiness::Code)?;
        if anew.summary().state.located != self.summary().state.located {
            let edited = Diagnostic::new("its backend was edited during the run");
            return Err(edited.hint("run it again").into());
        }
        self.observed.analyzed = anew;
        self.evaluation = Arc::new(evaluation);
        Ok(())
    }
}
