//! `migrate`.

use clap::Args;

use super::apply::consent;
use super::exit::{Exit, FAILURE, SUCCESS};
use super::session::{Globals, say_waiting};
use crate::base::ProjectPath;
use crate::change::{Consent, Migration};
use crate::report::{confirm, out};
use crate::run::{Builder, CheckoutLock, Mode};
use crate::select::Selection;

#[derive(Args)]
pub struct Migrate {
    #[arg(add = clap_complete::ArgValueCandidates::new(super::completions::selectors))]
    unit: String,
    /// A state file, or the id of a unit that is gone [default: the unit's former address]
    #[arg(long, value_name = "SOURCE")]
    from: Option<String>,
    /// Move nothing, and stop warning of the former state
    #[arg(long, conflicts_with = "from")]
    forget: bool,
    /// Ask nothing
    #[arg(long)]
    auto_approve: bool,
}

fn describe(migration: &Migration) -> String {
    format!(
        "{} resources from {} to {}",
        migration.resources, migration.from, migration.to
    )
}

impl Migrate {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open()?.fetching();
        if self.forget {
            let forgotten = Builder::new(&session.analyzer).forget(&self.unit, say_waiting)?;
            out(&format!("forgot {forgotten}\n"));
            return Ok(SUCCESS);
        }
        let is_agreed = matches!(
            consent(self.auto_approve, "`--auto-approve`")?,
            Consent::Given
        );
        let agree = |migration: &Migration| {
            is_agreed
                || confirm(
                    &format!("Move {}?", describe(migration)),
                    &session.analyzer.cancel,
                )
        };
        let here = session.from.absolute(&session.root);
        let as_path = |from: &str| ProjectPath::from_absolute(&session.root, &here.join(from));
        let from = self.from.as_deref().map(|from| (from, as_path(from)));
        session.with_unit(&self.unit, Some(CheckoutLock::ToApply), |target| {
            let options = session.options(Mode::Manual);
            let moved = target.run(&options, &Selection::default(), |run| {
                run.migrate(target.unit, from, &agree)
            })?;
            let Some(migration) = moved.map_err(|problems| target.refusal(problems))? else {
                return Ok(FAILURE);
            };
            out(&format!("moved {}\n", describe(&migration)));
            Ok(SUCCESS)
        })
    }
}
