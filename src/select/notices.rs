//! What a selection warns of.

use std::collections::BTreeSet;

use super::since::Since;
use crate::analysis::Graph;
use crate::base::{Diagnostic, shell_word};
use crate::graph::NodeId;
use crate::project::UnitSpec;

/// How the warning starts that reports put above all else.
pub const BEHIND: &str = "this branch is behind";

/// What a colleague has merged and applied shows in this branch's plans as being undone.
pub fn behind_notice(graph: &Graph, since: &Since, nodes: &BTreeSet<NodeId>) -> Option<Diagnostic> {
    let ids: Vec<&str> = since
        .outdated
        .intersection(nodes)
        .map(|&node| graph.id(node))
        .collect();
    let reference = &since.reference;
    let message = format!(
        "{BEHIND} {reference}, which has changed {}, so its plans may undo that",
        ids.join(", ")
    );
    (!ids.is_empty())
        .then(|| Diagnostic::new(message).hint(format!("merge {reference}, or rebase on it")))
}

/// A command that fetches nothing says what it could not see.
pub fn unfetched_notice(graph: &Graph, nodes: &BTreeSet<NodeId>) -> Option<Diagnostic> {
    let has_unseen =
        |&&node: &&NodeId| graph.is_unit(node) && !graph.summary(node).install.unfetched.is_empty();
    let mut units = nodes.iter().filter(has_unseen);
    let &first = units.next()?;
    let install = &graph.summary(first).install;
    if install.may_fetch {
        return None;
    }
    let others = match units.count() {
        0 => String::new(),
        count => format!(", nor have modules of {count} more"),
    };
    let message = format!(
        "module `{}` of `{}` has not been fetched{others}, so the files and states read there are not seen",
        install.unfetched[0],
        graph.id(first)
    );
    Some(Diagnostic::new(message).hint("`tfgraph build` fetches modules"))
}

pub fn removed_notice(unit: &UnitSpec, reference: &str) -> Diagnostic {
    let id = &unit.id;
    let word = shell_word(reference);
    let command = if unit.settings.manual {
        format!("it was `manual`, so only `tfgraph destroy {id}` at {reference} destroys them")
    } else {
        format!("`tfgraph apply --since {word} --destroy-removed` does")
    };
    Diagnostic::new(format!(
        "`{id}` was REMOVED since {reference}, and nothing will destroy its resources; {command}"
    ))
    .hint("if it was renamed, say so in a `moved` block")
}
