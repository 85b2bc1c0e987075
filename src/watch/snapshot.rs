//! The watched nodes at one moment, and how two such moments differ. It knows nothing of events.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rayon::prelude::*;

use crate::analysis::{Analyzer, Graph};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Files, Probe, fixed_part, glob_without, is_glob};
use crate::graph::NodeId;
use crate::lang::LOCK_FILE;
use crate::load::load_graph;
use crate::project::is_engines_own;
use crate::select::{Request, Selection, inputs_digest, select};
use crate::state::Located;

pub struct Snapshot<'a> {
    pub graph: Graph<'a>,
    pub selection: Selection,
    /// The inputs that a build itself may write: lock files, and the outputs of tasks and
    /// templates.
    pub written: HashSet<ProjectPath>,
    inputs_by_id: BTreeMap<String, NodeInputs>,
}

struct NodeInputs {
    node: NodeId,
    /// Stands for all that the node's result rests on, except remote states and other nodes'
    /// results.
    inputs: Digest,
    /// For its share of [`Snapshot::written`].
    written: Digest,
}

#[derive(Default)]
pub struct Difference {
    pub edited: BTreeSet<String>,
    /// Changed, as far as can be told, only in what a build may write.
    pub rewritten: BTreeSet<String>,
    pub gone: BTreeSet<String>,
    /// The Buildfile may say something new that is no input, such as `credentials`.
    pub settings: bool,
}

/// Its own state, and those that it reads.
fn states<'g>(graph: &'g Graph, node: NodeId) -> Vec<&'g Located> {
    if !graph.is_unit(node) {
        return Vec::new();
    }
    let summary = graph.summary(node);
    let read = summary
        .upstream
        .remotes
        .iter()
        .map(|remote| &remote.located);
    read.chain([&summary.state.located]).collect()
}

fn local_path(located: &Located) -> Option<&ProjectPath> {
    if let Located::At(address) = located {
        address.local_path()
    } else {
        None
    }
}

fn problems(graph: &Graph, node: NodeId) -> Vec<Diagnostic> {
    let mut problems: Vec<Diagnostic> = graph.problems(node).into_iter().cloned().collect();
    if !problems.is_empty() || !graph.is_unit(node) {
        return problems;
    }
    let summary = graph.summary(node);
    // A task or a template that has yet to run may mend what is wrong now.
    if !summary.inputs.generated.is_empty() {
        return problems;
    }
    let health = &summary.health;
    if health.partial {
        problems.extend(health.uncached.clone());
    }
    problems.extend(
        health
            .findings
            .iter()
            .map(|finding| finding.diagnostic.clone()),
    );
    problems
}

fn written_by_builds(graph: &Graph) -> HashSet<ProjectPath> {
    let project = graph.project();
    let mut written = HashSet::new();
    written.extend(project.units.iter().map(|unit| unit.home.join(LOCK_FILE)));
    written.extend(graph.generators().flat_map(|node| outputs_of(graph, node)));
    written
}

/// With the files that its globs match now, and their directories.
fn outputs_of(graph: &Graph, node: NodeId) -> Vec<ProjectPath> {
    let root = ProjectPath::root();
    let mut paths = Vec::new();
    for output in graph.node(node).outputs() {
        if is_glob(output.as_str()) {
            let found = glob_without(&graph.files, &root, output.as_str(), &is_engines_own);
            paths.extend(found.unwrap_or_default());
        }
        paths.push(fixed_part(output));
    }
    paths.retain(|path| !path.is_root());
    paths
}

/// The files that it may read by a path which only other units' values complete.
fn possibly_read(graph: &Graph, node: NodeId) -> Vec<(Probe, ProjectPath)> {
    if !graph.is_unit(node) {
        return Vec::new();
    }
    let matches = |glob: &ProjectPath| {
        glob_without(
            &graph.files,
            &ProjectPath::root(),
            glob.as_str(),
            &is_engines_own,
        )
        .unwrap_or_default()
    };
    let paths = graph
        .summary(node)
        .inputs
        .possible_files
        .iter()
        .flat_map(matches);
    paths.map(|path| (graph.files.probe(&path), path)).collect()
}

