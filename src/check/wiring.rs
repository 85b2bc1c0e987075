//! What the analysis of the graph has found, and values and modules that reach nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Finding;
use super::origin::AtOrigin;
use crate::analysis::{Examined, Graph, Origin, Summary};
use crate::base::{Diagnostic, Place, ProjectPath};
use crate::files::{Kind, Tree};
use crate::graph::NodeId;
use crate::lang::{Assignment, Flavor, Module, is_config_file};
use crate::project::{Candidate, Verdict};

/// What stops a node in a build, or keeps its plan from being cached.
pub fn faults(graph: &Graph, node: NodeId) -> Vec<Finding> {
    let mut hits = Vec::from_iter(graph.findings(node).iter().map(|it| it.to_finding()));
    let own = graph.problems(node).into_iter().skip(hits.len());
    hits.extend(own.map(|error| match graph.excuse(node, error) {
        Some(notice) => Finding::new("unchecked", notice),
        None => Finding::new("invalid", error.clone()),
    }));
    if graph.is_unit(node) {
        let summary = graph.summary(node);
        // A file that a task is yet to write may give what is missing.
        if summary
            .inputs
            .generated
            .iter()
            .all(|path| graph.files.kind(path) != Kind::Absent || !path.name().contains(".tf"))
        {
            hits.extend(summary.health.findings.iter().cloned());
        }
        if let Some(cycle) = graph.cycle_of_reads(node) {
            let hint = "these can be planned only once each is applied, and never see each other's pending changes";
            hits.push(Finding::new(
                "mutual_remote_states",
                cycle.clone().hint(hint),
            ));
        }
        let is_unparsed = |doubt: &Diagnostic| {
            summary.health.partial
                && doubt.place.is_some()
                && summary.health.uncached.as_ref() == Some(doubt)
        };
        let doubts = graph.doubts(node).into_iter();
        hits.extend(doubts.map(|doubt| {
            Finding::new(
                if is_unparsed(&doubt) {
                    "invalid"
                } else {
                    "uncached"
                },
                doubt,
            )
        }));
    }
    hits
}

/// A build leaves all but the first of these to the engine.
pub fn unparsed(examined: &Examined, modules: &[Arc<Module>]) -> Vec<Finding> {
    let health = &examined.summary.health;
    let unparsed = modules
        .iter()
        .flat_map(|module| &module.errors)
        .filter(|_| !health.waiting && health.errors.is_empty());
    unparsed
        .map(|error| Finding::new("invalid", error.clone()).at_origin(examined))
        .collect()
}

/// For each layer, the units that load it.
pub struct Layers<'a>(HashMap<ProjectPath, Vec<&'a Summary>>);

