//! What a command asks of a run.

use std::time::Duration;

use super::outcome::Settling;
use crate::change::Consent;
use crate::graph::NodeId;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Renders, and reads no state that lies elsewhere.
    Offline,
    /// Renders from what is applied.
    Render,
    /// Serves a `run` that writes no state.
    Read,
    /// Says what is dirty, and does nothing about it.
    Explain,
    #[default]
    Build,
    /// Plans regardless of the cache, against what is applied upstream.
    Drift,
    /// Runs the engine's tests, with what is applied upstream.
    Test,
    Apply,
    Destroy,
    /// Changes one state with no plan of tfgraph's: `migrate`, or a `run` that writes.
    Manual,
}

#[derive(Clone, Default)]
pub struct Options {
    pub mode: Mode,
    /// How many engines run at once.
    pub jobs: usize,
    pub refresh: bool,
    /// An apply takes a cached plan without changes at its word.
    pub skip_clean: bool,
    pub upgrade: bool,
    pub assume_state: bool,
    pub verify: bool,
    /// This unit's plan must have its JSON, also if it has no changes.
    pub json_of: Option<NodeId>,
    pub timeout: Option<Duration>,
    pub consent: Consent,
    /// A build previews a `destroy`.
    pub previews_destroy: bool,
    /// For the units that were asked for, and not for what they need.
    pub replace: Vec<String>,
    pub target: Vec<String>,
    pub allow_destroy: bool,
    pub fail_fast: bool,
    /// A unit whose last full plan took this long may get a quick preview.
    pub quick_after: Option<Duration>,
    /// It says what a build would do, and does none of it.
    pub is_dry_run: bool,
    /// A person may be editing during the run.
    pub is_watching: bool,
    /// The run makes the files that shape the graph, which is loaded again afterwards.
    pub is_settling: bool,
    pub settling: Arc<Settling>,
}

impl Options {
    /// The build that shows what a run with these options would do.
    pub fn preview(&self) -> Options {
        Options {
            mode: Mode::Build,
            previews_destroy: self.mode == Mode::Destroy || self.previews_destroy,
            ..self.clone()
        }
    }

    /// The same run, but that it destroys all that it selects.
    pub fn destroying_all(&self) -> Options {
        let mode = if self.mode == Mode::Apply {
            Mode::Destroy
        } else {
            self.mode
        };
        Options {
            mode,
            previews_destroy: true,
            ..self.clone()
        }
    }
}
