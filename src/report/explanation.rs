//! `explain`: why a unit is dirty or clean, and all that goes into its plan.

use std::collections::BTreeMap;

use console::style;

use super::diagram::describe_link;
use super::summary::{age, counts};
use crate::analysis::Graph;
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
                .is_some_and(|parts| parts.contains_key(&crate::analysis::Part::Engine)) =>
        {
            "is dirty".into()
        }
        Verdict::Failed { .. } => "cannot be planned".into(),
        other => format!("is {}", other.name()),
    };
    let mut text = format!("{} {verdict}\n", style(&unit.id).bold());
    text.extend(
        outcome
            .reasons
            .iter()
            .chain(&outcome.notes)
            .map(|reason| format!("  {reason}\n")),
    );

    let mut section = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            text += &format!("\n{}\n", style(title).bold());
            text.extend(lines.iter().map(|line| format!("  {line}\n")));
        }
    };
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
            .collect(),
    );
    let needs = graph.edges(outcome.node).iter().map(|edge| {
        let place = edge
            .place
            .as_ref()
            .map(|place| format!(" ({place})"))
            .unwrap_or_default();
        format!("{}: {}{place}", graph.id(edge.to), edge.via)
    });
    section("needs", needs.collect());
    section(
        "remote states",
        summary
            .upstream
            .remotes
            .iter()
            .map(|remote| describe_link(graph, outcome.node, remote))
            .collect(),
    );
    let mut groups: BTreeMap<_, Vec<String>> = BTreeMap::new();
    let mut order = Vec::new();
    for part in outcome
        .parts
        .as_ref()
        .unwrap_or(&summary.inputs.parts)
        .keys()
    {
        order.extend((!groups.contains_key(part.group())).then(|| part.group()));
        groups
            .entry(part.group())
            .or_default()
            .push(part.to_string());
    }
    order.into_iter().for_each(|group| {
        section(
            &format!("inputs: {group}"),
            groups.remove(group).unwrap_or_default(),
        )
    });
    section(
        "data sources, which only a plan can check",
        summary.inputs.data_sources.clone(),
    );
    text
}
