//! The past as the guards, moves and masking read it: the union of the record, the base of `--since`
//! and a reviewed report. They cannot tell its source.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use super::entries::UnitRecord;
use super::record::Record;
use crate::analysis::Graph;
use crate::base::Diagnostic;
use crate::graph::NodeId;
use crate::lang::SecretPlaces;
use crate::project::UnitSpec;
use crate::select::{
    Base, FormerUnit, Transfers, secret_places_of_ancestors, with_ancestors, with_passing_units,
};
use crate::state::{Address, StateLocation, StateRef, Status};

/// A unit of the past that the project no longer has, and whose state has no heir.
pub struct MissingUnit {
    pub id: String,
    pub location: StateLocation,
    /// The ids of the units that it needed.
    pub reads: BTreeSet<String>,
}

pub struct Past {
    /// Where a run notes what it learns.
    pub record: Arc<Record>,
    base: Base,
    /// Positions in the base's units. Two sources may each tell of one id.
    by_id: HashMap<String, Vec<usize>>,
    by_address: HashMap<Address, usize>,
    missing: Vec<MissingUnit>,
    /// The same with the base's ancestors.
    longer: OnceLock<Box<Past>>,
    /// The same with the units that only the commits after the base have had.
    wider: OnceLock<Box<Past>>,
    /// By unit, where earlier commits have put secrets.
    earlier_secrets: OnceLock<HashMap<String, SecretPlaces>>,
}

impl Past {
    pub fn of(graph: &Graph, record: Arc<Record>, base: Base) -> Past {
        let mut past = Past {
            base,
            ..Past::of_record(record)
        };
        for (at, unit) in past.base.units.iter().enumerate() {
            past.by_id.entry(unit.id.clone()).or_default().push(at);
            past.by_address
                .extend(unit.location.iter().map(|it| (it.address.clone(), at)));
        }

        let is_gone = |id: &str| graph.project().position(id).is_none();
        let recorded = past
            .record
            .select(|id, unit| is_gone(id) && unit.location.is_some());
        let mut gone: BTreeSet<String> = recorded.into_iter().map(|(id, _)| id).collect();
        gone.extend(past.by_id.keys().filter(|id| is_gone(id)).cloned());
        for id in gone {
            for location in past.locations(&id) {
                if graph.owners(&location.address).is_empty() {
                    let reads = past.reads(&id);
                    past.missing.push(MissingUnit {
                        id: id.clone(),
                        location,
                        reads,
                    });
                }
            }
        }
        past
    }

    /// For a graph of an earlier commit: what that lacks is new, and not missing.
    pub fn of_record(record: Arc<Record>) -> Past {
        Past {
            record,
            base: Base::default(),
            by_id: HashMap::new(),
            by_address: HashMap::new(),
            missing: Vec::new(),
            longer: OnceLock::new(),
            wider: OnceLock::new(),
            earlier_secrets: OnceLock::new(),
        }
    }

    /// The past by which a unit with this state is judged. One that the base has already, and that
    /// still has no state, was never applied as it is: its rename or its new key may lie further back.
    pub fn for_unit(&self, graph: &Graph, unit: NodeId, status: Option<&Status>) -> &Past {
        let is_vacant = status.is_some_and(|it| it.is_unused() || it.moved_to.is_some());
        let is_heir = || graph.project().moves.iter().any(|block| block.to == unit);
        if self.base.commit.is_none() || !is_vacant {
            return self;
        }
        let (known, extend): (_, fn(&Graph, Base) -> Base) =
            match self.is_new(graph.id(unit)) && !is_heir() {
                true => (&self.wider, with_passing_units),
                false => (&self.longer, with_ancestors),
            };
        let load = || {
            Box::new(Past::of(
                graph,
                self.record.clone(),
                extend(graph, self.base.clone()),
            ))
        };
        known.get_or_init(|| on_own_threads(load))
    }

