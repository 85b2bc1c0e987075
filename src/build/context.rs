//! What the steps of one run may use: the graph, the options, and the services that they share.
//! Nothing here orders nodes or knows how any has ended.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use crossbeam::channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;

use super::credentials::{Credentials, Variables, secrets_in_environment};
use super::memory::{History, StateLocation, StateMemory};
use super::moves::{Moved, MovedUnits};
use super::states::EarlyStates;
use super::{Builder, Mode, Observer, Options, wait_for_lock};
use crate::analysis::Graph;
use crate::base::{Context, Diagnostic, Once, Result};
use crate::cache::Cache;
use crate::engine::Engine;
use crate::files::{Digest, HashKey, Kind, Lock, Tree, Workdir, write_atomic};
use crate::graph::NodeId;
use crate::lang::meets_constraint;
use crate::process::Cancel;
use crate::project::UnitSpec;
use crate::secrets::Mask;
use crate::select::Selection;
use crate::state::{Address, State, Status};

pub struct RunContext<'a> {
    pub builder: &'a Builder<'a>,
    pub graph: &'a Graph<'a>,
    pub options: &'a Options,
    pub observer: &'a dyn Observer,
    pub selection: Selection,
    /// What `moved` blocks have done or will do. It is set before any node starts.
    pub moves: MovedUnits,
    /// In a run on the past: the units whose present code is applied, and reads no removed unit.
    pub settled: BTreeSet<NodeId>,
    pub gone: OnceLock<Vec<GoneUnit>>,
    pub history: History,
    pub memory: StateMemory,
    pub early_states: EarlyStates,
    /// The states that no unit owns, as this run first saw them.
    pub external_statuses: Once<Address, Result<Status>>,
    pub external_states: Once<Address, Result<Arc<State>>>,
    /// Every secret that a unit of this run has met.
    pub secrets: Mask,
    credentials: Credentials,
    ambient_secrets: OnceLock<Mask>,
    engines_used: Mutex<BTreeSet<String>>,
    /// Holds one token for each engine that runs.
    slots: (Sender<()>, Receiver<()>),
    has_applied: AtomicBool,
    first_failure: OnceLock<String>,
    warnings: Mutex<Vec<Diagnostic>>,
}

