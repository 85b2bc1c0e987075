//! Tasks and declared templates: the nodes that write files into the project.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::context::RunContext;
use super::finished::Finished;
use super::known_outputs::KnownOutputs;
use super::plan::{BODY_VERSION, body_key};
use super::stop::Stop;
use super::{Mode, Verdict, wait_for_lock};
use crate::analysis::{Job, Part, Via};
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Files, Key, Probe, remove_all, write_atomic};
use crate::graph::NodeId;
use crate::process::run_command;
use crate::project::{Task, Template};
use crate::secrets::Mask;

const VERSION: u32 = 1;

/// Each output's digest and run bit, in the task's order. An entry names no path, so it can write
/// nowhere else.
type Outputs = Vec<(Digest, bool)>;

/// A new view, if something that the node reads may have been written in this run.
fn newer_files(run: &RunContext, node: NodeId) -> Option<Files> {
    let reads_generated = run
        .graph
        .edges(node)
        .iter()
        .any(|edge| matches!(edge.via, Via::File(_)));
    (reads_generated || run.has_applied()).then(|| run.graph.files.fresh())
}

fn write_output(run: &RunContext, path: &ProjectPath, bytes: &[u8], mode: u32) -> Result<()> {
    write_atomic(&path.absolute(run.root()), bytes, mode).context(|| format!("cannot write {path}"))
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

pub fn write_template(
    run: &RunContext,
    known: &KnownOutputs,
    node: NodeId,
    template: &Template,
) -> Result<Finished, Stop> {
    let graph = run.graph;
    let newer = newer_files(run, node);
    let files = newer.as_ref().unwrap_or(&graph.files);
    let upstreams = known.upstreams_of(run, node);
    let needs_binding = newer.is_some() || !graph.edges(node).is_empty();
    let bound = needs_binding.then(|| Job::of_template(&graph.loaded, files, template, &upstreams));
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
    if run.options.mode == Mode::Explain {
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
        fs::metadata(output.absolute(run.root()))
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
    write_output(run, output, &rendered.text, file_mode(executable) & allowed)?;
    Ok(Finished::new(
        Verdict::Built,
        vec![format!("wrote {output}")],
    ))
}

fn task_key(run: &RunContext, job: &Job) -> Key {
    run.hash().key("task", &job.parts)
}

/// `None` if the task has to run.
pub fn reuse_task(run: &RunContext, node: NodeId, task: &Task) -> Result<Option<Finished>, Stop> {
    let graph = run.graph;
    let newer = newer_files(run, node);
    let current = newer
        .as_ref()
        .map(|files| Job::of_task(&graph.loaded, files, task));
    let job = current.as_ref().unwrap_or(graph.job(node));
    Stop::on_errors(&job.error)?;
    if run.options.mode == Mode::Explain {
        return Ok(Some(up_to_date()));
    }
    Ok(restore(
        run,
        task,
        job,
        newer.as_ref().unwrap_or(&graph.files),
    )?)
}

/// `None` unless the cache has all the task's outputs.
fn restore(run: &RunContext, task: &Task, job: &Job, files: &Files) -> Result<Option<Finished>> {
    let key = task_key(run, job);
    let known = run.cache().get::<Outputs>(&key, VERSION);
    let Some(known) = known.filter(|known| known.len() == task.outputs.len()) else {
        return Ok(None);
    };
    let mut restored = Vec::new();
    for (path, (digest, executable)) in task.outputs.iter().zip(known) {
        if has_content(files, path, digest, executable) {
            continue;
        }
        let Some(bytes) = run
            .cache()
            .get::<Vec<u8>>(&body_key(&run.graph.loaded, digest), BODY_VERSION)
        else {
            return Ok(None);
        };
        write_output(run, path, &bytes, file_mode(executable))?;
        restored.push(format!("restored {path}"));
    }
    run.history
        .record(run.cache(), run.hash(), &task.id, key, || job.parts.clone());
    let verdict = if restored.is_empty() {
        Verdict::UpToDate
    } else {
        Verdict::Built
    };
    Ok(Some(Finished::new(verdict, restored)))
}

pub fn run_task(run: &RunContext, task: &Task) -> Result<Finished, Stop> {
    let loaded = &run.graph.loaded;
    let waiting = || {
        run.observer
            .line(&task.id, "waiting for another tfgraph that runs it")
    };
    let _lock = wait_for_lock(run.workdir(), &task.id, waiting, run.cancel())?;
    let before = run.graph.files.fresh();
    let job = Job::of_task(loaded, &before, task);
    Stop::on_errors(&job.error)?;
    if let Some(finished) = restore(run, task, &job, &before)? {
        return Ok(finished);
    }

    execute(run, task).map_err(|error| error.at(task.place.clone()))?;
    let after = run.graph.files.fresh();
    let mut outputs = Outputs::new();
    for path in &task.outputs {
        let (Probe::File { executable, .. }, Ok(bytes)) =
            (after.probe(path), fs::read(path.absolute(run.root())))
        else {
            return Err(Diagnostic::new(format!("`{}` did not write the file {path}", task.id))
                .at(task.place.clone())
                .hint("its command runs from the project's root, and each of its `outputs` is a file")
                .into());
        };
        let digest = Digest::of(&bytes);
        run.cache()
            .put(&body_key(loaded, digest), BODY_VERSION, &bytes);
        outputs.push((digest, executable));
    }
    let key = task_key(run, &job);
    if Job::of_task(loaded, &after, task).parts == job.parts {
        run.cache().put(&key, VERSION, &outputs);
    }
    let last_parts = run.history.last_parts(run.cache(), run.hash(), &task.id);
    let mut reasons = last_parts
        .map(|last| Part::differences(&last, &job.parts))
        .unwrap_or_default();
    if reasons.is_empty() {
        reasons.push("no earlier result".into());
    }
    run.history
        .record(run.cache(), run.hash(), &task.id, key, || job.parts.clone());
    Ok(Finished::new(Verdict::Built, reasons))
}

fn execute(run: &RunContext, task: &Task) -> Result<()> {
    run.observer.step(&task.id, "run");
    // An old output must not pass for a new one.
    for path in &task.outputs {
        let file = path.absolute(run.root());
        if !file.is_dir() {
            remove_all(&file)
                .and_then(|()| file.parent().map_or(Ok(()), fs::create_dir_all))
                .context(|| format!("cannot replace {path}"))?;
        }
    }
    let ran = run_command(&task.command, run.root(), &[], &run.scratch(), run.cancel())?;
    let printed = credentials_in_reach(run).text(&ran.printed());
    if !ran.success {
        return Err(
            Diagnostic::new(format!("`{}` failed ({})", task.id, ran.status)).detail(printed),
        );
    }
    for line in printed.lines() {
        run.observer.line(&task.id, line);
    }
    Ok(())
}

/// A task inherits the variables from which any unit takes its `credentials`.
fn credentials_in_reach(run: &RunContext) -> Mask {
    let mask = run.ambient_secrets().clone();
    let units = run.graph.project().units.iter();
    let credentials = units.flat_map(|unit| unit.settings.credentials.values());
    mask.add_all(
        credentials
            .map(|secret| secret.expose())
            .collect::<std::collections::BTreeSet<_>>(),
    );
    mask
}
