//! What a build tells its consumers. All text here is already masked.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::shown_error::ShownError;
use crate::analysis::{Graph, Parts};
use crate::base::Diagnostic;
use crate::change::{Identity, Moved, Proposal};
use crate::graph::NodeId;
use crate::plan::{Narrator, Plan, Reached};
use crate::secrets::Mask;

#[derive(Clone)]
pub struct Preview {
    pub plan: Arc<Plan>,
    /// It rests on values that an upstream has planned and not applied.
    pub speculative: bool,
    /// It was made without a refresh.
    pub quick: bool,
}

#[derive(Clone)]
pub enum Verdict {
    /// The engine planned it in this build.
    Planned(Preview),
    /// A plan with the same key was there, young enough, and has passed today's hooks.
    Cached(Preview),
    /// Exactly this fresh plan was applied.
    Applied(Arc<Plan>),
    Destroyed(Arc<Plan>),
    /// There was nothing to apply, or no state to destroy.
    Unchanged(Option<Arc<Plan>>),
    /// A task ran or had its outputs restored, or something was rendered.
    Built,
    /// Its tests have run and passed.
    Passed,
    /// A task's or template's outputs were right already, a unit has nothing to render, or its tests' pass is cached.
    UpToDate,
    /// It needs a value that only an apply will give. No failure.
    Deferred,
    /// It needs a workspace, was declined, or was never started. No failure.
    Skipped,
    /// Something that it needs failed.
    Blocked,
    Failed {
        /// Never empty.
        problems: Vec<ShownError>,
        log: Option<PathBuf>,
        reached: Reached,
    },
}

impl Verdict {
    /// As in the JSON document.
    pub fn name(&self) -> &'static str {
        match self {
            Verdict::Planned(_) => "planned",
            Verdict::Cached(_) | Verdict::UpToDate => "cached",
            Verdict::Applied(_) => "applied",
            Verdict::Destroyed(_) => "destroyed",
            Verdict::Unchanged(_) => "unchanged",
            Verdict::Built => "built",
            Verdict::Passed => "passed",
            Verdict::Deferred => "deferred",
            Verdict::Skipped => "skipped",
            Verdict::Blocked => "blocked",
            Verdict::Failed { .. } => "failed",
        }
    }

    pub fn plan(&self) -> Option<&Arc<Plan>> {
        match self {
            Verdict::Planned(preview) | Verdict::Cached(preview) => Some(&preview.plan),
            Verdict::Applied(plan) | Verdict::Destroyed(plan) => Some(plan),
            Verdict::Failed {
                reached: Reached::EndOfApply(plan),
                ..
            } => Some(plan),
            Verdict::Unchanged(plan) => plan.as_ref(),
            _ => None,
        }
    }

    /// The same, or the plan that a policy has denied.
    pub fn shown_plan(&self) -> Option<&Arc<Plan>> {
        match self {
            Verdict::Failed {
                reached: Reached::Denial(plan),
                ..
            } => Some(plan),
            other => other.plan(),
        }
    }

    pub fn is_speculative(&self) -> bool {
        matches!(self, Verdict::Planned(preview) | Verdict::Cached(preview) if preview.speculative)
    }

    pub fn is_quick(&self) -> bool {
        matches!(self, Verdict::Planned(preview) | Verdict::Cached(preview) if preview.quick)
    }

    /// Whether the node is as its code says, or has a plan for that.
    pub fn is_settled(&self) -> bool {
        !self.is_failure() && !matches!(self, Verdict::Deferred | Verdict::Skipped)
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Verdict::Failed { .. } | Verdict::Blocked)
    }

    /// With a unit's moves in its plan.
    pub fn with_moves(self, moved: &Moved) -> Verdict {
        if moved.changes.is_empty() {
            return self;
        }
        let added = |plan: Arc<Plan>| Arc::new(moved.added_to(&plan));
        let previewed = |preview: Preview| Preview {
            plan: added(preview.plan),
            ..preview
        };
        match self {
            Verdict::Planned(preview) => Verdict::Planned(previewed(preview)),
            Verdict::Cached(preview) => Verdict::Cached(previewed(preview)),
            Verdict::Applied(plan) | Verdict::Unchanged(Some(plan)) => {
                Verdict::Applied(added(plan))
            }
            Verdict::Unchanged(None) => Verdict::Applied(added(Plan::without_changes().into())),
            Verdict::Destroyed(plan) => Verdict::Destroyed(added(plan)),
            Verdict::Failed {
                problems,
                log,
                reached: Reached::EndOfApply(plan),
            } => Verdict::Failed {
                problems,
                log,
                reached: Reached::EndOfApply(added(plan)),
            },
            other => other,
        }
    }
}

