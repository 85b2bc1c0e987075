//! Which units `tfgraph test` takes.

use std::collections::{BTreeSet, HashSet};

use crate::analysis::Graph;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::graph::NodeId;
use crate::plan::test_files;
use crate::select::{Request, Selection, Since, compare_with, select};

/// A test may make real resources with its unit's login and values. So each directory of tests runs once, in
/// the first of its selected envs, and in any other unit only if a selector is that unit's id.
pub fn select_tests(graph: &Graph, request: &Request) -> Result<Selection> {
    if let Some(dir) = graph.project().unreadable.first() {
        let error = Diagnostic::new(format!("{dir} cannot be read, and may have tests"));
        return Err(error.hint("make it readable, or name it in the project's `exclude`"));
    }
    let selection = select(
        graph,
        &Request {
            since: None,
            ..request.clone()
        },
    )?;
    let mut units = Vec::from_iter(
        selection
            .nodes
            .iter()
            .copied()
            .filter(|&node| graph.is_unit(node)),
    );
    let is_named = |unit: NodeId| request.selectors.iter().any(|text| text == graph.id(unit));
    let envs = &graph.project().envs;
    units.sort_by_key(|&unit| {
        (
            !is_named(unit),
            envs.iter()
                .position(|env| graph.unit(unit).env_name() == Some(&env.name)),
        )
    });

    let mut notices = selection.notices;
    let since = request
        .since
        .as_ref()
        .map(|reference| compare_with(graph, reference))
        .transpose()?;
    let mut seen = HashSet::new();
    let mut tested = HashSet::new();
    let mut nodes = BTreeSet::new();
    for unit in units {
        let dirs = graph.unit(unit).test_dirs(&graph.files)?;
        if dirs.is_empty() {
            continue;
        }
        let is_first = seen.insert(dirs.clone());
        let is_wanted = || {
            since
                .as_ref()
                .map_or(Ok(true), |since| is_affected(graph, since, unit, &dirs))
        };
        if (is_first || is_named(unit)) && is_wanted()? {
            nodes.insert(unit);
            tested.insert(dirs);
        } else if !tested.contains(&dirs) && is_wanted()? {
            let id = graph.id(unit);
            let notice = Diagnostic::new(format!(
                "the change affects `{id}`, and its tests run only in the first env"
            ));
            notices.push(notice.hint(format!("`tfgraph test {id}` runs them there")));
        }
    }
    if seen.is_empty() {
        notices.push(
            Diagnostic::new("no selected stack or module has tests")
                .hint("the engines read `*.tftest.hcl` beside the code and in `tests/`"),
        );
    }
    notices.extend(since.into_iter().flat_map(|since| since.notices));
    Ok(Selection {
        notices,
        ..Selection::of(graph.with_generators_needed(nodes))
    })
}

fn is_affected(graph: &Graph, since: &Since, unit: NodeId, dirs: &[ProjectPath]) -> Result<bool> {
    let read: HashSet<ProjectPath> = test_files(graph, graph.unit(unit), &graph.files)?
        .into_values()
        .collect();
    let read_dirs: HashSet<ProjectPath> = read.iter().map(ProjectPath::parent).collect();
    // A file that is gone is not among those that are read.
    let counts = |file: &ProjectPath| {
        read_dirs.contains(&file.parent()) || dirs.iter().any(|dir| file.under(dir).is_some())
    };
    Ok(since.affected.contains(&unit) || since.changed_files.iter().any(counts))
}
