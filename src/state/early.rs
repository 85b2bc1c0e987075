//! Asks for all remote states at the start of a build. Units are checked in the graph's order, and
//! each level would otherwise wait for a round trip of its own.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

use super::document::Status;
use super::reference::StateRef;
use super::states::States;
use crate::base::Result;
use crate::graph::NodeId;

const MOST_AT_ONCE: usize = 128;

/// A unit whose turn comes later, as after an upstream's plan, looks again.
const FRESH_FOR: Duration = Duration::from_secs(5);

enum Progress {
    Unasked,
    Answered(Instant, Result<Option<Status>>),
    Taken,
}

struct Entry {
    state: StateRef,
    progress: Mutex<Progress>,
}

#[derive(Default)]
pub struct EarlyStates {
    order: Vec<NodeId>,
    entries: HashMap<NodeId, Entry>,
    next: AtomicUsize,
    is_void: AtomicBool,
}

impl EarlyStates {
    /// Asks for nothing yet. The states come in the order in which they will be wanted.
    pub fn of(states: Vec<StateRef>) -> EarlyStates {
        let mut early = EarlyStates::default();
        for state in states {
            early.order.push(state.unit);
            let progress = Mutex::new(Progress::Unasked);
            early.entries.insert(state.unit, Entry { state, progress });
        }
        early
    }

    /// How many threads should [`ask`](EarlyStates::ask). Each holds a connection open.
    pub fn askers(&self) -> usize {
        let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let affordable = usize::try_from(open_files / 4).unwrap_or(usize::MAX);
        self.order.len().min(MOST_AT_ONCE).min(affordable)
    }

    /// Returns when no state is left to ask for. It starts no engine.
    pub fn ask(&self, states: &States, is_stopping: impl Fn() -> bool) {
        while let Some(node) = self.order.get(self.next.fetch_add(1, SeqCst)) {
            if is_stopping() || self.is_void.load(SeqCst) {
                return;
            }
            let entry = &self.entries[node];
            let mut progress = entry.progress.lock();
            if matches!(*progress, Progress::Unasked) {
                let answer = states.direct_status(&entry.state, states.access.files);
                *progress = Progress::Answered(Instant::now(), answer);
            }
        }
    }

    /// A task is about to run, and may do anything.
    pub fn void(&self) {
        self.is_void.store(true, SeqCst);
    }

    /// Gives an answer once, and waits for one that is on its way.
    pub fn take(&self, state: &StateRef) -> Option<Result<Option<Status>>> {
        let entry = self.entries.get(&state.unit)?;
        if entry.state.address != state.address || entry.state.backend != state.backend {
            return None;
        }
        let progress = std::mem::replace(&mut *entry.progress.lock(), Progress::Taken);
        match progress {
            Progress::Answered(at, answer) if at.elapsed() < FRESH_FOR => {
                (!self.is_void.load(SeqCst)).then_some(answer)
            }
            _ => None,
        }
    }
}
