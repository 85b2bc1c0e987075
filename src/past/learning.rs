//! What a run writes into the record.

use std::collections::BTreeSet;

use super::record::Record;
use crate::analysis::Graph;
use crate::base::Result;
use crate::graph::NodeId;
use crate::lang::SecretPlaces;
use crate::project::{Project, UnitSpec};
use crate::select::Transfers;
use crate::state::{Address, StateLocation, StateRef, Status};

impl Record {
    /// Notes where a unit's state lies, and whose it was before. One that is lost stays as it was
    /// last seen.
    pub fn note_state(
        &self,
        project: &Project,
        unit: &UnitSpec,
        state: &StateRef,
        status: &Status,
    ) {
        let id = unit.id.as_str();
        if self.has_lost(id, &state.address, status) {
            return;
        }
        let lineage = (status.resources > 0).then(|| status.lineage.clone());
        let location = StateLocation {
            address: state.address.clone(),
            backend: state.backend.without_secrets(),
            workspace: state.workspace.clone(),
            pinned: unit.settings.workspace.is_some(),
            resources: status.resources,
        };
        if self.look(id, |known| {
            known.location.as_ref() == Some(&location) && known.lineage == lineage
        }) {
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
        self.update(id, move |unit| {
            unit.forgotten.remove(&location.address);
            unit.location = Some(location.clone());
            unit.lineage = lineage.clone();
        });
    }

    /// Whether this checkout saw resources at the address, in a state that is no longer there.
    pub fn has_lost(&self, id: &str, address: &Address, status: &Status) -> bool {
        self.look(id, |unit| {
            let had_resources = unit
                .location
                .as_ref()
                .is_some_and(|it| it.address == *address && it.resources > 0);
            had_resources
                && match &unit.lineage {
                    Some(lineage) => *lineage != status.lineage,
                    // An earlier release noted no lineage.
                    None => status.is_unused(),
                }
        })
    }

    /// Whatever state is at the unit's address from now on is its own.
    pub fn accept_state(&self, id: &str, address: &Address, status: &Status) {
        if self.has_lost(id, address, status) {
            self.update(id, |unit| {
                unit.location.iter_mut().for_each(|it| it.resources = 0)
            });
        }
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
        let protected = graph.project().protection_of(node);
        self.update(graph.id(node), move |unit| {
            unit.protected_resources = protected.clone();
            unit.taken_from = None;
            unit.reads = reads.clone();
        });
    }

    /// For a state that holds only what the present code has put there.
    pub fn set_secret_places(&self, id: &str, places: SecretPlaces) {
        self.update(id, move |unit| {
            unit.secret_places = places.clone();
            unit.has_all_secret_places = true;
        });
    }

    pub fn add_secret_places(&self, id: &str, places: SecretPlaces) {
        self.update(id, move |unit| unit.secret_places.absorb(&places));
    }

    /// Before the first write of a move, and after its last.
    pub fn note_move(
        &self,
        id: &str,
        address: &Address,
        partner: &str,
        is_under_way: bool,
    ) -> Result<()> {
        let partner = partner.to_owned();
        let change = move |partners: &mut BTreeSet<String>| {
            partners.remove(&partner);
            partners.extend(is_under_way.then(|| partner.clone()));
        };
        let mut shared = self.shared.move_partners(address);
        change(&mut shared);
        self.update(id, move |unit| change(&mut unit.move_partners));
        self.save_unit(id)?;
        self.shared.set_move_partners(address, shared)
    }

    /// Changes the record's and the shared cache's alike.
    pub fn edit_transfers(
        &self,
        id: &str,
        state: &Address,
        change: impl Fn(&mut Transfers),
    ) -> Result<()> {
        let mut own = self.look(id, |unit| unit.transfers.clone());
        change(&mut own);
        self.update(id, move |unit| unit.transfers = own.clone());
        let mut shared = self.shared.transfers(state);
        change(&mut shared);
        self.shared.set_transfers(state, &shared)
    }

    pub fn forget_location(&self, id: &str) {
        self.update(id, |unit| unit.location = None);
    }

    /// Ends a unit's tie to an address, whichever source tells of it.
    pub fn give_up(&self, id: &str, address: &Address) {
        if self.lies_at(id, address) {
            self.forget_location(id);
        }
        let address = address.clone();
        self.update(id, move |unit| {
            unit.forgotten.insert(address.clone());
        });
    }
}
