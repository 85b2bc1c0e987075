//! After an apply that did not get through: where things stand, and what to run next.

use super::summary::some_of;
use crate::base::shell_word;
use crate::plan::Reached;
use crate::run::{Outcome, Report, Verb, Verdict};

const MOST_NAMED: usize = 10;

/// The headings, in their order.
const STANDINGS: [&str; 4] = [
    "Applied",
    "Half done",
    "Failed with no change",
    "Never started",
];

fn standing(outcome: &Outcome) -> Option<&'static str> {
    let [applied, half_done, failed, never_started] = STANDINGS;
    Some(match &outcome.verdict {
        Verdict::Applied(_) | Verdict::Destroyed(_) => applied,
        Verdict::Failed { reached, .. } => match reached {
            Reached::EndOfApply(_) => applied,
            Reached::PartOfApply => half_done,
            Reached::NoChange | Reached::Denial(_) => failed,
        },
        Verdict::Blocked | Verdict::Skipped | Verdict::Deferred => never_started,
        _ => return None,
    })
}

/// Empty for any other run, and for one unit alone, whose error says it all.
pub fn aftermath(report: &Report) -> String {
    // The run's own errors say what to do next.
    let has_failure = report.outcomes.iter().any(|it| it.verdict.is_failure());
    let is_cut_short = has_failure || report.interrupted;
    let concerned = || report.outcomes.iter().filter(|it| standing(it).is_some());
    let is_half_done = |it: &&Outcome| {
        matches!(
            it.verdict,
            Verdict::Failed {
                reached: Reached::PartOfApply,
                ..
            }
        )
    };
    let half_done = concerned().find(is_half_done);
    if !matches!(report.verb, Verb::Apply | Verb::Destroy)
        || !is_cut_short
        || concerned().count() < 2 && half_done.is_none()
    {
        return String::new();
    }
    let mut text = String::new();
    for heading in STANDINGS {
        let under = concerned().filter(|it| standing(it) == Some(heading));
        let ids: Vec<&str> = under.map(|it| it.id.as_str()).collect();
        if ids.is_empty() {
            continue;
        }

        let heading = if report.verb == Verb::Destroy && heading == STANDINGS[0] {
            "Destroyed"
        } else {
            heading
        };
        text += &format!("{heading}: {}\n", some_of(&ids, MOST_NAMED));
    }
    let first = if has_failure {
        "mend the error, then "
    } else {
        ""
    };
    text += &format!("Next: {first}run the same command again; it skips what is done.\n");
    if let Some(outcome) = half_done.filter(|_| report.verb == Verb::Apply) {
        let id = shell_word(&outcome.id);
        text += &format!("      `tfgraph build {id}` shows what is left to do there.\n");
    }
    text
}
