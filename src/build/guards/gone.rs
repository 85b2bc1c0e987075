//! The units that `--since` or this checkout's memory shows to be gone, and whose states have no heir.

use std::collections::BTreeSet;

use crate::base::{Diagnostic, Result};
use crate::build::context::{GoneUnit, RunContext};
use crate::build::known_outputs::KnownOutputs;
use crate::build::memory::StateLocation;
use crate::build::states::{self, StateRef};
use crate::graph::NodeId;
use crate::select::RemovedUnit;

pub fn units<'r>(run: &'r RunContext) -> &'r [GoneUnit] {
    // What the past lacks is new, and not gone.
    if run.graph.loaded.past {
        return &[];
    }
    run.gone.get_or_init(|| find(run))
}

fn find(run: &RunContext) -> Vec<GoneUnit> {
    let project = run.graph.project();
    let of_history = |removed: &RemovedUnit| {
        let location = StateLocation {
            address: removed.address.clone()?,
            backend: removed.backend.clone(),
            workspace: removed.workspace.clone(),
            pinned: true,
            resources: 0,
        };
        Some(GoneUnit {
            id: removed.id.clone(),
            location,
            reads: removed.reads.clone(),
        })
    };
    let remembered = run.memory.select(|id, _| project.position(id).is_none());
    let remembered = remembered.into_iter().filter_map(|(id, memory)| {
        let location = memory.location.filter(|it| it.resources > 0)?;
        Some(GoneUnit {
            id,
            location,
            reads: memory.reads,
        })
    });
    let all = run
        .selection
        .removed
        .iter()
        .filter_map(of_history)
        .chain(remembered);
    all.filter(|gone| !project.is_renamed(&gone.id))
        .filter(|gone| run.graph.owners(&gone.location.address).is_empty())
        .collect()
}

/// A unit's resources still depend on what it read, also once its code is gone.
pub fn refuse_readers_of(
    run: &RunContext,
    known: &KnownOutputs,
    doomed: &BTreeSet<NodeId>,
) -> Result<()> {
    for gone in units(run) {
        let Some(&read) = doomed
            .iter()
            .find(|&&unit| gone.reads.contains(run.graph.id(unit)))
        else {
            continue;
        };
        let state = match known.state_of(run, read) {
            Some(own) => own.at_former(&gone.location),
            None => StateRef::remembered(read, &gone.location),
        };
        let id = &gone.id;
        let holding = match states::observe_now(run, &state) {
            Ok(now) if now.status.resources == 0 => continue,
            Ok(_) => "still has resources".to_owned(),
            Err(error) => format!("may still have resources ({})", error.message),
        };
        let message = format!(
            "`{id}`, which was removed, depends on `{}` and {holding}",
            run.graph.id(read)
        );
        return Err(Diagnostic::new(message).hint(format!(
            "destroy it first, as `apply --since REF --destroy-removed` does; or `tfgraph migrate {id} --forget`"
        )));
    }
    Ok(())
}
