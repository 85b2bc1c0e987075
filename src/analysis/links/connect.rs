//! Finds a node's edges, and what is wrong between it and the nodes that it reads.

use std::collections::BTreeSet;

use super::edges::{Edge, Link, Via};
use super::fault::{Fault, FaultKind};
use super::graph::{Graph, Node};
use crate::analysis::summary::Use;
use crate::base::{Diagnostic, Place, ProjectPath};
use crate::graph::NodeId;
use crate::project::UnitSpec;
use crate::state::{Located, Pattern};
use crate::template::Wanted;

impl Graph<'_> {
    pub(super) fn connect(&self, node: NodeId) -> (Vec<Edge>, Vec<Fault>) {
        let (uses, generated): (&[Use], &BTreeSet<ProjectPath>) = match self.is_unit(node) {
            true => (
                &self.summary(node).upstream.uses,
                &self.summary(node).inputs.generated,
            ),
            false => (&self.job(node).uses, &self.job(node).generated),
        };
        let mut faults: Vec<Fault> = uses
            .iter()
            .filter(|used| !used.is_optional)
            .filter_map(|used| self.missing_output(used.unit, &used.wanted, &used.place))
            .collect();
        let reads = uses.iter().map(|used| {
            let name = used.wanted.describe(self.id(used.unit));
            let via = if used.by_template {
                Via::Template(name)
            } else {
                Via::Input(name)
            };
            Edge {
                to: used.unit,
                via,
                place: Some(used.place.clone()),
            }
        });
        let made = generated.iter().filter_map(|path| {
            Some(Edge {
                to: self.loaded.generated.maker(path)?,
                via: Via::File(path.clone()),
                place: None,
            })
        });
        let mut edges: Vec<Edge> = reads.chain(made).collect();
        let Node::Unit(unit) = self.node(node) else {
            return (edges, faults);
        };

        for remote in &self.summary(node).upstream.remotes {
            let link = self.link(node, remote);
            if let Link::Matched(owner) = link {
                let required = remote
                    .required
                    .iter()
                    .map(|(name, place)| (Wanted::Output(name.clone()), place));
                faults.extend(
                    required
                        .filter_map(|(wanted, place)| self.missing_output(owner, &wanted, place)),
                );
            }
            if let Link::Matched(to) | Link::Probable(to) = link {
                edges.push(Edge {
                    to,
                    via: Via::RemoteState(remote.address.clone()),
                    place: Some(remote.place.clone()),
                });
            }
        }
        for entry @ (_, place) in &unit.settings.after {
            match self.project().before(unit, entry) {
                Ok(units) => edges.extend(units.into_iter().map(|to| Edge {
                    to,
                    via: Via::After,
                    place: Some(place.clone()),
                })),
                Err(error) => {
                    faults.push(Fault::new(FaultKind::UnknownAfter, error.at(place.clone())))
                }
            }
        }
        faults.extend(self.find_shared_state(node, unit));
        (edges, faults)
    }

    fn missing_output(&self, unit: NodeId, wanted: &Wanted, place: &Place) -> Option<Fault> {
        let upstream = self.summary(unit);
        let (kind, name, known) = match wanted {
            Wanted::Output(name) => ("output", name.clone(), &upstream.declared.outputs),
            Wanted::Resources(address) => (
                "resource or module",
                Pattern::parse(address)?.outermost(),
                &upstream.declared.resources,
            ),
            Wanted::Outputs => return None,
        };
        let complete = !upstream.health.partial
            && upstream.health.errors.is_empty()
            && upstream.inputs.generated.is_empty();
        (complete && !known.contains(&name)).then(|| {
            let stack = &self.project().units[unit].stack;
            let diagnostic = Diagnostic::new(format!("stack `{stack}` has no {kind} `{name}`"))
                .at(place.clone())
                .hint("declare it there, or read another")
                .suggest(&name, known);
            Fault::new(FaultKind::MissingOutput, diagnostic)
        })
    }

    fn find_shared_state(&self, node: NodeId, unit: &UnitSpec) -> Option<Fault> {
        let Located::At(address) = &self.summary(node).state.located else {
            return None;
        };
        let [first, second, rest @ ..] = self.owners(address) else {
            return None;
        };
        let more = if rest.is_empty() {
            String::new()
        } else {
            format!(" (and {} more)", rest.len())
        };
        let diagnostic = Diagnostic::new(format!(
            "`{}` and `{}`{more} share the state {address}",
            self.id(*first),
            self.id(*second)
        ))
        .at(unit.place.clone())
        .hint("give each its own `workspace`, or its own key or path in the backend");
        Some(Fault::new(FaultKind::SharedState, diagnostic))
    }
}
