//! What all clones know of a state through the shared cache. A state inside a checkout is another
//! file in each clone, so it has no notes.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;

use super::entries::PendingHooks;
use crate::base::{Context, Once, ProjectPath, Result};
use crate::cache::Kept;
use crate::lang::SecretPlaces;
use crate::select::Transfers;
use crate::state::{Address, Status};

/// The first word of a note's name. These are a part of the stored format.
const UNSAVED: &str = "unsaved";
const FILLED: &str = "filled";
const FORGOTTEN: &str = "forgotten";
const OWED_HOOKS: &str = "owed hooks";
const SECRET_PLACES: &str = "secret places";
const MOVE_PARTNERS: &str = "move partners";
const TRANSFERS: &str = "transfers";
const BACKUP: &str = "backup";
/// The names of a unit's backups, one a line.
const BACKUPS: &str = "backups";

#[derive(Default)]
pub struct SharedNotes {
    store: Option<Kept>,
    /// As this run first saw them.
    seen: Once<[String; 3], Result<Option<Vec<u8>>>>,
}

fn name(kind: &str, address: &Address, unit: &str) -> [String; 3] {
    [kind.to_owned(), address.to_string(), unit.to_owned()]
}

impl SharedNotes {
    pub fn new(store: Option<Kept>) -> SharedNotes {
        SharedNotes {
            store,
            seen: Once::default(),
        }
    }

    /// A file outside the project may be one that all clones share, or each machine's own. So it has only the
    /// notes that stop nothing.
    fn store_for(&self, kind: &str, address: &Address) -> Option<&Kept> {
        let may_be_shared = |path: &ProjectPath| {
            (path.is_absolute() || path.is_outside())
                && matches!(kind, OWED_HOOKS | SECRET_PLACES | MOVE_PARTNERS | TRANSFERS)
        };
        self.store
            .as_ref()
            .filter(|_| address.local_path().is_none_or(may_be_shared))
    }

    fn get(&self, kind: &str, address: &Address, unit: &str) -> Result<Option<Vec<u8>>> {
        let Some(store) = self.store_for(kind, address) else {
            return Ok(None);
        };
        let name = name(kind, address, unit);
        self.seen.get(name.clone(), || store.get(&name)).map_err(|error| {
            error.hint("it knows of states that other clones could not save; `--cache-mode off` goes on without that")
        })
    }

    /// The default also stands for a note that cannot be read.
    fn json_or_default<T: DeserializeOwned + Default>(&self, kind: &str, address: &Address) -> T {
        let json = self.get(kind, address, "").ok().flatten();
        json.and_then(|it| serde_json::from_slice(&it).ok())
            .unwrap_or_default()
    }

    /// No content removes the note.
    fn set(&self, kind: &str, address: &Address, unit: &str, content: &[u8]) -> Result<()> {
        let Some(store) = self.store_for(kind, address) else {
            return Ok(());
        };
        let name = name(kind, address, unit);
        store.put(&name, content)?;
        self.seen.forget(&name);
        Ok(())
    }

    fn remove(&self, kind: &str, address: &Address, unit: &str) -> Result<()> {
        match self.get(kind, address, unit)? {
            Some(_) => self.set(kind, address, unit, &[]),
            None => Ok(()),
        }
    }

    /// A newer state than the backend has.
    pub fn unsaved(&self, address: &Address) -> Result<Option<Vec<u8>>> {
        self.get(UNSAVED, address, "")
    }

    pub fn add_unsaved(&self, address: &Address, state: &[u8]) {
        // A full disk leaves an empty file, which must stop other clones too.
        let content = if state.is_empty() { b"\n" } else { state };
        if let (Err(error), Some(store)) = (self.set(UNSAVED, address, "", content), &self.store) {
            store.warn(format!(
                "no other clone knows of the unsaved state of {address}: {}",
                error.message
            ));
        }
    }

    pub fn remove_unsaved(&self, address: &Address) -> Result<()> {
        self.remove(UNSAVED, address, "")
    }

