//! Brings a task's outputs up to date: from the cache, or by its command.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::aside::Aside;
use super::habits::Habits;
use super::jobs::{Jobs, out_of_date, up_to_date};
use super::outputs::{Outputs, digest_of, mode_of, narrowed};
use super::unfinished::Unfinished;
use crate::analysis::{Graph, Job, Node};
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Files, Key, Lock, Probe, Stamp, Tree, glob_without, is_glob, make_dir};
use crate::graph::NodeId;
use crate::plan::{BODY_VERSION, Stop, body_key};
use crate::process::{run_command_holding, wait_for_lock};
use crate::project::{Task, is_engines_own};
use crate::run::finished::Finished;
use crate::run::outcome::Verdict;
use crate::secrets::Mask;

const VERSION: u32 = 5;

/// What a run of a task gave.
#[derive(Serialize, Deserialize)]
pub struct TaskResult {
    /// With their digests and modes.
    pub files: BTreeMap<ProjectPath, (Digest, u32)>,
    /// The files that must be as it left them, since tfgraph cannot restore them. Those are its links, and the files
    /// under its globs that were there before: they may be a person's, or up to date by the task's own reckoning.
    pub found: BTreeMap<ProjectPath, Digest>,
    /// Masked.
    pub printed: String,
}

fn key_of(graph: &Graph, job: &Job) -> Key {
    graph.hash().key("task", &(VERSION, &job.parts))
}

impl TaskResult {
    /// An entry that names any other file than the task's own outputs is a miss. So is any while a run has not ended.
    pub fn cached(graph: &Graph, task: &Task, job: &Job) -> Option<TaskResult> {
        if Unfinished::of(graph.workdir(), &task.id)
            .files_before()
            .is_some()
        {
            return None;
        }
        let is_sound = |it: &TaskResult| {
            let is_own =
                |path: &ProjectPath| *path == ProjectPath::new(path.as_str()) && task.writes(path);
            it.files.keys().all(is_own)
                && task.exact_outputs().all(|path| it.files.contains_key(path))
        };
        graph.cache().get_if(&key_of(graph, job), VERSION, is_sound)
    }

    pub fn can_be_restored(&self, files: &Files) -> bool {
        self.found
            .iter()
            .all(|(path, left)| digest_of(files, path) == Some(*left))
    }

    /// Its files that the project lacks or has otherwise, and the earlier outputs that it lacks.
    pub fn differences(
        &self,
        task: &Task,
        files: &Files,
        outputs: &Outputs,
    ) -> (Vec<&ProjectPath>, Vec<ProjectPath>) {
        let is_right = |path: &ProjectPath, wanted: Digest, mode: u32| {
            files.probe(path)
                == Probe::File {
                    digest: wanted,
                    executable: mode & 0o100 != 0,
                }
        };
        let wrong = self
            .files
            .iter()
            .filter(|(path, (digest, mode))| !is_right(path, *digest, *mode));
        let mut surplus = outputs.under_globs_of(task);
        surplus.retain(|path| !self.files.contains_key(path) && !self.found.contains_key(path));
        (wrong.map(|(path, _)| path).collect(), surplus)
    }
}

