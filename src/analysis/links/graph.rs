//! The whole project as a graph of units, tasks and templates. A fault in one corner leaves the
//! rest usable.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::edges::{Addresses, Edge, Link, Via};
use super::fault::{Fault, FaultKind};
use crate::analysis::loaded::LoadedProject;
use crate::analysis::nodes::Job;
use crate::analysis::summary::{Remote, Summary, Unknowns};
use crate::base::{Diagnostic, ProjectPath};
use crate::cache::Cache;
use crate::files::{Files, HashKey, Trace, Traced, Tree, Workdir};
use crate::graph::{Dag, NodeId};
use crate::process::Cancel;
use crate::project::{Env, Project, Task, Template, UnitSpec};
use crate::state::Address;

/// Nodes are numbered units first, so a unit's number is its index in the project.
#[derive(Clone, Copy)]
pub enum Node<'a> {
    Unit(&'a UnitSpec),
    Task(&'a Task),
    Template(&'a Template),
}

impl<'a> Node<'a> {
    pub fn id(self) -> &'a str {
        match self {
            Node::Unit(unit) => unit.id.as_str(),
            Node::Task(task) => &task.id,
            Node::Template(template) => &template.id,
        }
    }

    /// The files that it writes into the project.
    pub fn outputs(self) -> &'a [ProjectPath] {
        match self {
            Node::Unit(_) => &[],
            Node::Task(task) => &task.outputs,
            Node::Template(template) => std::slice::from_ref(&template.output),
        }
    }

    pub fn env(self) -> Option<&'a Env> {
        match self {
            Node::Unit(unit) => unit.env.as_deref(),
            Node::Task(task) => task.env.as_deref(),
            Node::Template(template) => template.env.as_deref(),
        }
    }
}

pub struct Graph<'a> {
    pub loaded: LoadedProject<'a>,
    pub files: Files,
    /// For each unit, with every value of other units unknown.
    summaries: Vec<Arc<Traced<Summary>>>,
    /// For each task and template, likewise.
    jobs: Vec<Job>,
    /// For each node, what it needs.
    pub(super) edges: Vec<Vec<Edge>>,
    /// For each unit, the remote states that it reads in a cycle.
    pub(super) mutual: HashMap<NodeId, MutualReads>,
    /// For each node, what only the whole graph shows: a cycle, a shared state, an output that does
    /// not exist.
    pub(super) faults: Vec<Vec<Fault>>,
    pub dag: Dag,
    addresses: Addresses,
    has_encrypted_files: bool,
}

pub(super) struct MutualReads {
    pub edges: Vec<Edge>,
    pub cycle: Diagnostic,
}

impl<'a> Graph<'a> {
    pub fn of(loaded: LoadedProject<'a>, files: Files) -> Graph<'a> {
        let Project {
            units,
            tasks,
            templates,
            ..
        } = &loaded.project;
        let summary = |(index, unit)| {
            loaded.summary(
                NodeId::new(index),
                &files,
                loaded.engine(unit).likely_flavor(),
            )
        };
        let summaries: Vec<_> = units.par_iter().enumerate().map(summary).collect();
        let tasks = tasks
            .par_iter()
            .map(|task| Job::of_task(&loaded, &files, task));
        let templates = templates
            .par_iter()
            .map(|template| Job::of_template(&loaded, &files, template, &Unknowns));
        let jobs = tasks.chain(templates).collect();
        let mut addresses = Addresses::default();
        summaries.iter().enumerate().for_each(|(unit, summary)| {
            addresses.add(NodeId::new(unit), &summary.value.state.located)
        });

        let mut graph = Graph {
            has_encrypted_files: summaries
                .iter()
                .any(|it| !it.value.inputs.encrypted.is_empty()),
            loaded,
            files,
            summaries,
            jobs,
            edges: Vec::new(),
            mutual: HashMap::new(),
            faults: Vec::new(),
            dag: Dag::new(&[]),
            addresses,
        };
        (graph.edges, graph.faults) = Vec::from_iter(graph.nodes())
            .into_par_iter()
            .map(|node| graph.connect(node))
            .unzip();
        graph.order();
        graph.find_called_stacks();
        graph
    }

    pub fn root(&self) -> &Path {
        self.files.root()
    }

    pub fn workdir(&self) -> &'a Workdir {
        &self.loaded.analyzer.workdir
    }

