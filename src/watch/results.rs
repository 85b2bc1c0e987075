//! Each node's latest outcome, from which a report of the whole selection is put together.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem::take;
use std::time::Duration;

use super::Ui;
use super::snapshot::Snapshot;
use crate::base::Diagnostic;
use crate::plan::NamedPath;
use crate::run::{Outcome, Report, Verb, Verdict};
use crate::secrets::Mask;

#[derive(Default)]
pub struct Results {
    /// Whether a report is due once no work is left.
    pub report_due: bool,
    latest: HashMap<String, Outcome>,
    engines: BTreeSet<String>,
    /// These three are since the last report.
    fresh: HashSet<String>,
    notices: Vec<Diagnostic>,
    duration: Duration,
    /// Of all builds so far.
    secrets: Mask,
}

/// What a build would say of the node if it ran again at once.
fn as_if_repeated(outcome: &Outcome) -> Outcome {
    let verdict = match &outcome.verdict {
        Verdict::Planned(preview) => Verdict::Cached(preview.clone()),
        Verdict::Built => Verdict::UpToDate,
        _ => return outcome.clone(),
    };
    Outcome {
        verdict,
        reasons: Vec::new(),
        duration: Duration::ZERO,
        ..outcome.clone()
    }
}

fn is_repeated(former: &Outcome, now: &Outcome) -> bool {
    let gist = |outcome: &Outcome| {
        let verdict = &outcome.verdict;
        (
            verdict.name(),
            verdict.is_speculative(),
            verdict.plan().map(|plan| plan.created),
            outcome.reasons.clone(),
        )
    };
    gist(&as_if_repeated(former)) == gist(now)
}

impl Results {
    pub fn has_changes(&self, id: &str) -> bool {
        self.latest
            .get(id)
            .and_then(|outcome| outcome.verdict.plan())
            .is_some_and(|plan| plan.has_changes)
    }

    /// The paths that only each unit's last plan names.
    pub fn named_paths(&self) -> impl Iterator<Item = (&String, &[NamedPath])> {
        let plans = self
            .latest
            .iter()
            .filter_map(|(id, it)| Some((id, &it.verdict.plan()?.named_paths[..])));
        plans.filter(|(_, paths)| !paths.is_empty())
    }

    pub fn add_notices(&mut self, notices: &[Diagnostic]) {
        self.notices.extend_from_slice(notices);
    }

    pub fn record(&mut self, report: Report) {
        self.secrets.absorb(&report.secrets);
        self.engines.extend(report.engines);
        self.duration += report.duration;
        for notice in report.notices {
            if !self.notices.contains(&notice) {
                self.notices.push(notice);
            }
        }
        for outcome in report.outcomes {
            self.fresh.insert(outcome.id.clone());
            // Work that is yet to be reported must not turn into a cache hit.
            let former = self.latest.get(&outcome.id);
            if !former.is_some_and(|former| is_repeated(former, &outcome)) {
                self.report_due = true;
                self.latest.insert(outcome.id.clone(), outcome);
            }
        }
    }

    pub fn publish(&mut self, snapshot: &Snapshot, verb: Verb, ui: &dyn Ui) {
        let fresh = take(&mut self.fresh);
        let notices = take(&mut self.notices);
        let duration = take(&mut self.duration);
        if !take(&mut self.report_due) {
            if !fresh.is_empty() {
                ui.idle();
            }
            return;
        }
        let Snapshot {
            graph, selection, ..
        } = snapshot;
        let nodes = graph
            .dag
            .order()
            .into_iter()
            .filter(|node| selection.nodes.contains(node));
        let outcomes = nodes
            .filter_map(|node| {
                Some(Outcome {
                    node,
                    ..self.latest.remove(graph.id(node))?
                })
            })
            .collect();
        let notices = selection.notices.iter().cloned().chain(notices).collect();
        let engines = self.engines.iter().cloned().collect();
        let report = Report {
            verb,
            outcomes,
            notices,
            errors: Vec::new(),
            replace: Vec::new(),
            engines,
            duration,
            interrupted: false,
            secrets: self.secrets.clone(),
        };
        ui.publish(graph, &report, &fresh);
        ui.idle();
        self.latest = report
            .outcomes
            .iter()
            .map(|outcome| (outcome.id.clone(), as_if_repeated(outcome)))
            .collect();
    }
}
