//! What is checked once for a whole selection, before anything in a run starts.

use std::collections::BTreeSet;

use super::gate::Gate;
use crate::base::{Diagnostic, Result};
use crate::change::guards::on_dependents::judge_dependents;
use crate::graph::NodeId;
use crate::past::{Rescuer, slug};
use crate::plan::{WAITING_FOR_ENGINE, rescue_from_mirrors, unit_dirs, unit_lock_name};
use crate::process::wait_for_lock;

impl Gate<'_> {
    /// Refuses to start a `destroy` that would stop half way.
    pub fn admit_destroy(&self, units: &BTreeSet<NodeId>) -> Result<()> {
        let graph = self.inspector.graph();
        let mut specs = units.iter().map(|&unit| graph.unit(unit));
        if let Some(spec) = specs.find(|spec| spec.settings.protect) {
            return Err(Diagnostic::new(format!(
                "`{}` is protected, so nothing was destroyed",
                spec.id
            ))
            .at(spec.place.clone())
            .hint(format!(
                "leave it out with `--exclude`, or remove `{}`",
                spec.settings.protection()
            )));
        }
        for &unit in units {
            if let Some(pending) = self.inspector.pending_move(unit)? {
                let message =
                    format!("a move is not done yet, so nothing was destroyed: {pending}");
                return Err(Diagnostic::new(message).hint("`tfgraph apply` does it"));
            }
        }
        let dependents = self
            .inspector
            .dependents_of_selection(units, &*self.supervisor)?;
        judge_dependents(
            &dependents,
            "nothing was destroyed, since these still depend on the selection",
        )
    }

    /// A unit may have been renamed while its engine was still at work, or after that left a state.
    pub fn rescue_from_former_units(&self) -> Result<()> {
        let graph = self.inspector.graph();
        let present: BTreeSet<String> = graph.units().map(|unit| slug(graph.id(unit))).collect();
        for (name, dir) in unit_dirs(graph.workdir())? {
            if present.contains(&name) {
                continue;
            }
            let waiting = || self.supervisor.line(&name, WAITING_FOR_ENGINE);
            let _lock = wait_for_lock(
                graph.workdir(),
                &unit_lock_name(&name),
                waiting,
                graph.cancel(),
            )?;
            rescue_from_mirrors(
                &Rescuer::of_slug(self.books.record(), graph.root(), name),
                &dir,
            )?;
        }
        Ok(())
    }
}