    /// Why the past is not known, although it should be.
    pub fn doubt(&self) -> Option<Diagnostic> {
        self.record.damage().or_else(|| self.base.doubt.clone())
    }

    /// The words with which another command gets the same past in any clone, each after a space.
    pub fn flags(&self) -> String {
        let commit = self.base.commit.as_ref();
        commit
            .map(|it| format!(" --since {}", crate::base::shell_word(it)))
            .unwrap_or_default()
    }

    pub fn missing(&self) -> &[MissingUnit] {
        &self.missing
    }

    /// Whether the unit is known not to have been there before.
    pub fn is_new(&self, id: &str) -> bool {
        self.base.new_units.contains(id)
    }

    /// Whether the past is known to have had the unit, which the present lacks or has changed.
    pub fn has_had(&self, id: &str) -> bool {
        self.by_id.contains_key(id)
    }

    /// What the base and the report say of a unit, if it differed from the present one.
    pub fn versions_of(&self, id: &str) -> impl Iterator<Item = &FormerUnit> {
        self.by_id
            .get(id)
            .into_iter()
            .flatten()
            .map(|&at| &self.base.units[at])
    }

    fn is_forgotten(&self, id: &str, address: &Address) -> bool {
        self.record
            .look(id, |unit| unit.forgotten.contains(address))
            || self.record.shared.is_forgotten(id, address)
    }

    fn locations_where(
        &self,
        id: &str,
        wanted: impl Fn(&StateLocation) -> bool,
    ) -> Vec<StateLocation> {
        let mut found: Vec<StateLocation> = Vec::new();
        let recorded = self.record.look(id, |unit| {
            unit.location.as_ref().filter(|it| wanted(it)).cloned()
        });
        let told = self
            .versions_of(id)
            .filter_map(|unit| unit.location.clone().filter(&wanted));
        for location in told.chain(recorded) {
            if found.iter().all(|it| it.address != location.address)
                && !self.is_forgotten(id, &location.address)
            {
                found.push(location);
            }
        }
        found
    }

    /// Each address that the unit's state has had.
    pub fn locations(&self, id: &str) -> Vec<StateLocation> {
        self.locations_where(id, |_| true)
    }

    /// Those of them that are not its present one.
    pub fn former_locations(&self, unit: &UnitSpec, present: &StateRef) -> Vec<StateLocation> {
        // Selecting another workspace by hand is no move.
        let is_switch = |former: &StateLocation| {
            !former.pinned
                && unit.settings.workspace.is_none()
                && former.workspace != present.workspace
                && former.backend == present.backend.without_secrets()
        };
        self.locations_where(unit.id.as_str(), |it| {
            it.address != present.address && !is_switch(it)
        })
    }

    /// The unit whose state was at the address before this one got it.
    pub fn taken_from(&self, id: &str, address: Option<&Address>) -> Option<String> {
        let recorded = self.record.look(id, |unit| unit.taken_from.clone());
        let Some(address) = address else {
            return recorded;
        };
        let told = self
            .by_address
            .get(address)
            .map(|&at| self.base.units[at].id.clone());
        recorded
            .into_iter()
            .chain(told)
            .find(|owner| owner != id && !self.is_forgotten(owner, address))
    }

    /// Whether a state that had resources is now absent, or another one.
    /// A shared cache that cannot be read fails no preview, and has stopped an apply before this.
    pub fn has_lost(&self, id: &str, address: &Address, status: &Status) -> bool {
        match self.record.shared.filled(address) {
            Ok(Some(lineage)) => lineage != status.lineage,
            _ => self.record.has_lost(id, address, status),
        }
    }

    /// The units with which it has begun a move that has not ended.
    pub fn move_partners(&self, id: &str, address: &Address) -> BTreeSet<String> {
        let mut partners = self.record.shared.move_partners(address);
        partners.extend(self.record.look(id, |unit| unit.move_partners.clone()));
        partners
    }

