//! A unit's data files: what its code reads, and whatever else lies beside the code.
//!
//! A file that the code reads always counts, unless the engine writes it. Of the files that it does
//! not read, these do not: Markdown, tests, editors' droppings, what git ignores, states, products,
//! variable and backend files, template sources, and directories that hold other configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use globset::GlobSet;

use crate::analysis::summary::{Content, Observed, Part, Parts};
use crate::analysis::unit::{View, is_engine_file, is_test_or_prose};
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::{
    Digest, Entry, Ignores, Kind, Probe, Tree, glob, in_repository, is_dispensable, is_foreign,
    is_too_wide, matcher, unreadable,
};
use crate::lang::{Flavor, LOCK_FILE, Read, Survey, Target, is_config_file};
use crate::project::{BUILDFILE, is_debris, is_engines_own, lies_with_a_tool};
use crate::sources::InStore;

pub struct Collector<'a> {
    view: &'a View<'a>,
    pub parts: Parts,
    pub files: BTreeMap<ProjectPath, Content>,
    pub generated: BTreeSet<ProjectPath>,
    /// The first read that nothing bounds.
    pub unbounded: Option<Place>,
    /// Sure to be written by the engine.
    products: GlobSet,
    exact_products: BTreeSet<ProjectPath>,
    /// May be written by the engine. Such a file still counts if the code reads it, or its directory.
    likely_products: GlobSet,
    /// These count in another way.
    pub accounted: BTreeSet<ProjectPath>,
    pub own_state: Vec<ProjectPath>,
    pub observed: Observed,
    /// The first path that has no known ending and may climb.
    pub climbs: Option<Place>,
    /// A path was built from a secret.
    pub names_secret: bool,
    /// The inputs that cannot be read, by their paths on the disk.
    pub unreadable: BTreeMap<ProjectPath, Diagnostic>,
    /// The unreadable directories that a walk could do without.
    passed_over: BTreeSet<ProjectPath>,
    /// While such a path is followed, the part that stands for all that it names.
    hidden: Option<Part>,
    /// While set, a managed resource is the reader.
    is_for_resource: bool,
    counted: BTreeMap<ProjectPath, Probe>,
}

