//! `build -n`: what an explaining run has found, as the work that a build would do.

use std::collections::BTreeSet;

use super::outcome::{Report, Verdict};
use crate::analysis::Graph;

impl Report {
    /// Marks the nodes that are clean for now, but may get other values from one that is not.
    pub fn spread_dirt(&mut self, graph: &Graph) {
        let mut dirty = BTreeSet::new();
        for outcome in &mut self.outcomes {
            let is_clean = matches!(outcome.verdict, Verdict::Cached(_) | Verdict::UpToDate);
            let edges = graph.edges(outcome.node).iter();
            let mut reads = edges.filter(|edge| edge.via != crate::analysis::Via::After);
            if is_clean && let Some(edge) = reads.find(|edge| dirty.contains(&edge.to)) {
                outcome.verdict = Verdict::Skipped;
                outcome.reasons = vec![format!("if {} gives it other values", graph.id(edge.to))];
            }
            if matches!(outcome.verdict, Verdict::Skipped) {
                dirty.insert(outcome.node);
            }
        }
    }

    pub fn has_work_to_do(&self) -> bool {
        self.outcomes
            .iter()
            .any(|it| matches!(it.verdict, Verdict::Skipped))
    }
}