    /// The lineage of the state, if it had resources after the last apply.
    pub fn filled(&self, address: &Address) -> Result<Option<String>> {
        let lineage = self.get(FILLED, address, "")?;
        Ok(lineage.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// After an apply. A failure costs only a guard in other clones, so it is a warning.
    pub fn note_applied(&self, id: &str, address: &Address, status: &Status) {
        let Some(store) = self.store_for(FILLED, address).filter(|it| it.is_writable) else {
            return;
        };
        let lineage = if status.resources > 0 {
            &status.lineage
        } else {
            ""
        };
        let write = || {
            if self.filled(address)?.unwrap_or_default() == lineage {
                return Ok(());
            }
            self.set(FILLED, address, "", lineage.as_bytes())?;
            self.remove(FORGOTTEN, address, id)
        };
        if let Err(error) = write() {
            store.warn(error.message.clone());
        }
    }

    /// A preview does without the notes that it cannot read, and a write must not.
    pub fn read_for_guards(&self, address: &Address, creates: bool, deletes: bool) -> Result<()> {
        let needed = [
            (FILLED, creates),
            (TRANSFERS, creates || deletes),
            (MOVE_PARTNERS, deletes),
        ];
        let mut kinds = needed.iter().filter(|(_, is_needed)| *is_needed);
        kinds.try_for_each(|(kind, _)| self.get(kind, address, "").map(drop))
    }

    pub fn remove_filled(&self, address: &Address) -> Result<()> {
        self.remove(FILLED, address, "")
    }

    pub fn pending_hooks(&self, address: &Address) -> Result<Option<PendingHooks>> {
        let json = self.get(OWED_HOOKS, address, "")?;
        json.map(|it| {
            serde_json::from_slice(&it)
                .context(|| "the shared cache's note of owed hooks cannot be read")
        })
        .transpose()
    }

    pub fn set_pending_hooks(
        &self,
        address: &Address,
        pending: Option<&PendingHooks>,
    ) -> Result<()> {
        match pending {
            _ if !self
                .store_for(OWED_HOOKS, address)
                .is_some_and(|it| it.is_writable) =>
            {
                Ok(())
            }
            Some(pending) => self.set(
                OWED_HOOKS,
                address,
                "",
                &serde_json::to_vec(pending).unwrap_or_default(),
            ),
            None => self.remove(OWED_HOOKS, address, ""),
        }
    }

    /// Where the applied code has put secrets. A store that cannot be read has warned of that.
    pub fn secret_places(&self, address: &Address) -> SecretPlaces {
        self.json_or_default(SECRET_PLACES, address)
    }

    pub fn set_secret_places(&self, address: &Address, places: &SecretPlaces) {
        let Some(store) = self
            .store_for(SECRET_PLACES, address)
            .filter(|it| it.is_writable)
        else {
            return;
        };
        if self.secret_places(address) != *places
            && let Err(error) = self.set(
                SECRET_PLACES,
                address,
                "",
                &serde_json::to_vec(places).unwrap_or_default(),
            )
        {
            store.warn(error.message.clone());
        }
    }

    pub fn move_partners(&self, address: &Address) -> BTreeSet<String> {
        let ids = self
            .get(MOVE_PARTNERS, address, "")
            .ok()
            .flatten()
            .unwrap_or_default();
        String::from_utf8_lossy(&ids)
            .lines()
            .map(str::to_owned)
            .collect()
    }

    pub fn set_move_partners(&self, address: &Address, ids: BTreeSet<String>) -> Result<()> {
        if !self.store.as_ref().is_some_and(|it| it.is_writable) {
            return Ok(());
        }
        self.set(
            MOVE_PARTNERS,
            address,
            "",
            Vec::from_iter(ids).join("\n").as_bytes(),
        )
    }

    pub(super) fn transfers(&self, address: &Address) -> Transfers {
        self.json_or_default(TRANSFERS, address)
    }

    pub(super) fn set_transfers(&self, address: &Address, transfers: &Transfers) -> Result<()> {
        if !self.store.as_ref().is_some_and(|it| it.is_writable)
            || self.transfers(address) == *transfers
        {
            return Ok(());
        }
        self.set(
            TRANSFERS,
            address,
            "",
            &serde_json::to_vec(transfers).unwrap_or_default(),
        )
    }

    /// Keeps a copy of a file in `.tfgraph/backups`.
    pub fn add_backup(&self, id: &str, file_name: &str, content: &[u8]) -> Result<()> {
        let Some(store) = self.store.as_ref().filter(|it| it.is_writable) else {
            return Ok(());
        };
        store.put(&[BACKUP, id, file_name], content)?;
        let mut names = store.get(&[BACKUPS, id, ""])?.unwrap_or_default();
        names.extend(format!("{file_name}\n").bytes());
        store.put(&[BACKUPS, id, ""], &names)
    }

    /// Each with its file's name, oldest first.
    pub fn backups(&self, id: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let mut backups = Vec::new();
        if let Some(store) = &self.store {
            let names = store.get(&[BACKUPS, id, ""])?.unwrap_or_default();
            for name in String::from_utf8_lossy(&names).lines() {
                backups.extend(
                    store
                        .get(&[BACKUP, id, name])?
                        .map(|content| (name.to_owned(), content)),
                );
            }
        }
        Ok(backups)
    }

    /// In doubt nothing is forgotten.
    pub fn is_forgotten(&self, id: &str, address: &Address) -> bool {
        matches!(self.get(FORGOTTEN, address, id), Ok(Some(_)))
    }

    pub fn forget(&self, id: &str, address: &Address) -> Result<()> {
        self.set(FORGOTTEN, address, id, id.as_bytes())?;
        self.remove_filled(address)
    }
}
