//! The same build as `build`, kept warm and run again for what each change dirties. It never
//! applies.
//!
//! One thread listens, reloads the graph and compares it with the last; another builds. A change
//! counts only if it alters a node's inputs, so an editor's swap files, products and comments
//! set off nothing. A result is published only when no work is left, so it is always that of the
//! final files.

mod background;
mod events;
mod layout;
mod lines;
mod model;
mod previews;
mod results;
mod screen;
mod snapshot;
mod ui;

use std::collections::{BTreeSet, HashMap};
use std::mem::take;
use std::sync::Arc;
use std::thread::Scope;
use std::time::{Duration, Instant};

use crossbeam::channel::{never, select};

use self::background::{BackgroundBuild, BuildRequest, BuildResult, SettlingObserver};
use self::events::{Changes, FileWatcher};
use self::previews::Previews;
use self::results::Results;
use self::snapshot::Snapshot;
use crate::analysis::Analyzer;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Files, Stamp, Tree};
use crate::load::load_generators;
use crate::plan::named_files;
use crate::run::{Aim, Builder, Options};
use crate::select::Request;

pub use self::lines::Lines;
pub use self::screen::Screen;
pub use ui::{Ui, UserCommand};

/// How soon a signal is heeded.
const TICK: Duration = Duration::from_millis(200);

/// How often the graph is loaded for new directories alone, before anything else is heard.
const MOST_RELOADS: usize = 8;

pub struct Settings {
    pub request: Request,
    pub options: Options,
    pub poll: bool,
    /// Between two checks of all states.
    pub interval: Duration,
}

/// Returns when the analyzer's `cancel` is requested, and the engines have ended.
pub fn watch(analyzer: &Analyzer, settings: &Settings, ui: &dyn Ui) -> Result<()> {
    let builder = Builder::new(analyzer);
    let files = analyzer.look();
    let watcher = FileWatcher::new(files.root(), builder.history_file(), settings.poll)?;
    let mut watch = Watch {
        analyzer,
        builder: &builder,
        settings,
        ui,
        watcher,
        files,
        snapshot: None,
        broken: None,
        build: None,
        edited: BTreeSet::new(),
        to_check: BTreeSet::new(),
        refresh: BTreeSet::new(),
        previews: Previews::default(),
        results: Results::default(),
        history: None,
        named: HashMap::new(),
    };
    std::thread::scope(|scope| {
        let result = watch.run(scope);
        if result.is_err() {
            // The scope waits for a build that is still running.
            analyzer.cancel.request();
        }
        result
    })
}

struct Watch<'a> {
    analyzer: &'a Analyzer,
    builder: &'a Builder<'a>,
    settings: &'a Settings,
    ui: &'a dyn Ui,
    watcher: FileWatcher,
    /// The view of the last load, also if that failed.
    files: Files,
    /// Of the last load that succeeded.
    snapshot: Option<Arc<Snapshot<'a>>>,
    /// Why nothing can be built.
    broken: Option<Diagnostic>,
    build: Option<BackgroundBuild<'a>>,
    /// Nodes whose inputs changed. They go first, and are always reported.
    edited: BTreeSet<String>,
    /// Nodes to be checked, which is reported only if it finds something.
    to_check: BTreeSet<String>,
    /// Units to be planned regardless of the cache.
    refresh: BTreeSet<String>,
    previews: Previews,
    results: Results,
    /// As our last build left it.
    history: Option<Stamp>,
    /// For each unit, of the files that only its plan names.
    named: HashMap<String, Digest>,
}

