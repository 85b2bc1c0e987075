//! What `render --print`, `render --diff` and `show` tell of a node's renders and results.

use super::generators::task::TaskResult;
use super::queries::Answer;
use super::shown_error::ShownError;
use super::start::Run;
use crate::analysis::{Content, Job, Node};
use crate::base::{Diagnostic, ProjectPath};
use crate::graph::NodeId;
use crate::plan::{Readiness, Renders, mirror_of};
use crate::secrets::Mask;

/// A node's renders with what is applied upstream.
pub struct Rendering {
    pub now: Renders,
    pub of_last_build: Renders,
    pub mask: Mask,
}

impl Run<'_> {
    pub fn rendering_of(&self, node: NodeId) -> Answer<Rendering> {
        let graph = self.graph;
        let last = Renders::of_last_build(graph, node);
        // A file that holds a secret, or once did, is private. That secret may have changed since.
        let on_disk = |path: &ProjectPath, file: std::path::PathBuf, is_secret: bool| {
            let is_private = super::generators::outputs::mode_of(&file)? & 0o077 == 0;
            let text = std::fs::read_to_string(file)
                .ok()
                .filter(|_| !is_secret && !is_private)?;
            Some((path.clone(), text))
        };
        match graph.node(node) {
            Node::Task(_) => Ok(Rendering {
                now: Renders::default(),
                of_last_build: Renders::default(),
                mask: Mask::default(),
            }),
            Node::Template(template) => {
                let job = Job::of_template(
                    &graph.loaded,
                    &graph.files.fresh(),
                    template,
                    &self.stages.known().upstreams_of(node),
                );
                let Some((rendered, _)) = job.rendered.as_ref().filter(|(it, _)| !it.value.waiting)
                else {
                    let error = job.error.unwrap_or_else(|| {
                        Diagnostic::new("it reads a value that is not applied yet")
                    });
                    return Err(vec![ShownError::new(error, &graph.files, &job.mask)]);
                };
                let (output, rendered) = (&template.output, &rendered.value);
                let written = || {
                    Renders(
                        on_disk(output, output.absolute(graph.root()), rendered.sensitive)
                            .into_iter()
                            .collect(),
                    )
                };
                Ok(Rendering {
                    now: Renders::of([(output, rendered)], &job.mask),
                    of_last_build: last.unwrap_or_else(written),
                    mask: job.mask,
                })
            }
            Node::Unit(_) => self.on_unit(node, |unit| {
                let (analyzed, evaluation) = self.stages.known().evaluate(unit);
                analyzed.require(Readiness::Code)?;
                let mirror = mirror_of(unit, analyzed.summary());
                let in_mirror = |(path, content): (&ProjectPath, &Content)| match content {
                    Content::Rendered(it) => {
                        on_disk(path, mirror.path(path, graph.root()), it.value.sensitive)
                    }
                    Content::Copy(_) => None,
                };
                let written = || {
                    Renders(
                        evaluation
                            .detail
                            .files
                            .iter()
                            .filter_map(in_mirror)
                            .collect(),
                    )
                };
                Ok(Rendering {
                    now: Renders::of_unit(&evaluation.detail, &unit.mask),
                    of_last_build: last.unwrap_or_else(written),
                    mask: unit.mask.clone(),
                })
            }),
        }
    }

    /// What a task printed, and its files. `None` unless it has run with its present inputs.
    pub fn result_of_task(&self, node: NodeId) -> Option<(String, Vec<ProjectPath>)> {
        let Node::Task(task) = self.graph.node(node) else {
            return None;
        };
        let known = TaskResult::cached(self.graph, task, self.graph.job(node))?;
        Some((known.printed, known.files.into_keys().collect()))
    }
}
