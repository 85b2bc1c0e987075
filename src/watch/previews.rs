//! The units that have only a quick preview, and wait for the edits to pause.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::run::Report;

/// A full plan that an edit interrupts was made for nothing.
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Previews {
    ids: BTreeSet<String>,
    last_build: Option<Instant>,
}

impl Previews {
    pub fn note(&mut self, report: &Report) {
        self.last_build = Some(Instant::now());
        let quick = report.outcomes.iter().filter(|it| it.verdict.is_quick());
        self.ids.extend(quick.map(|outcome| outcome.id.clone()));
    }

    /// Those that are to be planned in full now.
    pub fn take_due(&mut self) -> BTreeSet<String> {
        match self.last_build {
            Some(ended) if ended.elapsed() >= PAUSE => std::mem::take(&mut self.ids),
            _ => BTreeSet::new(),
        }
    }
}
