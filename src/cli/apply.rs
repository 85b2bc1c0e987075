//! `apply` and `destroy`.

use std::cell::LazyCell;
use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use clap::Args;

use super::build::Goals;
use super::exit::Exit;
use super::frame::{Outputs, status};
use super::session::{Globals, Selectors, Session};
use crate::base::{Diagnostic, Result};
use crate::change::{Consent, pending_in};
use crate::report::Document;
use crate::run::{Mode, Options};
use crate::select::{Request, select_since};

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    selectors: Selectors,
    /// Apply only the selection, against what is applied upstream
    #[arg(long)]
    no_deps: bool,
    #[command(flatten)]
    conduct: Conduct,
    /// Ask nothing, and apply only what this JSON report of a build showed
    #[arg(long, value_name = "REPORT", conflicts_with_all = ["auto_approve", "step"])]
    reviewed: Option<PathBuf>,
    /// Make no plan for a unit whose cached plan has no changes, unless its upstream was just applied
    #[arg(long)]
    skip_clean: bool,
    /// Run tasks and renderers again, and plan every unit also where --skip-clean is given
    #[arg(long)]
    refresh: bool,
    #[command(flatten)]
    goals: Goals,
    #[command(flatten)]
    outputs: Outputs,
}

#[derive(Args)]
pub struct Destroy {
    #[command(flatten)]
    selectors: Selectors,
    #[command(flatten)]
    conduct: Conduct,
    #[command(flatten)]
    outputs: Outputs,
}

/// How `apply` and `destroy` go about it.
#[derive(Args)]
struct Conduct {
    /// Ask nothing
    #[arg(long)]
    auto_approve: bool,
    /// Ask for each unit in turn, and not once for all
    #[arg(long, conflicts_with = "auto_approve")]
    step: bool,
    /// Start nothing after a failure; with --reviewed, first check all that can be known
    #[arg(long)]
    fail_fast: bool,
    /// Let go what `protect_resources` names, and let a new unit make what a removed one has
    #[arg(long)]
    allow_destroy: bool,
}

impl Conduct {
    fn consent(&self, otherwise: &str) -> Result<Consent> {
        Ok(match consent(self.auto_approve, otherwise)? {
            Consent::Ask if !self.step => Consent::AskOnce,
            other => other,
        })
    }

    fn options(&self, consent: Consent, options: Options) -> Options {
        Options {
            consent,
            fail_fast: self.fail_fast,
            allow_destroy: self.allow_destroy,
            ..options
        }
    }
}

/// `otherwise` names the flags that stand in for a person.
pub fn consent(auto_approve: bool, otherwise: &str) -> Result<Consent> {
    match (auto_approve, stdin().is_terminal()) {
        (true, _) => Ok(Consent::Given),
        (false, true) => Ok(Consent::Ask),
        (false, false) => Err(Diagnostic::new(
            "there is no terminal to ask on, so nothing was changed",
        )
        .hint(format!("pass {otherwise}"))),
    }
}

impl Apply {
    pub fn run(&self, globals: &Globals) -> Exit {
        // Read once the run has begun, so that its own reports tell of a failure.
        let reviewed = LazyCell::new(|| {
            self.reviewed
                .as_deref()
                .map(Document::read_review)
                .transpose()
        });
        let options = |session: &Session| {
            let consent = match reviewed.as_ref().map_err(Clone::clone)? {
                Some((review, _)) => Consent::Reviewed(review.clone()),
                None => self
                    .conduct
                    .consent("`--auto-approve`, or `--reviewed REPORT`")?,
            };
            let options = Options {
                skip_clean: self.skip_clean && !self.refresh,
                refresh: self.refresh,
                ..session.options(Mode::Apply)
            };
            Ok(self.conduct.options(consent, self.goals.options(options)))
        };
        let report = self.outputs.run_on(
            globals,
            |session, graph| {
                let (review, past) = reviewed.clone()?.unzip();

                let request = Request {
                    writes: true,
                    pending: review.as_ref().map(pending_in),
                    ..self
                        .goals
                        .request(session.request(&self.selectors, !self.no_deps))
                };
                let (mut selection, since) = select_since(graph, &request)?;
                selection.past.absorb(past.unwrap_or_default());
                Ok((selection, since))
            },
            options,
        )?;
        Ok(status(&report, false))
    }
}

impl Destroy {
    pub fn run(&self, globals: &Globals) -> Exit {
        let request = |session: &Session| Request {
            destroys: true,
            writes: true,
            ..session.request(&self.selectors, false)
        };
        let options = |session: &Session| {
            let consent = self.conduct.consent("`--auto-approve`")?;
            Ok(self
                .conduct
                .options(consent, session.options(Mode::Destroy)))
        };
        Ok(status(&self.outputs.run(globals, request, options)?, false))
    }
}
