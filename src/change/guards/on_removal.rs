//! What the present project has to say before units that were removed from it are destroyed.

use super::on_dependents::refuse_unreadable;
use crate::analysis::Graph;
use crate::base::{Diagnostic, Result};
use crate::select::FormerUnit;
use crate::state::Located;

/// The guards in the removed units' own run see only the project as it was.
pub fn check_removal(graph: &Graph, base: &Graph, removed: &[FormerUnit]) -> Result<()> {
    refuse_unreadable(&graph.project().unreadable)?;
    for gone in removed {
        let id = &gone.id;
        if gone.is_protected {
            return Err(Diagnostic::new(format!(
                "`{id}` was protected when it was removed, so nothing was changed"
            ))
            .hint("remove `protect = true` in one change, and the stack in the next"));
        }
        for node in graph.units() {
            let reader = graph.id(node);
            let mut remotes = graph.summary(node).upstream.remotes.iter();
            let reads_it = remotes.any(
                |it| matches!(&it.located, Located::At(at) if Some(at) == gone.location.as_ref().map(|it| &it.address)),
            );
            if reads_it {
                return Err(Diagnostic::new(format!(
                    "`{reader}` still reads the state of `{id}`, so nothing was changed"
                ))
                .hint("remove that read, or bring the stack back"));
            }
            let had_unknown_edges = base
                .project()
                .position(reader)
                .is_some_and(|old| base.has_unknown_edges(old));
            if graph.has_unknown_edges(node) && !had_unknown_edges {
                return Err(Diagnostic::new(format!("tfgraph cannot tell whether `{reader}` depends on `{id}`, so nothing was changed"))
                    .hint("`tfgraph list` says what is wrong with it; mend that first"));
            }
        }
    }
    Ok(())
}
