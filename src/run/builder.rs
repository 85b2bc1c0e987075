//! What the runs in one checkout share.

use std::path::PathBuf;

use super::aim::CheckoutLock;
use super::generators::memory::TaskRuns;
use crate::analysis::{Analyzer, Graph};
use crate::base::Result;
use crate::engine::{Engines, Installer};
use crate::files::{Lock, Stamp};
use crate::graph::NodeId;
use crate::plan::HISTORY_FILE;
use crate::process::wait_for_lock;
use crate::state::Located;

pub struct Builder<'a> {
    pub analyzer: &'a Analyzer,
    pub engines: Engines,
    pub installer: Installer,
    pub reader: crate::state::Reader,
    pub task_runs: TaskRuns,
    pub schemas: crate::host::Schemas,
}

impl<'a> Builder<'a> {
    pub fn new(analyzer: &'a Analyzer) -> Builder<'a> {
        let workdir = &analyzer.workdir;
        Builder {
            analyzer,
            task_runs: TaskRuns::default(),
            schemas: Default::default(),
            engines: Engines::new(workdir),
            installer: Installer::new(workdir),
            reader: crate::state::Reader::new(workdir, analyzer.hash.clone()),
        }
    }

    /// Every build or apply in this checkout that learns anything writes it.
    pub fn history_file(&self) -> PathBuf {
        self.analyzer.workdir.path().join(HISTORY_FILE)
    }

    pub fn history_stamp(&self) -> Option<Stamp> {
        Some(Stamp::of(&self.history_file().metadata().ok()?))
    }

    /// Take it before loading the graph: the process that had it may have changed files.
    pub fn lock(&self, kind: CheckoutLock, waiting: impl FnOnce()) -> Result<Lock> {
        let name = match kind {
            CheckoutLock::ToBuild => ".build",
            CheckoutLock::ToApply => ".apply",
        };
        wait_for_lock(&self.analyzer.workdir, name, waiting, &self.analyzer.cancel)
    }

    /// How a unit's state was last read, unless that is a plain file.
    pub fn way_to_state(&self, graph: &Graph, unit: NodeId) -> Option<String> {
        match &graph.summary(unit).state.located {
            Located::At(address) => self.reader.way_to(address),
            _ => None,
        }
    }
}
