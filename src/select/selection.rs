//! Turns a command line's selectors into nodes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::base::Base;
use super::notices::{behind_notice, removed_notice, unfetched_notice};
use super::request::{Request, Scope};
use super::since::{Since, compare_as, differs_between};
use crate::analysis::{Encrypted, Graph, Node, VarFlag};
use crate::base::{Diagnostic, Result};
use crate::graph::NodeId;
use crate::lang::{parse_variable_flag, read_variable_file};
use crate::project::Selector;

#[derive(Clone, Default)]
pub struct Selection {
    pub nodes: BTreeSet<NodeId>,
    /// Those of them that are there only because others need them.
    pub needed: BTreeSet<NodeId>,
    /// With `--since`, why each is there.
    pub edits: BTreeMap<NodeId, Vec<String>>,
    /// With `--since`, the ids of all removed units, whatever was asked for.
    pub removed: BTreeSet<String>,
    pub past: Base,
    /// The envs that `--env` leaves out.
    pub other_envs: BTreeSet<String>,
    /// Those that are only needed, and for which a reviewed report has no changes.
    pub left_alone: BTreeSet<NodeId>,
    /// What is pending in that report, and lies beyond the walls.
    pub beyond_walls: BTreeSet<String>,
    /// The ids of the units that only a stage's earlier commits select, and not `--since`.
    pub leftovers: BTreeSet<String>,
    /// Those that both do.
    pub with_leftovers: BTreeSet<String>,
    pub notices: Vec<Diagnostic>,
}

impl Selection {
    pub fn of(nodes: BTreeSet<NodeId>) -> Selection {
        Selection {
            nodes,
            ..Selection::default()
        }
    }
}

pub fn select(graph: &Graph, request: &Request) -> Result<Selection> {
    Ok(select_since(graph, request)?.0)
}

/// Also gives what was found beside each commit. Their removed units are those that are to be destroyed.
pub fn select_since<'a>(
    graph: &Graph<'a>,
    request: &Request,
) -> Result<(Selection, Vec<Since<'a>>)> {
    // A stage may have nothing left but what it is to destroy.
    if request.stage.is_none() {
        check_not_empty(graph)?;
    }
    let project = graph.project();
    let scope = Scope::new(graph, request)?;
    let is_in_env = |&node: &NodeId| scope.is_in_env(graph.node(node));
    let is_pending = |node: NodeId| {
        request
            .pending
            .as_ref()
            .is_some_and(|it| it.contains(graph.id(node)))
    };

    let asked = graph
        .nodes()
        .filter(|&node| scope.asks_for(graph.node(node)));
    let mut nodes: BTreeSet<NodeId> = asked.filter(is_in_env).collect();
    if nodes.is_empty() && request.stage.is_none() {
        return Err(nothing_selected(request));
    }
    if request.dependents {
        nodes = graph.dag_with_cycles().with_dependents(&nodes);
        nodes.retain(is_in_env);
    }
    nodes.retain(|&node| scope.allows(node));

    let other_envs = project
        .envs
        .iter()
        .filter(|env| !scope.envs.admits(Some(env)));
    let mut selection = Selection {
        notices: project.notices.clone(),
        other_envs: other_envs.map(|env| env.name.clone()).collect(),
        ..Selection::default()
    };
    let mut bases = compare_with_all(graph, request)?;
    let mut stirred = add_passed_commits(graph, request, &mut bases)?;
    let owed = request.owed.iter().filter_map(|id| project.position(id));
    stirred.extend(
        graph
            .dag_with_cycles()
            .with_dependents(&owed.filter(|&it| scope.allows(it)).collect()),
    );
    if !bases.is_empty() && !request.takes_unaffected {
        let is_affected = |node: &NodeId| {
            stirred.contains(node) || bases.iter().any(|since| since.affected.contains(node))
        };
        nodes.retain(|node| is_affected(node) || is_pending(*node));
    }
    let mut seen = HashSet::new();
    for since in &mut bases {
        // Of the commits that have a removed unit, the newest has the code that was applied last.
        if let Some(base) = &since.base {
            since
                .removed
                .retain(|&unit| seen.insert(state_of(base, unit)));
        }
        selection.take_in(graph, since, request, &scope);
    }
    if let [own, earlier @ ..] = &bases[..]
        && request.since.is_some()
    {
        selection.tell_leftovers(graph, &nodes, own, earlier);
    }
    if request.destroy_removed {
        check_all_is_seen(graph)?;
        selection.past.doubt.clone().map_or(Ok(()), Err)?;
    }

    // What an excluded node needs stays out.
    let mut open: Vec<NodeId> = nodes.iter().copied().collect();
    while let Some(node) = open.pop() {
        for need in graph.needs(node) {
            if scope.takes_along(need) && nodes.insert(need) {
                selection.needed.insert(need);
                open.push(need);
            }
        }
    }
    if request.writes && !request.destroys {
        add_reading_templates(graph, &scope, &mut nodes);
    }
    if let Some(pending) = &request.pending {
        let needed = selection.needed.iter().copied();
        selection.left_alone = needed
            .filter(|&node| request.writes && graph.is_unit(node) && !is_pending(node))
            .collect();
        let former = |id: &str| {
            bases.iter().find_map(|since| {
                let base = since.base.as_ref()?;
                Some(base.unit(base.project().position(id)?))
            })
        };
        let is_inside = |id: &str| match (project.position(id), former(id)) {
            (Some(node), _) => nodes.contains(&node),
            (None, Some(gone)) => scope.covers(gone),
            (None, None) => scope.covers_id(id),
        };
        selection.beyond_walls = pending
            .iter()
            .filter(|id| !is_inside(id))
            .cloned()
            .collect();
    }

    check_variable_flags(graph, &nodes)?;
    selection.notices.extend(unfetched_notice(graph, &nodes));
    let behind = bases
        .first()
        .filter(|_| request.since.is_some())
        .and_then(|since| behind_notice(graph, since, &nodes));
    selection.notices.splice(..0, behind);
    Ok((Selection { nodes, ..selection }, bases))
}

