//! The facts about a unit's state.

use std::fs;
use std::path::PathBuf;

use super::inspector::Inspector;
use crate::base::{ProjectPath, Result};
use crate::change::guards::holding::Holding;
use crate::change::guards::on_state::{LeftBehind, StateFacts};
use crate::files::{Files, Tree, glob};
use crate::past::find_rescued;
use crate::plan::{Locked, Observed};
use crate::state::{Address, State, Status};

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
            is_empty: locked.state.is_empty(),
            ..StateFacts::default()
        };
        if purpose == Purpose::Repair {
            return Ok(facts);
        }
        let files = self.graph().files.fresh();
        facts.rescued = self.rescued(locked, &files)?;
        if purpose == Purpose::Migration {
            return Ok(facts);
        }
        facts.left_behind = self.left_behind(locked);
        if purpose == Purpose::Move {
            return Ok(facts);
        }
        facts.moved_to = self.moved_to(locked);
        facts.pending_move = self.pending_move(locked.unit.node)?;
        if facts.is_empty {
            facts.damaged_record = self.past().record.damage();
            facts.unclaimed = self.unclaimed(locked, &files)?;
        }
        Ok(facts)
    }

    /// Those by which a preview would mislead.
    pub fn preview_facts<'o>(&self, observed: &'o Observed) -> StateFacts<'o> {
        StateFacts {
            id: observed.unit.id(),
            left_behind: self.left_behind(observed),
            moved_to: self.moved_to(observed),
            ..StateFacts::default()
        }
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
            // A full disk leaves an empty file, which says nothing of what was lost.
            let bytes = fs::read(&file).ok().filter(|bytes| !bytes.is_empty());
            let rescued = bytes.and_then(|bytes| State::parse(&bytes, graph.hash()).ok());
            let is_saved = rescued
                .zip(status)
                .is_some_and(|(rescued, now)| rescued.status.content == now.content);
            if !is_saved {
                return Ok(Some(file));
            }
            let _ = fs::remove_file(file);
        }
        Ok(None)
    }

    fn left_behind(&self, observed: &Observed) -> Option<LeftBehind> {
        let present = observed.own_state()?;
        let status = observed.state.status()?;
        let former = self.past().former_location(observed.unit.spec, present)?;
        let old = present.at_former(&former);
        let mut seen = self.states().observe_now(&old.in_clear());
        if seen.is_err() && old.is_encrypted {
            seen = self.states().observe_now(&old);
        }
        let holding = match seen.map(|it| it.status) {
            Ok(old) if old.content == status.content => Holding::Nothing,
            old => Holding::of(old),
        };
        Some(LeftBehind {
            former: former.address.to_string(),
            present: present.address.to_string(),
            holding,
        })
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
