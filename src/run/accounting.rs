//! After an apply of a reviewed report: each unit that it shows is applied, or is named.

use std::collections::HashMap;

use super::outcome::{Outcome, Report, Verdict};
use crate::base::Diagnostic;
use crate::change::Review;
use crate::select::Selection;

impl Report {
    /// `removed` are the outcomes of the run that followed this one.
    pub fn account_for(&mut self, review: &Review, selection: &Selection, removed: &[Outcome]) {
        let beyond = Vec::from_iter(selection.beyond_walls.iter().map(String::as_str));
        if !beyond.is_empty() {
            let message = format!(
                "the report also has these, which this run leaves alone: {}",
                beyond.join(", ")
            );
            self.notices.push(Diagnostic::new(message));
        }

        let all = self.outcomes.iter().chain(removed);
        let verdicts: HashMap<&str, &Verdict> =
            all.map(|it| (it.id.as_str(), &it.verdict)).collect();
        let has_failure = self.interrupted || verdicts.values().any(|it| it.is_failure());
        let [mut waiting, mut skipped, mut absent] = [const { Vec::new() }; 3];
        for (id, _) in review
            .iter()
            .filter(|(id, it)| it.is_pending() && !selection.beyond_walls.contains(*id))
        {
            match verdicts.get(id.as_str()) {
                Some(Verdict::Deferred) => waiting.push(id.as_str()),
                Some(Verdict::Skipped) if !has_failure => skipped.push(id.as_str()),
                Some(_) => {}
                None => absent.push(id.as_str()),
            }
        }

        let again = "review a new report, and apply that: `tfgraph build --report json=FILE`";
        let errors = [
            (waiting, "these wait for a second review", again),
            (
                skipped,
                "these are in the report, and were not applied",
                again,
            ),
            (
                absent,
                "these are in the report, and are no units here",
                "a unit that was removed needs `--since REF --destroy-removed`",
            ),
        ];
        for (ids, what, hint) in errors.into_iter().filter(|(ids, ..)| !ids.is_empty()) {
            self.errors
                .push(Diagnostic::new(format!("{what}: {}", ids.join(", "))).hint(hint));
        }
    }
}