impl<'a> Watch<'a> {
    fn run<'s>(&mut self, scope: &'s Scope<'s, 'a>) -> Result<()> {
        let events = self.watcher.events();
        let commands = self.ui.commands();
        let mut last_check = Instant::now();
        let mut changes = Changes::everything();
        while !self.analyzer.cancel.is_requested() {
            // What changed in a directory before it was watched made no event.
            for _ in 0..MOST_RELOADS {
                if changes.paths.is_empty() || self.analyzer.cancel.is_requested() {
                    break;
                }
                let former = self.reload(&changes);
                self.start_next(scope);
                drop(former);
                changes = self.watcher.follow(&self.files)?;
            }
            self.start_next(scope);
            if let Some(snapshot) = self.snapshot_if_idle() {
                let verb = Aim::of(&self.settings.options).verb;
                self.results.publish(&snapshot, verb, self.ui);
            }
            let finished = match &self.build {
                Some(build) => build.result.clone(),
                None => never(),
            };
            select! {
                recv(events) -> event => changes.paths.extend(self.watcher.collect(event.ok(), &self.files)?.paths),
                recv(finished) -> result => {
                    changes.paths.extend(self.finish_build(result.expect("the build has not panicked"))?.paths);
                }
                recv(commands) -> command => match command {
                    Ok(UserCommand::Refresh(id)) => {
                        self.refresh.insert(id);
                    }
                    Ok(UserCommand::CheckAll) | Err(_) => {
                        self.results.report_due = true;
                        changes = self.check_all();
                    }
                },
                default(TICK) => {}
            }
            if self.build.is_some() {
                continue;
            }
            if changes.paths.is_empty() && self.edited.is_empty() {
                self.to_check.extend(self.previews.take_due());
            }
            if last_check.elapsed() >= self.settings.interval {
                changes = self.check_all();
                last_check = Instant::now();
            }
            if self.watcher.take_history_event() && self.history != self.builder.history_stamp() {
                self.check_applied_elsewhere();
            }
        }
        Ok(())
    }

    fn check_all(&mut self) -> Changes {
        if let Some(snapshot) = &self.snapshot {
            self.to_check.extend(snapshot.ids().map(str::to_owned));
        }
        Changes::everything()
    }

    /// Another tfgraph has worked in this checkout, and a remote state that it wrote made no event.
    fn check_applied_elsewhere(&mut self) {
        let Some(snapshot) = &self.snapshot else {
            return;
        };
        let remote = snapshot
            .with_remote_state()
            .filter(|id| self.results.has_changes(id));
        self.to_check.extend(remote.map(str::to_owned));
    }

    /// The files as they are now, keeping what is known of those that have not changed.
    fn files_after(&self, changes: &Changes) -> Files {
        if changes.paths.contains(&ProjectPath::root()) {
            return self.analyzer.look();
        }
        let outdated = changes.paths.iter().chain(self.watcher.unwatched());
        self.files.without(&Vec::from_iter(outdated.cloned()))
    }

    /// Returns the former snapshot, which takes a while to drop.
    fn reload(&mut self, changes: &Changes) -> Option<Arc<Snapshot<'a>>> {
        self.files = self.files_after(changes);
        let request = &self.settings.request;
        let mut taken = Snapshot::take(self.analyzer, self.files.share(), request);
        let may_lack_outputs = taken.as_ref().map_or(true, |it| {
            self.snapshot
                .as_ref()
                .is_none_or(|former| former.graph.project().layout != it.graph.project().layout)
        });
        if may_lack_outputs && self.build.is_none() {
            taken = self.settle().and_then(|has_written| match has_written {
                true => Snapshot::take(self.analyzer, self.files.share(), request),
                false => taken,
            });
        }
        let snapshot = match taken {
            Ok(snapshot) => Arc::new(snapshot),
            Err(error) => {
                if let Some(build) = &self.build {
                    build.supersede([]);
                }
                if self.broken.as_ref() != Some(&error) {
                    self.ui.broken(&error, &self.files);
                }
                self.broken = Some(error);
                return None;
            }
        };
        let former = self.snapshot.replace(snapshot.clone());
        let difference = snapshot.since(former.as_deref(), &changes.paths);
        let mended = self.broken.take().is_some();
        let mut edited = difference.edited;
        edited.extend(self.with_changed_named_files());
        edited.retain(|id| snapshot.has(id));
        match &self.build {
            Some(build) => build.recheck(difference.rewritten),
            None => edited.extend(difference.rewritten),
        }
        if difference.settings || mended {
            self.to_check.extend(snapshot.ids().map(str::to_owned));
        }
        if !edited.is_empty() || !difference.gone.is_empty() || mended || former.is_none() {
            if let Some(build) = &self.build {
                build.supersede(edited.iter().chain(&difference.gone));
            }
            self.ui.loaded(&Vec::from_iter(snapshot.ids()), &edited);
            for (id, problems) in snapshot.early_errors(&edited) {
                self.ui.early_errors(id, &problems);
            }
            self.results.report_due = true;
            self.edited.extend(edited);
        }
        former
    }

    /// Makes the files without which the project does not load, and removes the outputs that it no longer
    /// declares. Says whether the files may have changed.
    fn settle(&mut self) -> Result<bool> {
        let settled = self
            .builder
            .settled_graph(&self.settings.options, |_| SettlingObserver(self.ui));
        let (_, settling) = settled.inspect_err(|_| {
            // An edit of what a generator reads may mend it.
            drop(load_generators(self.analyzer, self.files.share()));
        })?;
        self.results.add_notices(&settling.notices);
        let has_written = !settling.outcomes.is_empty() || !settling.notices.is_empty();
        if has_written {
            self.files = self.analyzer.look();
        }
        Ok(has_written)
    }

    /// Looks at the files that only plans name, so that they are watched too.
    fn with_changed_named_files(&mut self) -> Vec<String> {
        let mut changed = Vec::new();
        for (id, paths) in self.results.named_paths() {
            let probed = named_files(&self.files, paths)
                .into_iter()
                .map(|file| (self.files.probe(&file), file));
            let digest = Digest::of_value(&Vec::from_iter(probed));
            if self
                .named
                .insert(id.clone(), digest)
                .is_some_and(|earlier| earlier != digest)
            {
                changed.push(id.clone());
            }
        }
        changed
    }

    /// `None` while the project is broken, a build runs, or we are about to quit.
    fn snapshot_if_idle(&self) -> Option<Arc<Snapshot<'a>>> {
        if self.build.is_some() || self.broken.is_some() || self.analyzer.cancel.is_requested() {
            return None;
        }
        self.snapshot.clone()
    }

    /// Refreshes go first, then edits, then checks.
    fn start_next<'s>(&mut self, scope: &'s Scope<'s, 'a>) {
        if self.refresh.is_empty() && self.edited.is_empty() && self.to_check.is_empty() {
            return;
        }
        let Some(snapshot) = self.snapshot_if_idle() else {
            return;
        };
        let mut nodes = snapshot.with_needs(&take(&mut self.refresh));
        let refresh = !nodes.is_empty();
        if nodes.is_empty() {
            nodes = snapshot.affected(&take(&mut self.edited));
        }
        let follows_edit = !refresh && !nodes.is_empty();
        if nodes.is_empty() {
            nodes = snapshot.affected(&take(&mut self.to_check));
        }
        if nodes.is_empty() {
            return;
        }
        for &node in &nodes {
            let id = snapshot.graph.id(node);
            if refresh {
                // A refresh leaves out what depends on it, so a check follows.
                self.to_check.insert(id.to_owned());
            } else {
                self.to_check.remove(id);
            }
        }
        let given = &self.settings.options;
        let options = Options {
            refresh,
            is_watching: true,
            timeout: given.timeout,
            mode: given.mode,
            jobs: given.jobs,
            quick_after: given.quick_after.filter(|_| follows_edit),
            ..Options::default()
        };
        let request = BuildRequest {
            snapshot,
            nodes,
            options,
        };
        self.build = Some(BackgroundBuild::start(
            scope,
            self.builder,
            request,
            self.ui,
        ));
    }

    fn finish_build(&mut self, result: BuildResult) -> Result<Changes> {
        self.history = result.history;
        // The events of the build's last moments may be on their way, and must not pass for edits
        // later.
        let mut changes = self.watcher.collect(None, &self.files)?;
        if self.build.as_ref().is_some_and(BackgroundBuild::has_worked)
            && let Some(snapshot) = &self.snapshot
        {
            changes.paths.extend(snapshot.written.iter().cloned());
        }
        if !changes.paths.is_empty() {
            self.reload(&changes);
            changes = self.watcher.follow(&self.files)?;
        }
        let Some(build) = self.build.take() else {
            return Ok(changes);
        };
        match result.report {
            Ok(report) => {
                self.to_check.extend(build.unfinished(&report));
                self.previews.note(&report);
                self.results.record(report);
                if self.results.named_paths().next().is_some() {
                    let changed = self.with_changed_named_files();
                    self.to_check.extend(changed);
                    changes
                        .paths
                        .extend(self.watcher.follow(&self.files)?.paths);
                }
            }
            Err(_) if self.analyzer.cancel.is_requested() => {}
            Err(error) => {
                self.ui.broken(&error, &self.files);
                self.broken = Some(error);
            }
        }
        Ok(changes)
    }
}
