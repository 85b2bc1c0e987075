//! A private copy of a unit's inputs, at their own paths.
//!
//! It repeats the project's whole absolute path, so a relative path reaches the same file as in the
//! project even where it leaves it. Only files that changed are written. What an engine wrote is
//! never removed or overwritten: where it is in the way, it moves to `kept/`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::base::ProjectPath;
use crate::files::{
    Digest, Files, Probe, Stamp, Tree, load_value, make_dir, remove_all, save_value, write_atomic,
};
use crate::lang::LOCK_FILE;
use crate::plan::values::evaluation::product_matcher;

const VERSION: u32 = 1;

const MANIFEST: &str = "manifest";

/// The inventory from before an engine whose files have yet to reach the project.
const UNDELIVERED: &str = "undelivered";
const DATA_DIR: &str = ".terraform";

pub enum Item {
    Copy(ProjectPath),
    Text(Vec<u8>),
    Link(PathBuf),
}

/// By path inside the mirror: what was written and how the file then looked, or `None` if that is
/// not sure.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Manifest(BTreeMap<PathBuf, Option<(Digest, Stamp)>>);

pub struct Mirror {
    home: PathBuf,
    base: PathBuf,
}

pub struct Synced {
    pub changed: bool,
    /// Where the engine's files that were in the way are now.
    pub set_aside: Vec<PathBuf>,
}

/// A mirror's files at one moment, by their paths inside it.
#[derive(Serialize, Deserialize)]
pub struct Inventory(BTreeMap<PathBuf, (Stamp, Earlier)>);

/// What a file was before the engine worked.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Earlier {
    /// Of its [`Probe`], if it was a copy or the engine's own.
    pub digest: Digest,
    pub is_tfgraphs: bool,
}

/// A file that the engine has made, changed or removed.
pub struct Touched {
    pub path: ProjectPath,
    /// In the mirror.
    pub file: PathBuf,
    pub earlier: Option<Earlier>,
}

fn stamp(file: &Path) -> Option<Stamp> {
    Some(Stamp::of(&file.symlink_metadata().ok()?))
}

/// A project's path inside a mirror.
fn inner(path: &ProjectPath, root: &Path) -> PathBuf {
    path.absolute(root).components().skip(1).collect()
}

fn outer(inner: &Path, root: &Path) -> ProjectPath {
    let relative = pathdiff::diff_paths(Path::new("/").join(inner), root).unwrap_or_default();
    ProjectPath::new(&relative.to_string_lossy())
}

impl Item {
    fn digest(&self, files: &Files) -> Digest {
        match self {
            Item::Copy(source) => Digest::of_value(&files.probe(source)),
            Item::Text(text) => Digest::of(text),
            Item::Link(to) => Digest::of(to.as_os_str().as_encoded_bytes()),
        }
    }

    /// Says whether the file is sure to hold what its digest names.
    fn write(&self, target: &Path, files: &Files) -> io::Result<bool> {
        target.parent().map(make_dir).transpose()?;
        remove_all(target)?;
        match self {
            Item::Text(text) => write_atomic(target, text, 0o600)?,
            Item::Link(to) => symlink(to, target)?,
            Item::Copy(source) if files.is_overlaid(source) => {
                let is_program = matches!(
                    files.probe(source),
                    Probe::File {
                        executable: true,
                        ..
                    }
                );
                write_atomic(
                    target,
                    &files.read(source)?,
                    if is_program { 0o755 } else { 0o644 },
                )?;
            }
            Item::Copy(source) => {
                // The mode stays, since an archive records it. `init` must be able to write its lock
                // file all the same.
                fs::copy(source.absolute(files.root()), target)?;
                if target.ends_with(LOCK_FILE) {
                    fs::set_permissions(
                        target,
                        Permissions::from_mode(target.metadata()?.permissions().mode() | 0o200),
                    )?;
                }
                return Ok(files.untouched(source));
            }
        }
        Ok(true)
    }
}

impl Mirror {
    pub fn at(home: PathBuf) -> Mirror {
        Mirror {
            base: home.join("root"),
            home,
        }
    }

