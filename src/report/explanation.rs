//! `explain`: why a unit is dirty or clean, and all that goes into its plan.

use console::style;

use super::diagram::describe_link;
use super::summary::{age, counts};
use crate::analysis::{Graph, Node, Part, Parts};
use crate::run::{Outcome, Verdict};

/// `way` says how its state was read.
pub fn explanation(graph: &Graph, outcome: &Outcome, way: Option<&str>) -> String {
    let (unit, summary) = (graph.unit(outcome.node), graph.summary(outcome.node));
    let verdict = match &outcome.verdict {
        Verdict::Cached(preview) => {
            let (plan, limit) = (&preview.plan, age(unit.settings.max_age()));
            format!(
                "is clean: planned {} ago with {}, and trusted for {limit}",
                age(plan.age()),
                counts(plan, preview.speculative)
            )
        }
        Verdict::Skipped
            if outcome
                .parts
                .as_ref()
                .is_some_and(|parts| parts.contains_key(&Part::Engine)) =>
        {
            "is dirty".into()
        }
        Verdict::Skipped if graph.reads_generated_files(outcome.node) => "may be dirty".into(),
        Verdict::Failed { .. } => "cannot be planned".into(),
        other => format!("is {}", other.name()),
    };
    let mut text = opening(outcome, &verdict);

    let mut section =
        |title: &str, lines: Vec<String>| text += &super::provenance::section(title, lines);
    let place = if summary.mirrored {
        "in a private mirror"
    } else {
        "in its own directory"
    };
    let state = outcome
        .identity
        .iter()
        .map(|identity| format!("its state is {}", identity.state));
    section(
        "unit",
        [format!("{} runs {place}", unit.source)]
            .into_iter()
            .chain(state)
            .chain(way.map(|way| format!("the state was read {way}")))
            .chain(crate::plan::way_to_providers(graph, graph.id(outcome.node)))
            .collect(),
    );
    section("needs", needs(graph, outcome));
    section(
        "remote states",
        summary
            .upstream
            .remotes
            .iter()
            .map(|remote| describe_link(graph, outcome.node, remote))
            .collect(),
    );
    let parts = outcome.parts.as_ref().unwrap_or(&summary.inputs.parts);
    for (title, lines) in inputs(&graph.with_sources(outcome.node, parts.clone())) {
        section(&title, lines);
    }
    section(
        "data sources, which only a plan can check",
        summary.inputs.data_sources.clone(),
    );
    text
}

/// The same for a task or a template.
pub fn generator_explanation(graph: &Graph, outcome: &Outcome) -> String {
    let verdict = match outcome.verdict {
        Verdict::UpToDate => "is up to date",
        Verdict::Skipped => "is out of date",
        Verdict::Deferred => "is deferred",
        _ => "cannot be made",
    };
    let mut text = opening(outcome, verdict);
    let node = graph.node(outcome.node);
    let mut parts = graph.job(outcome.node).parts.clone();
    match node {
        Node::Template(_) => parts = graph.with_sources(outcome.node, Parts::new()),
        _ => parts.retain(|part, _| *part != Part::Command),
    }
    let readers = graph
        .nodes()
        .filter(|&it| graph.needs(it).contains(&outcome.node));
    let sections = [
        (
            "writes".to_owned(),
            node.outputs().iter().map(ToString::to_string).collect(),
        ),
        ("needs".to_owned(), needs(graph, outcome)),
        (
            "is needed by".to_owned(),
            readers.map(|it| graph.id(it).to_owned()).collect(),
        ),
    ];
    let all = sections.into_iter().chain(inputs(&parts));
    text.extend(all.map(|(title, lines)| super::provenance::section(&title, lines)));
    text
}

/// The verdict, with its reasons and notes below it.
fn opening(outcome: &Outcome, verdict: &str) -> String {
    let mut text = format!("{} {verdict}\n", style(&outcome.id).bold());
    let lines = outcome.reasons.iter().chain(&outcome.notes);
    text.extend(lines.map(|line| format!("  {line}\n")));
    text
}

fn needs(graph: &Graph, outcome: &Outcome) -> Vec<String> {
    let line = |edge: &crate::analysis::Edge| {
        let place = edge.place.as_ref().map(|place| format!(" ({place})"));
        format!(
            "{}: {}{}",
            graph.id(edge.to),
            edge.via,
            place.unwrap_or_default()
        )
    };
    graph.edges(outcome.node).iter().map(line).collect()
}

/// The parts in groups, each with its title.
fn inputs(parts: &Parts) -> Vec<(String, Vec<String>)> {
    let mut groups: Vec<(String, Vec<String>)> = Vec::new();
    for part in parts.keys() {
        let title = format!("inputs: {}", part.group());
        match groups.iter_mut().find(|(known, _)| *known == title) {
            Some((_, lines)) => lines.push(part.to_string()),
            None => groups.push((title, vec![part.to_string()])),
        }
    }
    groups
}
