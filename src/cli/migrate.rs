//! `migrate`.

use clap::Args;

use super::apply::consent;
use super::exit::{Exit, FAILURE, SUCCESS};
use super::session::{Globals, Session};
use crate::analysis::Graph;
use crate::base::{ProjectPath, Result};
use crate::change::{Consent, Migration};
use crate::report::{Progress, confirm, out};
use crate::run::{Builder, CheckoutLock, Mode, Run};
use crate::select::{Selection, compare_with};

#[derive(Args)]
pub struct Migrate {
    #[arg(add = clap_complete::ArgValueCandidates::new(super::completions::selectors))]
    unit: String,
    /// A state file, or the id of a unit that is gone [default: the unit's former address]
    #[arg(long, value_name = "SOURCE")]
    from: Option<String>,
    /// Also know where states lay at the merge base with REF, as a fresh clone must
    #[arg(long, value_name = "REF")]
    since: Option<String>,
    /// Move nothing, and give up what stops the unit: a former, a lost or an unsaved state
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
    /// A selection of nothing, with what `--since` tells.
    fn past(&self, graph: &Graph) -> Result<Selection> {
        let since = self
            .since
            .as_ref()
            .map(|reference| compare_with(graph, reference))
            .transpose()?;
        Ok(Selection {
            past: since.map(|it| it.past).unwrap_or_default(),
            ..Selection::default()
        })
    }

    fn forget(&self, session: &Session) -> Exit {
        let builder = Builder::new(&session.analyzer);
        let _lock = session.lock(&builder, Some(CheckoutLock::ToApply))?;
        let graph = session.graph()?;
        let options = session.options(Mode::Manual);
        let selection = self.past(&graph)?;
        let progress = Progress::plain(&session.analyzer.cancel);
        let forgotten =
            Run::new(&builder, &graph, &options, &selection, &progress)?.forget(&self.unit)?;
        out(&format!("forgot {forgotten}\n"));
        Ok(SUCCESS)
    }
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open()?.fetching();
        if self.forget {
            return self.forget(&session);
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
        // A hint names a file from the project's root.
        let as_path = |from: &str| match here.join(from) {
            file if file.exists() => ProjectPath::from_absolute(&session.root, &file),
            _ => ProjectPath::from_absolute(&session.root, &session.root.join(from)),
        };
        let from = self.from.as_deref().map(|from| (from, as_path(from)));
        session.with_unit(&self.unit, Some(CheckoutLock::ToApply), |target| {
            let options = session.options(Mode::Manual);
            let moved = target.run(&options, &self.past(target.graph)?, |run| {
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
