//! States that a backend refused. Each is moved to a private `errored-*.tfstate` in its unit's home,
//! where neither the next failure nor `clean` can touch it, and is remembered.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::entries::UnsavedState;
use super::record::Record;
use super::slug::slug;
use crate::analysis::Graph;
use crate::base::{Context, Diagnostic, ProjectPath, Result, shell_word};
use crate::files::{Digest, Files, Tree, remove_all, sync_to_disk};
use crate::graph::NodeId;
use crate::project::UnitSpec;
use crate::secrets::Secret;
use crate::state::Address;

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

/// In the temporary directory, which other checkouts use too. The disk that is full may not take the record either.
fn outside_name(slug: &str, root: &Path) -> String {
    format!(
        "{slug}-{}",
        Digest::of(root.as_os_str().as_encoded_bytes()).short()
    )
}

fn names_outside() -> Vec<String> {
    let entries = fs::read_dir(std::env::temp_dir())
        .into_iter()
        .flatten()
        .flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| owner_in(name).is_some()).collect()
}

/// Takes care of one unit's rescued states.
pub struct Rescuer<'a> {
    record: &'a Record,
    pub root: &'a Path,
    slug: String,
    address: Option<Address>,
    home: PathBuf,
}

impl<'a> Rescuer<'a> {
    pub fn of_unit(record: &'a Record, graph: &'a Graph, node: NodeId) -> Rescuer<'a> {
        let root = graph.root();
        Rescuer {
            record,
            root,
            slug: slug(graph.id(node)),
            address: graph.summary(node).state.located.address().cloned(),
            home: graph.unit(node).home.absolute(root),
        }
    }

    /// For a unit of which only the name of its private directory is known.
    pub fn of_slug(record: &'a Record, root: &'a Path, name: String) -> Rescuer<'a> {
        let known = record.select(|id, _| slug(id) == name).pop();
        Rescuer {
            record,
            root,
            slug: name,
            address: known.and_then(|(_, unit)| Some(unit.location?.address)),
            home: root.to_owned(),
        }
    }

    /// Rescues the `errored.tfstate` in a directory where the unit's engine has run, if there is one.
    pub fn rescue_from(&self, dir: &Path) -> Result<Option<PathBuf>> {
        let errored = dir.join(ERRORED);
        if !errored.is_file() {
            return Ok(None);
        }
        let _ = fs::create_dir_all(&self.home);
        self.rescue(&errored, &self.home).map(Some)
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
            fs::set_permissions(&safe, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
            sync_to_disk(&safe)?;
            remove_all(errored)?;
            io::Result::Ok(safe)
        };
        let shown = errored.display();
        let safe = move_it().context(|| {
            format!("a state could not be saved, and its only copy {shown} cannot be moved")
        })?;
        self.remember(&safe);
        Ok(safe)
    }

    /// Saves a state that the engine could only print, in its home or else in a temporary directory.
    pub fn keep(&self, state: &Secret) -> Option<PathBuf> {
        let dirs = [
            (self.home.clone(), self.slug.clone()),
            (std::env::temp_dir(), outside_name(&self.slug, self.root)),
        ];
        let write = |(dir, name): &(PathBuf, String)| {
            let mut file = new_file(dir, name)?;
            file.write_all(state.expose().as_bytes())?;
            sync_to_disk(file.path())?;
            io::Result::Ok(file.keep()?.1)
        };
        let safe = dirs.iter().find_map(|dir| write(dir).ok())?;
        self.remember(&safe);
        Some(safe)
    }

    /// Brings a state that another clone could not save into this one.
    pub fn restore(&self, state: &[u8]) -> Result<PathBuf> {
        let write = || {
            fs::create_dir_all(&self.home)?;
            let mut file = new_file(&self.home, &self.slug)?;
            file.write_all(state)?;
            io::Result::Ok(file.keep()?.1)
        };
        let file = write().context(
            || "another clone could not save its state, and this one cannot write it into a file",
        )?;
        self.note_in_record(&file);
        Ok(file)
    }

    fn remember(&self, file: &Path) {
        self.note_in_record(file);
        if let Some(address) = &self.address {
            self.record
                .shared
                .add_unsaved(address, &fs::read(file).unwrap_or_default());
        }
    }

    fn note_in_record(&self, file: &Path) {
        let unsaved = UnsavedState {
            file: ProjectPath::from_absolute(self.root, file),
            slug: self.slug.clone(),
            address: self.address.clone(),
        };
        self.record.add_unsaved(unsaved, self.root);
        // Where this fails, the file's name still tells whose it is.
        let _ = self.record.save();
    }
}

