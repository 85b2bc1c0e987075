//! `test`.

use clap::Args;

use super::exit::Exit;
use super::frame::{Outputs, status};
use super::session::{Globals, Selectors};
use crate::run::{Mode, Options, select_tests};

#[derive(Args)]
pub struct Test {
    #[command(flatten)]
    selectors: Selectors,
    /// Run the tests also where their pass is cached
    #[arg(long)]
    refresh: bool,
    /// Start nothing after a failure
    #[arg(long)]
    fail_fast: bool,
    #[command(flatten)]
    outputs: Outputs,
}

impl Test {
    pub fn run(&self, globals: &Globals) -> Exit {
        let report = self.outputs.run_on(
            globals,
            |session, graph| {
                Ok((
                    select_tests(graph, &session.request(&self.selectors, false))?,
                    Vec::new(),
                ))
            },
            |session| {
                Ok(Options {
                    refresh: self.refresh,
                    fail_fast: self.fail_fast,
                    ..session.options(Mode::Test)
                })
            },
        )?;
        Ok(status(&report, false))
    }
}