impl NodeInputs {
    fn of(
        node: NodeId,
        graph: &Graph,
        selection: &Selection,
        written: &HashSet<ProjectPath>,
    ) -> NodeInputs {
        // An upstream that is not watched counts by what is applied of it.
        let upstreams = graph.edges(node).iter().map(|edge| edge.to);
        let unwatched = upstreams.filter(|upstream| !selection.nodes.contains(upstream));
        let local_states: Vec<_> = unwatched
            .chain([node])
            .flat_map(|node| states(graph, node))
            .filter_map(local_path)
            .map(|path| graph.files.probe(path))
            .collect();
        let outputs = outputs_of(graph, node);
        let written_files: Vec<_> = graph
            .trace(node)
            .paths()
            .filter(|path| written.contains(*path))
            .chain(&outputs)
            .map(|path| graph.files.probe(path))
            .collect();
        let all = (
            possibly_read(graph, node),
            inputs_digest(graph, node),
            problems(graph, node),
            local_states,
            &written_files,
        );
        NodeInputs {
            node,
            inputs: Digest::of_value(&all),
            written: Digest::of_value(&written_files),
        }
    }
}

impl<'a> Snapshot<'a> {
    pub fn take(analyzer: &'a Analyzer, files: Files, request: &Request) -> Result<Snapshot<'a>> {
        let graph = load_graph(analyzer, files)?;
        let mut selection = select(&graph, request)?;
        selection.nodes.extend(graph.shapers());
        let written = written_by_builds(&graph);
        let entry = |&node: &NodeId| {
            let inputs = NodeInputs::of(node, &graph, &selection, &written);
            (graph.id(node).to_owned(), inputs)
        };
        let inputs_by_id = selection.nodes.par_iter().map(entry).collect();
        Ok(Snapshot {
            graph,
            selection,
            written,
            inputs_by_id,
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.inputs_by_id.keys().map(String::as_str)
    }

    pub fn has(&self, id: &str) -> bool {
        self.inputs_by_id.contains_key(id)
    }

    pub fn with_remote_state(&self) -> impl Iterator<Item = &str> {
        let is_remote = |node| {
            states(&self.graph, node)
                .into_iter()
                .any(|located| local_path(located).is_none())
        };
        self.inputs_by_id
            .iter()
            .filter(move |(_, current)| is_remote(current.node))
            .map(|(id, _)| id.as_str())
    }

    /// `changed` are the paths that events have named in between.
    pub fn since(&self, former: Option<&Snapshot>, changed: &HashSet<ProjectPath>) -> Difference {
        let Some(former) = former else {
            return Difference {
                edited: self.inputs_by_id.keys().cloned().collect(),
                ..Difference::default()
            };
        };
        let mut difference = Difference {
            gone: former
                .inputs_by_id
                .keys()
                .filter(|id| !self.inputs_by_id.contains_key(*id))
                .cloned()
                .collect(),
            settings: self.graph.project().trace != former.graph.project().trace,
            ..Difference::default()
        };
        let is_edited = |path: &ProjectPath| changed.contains(path) && !self.written.contains(path);
        for (id, current) in &self.inputs_by_id {
            let only_rewritten = |old: &NodeInputs| {
                let mut read = self
                    .graph
                    .trace(current.node)
                    .paths()
                    .chain(former.graph.trace(old.node).paths());
                old.written != current.written && !difference.settings && !read.any(is_edited)
            };
            match former.inputs_by_id.get(id) {
                Some(old) if old.inputs == current.inputs => false,
                Some(old) if only_rewritten(old) => difference.rewritten.insert(id.clone()),
                _ => difference.edited.insert(id.clone()),
            };
        }
        difference
    }

    /// What is already known to be wrong with these.
    pub fn early_errors<'i>(
        &self,
        ids: &'i BTreeSet<String>,
    ) -> impl Iterator<Item = (&'i str, Vec<Diagnostic>)> {
        let all = ids.iter().map(|id| {
            (
                id.as_str(),
                problems(&self.graph, self.inputs_by_id[id].node),
            )
        });
        all.filter(|(_, problems)| !problems.is_empty())
    }

    fn nodes(&self, ids: &BTreeSet<String>) -> BTreeSet<NodeId> {
        ids.iter()
            .filter_map(|id| Some(self.inputs_by_id.get(id)?.node))
            .collect()
    }

    /// The watched ones of these, and the watched nodes that those need.
    fn with_watched_needs(&self, nodes: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
        let watched = &self.selection.nodes;
        let needed = self.graph.dag.with_dependencies(&(nodes & watched));
        &needed & watched
    }

    pub fn with_needs(&self, ids: &BTreeSet<String>) -> BTreeSet<NodeId> {
        self.with_watched_needs(&self.nodes(ids))
    }

    /// These, what depends on them, and what all those need.
    pub fn affected(&self, ids: &BTreeSet<String>) -> BTreeSet<NodeId> {
        self.with_watched_needs(&self.graph.dag.with_dependents(&self.nodes(ids)))
    }
}
