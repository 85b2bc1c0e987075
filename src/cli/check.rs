//! `check`.

use clap::Args;

use super::exit::{Exit, FAILURE, SUCCESS, warn};
use super::session::{Globals, Selectors};
use crate::check::{Format, Severity, check};
use crate::report::out;
use crate::select::select;

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    selectors: Selectors,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl Check {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open_offline()?;
        let graph = session.graph()?;
        let request = session.request(&self.selectors, false);
        let selection = select(&graph, &request);
        session.analyzer.save();
        let selection = selection?;
        for notice in &selection.notices {
            warn(None, notice);
        }

        let whole_project = request.selectors.is_empty() && request.from.is_root();
        let findings = check(&graph, &selection.nodes, whole_project)?;
        let units = selection.nodes.iter().filter(|&&node| graph.is_unit(node));
        let format = if self.json { Format::Json } else { self.format };
        out(&format.write(&findings, &session.root, units.count()));
        let failed = findings
            .iter()
            .any(|finding| finding.severity == Severity::Error);
        Ok(if failed { FAILURE } else { SUCCESS })
    }
}