fn compare_with_all<'a>(graph: &Graph<'a>, request: &Request) -> Result<Vec<Since<'a>>> {
    let since = request
        .since
        .iter()
        .map(|it| compare_as(graph, it, request.since_name.as_ref().unwrap_or(it)));
    let earlier = request
        .earlier
        .iter()
        .map(|commit| compare_as(graph, commit, &format!("{commit:.12}")));
    since.chain(earlier).collect()
}

/// Gives the nodes that those affect. Only a commit with a removed unit of its own becomes a base.
fn add_passed_commits<'a>(
    graph: &Graph<'a>,
    request: &Request,
    bases: &mut Vec<Since<'a>>,
) -> Result<BTreeSet<NodeId>> {
    let mut affected = BTreeSet::new();
    for commit in &request.passed {
        let mut since = compare_as(graph, commit, &format!("{commit:.12}"))?;
        affected.append(&mut since.affected);
        let Some(base) = &since.base else { continue };
        let is_known = |id: &str| {
            bases
                .iter()
                .flat_map(|it| &it.base)
                .any(|it| it.project().position(id).is_some())
        };
        since.removed.retain(|&unit| !is_known(base.id(unit)));
        if !since.removed.is_empty() {
            bases.push(Since {
                past: Base::default(),
                notices: Vec::new(),
                ..since
            });
        }
    }
    Ok(affected)
}

/// The same for two units with one state, also where they have different ids.
fn state_of(graph: &Graph, unit: NodeId) -> String {
    let address = graph.summary(unit).state.located.address();
    address.map_or_else(|| graph.id(unit).to_owned(), ToString::to_string)
}

impl Selection {
    fn tell_leftovers(
        &mut self,
        graph: &Graph,
        nodes: &BTreeSet<NodeId>,
        own: &Since,
        earlier: &[Since],
    ) {
        for since in earlier {
            for &node in nodes.intersection(&since.affected) {
                let id = graph.id(node);
                if !own.affected.contains(&node) {
                    self.leftovers.insert(id.to_owned());
                } else if own
                    .base
                    .as_ref()
                    .zip(since.base.as_ref())
                    .is_some_and(|(one, other)| differs_between(id, one, other))
                {
                    self.with_leftovers.insert(id.to_owned());
                }
            }
            if let Some(base) = &since.base {
                self.leftovers
                    .extend(since.removed.iter().map(|&unit| base.id(unit).to_owned()));
            }
        }
    }

    /// Leaves in `since` only the removed units that are to be destroyed.
    fn take_in(&mut self, graph: &Graph, since: &mut Since, request: &Request, scope: &Scope) {
        for (node, edits) in std::mem::take(&mut since.edits) {
            self.edits.entry(node).or_insert(edits);
        }
        self.past.absorb(std::mem::take(&mut since.past));
        self.notices.append(&mut since.notices);
        let Some(base) = &since.base else { return };
        self.removed
            .extend(since.removed.iter().map(|&unit| base.id(unit).to_owned()));
        if request.stage.is_some() {
            let has_no_stage =
                |unit: &&NodeId| graph.project().stages_of(base.unit(**unit)).is_empty();
            self.notices.extend(
                since
                    .removed
                    .iter()
                    .filter(has_no_stage)
                    .map(|&unit| removed_notice(base.unit(unit), &since.merge_base)),
            );
        }
        since.removed.retain(|&unit| scope.covers(base.unit(unit)));
        let is_left = |unit: &NodeId| !request.destroy_removed || base.unit(*unit).settings.manual;
        for unit in since.removed.extract_if(.., is_left) {
            self.notices
                .push(removed_notice(base.unit(unit), &since.reference));
        }
    }
}

