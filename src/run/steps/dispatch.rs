//! Sends a unit down the steps of its intent, and again after an error that its `retry` names.

use std::time::{Duration, Instant};

use super::stages::{Assignment, Looked, Stages};
use crate::base::{Diagnostic, Result};
use crate::plan::{Reached, Stop, Unit};
use crate::run::aim::Intent;
use crate::run::finished::Finished;
use crate::run::outcome::Verdict;

impl Stages<'_> {
    /// Takes no engine's plan and runs no hook.
    pub fn look(&self, unit: &Unit, assignment: &Assignment) -> Result<Looked, Stop> {
        if assignment.selection.left_alone.contains(&unit.node) {
            let reason = "it is only needed, and the report has no changes for it";
            return Ok(Finished::new(Verdict::Unchanged(None), vec![reason.into()]).into());
        }
        match assignment.intent {
            Intent::Check => self.check(unit).map(Looked::from),
            Intent::Render => self.render(unit).map(Looked::from),
            Intent::Explain => self.explain(unit, assignment).map(Looked::from),
            Intent::Preview(baseline) => self.look_to_preview(unit, assignment, baseline),
            Intent::Test => self.look_to_test(unit, assignment),
            Intent::Apply => self.look_to_apply(unit, assignment),
        }
    }

    /// Goes on from a look. Each further try starts from nothing, so an apply is planned and agreed to
    /// again.
    pub fn work(
        &self,
        unit: &Unit,
        assignment: &Assignment,
        mut looked: Result<Looked, Stop>,
    ) -> Result<Finished, Stop> {
        let mut tries = 1;
        loop {
            let result = looked.and_then(|looked| match (looked, assignment.intent) {
                (Looked::Done(finished), _) => Ok(*finished),
                (Looked::NeedsWork(seen), Intent::Preview(baseline)) => {
                    self.preview(unit, assignment, baseline, seen)
                }
                (Looked::NeedsWork(_), Intent::Test) => self.test(unit, assignment),
                (Looked::NeedsWork(_), _) => self.apply(unit, assignment),
            });
            let Some(error) = result
                .as_ref()
                .err()
                .and_then(|stop| passing_error(unit, stop, tries))
            else {
                return result;
            };
            self.learn_secrets(unit);
            unit.note(format!("tried again after: {error}"));
            pause(unit, Duration::from_secs(1 << (tries - 1).min(5)));
            tries += 1;
            looked = self.look(unit, assignment);
        }
    }

    /// Adds a unit's secrets to its mask: the source line that an error shows may hold one.
    pub fn learn_secrets(&self, unit: &Unit) {
        self.known().evaluate(unit);
    }
}

/// The error for which the unit's `retry` asks for another try, after this many.
pub fn passing_error(unit: &Unit, stop: &Stop, tries: u32) -> Option<String> {
    let (Stop::Failed(failure) | Stop::FailedAt(Reached::PartOfApply, failure)) = stop else {
        return None;
    };
    let retry = unit.spec.settings.retry.as_ref()?;
    // A state that could not be saved must be pushed by hand before anything is planned again.

    if tries >= retry.attempts || failure.left_unsaved_state || unit.cancel.is_requested() {
        return None;
    }
    let matches = |text: &str| retry.on.iter().any(|pattern| pattern.is_match(text));
    let is_passing = |error: &&Diagnostic| {
        matches(&error.message)
            || matches(&error.as_engine_prints())
            || error.detail.as_deref().is_some_and(matches)
    };
    Some(failure.errors.iter().find(is_passing)?.message.clone())
}

fn pause(unit: &Unit, length: Duration) {
    let started = Instant::now();
    while started.elapsed() < length && !unit.cancel.is_requested() {
        std::thread::sleep(Duration::from_millis(20));
    }
}
