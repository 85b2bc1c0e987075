//! `--since`: what differs between a merge base and the work tree.
//!
//! The base is the work tree with git's differences laid over it, so files that git ignores are the
//! same in both, and all that is remembered of unchanged units serves both.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;

use super::base::Base;
use super::earlier::{Earlier, at_commit, nearest_that_loads, with_history};
use super::removed::removed_units;
use crate::analysis::{CommandParts, Graph, Node, Part, Parts};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Probe, Tracker, Tree, matcher};
use crate::graph::NodeId;
use crate::lang::VERSION_FILES;
use crate::project::{BackendConfig, Move, MoveSource};

/// The work tree beside its merge base with a reference.
pub struct Since<'a> {
    pub reference: String,
    pub merge_base: String,
    /// The project at the merge base; `None` if nothing differs, or if it does not load.
    pub base: Option<Graph<'a>>,
    /// The nodes whose inputs differ, and their dependents.
    pub affected: BTreeSet<NodeId>,
    /// What differs, for each node whose own inputs do.
    pub edits: BTreeMap<NodeId, Vec<String>>,
    pub past: Base,
    /// The base's units whose declarations git shows deleted, and whose states no present unit has or takes.
    pub removed: BTreeSet<NodeId>,
    /// The nodes whose inputs the reference has changed since the merge base.
    pub outdated: BTreeSet<NodeId>,
    pub changed_files: Vec<ProjectPath>,
    pub notices: Vec<Diagnostic>,
}

pub fn compare_with<'a>(graph: &Graph<'a>, reference: &str) -> Result<Since<'a>> {
    compare_as(graph, reference, reference)
}

/// `name` stands for the reference in messages.
pub fn compare_as<'a>(graph: &Graph<'a>, reference: &str, name: &str) -> Result<Since<'a>> {
    let (merge_base, tip) = with_history(graph, |git| {
        rayon::join(|| git.merge_base(reference), || git.commit_of(reference))
    });
    let merge_base = merge_base?;
    let reference = name;
    let unreadable = with_unreadable_inputs(graph);
    let mut since = Since {
        reference: reference.to_owned(),
        merge_base: merge_base.clone(),
        base: None,
        affected: graph.dag_with_cycles().with_dependents(&unreadable),
        edits: BTreeMap::new(),
        past: Base::default(),
        removed: BTreeSet::new(),
        outdated: BTreeSet::new(),
        changed_files: Vec::new(),
        notices: Vec::new(),
    };
    let (commit, found) = nearest_that_loads(graph, &merge_base, reference, &mut since.notices)?;
    since.past.commit = Some(commit.clone());
    let Earlier {
        graph: base,
        added,
        changed: files,
    } = match found {
        None => return Ok(since),
        Some(Ok(base)) => base,
        Some(Err(_)) => {
            let message = format!(
                "no commit of `{reference}` loads, so tfgraph cannot tell which units were removed or renamed"
            );
            since.past.doubt = Some(
                Diagnostic::new(message)
                    .hint("check that by hand, and run this change without `--since`"),
            );
            since.affected = graph.nodes().collect();
            return Ok(since);
        }
    };
    let mut changed = differing_from(graph, &base);
    since.edits = changed
        .iter()
        .map(|&node| (node, edits(graph, node, &base, reference)))
        .collect();
    for unit in graph.units() {
        if let Some(file) = possibly_read(graph, unit, &files)
            && changed.insert(unit)
        {
            since
                .edits
                .insert(unit, vec![format!("it may read {file}, which changed")]);
        }
    }
    // A unit that reads what tfgraph cannot name may be touched by any change.
    changed.extend(
        graph
            .units()
            .filter(|&unit| graph.summary(unit).health.uncached.is_some()),
    );
    changed.extend(
        graph
            .units()
            .filter(|&unit| graph.unit(unit).lacks_its_source()),
    );
    changed.extend(unreadable);
    // The base has the present content of an output that git lacks, so what that shapes is not known.
    let stirred = graph.dag.with_dependents(&changed);
    let of_present = graph.outputs_read_by_project().into_iter();
    let of_present = of_present
        .filter(|(maker, _)| stirred.contains(maker))
        .map(|(maker, path)| (graph.id(maker), path));
    let generators = BTreeSet::from_iter(graph.generators().map(|node| graph.id(node)));
    let of_base = base
        .outputs_read_by_project()
        .into_iter()
        .map(|(maker, path)| (base.id(maker), path));
    let of_gone = of_base.filter(|(id, _)| !generators.contains(id));
    for (maker, path) in of_present
        .chain(of_gone)
        .filter(|(_, path)| !files.contains(path))
    {
        for unit in graph.units().filter(|&unit| changed.insert(unit)) {
            since.edits.insert(
                unit,
                vec![format!("the project reads {path}, and {maker} changed")],
            );
        }
    }
    // A move that an earlier run has left undone needs both of its units.
    for block in &graph.project().moves {
        if block.units().any(|unit| changed.contains(&unit)) {
            changed.extend(block.units());
        }
    }
    since.affected = graph.dag_with_cycles().with_dependents(&changed);
    since.past = Base::of(graph, &base, &commit, &changed);
    since.removed = removed_units(graph, &base, &added);
    let tip = tip?;
    if tip != merge_base
        && let Some(Ok(Earlier { graph: newer, .. })) = at_commit(graph, &tip)?
    {
        let moved_on: BTreeSet<&str> = differing_from(&newer, &base)
            .into_iter()
            .map(|node| newer.id(node))
            .collect();
        since.outdated = graph
            .nodes()
            .filter(|&node| moved_on.contains(graph.id(node)))
            .collect();
    }
    since.base = Some(base);
    since.changed_files = files;
    Ok(since)
}

