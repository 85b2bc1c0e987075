//! Turns a command line's selectors into nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::since::{BEHIND, Since, compare_with};
use crate::analysis::{Encrypted, Graph, Node, VarFlag};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::graph::NodeId;
use crate::lang::{parse_variable_flag, read_variable_file};
use crate::project::{EnvFilter, Selector, UnitSpec};
use crate::state::{Address, Backend};

#[derive(Clone)]
pub struct Request {
    pub selectors: Vec<String>,
    pub exclude: Vec<String>,
    pub envs: Vec<String>,
    /// Where paths start.
    pub from: ProjectPath,
    pub since: Option<String>,
    pub dependents: bool,
    pub dependencies: bool,
    /// The units that were removed since `since` are to be destroyed.
    pub destroy_removed: bool,
    /// No other unit is suggested for a mistyped one, which must not be destroyed in its place.
    pub destroys: bool,
}

/// A unit that `--since` finds gone, and whose state has no heir.
#[derive(Clone)]
pub struct RemovedUnit {
    pub id: String,
    pub address: Option<Address>,
    pub backend: Backend,
    pub workspace: Option<String>,
    pub is_protected: bool,
    /// The ids of the units that it needed.
    pub reads: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub struct Selection {
    pub nodes: BTreeSet<NodeId>,
    /// Those of them that are there only because others need them.
    pub needed: BTreeSet<NodeId>,
    /// With `--since`, why each is there.
    pub edits: BTreeMap<NodeId, Vec<String>>,
    /// With `--since`, all of them, whatever was asked for.
    pub removed: Vec<RemovedUnit>,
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

/// Also gives what `--since` found. Its removed units are those that are to be destroyed.
pub fn select_since<'a>(
    graph: &Graph<'a>,
    request: &Request,
) -> Result<(Selection, Option<Since<'a>>)> {
    check_not_empty(graph)?;
    let project = graph.project();
    let envs = EnvFilter::new(&request.envs, &project.envs)?;
    let parse = |texts: &[String]| -> Result<Vec<Selector>> {
        let selectors = texts
            .iter()
            .map(|text| Selector::new(text, &request.from))
            .collect::<Result<Vec<_>>>()?;
        match selectors
            .iter()
            .find(|selector| !graph.nodes().any(|node| matches(graph, selector, node)))
        {
            Some(selector) if request.destroys => Err(selector.matches_nothing(&[])),
            Some(selector) => Err(selector.matches_nothing(&project.units)),
            None => Ok(selectors),
        }
    };
    let selectors = parse(&request.selectors)?;
    let exclude = parse(&request.exclude)?;
    let allowed = |&node: &NodeId| {
        let named = |unit| selectors.iter().any(|selector| selector.names(unit));
        !matches!(graph.node(node), Node::Unit(unit) if unit.settings.manual && !named(unit))
            && !exclude
                .iter()
                .any(|selector| matches(graph, selector, node))
    };
    let in_env = |&node: &NodeId| envs.admits(graph.node(node).env());
    let asked = |&node: &NodeId| match graph.node(node) {
        _ if !selectors.is_empty() => selectors
            .iter()
            .any(|selector| matches(graph, selector, node)),
        _ if request.from.is_root() => true,
        Node::Unit(unit) => unit.home.under(&request.from).is_some(),
        _ => false,
    };
    let mut nodes: BTreeSet<NodeId> = graph.nodes().filter(asked).filter(in_env).collect();
    if nodes.is_empty() {
        return Err(nothing_selected(request));
    }
    if request.dependents {
        nodes = graph
            .dag_with_cycles()
            .with_dependents(&nodes)
            .into_iter()
            .filter(in_env)
            .collect();
    }
    if request.destroy_removed {
        check_all_is_seen(graph)?;
    }
    let mut notices = project.notices.clone();
    let mut since = request
        .since
        .as_ref()
        .map(|reference| compare_with(graph, reference))
        .transpose()?;
    let mut edits = BTreeMap::new();
    let mut removed = Vec::new();
    if let Some(since) = &mut since {
        nodes.retain(|node| since.affected.contains(node));
        edits = std::mem::take(&mut since.edits);
        notices.append(&mut since.notices);
        if let Some(base) = &since.base {
            removed.extend(since.removed.iter().map(|&unit| as_removed(base, unit)));
            since
                .removed
                .retain(|&unit| covers(request, &envs, &selectors, &exclude, base.unit(unit)));
            let is_left =
                |unit: &&NodeId| !request.destroy_removed || base.unit(**unit).settings.manual;
            let left = since.removed.iter().filter(is_left);
            notices.extend(left.map(|&unit| removed_notice(base.unit(unit), &since.reference)));
            since.removed.retain(|unit| !is_left(&unit));
        }
    }
    nodes.retain(allowed);
    let asked_for = nodes.clone();
    // What an excluded node needs stays out, and the files that a selected one reads are always
    // made.
    let mut open: Vec<NodeId> = nodes.iter().copied().collect();
    while let Some(node) = open.pop() {
        let needs = graph
            .needs(node)
            .into_iter()
            .filter(|&need| request.dependencies || !graph.is_unit(need));
        open.extend(needs.filter(allowed).filter(|&need| nodes.insert(need)));
    }
    check_variable_flags(graph, &nodes)?;
    notices.extend(unfetched_notice(graph, &nodes));
    if let Some(behind) = since
        .as_ref()
        .and_then(|since| behind_notice(graph, since, &nodes))
    {
        notices.insert(0, behind);
    }
    let needed = &nodes - &asked_for;
    Ok((
        Selection {
            nodes,
            needed,
            edits,
            removed,
            notices,
        },
        since,
    ))
}

pub fn as_removed(graph: &Graph, unit: NodeId) -> RemovedUnit {
    let state = &graph.summary(unit).state;
    RemovedUnit {
        id: graph.id(unit).to_owned(),
        address: state.located.address().cloned(),
        backend: state.backend.clone(),
        workspace: state.workspace.clone(),
        is_protected: graph.unit(unit).settings.protect,
        reads: graph
            .unit_needs(unit)
            .into_iter()
            .map(|it| graph.id(it).to_owned())
            .collect(),
    }
}

/// What a colleague has merged and applied shows in this branch's plans as being undone.
fn behind_notice(graph: &Graph, since: &Since, nodes: &BTreeSet<NodeId>) -> Option<Diagnostic> {
    let ids: Vec<&str> = since
        .outdated
        .intersection(nodes)
        .map(|&node| graph.id(node))
        .collect();
    let reference = &since.reference;
    let message = format!(
        "{BEHIND} {reference}, which has changed {}, so its plans may undo that",
        ids.join(", ")
    );
    (!ids.is_empty())
        .then(|| Diagnostic::new(message).hint(format!("merge {reference}, or rebase on it")))
}

/// A command that fetches nothing says what it could not see.
fn unfetched_notice(graph: &Graph, nodes: &BTreeSet<NodeId>) -> Option<Diagnostic> {
    let has_unseen =
        |&&node: &&NodeId| graph.is_unit(node) && !graph.summary(node).install.unfetched.is_empty();
    let mut units = nodes.iter().filter(has_unseen);
    let &first = units.next()?;
    let install = &graph.summary(first).install;
    if install.may_fetch {
        return None;
    }
    let others = match units.count() {
        0 => String::new(),
        count => format!(", nor have modules of {count} more"),
    };
    let message = format!(
        "module `{}` of `{}` has not been fetched{others}, so the files and states read there are not seen",
        install.unfetched[0],
        graph.id(first)
    );
    Some(Diagnostic::new(message).hint("`tfgraph build` fetches modules"))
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

fn matches(graph: &Graph, selector: &Selector, node: NodeId) -> bool {
    match graph.node(node) {
        Node::Unit(unit) => selector.matches(unit),
        Node::Task(task) => {
            selector.is_id(&task.id)
                || task
                    .outputs
                    .iter()
                    .any(|output| selector.matches_named(&task.id, output))
        }
        Node::Template(template) => selector.matches_named(&template.id, &template.output),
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

/// Whether a request would select a unit that is gone.
fn covers(
    request: &Request,
    envs: &EnvFilter,
    selectors: &[Selector],
    exclude: &[Selector],
    unit: &UnitSpec,
) -> bool {
    let is_asked = match selectors {
        [] => request.from.is_root() || unit.home.under(&request.from).is_some(),
        _ => selectors.iter().any(|selector| selector.matches(unit)),
    };
    let is_in_env = envs.admits(unit.env.as_deref());
    is_asked && is_in_env && !exclude.iter().any(|selector| selector.matches(unit))
}

fn removed_notice(unit: &UnitSpec, reference: &str) -> Diagnostic {
    let id = &unit.id;
    let command = if unit.settings.manual {
        format!("it was `manual`, so only `tfgraph destroy {id}` at {reference} destroys them")
    } else {
        format!("`tfgraph apply --since {reference} --destroy-removed` does")
    };
    Diagnostic::new(format!(
        "`{id}` was REMOVED since {reference}, and nothing will destroy its resources; {command}"
    ))
    .hint("if it was renamed, say so in a `moved` block")
}
