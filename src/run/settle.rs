//! Loads a graph whose shape is up to date. As make remakes its makefiles, this runs the generators that
//! the shape depends on, and loads the graph again until they write nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::builder::Builder;
use super::generators::aside::Aside;
use super::generators::outputs::Outputs;
use super::generators::task::TaskResult;
use super::generators::template::is_written;
use super::options::{Mode, Options};
use super::outcome::{Observer, Settling, Verdict};
use super::start::Run;
use crate::analysis::{Analyzer, Graph, Node};
use crate::base::{Diagnostic, Result};
use crate::files::Tree;
use crate::graph::NodeId;
use crate::load::{load_generators, load_graph, load_graph_once};
use crate::select::Selection;

const MOST_ROUNDS: usize = 10;

/// Whether a generator is known to have nothing to do. One that reads a unit is not.
fn is_up_to_date(graph: &Graph, outputs: &Outputs, node: NodeId) -> bool {
    let job = graph.job(node);
    match graph.node(node) {
        _ if job.error.is_some() => false,
        Node::Task(task) => TaskResult::cached(graph, task, job).is_some_and(|known| {
            let (wrong, surplus) = known.differences(task, &graph.files, outputs);
            wrong.is_empty() && surplus.is_empty() && known.can_be_restored(&graph.files)
        }),
        Node::Template(template) => {
            let rendered = job.rendered.as_ref().filter(|_| job.uses.is_empty());
            rendered.is_some_and(|(it, _)| is_written(graph, &graph.files, template, &it.value))
        }
        Node::Unit(_) => true,
    }
}

/// For a command that runs no generator: where its graph may be behind.
pub fn behind_notices(graph: &Graph) -> Vec<Diagnostic> {
    let shapers = graph.shapers();
    let Ok(outputs) = Outputs::open(graph) else {
        return Vec::new();
    };
    let behind = shapers
        .into_iter()
        .filter(|&node| graph.job(node).uses.is_empty() && !is_up_to_date(graph, &outputs, node));
    let notice = |node| {
        Diagnostic::new(format!(
            "`{}` may be out of date, and so may the units and edges that come of it",
            graph.id(node)
        ))
    };
    let undeclared = outputs.undeclared().into_iter().map(|path| {
        Diagnostic::new(format!("nothing writes {path} any more"))
            .hint("the next build removes it, unless it is edited or in git")
    });
    behind
        .map(|node| notice(node).hint("`tfgraph render` runs it"))
        .chain(undeclared)
        .collect()
}

/// Names `render` in the error of a project that does not load for want of an output.
pub fn with_advice(analyzer: &Analyzer, error: Diagnostic) -> Diagnostic {
    let Ok(graph) = load_generators(analyzer, analyzer.look()) else {
        return error;
    };
    let mut read = graph.outputs_read_by_project().into_iter();
    match read.find(|(_, path)| !graph.files.kind(path).may_be_file()) {
        Some((maker, path)) => error.hint(format!(
            "`{}` writes {path}; `tfgraph render` runs it",
            graph.id(maker)
        )),
        None => error,
    }
}

impl<'a> Builder<'a> {
    /// `options` are those of the run that follows, and `observer` is made for this many nodes.
    pub fn settled_graph<O: Observer>(
        &self,
        options: &Options,
        observer: impl Fn(usize) -> O,
    ) -> Result<(Graph<'a>, Arc<Settling>)> {
        let analyzer = self.analyzer;
        let workdir = &analyzer.workdir;
        Aside::recover(workdir, analyzer.root())?;
        let mut settling = Settling::default();
        let mut loaded = load_graph_once(analyzer);
        let mut writers = Vec::new();
        for round in 0..MOST_ROUNDS {
            let partial = loaded
                .as_ref()
                .err()
                .and_then(|_| load_generators(analyzer, analyzer.look()).ok());
            let Some(graph) = loaded.as_ref().ok().or(partial.as_ref()) else {
                return Ok((loaded?, settling.into()));
            };
            let options = Options {
                refresh: options.refresh && round == 0,
                ..options.clone()
            };
            writers = self.run_shapers(graph, &options, &mut settling, &observer)?;
            if writers.is_empty() {
                return Ok((loaded?, settling.into()));
            }
            if analyzer.cancel.is_requested() {
                return Err(Diagnostic::new("interrupted"));
            }
            loaded = load_graph(analyzer, analyzer.look());
        }
        let error = Diagnostic::new(format!(
            "the project never settles: {} changed it again in each of {MOST_ROUNDS} rounds",
            writers.join(", ")
        ));
        Err(error
            .hint("a task or template must not depend on its own output through the Buildfile"))
    }

    /// Gives the names of what has changed the files.
    fn run_shapers<O: Observer>(
        &self,
        graph: &Graph,
        options: &Options,
        settling: &mut Settling,
        observer: impl Fn(usize) -> O,
    ) -> Result<Vec<String>> {
        let outputs = Outputs::open(graph)?;
        let undeclared = outputs.undeclared();
        let told = undeclared.iter().filter_map(|path| outputs.withdraw(path));
        settling.notices.extend(told.map(Diagnostic::new));
        outputs.save();
        let mut writers = Vec::from_iter(
            undeclared
                .iter()
                .map(|path| format!("the removal of {path}")),
        );
        let shapers = graph.shapers();
        if !options.refresh
            && shapers
                .iter()
                .all(|&node| is_up_to_date(graph, &outputs, node))
            || shapers.is_empty()
        {
            return Ok(writers);
        }
        let mut failures = settling.outcomes.clone();
        failures.retain(|_, it| it.verdict.is_failure() && graph.project().is_whole);
        let options = Options {
            mode: if options.mode == Mode::Offline {
                Mode::Offline
            } else {
                Mode::Render
            },
            jobs: options.jobs,
            timeout: options.timeout,
            refresh: options.refresh,
            settling: Arc::new(Settling {
                outcomes: failures,
                notices: Vec::new(),
            }),
            is_settling: true,
            ..Options::default()
        };
        let (observer, selection) = (observer(shapers.len()), Selection::of(shapers));
        let report = Run::new(self, graph, &options, &selection, &observer)?.execute()?;
        let read: BTreeSet<NodeId> = graph
            .outputs_read_by_project()
            .into_iter()
            .map(|(maker, _)| maker)
            .collect();
        let read = graph.with_generators_needed(read);
        let mut failure = None;
        for outcome in report.outcomes {
            match &outcome.verdict {
                Verdict::Built => writers.push(format!("`{}`", outcome.id)),
                Verdict::Failed { problems, .. } if read.contains(&outcome.node) => {
                    failure.get_or_insert(problems[0].diagnostic.clone());
                    continue;
                }
                Verdict::Failed { .. } => {}
                _ => continue,
            }
            settling.outcomes.insert(outcome.id.clone(), outcome);
        }
        match failure {
            Some(error) if writers.is_empty() || graph.project().is_whole => Err(error),
            _ => Ok(writers),
        }
    }
}
