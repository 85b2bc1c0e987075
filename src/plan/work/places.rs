//! Under `.tfgraph/units/UNIT/` lie a unit's logs and, for each state address, `data` (a plain unit's
//! data directory), `mirror`, and `preview` (a mirror whose state is a stand-in).

use std::path::PathBuf;

use super::mirror::Mirror;
use crate::analysis::Summary;
use crate::files::Digest;
use crate::plan::unit::Unit;

/// Holds a unit's directories for its present state address.
pub fn address_dir(unit: &Unit, summary: &Summary) -> PathBuf {
    let address = Digest::of_value(&summary.state.located);
    unit.private_dir().join(address.short())
}

/// The mirror in which a unit is applied.
pub fn mirror_of(unit: &Unit, summary: &Summary) -> Mirror {
    Mirror::at(address_dir(unit, summary).join("mirror"))
}