impl<'a> Layers<'a> {
    pub fn of(graph: &'a Graph) -> Layers<'a> {
        let mut layers = Layers(HashMap::new());
        for (index, unit) in graph.units().zip(&graph.project().units) {
            unit.settings.layers.iter().for_each(|stem| {
                layers
                    .0
                    .entry(stem.clone())
                    .or_default()
                    .push(graph.summary(index))
            });
        }
        layers
    }

    fn declare(&self, file: &ProjectPath, name: &String) -> bool {
        let stem = file
            .as_str()
            .rsplit_once(".tfvars")
            .map(|(stem, _)| ProjectPath::new(stem));
        let loaders = stem.and_then(|stem| self.0.get(&stem));
        loaders.is_none_or(|units| {
            units
                .iter()
                .any(|unit| unit.health.partial || unit.declared.variables.contains(name))
        })
    }
}

pub fn undeclared(examined: &Examined, layers: &Layers) -> Vec<Finding> {
    let declared = &examined.summary.declared.variables;
    let hit = |(origin, Assignment { name, place, .. }): &(Origin, Assignment)| {
        let (rule, message) = match origin {
            _ if declared.contains(name) => return None,
            Origin::Input => (
                "undeclared_input",
                format!("stack `{}` has no variable `{name}`", examined.unit.stack),
            ),
            // What a shared file gives all its units need not be for each.
            Origin::Preset | Origin::Null
                if place.as_ref()?.file.parent() == *examined.unit.own_files() =>
            {
                (
                    "unused_input",
                    format!("no variable takes the input `{name}`"),
                )
            }
            Origin::Layer if !layers.declare(&place.as_ref()?.file, name) => (
                "unused_value",
                format!("no stack that loads this layer declares `{name}`"),
            ),
            _ => return None,
        };
        Some(Finding::new(
            rule,
            Diagnostic::new(message)
                .at(place.clone())
                .suggest(name, declared),
        ))
    };
    examined.assignments.iter().filter_map(hit).collect()
}

/// A value that only `credentials_command` could give is not missing, and not known to be there.
pub fn left_to_command(examined: &Examined) -> Vec<Finding> {
    if examined.unit.settings.credentials_command.is_empty() {
        return Vec::new();
    }
    let given: HashSet<&String> = examined
        .assignments
        .iter()
        .map(|(_, it)| &it.name)
        .collect();
    let root = examined.deployment.root();
    let mut findings = Vec::new();
    for (name, variable) in &root.module().variables {
        if variable.is_required() && !given.contains(name) {
            let message = format!(
                "variable `{name}` has no value, unless `credentials_command` prints TF_VAR_{name}"
            );
            let diagnostic = Diagnostic::new(message).at(variable.place());
            findings.push(Finding::new("unchecked", diagnostic).at_origin(examined));
        }
    }
    findings
}

/// Variable files that lie among the layers, and that nothing reads.
pub fn unused_layers(graph: &Graph, layers: &Layers) -> Vec<Finding> {
    let envs = &graph.project().envs;
    if envs.is_empty() {
        return Vec::new();
    }
    let read: HashSet<&ProjectPath> = graph
        .nodes()
        .flat_map(|node| graph.trace(node).paths())
        .chain(graph.project().trace.paths())
        .collect();
    let dirs: HashSet<ProjectPath> = layers.0.keys().map(ProjectPath::parent).collect();
    let mut findings = Vec::new();
    for dir in dirs {
        // The units that have their layers there report it if it cannot be read.
        for entry in graph.files.list(&dir).unwrap_or_default().iter() {
            let path = dir.join(&entry.name);
            let Some((stem, "" | ".json")) = entry.name.rsplit_once(".tfvars") else {
                continue;
            };
            if !read.contains(&path) && !layers.0.contains_key(&dir.join(stem)) {
                let diagnostic = Diagnostic::new(format!("no unit reads {path}"))
                    .at(Place::line(path, 1))
                    .hint("a layer is named `base`, or after an env")
                    .suggest(stem, envs.iter().map(|env| &env.name));
                findings.push(Finding::new("unused_layer", diagnostic));
            }
        }
    }
    findings
}

pub fn unused_modules(graph: &Graph) -> Vec<Finding> {
    let summaries = || graph.units().map(|unit| graph.summary(unit));
    if summaries().any(|summary| summary.health.partial || !summary.health.errors.is_empty()) {
        return Vec::new();
    }
    let used: HashSet<&ProjectPath> = summaries()
        .flat_map(|summary| &summary.inputs.modules)
        .collect();
    let is_unused = |Candidate { dir, verdict, .. }: &&Candidate| {
        let under = |names: &[&str]| dir.as_str().split('/').any(|name| names.contains(&name));
        matches!(verdict, Verdict::Under(_) | Verdict::NotListed)
            && under(&["modules", "_modules"])
            && !under(&[
                "example",
                "examples",
                "test",
                "tests",
                "fixtures",
                "templates",
            ])
            && !used.contains(dir)
    };
    let hit = |Candidate { dir, .. }: &Candidate| {
        let entries = graph.files.list(dir).unwrap_or_default();
        let files = || {
            entries
                .iter()
                .map(|entry| &entry.name)
                .filter(|name| is_config_file(name, Flavor::Tofu))
        };
        let file = files()
            .find(|name| *name == "main.tf")
            .or_else(|| files().next());
        let place = file.map(|name| Place::line(dir.join(name), 1));
        Finding::new(
            "unused_module",
            Diagnostic::new(format!("no unit uses the module {dir}")).at(place),
        )
    };
    graph
        .project()
        .candidates
        .iter()
        .filter(is_unused)
        .map(hit)
        .collect()
}
