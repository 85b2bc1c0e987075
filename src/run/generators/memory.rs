//! The tasks that have changed their own inputs in this process, and so would run without end.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;

use crate::analysis::{Part, Parts};
use crate::base::Diagnostic;

#[derive(Default)]
pub struct TaskRuns(Mutex<HashMap<String, Restless>>);

struct Restless {
    /// The inputs as its last run left them.
    after: Parts,
    changed: BTreeSet<Part>,
    /// How many runs in a row have changed some.
    runs: usize,
    failure: Option<Diagnostic>,
}

impl TaskRuns {
    /// Gives the inputs that changed during the run.
    pub fn note(&self, id: &str, before: &Parts, after: Parts) -> Vec<String> {
        let all = before.keys().chain(after.keys());
        let changed = BTreeSet::from_iter(
            all.filter(|part| before.get(part) != after.get(part))
                .cloned(),
        );
        let names = changed.iter().map(Part::to_string).collect();
        let mut known = self.0.lock();
        let earlier = known.remove(id);
        if !changed.is_empty() {
            let runs = earlier.map_or(1, |it| it.runs + 1);
            known.insert(
                id.to_owned(),
                Restless {
                    after,
                    changed,
                    runs,
                    failure: None,
                },
            );
        }
        names
    }

    pub fn note_failure(&self, id: &str, error: &Diagnostic) {
        if let Some(last) = self.0.lock().get_mut(id) {
            last.failure = Some(error.clone());
        }
    }

    /// The inputs that it keeps changing and its last error, if it has done so in this many runs and no other has changed.
    pub fn waits(
        &self,
        id: &str,
        now: &Parts,
        most_runs: usize,
    ) -> Option<(Vec<String>, Option<Diagnostic>)> {
        let mut known = self.0.lock();
        let last = known.get_mut(id)?;
        if last.after != *now {
            last.runs = 0;
        }
        (last.runs >= most_runs).then(|| {
            (
                last.changed.iter().map(Part::to_string).collect(),
                last.failure.clone(),
            )
        })
    }
}
