//! After an apply of a reviewed report: each unit that it shows is applied, or is named.

use std::collections::HashMap;

use super::outcome::{Report, Verdict};
use crate::base::Diagnostic;
use crate::change::Review;
use crate::select::Selection;

impl Report {
    /// Tells a pull request's own changes from what earlier merges have left.
    pub fn mark_leftovers(&mut self, selection: &Selection) {
        for outcome in &mut self.outcomes {
            outcome.is_leftover = selection.leftovers.contains(&outcome.id);
            let has_changes = outcome.verdict.plan().is_some_and(|plan| plan.has_changes);
            if has_changes && outcome.is_leftover {
                outcome.notes.push("LEFT OVER from an earlier merge".into());
            } else if has_changes && selection.with_leftovers.contains(&outcome.id) {
                outcome
                    .notes
                    .push("its plan also has what an earlier merge has LEFT OVER".into());
            }
        }
    }

    /// Whether all that has failed would pass after another review.
    pub fn lacks_only_a_review(&self) -> bool {
        let problems = self
            .outcomes
            .iter()
            .flat_map(|outcome| match &outcome.verdict {
                Verdict::Failed { problems, .. } => &problems[..],
                _ => &[],
            });
        let mut errors = problems
            .map(|problem| &problem.diagnostic)
            .chain(&self.errors);
        !self.interrupted && errors.all(|error| error.lacks_review)
    }
    /// `removed` are the reports of the runs that followed this one.
    pub fn account_for(&mut self, review: &Review, selection: &Selection, removed: &[Report]) {
        let beyond = Vec::from_iter(selection.beyond_walls.iter().map(String::as_str));
        if !beyond.is_empty() {
            let message = format!(
                "the report also has these, which this run leaves alone: {}",
                beyond.join(", ")
            );
            self.notices.push(Diagnostic::new(message));
        }

        let all = self
            .outcomes
            .iter()
            .chain(removed.iter().flat_map(|it| &it.outcomes));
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
            self.errors.push(
                Diagnostic::new(format!("{what}: {}", ids.join(", ")))
                    .hint(hint)
                    .for_lack_of_review(),
            );
        }
    }
}
