//! Finds what lives and depends on units that are to be destroyed.

use std::collections::BTreeSet;

use super::inspector::Inspector;
use crate::base::Result;
use crate::change::guards::hints::migrate_command;
use crate::change::guards::holding::Holding;
use crate::change::guards::on_dependents::{Dependents, MissingReader};
use crate::files::Tree;
use crate::graph::NodeId;
use crate::past::{ERRORED, Rescuer, find_rescued};
use crate::plan::{Narrator, Unit, rescue_leftovers, state_not_found, state_not_read};
use crate::state::{Located, StateRef};

impl Inspector<'_> {
    /// Before a `destroy` starts. It waits for engines that are still at work on the other units.
    pub fn dependents_of_selection(
        &self,
        selected: &BTreeSet<NodeId>,
        narrator: &dyn Narrator,
    ) -> Result<Dependents> {
        let graph = self.graph();
        let may_read = |unit| !selected.contains(&unit) && graph.has_unknown_edges(unit);
        self.dependents(selected, &self.readers(selected), may_read, |unit| {
            let _lock = unit.lock(narrator)?;
            self.is_live(unit)
        })
    }

    /// Before a plan is applied that leaves nothing of a unit.
    pub fn dependents_of_unit(&self, own: NodeId) -> Result<Dependents> {
        let graph = self.graph();
        let units = [own].into();
        let upstream = graph.dag_with_cycles().with_dependencies(&units);
        let mut readers = self.readers(&units);
        // A `destroy` has looked at the units outside its selection before it started. Inside, it has
        // no order for those that read each other, nor among those whose edges are unknown.
        if self.destroys_all {
            readers = &readers - &upstream;
        }
        let is_doubtful = |&unit: &NodeId| graph.is_unit(unit) && graph.has_unknown_edges(unit);
        let goes_first = self.destroys_all && upstream.iter().any(is_doubtful);
        let may_read = |unit| match goes_first {
            _ if upstream.contains(&unit) => false,
            true => graph.is_broken(unit),
            false => graph.has_unknown_edges(unit),
        };
        self.dependents(&units, &readers, may_read, |unit| {
            // Waiting here could be mutual, and a unit at which an engine works may soon have anything.
            let lock = unit.try_lock()?;
            Ok(lock.is_none() || self.is_live(unit)?)
        })
    }

    /// What a preview can tell with no look at a state: the code of a unit that stays reads this one.
    pub fn lasting_readers(&self, own: NodeId) -> Dependents {
        // The preview of a `destroy` has looked at their states.
        if self.destroys_all {
            return Dependents::default();
        }
        let graph = self.graph();
        let mut readers = graph.dag_with_cycles().with_dependents(&[own].into());
        readers.retain(|&node| node != own && graph.is_unit(node) && !self.known.is_leaving(node));
        Dependents {
            readers: readers.iter().map(|&it| graph.id(it).to_owned()).collect(),
            unreadable: self.unreadable.to_vec(),
            ..Dependents::default()
        }
    }

    fn dependents(
        &self,
        units: &BTreeSet<NodeId>,
        readers: &BTreeSet<NodeId>,
        may_read: impl Fn(NodeId) -> bool,
        is_live: impl Fn(&Unit) -> Result<bool>,
    ) -> Result<Dependents> {
        let graph = self.graph();
        let mut found = Dependents {
            missing_readers: self.missing_readers(units),
            unreadable: self.unreadable.to_vec(),
            ..Dependents::default()
        };
        for node in graph.units().filter(|node| !self.cleared.contains(node)) {
            let list = match readers.contains(&node) {
                true => &mut found.readers,
                false if may_read(node) => &mut found.possible_readers,
                false => continue,
            };
            if is_live(&Unit::new(graph, node))? {
                list.push(graph.id(node).to_owned());
            }
        }
        Ok(found)
    }

    /// The nodes that read any of `units` by their code, or did when they were last applied.
    fn readers(&self, units: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
        let graph = self.graph();
        let has_ended = |id: &str| {
            graph
                .project()
                .position(id)
                .is_some_and(|unit| self.known.has_ended(unit))
        };
        let former = self.past().readers(
            &units.iter().map(|&unit| graph.id(unit)).collect(),
            has_ended,
        );
        let mut readers = graph.dag_with_cycles().with_dependents(units);
        readers.extend(former.iter().filter_map(|id| graph.project().position(id)));
        &readers - units
    }

    fn missing_readers(&self, units: &BTreeSet<NodeId>) -> Vec<MissingReader> {
        let graph = self.graph();
        let mut readers = Vec::new();
        for missing in self.past().missing() {
            let mut read = missing
                .reads
                .iter()
                .filter_map(|id| graph.project().position(id));
            let Some(read) = read.find(|unit| units.contains(unit)) else {
                continue;
            };
            let state = match self.known.state_of(read) {
                Some(own) => own.at_former(&missing.location),
                None => StateRef::remembered(read, &missing.location),
            };
            readers.push(MissingReader {
                id: missing.id.clone(),
                reads: graph.id(read).to_owned(),
                forget: migrate_command(&missing.id, &self.past().flags()) + " --forget",
                holding: Holding::of(self.read_former(&state).map(|it| it.status.clone())),
            });
        }
        readers
    }

    /// Whether a unit has anything, in its state or in one that could not be saved.
    fn is_live(&self, unit: &Unit) -> Result<bool> {
        let graph = self.graph();
        let record = &self.past().record;
        let present = self.known.state_of(unit.node);
        let mut places = Vec::from_iter(present.clone());
        for former in self.past().locations(unit.id()) {
            match &present {
                Some(present) if former.address == present.address => {}
                Some(present) => places.push(present.at_former(&former)),
                None => places.push(StateRef::remembered(unit.node, &former)),
            }
        }
        if places.is_empty() {
            // Its backend may be in the file that cannot be read, so any doubt counts as life.
            let needs_workspace = graph.summary(unit.node).state.located == Located::NeedsWorkspace;
            return if needs_workspace {
                Err(state_not_found(unit.id()))
            } else {
                Ok(true)
            };
        }
        for place in &places {
            let seen = self
                .states()
                .observe_now(place)
                .map_err(|error| state_not_read(unit.id(), error))?;
            let has_anything = !seen.status.is_empty() && seen.status.moved_to.is_none();
            if has_anything || record.shared.unsaved(&place.address)?.is_some() {
                return Ok(true);
            }
        }
        if self.pending_move(unit.node)?.is_some() {
            return Ok(true);
        }
        // Its resources may be at an address that was forgotten.
        record.damage().map_or(Ok(()), Err)?;
        rescue_leftovers(&Rescuer::of_unit(record, graph, unit.node), unit)?;
        let address = present.as_ref().map(|state| &state.address);
        let files = graph.files.fresh();
        Ok(files.lists(&unit.spec.home, ERRORED)?
            || !find_rescued(record, graph, unit.spec, &files, address, true)?.is_empty())
    }
}
