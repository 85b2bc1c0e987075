//! The files as a unit's engine will see them: overlays laid in, and templates rendered when first
//! read.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use globset::GlobSet;

use super::mounts::Mounts;
use super::names::{is_engine_file, is_variable_file};
use super::reader::Reader;
use super::written::Copies;
use crate::analysis::loaded::LoadedProject;
use crate::analysis::summary::{Content, origin};
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::{Entry, Kind, Listing, Traced, Tree, glob, matcher};
use crate::lang::{Flavor, is_config_file};
use crate::project::{Late, UnitSpec, is_debris};
use crate::template::Rendered;

/// With a path on the disk.
#[derive(Clone)]
pub enum Source {
    Copy(ProjectPath),
    Template(ProjectPath),
    /// What the file at that path gives as text.
    Text(ProjectPath, Arc<Traced<Rendered>>),
}

impl Source {
    pub fn path(self) -> ProjectPath {
        let (Source::Copy(path) | Source::Template(path) | Source::Text(path, _)) = self;
        path
    }
}

type Render = Result<Arc<Traced<Rendered>>>;

pub struct View<'a> {
    pub loaded: &'a LoadedProject<'a>,
    pub unit: &'a UnitSpec,
    pub reader: &'a Reader<'a>,
    pub late: &'a Late,
    pub mounts: Mounts<'a>,
    /// What overlays and `templates` add to the stack's directory.
    pub laid: BTreeMap<ProjectPath, Source>,
    /// While set, templates of configuration are left out, so that the variables which they may
    /// read are found first.
    pub withhold: Cell<bool>,
    pub withheld: Cell<bool>,
    /// By target, with the source.
    renders: RefCell<BTreeMap<ProjectPath, (ProjectPath, Render)>>,
    clashes: RefCell<BTreeMap<ProjectPath, Diagnostic>>,
    copies: Copies<'a>,
}

