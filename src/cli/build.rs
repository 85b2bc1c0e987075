//! `build` and `drift`.

use std::time::Duration;

use clap::Args;

use super::exit::Exit;
use super::frame::{Outputs, status};
use super::session::{Globals, Selectors, Session};
use crate::run::{Mode, Options, Report};
use crate::select::Request;

/// What `build` and `apply` can be asked for beyond following the code.
#[derive(Args)]
pub struct Goals {
    /// Replace this resource in the selected units; repeatable
    #[arg(long, value_name = "ADDRESS")]
    replace: Vec<String>,
    /// Plan only this resource or module in the selected units; repeatable
    #[arg(long, value_name = "ADDRESS")]
    target: Vec<String>,
    /// With --since, also destroy the units that were removed, by their code at that commit
    #[arg(long, requires = "since", conflicts_with_all = ["replace", "target"])]
    destroy_removed: bool,
}

impl Goals {
    pub fn request(&self, request: Request) -> Request {
        Request {
            destroy_removed: self.destroy_removed,
            // These narrow a run, so what it needs is read as it is applied.
            dependencies: request.dependencies && self.replace.is_empty() && self.target.is_empty(),
            ..request
        }
    }

    pub fn options(&self, options: Options) -> Options {
        Options {
            replace: self.replace.clone(),
            target: self.target.clone(),
            ..options
        }
    }
}

#[derive(Args)]
pub struct Build {
    #[command(flatten)]
    selectors: Selectors,
    /// Plan only the selection, against what is applied upstream
    #[arg(long)]
    no_deps: bool,
    /// Plan, run tasks and render regardless of the cache
    #[arg(long)]
    refresh: bool,
    /// Resolve providers and modules anew, as `init -upgrade` does
    #[arg(long)]
    upgrade: bool,
    /// Trust that no state has changed since the last build
    #[arg(long)]
    assume_state: bool,
    /// Plan each cache hit again, and fail where the plans differ
    #[arg(long, conflicts_with = "refresh")]
    verify: bool,
    /// Preview edits without asking the cloud, where a recent full plan allows; it is no review
    #[arg(long, conflicts_with_all = ["refresh", "verify", "upgrade", "replace", "target"])]
    quick: bool,
    /// Say what would be rendered, run and planned, and why; do none of it
    #[arg(short = 'n', long, conflicts_with_all = ["verify", "quick", "upgrade", "destroy_removed"])]
    dry_run: bool,
    /// Start nothing after a failure
    #[arg(long)]
    fail_fast: bool,
    #[command(flatten)]
    goals: Goals,
    /// Exit with 2 if there are changes, or with -n if anything is out of date
    #[arg(long)]
    detailed_exitcode: bool,
    #[command(flatten)]
    outputs: Outputs,
}

#[derive(Args)]
pub struct Drift {
    #[command(flatten)]
    selectors: Selectors,
    /// Also exit with 2 for code that was never applied
    #[arg(long)]
    fail_on_pending: bool,
    #[command(flatten)]
    outputs: Outputs,
}

impl Build {
    pub fn run(&self, globals: &Globals) -> Exit {
        let Build {
            refresh,
            upgrade,
            assume_state,
            verify,
            ..
        } = *self;
        let options = |session: &Session| {
            Ok(Options {
                refresh,
                upgrade,
                assume_state,
                verify,
                quick_after: self.quick.then_some(Duration::ZERO),
                is_dry_run: self.dry_run,
                fail_fast: self.fail_fast,
                ..self.goals.options(session.options(if self.dry_run {
                    Mode::Explain
                } else {
                    Mode::Build
                }))
            })
        };
        let request = |session: &Session| {
            self.goals
                .request(session.request(&self.selectors, !self.no_deps))
        };
        let report = self.outputs.run(globals, request, options)?;
        let has_changes = match self.dry_run {
            true => report.has_work_to_do(),
            false => report.plans().any(|plan| plan.has_changes),
        };
        Ok(status(&report, self.detailed_exitcode && has_changes))
    }
}

impl Drift {
    pub fn run(&self, globals: &Globals) -> Exit {
        let report = self.outputs.run(
            globals,
            |session| session.request(&self.selectors, false),
            |session| Ok(session.options(Mode::Drift)),
        )?;
        Ok(drift_status(&report, self.fail_on_pending))
    }
}

pub fn drift_status(report: &Report, fails_on_pending: bool) -> u8 {
    let has_drifted = report.plans().any(|plan| !plan.drift.is_empty());
    status(
        report,
        has_drifted || fails_on_pending && report.has_pending_changes(),
    )
}
