//! What the work on a task or a template needs.

use super::memory::TaskRuns;
use super::outputs::Outputs;
use crate::analysis::Graph;
use crate::files::Files;
use crate::graph::NodeId;
use crate::plan::{History, KnownOutputs, Narrator};
use crate::run::aim::Intent;
use crate::run::finished::Finished;
use crate::run::outcome::Verdict;

pub struct Jobs<'a> {
    pub known: &'a KnownOutputs<'a>,
    pub graph: &'a Graph<'a>,
    pub history: &'a History,
    pub outputs: &'a Outputs<'a>,
    pub runs: &'a TaskRuns,
    pub narrator: &'a dyn Narrator,
    pub intent: Intent,
    /// No earlier result of a task serves.
    pub runs_again: bool,
    /// A person may be editing while a task runs.
    pub is_watching: bool,
}

impl Jobs<'_> {
    /// A new view, if something that the node reads may have been written in this run.
    pub(super) fn newer_files(&self, node: NodeId) -> Option<Files> {
        let may_differ =
            self.graph.reads_generated_files(node) || self.known.binder.states.has_written();
        may_differ.then(|| self.graph.files.fresh())
    }

    /// Otherwise it only says what is out of date.
    pub(super) fn writes_files(&self) -> bool {
        self.intent != Intent::Explain
    }
}

pub fn up_to_date() -> Finished {
    Finished::new(Verdict::UpToDate, Vec::new())
}

/// As `explain` ends a node that is dirty.
pub fn out_of_date(reasons: Vec<String>) -> Finished {
    Finished::new(Verdict::Skipped, reasons)
}
