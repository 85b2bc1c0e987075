//! An input that was written during a task's run, and is as before, may have been another meanwhile, as when a person
//! switches to a branch and back. Or the task itself writes it each time, as a formatter does. A second run tells which.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::analysis::{Graph, Job};
use crate::base::ProjectPath;
use crate::files::{Files, Key, Tree};
use crate::project::{Task, is_engines_own};

const VERSION: u32 = 1;

/// What one task is known to write among its inputs.
pub struct Habits<'a> {
    graph: &'a Graph<'a>,
    key: Key,
    /// What the last run has touched beyond that.
    unexplained: RefCell<BTreeSet<ProjectPath>>,
}

impl<'a> Habits<'a> {
    pub fn of(graph: &'a Graph<'a>, task: &Task) -> Habits<'a> {
        Habits {
            graph,
            key: graph
                .hash()
                .key("habits of a task", &(&task.id, &task.command)),
            unexplained: RefCell::default(),
        }
    }

    /// Judges a run that began with the view `before`, and whose inputs are the same after it.
    pub fn explain_all_writes(&self, job: &Job, before: &Files) -> bool {
        let touched = self.touched(job, before);
        let in_last_run = self.unexplained.take();
        if touched.is_empty() {
            return true;
        }
        let cache = self.graph.cache();
        let mut own: BTreeSet<ProjectPath> = cache.get(&self.key, VERSION).unwrap_or_default();
        if !in_last_run.is_disjoint(&touched) {
            own.extend(in_last_run.intersection(&touched).cloned());
            cache.put(&self.key, VERSION, &own);
        }
        self.unexplained.replace(&touched - &own);
        touched.is_subset(&own)
    }

    pub fn unexplained(&self) -> Option<ProjectPath> {
        self.unexplained.borrow().first().cloned()
    }

    /// What differs for good is either an input, and then has changed, or none.
    fn touched(&self, job: &Job, before: &Files) -> BTreeSet<ProjectPath> {
        let loaded = &self.graph.loaded;
        let is_expected = |path: &ProjectPath| {
            !job.generated.contains(path) && loaded.generated.maker(path).is_some()
                || loaded.is_report(path)
                || is_engines_own(path.name())
        };
        let now = before.renewed();
        let is_as_before = |path: &&ProjectPath| {
            before.probe(path) == now.probe(path) && before.list(path) == now.list(path)
        };
        let touched = job.trace.touched(before, &is_expected);
        touched.filter(is_as_before).cloned().collect()
    }
}
