//! Orders a graph's nodes, and reports the cycles that prevent it.

use super::edges::{Edge, Via};
use super::fault::{Fault, FaultKind};
use super::graph::{Graph, MutualReads};
use crate::base::Diagnostic;
use crate::graph::{Dag, NodeId};

impl Graph<'_> {
    pub(super) fn order(&mut self) {
        self.dag = self.dag_of(|_| true);
        if self.dag.cycles().is_empty() {
            return;
        }
        self.set_mutual_reads_apart();
        self.dag = self.dag_of(|_| true);
        for cycle in self.dag.cycles() {
            let fault = Fault::new(FaultKind::Cycle, self.describe_cycle(&cycle.path));
            for member in cycle.members {
                self.faults[member].push(fault.clone());
            }
        }
    }

    /// Stacks that are applied already can read each other's states, as they do by hand.
    fn set_mutual_reads_apart(&mut self) {
        let is_read = |edge: &Edge| matches!(edge.via, Via::RemoteState(_));
        for cycle in self.dag_of(is_read).cycles() {
            let description = self.describe_cycle(&cycle.path);
            let is_inside =
                |edge: &mut Edge| is_read(edge) && cycle.members.binary_search(&edge.to).is_ok();
            for &member in &cycle.members {
                let edges = self.edges[member].extract_if(.., is_inside).collect();
                self.mutual.insert(
                    member,
                    MutualReads {
                        edges,
                        cycle: description.clone(),
                    },
                );
            }
        }
    }

    fn dag_of(&self, counts: impl Fn(&Edge) -> bool) -> Dag {
        let needs = |node| {
            self.edges(node)
                .iter()
                .filter(|edge| counts(edge))
                .map(|edge| edge.to)
                .collect()
        };
        Dag::new(&Vec::from_iter(self.nodes().map(needs)))
    }

    /// The order's edges, and the reads in cycles too.
    pub fn dag_with_cycles(&self) -> Dag {
        let needs = |node| {
            self.edges(node)
                .iter()
                .chain(self.reads_in_cycle(node))
                .map(|edge| edge.to)
                .collect()
        };
        Dag::new(&Vec::from_iter(self.nodes().map(needs)))
    }

    fn describe_cycle(&self, path: &[NodeId]) -> Diagnostic {
        let next = path.iter().cycle().skip(1);
        let edges = path.iter().zip(next).filter_map(|(&from, &to)| {
            Some((from, self.edges[from].iter().find(|edge| edge.to == to)?))
        });
        let edges: Vec<_> = edges.collect();
        let lines = edges.iter().map(|(from, edge)| {
            let place = edge
                .place
                .as_ref()
                .map(|place| format!(" ({place})"))
                .unwrap_or_default();
            format!(
                "{} needs {}: {}{place}",
                self.id(*from),
                self.id(edge.to),
                edge.via
            )
        });
        let names: Vec<&str> = path
            .iter()
            .chain(path.first())
            .map(|&node| self.id(node))
            .collect();
        Diagnostic::new(format!("there is a cycle: {}", names.join(" → ")))
            .at(edges.iter().find_map(|(_, edge)| edge.place.clone()))
            .detail(lines.collect::<Vec<_>>().join("\n"))
            .hint("remove one of these edges, or move what both need into a stack of its own")
    }
}