    pub fn hash(&self) -> &'a HashKey {
        &self.loaded.analyzer.hash
    }

    pub fn cancel(&self) -> &'a Cancel {
        &self.loaded.analyzer.cancel
    }

    pub fn cache(&self) -> &Cache {
        &self.loaded.cache
    }

    /// Whether a task or a template writes a file that the node reads.
    pub fn reads_generated_files(&self, node: NodeId) -> bool {
        self.edges[node]
            .iter()
            .any(|edge| matches!(edge.via, Via::File(_)))
    }

    pub fn project(&self) -> &Project {
        &self.loaded.project
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + Clone + use<> {
        NodeId::all(self.summaries.len() + self.jobs.len())
    }

    /// The nodes that are units.
    pub fn units(&self) -> impl ExactSizeIterator<Item = NodeId> + Clone + use<> {
        NodeId::all(self.summaries.len())
    }

    pub fn is_empty(&self) -> bool {
        self.nodes().len() == 0
    }

    pub fn is_unit(&self, node: NodeId) -> bool {
        node.index() < self.summaries.len()
    }

    pub fn unit(&self, unit: NodeId) -> &UnitSpec {
        &self.project().units[unit]
    }

    /// What the node needs, and why.
    pub fn edges(&self, node: NodeId) -> &[Edge] {
        &self.edges[node]
    }

    /// The remote states that it reads of units which, by remote states alone, read its own. These
    /// give no order, and are not among its edges.
    pub fn reads_in_cycle(&self, node: NodeId) -> &[Edge] {
        self.mutual.get(&node).map_or(&[], |mutual| &mutual.edges)
    }

    /// Describes that cycle. It is an error where one of its units was never applied.
    pub fn cycle_of_reads(&self, node: NodeId) -> Option<&Diagnostic> {
        self.mutual.get(&node).map(|mutual| &mutual.cycle)
    }

    /// What only the whole graph shows to be wrong with the node.
    pub fn findings(&self, node: NodeId) -> &[Fault] {
        &self.faults[node]
    }

    fn fault(&self, node: NodeId, kind: FaultKind) -> Option<&Diagnostic> {
        let found = self.faults[node].iter().find(|fault| fault.kind == kind)?;
        Some(&found.diagnostic)
    }

    /// Says which other unit has the same state.
    pub fn shared_state(&self, unit: NodeId) -> Option<&Diagnostic> {
        self.fault(unit, FaultKind::SharedState)
    }

    /// Whether its analysis is incomplete, so that it may read any unit.
    pub fn is_broken(&self, unit: NodeId) -> bool {
        let health = &self.summary(unit).health;
        let lacks_an_edge = self.fault(unit, FaultKind::UnknownAfter).is_some();
        lacks_an_edge || !health.errors.is_empty() || health.partial && !health.waiting
    }

    /// Whether a unit may need others than the graph shows.
    pub fn has_unknown_edges(&self, unit: NodeId) -> bool {
        let mut remotes = self.summary(unit).upstream.remotes.iter();
        let has_unresolved_read = remotes.any(|remote| self.link(unit, remote) == Link::Unresolved);
        self.is_broken(unit) || has_unresolved_read && self.unit(unit).settings.after.is_empty()
    }

    /// The units that seem to have been edited since the last command. It is good for an order of
    /// work, and for no decision.
    pub fn likely_edited(&self) -> BTreeSet<NodeId> {
        self.loaded.analysed_anew.lock().keys().copied().collect()
    }

    pub fn traced_summary(&self, unit: NodeId) -> &Arc<Traced<Summary>> {
        &self.summaries[unit]
    }

    pub fn node(&self, node: NodeId) -> Node<'_> {
        let Project {
            units,
            tasks,
            templates,
            ..
        } = self.project();
        match (
            units.get(node.index()),
            node.index().saturating_sub(units.len()),
        ) {
            (Some(unit), _) => Node::Unit(unit),
            (None, job) => tasks
                .get(job)
                .map_or_else(|| Node::Template(&templates[job - tasks.len()]), Node::Task),
        }
    }

    pub fn id(&self, node: NodeId) -> &str {
        self.node(node).id()
    }

    pub fn summary(&self, unit: NodeId) -> &Summary {
        &self.summaries[unit].value
    }

    pub fn job(&self, node: NodeId) -> &Job {
        &self.jobs[node.index() - self.summaries.len()]
    }

    /// All that a node's analysis read.
    pub fn trace(&self, node: NodeId) -> &Trace {
        if self.is_unit(node) {
            &self.summaries[node].trace
        } else {
            &self.job(node).trace
        }
    }

    pub fn needs(&self, node: NodeId) -> BTreeSet<NodeId> {
        self.edges[node].iter().map(|edge| edge.to).collect()
    }

    /// The units that a node needs, directly or through tasks and templates.
    pub fn unit_needs(&self, node: NodeId) -> BTreeSet<NodeId> {
        let mut seen = BTreeSet::new();
        let mut open = vec![node];
        while let Some(next) = open.pop() {
            for need in self.needs(next) {
                if seen.insert(need) && !self.is_unit(need) {
                    open.push(need);
                }
            }
        }
        seen.retain(|&need| self.is_unit(need));
        seen
    }

    /// The encrypted files whose clear text can reach a unit: its `own`, and those of its upstreams
    /// that this user can decrypt.
    pub fn encrypted_files(&self, unit: NodeId, own: &Summary) -> Vec<ProjectPath> {
        let mut files = BTreeSet::from_iter(&own.inputs.encrypted);
        if self.has_encrypted_files {
            let upstreams = self.all_upstreams(unit).into_iter();
            let units = upstreams.filter(|&node| self.is_unit(node));
            let theirs = units.flat_map(|node| &self.summary(node).inputs.encrypted);
            let disk = self.files.renewed();
            let decrypts = |path: &&ProjectPath| {
                let bytes = disk.read(path);
                bytes.is_ok_and(|bytes| self.loaded.host.decrypt(path, &bytes).is_ok())
            };
            files.extend(theirs.filter(decrypts));
        }
        files.into_iter().cloned().collect()
    }

    /// The same whoever can decrypt them.
    pub fn encrypted_files_near(&self, unit: NodeId) -> BTreeSet<ProjectPath> {
        if !self.has_encrypted_files {
            return BTreeSet::new();
        }
        let near = self.all_upstreams(unit).into_iter().chain([unit]);
        let units = near.filter(|&node| self.is_unit(node));
        units
            .flat_map(|node| self.summary(node).inputs.encrypted.clone())
            .collect()
    }

    /// The nodes from which a value can reach this one.
    fn all_upstreams(&self, node: NodeId) -> BTreeSet<NodeId> {
        let mut seen = BTreeSet::new();
        let mut open = vec![node];
        while let Some(next) = open.pop() {
            let edges = self.edges(next).iter().chain(self.reads_in_cycle(next));
            open.extend(edges.map(|edge| edge.to).filter(|&to| seen.insert(to)));
        }
        seen
    }

    pub fn link<'r>(&self, reader: NodeId, remote: &'r Remote) -> Link<'r> {
        self.addresses.link(reader, remote)
    }

    pub fn owners(&self, address: &Address) -> &[NodeId] {
        self.addresses.owners(address)
    }

    /// What is known to be wrong with a node before anything runs. A file that a task is yet to
    /// write may mend what the node's own analysis found.
    pub fn problems(&self, node: NodeId) -> Vec<&Diagnostic> {
        let own: Vec<&Diagnostic> = match self.is_unit(node) {
            true => self.summary(node).health.errors.iter().collect(),
            false => self.job(node).error.iter().collect(),
        };
        let may_mend = self.reads_generated_files(node);
        self.faults[node]
            .iter()
            .map(|fault| &fault.diagnostic)
            .chain(own.into_iter().filter(|_| !may_mend))
            .collect()
    }

    /// What a command that only reads says in place of a problem that is no mistake.
    pub fn excuse(&self, node: NodeId, problem: &Diagnostic) -> Option<Diagnostic> {
        let Node::Unit(unit) = self.node(node) else {
            return None;
        };
        unit.excuses(problem).map(|unseen| unseen.notice())
    }

    /// What keeps a unit's plan from being cached, or leaves its edges in doubt.
    pub fn doubts(&self, node: NodeId) -> Vec<Diagnostic> {
        let Node::Unit(unit) = self.node(node) else {
            return Vec::new();
        };
        let unresolved = self
            .summary(node)
            .upstream
            .remotes
            .iter()
            .filter(|_| unit.settings.after.is_empty())
            .filter_map(|remote| {
                let guess = match self.link(node, remote) {
                    Link::Probable(owner) => {
                        format!(", and is taken for that of `{}`", self.id(owner))
                    }
                    Link::Unresolved => String::new(),
                    _ => return None,
                };
                let doubt = Diagnostic::new(format!(
                    "the address of {} is not known before the plan{guess}",
                    remote.address
                ));
                Some(
                    doubt
                        .at(remote.place.clone())
                        .hint("name the stack that owns the state in `after`"),
                )
            });
        self.summary(node)
            .health
            .uncached
            .iter()
            .cloned()
            .chain(unresolved)
            .collect()
    }
}
