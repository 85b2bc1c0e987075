//! What this checkout knows of states and no backend does: where each was, and which could not be
//! saved. It is JSON, so that a later release can add to it and a person can read it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::records::{Records, Stored};
use super::released;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Workdir, remove_all, write_atomic};
use crate::lang::SecretPlaces;
use crate::state::{Address, Backend};

const VERSION: u32 = 2;
const FILE: &str = "states.json";
const DAMAGED: &str = "states.damaged";
/// The names in `.tfgraph/` that `clean` leaves for this memory.
pub const KEPT_FILES: [&str; 3] = [FILE, DAMAGED, released::FILE];

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    version: u32,
    units: BTreeMap<String, UnitMemory>,
    unsaved: Vec<UnsavedState>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnitMemory {
    pub location: Option<StateLocation>,
    /// The unit whose resources its state held when it got that address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owed_hooks: Option<OwedHooks>,
    /// The units that its applied code reads.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub reads: BTreeSet<String>,
    /// The places in its state that a secret has reached.
    #[serde(skip_serializing_if = "SecretPlaces::is_empty")]
    pub secret_places: SecretPlaces,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StateLocation {
    pub address: Address,
    /// Without its secrets.
    pub backend: Backend,
    pub workspace: Option<String>,
    /// The Buildfile chose the workspace, and not the person at the terminal.
    pub pinned: bool,
    /// When it was last seen. Good for a warning, and never for a guard.
    pub resources: usize,
}

/// The `after_apply` hooks that have yet to succeed after an apply.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OwedHooks {
    pub names: Vec<String>,
    /// Of the JSON of the plan that was applied.
    pub plan_json: Option<Digest>,
}

/// A file that holds a state which its backend refused.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct UnsavedState {
    pub file: ProjectPath,
    /// The unit's name in file names.
    pub slug: String,
    pub address: Option<Address>,
}

impl Stored for Memory {
    fn load(file: &Path) -> Memory {
        let mut memory = match fs::read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Memory::default(),
            read => {
                let parsed = read
                    .ok()
                    .and_then(|bytes| serde_json::from_slice::<Memory>(&bytes).ok());
                let sound = parsed.filter(|memory| memory.version == VERSION);
                sound.unwrap_or_else(|| set_aside(file))
            }
        };
        memory.version = VERSION;
        let ledger = file.with_file_name(released::FILE);
        if ledger.exists() {
            for (id, unit) in released::load(&ledger).unwrap_or_else(|| set_aside(&ledger)) {
                memory.units.entry(id).or_insert(unit);
            }
        }
        memory
    }

    fn store(&self, file: &Path) -> io::Result<()> {
        write_atomic(file, &serde_json::to_vec(self)?, 0o600)?;
        remove_all(&file.with_file_name(released::FILE))
    }
}

/// Keeps a damaged file under a name that goes on saying so.
fn set_aside<T: Default>(file: &Path) -> T {
    let _ = fs::rename(file, file.with_file_name(DAMAGED));
    T::default()
}

pub struct StateMemory {
    records: Records<Memory>,
    damaged: PathBuf,
    /// As they were when first asked for.
    owners: OnceLock<HashMap<Address, String>>,
}

impl StateMemory {
    pub fn open(workdir: &Workdir) -> StateMemory {
        StateMemory {
            records: Records::open(workdir, FILE),
            damaged: workdir.path().join(DAMAGED),
            owners: OnceLock::new(),
        }
    }

    /// Stands until a person removes the damaged file.
    pub fn damage(&self) -> Option<Diagnostic> {
        self.damaged.symlink_metadata().ok()?;
        let message = "the record of where this checkout's states lie was damaged, so a changed address goes unnoticed";
        Some(Diagnostic::new(message).hint(format!(
            "check that no backend or unit name has changed since the last apply, then remove .tfgraph/{DAMAGED}"
        )))
    }

    pub fn get(&self, id: &str) -> UnitMemory {
        self.look(id, UnitMemory::clone)
    }

    pub fn look<R>(&self, id: &str, look: impl FnOnce(&UnitMemory) -> R) -> R {
        self.records.read(|memory| match memory.units.get(id) {
            Some(unit) => look(unit),
            None => look(&UnitMemory::default()),
        })
    }

    pub fn update(&self, id: &str, change: impl Fn(&mut UnitMemory) + Send + 'static) {
        let differs = self.look(id, |before| {
            let mut after = before.clone();
            change(&mut after);
            after != *before
        });
        if differs {
            let id = id.to_owned();
            self.records
                .edit(move |memory| change(memory.units.entry(id.clone()).or_default()));
        }
    }

    /// The units for which `wanted` holds.
    pub fn select(&self, wanted: impl Fn(&str, &UnitMemory) -> bool) -> Vec<(String, UnitMemory)> {
        self.records.read(|memory| {
            let found = memory.units.iter().filter(|(id, unit)| wanted(id, unit));
            found.map(|(id, unit)| (id.clone(), unit.clone())).collect()
        })
    }

    /// The unit whose state was at this address before this run.
    pub fn former_owner(&self, address: &Address) -> Option<&str> {
        let index = || {
            self.records.read(|memory| {
                let units = memory.units.iter();
                units
                    .filter_map(|(id, unit)| {
                        Some((unit.location.as_ref()?.address.clone(), id.clone()))
                    })
                    .collect()
            })
        };
        self.owners
            .get_or_init(index)
            .get(address)
            .map(String::as_str)
    }

    pub fn unsaved(&self) -> Vec<UnsavedState> {
        self.records.read(|memory| memory.unsaved.clone())
    }

    /// Also drops the entries whose files are gone.
    pub fn add_unsaved(&self, unsaved: UnsavedState, root: &Path) {
        let root = root.to_owned();
        self.records.edit(move |memory| {
            memory
                .unsaved
                .retain(|known| known.file.absolute(&root).exists());
            memory.unsaved.push(unsaved.clone());
        });
    }

    pub fn refresh(&self) {
        self.records.refresh();
    }

    pub fn save(&self) -> Result<()> {
        self.records.save()
    }
}
