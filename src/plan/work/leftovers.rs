//! The states that an engine has left in a unit's mirrors, since their backend refused them.

use std::path::{Path, PathBuf};

use super::mirror::Mirror;
use super::places::mirror_of;
use crate::analysis::Graph;
use crate::base::Result;
use crate::past::{ERRORED, Record, Rescuer};
use crate::plan::unit::Unit;

/// Rescues what an engine left after its tfgraph was gone, or when it was run by hand.
pub fn rescue_leftovers(rescuer: &Rescuer, unit: &Unit) -> Result<()> {
    rescuer.rescue_from(&unit.spec.home.absolute(rescuer.root))?;
    for mirror in Mirror::all_in(&unit.private_dir()) {
        // The engine ran in another directory if the unit's source has changed since.
        for file in mirror.products().iter().filter(|it| it.ends_with(ERRORED)) {
            rescuer.rescue_from(&file.with_file_name(""))?;
        }
    }
    Ok(())
}

/// The same for a unit that is not locked. It leaves the file alone while an engine works there.
pub fn rescue_leftovers_if_idle(record: &Record, graph: &Graph, unit: &Unit) -> Result<()> {
    let summary = graph.summary(unit.node);
    let in_mirror = || {
        mirror_of(unit, summary)
            .path(&unit.spec.source, graph.root())
            .join(ERRORED)
    };
    if summary.mirrored
        && in_mirror().is_file()
        && let Some(_held) = unit.try_lock()?
    {
        rescue_leftovers(&Rescuer::of_unit(record, graph, unit.node), unit)?;
    }
    Ok(())
}

/// The same for a unit of which only its private directory is known. Gives the new files.
pub fn rescue_from_mirrors(rescuer: &Rescuer, unit_dir: &Path) -> Result<Vec<PathBuf>> {
    let mut rescued = Vec::new();
    for mirror in Mirror::all_in(unit_dir) {
        for errored in mirror
            .products()
            .iter()
            .filter(|file| file.ends_with(ERRORED))
        {
            let real = mirror.real_path(errored).with_file_name("");
            let is_usable = real.starts_with(rescuer.root) && real.is_dir();
            rescued.push(rescuer.rescue(errored, if is_usable { &real } else { rescuer.root })?);
        }
    }
    Ok(rescued)
}
