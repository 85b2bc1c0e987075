//! A pipeline's stages, their progress and their reviews, and the handing of a selection to several runners.
//! It plans nothing itself.
//!
//! No name of a user's enters a pipeline's commands as it is: each is percent-encoded, or reduced
//! to harmless letters. A group is only ever a variable's value.

mod github;
mod gitlab;
mod groups;
mod merge;
mod packing;
mod pipelines;
mod progress;
mod repository;
mod reviews;
mod service;
mod stages;
mod ticket;

use std::collections::{BTreeSet, HashMap};

use self::groups::Group;
use self::ticket::encode_list;
use crate::analysis::Graph;
use crate::base::{Diagnostic, Result};
use crate::graph::NodeId;
use crate::report::group;

pub use groups::Part;
pub use merge::merge;
pub use pipelines::{GITLAB_MAIN, GITLAB_PIPELINE, Pipeline, Service, WRITTEN, project_served_by};
pub use progress::{Progress, Standing};
pub use repository::{Repository, project_dir};
pub use reviews::{MOST_MERGES, Reviews, Seen};
pub use service::{check_github_approval, comment};
pub use stages::{check_states_outlive_job, checked_stages, stages_of_job};
pub use ticket::{Ticket, decode_list};

/// Linux takes 128 KiB for one argument.
const LONGEST_TICKET: usize = 120_000;
/// GitLab takes a YAML file of 1 MB at least, and GitHub 1 MB of outputs, which it counts in
/// UTF-16.
const LONGEST_PIPELINE: usize = 500_000;

/// Before encoding, which may make them three times as long.
const MOST_WARNING_BYTES: usize = 20_000;

pub struct FanOut {
    jobs: Vec<Job>,
    /// What dividing the selection adds to its notices.
    pub notices: Vec<Diagnostic>,
    /// For the merged report, encoded.
    warnings: String,
}

struct Job {
    /// From 1.
    number: usize,
    name: String,
    /// From 0. A job needs only jobs of earlier waves.
    wave: usize,
    needs: BTreeSet<usize>,
    group: Option<String>,
    ticket: String,
    needs_history: bool,
}

impl FanOut {
    /// With `group_by`, all of a job's units have the same value of that attribute of their envs.
    pub fn new(
        graph: &Graph,
        parts: &[Part],
        max_jobs: usize,
        group_by: Option<&str>,
    ) -> Result<FanOut> {
        let mut groups = Vec::new();
        for part in parts {
            groups.extend(groups::divide(graph, part, group_by)?);
        }
        let selected =
            BTreeSet::from_iter(parts.iter().flat_map(|part| &part.selection.nodes).copied());
        let mut fan_out = FanOut {
            jobs: Vec::new(),
            notices: Vec::from_iter(groups::crossing_notice(graph, &groups)),
            warnings: String::new(),
        };
        for (group, share) in groups.iter().zip(groups::shares(&groups, max_jobs)?) {
            fan_out.add_group(graph, &selected, group, share);
        }
        let notices = parts
            .iter()
            .flat_map(|part| &part.selection.notices)
            .chain(&fan_out.notices);
        let distinct = group(notices.map(ToString::to_string), Clone::clone);
        fan_out.warnings = encode_warnings(
            distinct
                .into_iter()
                .flat_map(|same| same.into_iter().next())
                .collect(),
        );
        Ok(fan_out)
    }

    fn add_group(
        &mut self,
        graph: &Graph,
        selected: &BTreeSet<NodeId>,
        group: &Group,
        max_jobs: usize,
    ) {
        let mut nodes = graph.dag.order();
        nodes.retain(|node| group.nodes.contains(node));
        let positions: HashMap<NodeId, usize> = nodes.iter().copied().zip(0..).collect();
        let needs_of = |&node: &NodeId| {
            let needs = graph.needs(node).into_iter();
            needs
                .filter_map(|need| positions.get(&need).copied())
                .collect()
        };
        let needs: Vec<Vec<usize>> = nodes.iter().map(needs_of).collect();
        let mut packs = packing::pack(&needs, max_jobs);
        if packs.is_empty() {
            // It has only removed units.
            packs.push(packing::Pack::default());
        }
        let mut owners = vec![0; nodes.len()];
        for (at, pack) in packs.iter().enumerate() {
            for &member in &pack.members {
                owners[member] = at;
            }
        }

        let mut allowed = selected.clone();
        allowed.retain(|node| group.nodes.contains(node) || !graph.is_unit(*node));
        let first_job = self.jobs.len();
        for pack in &packs {
            let own: BTreeSet<NodeId> = pack.members.iter().map(|&member| nodes[member]).collect();
            let needed = pack.members.iter().flat_map(|&member| &needs[member]);
            let needs = needed
                .map(|&need| owners[need])
                .filter(|&owner| packs[owner].wave < pack.wave)
                .map(|owner| first_job + owner);
            let number = self.jobs.len() + 1;
            let mut ids: Vec<&str> = Vec::new();
            ids.extend(pack.members.iter().map(|&member| graph.id(nodes[member])));
            ids.extend(
                group
                    .base
                    .iter()
                    .flat_map(|it| &it.removed)
                    .map(String::as_str),
            );
            self.jobs.push(Job {
                number,
                name: job_name(number, &ids),
                wave: pack.wave,
                needs: needs.collect(),
                group: group.name.clone(),
                ticket: Ticket::new(graph, &own, &allowed, group.base.clone()).to_string(),
                needs_history: group.base.is_some(),
            });
        }
    }

    /// Whether some job plans against what another has planned.
    pub fn needs_cache(&self) -> bool {
        self.jobs.iter().any(|job| !job.needs.is_empty())
    }

    fn within_limits(&self, pipeline: String) -> Result<String> {
        let longest = self
            .jobs
            .iter()
            .map(|job| &job.ticket)
            .chain([&self.warnings])
            .map(String::len)
            .max();
        match longest <= Some(LONGEST_TICKET) && pipeline.len() <= LONGEST_PIPELINE {
            true => Ok(pipeline),
            false => Err(
                Diagnostic::new("the selection is too large for one pipeline")
                    .hint("raise `--max-jobs`, or make one pipeline for each env or directory"),
            ),
        }
    }
}

/// They go into one argument of the last job, so only the first ones may.
fn encode_warnings(mut warnings: Vec<String>) -> String {
    let mut length = 0;
    let fits = |warning: &&String| {
        length += warning.len();
        length <= MOST_WARNING_BYTES
    };
    let kept = warnings.iter().take_while(fits).count();
    let left_out = warnings.len() - kept;
    if left_out > 0 {
        warnings.truncate(kept);
        warnings.push(format!(
            "{left_out} more warnings are in the log of the job that ran `tfgraph ci`"
        ));
    }
    encode_list(&warnings)
}

fn job_name(number: usize, ids: &[&str]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/@._-".contains(c);
    let letters = ids.iter().take(1).flat_map(|id| id.chars()).take(60);
    let first: String = letters.map(|c| if is_plain(c) { c } else { '_' }).collect();
    match ids.len() {
        ..=1 => format!("plan {number} {first}"),
        count => format!("plan {number} {first} and {} more", count - 1),
    }
}