impl<'a> View<'a> {
    pub fn new(
        loaded: &'a LoadedProject<'a>,
        unit: &'a UnitSpec,
        reader: &'a Reader<'a>,
        late: &'a Late,
    ) -> View<'a> {
        View {
            loaded,
            unit,
            reader,
            late,
            mounts: Mounts::new(reader.disk, unit, &loaded.generated),
            laid: BTreeMap::new(),
            withhold: Cell::new(false),
            withheld: Cell::new(false),
            renders: RefCell::default(),
            clashes: RefCell::default(),
            copies: Copies::of(reader.disk, unit),
        }
    }

    /// Lays in the overlays, of which a later one wins, and the stack's `templates`.
    pub fn lay(&mut self) -> Result<()> {
        let unit = self.unit;
        let at_block = |error: Diagnostic| error.at(unit.place.clone());
        if unit.lacks_its_source() {
            return self.lay_given_files();
        }
        if let Some(mount) = unit.mount().filter(|it| unit.home.under(&it.at).is_some()) {
            let error = Diagnostic::new(format!(
                "{} stands for its source, and cannot hold its home",
                mount.at
            ));
            return Err(at_block(error));
        }
        self.mounts.list(&unit.source).map_err(at_block)?;
        if unit.home != unit.source
            && !matches!(self.reader.disk.kind(&unit.home), Kind::Dir | Kind::Absent)
        {
            return Err(at_block(Diagnostic::new(format!(
                "the home {} is no directory",
                unit.home
            ))));
        }
        if self.mounts.kind(&unit.source) != Kind::Dir {
            let missing = Diagnostic::new(format!(
                "the stack's directory {} does not exist",
                unit.source
            ));
            return Err(at_block(missing).hint("`source` starts at the file that holds the block; one in a registry needs a `version`"));
        }
        let patterns = &unit.settings.templates;
        let globs: Vec<_> = patterns.iter().map(|glob| ProjectPath::new(glob)).collect();
        let templates = matcher(&globs).map_err(at_block)?;
        for overlay in &unit.settings.overlay {
            self.lay_overlay(overlay, &templates)?;
        }
        for pattern in patterns {
            self.lay_templates(pattern)?;
        }
        self.lay_given_files()
    }

    fn lay_overlay(&mut self, overlay: &ProjectPath, templates: &GlobSet) -> Result<()> {
        let disk = self.reader.disk;
        if !matches!(disk.kind(overlay), Kind::Dir | Kind::Unreadable) {
            let error = Diagnostic::new(format!("the overlay {overlay} is no directory"));
            return Err(error.at(self.unit.place.clone()));
        }
        for file in glob(disk, overlay, "**")? {
            if file.ends_with(".md") || file.split('/').any(is_debris) {
                continue;
            }
            let is_asked_for = |target: &str| {
                is_engine_file(ProjectPath::new(target).name()) || templates.is_match(&file)
            };
            let (name, source) = match self.loaded.project.rendering(&file) {
                Some((target, _)) if is_asked_for(target) => {
                    (target, Source::Template(overlay.join(&file)))
                }
                _ => (file.as_str(), Source::Copy(overlay.join(&file))),
            };
            // The stack's own file wins.
            let path = self.unit.source.join(name);
            if self.mounts.kind(&path) == Kind::Absent && self.template_for(&path).is_none() {
                self.laid.insert(path, source);
            }
        }
        Ok(())
    }

    fn lay_templates(&mut self, pattern: &str) -> Result<()> {
        let disk = &self.mounts;
        let dir = &self.unit.source;
        for file in glob(disk, dir, pattern)? {
            let source = dir.join(&file);
            let Some((target, _)) = self.loaded.project.rendering(&file) else {
                return Err(Diagnostic::new(format!(
                    "`templates` names {source}, which is no template"
                ))
                .at(self.unit.place.clone())
                .hint("a template's name ends in `.j2` or in a renderer's suffix"));
            };
            let target = dir.join(target);
            if disk.kind(&target) != Kind::Absent {
                return Err(clash(&target, &source));
            }
            self.laid
                .insert(target, Source::Template(disk.real(&source)));
        }
        Ok(())
    }

    fn target_of<'n>(&self, name: &'n str) -> Option<&'n str> {
        self.loaded
            .project
            .rendering(name)
            .map(|(target, _)| target)
            .filter(|target| is_engine_file(target))
    }

    fn template_for(&self, path: &ProjectPath) -> Option<ProjectPath> {
        let dir = Some(path)
            .filter(|path| is_engine_file(path.name()))?
            .parent();
        // Whoever loads the directory reports that it cannot be listed.
        let entries = self.mounts.list(&dir).ok()?;
        let found = entries.iter().find(|entry| {
            entry.name.starts_with(path.name()) && self.target_of(&entry.name) == Some(path.name())
        });
        Some(self.mounts.real(&dir.join(&found?.name)))
    }

    /// `None` for a file that is just itself.
    pub fn source(&self, path: &ProjectPath) -> Option<Source> {
        self.laid
            .get(path)
            .cloned()
            .or_else(|| self.template_for(path).map(Source::Template))
    }

    pub fn content(&self, path: &ProjectPath) -> Result<Content> {
        let source = match self.source(path) {
            None => {
                return Ok(Content::Copy(
                    self.copies.for_reader(self.mounts.real(path)),
                ));
            }
            Some(Source::Copy(source)) => return Ok(Content::Copy(source)),
            Some(Source::Text(_, text)) => return Ok(Content::Rendered(text)),
            Some(Source::Template(source)) => source,
        };
        if let Some((_, known)) = self.renders.borrow().get(path) {
            return known.clone().map(Content::Rendered);
        }
        let result = self.reader.render(&source, path);
        self.renders
            .borrow_mut()
            .insert(path.clone(), (source, result.clone()));
        result.map(Content::Rendered)
    }

    /// So that they are rendered again with more variables.
    pub fn forget_configuration(&self) {
        self.renders
            .borrow_mut()
            .retain(|target, _| is_variable_file(target.name()));
    }

    pub fn is_draft(&self, path: &ProjectPath) -> bool {
        matches!(self.renders.borrow().get(path), Some((_, Ok(rendered))) if rendered.value.waiting)
    }

    pub fn drafts(&self) -> Vec<Arc<Traced<Rendered>>> {
        let renders = self.renders.borrow();
        renders
            .values()
            .filter_map(|(_, result)| result.clone().ok())
            .filter(|it| it.value.waiting)
            .collect()
    }

    pub fn has_rendered_secret(&self) -> bool {
        self.renders
            .borrow()
            .values()
            .any(|(_, result)| result.as_ref().is_ok_and(|it| it.value.sensitive))
    }

    pub fn templates(&self) -> Vec<ProjectPath> {
        self.renders
            .borrow()
            .values()
            .map(|(source, _)| source.clone())
            .collect()
    }

    pub fn rendered_from(&self) -> BTreeSet<ProjectPath> {
        let renders = self.renders.borrow();
        let results = renders
            .values()
            .filter_map(|(_, result)| result.as_ref().ok());
        results
            .flat_map(|it| it.trace.files_read().cloned())
            .collect()
    }

    pub fn errors(&self) -> Vec<Diagnostic> {
        let renders = self.renders.borrow();
        let mut errors = Vec::new();
        for (_, result) in renders.values() {
            errors.extend(result.as_ref().err().cloned());
        }
        // Two files for one name matter only if that name was read.
        for (path, error) in self.clashes.borrow().iter() {
            if renders.contains_key(path) {
                errors.push(error.clone());
            }
        }
        errors
    }

    pub fn origin(&self, place: Place) -> Place {
        let content = match (
            self.renders.borrow().get(&place.file),
            self.laid.get(&place.file),
        ) {
            (Some((source, Ok(rendered))), _) if rendered.value.origin(1).is_none() => {
                return Place::line(source.clone(), 1);
            }
            (Some((_, Ok(rendered))), _) => Some(Content::Rendered(rendered.clone())),
            (_, Some(Source::Text(_, text))) => Some(Content::Rendered(text.clone())),
            (_, Some(Source::Copy(source))) => Some(Content::Copy(source.clone())),
            _ => Some(Content::Copy(self.mounts.real(&place.file))),
        };
        origin(content.as_ref(), place)
    }

    /// How a key names a file: as its user knows it, and the same for every version of a source.
    pub fn name_of(&self, path: &ProjectPath) -> ProjectPath {
        let real = match self.source(path) {
            Some(Source::Text(..)) => {
                return self
                    .unit
                    .home
                    .join(&path.relative_to(&self.unit.source, self.root()));
            }
            Some(source) => source.path(),
            None => self.mounts.real(path),
        };
        let mount = self
            .unit
            .remote
            .as_ref()
            .and_then(|remote| remote.mount.as_ref());
        let mounted = mount.and_then(|mount| Some(mount.at.join(real.under(&mount.real)?)));
        mounted.unwrap_or(real)
    }

    fn is_laid_dir(&self, path: &ProjectPath) -> bool {
        self.laid
            .keys()
            .any(|laid| laid.under(path).is_some_and(|rest| !rest.is_empty()))
    }
}

