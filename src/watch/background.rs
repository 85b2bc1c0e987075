//! One build in progress, on a thread of its own. It holds the checkout's lock only that long.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::thread::Scope;

use crossbeam::channel::{Receiver, bounded};
use parking_lot::Mutex;

use super::Ui;
use super::snapshot::Snapshot;
use crate::base::Result;
use crate::files::Stamp;
use crate::graph::NodeId;
use crate::plan::Narrator;
use crate::process::Cancel;
use crate::run::{Builder, CheckoutLock, Observer, Options, Outcome, Report, Run, Verdict};
use crate::select::Selection;

pub struct BuildRequest<'a> {
    pub snapshot: Arc<Snapshot<'a>>,
    pub nodes: BTreeSet<NodeId>,
    pub options: Options,
}

pub struct BuildResult {
    pub report: Result<Report>,
    pub history: Option<Stamp>,
}

pub struct BackgroundBuild<'a> {
    pub result: Receiver<BuildResult>,
    observer: Arc<BuildObserver<'a>>,
}

struct BuildObserver<'a> {
    snapshot: Arc<Snapshot<'a>>,
    ui: &'a dyn Ui,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The means to interrupt each plan that has started.
    planning: HashMap<String, Cancel>,
    /// Nodes whose inputs changed after this build began.
    outdated: HashSet<String>,
    to_recheck: BTreeSet<String>,
    /// Another build is due, so this one starts nothing more.
    superseded: bool,
    /// It ran an engine or a command, or wrote a file.
    worked: bool,
}

impl<'a> BackgroundBuild<'a> {
    pub fn start<'s>(
        scope: &'s Scope<'s, 'a>,
        builder: &'a Builder,
        request: BuildRequest<'a>,
        ui: &'a dyn Ui,
    ) -> Self {
        let BuildRequest {
            snapshot,
            nodes,
            options,
        } = request;
        let observer = Arc::new(BuildObserver {
            snapshot,
            ui,
            progress: Mutex::default(),
        });
        let (send, result) = bounded(1);
        let shared = observer.clone();
        scope.spawn(move || {
            let observer = shared;
            let lock = builder.lock(CheckoutLock::ToBuild, || ui.waiting());
            let report = lock.as_ref().map_err(Clone::clone).and_then(|_| {
                let selection = Selection::of(nodes);
                Run::new(
                    builder,
                    &observer.snapshot.graph,
                    &options,
                    &selection,
                    &*observer,
                )?
                .execute()
            });
            let history = builder.history_stamp();
            drop(lock);
            send.send(BuildResult { report, history }).ok();
        });
        BackgroundBuild { result, observer }
    }

    /// Nothing more starts. The plans of the `outdated` are interrupted, and the others run to
    /// their end.
    pub fn supersede<'i>(&self, outdated: impl IntoIterator<Item = &'i String>) {
        let mut progress = self.observer.progress.lock();
        progress.superseded = true;
        for id in outdated {
            if let Some(cancel) = progress.planning.get(id) {
                cancel.request();
            }
            progress.outdated.insert(id.clone());
        }
    }

    /// These read a file that changed, most likely by this build's own hand.
    pub fn recheck(&self, ids: BTreeSet<String>) {
        self.observer.progress.lock().to_recheck.extend(ids);
    }

    /// Whether it may have written into the project.
    pub fn has_worked(&self) -> bool {
        self.observer.progress.lock().worked
    }

    /// The nodes that need another look. A recheck is dropped where it would mean planning again.
    pub fn unfinished(&self, report: &Report) -> BTreeSet<String> {
        let progress = self.observer.progress.lock();
        let graph = &self.observer.snapshot.graph;
        let mut ids = progress.to_recheck.clone();
        for outcome in &report.outcomes {
            if progress.superseded && matches!(outcome.verdict, Verdict::Skipped) {
                ids.insert(outcome.id.clone());
            } else if outcome.verdict.is_failure() || !graph.doubts(outcome.node).is_empty() {
                ids.remove(&outcome.id);
            }
        }
        ids
    }
}

impl Narrator for BuildObserver<'_> {
    fn step(&self, id: &str, step: &str) {
        let mut progress = self.progress.lock();
        progress.worked = true;
        if !progress.outdated.contains(id) {
            self.ui.step(id, step);
        }
    }

    fn planning(&self, id: &str, cancel: &Cancel) {
        let mut progress = self.progress.lock();
        if progress.outdated.contains(id) {
            cancel.request();
        }
        progress.planning.insert(id.to_owned(), cancel.clone());
    }

    fn rendered(&self, id: &str, diff: &dyn Fn() -> String) {
        self.ui.rendered(id, &diff());
    }

    fn line(&self, id: &str, text: &str) {
        self.ui.line(id, text);
    }
}

impl Observer for BuildObserver<'_> {
    fn is_superseded(&self) -> bool {
        self.progress.lock().superseded
    }

    fn finished(&self, outcome: &Outcome) {
        let mut progress = self.progress.lock();
        progress.worked |= matches!(outcome.verdict, Verdict::Built);
        let is_obsolete = progress.outdated.contains(&outcome.id)
            || progress.superseded
                && matches!(outcome.verdict, Verdict::Skipped | Verdict::Blocked);
        if !is_obsolete {
            self.ui.finished(&self.snapshot.graph, outcome);
        }
    }
}

/// Tells of the generators that run before a graph is loaded.
pub struct SettlingObserver<'a>(pub &'a dyn Ui);

impl Narrator for SettlingObserver<'_> {
    fn line(&self, id: &str, text: &str) {
        self.0.line(id, text);
    }
}

impl Observer for SettlingObserver<'_> {}
