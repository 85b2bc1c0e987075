//! What `watch` tells a person, and what a person can ask of it.

use std::collections::{BTreeSet, HashSet};

use crossbeam::channel::{Receiver, never};

use crate::analysis::Graph;
use crate::base::Diagnostic;
use crate::files::Files;
use crate::run::{Outcome, Report};

/// What a person asks for.
pub enum UserCommand {
    /// Plan this unit regardless of the cache.
    Refresh(String),
    CheckAll,
}

/// Shows what happens. Called from many threads.
pub trait Ui: Sync {
    fn commands(&self) -> Receiver<UserCommand> {
        never()
    }
    /// These are watched, and of them the `edited` have new inputs.
    fn loaded(&self, _ids: &[&str], _edited: &BTreeSet<String>) {}
    /// What is wrong with a node, before any engine has said so.
    fn early_errors(&self, id: &str, problems: &[Diagnostic]);
    fn waiting(&self);
    fn step(&self, id: &str, step: &str);
    fn line(&self, _id: &str, _text: &str) {}
    /// How the node's renders differ from their last ones.
    fn rendered(&self, id: &str, diff: &str);

    fn finished(&self, _graph: &Graph, _outcome: &Outcome) {}
    /// `report` has every watched node, and `fresh` names those looked at since the last one.
    fn publish(&self, graph: &Graph, report: &Report, fresh: &HashSet<String>);
    /// No work is left, whether or not there was anything to publish.
    fn idle(&self) {}
    /// Nothing can be built until this is mended.
    fn broken(&self, error: &Diagnostic, files: &Files);
}