pub fn advice_on_rescued(id: &str, file: &Path) -> Diagnostic {
    let shown = file.to_string_lossy();
    let id = shell_word(id);
    let push = format!("tfgraph run {id} -- state push {}", shell_word(&shown));
    Diagnostic::new(format!("a new state could not be saved, and is in {shown}")).hint(format!(
        "before any other change, run `{push}`; if it is out of date, `tfgraph migrate {id} --forget`"
    ))
}

/// The rescued states that are, or may be, this unit's. One whose unit is gone may be that of any
/// unit in the same directory or at the same address, and of any whose state is empty.
pub fn find_rescued(
    record: &Record,
    graph: &Graph,
    unit: &UnitSpec,
    files: &Files,
    address: Option<&Address>,
    is_empty: bool,
) -> Result<Vec<PathBuf>> {
    let is_own = |rest: &str| rest.starts_with(&slug(unit.id.as_str()));
    let is_ownerless = |rest: &str| {
        graph
            .units()
            .all(|node| !rest.starts_with(&slug(graph.id(node))))
    };
    let mut found = Vec::new();
    for entry in files.list(&unit.home)?.iter() {
        if owner_in(&entry.name).is_some_and(|rest| is_own(rest) || is_ownerless(rest)) {
            found.push(unit.home.join(&entry.name));
        }
    }
    for entry in files.list(&ProjectPath::root())?.iter() {
        if entry.name.starts_with(NO_UNIT) && owner_in(&entry.name).is_some_and(is_ownerless) {
            found.push(ProjectPath::new(&entry.name));
        }
    }
    for name in record.rescued_outside.get_or_init(names_outside) {
        if owner_in(name).is_some_and(|rest| {
            rest.starts_with(&outside_name(&slug(unit.id.as_str()), graph.root()))
        }) {
            found.push(ProjectPath::from_absolute(
                graph.root(),
                &std::env::temp_dir().join(name),
            ));
        }
    }
    for unsaved in record.unsaved() {
        let is_same_state = unsaved.address.is_some() && unsaved.address.as_ref() == address;
        if is_own(&unsaved.slug) || is_same_state || is_empty && is_ownerless(&unsaved.slug) {
            found.push(unsaved.file);
        }
    }
    found.sort();
    found.dedup();
    let mut paths: Vec<PathBuf> = found
        .iter()
        .map(|path| path.absolute(graph.root()))
        .collect();
    // One that is out of reach may still be there.
    paths.retain(|path| path.try_exists().unwrap_or(true));
    Ok(paths)
}

/// The part of a rescued state's file name that starts with its unit's slug.
fn owner_in(name: &str) -> Option<&str> {
    name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_in_the_temporary_directory_is_found_by_its_own_checkout_alone() {
        let [own, other] = ["/one", "/other"].map(|root| outside_name("app-1234", Path::new(root)));
        let _file = new_file(&std::env::temp_dir(), &own).unwrap();
        let has = |name: &str| {
            names_outside()
                .iter()
                .filter_map(|it| owner_in(it))
                .any(|it| it.starts_with(name))
        };
        assert!(has(&own) && !has(&other));
    }
}
