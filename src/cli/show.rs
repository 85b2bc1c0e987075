//! `show`.

use clap::Args;

use super::exit::{Exit, Refusal, SUCCESS, warn};
use super::session::{Globals, Session, Target};
use crate::analysis::Node;
use crate::base::{Diagnostic, Result};
use crate::report::{age, colored_plan, err, out};
use crate::run::{CheckoutLock, Mode, Options, Verdict};

#[derive(Args)]
pub struct Show {
    #[arg(add = clap_complete::ArgValueCandidates::new(super::completions::selectors))]
    unit: String,
    /// Print the engine's own JSON, which holds secrets in clear
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open()?.fetching();
        let last = session.with_node(&self.unit, |target| {
            match target.graph.is_unit(target.unit) {
                true => self.last_plan(&session, target),
                false => self.result(&session, target).map(Some),
            }
        })?;
        let text = match last {
            Some(text) => text,
            None => session.with_unit(&self.unit, Some(CheckoutLock::ToBuild), |target| {
                self.plan_again(&session, target)
            })?,
        };
        out(&if self.json { text } else { colored_plan(&text) });
        Ok(SUCCESS)
    }

    /// A template's text, or what a task printed and wrote.
    fn result(&self, session: &Session, target: &Target) -> Result<String, Refusal> {
        let id = target.id();
        if self.json {
            return Err(Diagnostic::new(format!("`{id}` has no plan to print as JSON")).into());
        }
        target.run(
            &session.options(Mode::Explain),
            &Default::default(),
            |run| {
                if matches!(target.graph.node(target.unit), Node::Template(_)) {
                    let rendering = run
                        .rendering_of(target.unit)
                        .map_err(|problems| target.refusal(problems))?;
                    return Ok(rendering.now.0.into_values().collect());
                }
                let missing = || {
                    Diagnostic::new(format!("`{id}` has not run with its present inputs"))
                        .hint("`tfgraph render` runs it")
                };
                let (printed, files) = run.result_of_task(target.unit).ok_or_else(missing)?;
                let lines = printed
                    .lines()
                    .map(str::to_owned)
                    .chain(files.iter().map(|path| format!("wrote {path}")));
                Ok(lines.map(|line| line + "\n").collect())
            },
        )?
    }

    fn last_plan(&self, session: &Session, target: &Target) -> Result<Option<String>, Refusal> {
        let selection = target.selection()?;
        let options = session.options(Mode::Explain);
        let Some(last) = target.run(&options, &selection, |run| run.last_plan(target.unit))? else {
            return Ok(None);
        };
        let text = if self.json {
            last.plan.json(&target.graph.loaded)
        } else {
            last.text
        };
        if text.is_some() {
            err(&format!(
                "{} was planned {} ago\n",
                target.id(),
                age(last.plan.age())
            ));
            if !last.staleness.is_empty() {
                let stale = Diagnostic::new(format!(
                    "it may be out of date: {}",
                    last.staleness.join(", ")
                ));
                warn(None, &stale.hint("`tfgraph build` plans it again"));
            }
        }
        Ok(text)
    }

    fn plan_again(&self, session: &Session, target: &Target) -> Result<String, Refusal> {
        let id = target.id();
        let options = Options {
            json_of: Some(target.unit),
            ..session.options(Mode::Build)
        };
        let selection = target.selection()?;
        let report = target.run(&options, &selection, |run| run.execute())??;
        let outcome = report
            .outcomes
            .iter()
            .find(|outcome| outcome.node == target.unit);
        let outcome = outcome.ok_or_else(|| Diagnostic::new(format!("`{id}` was not built")))?;
        if let Verdict::Failed { problems, .. } = &outcome.verdict {
            let denied = outcome.verdict.shown_plan().filter(|_| !self.json);
            if let Some(text) = denied.and_then(|plan| plan.text(&target.graph.loaded)) {
                out(&colored_plan(&report.secrets.text(&text)));
            }
            return Err(target.refusal(problems.clone()));
        }
        let no_plan =
            |why: &str| Diagnostic::new(format!("`{id}` has no such plan to show: {why}"));
        let plan = outcome
            .verdict
            .plan()
            .ok_or_else(|| no_plan(&outcome.reasons.join("; ")))?;
        let loaded = &target.graph.loaded;
        let text = if self.json {
            plan.json(loaded)
        } else {
            plan.text(loaded).map(|text| report.secrets.text(&text))
        };
        let why = match target
            .graph
            .summary(target.unit)
            .state
            .backend
            .runs_remotely()
        {
            true => "it runs remotely",
            false => {
                "it holds a value of an encrypted file that cannot be decrypted any more, so it was not kept"
            }
        };
        Ok(text.ok_or_else(|| no_plan(why))?)
    }
}