#[derive(Clone)]
pub struct Outcome {
    pub node: NodeId,
    pub id: String,
    pub verdict: Verdict,
    /// Why it ran, waits or failed.
    pub reasons: Vec<String>,
    /// What else its owner should know.
    pub notes: Vec<String>,
    /// Those of the notes that tell of a move.
    pub moves: Vec<String>,
    pub duration: Duration,
    pub identity: Option<Identity>,
    /// Nothing is in its state, so its plan creates all that it has.
    pub is_new: bool,
    /// All the parts of its key; only for `explain`.
    pub parts: Option<Parts>,
    /// What each policy said as it passed, by the hook's name.
    pub remarks: BTreeMap<String, String>,
    /// Its plan's text, where several units change the same addresses.
    pub text_to_fold: Option<Arc<str>>,
    /// Only an earlier merge has changed it.
    pub is_leftover: bool,
}

impl Outcome {
    /// For a node of which nothing else is known.
    pub fn new(graph: &Graph, node: NodeId, verdict: Verdict, reasons: Vec<String>) -> Outcome {
        Outcome {
            node,
            id: graph.id(node).to_owned(),
            verdict,
            reasons,
            notes: Vec::new(),
            moves: Vec::new(),
            duration: Duration::ZERO,
            identity: None,
            is_new: false,
            parts: None,
            remarks: BTreeMap::new(),
            text_to_fold: None,
            is_leftover: false,
        }
    }
}

/// What a report calls a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Check,
    Render,
    Build,
    DryRun,
    Drift,
    Apply,
    Destroy,
    Test,
}

/// What was done for a graph before its run.
#[derive(Default)]
pub struct Settling {
    /// Of the generators that did some work or failed, by id.
    pub outcomes: std::collections::HashMap<String, Outcome>,
    pub notices: Vec<Diagnostic>,
}

#[derive(Clone)]
pub struct Report {
    pub verb: Verb,
    /// Dependencies first.
    pub outcomes: Vec<Outcome>,
    pub notices: Vec<Diagnostic>,
    /// What fails the run, and is no node's failure.
    pub errors: Vec<Diagnostic>,
    /// What `--replace` named.
    pub replace: Vec<String>,
    /// Such as `tofu 1.11.5`.
    pub engines: Vec<String>,
    pub duration: Duration,
    pub interrupted: bool,
    /// Every secret of the run. A plan's text passes through it when it is shown, since a value may
    /// have become secret after the plan was cached.
    pub secrets: Mask,
}

impl Report {
    pub fn failed(&self) -> bool {
        !self.errors.is_empty()
            || self
                .outcomes
                .iter()
                .any(|outcome| outcome.verdict.is_failure())
    }

    /// Adds the report of a run that followed this one.
    pub fn append(&mut self, later: Report) {
        self.outcomes.extend(later.outcomes);
        for notice in later.notices {
            if !self.notices.contains(&notice) {
                self.notices.push(notice);
            }
        }
        self.errors.extend(later.errors);
        self.engines.extend(later.engines);
        self.engines.sort();
        self.engines.dedup();
        self.interrupted |= later.interrupted;
        self.secrets.absorb(&later.secrets);
    }

    /// Turns a preview into the report of the run that did not follow it.
    pub fn call_off(&mut self, verb: Verb, reason: &str) {
        self.verb = verb;
        for outcome in &mut self.outcomes {
            let has_work = match &outcome.verdict {
                Verdict::Planned(preview) | Verdict::Cached(preview) => preview.plan.has_changes,
                Verdict::Deferred => true,
                _ => continue,
            };
            outcome.reasons = Vec::from_iter(has_work.then(|| reason.to_owned()));
            outcome.verdict = if has_work {
                Verdict::Skipped
            } else {
                Verdict::Unchanged(None)
            };
            outcome.notes.retain(|note| !outcome.moves.contains(note));
            outcome.text_to_fold = None;
        }
    }

    /// Whether a preview shows anything to apply. A unit waits only for what was never applied.
    pub fn has_pending_changes(&self) -> bool {
        let waits = self
            .outcomes
            .iter()
            .any(|it| matches!(it.verdict, Verdict::Deferred));
        waits || self.plans().any(|plan| plan.has_changes)
    }

    pub fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.outcomes
            .iter()
            .filter_map(|outcome| outcome.verdict.plan())
    }
}

/// Called from many threads.
pub trait Observer: Narrator {
    /// In an apply, a node will start once these have ended.
    fn waits(&self, _id: &str, _awaited: Vec<&str>) {}

    /// Once it is, no further node starts.
    fn is_superseded(&self) -> bool {
        false
    }

    fn finished(&self, _outcome: &Outcome) {}

    /// Nobody is there any more to see what is applied.
    fn has_left(&self) -> bool {
        false
    }

    /// Shows a plan, and with `ask` returns whether a person agrees.
    fn propose(&self, _proposal: &Proposal, ask: bool) -> bool {
        !ask
    }
}
