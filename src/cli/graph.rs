//! `graph`.

use clap::Args;

use super::exit::{Exit, SUCCESS};
use super::session::{Globals, Selectors};
use crate::report::{Diagram, DiagramFormat, out};

#[derive(Args)]
pub struct Graph {
    #[command(flatten)]
    selectors: Selectors,
    #[arg(long, value_enum, default_value = "text")]
    format: DiagramFormat,
    /// Also show each unit's modules, templates and data files
    #[arg(long)]
    files: bool,
}

impl Graph {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open_offline()?.never_fetching();
        let graph = session.graph()?;
        let selection = session.survey(&graph, &self.selectors, true)?;
        out(&Diagram::new(&graph, &selection.nodes, self.files).draw(self.format));
        Ok(SUCCESS)
    }
}
