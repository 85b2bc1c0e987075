//! The past as the guards, moves and masking read it. They cannot tell its source.

use std::collections::BTreeSet;

use super::entries::UnitRecord;
use super::record::Record;
use crate::analysis::Graph;
use crate::lang::SecretPlaces;
use crate::project::UnitSpec;
use crate::select::RemovedUnit;
use crate::state::{StateLocation, StateRef};

/// A unit of the past that the project no longer has, and whose state has no heir.
pub struct MissingUnit {
    pub id: String,
    pub location: StateLocation,
    /// The ids of the units that it needed.
    pub reads: BTreeSet<String>,
}

pub struct Past {
    /// Where a run notes what it learns.
    pub record: Record,
    missing: Vec<MissingUnit>,
}

impl Past {
    /// `removed` are the units that `--since` finds gone.
    pub fn of(graph: &Graph, record: Record, removed: &[RemovedUnit]) -> Past {
        let project = graph.project();
        let mut missing: Vec<MissingUnit> =
            removed.iter().filter_map(MissingUnit::of_base).collect();
        for (id, unit) in record.select(|id, _| project.position(id).is_none()) {
            if let Some(location) = unit.location.filter(|it| it.resources > 0) {
                missing.push(MissingUnit {
                    id,
                    location,
                    reads: unit.reads,
                });
            }
        }
        missing.retain(|it| {
            !project.is_renamed(&it.id) && graph.owners(&it.location.address).is_empty()
        });
        Past { record, missing }
    }

    /// For a graph of an earlier commit: what that lacks is new, and not missing.
    pub fn of_base(record: Record) -> Past {
        Past {
            record,
            missing: Vec::new(),
        }
    }

    pub fn missing(&self) -> &[MissingUnit] {
        &self.missing
    }

    pub fn location(&self, id: &str) -> Option<StateLocation> {
        self.record.look(id, |unit| unit.location.clone())
    }

    /// Where a unit's state was, if it is now said to be somewhere else.
    pub fn former_location(&self, unit: &UnitSpec, present: &StateRef) -> Option<StateLocation> {
        let former = self.record.look(unit.id.as_str(), |unit| {
            unit.location
                .as_ref()
                .filter(|it| it.address != present.address)
                .cloned()
        })?;
        // Selecting another workspace by hand is no move.
        let is_switch = !former.pinned
            && unit.settings.workspace.is_none()
            && former.workspace != present.workspace
            && former.backend == present.backend.without_secrets();
        (!is_switch).then_some(former)
    }

    /// The unit whose resources this one's state held when it got its address.
    pub fn taken_from(&self, id: &str) -> Option<String> {
        self.record.look(id, |unit| unit.taken_from.clone())
    }

    /// The units that its applied code reads.
    pub fn reads(&self, id: &str) -> BTreeSet<String> {
        self.record.look(id, |unit| unit.reads.clone())
    }

    /// The units whose applied code reads any of these.
    pub fn readers(&self, ids: &BTreeSet<&str>) -> Vec<String> {
        let reads_one =
            |_: &str, unit: &UnitRecord| unit.reads.iter().any(|it| ids.contains(it.as_str()));
        self.record
            .select(reads_one)
            .into_iter()
            .map(|(id, _)| id)
            .collect()
    }

    /// The places in its state that a secret has reached.
    pub fn secret_places(&self, id: &str) -> SecretPlaces {
        self.record.look(id, |unit| unit.secret_places.clone())
    }
}

impl MissingUnit {
    fn of_base(removed: &RemovedUnit) -> Option<MissingUnit> {
        let location = StateLocation {
            address: removed.address.clone()?,
            backend: removed.backend.clone(),
            workspace: removed.workspace.clone(),
            pinned: true,
            resources: 0,
        };
        Some(MissingUnit {
            id: removed.id.clone(),
            location,
            reads: removed.reads.clone(),
        })
    }
}
