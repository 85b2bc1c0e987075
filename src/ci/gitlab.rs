//! A child pipeline for GitLab. Its strings are written as JSON, which YAML reads.

use serde_json::json;

use super::FanOut;
use super::packing::WAVES;
use crate::base::{Context, Result};

/// A job with more waits for the whole of the stages before it.
const MOST_NEEDS: usize = 50;
const REPORTS: [(&str, &str); 5] = [
    ("json", "report.json"),
    ("markdown", "report.md"),
    ("html", "report.html"),
    ("junit", "junit.xml"),
    ("gitlab", "counts.json"),
];

impl FanOut {
    /// `project` is the project's root in the repository. `include` is a file that defines
    /// `.tfgraph` for the planning jobs and `.tfgraph-report` for the last one.
    /// With `review_since`, the groups are stages, and the last job is the pull request's review.
    pub fn gitlab(
        &self,
        project: &str,
        include: Option<&str>,
        review_since: Option<&str>,
    ) -> Result<String> {
        let project =
            shlex::try_quote(project).context(|| "the project's path cannot be quoted")?;
        let extends = |name: &str| {
            include
                .map(|_| format!("  extends: {name}\n"))
                .unwrap_or_default()
        };
        let stages = Vec::from_iter(
            (1..=WAVES)
                .map(|wave| format!("plan-{wave}"))
                .chain(["report".into()]),
        );
        let mut text = String::from("# Written by `tfgraph ci gitlab`.\n");
        text.extend(include.map(|file| format!("include:\n  - local: {}\n", json!(file))));
        // Without rules, the child of a merge request's pipeline has no jobs.
        text += &format!(
            "workflow:\n  rules:\n    - when: always\nstages: {}\n",
            json!(stages)
        );
        for job in &self.jobs {
            text += &format!(
                "\n{}:\n{}  stage: {}\n",
                json!(job.name),
                extends(".tfgraph"),
                stages[job.wave]
            );
            let mut variables = serde_json::Map::new();
            if let Some(group) = &job.group {
                let literal = json!({"value": group, "expand": false});
                let name = if review_since.is_some() {
                    "TFGRAPH_STAGE"
                } else {
                    "TFGRAPH_GROUP"
                };
                variables.insert(name.into(), literal);
            }
            if job.needs_history {
                variables.insert("GIT_DEPTH".into(), "0".into());
            }
            if !variables.is_empty() {
                text += &format!("  variables: {}\n", json!(variables));
            }
            let needs = job
                .needs
                .iter()
                .map(|&need| json!({"job": self.jobs[need].name, "artifacts": false}));
            text += &match job.needs.len() {
                ..=MOST_NEEDS => format!("  needs: {}\n", json!(Vec::from_iter(needs))),
                _ => "  dependencies: []\n".to_owned(),
            };
            let report = format!("tfgraph-jobs/{}.json", job.number);
            let script = format!(
                "tfgraph -C {project} ci job {} --report \"json=$CI_PROJECT_DIR/{report}\"",
                job.ticket
            );
            // One failed unit must not keep the others in later jobs from being planned.
            text += &format!("  when: always\n  script:\n    - {}\n", json!(script));
            text += &format!("  artifacts:\n    when: always\n    paths: [{report}]\n");
        }
        let (command, template) = match review_since {
            Some(commit) => {
                text += "\nvariables: {GIT_DEPTH: \"0\", TFGRAPH_ACCESS: plan}\n";
                (
                    format!("-C {project} ci review --since {commit}"),
                    ".tfgraph",
                )
            }
            None => ("ci merge".to_owned(), ".tfgraph-report"),
        };
        let mut script = format!(
            "tfgraph {command} \"$CI_PROJECT_DIR/tfgraph-jobs\" --expect {}",
            self.jobs.len()
        );
        script
            .extend((!self.warnings.is_empty()).then(|| format!(" --warnings={}", self.warnings)));
        script.extend(REPORTS.map(|(format, file)| {
            format!(" --report \"{format}=$CI_PROJECT_DIR/tfgraph-report/{file}\"")
        }));
        text += &format!(
            "\nreport:\n{}  stage: report\n  when: always\n",
            extends(template)
        );
        text += &format!(
            "  script:\n    - {}\n  artifacts:\n    when: always\n    paths: [tfgraph-report/]\n",
            json!(script)
        );
        text += "    reports:\n      junit: tfgraph-report/junit.xml\n      terraform: tfgraph-report/counts.json\n";
        self.within_limits(text)
    }
}