/// One of the files that a unit may read by a path which only other units' values complete.
fn possibly_read<'f>(
    graph: &Graph,
    unit: NodeId,
    files: &'f [ProjectPath],
) -> Option<&'f ProjectPath> {
    let globs = &graph.summary(unit).inputs.possible_files;
    if globs.is_empty() {
        return None;
    }
    let globs = matcher(globs).ok();
    files
        .iter()
        .find(|file| globs.as_ref().is_none_or(|it| it.is_match(file.as_str())))
}

/// Git says nothing of what it cannot read, so any of these may have changed.
fn with_unreadable_inputs(graph: &Graph) -> BTreeSet<NodeId> {
    let has_one =
        |&node: &NodeId| !graph.problems(node).is_empty() && graph.trace(node).met_unreadable();
    graph.nodes().filter(has_one).collect()
}

fn differing_from(graph: &Graph, base: &Graph) -> BTreeSet<NodeId> {
    let before: HashMap<&str, NodeId> = base.nodes().map(|node| (base.id(node), node)).collect();
    let differs = |&node: &NodeId| match (before.get(graph.id(node)), inputs_digest(graph, node)) {
        (Some(&old), Some(now)) => inputs_digest(base, old) != Some(now),
        _ => true,
    };
    Vec::from_iter(graph.nodes())
        .into_par_iter()
        .filter(differs)
        .collect()
}

fn edits(graph: &Graph, node: NodeId, base: &Graph, reference: &str) -> Vec<String> {
    let old = base
        .project()
        .position(graph.id(node))
        .filter(|_| graph.is_unit(node));
    let Some(old) = old else {
        return vec![format!("it is new since {reference}")];
    };
    let parts = |graph: &Graph, unit: NodeId| {
        graph.with_sources(unit, Parts::clone(&graph.summary(unit).inputs.parts))
    };
    let edits = Part::differences(&parts(base, old), &parts(graph, node));
    if edits.is_empty() {
        return vec![format!("its settings changed since {reference}")];
    }
    edits
}

/// Whether the unit with this id differs between two commits' graphs.
pub fn differs_between(id: &str, one: &Graph, other: &Graph) -> bool {
    let digest = |graph: &Graph| inputs_digest(graph, graph.project().position(id)?);
    digest(one) != digest(other)
}