/// What is applied shows in the templates that read it. They take the other units as those are applied.
fn add_reading_templates(graph: &Graph, scope: &Scope, nodes: &mut BTreeSet<NodeId>) {
    let is_inside =
        |&node: &NodeId| scope.allows(node) && scope.envs.admits(graph.node(node).env());
    let reads_one = |&node: &NodeId| {
        matches!(graph.node(node), Node::Template(_))
            && !graph.unit_needs(node).is_disjoint(nodes)
            && graph
                .unit_needs(node)
                .iter()
                .all(|&unit| scope.is_in_stage(graph.node(unit)))
    };
    let readers = graph
        .generators()
        .filter(reads_one)
        .filter(is_inside)
        .collect();
    nodes.extend(
        graph
            .with_generators_needed(readers)
            .into_iter()
            .filter(is_inside),
    );
}

/// The task or template with this id, for a command that takes one node.
pub fn one_generator(graph: &Graph, name: &str) -> Option<NodeId> {
    graph.generators().find(|&node| graph.id(node) == name)
}

/// The one unit that a command such as `show` is about.
pub fn one_unit(graph: &Graph, request: &Request) -> Result<NodeId> {
    let text = request.selectors.first().map_or(".", String::as_str);
    let selection = select(
        graph,
        &Request {
            dependents: false,
            dependencies: false,
            ..request.clone()
        },
    )?;
    let selector = Selector::new(text, &request.from)?;
    let units = &graph.project().units;
    let mut found: Vec<NodeId> = selection
        .nodes
        .into_iter()
        .filter(|&node| graph.is_unit(node))
        .collect();
    if found.iter().any(|&unit| selector.names(&units[unit])) {
        found.retain(|&unit| selector.names(&units[unit]));
    }
    match found[..] {
        [only] => Ok(only),
        [] => Err(selector.matches_nothing(units)),
        _ => {
            let some: Vec<&str> = found.iter().take(5).map(|&unit| graph.id(unit)).collect();
            Err(Diagnostic::new(format!(
                "`{text}` matches {} units, and this command takes one",
                found.len()
            ))
            .hint(format!(
                "name it in full or add `--env`; among them are {}",
                some.join(", ")
            )))
        }
    }
}

fn check_not_empty(graph: &Graph) -> Result<()> {
    if !graph.is_empty() {
        return Ok(());
    }
    let project = graph.project();
    let candidates = project
        .candidates
        .iter()
        .map(|it| format!("{} is none: {}", it.dir, it.verdict));
    let lines: Vec<String> = candidates
        .take(20)
        .chain(project.notices.iter().map(ToString::to_string))
        .collect();
    let hint = match project.candidates.first() {
        Some(first) => format!(
            "name them in a Buildfile: `project {{ stacks = [\"{}\"] }}`",
            first.dir
        ),
        None => {
            "run tfgraph in a repository with `.tf` files, or start one with `tfgraph new`".into()
        }
    };
    let root = crate::files::Tree::root(&graph.files).display();
    Err(
        Diagnostic::new(format!("there is no stack, template or task in {root}"))
            .detail(lines.join("\n"))
            .hint(hint),
    )
}

/// What cannot be read may hold a stack that seems to be removed, or a reader of one.
fn check_all_is_seen(graph: &Graph) -> Result<()> {
    let Some(dir) = graph.project().unreadable.first() else {
        return Ok(());
    };
    let message =
        format!("tfgraph cannot tell which units were removed, since it cannot read {dir}");
    Err(Diagnostic::new(message).hint("make it readable, or name it in the project's `exclude`"))
}

fn nothing_selected(request: &Request) -> Diagnostic {
    match request.selectors.is_empty() && !request.from.is_root() {
        true => Diagnostic::new(format!("there is no unit under {}", request.from)).hint(
            "run tfgraph from the project's root, or name a unit; `tfgraph list` there shows them",
        ),
        false => Diagnostic::new(format!(
            "no selected unit is in the env {}",
            request.envs.join(" or ")
        )),
    }
}

/// Terraform only prints an error for some of these, and then plans with the defaults.
fn check_variable_flags(graph: &Graph, nodes: &BTreeSet<NodeId>) -> Result<()> {
    let analyzer = graph.loaded.analyzer;
    let summaries = || {
        nodes
            .iter()
            .filter(|&&node| graph.is_unit(node))
            .map(|&unit| graph.summary(unit))
    };
    for flag in &analyzer.options.variables {
        let name = match flag {
            VarFlag::Value(text) => parse_variable_flag(text)?.name,
            VarFlag::File(path) => {
                let bytes = crate::files::Tree::read(&graph.files, path);
                let is_encrypted = bytes.is_ok_and(|it| Encrypted::of(path, &it).is_some());
                if graph.loaded.generated.maker(path).is_none() && !is_encrypted {
                    read_variable_file(&graph.files, &analyzer.parser, path)?;
                }
                continue;
            }
        };
        if summaries().next().is_some()
            && !summaries()
                .any(|summary| summary.health.partial || summary.declared.variables.contains(&name))
        {
            return Err(Diagnostic::new(format!(
                "no selected unit declares the variable `{name}`"
            ))
            .hint("declare it, or leave the `-var` out")
            .suggest(
                &name,
                summaries().flat_map(|summary| &summary.declared.variables),
            ));
        }
    }
    Ok(())
}
