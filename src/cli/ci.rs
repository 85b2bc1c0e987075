//! `ci`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::exit::{Exit, FAILURE, SUCCESS, warn};
use super::frame::{Outputs, status};
use super::session::{Globals, Selectors};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::ci::{FanOut, Ticket, decode_list, merge};
use crate::files::repository_top;
use crate::report::{err, out};
use crate::run::{Builder, Mode};
use crate::select::Request;

#[derive(Subcommand)]
pub enum Ci {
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
        outputs: Outputs,
    },
    /// Join JSON reports, and write the result in any format
    Merge {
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
    },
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
}

impl Spread {
    /// `write` also gets the project's path in its repository.
    fn print(
        &self,
        globals: &Globals,
        write: impl FnOnce(&FanOut, &str) -> Result<String>,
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
        let (selection, since) = session.survey_since(&graph, &request)?;
        let fan_out = FanOut::new(
            &graph,
            &selection,
            since.as_ref(),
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
        out(&write(
            &fan_out,
            ProjectPath::from_absolute(repository_top(&session.root), &session.root).as_str(),
        )?);
        Ok(SUCCESS)
    }
}

impl Ci {
    pub fn run(&self, globals: &Globals) -> Exit {
        match self {
            Ci::Gitlab { spread, include } => spread.print(globals, |it, project| {
                it.gitlab(project, include.as_deref())
            }),
            Ci::Github(spread) => spread.print(globals, |it, _| it.github()),
            Ci::Job { ticket, outputs } => {
                let report = outputs.run_on(
                    globals,
                    |session, graph| {
                        ticket.select(graph, session.request(&Selectors::default(), true))
                    },
                    |it| Ok(it.options(Mode::Build)),
                )?;
                Ok(status(&report, false))
            }
            Ci::Merge {
                paths,
                expect,
                warnings,
                outputs,
            } => {
                let document = merge(
                    paths,
                    *expect,
                    decode_list(warnings.as_deref().unwrap_or_default()),
                );
                outputs.deliver(&document)?;
                document
                    .warnings
                    .iter()
                    .for_each(|warning| err(&format!("warning: {warning}\n")));
                document
                    .errors
                    .iter()
                    .for_each(|error| err(&format!("error: {error}\n")));
                err(&format!("{}: {}\n", document.totals(), document.headline()));
                Ok(if document.failed() { FAILURE } else { SUCCESS })
            }
        }
    }
}
