//! The files of a whole pipeline. They only call `tfgraph ci`.
//!
//! A stage's name has only harmless letters. Any other text of a user's enters as a JSON string, which YAML reads.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::json;

use super::packing::WAVES;
use crate::base::{Diagnostic, ProjectPath, Result, shell_word};

/// What GitLab's jobs extend, in the parent pipeline and in the children.
pub const GITLAB_BASE: &str = ".gitlab/tfgraph.yml";
pub const GITLAB_PIPELINE: &str = ".gitlab/tfgraph-pipeline.yml";
pub const GITLAB_MAIN: &str = ".gitlab-ci.yml";

/// The first line of each file that is written anew every time.
pub const WRITTEN: &str = "# Written by `tfgraph ci setup`, which replaces this file.";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Service {
    Github,
    Gitlab,
}

pub struct Pipeline<'a> {
    pub stages: &'a [&'a str],
    /// From the top of the repository.
    pub project: &'a ProjectPath,
    /// The one that is applied.
    pub branch: &'a str,
    /// Several runners plan each stage of a pull request.
    pub fans_out: bool,
}

/// Replaces each `<<name>>` in one pass. A value of several lines takes the place of its whole line.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    static HOLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^<<(\w+)>>\n|<<(\w+)>>").expect("valid"));
    let value = |hole: &Captures| {
        let name = hole.get(1).or(hole.get(2)).map(|it| it.as_str());
        let found = values.iter().find(|(known, _)| Some(*known) == name);
        found
            .expect("each hole of a template has a value")
            .1
            .to_owned()
    };
    HOLE.replace_all(template, value).into_owned()
}

/// The project's directory, from a file that was written for it.
pub fn project_served_by(text: &str) -> Option<ProjectPath> {
    let value = |line: &str| {
        let (name, value) = line.trim().split_once(": ")?;
        serde_json::from_str::<String>(value)
            .ok()
            .filter(|_| matches!(name, "working-directory" | "TFGRAPH_DIR"))
    };
    Some(ProjectPath::new(&text.lines().find_map(value)?))
}

impl Pipeline<'_> {
    /// Each by its path from the top of the repository. One that does not start with [`WRITTEN`] is the user's to edit.
    pub fn files(&self, service: Service) -> Result<Vec<(&'static str, String)>> {
        for text in [self.branch, self.project.as_str()] {
            if text.contains(['$', '*', '!', '[', '?']) {
                return Err(
                    Diagnostic::new(format!("a pipeline's file cannot spell `{text}`"))
                        .hint("rename it without `$`, `*`, `!`, `[` and `?`"),
                );
            }
        }
        Ok(match service {
            Service::Github => vec![
                (".github/workflows/tfgraph-plan.yml", self.github_plan()),
                (".github/workflows/tfgraph-apply.yml", self.github_apply()),
                (
                    ".github/workflows/tfgraph-drift.yml",
                    self.fill(include_str!("github/drift.yml"), &[]),
                ),
                (
                    ".github/actions/tfgraph/action.yml",
                    include_str!("github/action.yml").to_owned(),
                ),
            ],
            Service::Gitlab => vec![
                (GITLAB_PIPELINE, self.gitlab()),
                (GITLAB_BASE, include_str!("gitlab/base.yml").to_owned()),
                (
                    GITLAB_MAIN,
                    format!("include:\n  - local: {GITLAB_PIPELINE}\n"),
                ),
            ],
        })
    }

    fn fill(&self, template: &str, own: &[(&str, &str)]) -> String {
        let dir = if self.project.is_root() {
            "."
        } else {
            self.project.as_str()
        };
        let common = [
            ("written", format!("{WRITTEN}\n")),
            ("stages", json!(self.stages.join(" ")).to_string()),
            ("stage_list", json!(self.stages).to_string()),
            ("count", self.stages.len().to_string()),
            ("max_jobs", (self.stages.len() + 8).min(256).to_string()),
            ("branch", json!(self.branch).to_string()),
            (
                "is_branch",
                json!(format!(
                    "github.ref == 'refs/heads/{}'",
                    self.branch.replace('\'', "''")
                ))
                .to_string(),
            ),
            ("dir", json!(dir).to_string()),
        ];
        let common = common.iter().map(|(name, value)| (*name, value.as_str()));
        fill(template, &Vec::from_iter(own.iter().copied().chain(common)))
    }

    fn github_plan(&self) -> String {
        let (jobs, needs, expected) = if self.fans_out {
            let mut jobs = self.fill(include_str!("github/spread.yml"), &[]);
            let mut needs = "spread".to_owned();
            for wave in 1..=WAVES {
                jobs += &self.fill(
                    include_str!("github/wave.yml"),
                    &[("wave", &format!("wave{wave}")), ("needs", &needs)],
                );
                needs += &format!(", wave{wave}");
            }
            // If `spread` failed, a report is expected that never comes, so that the comment says so.
            (jobs, needs, "JOBS: ${{ needs.spread.outputs.jobs || 1 }}\n          WARNINGS: ${{ needs.spread.outputs.warnings }}".to_owned())
        } else {
            (
                self.fill(include_str!("github/plan-stages.yml"), &[]),
                "plan".to_owned(),
                format!("JOBS: {}\n          WARNINGS: \"\"", self.stages.len()),
            )
        };
        self.fill(
            include_str!("github/plan.yml"),
            &[("jobs", &jobs), ("needs", &needs), ("expected", &expected)],
        )
    }

    fn github_apply(&self) -> String {
        let mut start = self.fill("    if: <<is_branch>>\n", &[]);
        let mut jobs = String::new();
        for stage in self.stages {
            jobs += &self.fill(
                include_str!("github/stage.yml"),
                &[("stage", stage), ("start", &start)],
            );
            start = self.fill(include_str!("github/after-stage.yml"), &[("stage", stage)]);
        }
        self.fill(include_str!("github/apply.yml"), &[("jobs", &jobs)])
    }

    fn gitlab(&self) -> String {
        let plans = if self.fans_out {
            include_str!("gitlab/fan-out.yml")
        } else {
            include_str!("gitlab/plan.yml")
        };
        let mut jobs = self.fill(plans, &[]);
        let mut needs = json!([]);
        for stage in self.stages {
            jobs += &self.fill(
                include_str!("gitlab/stage.yml"),
                &[("stage", stage), ("needs", &needs.to_string())],
            );
            needs = json!([format!("review {stage}")]);
        }
        self.fill(include_str!("gitlab/pipeline.yml"), &[("jobs", &jobs)])
    }
}

impl Service {
    /// What tells the jobs after a stage's whether a report waits for approval, and by which word.
    pub fn next_step(self, stage: &str, word: Option<&str>) -> String {
        match (self, word) {
            (Service::Github, word) => format!("review={}\n", word.unwrap_or_default()),
            (Service::Gitlab, Some(word)) => fill(
                include_str!("gitlab/approve.yml"),
                &[("stage", stage), ("word", &shell_word(word))],
            ),
            (Service::Gitlab, None) => include_str!("gitlab/approve-nothing.yml").to_owned(),
        }
    }
}
