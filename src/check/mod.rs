//! Finds mistakes in units and between them. It starts no engine and reads no state, so every value
//! of another unit is unknown.

mod catalog;
mod comments;
mod custom;
mod format;
mod layout;
mod lines;
mod origin;
mod pins;
mod secrets;
mod source;
mod wiring;

use std::collections::{BTreeSet, HashMap, HashSet};

use origin::AtOrigin;
use rayon::prelude::*;

use self::catalog::Severities;
use self::comments::Comments;
use self::lines::Lines;
use self::source::Sources;
use self::wiring::Layers;
use crate::analysis::{Examined, Graph, SensitiveOutputs};
use crate::base::{Place, ProjectPath, Result};
use crate::files::Tree;
use crate::graph::NodeId;
use crate::lang::Finding;
use crate::run::ShownError;
use crate::secrets::Mask;
use crate::sources::InStore;

pub use catalog::Severity;
pub use format::Format;
pub use layout::{Misfit, files_to_format, misfits};

/// A finding as it is shown: with its severity, its unit and its line of code, and masked.
pub struct Reported {
    pub rule: String,
    pub severity: Severity,
    /// The unit, task or template; `None` for the project as a whole.
    pub unit: Option<String>,
    pub problem: ShownError,
    /// For a user's rule in a module: the call that passed the value.
    pub call: Option<Place>,
}

struct Checker<'a> {
    graph: &'a Graph<'a>,
    severities: Severities,
    comments: Comments<'a>,
    lines: Lines,
    sources: Sources,
    layers: Layers<'a>,
}

/// The findings of the nodes, in the order of their places. `whole` adds those that belong to no
/// node.
pub fn check(graph: &Graph, nodes: &BTreeSet<NodeId>, whole: bool) -> Result<Vec<Reported>> {
    let checker = Checker {
        graph,
        severities: Severities::of(graph.project())?,
        comments: Comments::new(&graph.files),
        lines: Lines::default(),
        sources: Sources::default(),
        layers: Layers::of(graph),
    };
    let (findings, files): (Vec<_>, Vec<_>) =
        nodes.par_iter().map(|&node| checker.node(node)).unzip();
    let mut findings: Vec<Reported> = findings.into_iter().flatten().collect();
    checker.drop_what_others_use(&mut findings, files.iter().flatten());
    if whole {
        let mut unused = wiring::unused_modules(graph);
        unused.extend(wiring::unused_layers(graph, &checker.layers));
        findings.extend(checker.finish(None, unused, Mask::default));
    }
    findings.sort_by(|a, b| a.order().cmp(&b.order()));
    findings.dedup_by(|a, b| a.order() == b.order());
    Ok(findings)
}

impl Reported {
    fn place(&self) -> Option<&Place> {
        self.problem.diagnostic.place.as_ref()
    }

    /// What the same finding in several units has in common.
    fn identity(&self) -> impl Ord {
        (
            self.place(),
            &self.rule,
            &self.problem.diagnostic.message,
            &self.call,
        )
    }

    fn order(&self) -> impl Ord {
        (self.identity(), &self.unit)
    }
}

impl Checker<'_> {
    /// Also gives the files of configuration that the node has.
    fn node(&self, node: NodeId) -> (Vec<Reported>, HashSet<ProjectPath>) {
        let Graph { loaded, files, .. } = self.graph;
        let (id, mut hits) = (Some(self.graph.id(node)), wiring::faults(self.graph, node));
        let Some(unit) = loaded.project.units.get(node.index()) else {
            return (self.finish(id, hits, Mask::default), HashSet::new());
        };
        let examine = |examined: &Examined| {
            let modules = examined.deployment.modules();
            hits.extend(wiring::unparsed(examined, &modules));
            hits.extend(examined.advice.iter().cloned());
            hits.extend(secrets::check(self.graph, node, examined));
            hits.extend(custom::check(self.graph, examined));
            // With a file unread, anything may be declared or used in it.
            if !examined.summary.health.partial {
                hits.extend(wiring::left_to_command(examined));
                hits.extend(wiring::undeclared(examined, &self.layers));
                let found = self
                    .sources
                    .check(examined, &modules)
                    .into_iter()
                    .chain(pins::check(examined, &modules));
                // A remote source is not the user's to tidy.
                let is_own = |hit: &Finding| {
                    let place = hit.diagnostic.place.as_ref();
                    place.is_none_or(|place| !place.file.is_fetched())
                };
                hits.extend(found.map(|hit| hit.at_origin(examined)).filter(is_own));
            }
            let paths = modules
                .iter()
                .flat_map(|module| &module.files)
                .map(|file| Place::line(file.path.clone(), 1));
            let paths = paths.map(|place| files.resolve(&examined.detail.origin(place).file));
            (
                self.finish(id, hits, || crate::inspect::mask(examined)),
                paths.collect(),
            )
        };
        loaded
            .analyze(
                node,
                files,
                loaded.engine(unit).likely_flavor(),
                &SensitiveOutputs(self.graph),
                examine,
            )
            .1
    }

    fn finish(
        &self,
        unit: Option<&str>,
        hits: Vec<Finding>,
        mask: impl FnOnce() -> Mask,
    ) -> Vec<Reported> {
        let mask = std::cell::LazyCell::new(mask);
        let finding = |Finding {
                           rule,
                           diagnostic,
                           call,
                       }| {
            let severity = self.severities.get(&rule)?;
            if diagnostic
                .place
                .iter()
                .chain(&call)
                .any(|place| self.comments.ignore(&rule, place))
            {
                return None;
            }
            let line_of = |place: &Place| self.lines.at(&self.graph.files, place);
            let mut problem = ShownError::with_line(diagnostic, line_of, &mask);
            // The mask lets a very short secret through.
            problem.line.take_if(|_| rule == "backend_credential");
            Some(Reported {
                rule,
                severity,
                unit: unit.map(str::to_owned),
                problem,
                call,
            })
        };
        hits.into_iter().filter_map(finding).collect()
    }

    /// A declaration in a template, an overlay or a symlinked file is unused only if no unit that
    /// has it uses it.
    fn drop_what_others_use<'p>(
        &self,
        findings: &mut Vec<Reported>,
        files: impl Iterator<Item = &'p ProjectPath>,
    ) {
        let mut owners: HashMap<&ProjectPath, usize> = HashMap::new();
        files.for_each(|file| *owners.entry(file).or_default() += 1);
        let declaration = |finding: &Reported| {
            let place = finding
                .place()
                .filter(|_| source::UNUSED.contains(&finding.rule.as_str()))?;
            Some((
                self.graph.files.resolve(&place.file),
                finding.problem.diagnostic.message.clone(),
            ))
        };
        let mut reports: HashMap<_, usize> = HashMap::new();
        findings
            .iter()
            .filter_map(declaration)
            .for_each(|it| *reports.entry(it).or_default() += 1);
        findings
            .retain(|it| declaration(it).is_none_or(|it| reports.get(&it) >= owners.get(&it.0)));
    }
}
