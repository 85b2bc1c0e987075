//! The facts about a unit's state.

use std::fs;
use std::path::PathBuf;

use super::inspector::Inspector;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::change::guards::holding::Holding;
use crate::change::guards::on_state::{LeftBehind, StateFacts};
use crate::files::{Files, Tree, glob};
use crate::past::{Rescuer, find_rescued};
use crate::plan::{Locked, Observed};
use crate::project::Verdict;
use crate::state::{Address, EditedState, State, StateLocation, StateRef, Status};

/// What a state is to be written for. Each is the way out of some faults, so those do not count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To change resources, or what the state says of them.
    Change,
    /// To carry out a `moved` block.
    Move,
    /// To bring a state to the unit's address, which is the way out of a changed one.
    Migration,
    /// To push a state or free its lock, which is the way out of all the rest.
    Repair,
}

impl Inspector<'_> {
    pub fn state_facts<'o>(&self, locked: &'o Locked, purpose: Purpose) -> Result<StateFacts<'o>> {
        let mut facts = StateFacts {
            id: locked.unit.id(),
            flags: self.past().flags(),
            is_empty: locked.state.is_empty(),
            is_removed: self.graph().loaded.past,
            ..StateFacts::default()
        };
        if purpose == Purpose::Repair {
            return Ok(facts);
        }
        let files = self.graph().files.fresh();
        facts.rescued = match self.rescued(locked, &files)? {
            None => self.rescued_elsewhere(locked)?,
            found => found,
        };
        if purpose == Purpose::Migration {
            return Ok(facts);
        }
        facts.left_behind = self.left_behind(locked)?;
        facts.idle_protection = self.idle_protection(locked.unit.node);
        if purpose == Purpose::Move {
            return Ok(facts);
        }
        facts.moved_to = self.moved_to(locked);
        facts.pending_move = self.pending_move(locked.unit.node)?;
        if facts.is_empty {
            facts.doubt = self
                .past_of(locked)
                .doubt()
                .or_else(|| self.may_be_a_module(locked));
            facts.unclaimed = self.unclaimed(locked, &files)?;
        }
        Ok(facts)
    }

    /// Those by which a preview would mislead.
    pub fn preview_facts<'o>(&self, observed: &'o Observed) -> Result<StateFacts<'o>> {
        Ok(StateFacts {
            id: observed.unit.id(),
            flags: self.past().flags(),
            left_behind: self.left_behind(observed)?,
            moved_to: self.moved_to(observed),
            idle_protection: self.idle_protection(observed.unit.node),
            ..StateFacts::default()
        })
    }

    /// A directory that nothing seems to call may be a module of a stack that cannot be read.
    fn may_be_a_module(&self, observed: &Observed) -> Option<Diagnostic> {
        let dir = self.unreadable.first()?;
        let home = &observed.unit.spec.home;
        let mut candidates = self.graph().project().candidates.iter();
        candidates.any(|it| it.dir == *home && it.verdict == Verdict::Uncalled).then(|| {
Diagnostic::new(format!("it has no backend, and may be a module of a stack in {dir}, which cannot be read"))
.hint("make that readable, or name it in the project's `exclude`")
})
    }

    /// A state that another clone could not save, and that the backend still lacks, as a file here.
    fn rescued_elsewhere(&self, observed: &Observed) -> Result<Option<PathBuf>> {
        let record = &self.past().record;
        let Some(own) = observed.own_state() else {
            return Ok(None);
        };
        let Some(bytes) = record.shared.unsaved(&own.address)? else {
            return Ok(None);
        };
        if self.is_saved(observed, &bytes) {
            // Left there, it would stop the unit after its next change.
            return record.shared.remove_unsaved(&own.address).map(|()| None);
        }
        Rescuer::of_unit(record, self.graph(), observed.unit.node)
            .restore(&bytes)
            .map(Some)
    }

    /// A full disk leaves an empty file, which says nothing of what was lost.
    fn is_saved(&self, observed: &Observed, rescued: &[u8]) -> bool {
        let rescued = State::parse(rescued, self.graph().hash())
            .ok()
            .filter(|_| !rescued.is_empty());
        rescued
            .zip(observed.state.status())
            .is_some_and(|(rescued, now)| rescued.status.content == now.content)
    }

    /// A rescued state that the backend lacks. One that it has is removed.
    pub fn rescued(&self, observed: &Observed, files: &Files) -> Result<Option<PathBuf>> {
        let graph = self.graph();
        let address = observed.own_state().map(|own| &own.address);
        let status = observed.state.status();
        let may_be_empty = status.is_none_or(Status::is_empty);
        for file in find_rescued(
            &self.past().record,
            graph,
            observed.unit.spec,
            files,
            address,
            may_be_empty,
        )? {
            if !self.is_saved(observed, &fs::read(&file).unwrap_or_default()) {
                return Ok(Some(file));
            }
            let _ = fs::remove_file(file);
        }
        Ok(None)
    }

    /// What lies at each of the unit's former addresses, unless a `moved` block is about to take it.
    fn left_behind(&self, observed: &Observed) -> Result<Vec<LeftBehind>> {
        let (Some(present), Some(_)) = (observed.own_state(), observed.state.status()) else {
            return Ok(Vec::new());
        };
        let mut formers = self
            .past_of(observed)
            .former_locations(observed.unit.spec, present);
        if !formers.is_empty() {
            let steps = self.outlook(observed.unit.node)?.steps;
            formers.retain(|it| {
                !steps
                    .iter()
                    .any(|step| step.is_rename && step.giver.state.address == it.address)
            });
        }
        let look = |former: &StateLocation| {
            let holding = match self.read_former(&present.at_former(former)) {
                Ok(old) if old.status.resources > 0 && self.is_copy(&old, present) => {
                    Holding::Nothing
                }
                old => Holding::of(old.map(|it| it.status.clone())),
            };
            LeftBehind {
                former: former.address.to_string(),
                present: present.address.to_string(),
                holding,
            }
        };
        Ok(formers.iter().map(look).collect())
    }

    /// Whether the present state was made from the old one, as by a migration, whatever was applied since.
    fn is_copy(&self, old: &State, present: &StateRef) -> bool {
        let compare = || {
            let now = self.states().read(present)?;
            let has_all = EditedState::parse(now.bytes())?
                .identities()
                .is_superset(&EditedState::parse(old.bytes())?.identities());
            Result::<bool>::Ok(
                has_all
                    || now.status.lineage == old.status.lineage
                        && now.status.serial > old.status.serial,
            )
        };
        compare().unwrap_or(false)
    }

    fn moved_to<'o>(&self, observed: &'o Observed) -> Option<&'o str> {
        let heir = observed.state.status()?.moved_to.as_deref()?;
        (!self.graph().project().is_renamed(observed.unit.id())).then_some(heir)
    }

    fn unclaimed(&self, observed: &Observed, files: &Files) -> Result<Option<ProjectPath>> {
        let graph = self.graph();
        let own = observed
            .own_state()
            .and_then(|own| own.address.local_path());
        let name = own.map_or("terraform.tfstate", ProjectPath::name);
        for (dir, pattern) in observed.unit.spec.stray_state_globs(name) {
            for found in glob(files, &dir, &pattern)? {
                let path = dir.join(&found);
                let is_claimed = !graph.owners(&Address::of_file(path.clone())).is_empty();
                if is_claimed || found.split('/').any(|it| it == ".terraform") {
                    continue;
                }
                let state = files
                    .read(&path)
                    .ok()
                    .and_then(|bytes| State::parse(&bytes, graph.hash()).ok());
                // One that cannot be read may hold anything.
                if state.is_none_or(|state| state.status.resources > 0) {
                    return Ok(Some(path));
                }
            }
        }
        Ok(None)
    }
}
