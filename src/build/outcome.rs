//! What a build tells its consumers. All text here is already masked.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::moves::MOVED;
use super::review::ReviewContext;
use super::{Mode, Plan};
use crate::analysis::Parts;
use crate::base::{Diagnostic, Place};
use crate::files::Tree;
use crate::graph::NodeId;
use crate::process::Cancel;
use crate::secrets::{Mask, Secret};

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
    /// A task's or template's outputs were right already, or a unit has nothing to render.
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

/// How far a unit had come when it failed.
#[derive(Clone)]
pub enum Reached {
    NoChange,
    /// The engine had begun to apply, so some of the plan may be done.
    PartOfApply,
    /// All of this plan was applied.
    EndOfApply(Arc<Plan>),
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
}

/// A diagnostic without its secrets, and with the line that it points to where that is safe to show.
#[derive(Clone)]
pub struct ShownError {
    pub diagnostic: Diagnostic,
    pub line: Option<String>,
}

impl ShownError {
    pub fn new(diagnostic: Diagnostic, tree: &dyn Tree, mask: &Mask) -> ShownError {
        let line_of = |place: &Place| {
            let bytes = tree.read(&place.file).ok()?;
            let text = String::from_utf8_lossy(&bytes);
            let mut lines = text.trim_start_matches('\u{feff}').lines();
            Some(lines.nth(place.line.checked_sub(1)? as usize)?.to_owned())
        };
        ShownError::with_line(diagnostic, line_of, mask)
    }

    /// For a caller that has many errors in one file, and splits it into lines once.
    pub fn with_line(
        diagnostic: Diagnostic,
        line_of: impl FnOnce(&Place) -> Option<String>,
        mask: &Mask,
    ) -> ShownError {
        const LONGEST_LINE: usize = 500;
        let place = diagnostic
            .place
            .as_ref()
            .filter(|place| is_code(place.file.name()));
        let line = place.and_then(line_of).map(|line| mask.text(&line));
        ShownError {
            diagnostic: mask.diagnostic(diagnostic),
            line: line.filter(|line| line.len() <= LONGEST_LINE),
        }
    }
}

/// Any other file may be a variable file, whose lines hold secrets that nobody has declared yet.
fn is_code(name: &str) -> bool {
    let endings = [".tf", ".tofu", ".tf.json", ".tofu.json", ".j2"];
    name.starts_with("Buildfile")
        || endings.iter().any(|end| name.ends_with(end)) && !name.contains(".tfvars")
}

/// What a unit's plan is about, so that a review of it fits no other.
#[derive(Clone)]
pub struct Identity {
    /// The state's address.
    pub state: String,
    /// The configuration's digest.
    pub configuration: String,
    /// Only for a plan with changes.
    pub context: Option<ReviewContext>,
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
    pub duration: Duration,
    pub identity: Option<Identity>,
    /// Nothing is in its state, so its plan creates all that it has.
    pub is_new: bool,
    /// All the parts of its key; only for `explain`.
    pub parts: Option<Parts>,
}

#[derive(Clone)]
pub struct Report {
    pub mode: Mode,
    /// Dependencies first.
    pub outcomes: Vec<Outcome>,
    pub notices: Vec<Diagnostic>,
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
        self.outcomes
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
        self.engines.extend(later.engines);
        self.engines.sort();
        self.engines.dedup();
        self.interrupted |= later.interrupted;
        self.secrets.absorb(&later.secrets);
    }

    /// Turns a preview into the report of the run that did not follow it.
    pub fn call_off(&mut self, mode: Mode, reason: &str) {
        self.mode = mode;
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
            outcome.notes.retain(|note| !note.starts_with(MOVED));
        }
    }

    pub fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.outcomes
            .iter()
            .filter_map(|outcome| outcome.verdict.plan())
    }
}

/// A fresh plan that is about to be applied.
pub struct Proposal<'a> {
    pub id: &'a str,
    pub text: &'a str,
    pub plan: &'a Plan,
    /// The state's address, if nothing is in it.
    pub empty_state: Option<String>,
}

/// Called from many threads.
pub trait Observer: Sync {
    /// In an apply, a node will start once these have ended.
    fn waits(&self, _id: &str, _awaited: Vec<&str>) {}
    /// A node has reached `init`, `plan`, `apply` or the like.
    fn step(&self, _id: &str, _step: &str) {}
    /// The engine starts on a unit's plan; `cancel` stops that unit alone.
    fn planning(&self, _id: &str, _cancel: &Cancel) {}
    /// Once it is, no further node starts.
    fn is_superseded(&self) -> bool {
        false
    }
    /// A line from an apply, a task or a hook.
    fn line(&self, _id: &str, _text: &str) {}
    /// A new state that no disk would take. It must be shown, secrets and all, or it is lost.
    fn last_copy(&self, _id: &str, _state: &Secret) {}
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
