//! How far a stage has come: the commits that it has applied whole, and those that it has attempted since.
//!
//! They lie in one git ref on the remote, so that they move together and only by compare-and-swap. It
//! points to a commit of its own with the file `stage.json`, whose parent is the one before.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::repository::Repository;
use crate::base::{Context, Diagnostic, Result, shell_word};

const VERSION: u32 = 1;
const FILE: &str = "stage.json";

/// A later stage may be this many commits behind.
const MOST_REMEMBERED: usize = 200;

/// The stored format: fields may be added, and none may change.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Commits {
    version: u32,
    /// The newest first.
    applied: Vec<String>,
    /// The newest first.
    attempted: Vec<String>,
    /// One of the attempts was to plan every unit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    all: bool,
    /// A run is applying, or has ended so that a state may lack what it has made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unsettled: bool,
    /// A later run has said so, and nobody has approved since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    doubted: bool,
    /// The units that were `manual` in the last whole apply. A variable may have made them so, which no commit shows.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    left_out: BTreeSet<String>,
}

pub struct Progress<'r> {
    repository: &'r Repository<'r>,
    stage: String,
    reference: String,
    /// What the ref pointed to when it was read.
    seen: Option<String>,
    commits: Commits,
}

/// Where a commit stands to all that a stage has begun.
#[derive(PartialEq)]
pub enum Standing {
    Follows,
    /// The stage has gone on to this later commit.
    Overtaken(String),
}

