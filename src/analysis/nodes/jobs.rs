//! What tasks, hooks and declared templates read.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::analysis::inputs::{CommandParts, command_parts};
use crate::analysis::loaded::LoadedProject;
use crate::analysis::summary::{Part, Parts, Upstream, Use};
use crate::analysis::unit::Reader;
use crate::base::{Diagnostic, ProjectPath};
use crate::files::{Digest, Files, Kind, Trace, Traced, Tracker, Tree};
use crate::project::{Task, Template, idle_glob_note};
use crate::secrets::Mask;
use crate::template::Rendered;

/// A task or a declared template, analysed.
pub struct Job {
    pub parts: Parts,
    pub uses: Vec<Use>,
    pub generated: BTreeSet<ProjectPath>,
    pub trace: Trace,
    pub error: Option<Diagnostic>,
    pub notes: Vec<String>,
    /// The secrets that a template has read.
    pub mask: Mask,
    /// A template's result, and whether it had to be rendered anew.
    pub rendered: Option<(Arc<Traced<Rendered>>, bool)>,
}

impl Job {
    pub fn of_task(loaded: &LoadedProject, files: &Files, task: &Task) -> Job {
        let tree = Tracker::new(files, &loaded.analyzer.hash);
        let hash = &loaded.analyzer.hash;
        let mut job = Job {
            parts: Parts::new(),
            uses: Vec::new(),
            generated: BTreeSet::new(),
            trace: Trace::default(),
            error: None,
            rendered: None,
            notes: Vec::new(),
            mask: Mask::default(),
        };
        let is_output = |path: &ProjectPath| task.writes(path) || loaded.is_report(path);
        let counted = task
            .inputs
            .find(&tree, &task.command, &task.outputs, &is_output)
            .and_then(|mut found| {
                job.generated.extend(
                    loaded
                        .generated
                        .read_by(&task.inputs, &found, &task.outputs),
                );
                let read = tree.trace();
                let linked = loaded.generated.behind_links(
                    files,
                    found.files.iter().chain(&found.named),
                    read.listed().filter(|dir| !dir.is_root()),
                );
                job.generated.extend(
                    linked
                        .into_iter()
                        .filter(|path| !task.outputs.contains(path)),
                );
                let makers = BTreeSet::from_iter(
                    job.generated
                        .iter()
                        .filter_map(|path| loaded.generated.maker(path)),
                );
                found.files.retain(|path| {
                    loaded
                        .generated
                        .maker(path)
                        .is_none_or(|maker| makers.contains(&maker))
                });
                let variables = task
                    .inputs
                    .env_inputs
                    .iter()
                    .map(|name| (name.clone(), tree.getenv(name)));
                let given = task
                    .environment
                    .iter()
                    .map(|(name, value)| (name.clone(), Some(value.clone())));
                command_parts(&tree, hash, &task.command, found, variables.chain(given))
            });
        match counted {
            Ok(CommandParts { parts, found }) => {
                job.parts = parts;
                job.parts
                    .insert(Part::Command, hash.digest(&(&task.command, &task.outputs)));
                let idle = found
                    .idle
                    .iter()
                    .filter(|glob| !loaded.generated.may_fill(glob));
                job.notes = idle.map(idle_glob_note).collect();
            }
            Err(error) => job.error = Some(error.at(task.place.clone())),
        }
        Job {
            trace: tree.trace(),
            ..job
        }
    }

    pub fn of_template(
        loaded: &LoadedProject,
        files: &Files,
        template: &Template,
        upstream: &dyn Upstream,
    ) -> Job {
        let tree = Tracker::new(files, &loaded.analyzer.hash);
        let mut reader = Reader::new(
            loaded,
            &tree,
            &template.id,
            None,
            template.env.as_deref(),
            upstream,
        );
        reader.each = template.each.as_ref();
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
            notes: Vec::new(),
            mask: reader.mask.clone(),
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
