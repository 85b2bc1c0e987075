//! Which of the base's units were removed, and may be destroyed.

use std::collections::{BTreeSet, HashSet};

use crate::analysis::Graph;
use crate::base::ProjectPath;
use crate::files::{Digest, Files, Kind, Probe, Tree};
use crate::graph::NodeId;
use crate::project::{Declaration, UnitSpec};
use crate::state::Located;

/// `added` are the files that the base lacks.
pub fn removed_units(graph: &Graph, base: &Graph, added: &[ProjectPath]) -> BTreeSet<NodeId> {
    let mut removed: BTreeSet<NodeId> = base
        .units()
        .filter(|&unit| is_removed(graph, base, unit))
        .collect();
    if !removed.is_empty() {
        let homes: HashSet<&ProjectPath> = graph
            .project()
            .units
            .iter()
            .flat_map(UnitSpec::dirs)
            .collect();
        let dirs: BTreeSet<ProjectPath> = added
            .iter()
            .map(ProjectPath::parent)
            .filter(|dir| !homes.contains(dir))
            .collect();
        let parked: Vec<_> = dirs.iter().map(|dir| contents(&graph.files, dir)).collect();
        removed.retain(|&unit| !is_parked(base, base.unit(unit), &parked));
    }
    removed
}

type Contents = HashSet<(String, Digest)>;

/// The name and the digest of each file of code in a directory.
fn contents(files: &Files, dir: &ProjectPath) -> Contents {
    let is_code = |name: &str| {
        [".tf", ".tofu", ".hcl"].iter().any(|it| name.contains(it))
            && !name.contains(".tfstate")
            && !name.starts_with('.')
    };
    let entries = files.list(dir).unwrap_or_default();
    let code = entries
        .iter()
        .filter(|it| it.kind == Kind::File && is_code(&it.name));
    code.filter_map(|entry| match files.probe(&dir.join(&entry.name)) {
        Probe::File { digest, .. } => Some((entry.name.clone(), digest)),
        _ => None,
    })
    .collect()
}

/// Whether its files were only moved, to where no unit is found.
fn is_parked(base: &Graph, unit: &UnitSpec, parked: &[Contents]) -> bool {
    let own = contents(&base.files, &unit.home);
    matches!(unit.declaration, Declaration::Code | Declaration::Files(_))
        && !own.is_empty()
        && parked.iter().any(|it| it.is_superset(&own))
}

/// Whether one of the base's units was deleted, and its state has no heir.
fn is_removed(graph: &Graph, base: &Graph, unit: NodeId) -> bool {
    let project = graph.project();
    let id = base.id(unit);
    let is_taken = matches!(&base.summary(unit).state.located, Located::At(address) if !graph.owners(address).is_empty());
    project.position(id).is_none()
        && !is_taken
        && !project.is_renamed(id)
        && !is_out_of_sight(graph, base.unit(unit))
        && project.has_deleted(base.unit(unit), &graph.files)
}

/// Whether a unit may still be there, in a directory that cannot be read.
fn is_out_of_sight(graph: &Graph, unit: &UnitSpec) -> bool {
    let unreadable = &graph.project().unreadable;
    let declared_in = unit.place.as_ref().map(|place| place.file.parent());
    unit.dirs().chain(&declared_in).any(|dir| {
        graph.files.list(dir).is_err() || unreadable.iter().any(|top| dir.under(top).is_some())
    })
}
