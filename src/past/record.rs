//! What this checkout knows of states and no backend does: where each was, and which could not be
//! saved. It is JSON, so that a later release can add to it and a person can read it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::entries::{UnitRecord, UnsavedState};
use super::first_format::{self, LEDGER};
use super::journal::{self, JOURNAL, Line};
use super::notes::SharedNotes;
use crate::base::{Context, Diagnostic, Result};
use crate::cache::Kept;
use crate::files::{SharedFile, Stored, Workdir, remove_all, write_synced};
use crate::state::Address;

const VERSION: u32 = 2;
const FILE: &str = "states.json";
const DAMAGED: &str = "states.damaged";

/// The names in `.tfgraph/` that `clean` leaves for the record.
pub const RECORD_FILES: [&str; 4] = [FILE, JOURNAL, DAMAGED, LEDGER];

#[derive(Default, Serialize, Deserialize)]
struct Content {
    version: u32,
    units: BTreeMap<String, UnitRecord>,
    unsaved: Vec<UnsavedState>,
}

impl Stored for Content {
    fn load(file: &Path) -> Result<Content> {
        let mut content = match fs::read(file) {
            Ok(bytes) => parse(file, &bytes)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Content::default(),
            Err(error) if error.kind() == io::ErrorKind::IsADirectory => set_aside(file)?,
            Err(error) => return Err(error).context(|| format!("cannot read {}", file.display())),
        };
        content.version = VERSION;
        let ledger = file.with_file_name(LEDGER);
        if ledger.exists() {
            for (id, unit) in first_format::load(&ledger).map_or_else(|| set_aside(&ledger), Ok)? {
                content.units.entry(id).or_insert(unit);
            }
        }
        let journal = file.with_file_name(JOURNAL);
        let lines =
            journal::read(&journal).context(|| format!("cannot read {}", journal.display()))?;
        content
            .units
            .extend(lines.into_iter().map(|line| (line.id, line.unit)));
        Ok(content)
    }

    fn store(&self, file: &Path) -> io::Result<()> {
        write_synced(file, &serde_json::to_vec(self)?, 0o600)?;
        remove_all(&file.with_file_name(JOURNAL))?;
        remove_all(&file.with_file_name(LEDGER))
    }

    fn journal(file: &Path) -> Option<PathBuf> {
        Some(file.with_file_name(JOURNAL))
    }
}

fn parse(file: &Path, bytes: &[u8]) -> Result<Content> {
    /// All that a record of any version is sure to have.
    #[derive(Deserialize)]
    struct Header {
        version: u64,
    }

    if let Ok(content) = serde_json::from_slice::<Content>(bytes)
        && content.version == VERSION
    {
        return Ok(content);
    }
    match serde_json::from_slice(bytes) {
        Ok(Header { version }) if version > VERSION.into() => {
            let message =
                format!(".tfgraph/{FILE} has version {version}, so a newer tfgraph wrote it");
            Err(Diagnostic::new(message)
                .hint("upgrade tfgraph; the guards rest on this record, so it is left as it is"))
        }
        _ => set_aside(file),
    }
}

/// Keeps a damaged file under a name that goes on saying so.
fn set_aside<T: Default>(file: &Path) -> Result<T> {
    let damaged = file.with_file_name(DAMAGED);
    // Another process may have moved it meanwhile.
    let moved = fs::rename(file, &damaged)
        .or_else(|error| if damaged.exists() { Ok(()) } else { Err(error) });
    moved.context(|| format!("{} is damaged, and cannot be moved aside", file.display()))?;
    Ok(T::default())
}

pub struct Record {
    file: SharedFile<Content>,
    pub shared: SharedNotes,
    damaged: PathBuf,
    /// The units whose entries may not be on the disk.
    edited: Mutex<HashSet<String>>,
    /// As they were when first asked for.
    owners: OnceLock<HashMap<Address, String>>,
    /// The names of the rescued states in the temporary directory, likewise.
    pub(super) rescued_outside: OnceLock<Vec<String>>,
}

impl Record {
    pub fn open(workdir: &Workdir, shared: Option<Kept>) -> Result<Record> {
        Ok(Record {
            shared: SharedNotes::new(shared),
            edited: Mutex::default(),
            file: SharedFile::open(workdir, FILE)?,
            damaged: workdir.path().join(DAMAGED),
            owners: OnceLock::new(),
            rescued_outside: OnceLock::new(),
        })
    }

    /// Stands until a person removes the damaged file.
    pub fn damage(&self) -> Option<Diagnostic> {
        self.damaged.symlink_metadata().ok()?;
        let message = "the record of where this checkout's states lie was damaged, so a changed address goes unnoticed";
        Some(Diagnostic::new(message).hint(format!(
            "check that no backend or unit name has changed since the last apply, then remove .tfgraph/{DAMAGED}"
        )))
    }

    pub fn look<R>(&self, id: &str, look: impl FnOnce(&UnitRecord) -> R) -> R {
        self.file.read(|content| match content.units.get(id) {
            Some(unit) => look(unit),
            None => look(&UnitRecord::default()),
        })
    }

    pub fn update(&self, id: &str, change: impl Fn(&mut UnitRecord) + Send + 'static) {
        let differs = self.look(id, |before| {
            let mut after = before.clone();
            change(&mut after);
            after != *before
        });
        if differs {
            let id = id.to_owned();
            self.edited.lock().insert(id.clone());
            self.file
                .edit(move |content| change(content.units.entry(id.clone()).or_default()));
        }
    }

    /// The units for which `wanted` holds.
    pub fn select(&self, wanted: impl Fn(&str, &UnitRecord) -> bool) -> Vec<(String, UnitRecord)> {
        self.file.read(|content| {
            let found = content.units.iter().filter(|(id, unit)| wanted(id, unit));
            found.map(|(id, unit)| (id.clone(), unit.clone())).collect()
        })
    }

    /// The unit whose state was at this address before this run.
    pub fn former_owner(&self, address: &Address) -> Option<&str> {
        let index = || {
            self.file.read(|content| {
                let units = content.units.iter();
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
        self.file.read(|content| content.unsaved.clone())
    }

    /// Also drops the entries whose files are gone.
    pub fn add_unsaved(&self, unsaved: UnsavedState, root: &Path) {
        let root = root.to_owned();
        self.file.edit(move |content| {
            content
                .unsaved
                .retain(|known| known.file.absolute(&root).exists());
            content.unsaved.push(unsaved.clone());
        });
    }

    /// Learns what other processes have saved.
    pub fn refresh(&self) -> Result<()> {
        self.file.refresh()
    }

    /// Waits until the disk has this unit's entry.
    pub fn save_unit(&self, id: &str) -> Result<()> {
        if !self.edited.lock().contains(id) {
            return Ok(());
        }
        self.file.save_part(|content, file| {
            let line = Line {
                id: id.to_owned(),
                unit: content.units.get(id).cloned().unwrap_or_default(),
            };
            journal::append(&file.with_file_name(JOURNAL), &line)
        })?;
        self.edited.lock().remove(id);
        Ok(())
    }

    pub fn save(&self) -> Result<()> {
        self.file.save()
    }
}
