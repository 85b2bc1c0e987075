//! A unit's directory where that is made of two: its source, which may be a package from elsewhere,
//! with its home laid over it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::analysis::loaded::Generated;
use crate::base::ProjectPath;
use crate::files::{Entry, Kind, Listing, Tracker, Tree};
use crate::lang::LOCK_FILE;
use crate::project::UnitSpec;

/// A path here is one at which the engine looks. It is the project's own path for most units.
pub struct Mounts<'a> {
    pub disk: &'a Tracker<'a>,
    pub unit: &'a UnitSpec,
    pub generated: &'a Generated,
    /// `disk` has recorded what each rests on.
    listed: RefCell<BTreeMap<ProjectPath, Listing>>,
}

impl<'a> Mounts<'a> {
    pub fn new(disk: &'a Tracker<'a>, unit: &'a UnitSpec, generated: &'a Generated) -> Self {
        Mounts {
            disk,
            unit,
            generated,
            listed: RefCell::default(),
        }
    }

    fn is_plain(&self) -> bool {
        self.unit.source == self.unit.home
    }

    /// Where in the home a file would lie that shows at this path.
    pub fn in_home(&self, path: &ProjectPath) -> Option<ProjectPath> {
        let rest = path.under(&self.unit.source).filter(|_| !self.is_plain())?;
        Some(self.unit.own_files().join(rest))
    }

    /// The paths of the project that can show at this one.
    pub fn places(&self, path: &ProjectPath) -> impl Iterator<Item = ProjectPath> + use<> {
        std::iter::once(path.clone()).chain(self.in_home(path))
    }

    fn in_source(&self, path: &ProjectPath) -> ProjectPath {
        let mount = self.unit.mount();
        let mounted = mount.and_then(|mount| Some(mount.real.join(path.under(&mount.at)?)));
        mounted.unwrap_or_else(|| path.clone())
    }

    /// The home's file, if that is what shows at this path.
    pub fn homes_own(&self, path: &ProjectPath) -> Option<ProjectPath> {
        let own = self.in_home(path)?;
        let rest = path.under(&self.unit.source)?;
        let first = rest.split('/').next().unwrap_or_default();
        if rest == LOCK_FILE && self.unit.layout.inherits_lock_file {
            let exists = |path: &ProjectPath| self.disk.kind(path) == Kind::File;
            return [self.unit.home.join(rest), own].into_iter().find(exists);
        }
        if rest == LOCK_FILE || self.generated.maker(&own).is_some() {
            return Some(own);
        }
        // A home that cannot be listed may have it.
        let may_be_there = self
            .disk
            .lists(self.unit.own_files(), first)
            .unwrap_or(true);
        if !may_be_there || self.is_omitted(rest, &own) {
            return None;
        }
        match self.disk.kind(&own) {
            Kind::Absent => None,
            Kind::Dir if self.disk.kind(&self.in_source(path)) == Kind::Dir => None,
            _ => Some(own),
        }
    }

    /// Where the file is that shows at this path.
    pub fn real(&self, path: &ProjectPath) -> ProjectPath {
        let from_source =
            || Some(self.in_source(path)).filter(|real| !self.source_omits(path, real));
        self.homes_own(path)
            .or_else(from_source)
            .unwrap_or_else(|| path.clone())
    }

    /// The project's own name for a directory of a package in the project.
    pub fn in_project(&self, dir: &ProjectPath) -> ProjectPath {
        if self.unit.remote.is_none() {
            self.in_source(dir)
        } else {
            dir.clone()
        }
    }

    /// Whether the layout leaves out the file at `real`, which is `rest` in the filtered directory.
    fn is_omitted(&self, rest: &str, real: &ProjectPath) -> bool {
        let filter = self.unit.layout.filter.as_ref();
        let is_dir = || self.disk.kind(real) == Kind::Dir;
        filter.is_some_and(|filter| filter.omits(rest, is_dir))
    }

    fn merged_listing(&self, dir: &ProjectPath) -> Listing {
        let in_source = self.disk.list(&self.in_source(dir))?;
        let layout = &self.unit.layout;
        let is_filtered = layout.filter.is_some()
            && layout
                .source_at
                .as_ref()
                .is_some_and(|top| dir.under(top).is_some());
        let in_home = match self.in_home(dir) {
            Some(home) => self.disk.list(&home)?,
            None if is_filtered => Arc::default(),
            None => return Ok(in_source),
        };
        let shows = |entry: &&Entry| {
            layout.inherits_lock_file || entry.name != LOCK_FILE || *dir != self.unit.source
        };
        let is_there = |entry: &&Entry| {
            !is_filtered || self.real(&dir.join(&entry.name)) != dir.join(&entry.name)
        };
        let entries = in_source
            .iter()
            .filter(shows)
            .chain(in_home.iter())
            .filter(is_there);
        let by_name: BTreeMap<_, _> = entries.map(|entry| (&entry.name, entry)).collect();
        Ok(by_name.into_values().cloned().collect())
    }

    /// A download keeps all its files.
    fn source_omits(&self, path: &ProjectPath, real: &ProjectPath) -> bool {
        let local = self.unit.layout.local_mount.as_ref();
        let rest = local.and_then(|mount| path.under(&mount.at));
        rest.is_some_and(|rest| self.is_omitted(rest, real))
    }
}

impl Tree for Mounts<'_> {
    fn root(&self) -> &Path {
        self.disk.root()
    }

    fn kind(&self, path: &ProjectPath) -> Kind {
        self.disk.kind(&self.real(path))
    }

    fn read(&self, path: &ProjectPath) -> io::Result<Arc<[u8]>> {
        self.disk.read(&self.real(path))
    }

    fn stream(&self, path: &ProjectPath, take: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        self.disk.stream(&self.real(path), take)
    }

    fn list(&self, dir: &ProjectPath) -> Listing {
        if let Some(known) = self.listed.borrow().get(dir) {
            return known.clone();
        }
        let entries = self.merged_listing(dir);
        self.listed
            .borrow_mut()
            .insert(dir.clone(), entries.clone());
        entries
    }

    fn resolve(&self, path: &ProjectPath) -> ProjectPath {
        if let Some(own) = self.homes_own(path) {
            let real = self.disk.resolve(&own);
            let inside = real.under(self.unit.own_files());
            return inside.map_or_else(|| real.clone(), |rest| self.unit.source.join(rest));
        }
        let real = self.disk.resolve(&self.in_source(path));
        let mount = self.unit.mount().filter(|it| path.under(&it.at).is_some());
        let mounted = mount.and_then(|mount| Some(mount.at.join(real.under(&mount.real)?)));
        mounted.unwrap_or(real)
    }

    fn getenv(&self, name: &str) -> Option<String> {
        self.disk.getenv(name)
    }
}