    /// What `moved` blocks have moved, or may have.
    pub fn transfers(&self, id: &str, address: &Address) -> Transfers {
        let mut transfers = self.record.look(id, |unit| unit.transfers.clone());
        transfers.absorb(self.record.shared.transfers(address));
        transfers.absorb(self.declared_transfers(id));
        transfers
    }

    /// What the blocks of earlier code name, whether or not they were carried out.
    pub fn declared_transfers(&self, id: &str) -> Transfers {
        let mut transfers = Transfers::default();
        self.versions_of(id)
            .for_each(|unit| transfers.absorb(unit.transfers.clone()));
        transfers
    }

    /// The units that its applied code may read.
    pub fn reads(&self, id: &str) -> BTreeSet<String> {
        let mut reads = self.record.look(id, |unit| unit.reads.clone());
        reads.extend(self.versions_of(id).flat_map(|unit| unit.reads.clone()));
        reads
    }

    /// The units whose applied code may read any of these. `is_applied` tells those whose present
    /// code is known to be what is applied.
    pub fn readers(&self, ids: &BTreeSet<&str>, is_applied: impl Fn(&str) -> bool) -> Vec<String> {
        let has_one = |reads: &BTreeSet<String>| reads.iter().any(|it| ids.contains(it.as_str()));
        let recorded = self
            .record
            .select(|_, unit: &UnitRecord| has_one(&unit.reads));
        let told = self
            .base
            .units
            .iter()
            .filter(|unit| has_one(&unit.reads) && !is_applied(&unit.id));
        recorded
            .into_iter()
            .map(|(id, _)| id)
            .chain(told.map(|unit| unit.id.clone()))
            .collect()
    }

    /// The patterns of `protect_resources` that it has had.
    pub fn protected_resources(&self, id: &str) -> BTreeSet<String> {
        let mut patterns = BTreeSet::from_iter(
            self.record
                .look(id, |unit| unit.protected_resources.clone()),
        );
        patterns.extend(
            self.versions_of(id)
                .flat_map(|unit| unit.protected_resources.clone()),
        );
        patterns
    }

    /// A later command in this clone may be given no base, and must hide as much.
    pub fn remember_secret_places(&self, id: &str) {
        for former in self
            .versions_of(id)
            .filter(|it| !it.secret_places.is_empty())
        {
            self.record
                .add_secret_places(id, former.secret_places.clone());
        }
    }

    /// A state may lag behind the base. Unless this checkout or the shared cache has seen it as its code
    /// said, it may hold a secret that only an earlier commit had. A checkout looks for those once.
    pub fn earlier_secret_places(
        &self,
        graph: &Graph,
        id: &str,
        address: &Address,
    ) -> SecretPlaces {
        let is_known = |id: &str| self.record.look(id, |unit| unit.has_all_secret_places);
        if is_known(id) {
            return self.secret_places(id);
        }
        if matches!(self.record.shared.filled(address), Ok(Some(_))) {
            return SecretPlaces::default();
        }
        let search = || on_own_threads(|| secret_places_of_ancestors(graph));
        let found = self.earlier_secrets.get_or_init(search);
        for id in graph
            .units()
            .map(|unit| graph.id(unit))
            .filter(|id| !is_known(id))
        {
            let mut places = self.secret_places(id);
            found.get(id).into_iter().for_each(|it| places.absorb(it));
            self.record.set_secret_places(id, places);
        }
        self.secret_places(id)
    }

    /// The places in its state that a secret has reached.
    pub fn secret_places(&self, id: &str) -> SecretPlaces {
        let mut places = self.record.look(id, |unit| unit.secret_places.clone());
        self.versions_of(id)
            .for_each(|unit| places.absorb(&unit.secret_places));
        places
    }
}

/// Threads of the common pool may be waiting for this very work, so it must not need them.
fn on_own_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let in_own_pool = || match rayon::ThreadPoolBuilder::new().stack_size(16 << 20).build() {
        Ok(pool) => pool.install(work),
        Err(_) => work(),
    };
    std::thread::scope(|scope| scope.spawn(in_own_pool).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
