//! The graph as text, Graphviz, Mermaid, JSON or HTML.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use serde::Serialize;

use super::html::{Card, Page};
use super::summary::plural;
use crate::analysis::{Graph, Link, Node, Part, Remote};
use crate::base::ProjectPath;
use crate::graph::NodeId;

#[derive(Clone, Copy, ValueEnum)]
pub enum DiagramFormat {
    Text,
    Dot,
    Mermaid,
    Json,
    Html,
}

#[derive(Serialize)]
pub struct Diagram {
    version: u32,
    pub nodes: Vec<Vertex>,
    /// From what needs to what is needed.
    pub edges: Vec<Arrow>,
    pub remote_states: Vec<RemoteState>,
}

#[derive(Serialize)]
pub struct Vertex {
    pub id: String,
    /// unit, task, template, module or file
    pub kind: &'static str,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arrow {
    pub from: String,
    pub to: String,
    pub why: String,
    /// `FILE:LINE`
    pub at: Option<String>,
}

#[derive(Serialize)]
pub struct RemoteState {
    unit: String,
    address: String,
    /// matched, external, unresolved or own
    status: &'static str,
    target: Option<String>,
    at: String,
}

fn remote_state(graph: &Graph, unit: NodeId, remote: &Remote) -> RemoteState {
    let link = graph.link(unit, remote);
    let target = match link {
        Link::Matched(unit) | Link::Probable(unit) => Some(graph.id(unit).to_owned()),
        Link::External(address) => Some(address.to_string()),
        Link::Own | Link::Unresolved => None,
    };
    RemoteState {
        unit: graph.id(unit).into(),
        address: remote.address.clone(),
        status: link.name(),
        target,
        at: remote.place.to_string(),
    }
}

pub fn describe_link(graph: &Graph, unit: NodeId, remote: &Remote) -> String {
    remote_state(graph, unit, remote).to_string()
}

impl std::fmt::Display for RemoteState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let RemoteState {
            address,
            status,
            at,
            ..
        } = self;
        match (&self.target, *status) {
            (Some(target), "unresolved") => {
                write!(f, "{address}: {status}, probably {target} ({at})")
            }
            (Some(target), _) => write!(f, "{address}: {status}, {target} ({at})"),
            (None, _) => write!(f, "{address}: {status} ({at})"),
        }
    }
}

impl Diagram {
    /// With `files`, also each unit's modules, templates and data files.
    pub fn new(graph: &Graph, selected: &BTreeSet<NodeId>, files: bool) -> Diagram {
        let (mut nodes, mut edges, mut remote_states) = (Vec::new(), BTreeSet::new(), Vec::new());
        let mut sources: BTreeMap<String, &'static str> = BTreeMap::new();
        for node in graph
            .dag
            .order()
            .into_iter()
            .filter(|node| selected.contains(node))
        {
            let id = graph.id(node).to_owned();
            let kind = match graph.node(node) {
                Node::Unit(_) => "unit",
                Node::Task(_) => "task",
                Node::Template(_) => "template",
            };
            edges.extend(
                graph
                    .edges(node)
                    .iter()
                    .chain(graph.reads_in_cycle(node))
                    .filter(|edge| selected.contains(&edge.to))
                    .map(|edge| Arrow {
                        from: id.clone(),
                        to: graph.id(edge.to).into(),
                        why: edge.via.to_string(),
                        at: edge.place.as_ref().map(ToString::to_string),
                    }),
            );
            if graph.is_unit(node) {
                let summary = graph.summary(node);
                remote_states.extend(
                    summary
                        .upstream
                        .remotes
                        .iter()
                        .map(|remote| remote_state(graph, node, remote)),
                );
            }
            for (path, kind) in files.then(|| files_of(graph, node)).into_iter().flatten() {
                let to = source_id(&path, kind);
                edges.insert(Arrow {
                    from: id.clone(),
                    to: to.clone(),
                    why: kind.into(),
                    at: None,
                });
                sources.insert(to, kind);
            }
            nodes.push(Vertex { id, kind });
        }
        nodes.extend(sources.into_iter().map(|(id, kind)| Vertex { id, kind }));
        Diagram {
            version: 1,
            nodes,
            edges: edges.into_iter().collect(),
            remote_states,
        }
    }

    pub fn draw(&self, format: DiagramFormat) -> String {
        match format {
            DiagramFormat::Text => self.text(),
            DiagramFormat::Dot => self.dot(),
            DiagramFormat::Mermaid => self.mermaid(),
            DiagramFormat::Json => serde_json::to_string_pretty(self).unwrap_or_default() + "\n",
            DiagramFormat::Html => self.page().html(),
        }
    }

    fn page(&self) -> Page {
        let card = |node: &Vertex| {
            let edges = || self.edges.iter().filter(|edge| edge.from == node.id);
            let reasons = edges().map(|Arrow { to, why, at, .. }| {
                (
                    "Needs",
                    format!(
                        "{to}: {why}{}",
                        at.as_ref().map(|at| format!(" ({at})")).unwrap_or_default()
                    ),
                )
            });
            let remotes = self
                .remote_states
                .iter()
                .filter(|remote| remote.unit == node.id);
            Card {
                id: node.id.clone(),
                summary: node.kind.into(),
                facts: reasons
                    .chain(remotes.map(|remote| ("Reads", remote.to_string())))
                    .collect(),
                needs: BTreeSet::from_iter(edges().map(|edge| edge.to.clone()))
                    .into_iter()
                    .collect(),
                ..Card::default()
            }
        };
        let subtitle = format!(
            "{}, {}",
            plural(self.nodes.len(), "node"),
            plural(self.pairs().len(), "edge")
        );
        Page {
            title: "tfgraph graph".into(),
            subtitle,
            cards: self.nodes.iter().map(card).collect(),
            ..Page::default()
        }
    }

