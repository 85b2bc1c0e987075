//! The project at earlier commits.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;

use super::base::{Base, FormerUnit};
use super::history::History;
use crate::analysis::Graph;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Overlay, Tree};
use crate::graph::NodeId;
use crate::lang::SecretPlaces;
use crate::load::{load_past_graph, load_past_graph_offline};
use crate::process::Git;

/// How far before a base tfgraph looks.
const MOST_ANCESTORS: usize = 64;
/// How many of those it loads.
const MOST_LOADED: usize = 24;

/// Words in the lines by which a secret comes to a unit.
const WAYS_OF_SECRETS: &str =
    r"sops|sensitive|ephemeral|credentials|get_?env|stack\.|dependency\.|\.outputs";

pub struct Earlier<'a> {
    pub graph: Graph<'a>,
    /// The files that have come since.
    pub added: Vec<ProjectPath>,
    /// Those, and the ones that have gone or changed.
    pub changed: Vec<ProjectPath>,
}

/// `None` where the work tree does not differ from the commit, and an error where that does not load.
type AtCommit<'a> = Option<Result<Earlier<'a>>>;

pub fn with_history<T>(graph: &Graph, ask: impl FnOnce(&History) -> T) -> T {
    let analyzer = graph.loaded.analyzer;
    ask(&History(Git {
        dir: graph.files.root(),
        env: &[],
        scratch: &analyzer.workdir.scratch(),
        cancel: &analyzer.cancel,
        timeout: None,
    }))
}

/// The commit that is checked out, in a git repository that has one.
pub fn head_commit(graph: &Graph) -> Option<String> {
    with_history(graph, |git| git.commit_of("HEAD").ok())
}

/// What each path that differs was at the commit.
fn changes_since(graph: &Graph, commit: &str) -> Result<BTreeMap<ProjectPath, Overlay>> {
    let mut changes = with_history(graph, |git| git.changes(commit))?;
    // An output that git does not track is taken to have been there, as an ignored one is.
    changes.retain(|path, was| {
        *was != Overlay::Absent || graph.loaded.generated.maker(path).is_none()
    });
    Ok(changes)
}

pub fn at_commit<'a>(graph: &Graph<'a>, commit: &str) -> Result<AtCommit<'a>> {
    let changes = changes_since(graph, commit)?;
    if changes.is_empty() {
        return Ok(None);
    }
    let new = changes.iter().filter(|(_, was)| **was == Overlay::Absent);
    let added = new.map(|(path, _)| path.clone()).collect();
    let changed = changes.keys().cloned().collect();
    let loaded = load_past_graph(graph.loaded.analyzer, graph.files.overlaid(changes));
    Ok(Some(loaded.map(|graph| Earlier {
        graph,
        added,
        changed,
    })))
}

/// The merge base, or else the ancestor that stands in for it, which a notice then says.
pub fn nearest_that_loads<'a>(
    graph: &Graph<'a>,
    merge_base: &str,
    reference: &str,
    notices: &mut Vec<Diagnostic>,
) -> Result<(String, AtCommit<'a>)> {
    let error = match at_commit(graph, merge_base)? {
        Some(Err(error)) => error,
        found => return Ok((merge_base.to_owned(), found)),
    };
    let notice = |outcome: &str| {
        Diagnostic::new(format!(
            "`{reference}` does not load, so {outcome}: {error}"
        ))
    };
    for commit in with_history(graph, |git| git.ancestors(merge_base, MOST_ANCESTORS))? {
        let found = at_commit(graph, &commit)?;
        if !matches!(found, Some(Err(_))) {
            notices.push(notice(&format!(
                "the earlier commit {commit:.12} stands in for it"
            )));
            return Ok((commit, found));
        }
    }
    notices.push(notice("everything is affected"));
    Ok((merge_base.to_owned(), Some(Err(error))))
}

fn told_by(graph: &Graph, commit: &str) -> Base {
    match at_commit(graph, commit) {
        Ok(Some(Ok(earlier))) => Base::of(graph, &earlier.graph, commit, &BTreeSet::new()),
        _ => Base::default(),
    }
}