    /// The mirrors in a unit's private directory, for all the addresses that it has had.
    pub fn all_in(unit_dir: &Path) -> Vec<Mirror> {
        let addresses = fs::read_dir(unit_dir).into_iter().flatten().flatten();
        let homes = addresses
            .flat_map(|entry| ["mirror", "preview", "tests"].map(|name| entry.path().join(name)));
        homes.filter(|home| home.is_dir()).map(Mirror::at).collect()
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// What stands for `/`.
    pub fn base(&self) -> &Path {
        &self.base
    }

    pub fn path(&self, path: &ProjectPath, root: &Path) -> PathBuf {
        self.base.join(inner(path, root))
    }

    /// The real path for which one in this mirror stands.
    pub fn real_path(&self, path: &Path) -> PathBuf {
        Path::new("/").join(path.strip_prefix(&self.base).unwrap_or(path))
    }

    /// Without one, every file counts as the engine's.
    fn manifest(&self) -> Manifest {
        load_value(&self.home.join(MANIFEST), VERSION).unwrap_or_default()
    }

    fn save(&self, manifest: &Manifest) -> io::Result<()> {
        save_value(&self.home.join(MANIFEST), VERSION, manifest)
    }

    /// Makes the mirror hold `items`. Of the engine's own files, those stay that `products` (globs)
    /// names or that nothing `would_read`.
    pub fn sync(
        &self,
        items: &BTreeMap<ProjectPath, Item>,
        products: &[ProjectPath],
        would_read: &dyn Fn(&ProjectPath) -> bool,
        files: &Files,
    ) -> io::Result<Synced> {
        let root = files.root();
        // The engine reads an absolute path in place, but a state outside the project may be named
        // by a relative one.
        let wanted: BTreeMap<PathBuf, &Item> = items
            .iter()
            .filter(|(path, item)| !path.is_absolute() || matches!(item, Item::Link(_)))
            .map(|(path, item)| (inner(path, root), item))
            .collect();
        let mut set_aside = self.set_aside_edits(products, files)?;
        let before = self.manifest();
        let is_product = product_matcher(products);
        for stray in self
            .contents()
            .iter()
            .filter(|path| !before.0.contains_key(*path))
        {
            let path = outer(stray, root);
            let is_in_the_way = match wanted.get(stray) {
                Some(item) => !self.holds(stray, item.digest(files), files),
                None => would_read(&path) && !is_product.is_match(path.as_str()),
            };
            if self.base.join(stray).is_symlink() && is_in_the_way || stray.ends_with(LOCK_FILE) {
                self.remove(stray)?;
            } else if is_in_the_way {
                set_aside.push(self.set_aside(stray)?);
            }
        }

        let mut manifest = before.clone();
        if wanted.keys().any(|path| !manifest.0.contains_key(path)) {
            // After a crash, no file of ours may be there that the manifest does not know.
            for path in wanted.keys() {
                manifest.0.entry(path.clone()).or_default();
            }
            self.save(&manifest)?;
        }
        for path in before.0.keys().filter(|path| !wanted.contains_key(*path)) {
            self.remove(path)?;
            manifest.0.remove(path);
        }
        for (path, item) in wanted {
            let target = self.base.join(&path);
            let digest = item.digest(files);
            let now = stamp(&target).map(|stamp| (digest, stamp));
            if now.is_none() || manifest.0[&path] != now {
                let is_sure = item.write(&target, files)?;
                let written = stamp(&target).filter(|_| is_sure);
                manifest
                    .0
                    .insert(path, written.map(|stamp| (digest, stamp)));
            }
        }
        let changed = manifest != before;
        if changed {
            self.save(&manifest)?;
        }
        Ok(Synced { changed, set_aside })
    }

    /// Moves away those of tfgraph's files that an engine has written into.
    pub fn set_aside_edits(
        &self,
        products: &[ProjectPath],
        files: &Files,
    ) -> io::Result<Vec<PathBuf>> {
        let is_product = product_matcher(products);
        let mut moved = Vec::new();
        for (path, written) in &self.manifest().0 {
            let file = self.base.join(path);
            let is_touched =
                |(_, then): &(Digest, Stamp)| stamp(&file).is_some_and(|now| now != *then);
            let Some((digest, _)) = written.filter(is_touched) else {
                continue;
            };
            let is_expected = path.ends_with(LOCK_FILE)
                || is_product.is_match(outer(path, files.root()).as_str());
            if !is_expected && !file.is_symlink() && !self.holds(path, digest, files) {
                moved.push(self.set_aside(path)?);
            }
        }
        Ok(moved)
    }

    /// Whether a file has the content of the item with this digest.
    fn holds(&self, path: &Path, item: Digest, files: &Files) -> bool {
        let file = self.base.join(path);
        if let Ok(to) = fs::read_link(&file) {
            return Item::Link(to).digest(files) == item;
        }
        let probe = files
            .fresh()
            .probe(&ProjectPath::new(&file.to_string_lossy()));
        Digest::of_value(&probe) == item
            || matches!(probe, Probe::File { digest, .. } if digest == item)
    }

    fn set_aside(&self, path: &Path) -> io::Result<PathBuf> {
        let name = path.file_name().unwrap_or_default();
        let places = (1..).map(|number| self.home.join(format!("kept/{number}")).join(name));
        let mut free = places.filter(|place| place.symlink_metadata().is_err());
        let place = free.next().unwrap_or_default();
        place.parent().map(make_dir).transpose()?;
        fs::rename(self.base.join(path), &place)?;
        self.remove(path)?;
        Ok(place)
    }

    /// Every file and link but the engine's data.
    fn contents(&self) -> BTreeSet<PathBuf> {
        let entries = WalkDir::new(&self.base).min_depth(1).into_iter();
        let entries = entries
            .filter_entry(|entry| entry.file_name() != DATA_DIR)
            .flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files
            .filter_map(|entry| Some(entry.path().strip_prefix(&self.base).ok()?.to_owned()))
            .collect()
    }

    /// An empty directory goes too, as `fileset` and providers can see it.
    fn remove(&self, path: &Path) -> io::Result<()> {
        remove_all(&self.base.join(path))?;
        for dir in path.ancestors().skip(1) {
            if fs::remove_dir(self.base.join(dir)).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Takes the engine's edit of a file as the mirror's own, so that it is not undone until the
    /// source changes.
    pub fn adopt(&self, path: &ProjectPath, root: &Path) -> io::Result<()> {
        let Some(now) = stamp(&self.path(path, root)) else {
            return Ok(());
        };
        let mut manifest = self.manifest();
        let entry = manifest.0.entry(inner(path, root)).or_default();
        let adopted = entry.map(|(digest, _)| (digest, now));
        if adopted.is_some() && *entry == adopted {
            return Ok(());
        }
        *entry = adopted;
        self.save(&manifest)
    }

    pub fn inventory(&self, files: &Files) -> Inventory {
        let (manifest, disk) = (self.manifest(), files.fresh());
        let entry = |path: PathBuf| {
            let file = self.base.join(&path);
            let now = stamp(&file)?;
            let digest = match manifest.0.get(&path) {
                Some(Some((digest, then))) if *then == now => *digest,
                _ => Digest::of_value(&disk.probe(&ProjectPath::new(&file.to_string_lossy()))),
            };
            let is_tfgraphs = manifest.0.contains_key(&path);
            Some((
                path,
                (
                    now,
                    Earlier {
                        digest,
                        is_tfgraphs,
                    },
                ),
            ))
        };
        Inventory(self.contents().into_iter().filter_map(entry).collect())
    }

    /// From here on tfgraph may be killed while the engine goes on.
    pub fn expect_delivery(&self, before: &Inventory) -> io::Result<()> {
        save_value(&self.home.join(UNDELIVERED), VERSION, before)
    }

    pub fn undelivered(&self) -> Option<Inventory> {
        load_value(&self.home.join(UNDELIVERED), VERSION)
    }

    pub fn end_delivery(&self) -> io::Result<()> {
        remove_all(&self.home.join(UNDELIVERED))
    }

    pub fn touched_since(&self, before: &Inventory, root: &Path) -> Vec<Touched> {
        let mut paths = self.contents();
        paths.extend(before.0.keys().cloned());
        let touched = |path: PathBuf| {
            let (file, known) = (self.base.join(&path), before.0.get(&path));
            let is_touched = stamp(&file) != known.map(|(then, _)| *then) && !file.is_symlink();
            is_touched.then(|| Touched {
                path: outer(&path, root),
                file,
                earlier: known.map(|(_, it)| *it),
            })
        };
        paths.into_iter().filter_map(touched).collect()
    }

    /// Takes these for mere copies of the project's files, which the next `sync` renews or removes.
    pub fn take_for_copies(&self, paths: &[ProjectPath], root: &Path) -> io::Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let mut manifest = self.manifest();
        manifest
            .0
            .extend(paths.iter().map(|path| (inner(path, root), None)));
        self.save(&manifest)
    }

    /// The files that an engine left, in place or set aside.
    pub fn products(&self) -> Vec<PathBuf> {
        let manifest = self.manifest();
        let strays = self
            .contents()
            .into_iter()
            .filter(|path| !manifest.0.contains_key(path));
        let kept = WalkDir::new(self.home.join("kept"))
            .sort_by_file_name()
            .into_iter()
            .flatten();
        let kept = kept
            .filter(|entry| !entry.file_type().is_dir())
            .map(|entry| entry.into_path());
        strays
            .map(|path| self.base.join(path))
            .chain(kept)
            .collect()
    }

    /// Removes what tfgraph wrote and the engine's data, and leaves the products.
    pub fn empty(&self, files: &Files) -> io::Result<()> {
        self.set_aside_edits(&[], files)?;
        let entries = WalkDir::new(&self.base).into_iter().flatten();
        let data =
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(DATA_DIR));
        let data: Vec<PathBuf> = data
            .filter_map(|entry| Some(entry.path().strip_prefix(&self.base).ok()?.to_owned()))
            .collect();
        for path in data.iter().chain(self.manifest().0.keys()) {
            self.remove(path)?;
        }
        for entry in fs::read_dir(&self.home)?.flatten() {
            if entry.file_name() != "root" && entry.file_name() != "kept" {
                remove_all(&entry.path())?;
            }
        }
        if self.products().is_empty() {
            remove_all(&self.home)?;
        }
        Ok(())
    }
}
