//! What tasks and templates mean for the graph: which of them shape it, and whose edits they pass on.

use std::collections::BTreeSet;

use super::edges::Via;
use super::graph::{Graph, Node};
use crate::analysis::summary::{Part, Parts, Summary};
use crate::analysis::unit::is_engine_file;
use crate::base::{Diagnostic, ProjectPath};
use crate::files::Probe;
use crate::graph::NodeId;

/// No address and no template comes out of these.
const PACKAGES: [&str; 8] = [".zip", ".jar", ".war", ".tar", ".gz", ".tgz", ".whl", "**"];

impl Graph<'_> {
    /// The nodes that are tasks and templates.
    pub fn generators(&self) -> impl Iterator<Item = NodeId> + use<> {
        self.nodes().skip(self.units().len())
    }

    /// The outputs that the Buildfile or a Terragrunt file reads as it loads, or would if they existed.
    pub fn outputs_read_by_project(&self) -> BTreeSet<(NodeId, ProjectPath)> {
        let generated = &self.loaded.generated;
        if generated.is_empty() {
            return BTreeSet::new();
        }
        let trace = &self.project().trace;
        let mut paths = Vec::from_iter(trace.paths().cloned());
        paths.extend(
            trace
                .listed()
                .flat_map(|dir| generated.matching(&dir.join("*"))),
        );
        // A wildcard would lead into a directory that is yet to be made.
        for dir in trace
            .listed()
            .filter(|dir| self.files.probe(dir) == Probe::Absent)
        {
            paths.extend(generated.under(dir).cloned());
        }
        paths
            .into_iter()
            .filter_map(|path| Some((generated.maker(&path)?, path)))
            .collect()
    }

    /// A local that no longer has the value with which the project loaded, as after an apply that wrote a file for it.
    /// What tasks and templates write does not count here.
    pub fn outdated_local(&self) -> Option<Diagnostic> {
        let project = self.project();
        let is_generated = |path: &ProjectPath| self.loaded.generated.maker(path).is_some();
        if project
            .read_by_locals
            .holds_apart_from(&self.files, &is_generated)
        {
            return None;
        }
        let name = project
            .locals
            .changed_in(&self.files.renewed(), &self.loaded.analyzer.parser)?;
        let error = Diagnostic::new(format!(
            "a file that `local.{name}` reads has changed during this run"
        ));
        Some(error.hint("run it again; a file that an apply writes is best read in the `inputs` of a stack that comes after it"))
    }

    /// An output that a unit reads by a path which only another unit's value gives, so that no edge
    /// puts its maker first. `bound` is the unit's analysis with those values.
    pub fn output_without_edge(&self, unit: NodeId, bound: &Summary) -> Option<Diagnostic> {
        let known = &self.summary(unit).inputs.generated;
        let comes_after = |later: NodeId, earlier: NodeId| {
            let (mut seen, mut open) = (BTreeSet::new(), vec![later]);
            while let Some(node) = open.pop() {
                open.extend(self.needs(node).into_iter().filter(|&it| seen.insert(it)));
            }
            seen.contains(&earlier)
        };
        let (path, maker) = bound.inputs.generated.difference(known).find_map(|path| {
            let maker = self.loaded.generated.maker(path)?;
            let is_ordered = comes_after(unit, maker)
                || comes_after(maker, unit)
                || self.shapers().contains(&maker);
            (!is_ordered).then_some((path, maker))
        })?;
        let message = format!(
            "another unit's value leads it to {path}, which `{}` may not have written yet",
            self.id(maker)
        );
        let hint = format!("give the stack `files = [{:?}]`", path.as_str());
        Some(
            Diagnostic::new(message)
                .at(self.unit(unit).place.clone())
                .hint(hint),
        )
    }

    /// The generators whose outputs may decide which nodes and edges there are, with the generators that
    /// they need.
    pub fn shapers(&self) -> BTreeSet<NodeId> {
        if self.loaded.generated.is_empty() {
            return BTreeSet::new();
        }
        let is_code = |path: &ProjectPath| {
            is_engine_file(path.name()) || path.name().starts_with("terragrunt.")
        };
        let mut found = BTreeSet::from_iter(
            self.generators()
                .filter(|&node| self.node(node).outputs().iter().any(is_code)),
        );
        for reader in self.nodes() {
            let has_computed_edges = match self.node(reader) {
                Node::Unit(_) => {
                    !self.summary(reader).upstream.remotes.is_empty()
                        || !self.summary(reader).inputs.templates.is_empty()
                }
                Node::Template(_) => true,
                Node::Task(_) => continue,
            };
            for edge in self.edges(reader) {
                let Via::File(path) = &edge.via else { continue };
                let is_package = PACKAGES.iter().any(|end| path.name().ends_with(end));
                if has_computed_edges && !is_package
                    || self.is_unit(reader) && self.holds_code_of(reader, path)
                {
                    found.insert(edge.to);
                }
            }
        }
        // What reads a state is left to the run, which knows its walls.
        found.retain(|&node| self.unit_needs(node).is_empty());
        if !self.project().is_whole {
            found.clear();
        }
        found.extend(
            self.outputs_read_by_project()
                .into_iter()
                .map(|(maker, _)| maker),
        );
        self.with_generators_needed(found)
    }

    /// Whether a directory that a task fills may be one of the unit's modules.
    fn holds_code_of(&self, unit: NodeId, output: &ProjectPath) -> bool {
        let summary = self.summary(unit);
        let mut dirs = summary
            .inputs
            .modules
            .iter()
            .chain([&self.unit(unit).source]);
        output.name() == "**"
            && (!summary.health.errors.is_empty()
                || dirs.any(|dir| dir.under(&output.parent()).is_some()))
    }

    /// These, and the tasks and templates that they need without a unit in between.
    pub fn with_generators_needed(&self, mut nodes: BTreeSet<NodeId>) -> BTreeSet<NodeId> {
        let mut open = Vec::from_iter(nodes.iter().copied());
        while let Some(node) = open.pop() {
            open.extend(
                self.needs(node)
                    .into_iter()
                    .filter(|&need| !self.is_unit(need) && nodes.insert(need)),
            );
        }
        nodes
    }

    /// The files that people edit behind a node's renders and generated inputs.
    pub fn sources(&self, node: NodeId) -> BTreeSet<ProjectPath> {
        let mut found = BTreeSet::new();
        let mut uses_locals = false;
        for node in self.with_generators_needed([node].into()) {
            match self.node(node) {
                Node::Unit(unit) => {
                    let inputs = &self.summary(node).inputs;
                    found.extend(inputs.rendered_from.iter().cloned());
                    uses_locals |= unit.has_inputs() || !inputs.templates.is_empty();
                }
                Node::Template(_) => {
                    found.extend(self.trace(node).files_read().cloned());
                    uses_locals = true;
                }
                Node::Task(_) => found.extend(self.trace(node).files_read().cloned()),
            }
        }
        for path in self
            .project()
            .read_by_locals
            .paths()
            .filter(|_| uses_locals)
        {
            let makers = self
                .with_generators_needed(self.loaded.generated.maker(path).into_iter().collect());
            found.extend(
                makers
                    .into_iter()
                    .flat_map(|maker| self.trace(maker).files_read().cloned()),
            );
            found.insert(path.clone());
        }
        found.retain(|path| self.loaded.generated.maker(path).is_none() && !path.is_absolute());
        found
    }

    /// The parts of a key with the node's [`sources`](Graph::sources), from which to tell reasons.
    pub fn with_sources(&self, node: NodeId, mut parts: Parts) -> Parts {
        for path in self.sources(node) {
            let digest = self.hash().digest(&self.files.probe(&path));
            parts.insert(Part::Source(path), digest);
        }
        parts
    }
}