fn clash(target: &ProjectPath, source: &ProjectPath) -> Diagnostic {
    Diagnostic::new(format!("{source} renders to {target}, which exists too"))
        .hint("remove one of the two; tfgraph renders into `.tfgraph/`, never beside the template")
}

impl Tree for View<'_> {
    fn root(&self) -> &Path {
        self.reader.disk.root()
    }

    fn kind(&self, path: &ProjectPath) -> Kind {
        match self.mounts.kind(path) {
            Kind::Absent if self.source(path).is_some() => Kind::File,
            Kind::Absent if self.is_laid_dir(path) => Kind::Dir,
            kind => kind,
        }
    }

    fn read(&self, path: &ProjectPath) -> io::Result<Arc<[u8]>> {
        match self.content(path).map_err(io::Error::other)? {
            Content::Copy(source) => self.reader.disk.read(&source),
            Content::Rendered(rendered) => Ok(rendered.value.text.as_slice().into()),
        }
    }

    fn stream(&self, path: &ProjectPath, take: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        match self.content(path).map_err(io::Error::other)? {
            Content::Copy(source) => self.reader.disk.stream(&source, take)?,
            Content::Rendered(rendered) => take(&rendered.value.text),
        }
        Ok(())
    }

    fn list(&self, dir: &ProjectPath) -> Listing {
        let real = self.mounts.list(dir)?;
        let mut added: BTreeMap<&str, (Kind, bool)> = BTreeMap::new();
        for (entry, target) in real
            .iter()
            .filter_map(|entry| Some((entry, self.target_of(&entry.name)?)))
        {
            if added.insert(target, (Kind::File, true)).is_some()
                || real.iter().any(|other| other.name == target)
            {
                self.clashes.borrow_mut().insert(
                    dir.join(target),
                    clash(&dir.join(target), &dir.join(&entry.name)),
                );
            }
        }
        for (rest, source) in self
            .laid
            .iter()
            .filter_map(|(path, source)| Some((path.under(dir)?, source)))
        {
            match rest.split_once('/') {
                Some((child, _)) => added.insert(child, (Kind::Dir, false)),
                None => added.insert(rest, (Kind::File, matches!(source, Source::Template(_)))),
            };
        }
        added.retain(|name, (_, rendered)| {
            let withheld = self.withhold.get() && *rendered && is_config_file(name, Flavor::Tofu);
            self.withheld.set(self.withheld.get() || withheld);
            !withheld && !name.is_empty() && !real.iter().any(|entry| entry.name == *name)
        });
        if added.is_empty() {
            return Ok(real);
        }
        let added = added.into_iter().map(|(name, (kind, _))| Entry {
            name: name.into(),
            kind,
            symlink: false,
        });
        let mut entries: Vec<Entry> = real.iter().cloned().chain(added).collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries.into())
    }

    fn resolve(&self, path: &ProjectPath) -> ProjectPath {
        self.mounts.resolve(path)
    }

    fn getenv(&self, name: &str) -> Option<String> {
        self.reader.getenv(name)
    }
}
