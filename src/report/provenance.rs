//! Where a unit's code, settings and variables come from.

use std::collections::BTreeMap;
use std::fmt::Display;

use console::style;

use crate::analysis::Graph;
use crate::graph::NodeId;
use crate::lang::Binding;

/// Such as `Buildfile:9, merged with Buildfile:2, overrides tfvars/base.tfvars:1`.
pub fn provenance<T: Display>(source: &T, merged_with: &[T], overrides: &[T]) -> String {
    let mut text = source.to_string();
    for (words, others) in [("merged with", merged_with), ("overrides", overrides)] {
        if !others.is_empty() {
            let others = Vec::from_iter(others.iter().map(T::to_string));
            text += &format!(", {words} {}", others.join(" and "));
        }
    }
    text
}

/// The last sections of `explain`. They show places and no values.
pub fn origins(graph: &Graph, node: NodeId, bindings: &BTreeMap<String, Binding>) -> String {
    let unit = graph.unit(node);
    let mut code = Vec::new();
    if let Some(source) = graph.loaded.source_of(unit) {
        let version = unit.remote.as_ref().and_then(|it| it.version.as_ref());
        let version = version.map(|it| format!(" {it}")).unwrap_or_default();
        code.push(format!("{}{version}", source.public()));
    }
    code.extend(
        unit.mount()
            .map(|it| format!("{} stands for {}", it.at, it.real)),
    );
    if unit.source != unit.home {
        code.push(format!("its home is {}", unit.home));
    }
    let settings = unit.setting_origins().into_iter().map(|it| {
        let origin = provenance(&it.place, &it.merged_with, &it.overrides);
        format!("{}: {origin}", it.name)
    });
    let variables = bindings.iter().map(|(name, it)| {
        let origin = provenance(&it.source, &it.merged_with, &it.overrides);
        format!("{name}: {origin}")
    });
    section("source", code)
        + &section("where its settings are set", settings.collect())
        + &section("where its variables are set", variables.collect())
}

pub(super) fn section(title: &str, lines: Vec<String>) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let lines: String = lines.iter().map(|line| format!("  {line}\n")).collect();
    format!("\n{}\n{lines}", style(title).bold())
}
