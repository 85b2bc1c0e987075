//! `ci`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::exit::{Exit, FAILURE, SUCCESS, warn};
use super::frame::{Outputs, status};
use super::session::{Globals, Selectors};
use super::stage_apply::StageApply;
use super::stages::{Remote, Setup, StageDrift, StagePlan};
use crate::base::{Diagnostic, Result};
use crate::ci::{
    FanOut, Part, Repository, Reviews, Ticket, check_github_approval, comment, decode_list, merge,
    project_dir, stages_of_job,
};
use crate::load::load_settings;
use crate::report::{Document, err, markdown, out};
use crate::run::{Builder, Mode};
use crate::select::Request;

#[derive(Subcommand)]
pub enum Ci {
    /// Write the files of a pipeline that plans pull requests, applies stage by stage, and looks for drift
    Setup(Setup),
    /// Plan a pull request in one stage
    Plan(StagePlan),
    /// Join a pull request's reports, write its comment, and keep what that shows for the merge
    Review {
        #[command(flatten)]
        reports: Reports,
        /// The branch into which it is to be merged
        #[arg(long, value_name = "REF")]
        since: String,
        /// Write no comment, since you show the report in another way
        #[arg(long)]
        no_comment: bool,
    },
    /// Apply one stage as far as it was reviewed, and show the rest for approval
    Apply(StageApply),
    /// Fail unless a person has approved this run on GitHub for an environment
    Approval { environment: String },
    /// Look for drift and for unapplied code in one stage
    Drift(StageDrift),
    /// Say which commit each stage has applied
    Status(Remote),
    /// Print a GitLab child pipeline that plans the selection
    Gitlab {
        #[command(flatten)]
        spread: Spread,
        /// A file in the repository that defines the templates .tfgraph and .tfgraph-report
        #[arg(long, value_name = "FILE")]
        include: Option<String>,
    },
    /// Print GitHub Actions matrices that plan the selection, as lines for $GITHUB_OUTPUT
    Github(Spread),
    /// Build one job's share
    Job {
        /// As `ci gitlab` or `ci github` wrote it
        ticket: Ticket,
        #[command(flatten)]
        remote: Remote,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Join JSON reports, and write the result in any format
    Merge(Reports),
}

#[derive(Args)]
pub struct Reports {
    /// Reports, or directories of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Fail unless there are this many reports
    #[arg(long, value_name = "N")]
    expect: Option<usize>,
    /// Warnings to add, as `ci gitlab` or `ci github` wrote them
    #[arg(long, value_name = "LIST")]
    warnings: Option<String>,
    #[command(flatten)]
    outputs: Outputs,
}

impl Reports {
    /// Also gives the exit status.
    fn merge(&self) -> Result<(Document, u8)> {
        let document = merge(
            &self.paths,
            self.expect,
            decode_list(self.warnings.as_deref().unwrap_or_default()),
        );
        self.outputs.deliver(&document)?;
        document
            .warnings
            .iter()
            .for_each(|warning| err(&format!("warning: {warning}\n")));
        document
            .errors
            .iter()
            .for_each(|error| err(&format!("error: {error}\n")));
        err(&format!("{}: {}\n", document.totals(), document.headline()));
        let status = if document.failed() { FAILURE } else { SUCCESS };
        Ok((document, status))
    }
}

#[derive(Args)]
pub struct Spread {
    #[command(flatten)]
    selectors: Selectors,
    /// How many jobs plan, at most; no more than the 256 that a GitHub matrix takes
    #[arg(long, value_name = "N", default_value = "10", value_parser = clap::value_parser!(u16).range(1..=256))]
    max_jobs: u16,
    /// Give a job only units whose envs agree on this attribute, and tell it the value
    #[arg(long, value_name = "ATTRIBUTE")]
    group_by: Option<String>,
    /// With --since, also plan to destroy the units that were removed
    #[arg(long, requires = "since")]
    destroy_removed: bool,
    /// Plan each stage as `ci plan` does, and give a job the units of only one
    #[arg(long, requires = "since", conflicts_with_all = ["group_by", "destroy_removed"])]
    stages: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Spread {
    /// `write` also gets the project's path in its repository, and with `--stages` the merge base.
    fn print(
        &self,
        globals: &Globals,
        write: impl FnOnce(&FanOut, &str, Option<&str>) -> Result<String>,
    ) -> Exit {
        if !globals.variables.is_empty() {
            return Err(Diagnostic::new("`-var` and `-var-file` do not reach a pipeline's jobs")
                .hint("set TF_VAR_NAME or TF_CLI_ARGS_plan for all jobs, or use the Buildfile's `inputs`")
                .into());
        }
        // A downloaded module may read another unit's state.
        let session = globals.open_offline()?.fetching();
        let builder = Builder::new(&session.analyzer);
        let graph = session.settled_graph_with_warnings(&builder)?;
        let request = Request {
            destroy_removed: self.destroy_removed,
            ..session.request(&self.selectors, true)
        };
        let mut requests = vec![request.clone()];
        if self.stages {
            let of_stage = |stage| {
                self.remote
                    .request_to_plan(&session, &graph, stage, request.clone())
            };
            requests = stages_of_job(&graph, None)?
                .into_iter()
                .map(of_stage)
                .collect::<Result<_>>()?;
        }
        let mut parts = Vec::new();
        for request in requests {
            let (selection, bases) = session.survey_since(&graph, &request)?;
            parts.push(Part {
                stage: request.stage,
                selection,
                bases,
            });
        }
        let fan_out = FanOut::new(
            &graph,
            &parts,
            self.max_jobs.into(),
            self.group_by.as_deref(),
        )?;
        for notice in &fan_out.notices {
            warn(None, notice);
        }
        if fan_out.needs_cache() && graph.project().cache.shared_url().is_none() {
            let wasteful = Diagnostic::new(
                "there is no shared cache, so each job plans again what it needs of others",
            );
            warn(
                None,
                &wasteful.hint("set TFGRAPH_CACHE_URL and TFGRAPH_CACHE_KEY for all jobs"),
            );
        }
        let merge_base = parts[0]
            .bases
            .first()
            .filter(|_| self.stages)
            .map(|it| it.merge_base.as_str());
        out(&write(
            &fan_out,
            project_dir(&session.root).as_str(),
            merge_base,
        )?);
        Ok(SUCCESS)
    }
}

impl Ci {
    pub fn run(&self, globals: &Globals) -> Exit {
        match self {
            Ci::Setup(command) => command.run(globals),
            Ci::Plan(command) => command.run(globals),
            Ci::Apply(command) => command.run(globals),
            Ci::Drift(command) => command.run(globals),
            Ci::Status(remote) => remote.print_status(globals),
            Ci::Approval { environment } => {
                Ok(check_github_approval(environment).map(|()| SUCCESS)?)
            }
            Ci::Review {
                reports,
                since,
                no_comment,
            } => {
                let (document, status) = reports.merge()?;
                if !no_comment {
                    comment(&markdown(&document))?;
                }
                // Only what was shown is kept.
                let session = globals.open()?.never_fetching();
                let loaded = load_settings(&session.analyzer)?;
                let repository = Repository::open(&session.analyzer, "origin")?;
                Reviews::open(&loaded, &repository)?.keep_of_pull_request(document, since)?;
                Ok(status)
            }
            Ci::Gitlab { spread, include } => spread.print(globals, |it, project, merge_base| {
                it.gitlab(project, include.as_deref(), merge_base)
            }),
            Ci::Github(spread) => spread.print(globals, |it, _, _| it.github()),
            Ci::Job {
                ticket,
                remote,
                outputs,
            } => {
                let report = outputs.run_on(
                    globals,
                    |session, graph| {
                        let mut request = session.request(&Selectors::default(), true);
                        if let Some(stage) = ticket.stage() {
                            request = remote.request_to_plan(session, graph, stage, request)?;
                        }
                        ticket.select(graph, request)
                    },
                    |it| Ok(it.options(Mode::Build)),
                )?;
                Ok(status(&report, false))
            }
            Ci::Merge(reports) => Ok(reports.merge()?.1),
        }
    }
}
