//! `eval`.

use clap::Args;

use super::exit::{Exit, SUCCESS};
use super::session::Globals;
use crate::report::{Progress, out};
use crate::run::{Builder, Mode, Run};
use crate::secrets::Mask;
use crate::select::Selection;

#[derive(Args)]
pub struct Eval {
    /// Such as `local.regions` or `env.name`
    #[arg(value_name = "EXPR", allow_hyphen_values = true)]
    expression: String,
    /// The unit whose `env`, `self` and `each` it sees
    #[arg(add = clap_complete::ArgValueCandidates::new(super::completions::selectors))]
    unit: Option<String>,
}

impl Eval {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open_unshared()?;
        let builder = Builder::new(&session.analyzer);
        let graph = session.graph()?;
        let unit = self
            .unit
            .as_ref()
            .map(|name| session.unit(&graph, name))
            .transpose()?;
        let (options, selection) = (session.options(Mode::Render), Selection::default());
        let progress = Progress::plain(&session.analyzer.cancel);
        let value = Run::new(&builder, &graph, &options, &selection, &progress)?
            .evaluate(&self.expression, unit)?;
        let text = match (value.is_sensitive(), value.is_wholly_known()) {
            (true, _) => Mask::TEXT.into(),
            (false, true) => value.to_hcl(),
            (false, false) => "(known after apply)".into(),
        };
        out(&format!("{text}\n"));
        Ok(SUCCESS)
    }
}