impl<'a> RunContext<'a> {
    pub fn new(
        builder: &'a Builder,
        graph: &'a Graph,
        options: &'a Options,
        observer: &'a dyn Observer,
    ) -> RunContext<'a> {
        builder.engines.reset();
        let workdir = &builder.analyzer.workdir;
        let (history, memory) =
            rayon::join(|| History::open(workdir), || StateMemory::open(workdir));
        RunContext {
            builder,
            graph,
            options,
            observer,
            selection: Selection::default(),
            moves: MovedUnits::new(),
            settled: BTreeSet::new(),
            gone: OnceLock::new(),
            history,
            memory,
            early_states: EarlyStates::default(),
            external_statuses: Once::default(),
            external_states: Once::default(),
            secrets: Mask::default(),
            credentials: Credentials::default(),
            ambient_secrets: OnceLock::new(),
            engines_used: Mutex::default(),
            slots: bounded(options.jobs.max(1)),
            has_applied: AtomicBool::new(false),
            first_failure: OnceLock::new(),
            warnings: Mutex::default(),
        }
    }

    pub fn root(&self) -> &'a Path {
        self.graph.files.root()
    }

    pub fn workdir(&self) -> &'a Workdir {
        &self.builder.analyzer.workdir
    }

    pub fn hash(&self) -> &'a HashKey {
        &self.builder.analyzer.hash
    }

    pub fn cache(&self) -> &'a Cache {
        &self.graph.loaded.cache
    }

    pub fn cancel(&self) -> &'a Cancel {
        &self.builder.analyzer.cancel
    }

    pub fn scratch(&self) -> PathBuf {
        self.workdir().path().join("scratch")
    }

    /// A closed stdout interrupts no apply that runs, and lets no other start.
    pub fn is_stopping(&self) -> bool {
        let is_unwatched = self.options.mode.changes_states() && self.observer.has_left();
        self.cancel().is_requested() || self.observer.is_superseded() || is_unwatched
    }

    pub fn note_failure(&self, id: &str) {
        self.first_failure.get_or_init(|| id.to_owned());
    }

    /// `None` while more work may start.
    pub fn reason_not_to_start(&self) -> Option<String> {
        if self.is_stopping() {
            return Some("interrupted".into());
        }
        let failed = self
            .first_failure
            .get()
            .filter(|_| self.options.fail_fast)?;
        Some(format!("not started, since {failed} failed"))
    }

    /// Adds a warning about the whole run, once.
    pub fn warn(&self, warning: Diagnostic) {
        let mut warnings = self.warnings.lock();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn take_warnings(&self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings.lock())
    }

    /// Whether this node's plan is one to destroy.
    pub fn destroys(&self, node: NodeId) -> bool {
        let mode = self.options.mode;
        let has_plans = mode.plans() || mode == Mode::Explain;
        let is_asked_for = self.options.destroys_all() && self.selection.nodes.contains(&node);
        has_plans
            && self.graph.is_unit(node)
            && (is_asked_for || self.graph.unit(node).settings.destroy)
    }

    pub fn engine_of(&self, spec: &UnitSpec) -> Result<Arc<Engine>> {
        let program = self.graph.loaded.engine(spec).program;
        let env: Variables = spec.settings.environment.clone().into_iter().collect();
        let home = spec.home.absolute(self.root());
        // A removed unit's directory is gone.
        let is_there = !self.graph.loaded.past && self.graph.files.kind(&spec.home) == Kind::Dir;
        let nearest = home.ancestors().find(|it| is_there || it.is_dir());
        let dir = nearest.unwrap_or(&home);
        let listed = self.graph.files.list(&spec.home)?;
        let engine = self.builder.engines.find(&program, dir, &listed, &env)?;
        let name = format!("{} {}", engine.flavor.program(), engine.version);
        if let Some((constraint, place)) = &spec.settings.engine_versions
            && !meets_constraint(&engine.version, constraint)
                .map_err(|error| error.at(place.clone()))?
        {
            let error =
                Diagnostic::new(format!("{name} does not meet `{constraint}`")).at(place.clone());
            return Err(error.hint("choose another engine with `--engine`"));
        }
        self.engines_used.lock().insert(name);
        Ok(engine)
    }

    /// Such as `tofu 1.11.5`.
    pub fn engines_used(&self) -> Vec<String> {
        self.engines_used.lock().iter().cloned().collect()
    }

    /// Makes an engine call once fewer than `-j` are under way.
    pub fn in_slot<T>(&self, call: impl FnOnce() -> T) -> T {
        let _ = self.slots.0.send(());
        let result = call();
        let _ = self.slots.1.recv();
        result
    }

    /// The variables for a unit's engine and hooks. Their secrets join `mask`.
    pub fn environment(&self, spec: &UnitSpec, mask: &Mask) -> Result<Variables> {
        self.credentials.environment(self, spec, mask)
    }

    /// The secrets in tfgraph's own environment, which any child may print.
    pub fn ambient_secrets(&self) -> &Mask {
        self.ambient_secrets
            .get_or_init(|| secrets_in_environment(self.graph))
    }

    /// An apply may have changed any file or state that was read before it.
    pub fn note_apply(&self) {
        self.has_applied.store(true, SeqCst);
        self.external_statuses.clear();
        self.external_states.clear();
    }

    pub fn has_applied(&self) -> bool {
        self.has_applied.load(SeqCst)
    }
}

/// A unit that the project no longer has.
pub struct GoneUnit {
    pub id: String,
    pub location: StateLocation,
    /// The ids of the units that it needed.
    pub reads: BTreeSet<String>,
}

/// One unit in a run, with the secrets and notes that its steps collect for its outcome.
pub struct UnitContext<'a> {
    pub run: &'a RunContext<'a>,
    pub node: NodeId,
    pub spec: &'a UnitSpec,
    /// Stops this unit alone.
    pub cancel: Cancel,
    pub mask: Mask,
    notes: Mutex<Vec<String>>,
}

