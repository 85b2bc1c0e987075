//! Brings selected nodes up to date. It prints nothing.
//!
//! A unit goes through these steps. Each takes values and gives one, and none calls an earlier one.
//!
//! | Step | Gives | In |
//! |---|---|---|
//! | gather what its upstreams give | `Upstreams` | `known_outputs` |
//! | analyse it with those values | `Bound`, or the whole `Analysis` | `binding` |
//! | look at its state, and find its key | `Observed`, `PlanKey` | `states`, `key` |
//! | decide | a `Decision` | `decide`, which is pure |
//! | prepare a directory, and plan | a `FreshPlan` | `working_dir`, `planning` |
//! | pass the guards | a `Permit` | `guards` |
//! | change the state | | `change` |
//!
//! `check` takes a unit as far as the decision, and most end there. `work` takes the rest on, at
//! most `-j` at once. `run` orders the nodes. Before any of that, `moves` works out what `moved`
//! blocks do to the states; after it, `removal` runs the units that a branch has removed.

mod advice;
mod binding;
mod change;
mod check;
mod clean;
mod context;
mod credentials;
mod decide;
mod finished;
mod guards;
mod headings;
mod hiding;
mod hooks;
mod jobs;
mod key;
mod known_outputs;
mod memory;
mod moves;
mod options;
mod outcome;
mod outputs;
mod plan;
mod planning;
mod queries;
mod quick;
mod removal;
mod resources;
mod review;
mod run;
mod states;
mod stop;
mod upstreams;
mod work;
mod working_dir;

use std::path::PathBuf;

use crate::analysis::Analyzer;
use crate::base::{Diagnostic, Result};
use crate::engine::{Engines, Installer};
use crate::files::{Lock, Stamp, Workdir};
use crate::process::{Cancel, is_nested};
use crate::state::Reader;

pub use change::{EngineCommand, Migration, forget};
pub use clean::clean;
pub use options::{Consent, Mode, Options};
pub use outcome::{
    Identity, Observer, Outcome, Preview, Proposal, Reached, Report, ShownError, Verdict,
};
pub use plan::{Action, Change, Counts, Plan};
pub use queries::ReachedBackend;
pub use removal::Removal;
pub use review::{Review, ReviewContext, Reviewed};
pub use run::Run;

/// What builds of one checkout share.
pub struct Builder<'a> {
    analyzer: &'a Analyzer,
    engines: Engines,
    installer: Installer,
    reader: Reader,
}

/// One process at a time builds in a checkout, so that no plan is made twice. One other may apply
/// meanwhile: each unit has a lock of its own.
pub struct BuildLock {
    _lock: Lock,
}

impl<'a> Builder<'a> {
    pub fn new(analyzer: &'a Analyzer) -> Builder<'a> {
        let workdir = &analyzer.workdir;
        Builder {
            analyzer,
            engines: Engines::new(workdir),
            installer: Installer::new(workdir),
            reader: Reader::new(workdir, analyzer.hash.clone()),
        }
    }

    /// Every build or apply in this checkout that learns anything writes it.
    pub fn history_file(&self) -> PathBuf {
        self.analyzer.workdir.path().join(memory::HISTORY_FILE)
    }

    pub fn history_stamp(&self) -> Option<Stamp> {
        Some(Stamp::of(&self.history_file().metadata().ok()?))
    }

    /// Take it before loading the graph: the process that had it may have changed files.
    pub fn lock(&self, mode: Mode, waiting: impl FnOnce()) -> Result<BuildLock> {
        let name = if mode.changes_states() {
            ".apply"
        } else {
            ".build"
        };
        let lock = wait_for_lock(&self.analyzer.workdir, name, waiting, &self.analyzer.cancel)?;
        Ok(BuildLock { _lock: lock })
    }
}

/// A tfgraph that another one started never waits, since that one may be the holder.
fn wait_for_lock(
    workdir: &Workdir,
    name: &str,
    waiting: impl FnOnce(),
    cancel: &Cancel,
) -> Result<Lock> {
    let give_up = || is_nested() || cancel.is_requested();
    match workdir.lock(name, waiting, &give_up)? {
        Some(lock) => Ok(lock),
        None if cancel.is_requested() => Err(Diagnostic::new("interrupted")),
        None => Err(
            Diagnostic::new("this would wait for the tfgraph that started it").hint(
                "a hook, task or provisioner can run `output`, `vars`, `list`, `graph` and `check`",
            ),
        ),
    }
}
