//! Divides a selection by an attribute of the envs, so that a job needs only one login.

use std::collections::{BTreeMap, BTreeSet};

use super::ticket::Base;
use crate::analysis::Graph;
use crate::base::{Diagnostic, Result};
use crate::graph::NodeId;
use crate::project::Env;
use crate::select::{Selection, Since};

/// The nodes that may share a job.
#[derive(Default)]
pub struct Group {
    /// `None` if the selection is not divided, and empty for what is in no env.
    pub name: Option<String>,
    pub nodes: BTreeSet<NodeId>,
    pub base: Option<Base>,
}

/// A selection: all that is to be planned, or one stage's share.
pub struct Part<'a> {
    pub stage: Option<String>,
    pub selection: Selection,
    /// That of `--since` first.
    pub bases: Vec<Since<'a>>,
}

pub fn divide(graph: &Graph, part: &Part, attribute: Option<&str>) -> Result<Vec<Group>> {
    let selected = &part.selection.nodes;
    let group_of = |env: Option<&Env>| match (attribute, env) {
        (Some(attribute), Some(env)) => name_of(env, attribute).map(Some),
        (Some(_), None) => Ok(Some(String::new())),
        (None, _) => Ok(part.stage.clone()),
    };
    let needed: BTreeSet<NodeId> = selected
        .iter()
        .flat_map(|&node| graph.needs(node))
        .collect();
    let mut groups: BTreeMap<Option<String>, Group> = BTreeMap::new();
    for &node in selected {
        let env = graph.node(node).env();
        // Each job that reads such a task or template makes it.
        let is_shared = env.is_none() && !graph.is_unit(node) && needed.contains(&node);
        if attribute.is_none() || !is_shared {
            groups.entry(group_of(env)?).or_default().nodes.insert(node);
        }
    }
    // The reasons, the guards and the moves of a job's preview rest on it.
    let base = part.bases.first().map(|since| Base {
        commit: since.merge_base.clone(),
        name: since.reference.clone(),
        stage: part.stage.clone(),
        removed: Vec::new(),
    });
    groups
        .values_mut()
        .for_each(|group| group.base = base.clone());
    for since in &part.bases {
        let Some(earlier) = &since.base else { continue };
        for &unit in &since.removed {
            let group = groups
                .entry(group_of(earlier.node(unit).env())?)
                .or_default();
            group.base = group.base.take().or(base.clone());
            group
                .base
                .iter_mut()
                .for_each(|it| it.removed.push(earlier.id(unit).to_owned()));
        }
    }
    let named = |(name, group)| Group { name, ..group };
    Ok(groups.into_iter().map(named).collect())
}

fn name_of(env: &Env, attribute: &str) -> Result<String> {
    let name = &env.name;
    let Some(value) = env.attributes.get(attribute) else {
        let message = format!("the env `{name}` has no attribute `{attribute}` to group by");
        return Err(Diagnostic::new(message)
            .hint("give it to every `env` block, or use `--group-by name`")
            .suggest(attribute, env.attributes.keys()));
    };
    let what = format!("`{attribute}` of the env `{name}`");
    if value.is_sensitive() {
        let message = format!("{what} is secret, and a pipeline would show it");
        return Err(Diagnostic::new(message).hint("group by another attribute"));
    }
    value.to_text().ok_or_else(|| {
        Diagnostic::new(format!("{what} cannot name a group"))
            .hint("group by a string, a number or a bool")
    })
}

/// How many jobs each group may have: one, and the rest by size. What is destroyed depends on how
/// its former readers and heirs were planned, so such a group stays whole.
pub fn shares(groups: &[Group], max_jobs: usize) -> Result<Vec<usize>> {
    let count = groups.len();
    if count > max_jobs {
        let message = format!("there are {count} groups, and each needs a job of its own");
        return Err(Diagnostic::new(message).hint(format!("pass `--max-jobs {count}` or more")));
    }
    let mut shares = vec![1; count];
    for _ in count..max_jobs {
        let load = |&at: &usize| groups[at].nodes.len() * 1000 / shares[at];
        let divisible = (0..count).filter(|&at| {
            groups[at]
                .base
                .as_ref()
                .is_none_or(|it| it.removed.is_empty())
        });
        if let Some(busiest) = divisible.max_by_key(load) {
            shares[busiest] += 1;
        }
    }
    Ok(shares)
}

/// No job plans another group's unit, so a reader of one sees only what is applied there.
pub fn crossing_notice(graph: &Graph, groups: &[Group]) -> Option<Diagnostic> {
    const SHOWN: usize = 5;
    let selected: BTreeSet<NodeId> = groups.iter().flat_map(|it| &it.nodes).copied().collect();
    let mut reads = Vec::new();
    for group in groups {
        for &node in &group.nodes {
            for need in graph.unit_needs(node) {
                if selected.contains(&need) && !group.nodes.contains(&need) {
                    reads.push(format!("{} needs {}", graph.id(node), graph.id(need)));
                }
            }
        }
    }
    if reads.len() > SHOWN {
        let more = reads.split_off(SHOWN).len();
        reads.push(format!("{more} more"));
    }
    let message = format!(
        "a unit is planned against what other groups have applied, not against their plans: {}",
        reads.join(", ")
    );
    (!reads.is_empty()).then(|| Diagnostic::new(message))
}
