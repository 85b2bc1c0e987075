//! The order in which units are destroyed, and what one node's end means for the next.

use std::collections::BTreeSet;

use super::finished::Finished;
use super::outcome::{Outcome, Verdict};
use crate::analysis::Graph;
use crate::graph::{Dag, NodeId};
use crate::past::Past;

/// Each of `units` after its present and former readers, in two rounds. A unit whose edges are unknown
/// may read any other, so it is in the first.
pub fn order_of_destroying(
    graph: &Graph,
    past: &Past,
    units: &BTreeSet<NodeId>,
) -> (Dag, [BTreeSet<NodeId>; 2]) {
    let needs: Vec<Vec<NodeId>> = graph
        .nodes()
        .map(|node| needs_among(graph, past, node, units))
        .collect();
    let forwards = Dag::new(&needs);
    let doubtful = units
        .iter()
        .copied()
        .filter(|&unit| graph.has_unknown_edges(unit));
    let first = forwards.with_dependents(&doubtful.collect());
    let rest = units - &first;
    (forwards.reversed(), [first, rest])
}

/// What one of `units` needs of them, also through nodes that are not among them.
fn needs_among(graph: &Graph, past: &Past, node: NodeId, units: &BTreeSet<NodeId>) -> Vec<NodeId> {
    if !units.contains(&node) {
        return Vec::new();
    }

    let former = past.reads(graph.id(node));
    let mut seen: BTreeSet<NodeId> = former
        .iter()
        .filter_map(|id| graph.project().position(id))
        .collect();
    let mut open = vec![node];
    while let Some(next) = open.pop() {
        let needs = graph.needs(next).into_iter();
        open.extend(needs.filter(|&need| seen.insert(need) && !units.contains(&need)));
    }
    Vec::from_iter(&seen & units)
}

/// The end of a node that cannot start after these, which it needs. `with_units` says that a unit
/// which waits holds it up too, and does not just give it what is applied.
pub fn held_back_by(graph: &Graph, ended: &[&Outcome], with_units: bool) -> Option<Finished> {
    let end = |verdict, reason: String| Some(Finished::new(verdict, vec![reason]));
    if let Some(failed) = ended.iter().find(|need| need.verdict.is_failure()) {
        let what = if matches!(failed.verdict, Verdict::Blocked) {
            "is blocked"
        } else {
            "failed"
        };
        return end(Verdict::Blocked, format!("{} {what}", failed.id));
    }
    let mut needs = ended
        .iter()
        .filter(|need| with_units || !graph.is_unit(need.node));
    needs.find_map(|need| match need.verdict {
        Verdict::Deferred => end(
            Verdict::Deferred,
            format!("waits for {}, which is deferred", need.id),
        ),
        Verdict::Skipped if !with_units => end(
            Verdict::Skipped,
            format!(
                "needs {}, which is out of date: {}",
                need.id,
                need.reasons.join(", ")
            ),
        ),
        Verdict::Skipped => end(
            Verdict::Skipped,
            format!("needs {}, which is skipped", need.id),
        ),
        _ => None,
    })
}
