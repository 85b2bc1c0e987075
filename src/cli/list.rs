//! `list`.

use clap::Args;
use serde::Serialize;

use super::exit::{Exit, SUCCESS};
use super::session::{Globals, Selectors};
use crate::analysis::Graph;
use crate::graph::NodeId;
use crate::report::{out, print_json};
use crate::state::Located;

const WIDEST_COLUMN: usize = 60;

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    selectors: Selectors,
    /// Also say of each directory of configuration why it is or is not a stack
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listing<'a> {
    version: u32,
    units: Vec<ListedUnit<'a>>,
    /// Tasks and declared templates.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<ListedGenerator<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    candidates: Option<Vec<Candidate<'a>>>,
}

#[derive(Serialize)]
struct ListedUnit<'a> {
    id: &'a str,
    path: &'a str,
    needs: Vec<&'a str>,
    env: Option<&'a str>,
    tags: &'a [String],
    workspace: Option<&'a str>,
    needs_workspace: bool,
}

#[derive(Serialize)]
struct ListedGenerator<'a> {
    id: &'a str,
    outputs: Vec<&'a str>,
    needs: Vec<&'a str>,
}

#[derive(Serialize)]
struct Candidate<'a> {
    path: &'a str,
    stack: bool,
    reason: String,
}

fn listed<'a>(graph: &'a Graph, node: NodeId) -> ListedUnit<'a> {
    let unit = graph.unit(node);
    let summary = graph.summary(node);
    ListedUnit {
        id: unit.id.as_str(),
        path: unit.home.as_str(),
        needs: graph
            .unit_needs(node)
            .into_iter()
            .map(|need| graph.id(need))
            .collect(),
        env: unit.env_name(),
        tags: &unit.settings.tags,
        workspace: summary.state.workspace.as_deref(),
        needs_workspace: summary.state.located == Located::NeedsWorkspace,
    }
}

impl List {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open_offline()?.never_fetching();
        let graph = session.graph()?;
        let nodes = if self.all && graph.is_empty() {
            Default::default()
        } else {
            session.survey(&graph, &self.selectors, false)?.nodes
        };
        let candidates = graph
            .project()
            .candidates
            .iter()
            .map(|candidate| Candidate {
                path: candidate.dir.as_str(),
                stack: candidate.verdict.is_stack(),
                reason: candidate.verdict.to_string(),
            });
        let generator = |node| ListedGenerator {
            id: graph.id(node),
            outputs: graph
                .node(node)
                .outputs()
                .iter()
                .map(|it| it.as_str())
                .collect(),
            needs: graph
                .needs(node)
                .into_iter()
                .map(|need| graph.id(need))
                .collect(),
        };
        let listing = Listing {
            version: 1,
            files: graph
                .generators()
                .filter(|it| nodes.contains(it))
                .map(generator)
                .collect(),
            units: nodes
                .into_iter()
                .filter(|&node| graph.is_unit(node))
                .map(|unit| listed(&graph, unit))
                .collect(),
            candidates: self.all.then(|| candidates.collect()),
        };
        if self.json {
            print_json(&listing)
        } else {
            out(&listing.text())
        }
        Ok(SUCCESS)
    }
}

impl Listing<'_> {
    fn text(&self) -> String {
        let ids = self.units.iter().map(|unit| unit.id);
        let paths = self
            .candidates
            .iter()
            .flatten()
            .map(|candidate| candidate.path);
        let longest = ids
            .chain(self.files.iter().map(|it| it.id))
            .chain(paths)
            .map(|name| name.chars().count())
            .max();
        let width = longest.unwrap_or(0).min(WIDEST_COLUMN);

        let mut text = String::new();
        for unit in &self.units {
            let line = format!("{:width$}  {}", unit.id, unit.details().join("  "));
            text += line.trim_end();
            text.push('\n');
        }
        for ListedGenerator { id, outputs, needs } in &self.files {
            let lists = [("writes", outputs), ("needs", needs)]
                .into_iter()
                .filter(|(_, list)| !list.is_empty());
            let details =
                Vec::from_iter(lists.map(|(verb, list)| format!("{verb} {}", list.join(", "))));
            text += format!("{id:width$}  {}", details.join("  ")).trim_end();
            text.push('\n');
        }
        if let Some(candidates) = &self.candidates {
            text += "\nDirectories of configuration:\n";
            for Candidate {
                path,
                stack,
                reason,
            } in candidates
            {
                let verdict = if *stack { "a stack" } else { "no stack" };
                text += &format!("{path:width$}  {verdict}: {reason}\n");
            }
        }
        text
    }
}

impl ListedUnit<'_> {
    fn details(&self) -> Vec<String> {
        let mut details = Vec::new();
        if !self.id.starts_with(self.path) {
            details.push(self.path.to_owned());
        }
        if !self.needs.is_empty() {
            details.push(format!("needs {}", self.needs.join(", ")));
        }
        if self.needs_workspace {
            details.push("(needs a workspace)".to_owned());
        }
        details
    }
}
