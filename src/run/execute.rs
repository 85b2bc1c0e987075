//! One run over a selection, from its first check to its report.

use std::time::Instant;

use super::advice::{likely_moves, of_units, unmatched_replacements};
use super::aim::{Baseline, Intent};
use super::driver::Driver;
use super::outcome::Report;
use super::start::Run;
use crate::base::{Diagnostic, Result};
use crate::change::{MovedUnits, Supervisor};

impl Run<'_> {
    /// Fails only where nothing may start; a node's failure is in the report.
    pub fn execute(&self) -> Result<Report> {
        Ok(self.execute_with(|| self.moves())?.0)
    }

    /// `moves` is called once the selection has passed. Also returns what that gave.
    pub fn execute_with(&self, moves: impl FnOnce() -> MovedUnits) -> Result<(Report, MovedUnits)> {
        let started = Instant::now();
        let control = &self.stages.control;
        let mut notices = self.selection.notices.clone();
        notices.extend(self.check_selection()?);
        let moves = moves();
        let outcomes = Driver::drive_all(self, &moves);

        if outcomes
            .iter()
            .any(|it| it.verdict.plan().is_some_and(|plan| plan.has_changes))
        {
            control.secrets.add_all(self.stages.known().secrets());
        }
        notices.extend(control.take_warnings());
        notices.extend(unmatched_replacements(&self.options.replace, &outcomes));
        if self.aim.intent == Intent::Preview(Baseline::Planned) {
            let units = || of_units(self.graph, &outcomes);
            notices.extend(likely_moves(units(), units()));
        }
        notices.extend(self.save());
        let report = Report {
            verb: self.aim.verb,
            outcomes,
            notices,
            errors: self.stages.gate.inspector.units_out_of_sight(),
            replace: self.options.replace.clone(),
            engines: self.stages.plans.launcher.engines_used(),
            duration: started.elapsed(),
            interrupted: control.is_stopping(),
            secrets: control.secrets.clone(),
        };
        Ok((report, moves))
    }

    /// Saves what was learned, and returns the warnings of that.
    fn save(&self) -> Vec<Diagnostic> {
        let books = &self.stages.gate.books;
        books.history.save();
        let mut warnings = Vec::from_iter(books.record().save().err());
        self.builder.reader.save();
        self.builder.analyzer.save();
        warnings.extend(self.graph.cache().finish().into_iter().map(Diagnostic::new));
        warnings
    }
}
