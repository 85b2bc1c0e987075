//! States that a backend refused. Each is moved to a private `errored-*.tfstate` in its unit's home,
//! where neither the next failure nor `clean` can touch it, and is remembered.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::build::context::{UnitContext, slug};
use crate::build::memory::{StateMemory, UnsavedState};
use crate::files::{Files, Tree};
use crate::secrets::Secret;
use crate::state::{Address, Located};

/// What the engine writes into its working directory.
pub const ERRORED: &str = "errored.tfstate";
const PREFIX: &str = "errored-";
const SUFFIX: &str = ".tfstate";
/// Version 1's `clean` put states at the project's root under this name, whatever their unit.
const NO_UNIT: &str = "errored-unit-";

fn new_file(dir: &Path, slug: &str) -> io::Result<tempfile::NamedTempFile> {
    let prefix = format!("{PREFIX}{slug}-");
    tempfile::Builder::new()
        .prefix(&prefix)
        .suffix(SUFFIX)
        .tempfile_in(dir)
}

/// The owner of rescued states.
pub struct Owner<'a> {
    pub memory: &'a StateMemory,
    pub root: &'a Path,
    pub slug: String,
    pub address: Option<Address>,
}

impl<'a> Owner<'a> {
    pub fn of(unit: &UnitContext<'a>) -> Owner<'a> {
        let address = match &unit.run.graph.summary(unit.node).state.located {
            Located::At(address) => Some(address.clone()),
            _ => None,
        };
        Owner {
            memory: &unit.run.memory,
            root: unit.run.root(),
            slug: slug(unit.id()),
            address,
        }
    }

    /// Moves an engine's `errored.tfstate` into `dir`.
    pub fn rescue(&self, errored: &Path, dir: &Path) -> Result<PathBuf> {
        let move_it = || {
            let safe = new_file(dir, &self.slug)?.into_temp_path();
            // A rename needs no room on a full disk, and fails between file systems.
            if fs::rename(errored, &safe).is_err() {
                fs::copy(errored, &safe)?;
            }
            let safe = safe.keep()?;
            let file = fs::File::open(&safe)?;
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
            file.sync_all()?;
            crate::files::remove_all(errored)?;
            io::Result::Ok(safe)
        };
        let shown = errored.display();
        let safe = move_it().context(|| {
            format!("a state could not be saved, and its only copy {shown} cannot be moved")
        })?;
        self.remember(&safe);
        Ok(safe)
    }

    /// Saves a state that the engine could only print, in the first of `dirs` that takes it.
    fn keep(&self, state: &Secret, dirs: &[PathBuf]) -> Option<PathBuf> {
        let write = |dir: &PathBuf| {
            let mut file = new_file(dir, &self.slug)?;
            file.write_all(state.expose().as_bytes())?;
            file.as_file().sync_all()?;
            io::Result::Ok(file.keep()?.1)
        };
        let safe = dirs.iter().find_map(|dir| write(dir).ok())?;
        self.remember(&safe);
        Some(safe)
    }

    fn remember(&self, file: &Path) {
        let unsaved = UnsavedState {
            file: ProjectPath::from_absolute(self.root, file),
            slug: self.slug.clone(),
            address: self.address.clone(),
        };
        self.memory.add_unsaved(unsaved, self.root);
        // Where this fails, the file's name still tells whose it is.
        let _ = self.memory.save();
    }
}

fn home(unit: &UnitContext) -> PathBuf {
    unit.spec.home.absolute(unit.run.root())
}

/// Rescues the `errored.tfstate` in a directory where the unit's engine has run, if there is one.
pub fn rescue_from(unit: &UnitContext, dir: &Path) -> Result<Option<PathBuf>> {
    let errored = dir.join(ERRORED);
    if !errored.is_file() {
        return Ok(None);
    }
    let _ = fs::create_dir_all(home(unit));
    Owner::of(unit).rescue(&errored, &home(unit)).map(Some)
}

/// Keeps a state that the engine printed. Losing it is worse than showing it, so where no disk takes
/// it, it is shown.
pub fn keep_dumped(unit: &UnitContext, state: &Secret) -> Diagnostic {
    match Owner::of(unit).keep(state, &[home(unit), std::env::temp_dir()]) {
        Some(file) => advice(unit.id(), &file),
        None => {
            unit.run.observer.last_copy(unit.id(), state);
            Diagnostic::new("a new state could not be saved anywhere, and is printed above")
                .hint("copy its JSON into a file now, and give that to `state push`")
        }
    }
}

pub fn advice(id: &str, file: &Path) -> Diagnostic {
    let shown = file.to_string_lossy();
    let quoted = shlex::try_quote(&shown).unwrap_or(shown.clone());
    let push = format!("tfgraph run {id} -- state push {quoted}");
    Diagnostic::new(format!("a new state could not be saved, and is in {shown}")).hint(format!(
        "before any other change, run `{push}`; if it is out of date, remove the file"
    ))
}

/// The rescued states that are, or may be, this unit's. One whose unit is gone may be that of any
/// unit in the same directory or at the same address, and of any whose state is empty.
pub fn find(
    unit: &UnitContext,
    files: &Files,
    address: Option<&Address>,
    is_empty: bool,
) -> Vec<PathBuf> {
    let graph = unit.run.graph;
    let is_own = |rest: &str| rest.starts_with(&slug(unit.id()));
    let is_ownerless = |rest: &str| {
        graph
            .units()
            .all(|node| !rest.starts_with(&slug(graph.id(node))))
    };
    let mut found = Vec::new();
    for entry in files.list(&unit.spec.home).unwrap_or_default().iter() {
        let rest = entry
            .name
            .strip_prefix(PREFIX)
            .filter(|_| entry.name.ends_with(SUFFIX));
        if rest.is_some_and(|rest| is_own(rest) || is_ownerless(rest)) {
            found.push(unit.spec.home.join(&entry.name));
        }
    }
    if unit.run.options.mode.changes_states() {
        let at_root = files.list(&ProjectPath::root()).unwrap_or_default();
        let nameless = at_root
            .iter()
            .filter(|entry| entry.name.starts_with(NO_UNIT) && entry.name.ends_with(SUFFIX));
        let nameless = nameless.filter(|entry| is_ownerless(&entry.name[PREFIX.len()..]));
        found.extend(nameless.map(|entry| ProjectPath::new(&entry.name)));
    }
    for unsaved in unit.run.memory.unsaved() {
        let is_same_state = unsaved.address.is_some() && unsaved.address.as_ref() == address;
        if is_own(&unsaved.slug) || is_same_state || is_empty && is_ownerless(&unsaved.slug) {
            found.push(unsaved.file);
        }
    }
    found.sort();
    found.dedup();
    let paths = found.iter().map(|path| path.absolute(unit.run.root()));
    paths.filter(|path| path.is_file()).collect()
}
