//! Whether a run goes on, and what it says as a whole.

use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;

use super::outcome::Observer;
use crate::base::Diagnostic;
use crate::change::{Proposal, Supervisor};
use crate::plan::Narrator;
use crate::process::Cancel;
use crate::secrets::Mask;

pub struct Control<'a> {
    pub observer: &'a dyn Observer,
    /// Every secret that a unit of this run has met.
    pub secrets: Mask,
    cancel: &'a Cancel,
    /// A closed stdout interrupts no apply that runs, and lets no other start.
    needs_audience: bool,
    fail_fast: bool,
    first_failure: OnceLock<String>,
    warnings: Mutex<Vec<Diagnostic>>,
    /// The age of each cached plan that has spared its unit.
    spared: Mutex<Vec<Duration>>,
}

impl<'a> Control<'a> {
    pub fn new(
        observer: &'a dyn Observer,
        cancel: &'a Cancel,
        needs_audience: bool,
        fail_fast: bool,
    ) -> Control<'a> {
        Control {
            observer,
            secrets: Mask::default(),
            cancel,
            needs_audience,
            fail_fast,
            first_failure: OnceLock::new(),
            warnings: Mutex::default(),
            spared: Mutex::default(),
        }
    }

    /// Adds a warning about the whole run, once.
    pub fn warn(&self, warning: Diagnostic) {
        let mut warnings = self.warnings.lock();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn note_spared(&self, age: Duration) {
        self.spared.lock().push(age);
    }

    pub fn take_warnings(&self) -> Vec<Diagnostic> {
        let spared = std::mem::take(&mut *self.spared.lock());
        if let Some(oldest) = spared.iter().max() {
            let age = humantime::format_duration(Duration::from_secs(oldest.as_secs()));
            self.warn(Diagnostic::new(format!(
                "`--skip-clean` spared {} of the units, by cached plans up to {age} old",
                spared.len()
            )));
        }
        std::mem::take(&mut self.warnings.lock())
    }
}

impl Narrator for Control<'_> {
    fn step(&self, id: &str, step: &str) {
        self.observer.step(id, step);
    }

    fn line(&self, id: &str, text: &str) {
        self.observer.line(id, text);
    }
}

impl Supervisor for Control<'_> {
    fn propose(&self, proposal: &Proposal, ask: bool) -> bool {
        let masked = Proposal {
            text: &self.secrets.text(proposal.text),
            empty_state: proposal.empty_state.clone(),
            ..*proposal
        };
        self.observer.propose(&masked, ask)
    }

    fn is_stopping(&self) -> bool {
        let is_unwatched = self.needs_audience && self.observer.has_left();
        self.cancel.is_requested() || self.observer.is_superseded() || is_unwatched
    }

    fn reason_not_to_start(&self) -> Option<String> {
        if self.is_stopping() {
            return Some("interrupted".into());
        }
        let failed = self.first_failure.get()?;
        self.fail_fast
            .then(|| format!("not started, since {failed} failed"))
    }

    fn note_failure(&self, id: &str) {
        self.first_failure.get_or_init(|| id.to_owned());
    }
}