/// Adds the units that have come since a base, and then gone or got another key. Someone may have applied one from the branch.
pub fn with_passing_units(graph: &Graph, mut base: Base) -> Base {
    let commits = base
        .commit
        .as_ref()
        .and_then(|start| with_history(graph, |git| git.commits_after(start, MOST_LOADED)).ok());
    for commit in commits.unwrap_or_default() {
        let mut units = told_by(graph, &commit).units;
        // A bucket that was corrected on the way may not exist, which would stop the unit.
        let had_other_key = |unit: &FormerUnit, now| {
            let present = graph.summary(now).state.located.address();
            present
                .zip(unit.location.as_ref())
                .is_some_and(|(present, then)| present.object() != then.address.object())
        };
        units.retain(|unit| {
            graph
                .project()
                .position(&unit.id)
                .is_none_or(|now| had_other_key(unit, now))
        });
        base.absorb(Base {
            units,
            ..Base::default()
        });
    }
    base
}

/// The positions of the first, second, fourth commit and so on, and of the farthest.
fn samples(count: usize) -> impl Iterator<Item = usize> {
    (0..count).filter(move |at| (at + 1).is_power_of_two() || at + 1 == count)
}

/// By unit, the places that secrets have reached where its inputs were other ones: at HEAD, at samples of its
/// ancestors, and before each commit that may have dropped one.
pub fn secret_places_of_ancestors(graph: &Graph) -> HashMap<String, SecretPlaces> {
    let mut found: HashMap<String, SecretPlaces> = HashMap::new();
    let Ok(ancestors) = with_history(graph, |git| git.ancestors("HEAD", MOST_ANCESTORS)) else {
        return found;
    };
    let mut commits = BTreeSet::from_iter(samples(ancestors.len()).map(|at| ancestors[at].clone()));
    commits.insert("HEAD".into());
    if let Some(farthest) = ancestors.last() {
        let suspects = with_history(graph, |git| {
            git.before_changes_to(WAYS_OF_SECRETS, farthest, MOST_LOADED)
        });
        commits.extend(suspects.unwrap_or_default());
    }
    for commit in commits {
        let changes = changes_since(graph, &commit).unwrap_or_default();
        if changes.is_empty() {
            continue;
        }
        let Ok(then) =
            load_past_graph_offline(graph.loaded.analyzer, graph.files.overlaid(changes))
        else {
            continue;
        };
        let differs = |&old: &NodeId| {
            let present = graph.project().position(then.id(old));
            present.is_some_and(|now| {
                graph.summary(now).inputs.digest != then.summary(old).inputs.digest
            })
        };
        let units = Vec::from_iter(then.units().filter(differs));
        let places: Vec<SecretPlaces> = units
            .par_iter()
            .map(|&old| then.secret_places(old))
            .collect();
        for (old, places) in units.into_iter().zip(places) {
            found
                .entry(then.id(old).to_owned())
                .or_default()
                .absorb(&places);
        }
    }
    found
}

/// Adds what samples of the commits before a base tell.
/// Where two of these have other units or addresses, it also looks between them.
pub fn with_ancestors(graph: &Graph, mut base: Base) -> Base {
    let Some(start) = base.commit.clone() else {
        return base;
    };
    let ancestors =
        with_history(graph, |git| git.ancestors(&start, MOST_ANCESTORS)).unwrap_or_default();
    if ancestors.len() < MOST_ANCESTORS && with_history(graph, |git| git.is_shallow()) {
        let message = "it has no state yet, and this clone is too shallow to tell whether it had one under another name or key";
        base.doubt
            .get_or_insert(Diagnostic::new(message).hint("run `git fetch --unshallow`"));
    }
    let told_at = |at: usize| told_by(graph, &ancestors[at]);
    let mut told: BTreeMap<usize, Base> = samples(ancestors.len())
        .map(|at| (at, told_at(at)))
        .collect();
    while told.len() < MOST_LOADED {
        let mut neighbours = told.iter().zip(told.iter().skip(1));
        let gap = neighbours.find(|((near, one), (far, other))| {
            **far > **near + 1 && !one.has_the_layout_of(other)
        });
        let Some(((&near, _), (&far, _))) = gap else {
            break;
        };
        told.insert(near.midpoint(far), told_at(near.midpoint(far)));
    }
    for Base { units, .. } in told.into_values() {
        base.absorb(Base {
            units,
            ..Base::default()
        });
    }
    base
}