impl<'a> Collector<'a> {
    pub fn new(view: &'a View<'a>, survey: &Survey) -> Collector<'a> {
        let (mut open, exact): (Vec<_>, Vec<_>) = survey
            .products
            .iter()
            .partition(|path| path.as_str().contains('*'));
        open.extend(&survey.redirected);
        // A name that is wholly unknown could be any file's.
        let escape = |path: &&ProjectPath| {
            ProjectPath::new(&globset::escape(path.as_str()).replace("[*]", "*"))
        };
        let open: Vec<_> = open
            .iter()
            .filter(|path| !path.name().trim_matches('*').is_empty())
            .map(escape)
            .collect();
        Collector {
            view,
            parts: Parts::new(),
            files: BTreeMap::new(),
            generated: BTreeSet::new(),
            unbounded: None,
            products: GlobSet::empty(),
            exact_products: exact.into_iter().cloned().collect(),
            likely_products: matcher(&open).unwrap_or_default(),
            accounted: BTreeSet::new(),
            own_state: Vec::new(),
            observed: Observed::default(),
            climbs: None,
            names_secret: false,
            unreadable: BTreeMap::new(),
            passed_over: BTreeSet::new(),
            hidden: None,
            is_for_resource: false,
            counted: BTreeMap::new(),
        }
    }

    /// Takes the stack's word for further products.
    pub fn exclude(&mut self, generates: &[ProjectPath]) -> Result<()> {
        self.products = matcher(generates)?;
        Ok(())
    }

    fn is_product(&self, path: &ProjectPath) -> bool {
        let mut places = self.view.mounts.places(path);
        self.exact_products.contains(path) || places.any(|it| self.products.is_match(it.as_str()))
    }

    pub fn is_written(&self, path: &ProjectPath) -> bool {
        self.is_product(path) || self.is_written_by_build(path)
    }

    fn may_be_product(&self, path: &ProjectPath) -> bool {
        self.is_written(path) || self.likely_products.is_match(path.as_str())
    }

    fn is_written_by_build(&self, path: &ProjectPath) -> bool {
        let reports = &self.view.loaded.analyzer.options.reports;
        let mut places = self.view.mounts.places(path);
        places.any(|path| self.own_state.contains(&path) || reports.contains(&path))
    }

    fn count(&mut self, part: Part, digest: Digest) {
        let Some(hidden) = self.hidden.clone() else {
            self.parts.insert(part, digest);
            return;
        };
        let together = (self.parts.get(&hidden), part, digest);
        let digest = self.view.loaded.analyzer.hash.digest(&together);
        self.parts.insert(hidden, digest);
    }

    /// Makes a file visible to the engine, without counting its bytes.
    pub fn provide(&mut self, path: &ProjectPath) -> Option<Content> {
        let content = self.view.content(path).ok()?;
        self.files.insert(path.clone(), content.clone());
        Some(content)
    }

    /// Fails the unit if it needs a file that cannot be read.
    pub fn require(&mut self, path: &ProjectPath) {
        let source = match self.view.source(path) {
            Some(source) => source.path(),
            None => self.view.mounts.real(path),
        };
        if !is_foreign(self.view, &source)
            && self.view.reader.disk.probe(&source) == Probe::Unreadable
        {
            self.unreadable.insert(source.clone(), unreadable(&source));
        }
    }

    /// A directory's entries. It fails the unit if they cannot be read.
    pub fn entries(&mut self, dir: &ProjectPath) -> Arc<[Entry]> {
        self.view.list(dir).unwrap_or_else(|error| {
            self.unreadable.insert(self.view.mounts.real(dir), error);
            Arc::default()
        })
    }

    /// Counts a file that the unit needs.
    pub fn file(&mut self, path: &ProjectPath) {
        if self.count_file(path) == Some(Probe::Unreadable) {
            self.require(path);
        }
    }

    /// Counts a file that was found under `top`.
    fn file_under(&mut self, top: &ProjectPath, path: &ProjectPath) {
        if self.count_file(path) == Some(Probe::Unreadable) && !self.may_lack(top, path) {
            self.require(path);
        }
    }

    fn may_lack(&self, top: &ProjectPath, path: &ProjectPath) -> bool {
        let mounts = &self.view.mounts;
        is_dispensable(mounts.disk, &mounts.real(top), &mounts.real(path))
    }

    /// Counts a file's bytes and run bit, or its absence.
    fn count_file(&mut self, path: &ProjectPath) -> Option<Probe> {
        if self.is_product(path) {
            return None;
        }
        if self.is_for_resource {
            self.observed.of_resources.insert(path.clone());
        }
        if let Some(known) = self.counted.get(path) {
            return Some(known.clone());
        }
        let probe = match self.view.content(path) {
            Ok(Content::Copy(source)) => self.view.reader.disk.probe(&source),
            Ok(Content::Rendered(rendered)) => Probe::File {
                digest: Digest::of(&rendered.value.text),
                executable: false,
            },
            // The view keeps the error.
            Err(_) => return None,
        };
        if matches!(probe, Probe::File { .. }) {
            self.provide(path);
        }
        self.count(
            Part::File(path.clone()),
            self.view.loaded.analyzer.hash.digest(&probe),
        );
        self.counted.insert(path.clone(), probe.clone());
        Some(probe)
    }

    pub fn read(&mut self, read: &Read) -> Result<()> {
        let place = self.view.origin(read.place.clone());
        self.names_secret |= read.secret;
        self.hidden = read.secret.then(|| Part::SecretPath(place.file.clone()));
        self.is_for_resource = read.by_resource;
        let result = self.follow(&read.target, &read.place);
        self.hidden = None;
        self.is_for_resource = false;
        result.map_err(|error| error.at(read.place.clone()))
    }

    fn follow(&mut self, target: &Target, place: &Place) -> Result<()> {
        match target {
            // A downloaded package counts as a whole.
            Target::File(path)
            | Target::Mention(path)
            | Target::Output(path)
            | Target::Archive(path)
            | Target::Listing { dir: path, .. }
            | Target::Glob { dir: path, .. }
                if path.is_fetched() => {}
            Target::File(path) => {
                self.observed.add_file(path);
                self.file(path);
            }
            Target::Listing { dir, pattern } => self.listing(dir, pattern)?,
            Target::Glob { dir, pattern } => {
                for path in self.glob(dir, pattern)? {
                    self.observed.add_file(&path);
                }
            }
            Target::Anywhere { .. } if !self.view.unit.settings.files.is_empty() => {}
            Target::Anywhere { pattern } if pattern == "**/*" => {
                self.climbs.get_or_insert_with(|| place.clone());
            }
            Target::Anywhere { pattern } => self.anywhere(pattern)?,
            Target::Mention(path) => {
                self.mention(path);
                self.observe(path);
            }
            Target::Output(path) if self.holds_project(path) => {}
            Target::Output(path) => drop(self.mention(path)),
            Target::Archive(path) => self.archive(path),
            Target::Unbounded => {
                self.unbounded.get_or_insert_with(|| place.clone());
            }
        }
        Ok(())
    }

    fn holds_project(&self, dir: &ProjectPath) -> bool {
        let root = self.view.root();
        dir.is_outside() && root.starts_with(dir.absolute(root))
    }

    fn observe(&mut self, path: &ProjectPath) {
        match self.view.kind(path) {
            Kind::Dir if self.holds_project(path) => {
                if !is_too_wide(self.view, path) {
                    self.observed.add_tree(path);
                    self.observed.add_tree(&ProjectPath::root());
                }
            }
            Kind::Dir => self.observed.add_tree(path),
            _ => self.observed.add_file(path),
        }
    }

    fn listing(&mut self, dir: &ProjectPath, pattern: &str) -> Result<()> {
        self.observed.add_listing(dir, pattern);
        let mut names = self.matches(dir, pattern)?;
        names.retain(|path| !self.is_product(path) && !self.is_written_by_build(path));
        for path in &names {
            self.provide(path);
        }
        let digest = self.view.loaded.analyzer.hash.digest(&names);
        self.count(Part::Listing(dir.join(pattern)), digest);
        Ok(())
    }

    fn matches(&mut self, dir: &ProjectPath, pattern: &str) -> Result<Vec<ProjectPath>> {
        for glob in self.view.mounts.places(&dir.join(pattern)) {
            self.generated
                .extend(self.view.loaded.generated.matching(&glob));
        }
        let names = glob(self.view, dir, pattern)?;
        let is_input = |name: &&String| *name == pattern || !name.split('/').any(is_engines_own);
        Ok(names
            .iter()
            .filter(is_input)
            .map(|name| dir.join(name))
            .collect())
    }

    /// Counts the files that match, and returns them.
    pub fn glob(&mut self, dir: &ProjectPath, pattern: &str) -> Result<Vec<ProjectPath>> {
        let mut paths = self.matches(dir, pattern)?;
        paths.retain(|path| !self.is_written(path));
        for path in &paths {
            self.file(path);
        }
        Ok(paths)
    }

    /// Counts the files of the whole project, or of the remote source, whose names match.
    fn anywhere(&mut self, pattern: &str) -> Result<()> {
        let wanted = matcher([&ProjectPath::new(pattern)])?;
        let mount = self.view.unit.mount();
        let top = mount.map_or_else(ProjectPath::root, |mount| mount.at.clone());
        for path in self.files_under(&top) {
            if wanted.is_match(path.as_str()) {
                self.file_under(&top, &path);
            }
        }
        Ok(())
    }

    /// A string counts if it names something. Returns the files that it names.
    pub fn mention(&mut self, path: &ProjectPath) -> Vec<ProjectPath> {
        let is_in_tools_dir = lies_with_a_tool(self.view, path);
        if is_in_tools_dir || self.may_be_product(path) {
            return Vec::new();
        }
        for place in self.view.mounts.places(path) {
            self.generated
                .extend(self.view.loaded.generated.under(&place).cloned());
        }
        let is_walked = !is_too_wide(self.view, path) && !is_engines_own(path.name());
        let (top, files) = match self.view.kind(path) {
            Kind::Dir if is_walked && self.view.list(path).is_ok() => {
                (path.clone(), self.files_under(path))
            }
            // The string may be no path at all, so a place that git ignores need not be readable.
            Kind::Dir | Kind::Unreadable
                if is_walked && !self.may_lack(&ProjectPath::root(), path) =>
            {
                self.entries(path);
                return Vec::new();
            }
            Kind::File => (ProjectPath::root(), vec![path.clone()]),
            _ => return Vec::new(),
        };
        for file in &files {
            self.file_under(&top, file);
        }
        files
    }

    /// An archive holds its files' modes.
    fn archive(&mut self, path: &ProjectPath) {
        let disk = self.view.reader.disk;
        let files = self.mention(path);
        if !self.may_be_product(path) {
            self.require_whole(path, &files);
        }
        let modes: Vec<u32> = files
            .iter()
            .map(|file| disk.mode(&self.view.mounts.real(file)))
            .collect();
        // A file that comes or goes is a change of its own.
        let unusual = files
            .iter()
            .zip(modes)
            .filter(|(_, mode)| ![0, 0o644, 0o755].contains(mode));
        let unusual: Vec<_> = unusual.collect();
        if !unusual.is_empty() {
            let digest = self.view.loaded.analyzer.hash.digest(&unusual);
            self.count(Part::Modes(path.clone()), digest);
        }
        self.observe(path);
    }

    /// Fails the unit unless all of a file or a directory can be read, whatever git ignores.
    fn require_whole(&mut self, path: &ProjectPath, files: &[ProjectPath]) {
        self.entries(path);
        files.iter().for_each(|file| self.require(file));
        let passed_over = Vec::from_iter(
            self.passed_over
                .iter()
                .filter(|dir| dir.under(path).is_some())
                .cloned(),
        );
        for dir in passed_over {
            self.entries(&dir);
        }
    }

    fn files_under(&mut self, top: &ProjectPath) -> Vec<ProjectPath> {
        let mut files = Vec::new();
        self.add_files_under(top, top, &mut Vec::new(), &mut files);
        files
    }

    /// `above` holds the real paths of the directories that led here, which ends a loop of
    /// symlinks.
    fn add_files_under(
        &mut self,
        top: &ProjectPath,
        dir: &ProjectPath,
        above: &mut Vec<ProjectPath>,
        files: &mut Vec<ProjectPath>,
    ) {
        let real = self.view.resolve(dir);
        if above.contains(&real) {
            return;
        }
        if self.view.list(dir).is_err() && self.may_lack(top, dir) {
            self.passed_over.insert(dir.clone());
            return;
        }
        above.push(real);
        for entry in self.entries(dir).iter() {
            let mut path = dir.join(&entry.name);
            if entry.kind == Kind::Dir {
                // A walk from above comes back into the project.
                path = in_repository(self.view, &path);
            }
            match entry.kind {
                _ if is_engines_own(&entry.name) => {}
                Kind::Dir | Kind::Unreadable => self.add_files_under(top, &path, above, files),
                Kind::File if !self.is_written(&path) => files.push(path),
                _ => {}
            }
        }
        above.pop();
    }

    /// Counts the files in and under a module's directory that nothing is known to read.
    pub fn beside(&mut self, module: &ProjectPath) -> Result<()> {
        let entries = self.entries(module);
        // Finding git's rules costs more than all the rest, and most directories hold only
        // configuration.
        if entries
            .iter()
            .any(|entry| !self.is_passed_over(module, entry))
        {
            let skips_ignored = !self.view.unit.layout.counts_ignored_files;
            let ignores = skips_ignored.then(|| Ignores::above(&self.view.mounts, module));
            self.unread(module, ignores.transpose()?.as_ref(), &mut Vec::new())?;
        }
        Ok(())
    }

    fn is_passed_over(&self, dir: &ProjectPath, entry: &Entry) -> bool {
        let name = entry.name.as_str();
        let target = self
            .view
            .loaded
            .project
            .rendering(name)
            .map_or(name, |(target, _)| target);
        let path = dir.join(name);
        is_debris(name)
            || is_engine_file(target)
            || is_test_or_prose(name)
            || matches!(name, LOCK_FILE | ".gitignore" | BUILDFILE | "Buildfile.hcl")
            || entry.kind == Kind::Dir && matches!(name, "test" | "tests")
            || target != name && self.view.laid.contains_key(&dir.join(target))
            || self.may_be_product(&path)
            || self.view.mounts.places(&path).any(|path| {
                self.accounted.contains(&path) || self.view.loaded.generated.maker(&path).is_some()
            })
    }

    fn unread(
        &mut self,
        dir: &ProjectPath,
        ignores: Option<&Ignores>,
        above: &mut Vec<ProjectPath>,
    ) -> Result<()> {
        let view = self.view;
        let real = view.resolve(dir);
        if above.contains(&real) {
            return Ok(());
        }
        above.push(real);
        let ignores = ignores.map(|it| it.inside(&view.mounts, dir)).transpose()?;
        let is_configuration = |entry: &Entry| {
            let marker = view.unit.layout.unit_marker;
            let is_of_unit = marker.is_some_and(|start| entry.name.starts_with(start));
            is_of_unit || is_config_file(&entry.name, Flavor::Tofu)
        };
        for entry in self.entries(dir).iter() {
            let path = dir.join(&entry.name);
            let ignored = || {
                !view.laid.contains_key(&path)
                    && ignores
                        .as_ref()
                        .is_some_and(|it| it.covers(view, &path, entry.kind == Kind::Dir))
            };
            if self.is_passed_over(dir, entry) || ignored() {
                continue;
            }
            match entry.kind {
                Kind::Dir if view.list(&path)?.iter().any(is_configuration) => {}
                Kind::Dir => self.unread(&path, ignores.as_ref(), above)?,
                Kind::File | Kind::Absent | Kind::Unreadable => self.file(&path),
                Kind::Other => {}
            }
        }
        above.pop();
        Ok(())
    }
}
