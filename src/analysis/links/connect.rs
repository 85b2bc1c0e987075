//! Finds a node's edges, and what is wrong between it and the nodes that it reads.

use std::collections::{BTreeMap, BTreeSet};

use super::edges::{Edge, Link, Via};
use super::fault::{Fault, FaultKind};
use super::graph::{Graph, Node};
use crate::analysis::summary::Use;
use crate::base::{Diagnostic, Place, ProjectPath};
use crate::graph::NodeId;
use crate::project::{UnitSpec, Verdict};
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

    /// Discovery evaluates no unit's variables, so it cannot see every call.
    pub(super) fn find_called_stacks(&mut self) {
        let candidates = self.project().candidates.iter();
        let uncalled: BTreeSet<_> = candidates
            .filter(|it| it.verdict == Verdict::Uncalled)
            .map(|it| &it.dir)
            .collect();
        let mut callers = BTreeMap::new();
        for unit in self
            .units()
            .filter(|&unit| self.unit(unit).mount().is_none())
        {
            let called = self.summary(unit).inputs.modules.iter();
            callers.extend(
                called
                    .filter(|dir| uncalled.contains(dir))
                    .map(|dir| (dir.clone(), unit)),
            );
        }
        for unit in self.units().filter(|_| !callers.is_empty()) {
            let dir = &self.unit(unit).home;
            if let Some(&caller) = callers.get(dir).filter(|&&it| it != unit) {
                let error = Diagnostic::new(format!(
                    "{dir} is a module that `{}` calls, so as a stack it would make its resources twice",
                    self.id(caller)
                ));
                let error = error.hint(
                    "name it in the project's `exclude`, or in a `stack` block if it is both",
                );
                self.faults[unit].push(Fault::new(FaultKind::IsAModule, error));
            }
        }
    }

    fn missing_output(&self, unit: NodeId, wanted: &Wanted, place: &Place) -> Option<Fault> {
        let upstream = self.summary(unit);
        let (kind, name, known) = match wanted {
            Wanted::Output(name) => ("output", name.clone(), &upstream.declared.outputs),
            Wanted::Resources(address) | Wanted::Instances(address) => (
                "resource or module",
                Pattern::parse(address)?.outermost(),
                &upstream.declared.resources,
            ),
            Wanted::Outputs => return None,
        };
        let complete = !upstream.health.partial
            && !upstream.health.waiting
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