impl<'r> Progress<'r> {
    pub fn read(repository: &'r Repository<'r>, stage: &str) -> Result<Progress<'r>> {
        let reference = repository.reference_of(stage);
        let seen = repository.fetch(&reference)?;
        let mut commits = Commits::default();
        if let Some(seen) = &seen {
            let json = repository.read(seen, FILE)?;
            let header: serde_json::Value =
                serde_json::from_str(&json).context(|| format!("{reference} is damaged"))?;
            if header["version"] != VERSION {
                return Err(Diagnostic::new(format!(
                    "another tfgraph has written {reference}, as version {}",
                    header["version"]
                ))
                .hint("upgrade tfgraph"));
            }
            commits =
                serde_json::from_value(header).context(|| format!("{reference} is damaged"))?;
        }
        if !commits
            .applied
            .iter()
            .chain(&commits.attempted)
            .all(|it| it.len() >= 40 && it.bytes().all(|c| c.is_ascii_hexdigit()))
        {
            return Err(Diagnostic::new(format!(
                "{reference} is damaged: it names what is no commit"
            )));
        }
        Ok(Progress {
            repository,
            stage: stage.to_owned(),
            reference,
            seen,
            commits,
        })
    }

    /// The last commit that was applied whole.
    pub fn applied(&self) -> Option<&String> {
        self.commits.applied.first()
    }

    pub fn has_applied(&self, commit: &str) -> bool {
        self.commits.applied.iter().any(|it| it == commit)
    }

    /// Whether a run must plan every unit, and not only those that differ from its commits.
    pub fn owes_all(&self) -> bool {
        self.commits.all || self.applied().is_none()
    }

    /// Those commits, and what stands in for the last whole apply of a stage without one. It may have had another name
    /// or lost its ref, so a sample of what the project's other refs have applied counts. So does the commit before
    /// its first, since the merge that brings the pipeline may rename or remove a unit too.
    pub fn commits_to_compare_with(&self, head: &str) -> Result<Vec<String>> {
        let repository = self.repository;
        let mut commits = Vec::from_iter(self.open_commits().cloned());
        if self.applied().is_some() {
            return Ok(commits);
        }
        commits.extend(repository.parent_of(commits.last().map_or(head, String::as_str)));
        for stage in repository.stages_with_refs()? {
            let Commits {
                applied, attempted, ..
            } = Progress::read(repository, &stage)?.commits;
            let is_sample =
                |(age, _): &(usize, &String)| age.is_power_of_two() || *age == applied.len();
            let samples = (1..)
                .zip(&applied)
                .filter(is_sample)
                .map(|(_, commit)| commit);
            for commit in attempted.iter().chain(samples) {
                if commit != head
                    && !commits.contains(commit)
                    && repository.descends(head, commit) == Ok(true)
                {
                    commits.push(commit.clone());
                }
            }
        }
        Ok(commits)
    }

    /// The commits since the last whole apply that no run has attempted, the newest first.
    pub fn commits_passed_over(&self, head: &str) -> Result<Vec<String>> {
        let Some(applied) = self.applied() else {
            return Ok(Vec::new());
        };
        let mut commits = self.repository.commits_between(applied, head)?;
        commits.retain(|it| it != head && !self.attempted().contains(it));
        Ok(commits)
    }

    pub fn attempted(&self) -> &[String] {
        &self.commits.attempted
    }

    /// Those of which something may be in the states, the newest first.
    pub fn open_commits(&self) -> impl Iterator<Item = &String> {
        self.attempted().iter().chain(self.applied())
    }

    pub fn standing(&self, commit: &str) -> Result<Standing> {
        let repository = self.repository;
        for known in self.open_commits() {
            let is_there = repository.has_commit(known);
            if is_there && repository.descends(commit, known)? {
                continue;
            }
            if is_there && repository.descends(known, commit)? {
                return Ok(Standing::Overtaken(known.clone()));
            }
            let message = format!(
                "the stage `{}` has worked on {known:.12}, from which this commit does not descend",
                self.stage
            );
            let reset = format!(
                "git push {} --delete {}",
                shell_word(repository.remote),
                self.reference
            );
            return Err(Diagnostic::new(message).hint(format!(
                "run it on the branch that is applied; if that was rewritten, `{reset}` makes the stage plan everything and ask"
            )));
        }
        Ok(Standing::Follows)
    }

    /// Comes before anything of the commit is applied.
    pub fn note_attempt(&mut self, commit: &str, plans_all: bool) -> Result<()> {
        let mut commits = self.commits.clone();
        commits.all |= plans_all;
        commits.unsettled = true;
        if !commits.attempted.iter().any(|it| it == commit) {
            commits.attempted.insert(0, commit.to_owned());
        }
        if commits == self.commits {
            return Ok(());
        }
        self.write(commits, &format!("Attempt {commit}"))
    }

    /// Whether the last run was killed, or could not save a state.
    pub fn is_unsettled(&self) -> bool {
        self.commits.unsettled
    }

    /// Whether that was so for an earlier run, and no plans have been approved since.
    pub fn is_doubted(&self) -> bool {
        self.commits.doubted
    }

    pub fn left_out(&self) -> &BTreeSet<String> {
        &self.commits.left_out
    }

    /// The run has not applied its commit whole, and the states have all that it did.
    pub fn note_stop(&mut self, commit: &str, doubted: bool) -> Result<()> {
        self.write(
            Commits {
                unsettled: false,
                doubted,
                ..self.commits.clone()
            },
            &format!("Stop at {commit}"),
        )
    }

    pub fn note_applied(&mut self, commit: &str, left_out: BTreeSet<String>) -> Result<()> {
        let mut commits = self.commits.clone();
        commits.attempted.clear();
        commits.all = false;
        commits.unsettled = false;
        commits.doubted = false;
        commits.left_out = left_out;
        commits.applied.retain(|it| it != commit);
        commits.applied.insert(0, commit.to_owned());
        commits.applied.truncate(MOST_REMEMBERED);
        self.write(commits, &format!("Apply {commit}"))
            .inspect_err(|_| {
                // A run beside this one may have ended first, and knows nothing of what this one has applied since.
                let _ = Progress::read(self.repository, &self.stage)
                    .and_then(|mut now| now.note_attempt(commit, false));
            })
    }

    fn write(&mut self, commits: Commits, message: &str) -> Result<()> {
        let commits = Commits {
            version: VERSION,
            ..commits
        };
        let json = serde_json::to_string_pretty(&commits).unwrap_or_default() + "\n";
        let new = self
            .repository
            .commit_file(FILE, &json, self.seen.as_deref(), message)?;
        self.repository.swap(&self.reference, self.seen.as_deref(), &new).map_err(|error| {
            let failed = Diagnostic::new(format!("cannot move {}", self.reference)).detail(error.detail.clone().unwrap_or_default());
            failed.hint("the job must be allowed to push, and no other job may work on this stage meanwhile; run it again")
        })?;
        self.seen = Some(new);
        self.commits = commits;
        Ok(())
    }
}
