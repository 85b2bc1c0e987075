//! `explain`.

use clap::Args;

use super::exit::{Exit, SUCCESS};
use super::session::Globals;
use crate::report::{explanation, generator_explanation, origins, out};
use crate::run::{Mode, Verdict};

#[derive(Args)]
pub struct Explain {
    #[arg(add = clap_complete::ArgValueCandidates::new(super::completions::selectors))]
    unit: String,
}

impl Explain {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open()?;
        session.with_node(&self.unit, |target| {
            let selection = target.selection()?;
            let report = target.run(&session.options(Mode::Explain), &selection, |run| {
                run.execute()
            })??;
            let own = report
                .outcomes
                .iter()
                .filter(|outcome| outcome.node == target.unit);
            if !target.graph.is_unit(target.unit) {
                own.for_each(|outcome| out(&generator_explanation(target.graph, outcome)));
                return Ok(SUCCESS);
            }
            let way = target.builder.way_to_state(target.graph, target.unit);
            own.for_each(|outcome| out(&explanation(target.graph, outcome, way.as_deref())));
            // What is wrong with the variables has been said above.
            let variables = target.run(&session.options(Mode::Offline), &selection, |run| {
                run.variables_of(target.unit)
            })?;
            let bindings = variables.map(|(bindings, _)| bindings).unwrap_or_default();
            out(&origins(target.graph, target.unit, &bindings));
            let dirty = report
                .outcomes
                .iter()
                .filter(|it| it.node != target.unit && matches!(it.verdict, Verdict::Skipped));
            let dirty: Vec<&str> = dirty.map(|outcome| outcome.id.as_str()).collect();
            if !dirty.is_empty() {
                out(&format!(
                    "\nUpstream, these are dirty, and may give it other values: {}\n",
                    dirty.join(", ")
                ));
            }
            Ok(SUCCESS)
        })
    }
}
