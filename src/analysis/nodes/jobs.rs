//! What tasks, hooks and declared templates read.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::analysis::loaded::LoadedProject;
use crate::analysis::summary::{Part, Parts, Upstream, Use};
use crate::analysis::unit::{Reader, is_engines_own};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Files, Kind, Probe, Trace, Traced, Tracker, Tree, glob, unreadable};
use crate::project::{Task, Template};
use crate::template::Rendered;

/// A task or a declared template, analysed.
pub struct Job {
    pub parts: Parts,
    pub uses: Vec<Use>,
    pub generated: BTreeSet<ProjectPath>,
    pub trace: Trace,
    pub error: Option<Diagnostic>,
    /// A template's result, and whether it had to be rendered anew.
    pub rendered: Option<(Arc<Traced<Rendered>>, bool)>,
}

/// The parts of a command's key: its words, the files that they name, and the files of its globs.
pub fn command_files(
    loaded: &LoadedProject,
    tree: &Tracker,
    command: &[String],
    globs: &[ProjectPath],
    outputs: &[ProjectPath],
) -> Result<Parts> {
    let hash = &loaded.analyzer.hash;
    let named = command
        .iter()
        .filter(|word| !word.contains('\0'))
        .map(|word| ProjectPath::new(word));
    let mut paths: Vec<_> = named
        .filter(|path| !path.is_outside() && tree.kind(path) == Kind::File)
        .collect();
    for pattern in globs {
        let pattern = if tree.kind(pattern) == Kind::Dir {
            pattern.join("**")
        } else {
            pattern.clone()
        };
        let found = glob(tree, &ProjectPath::root(), pattern.as_str())?;
        paths.extend(
            found
                .iter()
                .filter(|path| **path == pattern.as_str() || !path.split('/').any(is_engines_own))
                .map(|path| ProjectPath::new(path)),
        );
    }
    let mut parts = Parts::from([(Part::Command, hash.digest(&(command, outputs)))]);
    for path in paths.into_iter().filter(|path| !outputs.contains(path)) {
        let probe = tree.probe(&path);
        // A word may name a program that can be run and not read.
        if probe == Probe::Unreadable
            && command
                .first()
                .is_none_or(|it| ProjectPath::new(it) != path)
        {
            return Err(unreadable(&path));
        }
        parts.insert(Part::File(path), hash.digest(&probe));
    }
    Ok(parts)
}

impl Job {
    pub fn of_task(loaded: &LoadedProject, files: &Files, task: &Task) -> Job {
        let tree = Tracker::new(files, &loaded.analyzer.hash);
        let parts = command_files(loaded, &tree, &task.command, &task.files, &task.outputs);
        let trace = tree.trace();
        let named = trace
            .paths()
            .filter(|path| loaded.generated.maker(path).is_some())
            .cloned();
        let globs = task.files.iter();
        let matched = globs.flat_map(|glob| {
            loaded
                .generated
                .under(glob)
                .cloned()
                .chain(loaded.generated.matching(glob))
        });
        let generated = named
            .chain(matched)
            .filter(|path| !task.outputs.contains(path))
            .collect();
        let error = parts
            .as_ref()
            .err()
            .map(|error| error.clone().at(task.place.clone()));
        Job {
            parts: parts.unwrap_or_default(),
            uses: Vec::new(),
            generated,
            trace,
            error,
            rendered: None,
        }
    }

    pub fn of_template(
        loaded: &LoadedProject,
        files: &Files,
        template: &Template,
        upstream: &dyn Upstream,
    ) -> Job {
        let tree = Tracker::new(files, &loaded.analyzer.hash);
        let reader = Reader::new(
            loaded,
            &tree,
            &template.id,
            None,
            template.env.as_deref(),
            upstream,
        );
        let result = match tree.kind(&template.source) {
            Kind::File | Kind::Unreadable => reader.render(&template.source, &template.output),
            _ => Err(
                Diagnostic::new(format!("the template {} does not exist", template.source))
                    .at(template.place.clone()),
            ),
        };
        let trace = tree.trace();
        let mut generated = reader.generated.take();
        generated.remove(&template.output);
        generated.extend(
            trace
                .paths()
                .filter(|path| loaded.generated.maker(path).is_some())
                .cloned(),
        );
        let digest = |rendered: &Arc<Traced<Rendered>>| match rendered.value.waiting {
            true => reader.lineage(rendered),
            false => Digest::of(&rendered.value.text),
        };
        let part = |rendered| {
            (
                Part::File(template.output.clone()),
                loaded.analyzer.hash.digest(&digest(rendered)),
            )
        };
        Job {
            parts: result.iter().map(part).collect(),
            uses: reader.uses.take(),
            generated,
            trace,
            error: result
                .as_ref()
                .err()
                .map(|error| reader.mask.diagnostic(error.clone())),
            rendered: result
                .ok()
                .map(|rendered| (rendered, reader.rendered.get() > 0)),
        }
    }
}
