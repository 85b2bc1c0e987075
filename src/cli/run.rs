//! `run`.

use std::io::{IsTerminal, stdin};

use clap::Args;

use super::exit::{CHANGES, Exit, FAILURE, Refusal, SUCCESS};
use super::session::{Globals, Selectors};
use crate::analysis::Fetch;
use crate::base::Diagnostic;
use crate::engine::EngineCommand;
use crate::report::{Progress, confirm, err, print_summary};
use crate::run::{Builder, Mode, Outcome, Verdict};
use crate::select::{Request, Selection, select};
use crate::state::Located;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    selectors: Selectors,
    /// Do not ask before a command that may write states runs in several units
    #[arg(long)]
    auto_approve: bool,
    /// The engine's command and its arguments
    #[arg(last = true, required = true)]
    args: Vec<String>,
}

impl Run {
    pub fn run(&self, globals: &Globals) -> Exit {
        let command = EngineCommand::new(&self.args);
        let mut session = globals.open()?.fetching();
        session.analyzer.options.command = command.verb().to_owned();
        if command.applies() {
            session.analyzer.options.fetch = Fetch::Branches;
        } else if command.upgrades() && !session.analyzer.options.offline {
            session.analyzer.options.fetch = Fetch::Upgrade;
        }
        let builder = Builder::new(&session.analyzer);
        let graph = session.settled_graph_with_warnings(&builder)?;
        let request = Request {
            writes: command.may_write_state(),
            ..session.request(&self.selectors, false)
        };
        let selection = select(&graph, &request)?;
        let mut units = graph.dag.order();
        units.retain(|node| graph.is_unit(*node) && selection.nodes.contains(node));
        if command.destroys() {
            units.reverse();
        }
        let options = session.options(if command.may_write_state() {
            Mode::Manual
        } else {
            Mode::Read
        });
        let cancel = &session.analyzer.cancel;
        if command.may_write_state() && units.len() > 1 && !self.auto_approve {
            let ids = Vec::from_iter(units.iter().map(|&unit| graph.id(unit))).join(", ");
            let what = format!("may change the states of {} units: {ids}", units.len());
            if !stdin().is_terminal() {
                let error = Diagnostic::new(format!("this {what}; there is no terminal to ask on"));
                return Err(error
                    .hint("name one unit, or pass `--auto-approve` before the `--`")
                    .into());
            }
            if !confirm(&format!("This {what}. Run it?"), cancel) {
                return Ok(FAILURE);
            }
        }
        for &unit in units.iter().take_while(|_| !cancel.is_requested()) {
            let id = graph.id(unit);
            if units.len() > 1 && graph.summary(unit).state.located == Located::NeedsWorkspace {
                err(&format!("── {id} needs a workspace, and is skipped ──\n"));
                continue;
            }
            if units.len() > 1 {
                err(&format!("── {id} ──\n"));
            }
            // Runs of its own for each unit, since the one before may have changed a state.
            let progress = Progress::plain(cancel);

            let mut makers = &graph.dag.with_dependencies(&[unit].into()) & &selection.nodes;
            makers.retain(|&node| !graph.is_unit(node));
            let makers = Selection {
                past: selection.past.clone(),
                ..Selection::of(makers)
            };
            let new_run = || crate::run::Run::new(&builder, &graph, &options, &makers, &progress);
            let made = new_run()?.execute()?;
            let is_made = |it: &Outcome| matches!(it.verdict, Verdict::Built | Verdict::UpToDate);
            if !made.outcomes.iter().all(is_made) {
                print_summary(&made, &session.root, true);
                let error = Diagnostic::new(format!("a file that `{id}` reads cannot be made"));
                return Err(error.hint("`tfgraph render` says why").into());
            }
            let status = new_run()?.run_command(unit, &command);
            let status = status.map_err(|problems| Refusal::Unit(id.into(), problems))?;
            if status != 0 {
                err(&format!("the engine ended with status {status} in {id}\n"));
                let has_changes =
                    status == 2 && self.args.iter().any(|arg| arg == "-detailed-exitcode");
                return Ok(if has_changes { CHANGES } else { FAILURE });
            }
        }
        Ok(SUCCESS)
    }
}