    fn text(&self) -> String {
        let mut below: BTreeMap<&str, String> = BTreeMap::new();
        for Arrow { from, to, why, at } in &self.edges {
            let at = at.as_ref().map(|at| format!(" ({at})")).unwrap_or_default();
            *below.entry(from).or_default() += &format!("  ← {to}: {why}{at}\n");
        }
        self.remote_states.iter().for_each(|remote| {
            *below.entry(&remote.unit).or_default() += &format!("  · {remote}\n")
        });
        let roots = self
            .nodes
            .iter()
            .filter(|node| !node.id.starts_with("./") && !node.id.starts_with('/'));
        roots
            .map(|node| {
                format!(
                    "{}\n{}",
                    console::style(&node.id).bold(),
                    below.get(node.id.as_str()).map_or("", String::as_str)
                )
            })
            .collect()
    }

    /// One arrow for each pair, in the direction in which things are built, by the nodes' numbers.
    fn pairs(&self) -> BTreeSet<(usize, usize)> {
        let numbers: BTreeMap<&str, usize> = self
            .nodes
            .iter()
            .zip(0..)
            .map(|(node, at)| (node.id.as_str(), at))
            .collect();
        self.edges
            .iter()
            .map(|edge| (numbers[edge.to.as_str()], numbers[edge.from.as_str()]))
            .collect()
    }

    /// The remote states that are no unit's, each with the number of its reader.
    fn loose_ends(&self) -> impl Iterator<Item = (usize, String)> {
        let loose = self
            .remote_states
            .iter()
            .filter(|remote| matches!(remote.status, "external" | "unresolved"));
        loose.filter_map(|remote| {
            let reader = self.nodes.iter().position(|node| node.id == remote.unit)?;
            let name = remote
                .target
                .as_ref()
                .filter(|_| remote.status == "external")
                .unwrap_or(&remote.address);
            Some((reader, format!("{}: {name}", remote.status)))
        })
    }

    fn dot(&self) -> String {
        let quote = |text: &str| {
            text.replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('\n', "\\n")
        };
        let mut text = String::from("digraph tfgraph {\n  rankdir=LR;\n");
        for (node, at) in self.nodes.iter().zip(0..) {
            let shape = match node.kind {
                "unit" => "box",
                "module" => "component",
                "task" => "ellipse",
                _ => "note",
            };
            text += &format!("  n{at} [label=\"{}\", shape={shape}];\n", quote(&node.id));
        }
        text.extend(
            self.pairs()
                .iter()
                .map(|(from, to)| format!("  n{from} -> n{to};\n")),
        );
        for ((reader, label), at) in self.loose_ends().zip(0..) {
            text += &format!(
                "  r{at} [label=\"{}\", shape=box, style=dashed];\n  r{at} -> n{reader} [style=dashed];\n",
                quote(&label)
            );
        }
        text + "}\n"
    }

    fn mermaid(&self) -> String {
        // Mermaid reads Markdown and HTML inside quotes, and `#NN;` as a character.
        let plain = |c: char| c.is_alphanumeric() || " -./@:".contains(c);
        let quote = |text: &str| {
            text.chars()
                .map(|c| {
                    if plain(c) {
                        c.to_string()
                    } else {
                        format!("#{};", c as u32)
                    }
                })
                .collect::<String>()
        };
        let mut text = String::from("flowchart LR\n");
        for (node, at) in self.nodes.iter().zip(0..) {
            let (open, close) = if node.kind == "unit" {
                ("[", "]")
            } else {
                ("([", "])")
            };
            text += &format!("  n{at}{open}\"{}\"{close}\n", quote(&node.id));
        }
        text.extend(
            self.pairs()
                .iter()
                .map(|(from, to)| format!("  n{from} --> n{to}\n")),
        );
        text.extend(self.loose_ends().zip(0..).map(|((reader, label), at)| {
            format!("  r{at}[(\"{}\")] -.-> n{reader}\n", quote(&label))
        }));
        text
    }
}

/// What a node reads, each with its kind.
fn files_of(graph: &Graph, node: NodeId) -> BTreeMap<ProjectPath, &'static str> {
    let with_kind = |kind| move |path: &ProjectPath| (path.clone(), kind);
    if !graph.is_unit(node) {
        let mut found: BTreeMap<_, _> = graph
            .trace(node)
            .files_read()
            .map(with_kind("file"))
            .collect();
        if let Node::Template(template) = graph.node(node) {
            found.insert(template.source.clone(), "template");
        }
        return found;
    }
    let inputs = &graph.summary(node).inputs;
    let data = inputs.parts.keys().filter_map(|part| match part {
        Part::File(path) => Some(path),
        _ => None,
    });
    let files = data.chain(&inputs.rendered_from).map(with_kind("file"));
    let code = inputs.modules.iter().map(with_kind("module"));
    files
        .chain(code)
        .chain(inputs.templates.iter().map(with_kind("template")))
        .collect()
}

/// A directory can be a stack and a module at once, so a path is written as no unit's id can be.
fn source_id(path: &ProjectPath, kind: &str) -> String {
    format!(
        "{}{path}{}",
        if path.is_absolute() { "" } else { "./" },
        if kind == "module" { "/" } else { "" }
    )
}