impl Jobs<'_> {
    /// `None` if the task has to run.
    pub fn reuse_task(&self, node: NodeId, task: &Task) -> Result<Option<Finished>, Stop> {
        let graph = self.graph;
        let newer = self.newer_files(node);
        let current = newer
            .as_ref()
            .map(|files| Job::of_task(&graph.loaded, files, task));
        let job = current.as_ref().unwrap_or(graph.job(node));
        Stop::on_errors(&job.error)?;
        let restored = self.restore(node, task, job, newer.as_ref().unwrap_or(&graph.files))?;
        if restored.is_none() && !self.writes_files() {
            return Ok(Some(out_of_date(self.reasons(node, job))));
        }
        Ok(restored)
    }

    fn reasons(&self, node: NodeId, job: &Job) -> Vec<String> {
        match self
            .history
            .differences(self.graph, node, job.parts.clone())
        {
            _ if self.runs_again => vec!["a fresh run was asked for".into()],
            Some(reasons) if !reasons.is_empty() => reasons,
            _ => vec!["no earlier result".into()],
        }
    }

    /// `None` unless the cache has all the task's outputs.
    fn restore(
        &self,
        node: NodeId,
        task: &Task,
        job: &Job,
        files: &Files,
    ) -> Result<Option<Finished>> {
        if self.runs_again {
            return Ok(None);
        }
        // The first change during a run may be a person's.
        if let Some((changed, failure)) =
            self.runs
                .waits(&task.id, &job.parts, if self.is_watching { 2 } else { 1 })
        {
            failure.map_or(Ok(()), |error| Err(error.at(task.place.clone())))?;
            return Ok(Some(Finished {
                notes: vec![restless_note(&changed)],
                ..up_to_date()
            }));
        }
        let Some(known) = TaskResult::cached(self.graph, task, job) else {
            return Ok(None);
        };
        let (wrong, surplus) = known.differences(task, files, self.outputs);
        // Only the command knows whether it would leave or remove a file that its result does not account for.
        let is_accounted_for = |path: &ProjectPath| {
            known.files.contains_key(path)
                || known.found.contains_key(path)
                || self
                    .outputs
                    .is_as_written(path, &path.absolute(files.root()))
        };
        if !known.can_be_restored(files)
            || !self.present_outputs(task)?.keys().all(is_accounted_for)
        {
            return Ok(None);
        }
        if !self.writes_files() {
            let to_restore = wrong.iter().map(|path| format!("{path} is to be restored"));
            let reasons = Vec::from_iter(
                to_restore.chain(
                    surplus
                        .iter()
                        .map(|path| format!("{path} is to be removed")),
                ),
            );
            return Ok(Some(if reasons.is_empty() {
                up_to_date()
            } else {
                out_of_date(reasons)
            }));
        }
        let mut finished = up_to_date();
        for path in wrong {
            let (digest, mode) = known.files[path];
            let Some(bytes) = self
                .graph
                .cache()
                .get::<Vec<u8>>(&body_key(&self.graph.loaded, digest), BODY_VERSION)
            else {
                return Ok(None);
            };
            finished
                .notes
                .extend(self.outputs.write(path, &bytes, mode)?);
            finished.reasons.push(format!("restored {path}"));
        }
        finished.reasons.extend(
            surplus
                .iter()
                .filter_map(|path| self.outputs.withdraw_surplus(path)),
        );
        known
            .files
            .iter()
            .for_each(|(path, (digest, _))| self.outputs.note(path, *digest));
        self.history
            .record(self.graph, node, key_of(self.graph, job), || {
                job.parts.clone()
            });
        if !finished.reasons.is_empty() {
            finished.verdict = Verdict::Built;
        }
        Ok(Some(finished))
    }

    pub fn run_task(&self, node: NodeId, task: &Task) -> Result<Finished, Stop> {
        let graph = self.graph;
        let name = Aside::name_of(&task.id);
        let waiting = || {
            self.narrator
                .line(&task.id, "waiting for another tfgraph that runs it")
        };
        let lock = wait_for_lock(graph.workdir(), &name, waiting, graph.cancel())?;
        let aside = Aside::named(graph.workdir(), graph.root(), &name);
        aside.put_all_back()?;
        let habits = Habits::of(graph, task);
        let mut notes = Vec::new();
        let mut finished = self.run_once(node, task, &aside, &lock, &habits)?;
        if let Some(touched) = habits.unexplained() {
            notes.append(&mut finished.notes);
            notes.push(format!(
                "{touched} was written while it ran, so it ran again"
            ));
            finished = self.run_once(node, task, &aside, &lock, &habits)?;
        }
        finished.notes.splice(..0, notes);
        Ok(finished)
    }

    fn run_once(
        &self,
        node: NodeId,
        task: &Task,
        aside: &Aside,
        lock: &Lock,
        habits: &Habits,
    ) -> Result<Finished, Stop> {
        let graph = self.graph;
        let before = graph.files.fresh();
        let job = Job::of_task(&graph.loaded, &before, task);
        Stop::on_errors(&job.error)?;
        if let Some(finished) = self.restore(node, task, &job, &before)? {
            return Ok(finished);
        }

        let mut finished = Finished::new(Verdict::Built, self.reasons(node, &job));
        let unfinished = Unfinished::of(graph.workdir(), &task.id);
        finished
            .notes
            .extend(self.clear_after_kill(task, &unfinished)?);
        unfinished.begin(&self.present_outputs(task)?.into_keys().collect())?;
        let ran = self.run_with_outputs_aside(node, task, aside, lock, &mut finished.notes);
        unfinished.end()?;
        let changed = self.runs.note(
            &task.id,
            &job.parts,
            Job::of_task(&graph.loaded, &graph.files.fresh(), task).parts,
        );
        let result = ran.map_err(|error| {
            self.runs.note_failure(&task.id, &error);
            error.at(task.place.clone())
        })?;
        let key = key_of(graph, &job);
        if !changed.is_empty() {
            finished.notes.push(restless_note(&changed));
        } else if !habits.explain_all_writes(&job, &before) {
            return Ok(finished);
        } else if result.found.is_empty() {
            graph.cache().put(&key, VERSION, &result);
        } else {
            graph.cache().put_local(&key, VERSION, &result);
        }
        self.history.record(graph, node, key, || job.parts.clone());
        Ok(finished)
    }

    /// Takes away what a run that was killed has added, and says where that is now.
    fn clear_after_kill(&self, task: &Task, unfinished: &Unfinished) -> Result<Vec<String>> {
        let Some(before) = unfinished.files_before() else {
            return Ok(Vec::new());
        };
        let added = self
            .present_outputs(task)?
            .into_keys()
            .filter(|path| !before.contains(path));
        let keep = |path: ProjectPath| {
            let place = self
                .outputs
                .keep(&path, &path.absolute(self.graph.root()))?;
            Ok(format!(
                "{path} may be from a run that was killed, and is now {place}"
            ))
        };
        added.map(keep).collect()
    }

    fn run_with_outputs_aside(
        &self,
        node: NodeId,
        task: &Task,
        aside: &Aside,
        lock: &Lock,
        notes: &mut Vec<String>,
    ) -> Result<TaskResult> {
        let root = self.graph.root();
        let mut others = BTreeMap::new();
        let scratch = self.graph.workdir().scratch();
        let copies = make_dir(&scratch)
            .and_then(|()| tempfile::tempdir_in(&scratch))
            .context(|| "cannot create a scratch directory")?;
        let mut attempt = || {
            let earlier = task
                .exact_outputs()
                .cloned()
                .chain(self.outputs.under_globs_of(task));
            for path in earlier.filter(|path| {
                path.absolute(root)
                    .symlink_metadata()
                    .is_ok_and(|it| !it.is_dir())
            }) {
                aside.take(&path)?;
            }
            for dir in task
                .exact_outputs()
                .map(ProjectPath::parent)
                .chain(task.output_dirs())
            {
                fs::create_dir_all(dir.absolute(root))
                    .context(|| format!("cannot create {dir}"))?;
            }
            others = self.present_outputs(task)?;
            for path in others.keys() {
                let copy = copies.path().join(path.as_str());
                copy.parent()
                    .map(make_dir)
                    .transpose()
                    .and_then(|_| fs::copy(path.absolute(root), &copy))
                    .context(|| format!("cannot copy {path}"))?;
            }
            let printed = self
                .execute(node, task, lock)
                .and_then(|printed| self.check_outputs(task).map(|()| printed));
            let mut written = self.present_outputs(task)?;
            for path in others
                .keys()
                .filter(|path| written.get(*path) != others.get(*path))
            {
                notes.extend(
                    self.outputs
                        .keep_replaced(path, &copies.path().join(path.as_str()))?,
                );
            }
            written.retain(|path, stamp| others.get(path) != Some(stamp));
            if printed.is_err() {
                for path in written.keys().filter(|path| !others.contains_key(*path)) {
                    self.drop_output(task, path, &path.absolute(root))?;
                }
            }
            Ok((printed?, written))
        };
        let (printed, written) =
            attempt().or_else(|error: Diagnostic| aside.put_all_back().and(Err(error)))?;
        let disk = self.graph.files.fresh();
        let mut files = BTreeMap::new();
        let with_digest = |path: &ProjectPath| Some((path.clone(), digest_of(&disk, path)?));
        let mut found = BTreeMap::from_iter(others.keys().filter_map(with_digest));
        for path in written.keys() {
            // The task may only have reformatted it.
            if !others.contains_key(path) || self.outputs.is_ignored(path) {
                found.remove(path);
                files.insert(path.clone(), self.take_in(path, aside, notes)?);
            }
            if path.absolute(root).is_symlink() {
                found.extend(with_digest(path));
            }
        }
        for path in aside
            .paths()
            .iter()
            .filter(|path| !written.contains_key(*path))
        {
            if self.outputs.is_as_written(path, &aside.place(path)) {
                let fate = self.drop_output(task, path, &aside.place(path))?;
                notes.push(format!("it did not write {path} again; that {fate}"));
                self.outputs.remove_empty_dirs_above(path);
            } else {
                aside.put_back(path)?;
                found.extend(digest_of(&disk.renewed(), path).map(|digest| (path.clone(), digest)));
                notes.push(format!(
                    "it did not write {path} again; that stays, since it has been edited"
                ));
            }
            self.outputs.forget(path);
        }
        aside.discard()?;
        Ok(TaskResult {
            files,
            found,
            printed,
        })
    }

    /// Under a glob, a person may have saved it during a run. Says what became of it.
    fn drop_output(&self, task: &Task, path: &ProjectPath, file: &Path) -> Result<String> {
        if task.outputs.contains(path) || self.outputs.is_ignored(path) {
            let _ = fs::remove_file(file);
            return Ok("is removed".into());
        }
        Ok(format!("is now {}", self.outputs.keep(path, file)?))
    }

    /// Puts a new output into the cache and the record, and gives its digest and the mode that it was
    /// made with.
    fn take_in(
        &self,
        path: &ProjectPath,
        aside: &Aside,
        notes: &mut Vec<String>,
    ) -> Result<(Digest, u32)> {
        let graph = self.graph;
        let file = path.absolute(graph.root());
        let bytes = fs::read(&file).context(|| format!("cannot read {path}"))?;
        let (digest, mode) = (Digest::of(&bytes), mode_of(&file).unwrap_or_default());
        let allowed = narrowed(mode, mode_of(&aside.place(path)));
        if allowed != mode {
            fs::set_permissions(&file, fs::Permissions::from_mode(allowed))
                .context(|| format!("cannot keep the mode of {path}"))?;
        }
        notes.extend(
            self.outputs
                .keep_unless_known(path, &aside.place(path), digest)?,
        );
        graph
            .cache()
            .put(&body_key(&graph.loaded, digest), BODY_VERSION, &bytes);
        self.outputs.note(path, digest);
        Ok((digest, mode))
    }

    fn present_outputs(&self, task: &Task) -> Result<BTreeMap<ProjectPath, Stamp>> {
        let (disk, root) = (self.graph.files.fresh(), ProjectPath::root());
        let mut paths = BTreeSet::from_iter(task.exact_outputs().cloned());
        for glob in task.outputs.iter().filter(|path| is_glob(path.as_str())) {
            let found = glob_without(&disk, &root, glob.as_str(), &is_engines_own)?;
            paths.extend(found.into_iter().filter(|path| task.writes(path)));
        }
        // Each would take the other's file for an earlier output of its own, and remove it.
        for path in &paths {
            let mut ids = self
                .graph
                .loaded
                .generated
                .claimants(path)
                .map(|node| self.graph.id(node));
            if let Some(other) = ids.find(|id| *id != task.id) {
                let message = format!(
                    "{path} matches the outputs of both `{}` and `{other}`",
                    task.id
                );
                return Err(Diagnostic::new(message).hint(
                    "give each a directory of its own, or a glob that matches only its files",
                ));
            }
        }
        let stamped = |path: ProjectPath| {
            let found = path
                .absolute(self.graph.root())
                .metadata()
                .ok()
                .filter(fs::Metadata::is_file)?;
            Some((path, Stamp::of(&found)))
        };
        Ok(paths.into_iter().filter_map(stamped).collect())
    }

    fn check_outputs(&self, task: &Task) -> Result<()> {
        let disk = self.graph.files.fresh();
        let Some(path) = task
            .exact_outputs()
            .find(|path| digest_of(&disk, path).is_none())
        else {
            return Ok(());
        };
        Err(
            Diagnostic::new(format!("`{}` did not write the file {path}", task.id)).hint(
                "its command runs from the project's root; a directory in `outputs` ends with `/`",
            ),
        )
    }

    /// Gives what it printed. The command keeps the lock, should it outlive tfgraph.
    fn execute(&self, node: NodeId, task: &Task, lock: &Lock) -> Result<String> {
        self.narrator.step(&task.id, "run");
        let env = Vec::from_iter(task.environment.clone());
        let ran = run_command_holding(
            Some(lock),
            &task.command,
            self.graph.root(),
            &env,
            &self.graph.workdir().scratch(),
            self.graph.cancel(),
        )?;
        let printed = self.secrets_in_reach(node).text(&ran.printed());
        if !ran.success {
            return Err(
                Diagnostic::new(format!("`{}` failed ({})", task.id, ran.status)).detail(printed),
            );
        }
        for line in printed.lines() {
            self.narrator.line(&task.id, line);
        }
        Ok(printed)
    }

    /// A task inherits the variables from which any unit takes its `credentials`, and reads what templates have written.
    fn secrets_in_reach(&self, node: NodeId) -> Mask {
        let mask = self.known.binder.launcher.ambient_secrets().clone();
        let units = self.graph.project().units.iter();
        let credentials = units.flat_map(|unit| unit.settings.credentials.values());
        mask.add_all(BTreeSet::from_iter(
            credentials.map(|secret| secret.expose()),
        ));

        for maker in self.graph.with_generators_needed([node].into()) {
            mask.absorb(&self.graph.job(maker).mask);
            if let Node::Task(other) = self.graph.node(maker) {
                mask.add_all(other.secrets());
            } else {
                mask.add_all(
                    self.known
                        .upstreams_of(maker)
                        .all()
                        .flat_map(|outputs| outputs.secrets()),
                );
            }
        }
        mask
    }
}

fn restless_note(changed: &[String]) -> String {
    format!(
        "{} changed while it ran, so its outputs may be behind and are not cached; save it once more, or if the task writes it, add it to `outputs`, or to `files` with a `!`",
        changed.join(", ")
    )
}
