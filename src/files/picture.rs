//! One consistent picture of the project's files: the disk, perhaps with an overlay.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::disk::{Disk, not_a_file};
use super::map::Map;
use super::overlay::Layer;
use super::probe::Probe;
use super::view::{View, lineage, listing_digest};
use super::{Digest, Entry, Kind, Listing, Overlay, Tree};
use crate::base::ProjectPath;

/// How many links one path may go through, as on Linux.
pub(super) const MOST_LINKS: u32 = 40;

/// Every answer is memoised. To see a later change, take a [`fresh`](Files::fresh) view.
pub struct Files {
    pub(super) view: Arc<View>,
    layer: Option<Arc<Layer>>,
    resolved: Map<ProjectPath, ProjectPath>,
    /// The listings under the overlay.
    listed: Map<ProjectPath, Listing>,
    /// No other has it, and it is never 0.
    pub(super) id: u64,
}

impl Files {
    /// `cache` is where digests and listings are kept between runs.
    pub fn open(root: &Path, cache: Option<PathBuf>) -> Files {
        Files::on(View::new(Arc::new(Disk::open(root, cache)), 0))
    }

    fn on(view: View) -> Files {
        Files::of(Arc::new(view), None)
    }

    fn of(view: Arc<View>, layer: Option<Arc<Layer>>) -> Files {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Files {
            view,
            layer,
            resolved: Map::default(),
            listed: Map::default(),
            id: NEXT_ID.fetch_add(1, Relaxed),
        }
    }

    /// Writes the stat cache, if it learned anything.
    pub fn save(&self) {
        self.view.disk.save();
    }

    /// An empty view of the disk, on the same stat cache.
    pub fn fresh(&self) -> Files {
        Files::on(View::new(self.view.disk.clone(), 0))
    }

    /// An empty view of the disk, under the same overlay.
    pub fn renewed(&self) -> Files {
        Files {
            layer: self.layer.clone(),
            ..self.fresh()
        }
    }

    pub fn has_overlay(&self) -> bool {
        self.layer.is_some()
    }

    /// Whether the bytes at this path are an overlay's, and not the disk's.
    pub fn is_overlaid(&self, path: &ProjectPath) -> bool {
        self.layer
            .as_ref()
            .is_some_and(|layer| layer.change(&self.resolve(path)).is_some())
    }

    /// A fresh view with room for the whole project.
    pub fn fresh_for_all(&self) -> Files {
        Files::on(View::new(
            self.view.disk.clone(),
            self.view.disk.size() * 9 / 8,
        ))
    }

    /// A view that asks again about these paths, what lies above and below them, what lies outside
    /// the project, and whatever is reached through a symlink.
    pub fn without(&self, changed: &[ProjectPath]) -> Files {
        Files::on(self.view.without(changed))
    }

    /// A second handle on the same answers, without any overlay.
    pub fn share(&self) -> Files {
        Files::of(self.view.clone(), None)
    }

    /// Whether it has been asked about this very path.
    pub fn knows(&self, path: &ProjectPath) -> bool {
        self.view.knows(path)
    }

    /// Directories appear and vanish as the changes imply.
    pub fn overlaid(&self, changes: BTreeMap<ProjectPath, Overlay>) -> Files {
        Files::of(self.view.clone(), Some(Arc::new(Layer::new(changes))))
    }

    pub fn probe(&self, path: &ProjectPath) -> Probe {
        let Some(layer) = self.layer_over(path) else {
            return self.view.probe(path);
        };
        let real = self.resolve(path);
        match (layer.change(&real), layer.kind(&self.view, &real)) {
            (Some(Overlay::File { bytes, executable }), _) => Probe::File {
                digest: Digest::of(bytes),
                executable: *executable,
            },
            (_, Kind::File) => self.view.probe(&real),
            (_, Kind::Absent) => Probe::Absent,
            (_, Kind::Dir) => Probe::Dir,
            (_, Kind::Other) => Probe::Special,
            (_, Kind::Unreadable) => Probe::Unreadable,
        }
    }

    /// Whether the path is still as this view first saw it. Unlike a digest, this notices an edit
    /// that was undone.
    pub fn untouched(&self, path: &ProjectPath) -> bool {
        let (first, now) = (self.view.stat(path), self.view.disk.stat(path));
        first == now || (first.kind, now.kind) == (Kind::Dir, Kind::Dir)
    }

    /// Whether the path was written at that moment or later.
    pub fn is_written_since(&self, path: &ProjectPath, moment: std::time::SystemTime) -> bool {
        self.view.stat(path).stamp.is_since(moment)
    }

    /// Whether no entry was made or removed in a directory, but for expected ones.
    pub(super) fn listing_untouched(
        &self,
        dir: &ProjectPath,
        is_expected: &dyn Fn(&ProjectPath) -> bool,
    ) -> bool {
        if self.view.stat(dir) == self.view.disk.stat(dir) {
            return true;
        }
        let now = self.renewed();
        let (Ok(listed_before), Ok(listed_now)) = (self.list(dir), now.list(dir)) else {
            return false;
        };
        let split = |listed: &[Entry]| -> (Vec<ProjectPath>, Vec<ProjectPath>) {
            let paths = listed.iter().map(|entry| dir.join(&entry.name));
            paths.partition(is_expected)
        };
        let (expected_before, others_before) = split(&listed_before);
        let (expected_now, others_now) = split(&listed_now);
        let listed_at = self.view.stat(dir).stamp;
        let is_rewritten = |path: &ProjectPath| {
            now.view.stat(path).stamp.is_later_than(listed_at)
                && now.kind(path) == Kind::File
                && !self.untouched_if_known(path)
        };
        let is_explained = expected_before != expected_now || expected_now.iter().any(is_rewritten);
        is_explained && others_before == others_now
    }