/// Stands for all of a node's inputs but states and other nodes' results. `None` if they cannot
/// be told.
pub fn inputs_digest(graph: &Graph, node: NodeId) -> Option<Digest> {
    let needs: BTreeSet<&str> = graph
        .needs(node)
        .into_iter()
        .map(|need| graph.id(need))
        .collect();
    let problems = |errors: &[Diagnostic]| {
        errors
            .iter()
            .map(|error| error.message.clone())
            .collect::<Vec<_>>()
    };
    let Node::Unit(unit) = graph.node(node) else {
        let job = graph.job(node);
        return Some(Digest::of_value(&(
            &job.parts,
            needs,
            problems(job.error.as_slice()),
        )));
    };
    let summary = graph.summary(node);
    let project = graph.project();
    let tree = Tracker::new(&graph.files, &graph.loaded.analyzer.hash);
    let hooks = project
        .hooks
        .iter()
        .filter(|hook| hook.covers(unit))
        .map(|hook| {
            let own = hook.for_unit(project, &tree, unit).ok()?;
            let counted = CommandParts::of_hook(&tree, graph.hash(), unit, &own, &|path| {
                graph.loaded.is_report(path)
            });
            Some((hook.on as u8, counted.ok()?.parts))
        });
    let hooks: Vec<_> = hooks.collect::<Option<_>>()?;
    let login = CommandParts::of_credentials_command(&tree, graph.hash(), unit).ok()?;
    let parts = (
        login.parts,
        summary.inputs.digest,
        summary.inputs.wiring,
        &summary.state.backend,
        problems(&summary.health.errors),
    );
    Some(Digest::of_value(&(
        parts,
        needs,
        hooks,
        &unit.settings.engine,
        engine_pins(graph, &unit.home),
        shape_of(graph, node),
    )))
}

/// What the Buildfile asks to be done to a unit's state beside its plan.
fn shape_of(graph: &Graph, unit: NodeId) -> impl serde::Serialize {
    let project = graph.project();
    let moves = project
        .moves
        .iter()
        .filter(|it| it.units().any(|node| node == unit));
    let moves = moves.map(|it| {
        (
            &it.source(&project.units).id,
            graph.id(it.to),
            &it.resources,
            // A stack that has taken the old name may go again.
            project
                .position(it.source(&project.units).id.as_str())
                .is_some(),
            former_place(it),
        )
    });
    let settings = &graph.unit(unit).settings;
    (
        settings.destroy,
        settings.manual,
        &settings.protect_resources,
        Vec::from_iter(moves),
        // What its former stage has left undone is in none of the new one's commits.
        project
            .stages_of(graph.unit(unit))
            .first()
            .map(|it| it.to_string())
            .filter(|_| !project.stages.is_empty()),
    )
}

/// Where a block says that a unit which is gone had its state.
fn former_place(block: &Move) -> Option<impl serde::Serialize> {
    let MoveSource::Former(spec) = &block.from else {
        return None;
    };
    let backend_config = Vec::from_iter(
        spec.settings
            .backend_config
            .iter()
            .map(BackendConfig::canonical),
    );
    Some((&spec.home, &spec.settings.workspace, backend_config))
}

/// The version managers' files that choose the engine, whose version is in a plan's key.
fn engine_pins(graph: &Graph, dir: &ProjectPath) -> Vec<(ProjectPath, Probe)> {
    let parent = |dir: &ProjectPath| (!dir.is_root() && !dir.is_outside()).then(|| dir.parent());
    let mut pins = Vec::new();
    for dir in std::iter::successors(Some(dir.clone()), parent) {
        for name in VERSION_FILES
            .iter()
            .filter(|name| graph.files.lists(&dir, name) != Ok(false))
        {
            let path = dir.join(name);
            pins.push((path.clone(), graph.files.probe(&path)));
        }
    }
    pins
}
