//! Tasks and declared templates: the nodes that write files into the project.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::finished::Finished;
use super::outcome::Verdict;
use crate::analysis::{Graph, Job, Part};
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Files, Key, Probe, remove_all, write_atomic};
use crate::graph::NodeId;
use crate::plan::{BODY_VERSION, History, KnownOutputs, Narrator, Stop, body_key};
use crate::process::{run_command, wait_for_lock};
use crate::project::{Task, Template};
use crate::secrets::Mask;

const VERSION: u32 = 2;

/// Each output's digest and mode, in the task's order. An entry names no path, so it can write
/// nowhere else.
type Outputs = Vec<(Digest, u32)>;

pub struct Jobs<'a> {
    pub known: &'a KnownOutputs<'a>,
    pub graph: &'a Graph<'a>,
    pub history: &'a History,
    pub narrator: &'a dyn Narrator,
    /// Otherwise it only says what is wrong with a node.
    pub writes_files: bool,
    /// No earlier result of a task serves.
    pub runs_again: bool,
}

impl Jobs<'_> {
    /// A new view, if something that the node reads may have been written in this run.
    fn newer_files(&self, node: NodeId) -> Option<Files> {
        let may_differ =
            self.graph.reads_generated_files(node) || self.known.binder.states.has_written();
        may_differ.then(|| self.graph.files.fresh())
    }

    fn write_output(&self, path: &ProjectPath, bytes: &[u8], mode: u32) -> Result<()> {
        write_atomic(&path.absolute(self.graph.root()), bytes, mode)
            .context(|| format!("cannot write {path}"))
    }

    pub fn write_template(&self, node: NodeId, template: &Template) -> Result<Finished, Stop> {
        let graph = self.graph;
        let newer = self.newer_files(node);
        let files = newer.as_ref().unwrap_or(&graph.files);
        let upstreams = self.known.upstreams_of(node);
        let needs_binding = newer.is_some() || !graph.edges(node).is_empty();
        let bound =
            needs_binding.then(|| Job::of_template(&graph.loaded, files, template, &upstreams));
        let job = bound.as_ref().unwrap_or(graph.job(node));
        Stop::on_errors(&job.error)?;
        let unsettled = upstreams.unsettled(&job.uses);
        let Some((rendered, is_new)) = job
            .rendered
            .as_ref()
            .filter(|(it, _)| unsettled.is_empty() && !it.value.waiting)
        else {
            return Err(Stop::Deferred(format!(
                "waits for {} to be applied",
                unsettled.join(", ")
            )));
        };
        if !self.writes_files {
            return Ok(up_to_date());
        }

        let rendered = &rendered.value;
        let output = &template.output;
        let executable = matches!(
            files.probe(&template.source),
            Probe::File {
                executable: true,
                ..
            }
        );
        let is_private = || {
            fs::metadata(output.absolute(self.graph.root()))
                .is_ok_and(|it| it.permissions().mode() & 0o077 == 0)
        };
        let is_right = has_content(files, output, Digest::of(&rendered.text), executable)
            && (!rendered.sensitive || is_private());
        if is_right && !is_new {
            return Ok(up_to_date());
        }
        if is_right {
            return Ok(Finished::new(
                Verdict::Built,
                vec![format!("{output} stays the same")],
            ));
        }
        let allowed = if rendered.sensitive { 0o700 } else { 0o777 };
        self.write_output(output, &rendered.text, file_mode(executable) & allowed)?;
        Ok(Finished::new(
            Verdict::Built,
            vec![format!("wrote {output}")],
        ))
    }

    fn task_key(&self, job: &Job) -> Key {
        self.graph.hash().key("task", &job.parts)
    }

    /// `None` if the task has to run.
    pub fn reuse_task(&self, node: NodeId, task: &Task) -> Result<Option<Finished>, Stop> {
        let graph = self.graph;
        let newer = self.newer_files(node);
        let current = newer
            .as_ref()
            .map(|files| Job::of_task(&graph.loaded, files, task));
        let job = current.as_ref().unwrap_or(graph.job(node));
        Stop::on_errors(&job.error)?;
        if !self.writes_files {
            return Ok(Some(up_to_date()));
        }
        Ok(self.restore(task, job, newer.as_ref().unwrap_or(&graph.files))?)
    }

    /// `None` unless the cache has all the task's outputs.
    fn restore(&self, task: &Task, job: &Job, files: &Files) -> Result<Option<Finished>> {
        if self.runs_again {
            return Ok(None);
        }
        let key = self.task_key(job);
        let known = self.graph.cache().get::<Outputs>(&key, VERSION);
        let Some(known) = known.filter(|known| known.len() == task.outputs.len()) else {
            return Ok(None);
        };
        let mut restored = Vec::new();
        for (path, (digest, mode)) in task.outputs.iter().zip(known) {
            if has_content(files, path, digest, mode & 0o100 != 0) {
                continue;
            }
            let Some(bytes) = self
                .graph
                .cache()
                .get::<Vec<u8>>(&body_key(&self.graph.loaded, digest), BODY_VERSION)
            else {
                return Ok(None);
            };
            self.write_output(path, &bytes, mode)?;
            restored.push(format!("restored {path}"));
        }
        self.history
            .record(self.graph, &task.id, key, || job.parts.clone());
        let verdict = if restored.is_empty() {
            Verdict::UpToDate
        } else {
            Verdict::Built
        };
        Ok(Some(Finished::new(verdict, restored)))
    }

    pub fn run_task(&self, task: &Task) -> Result<Finished, Stop> {
        let loaded = &self.graph.loaded;
        let waiting = || {
            self.narrator
                .line(&task.id, "waiting for another tfgraph that runs it")
        };
        let _lock = wait_for_lock(self.graph.workdir(), &task.id, waiting, self.graph.cancel())?;
        let before = self.graph.files.fresh();
        let job = Job::of_task(loaded, &before, task);
        Stop::on_errors(&job.error)?;
        if let Some(finished) = self.restore(task, &job, &before)? {
            return Ok(finished);
        }

        self.execute(task)
            .map_err(|error| error.at(task.place.clone()))?;
        let after = self.graph.files.fresh();
        let mut outputs = Outputs::new();
        for path in &task.outputs {
            let (Ok(found), Ok(bytes)) = (
                path.absolute(self.graph.root()).metadata(),
                fs::read(path.absolute(self.graph.root())),
            ) else {
                return Err(Diagnostic::new(format!(
                    "`{}` did not write the file {path}",
                    task.id
                ))
                .at(task.place.clone())
                .hint(
                    "its command runs from the project's root, and each of its `outputs` is a file",
                )
                .into());
            };
            let digest = Digest::of(&bytes);
            self.graph
                .cache()
                .put(&body_key(loaded, digest), BODY_VERSION, &bytes);
            outputs.push((digest, found.permissions().mode() & 0o777));
        }
        let key = self.task_key(&job);
        if Job::of_task(loaded, &after, task).parts == job.parts {
            self.graph.cache().put(&key, VERSION, &outputs);
        }
        let last_parts = self.history.last_parts(self.graph, &task.id);
        let mut reasons = last_parts
            .map(|last| Part::differences(&last, &job.parts))
            .unwrap_or_default();
        if reasons.is_empty() {
            reasons.push("no earlier result".into());
        }
        self.history
            .record(self.graph, &task.id, key, || job.parts.clone());
        Ok(Finished::new(Verdict::Built, reasons))
    }

    fn execute(&self, task: &Task) -> Result<()> {
        self.narrator.step(&task.id, "run");
        // An old output must not pass for a new one.
        for path in &task.outputs {
            let file = path.absolute(self.graph.root());
            if !file.is_dir() {
                remove_all(&file)
                    .and_then(|()| file.parent().map_or(Ok(()), fs::create_dir_all))
                    .context(|| format!("cannot replace {path}"))?;
            }
        }
        let ran = run_command(
            &task.command,
            self.graph.root(),
            &[],
            &self.graph.workdir().scratch(),
            self.graph.cancel(),
        )?;
        let printed = self.credentials_in_reach().text(&ran.printed());
        if !ran.success {
            return Err(
                Diagnostic::new(format!("`{}` failed ({})", task.id, ran.status)).detail(printed),
            );
        }
        for line in printed.lines() {
            self.narrator.line(&task.id, line);
        }
        Ok(())
    }

    /// A task inherits the variables from which any unit takes its `credentials`.
    fn credentials_in_reach(&self) -> Mask {
        let mask = self.known.binder.launcher.ambient_secrets().clone();
        let units = self.graph.project().units.iter();
        let credentials = units.flat_map(|unit| unit.settings.credentials.values());
        mask.add_all(
            credentials
                .map(|secret| secret.expose())
                .collect::<std::collections::BTreeSet<_>>(),
        );
        mask
    }
}

fn file_mode(executable: bool) -> u32 {
    if executable { 0o755 } else { 0o644 }
}

fn has_content(files: &Files, path: &ProjectPath, wanted: Digest, must_run: bool) -> bool {
    matches!(files.probe(path), Probe::File { digest, executable, .. } if digest == wanted && executable == must_run)
}

fn up_to_date() -> Finished {
    Finished::new(Verdict::UpToDate, Vec::new())
}
