//! Writes a declared template's output, from what is applied.

use super::jobs::{Jobs, out_of_date, up_to_date};
use super::outputs::mode_of;
use crate::analysis::{Graph, Job};
use crate::base::Result;
use crate::files::{Digest, Files, Probe};
use crate::graph::NodeId;
use crate::plan::{Renders, Stop, Upstreams};
use crate::project::Template;
use crate::run::aim::Intent;
use crate::run::finished::Finished;
use crate::run::outcome::Verdict;
use crate::template::Rendered;

/// It can be run if its source can, and only its owner can read a secret.
fn mode_for(files: &Files, template: &Template, rendered: &Rendered) -> u32 {
    let is_program = matches!(
        files.probe(&template.source),
        Probe::File {
            executable: true,
            ..
        }
    );
    let mode = if is_program { 0o755 } else { 0o644 };
    if rendered.sensitive {
        mode & 0o700
    } else {
        mode
    }
}

pub fn is_written(graph: &Graph, files: &Files, template: &Template, rendered: &Rendered) -> bool {
    let executable = mode_for(files, template, rendered) & 0o100 != 0;
    let is_private =
        || mode_of(&template.output.absolute(graph.root())).is_some_and(|mode| mode & 0o077 == 0);
    files.probe(&template.output)
        == Probe::File {
            digest: Digest::of(&rendered.text),
            executable,
        }
        && (!rendered.sensitive || is_private())
}

impl Jobs<'_> {
    /// Where an upstream's plan would change the output, its readers wait for that to be applied.
    pub fn write_template(&self, node: NodeId, template: &Template) -> Result<Finished, Stop> {
        let (mut finished, unsettled) =
            self.write_with(node, template, &self.known.upstreams_of(node))?;
        if let Some(finished) = finished {
            return Ok(finished);
        }
        if self.intent != Intent::Apply {
            let applied = self.known.blank();
            // What is applied need not fit a template that was edited along with its upstream.
            finished = self
                .write_with(node, template, &applied.upstreams_of(node))
                .ok()
                .and_then(|(it, _)| it);
        }
        let mut deferred = finished.unwrap_or_else(up_to_date);
        deferred.verdict = Verdict::Deferred;
        deferred
            .reasons
            .push(format!("waits for {} to be applied", unsettled.join(", ")));
        Ok(deferred)
    }

    /// Gives its end, or else the values that it waits for.
    fn write_with(
        &self,
        node: NodeId,
        template: &Template,
        upstreams: &Upstreams,
    ) -> Result<(Option<Finished>, Vec<String>), Stop> {
        let graph = self.graph;
        let newer = self.newer_files(node);
        let files = newer.as_ref().unwrap_or(&graph.files);
        let needs_binding = newer.is_some() || !graph.edges(node).is_empty();
        let bound =
            needs_binding.then(|| Job::of_template(&graph.loaded, files, template, upstreams));
        let job = bound.as_ref().unwrap_or(graph.job(node));
        Stop::on_errors(&job.error)?;
        let unsettled = upstreams.unsettled(&job.uses);
        let Some((rendered, is_new)) = job
            .rendered
            .as_ref()
            .filter(|(it, _)| unsettled.is_empty() && !it.value.waiting)
        else {
            return Ok((None, unsettled));
        };
        let (rendered, output) = (&rendered.value, &template.output);
        let is_right = is_written(graph, files, template, rendered);
        let edits = || {
            let mut edits = self
                .history
                .differences(graph, node, job.parts.clone())
                .unwrap_or_default();
            edits.retain(|edit| !edit.starts_with(&format!("{output} ")));
            edits
        };
        if !self.writes_files() {
            let finished = if is_right {
                up_to_date()
            } else {
                out_of_date([edits(), vec![format!("{output} is to be written")]].concat())
            };
            return Ok((Some(finished), unsettled));
        }
        let mut finished = match (is_right, is_new) {
            (true, false) => up_to_date(),
            (true, true) => Finished::new(Verdict::Built, vec![format!("{output} stays the same")]),
            (false, _) => Finished::new(
                Verdict::Built,
                [edits(), vec![format!("wrote {output}")]].concat(),
            ),
        };
        if is_right {
            self.outputs.note(output, Digest::of(&rendered.text));
        } else {
            finished.notes.extend(self.outputs.write(
                output,
                &rendered.text,
                mode_for(files, template, rendered),
            )?);
        }
        let key = graph.hash().key("template", &job.parts);
        if self.intent != Intent::Render && self.history.get(&template.id).key != Some(key) {
            self.history.record(graph, node, key, || job.parts.clone());
            Renders::of([(output, rendered)], &job.mask).keep(
                graph,
                node,
                &job.mask,
                self.narrator,
            );
        }
        Ok((Some(finished), unsettled))
    }
}