/// Held while an engine works on a unit. The engine inherits it, so it outlives a killed tfgraph.
pub struct UnitLock {
    pub lock: Lock,
    /// Another process had it, and may have changed the unit's state.
    pub was_contended: bool,
}

impl<'a> UnitContext<'a> {
    pub fn new(run: &'a RunContext<'a>, node: NodeId) -> UnitContext<'a> {
        UnitContext {
            run,
            node,
            spec: run.graph.unit(node),
            cancel: run.cancel().child(),
            mask: Mask::default(),
            notes: Mutex::default(),
        }
    }

    pub fn id(&self) -> &'a str {
        self.spec.id.as_str()
    }

    pub fn is_doomed(&self) -> bool {
        self.run.destroys(self.node)
    }

    /// An error where a `moved` block that concerns it cannot be carried out.
    pub fn moved(&self) -> Result<Option<&'a Moved>> {
        let moved = self.run.moves.get(&self.node);
        moved
            .map(|it| it.as_ref().map_err(Clone::clone))
            .transpose()
    }

    /// Its state as `moved` blocks will leave it, while they are only previewed.
    pub fn stand_in(&self) -> Option<&'a Arc<State>> {
        self.moved().ok()??.stand_in.as_ref()
    }

    fn is_asked_for(&self) -> bool {
        !self.run.selection.needed.contains(&self.node)
    }

    /// Whether its plan leaves out all but what `--target` names.
    pub fn is_targeted(&self) -> bool {
        !self.run.options.target.is_empty() && self.is_asked_for()
    }

    /// The arguments that say what its plan is for, beyond following the code.
    pub fn goal(&self) -> Vec<String> {
        let options = self.run.options;
        let mut args = Vec::new();
        if self.is_doomed() {
            args.push("-destroy".to_owned());
        } else if self.is_asked_for() {
            args.extend(options.replace.iter().map(|it| format!("-replace={it}")));
        }
        if self.is_targeted() {
            args.extend(options.target.iter().map(|it| format!("-target={it}")));
        }
        args
    }

    pub fn note(&self, note: impl Into<String>) {
        let note = note.into();
        let mut notes = self.notes.lock();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.notes.lock())
    }

    /// Holds its logs, mirrors and data directories.
    pub fn private_dir(&self) -> PathBuf {
        units_dir(self.run.workdir()).join(slug(self.id()))
    }

    pub fn write_private(&self, name: &str, text: &str) -> Result<PrivateFile> {
        PrivateFile::write(self.private_dir().join(name), text.as_bytes())
    }

    pub fn lock(&self) -> Result<UnitLock> {
        let mut was_contended = false;
        let waiting = || {
            was_contended = true;
            let words = "waiting for an engine that is still running";
            self.run.observer.line(self.id(), words);
        };
        let name = unit_lock_name(&slug(self.id()));
        let lock = wait_for_lock(self.run.workdir(), &name, waiting, &self.cancel)?;
        Ok(UnitLock {
            lock,
            was_contended,
        })
    }
}

pub fn units_dir(workdir: &Workdir) -> PathBuf {
    workdir.path().join("units")
}

pub fn unit_lock_name(slug: &str) -> String {
    format!("unit {slug}")
}

/// A file name for a unit's id, which no other id has.
pub fn slug(id: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_@".contains(c);
    let safe = id.chars().map(|c| if is_safe(c) { c } else { '_' });
    let name: String = safe.take(60).collect();
    format!("{name}-{}", &Digest::of(id.as_bytes()).short()[..8])
}

/// A file with secrets, which is on the disk only while a child may need it.
pub struct PrivateFile(PathBuf);

impl PrivateFile {
    pub fn write(path: PathBuf, bytes: &[u8]) -> Result<PrivateFile> {
        write_atomic(&path, bytes, 0o600).context(|| format!("cannot write {}", path.display()))?;
        Ok(PrivateFile(path))
    }

    /// For a file that is about to be written.
    pub fn at(path: PathBuf) -> PrivateFile {
        PrivateFile(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for PrivateFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