    fn untouched_if_known(&self, path: &ProjectPath) -> bool {
        self.knows(path) && self.untouched(path)
    }

    /// The permission bits on disk. An overlay has none of its own.
    pub(super) fn mode(&self, path: &ProjectPath) -> u32 {
        self.view.stat(path).stamp.permissions()
    }

    /// The bytes, with their own digest.
    pub(super) fn content(&self, path: &ProjectPath) -> io::Result<(Arc<[u8]>, Digest)> {
        let Some(layer) = &self.layer else {
            return self.view.read(path);
        };
        let real = self.resolve(path);
        match (layer.change(&real), layer.kind(&self.view, &real)) {
            (Some(Overlay::File { bytes, .. }), _) => {
                Ok((bytes.as_slice().into(), Digest::of(bytes)))
            }
            (_, Kind::File) => self.view.read(&real),
            (_, kind) => Err(not_a_file(kind)),
        }
    }

    /// Gives the digest of what it has handed over. A file that fits into memory is the one that `read` gives.
    pub(super) fn stream_content(
        &self,
        path: &ProjectPath,
        take: &mut dyn FnMut(&[u8]),
    ) -> io::Result<Digest> {
        match self.content(path) {
            Ok((bytes, digest)) => {
                take(&bytes);
                Ok(digest)
            }
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                self.view.disk.stream(&self.resolve(path), take)
            }
            Err(error) => Err(error),
        }
    }

    /// The digest of what `list` gives.
    pub(super) fn listing(&self, dir: &ProjectPath) -> Digest {
        if self.layer.is_some() {
            listing_digest(&self.list(dir))
        } else {
            self.view.listing(dir)
        }
    }

    fn list_under(&self, layer: &Layer, dir: &ProjectPath) -> Listing {
        let real = self.resolve(dir);
        let (touched, with_disk) = layer.touched(&real);
        let on_disk = if with_disk {
            self.view.list(&real)?
        } else {
            Arc::default()
        };
        let mut entries: BTreeMap<_, _> = on_disk
            .iter()
            .map(|entry| (&entry.name, entry.clone()))
            .collect();
        for name in touched.chain(
            on_disk
                .iter()
                .filter(|entry| entry.symlink)
                .map(|entry| &entry.name),
        ) {
            let path = real.join(name);
            match (self.kind(&path), self.link(&path).is_some()) {
                (Kind::Absent, false) => entries.remove(name),
                (kind, symlink) => entries.insert(
                    name,
                    Entry {
                        name: name.clone(),
                        kind,
                        symlink,
                    },
                ),
            };
        }
        Ok(entries.into_values().collect())
    }

    /// The layer, unless the disk alone can answer for this path.
    fn layer_over(&self, path: &ProjectPath) -> Option<&Layer> {
        let layer = self.layer.as_deref()?;
        let is_plain = |step: &str| !self.view.is_link(step);
        let is_beside = !path.is_outside() && layer.leaves(path) && lineage(path).all(is_plain);
        (!is_beside).then_some(layer)
    }

    fn link(&self, path: &ProjectPath) -> Option<String> {
        match &self.layer {
            Some(layer) => layer.link(&self.view, path),
            None => self.view.link(path),
        }
    }

    /// Follows `path` name by name from `dir`, which has no links in it.
    fn walk(&self, dir: ProjectPath, path: &str, links: &mut u32) -> ProjectPath {
        let start = if path.starts_with('/') {
            ProjectPath::new("/")
        } else {
            dir
        };
        path.split('/').fold(start, |dir, name| {
            let next = dir.join(name);
            if next.is_outside() && next.absolute(self.root()) == self.root() {
                return ProjectPath::root();
            }
            match self.link(&next) {
                Some(target) if *links < MOST_LINKS => {
                    *links += 1;
                    self.walk(dir, &target, links)
                }
                _ => next,
            }
        })
    }
}

impl Tree for Files {
    fn root(&self) -> &Path {
        &self.view.disk.root
    }

    fn kind(&self, path: &ProjectPath) -> Kind {
        match self.layer_over(path) {
            Some(layer) => layer.kind(&self.view, &self.resolve(path)),
            None => self.view.stat(path).kind,
        }
    }

    fn read(&self, path: &ProjectPath) -> io::Result<Arc<[u8]>> {
        Ok(self.content(path)?.0)
    }

    fn stream(&self, path: &ProjectPath, take: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        self.stream_content(path, take).map(drop)
    }

    fn list(&self, dir: &ProjectPath) -> Listing {
        let Some(layer) = &self.layer else {
            return self.view.list(dir);
        };
        if let Some(known) = self.listed.get(dir) {
            return known.clone();
        }
        let entries = self.list_under(layer, dir);
        self.listed.entry(dir.clone()).or_insert(entries).clone()
    }

    fn resolve(&self, path: &ProjectPath) -> ProjectPath {
        if let Some(known) = self.resolved.get(path) {
            return known.clone();
        }
        let mut real = self.walk(ProjectPath::root(), path.as_str(), &mut 0);
        if real.is_absolute() && !path.is_absolute() {
            real = ProjectPath::new(&real.relative_to(&ProjectPath::root(), self.root()));
        }
        self.resolved.entry(path.clone()).or_insert(real).clone()
    }

    fn getenv(&self, name: &str) -> Option<String> {
        Some(std::env::var_os(name)?.to_string_lossy().into_owned())
    }
}
