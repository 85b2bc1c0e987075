//! What a run writes into the record.

use std::collections::BTreeSet;

use super::record::Record;
use crate::analysis::Graph;
use crate::base::{Diagnostic, Result};
use crate::graph::NodeId;
use crate::lang::SecretPlaces;
use crate::project::{Project, UnitSpec};
use crate::state::{Address, StateLocation, StateRef, Status};

impl Record {
    /// Notes where a unit's state lies, and whose it was before.
    pub fn note_state(
        &self,
        project: &Project,
        unit: &UnitSpec,
        state: &StateRef,
        status: &Status,
    ) {
        let id = unit.id.as_str();
        let location = StateLocation {
            address: state.address.clone(),
            backend: state.backend.without_secrets(),
            workspace: state.workspace.clone(),
            pinned: unit.settings.workspace.is_some(),
            resources: status.resources,
        };
        if self.look(id, |known| known.location.as_ref() == Some(&location)) {
            return;
        }
        if !self.lies_at(id, &location.address) {
            let former_owner = self.former_owner(&location.address);
            let former_owner = former_owner.filter(|owner| self.lies_at(owner, &location.address));
            if let Some(missing) = former_owner.filter(|owner| project.position(owner).is_none()) {
                self.forget_location(missing);
            }
            let taken_from = former_owner
                .filter(|_| status.resources > 0)
                .map(str::to_owned);
            self.update(id, move |unit| unit.taken_from = taken_from.clone());
        }
        self.update(id, move |unit| unit.location = Some(location.clone()));
    }

    pub fn lies_at(&self, id: &str, address: &Address) -> bool {
        self.look(id, |unit| {
            unit.location
                .as_ref()
                .is_some_and(|it| it.address == *address)
        })
    }

    /// The state is as the code says: after an apply, or where a plan has no changes.
    pub fn note_applied(&self, graph: &Graph, node: NodeId) {
        let needs = graph.unit_needs(node).into_iter();
        let reads: BTreeSet<String> = needs.map(|need| graph.id(need).to_owned()).collect();
        self.update(graph.id(node), move |unit| {
            unit.taken_from = None;
            unit.reads = reads.clone();
        });
    }

    /// For a state that holds only what the present code has put there.
    pub fn set_secret_places(&self, id: &str, places: SecretPlaces) {
        self.update(id, move |unit| unit.secret_places = places.clone());
    }

    pub fn add_secret_places(&self, id: &str, places: SecretPlaces) {
        self.update(id, move |unit| unit.secret_places.absorb(&places));
    }

    pub fn forget_location(&self, id: &str) {
        self.update(id, |unit| unit.location = None);
    }

    /// Stops watching over a unit's former state, or over what it took from another; says which.
    pub fn forget(&self, id: &str) -> Result<String> {
        let known = self.get(id);
        let forgotten = if let Some(owner) = known.taken_from {
            self.update(id, |unit| unit.taken_from = None);
            format!("that its state was that of `{owner}`")
        } else if let Some(location) = known.location {
            self.forget_location(id);
            format!("{}, which stays as it is", location.address)
        } else {
            let unknown = Diagnostic::new(format!("this checkout remembers no state of `{id}`"));
            return Err(unknown.hint("give the unit's whole id"));
        };
        self.save()?;
        Ok(forgotten)
    }
}
