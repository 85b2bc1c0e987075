//! The part of a unit that must be known when the project loads: its source, its order and its settings.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use super::config::Config;
use super::dependency::Dependency;
use super::evaluation::{Evaluation, Shared};
use super::front_end::FrontEnd;
use super::origin::{Member, Origin};
use super::provide::Recipe;
use super::role::role;
use super::section::{Halt, Section, blocks_of};
use super::source::{self, Package, Source};
use super::{arguments, hooks, left_out, options};
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::{Kind, Tree};
use crate::lang::{Flavor, LOCK_FILE, Value};
use crate::project::buildfile::UnitMaker;
use crate::project::spec::{
    FileFilter, LateContext, Layout, Mount, Question, RemoteSource, Retry, Settings, Silent,
    UnitSpec, Unseen,
};
use crate::secrets::Secret;

/// Stands for `.terragrunt-cache` and the two digests under it.
const COPY: &str = ".terragrunt-copy/_/_";

static USUAL_ENGINE: LazyLock<&str> = LazyLock::new(|| {
    if which::which("tofu").is_ok() {
        "tofu"
    } else {
        "terraform"
    }
});

/// A unit as its own files have it.
pub struct Loaded {
    pub origin: Origin,
    pub included: Vec<ProjectPath>,
    /// It reads `values` that nothing gives it, so it is a template for stack files.
    pub lacks_values: bool,
    pub has_remote_state: bool,
    /// The one for which it was read, if its files ask.
    command: Option<String>,
    source: Option<Source>,
    filter: FileFilter,
    returns_lock_file: bool,
    settings: Settings,
    /// Each unit that it depends on, and where that is said.
    needs: Vec<(String, Place)>,
    excludes_dependencies: bool,
    answers: Vec<(Question, String)>,
    is_incomplete: bool,
    /// Why its source is not known, where a build will know it.
    unknown_source: Option<Diagnostic>,
    /// Directories that its `source` spells out, whichever of them it takes.
    pub named_sources: Vec<ProjectPath>,
    /// Configuration files that it takes as text.
    pub quoted: BTreeSet<ProjectPath>,
    /// The engine that wrote its lock file.
    locked_by: Option<Flavor>,
    fault: Option<Diagnostic>,
}

impl Loaded {
    /// The error that keeps its source from being known.
    pub fn hidden_source(&self) -> Option<&Diagnostic> {
        self.fault.as_ref().filter(|_| self.source.is_none())
    }

    pub fn broken(origin: Origin, error: Diagnostic) -> Loaded {
        Loaded {
            fault: Some(error),
            ..Loaded::empty(origin)
        }
    }

    fn empty(origin: Origin) -> Loaded {
        Loaded {
            origin,
            included: Vec::new(),
            lacks_values: false,
            has_remote_state: false,
            command: None,
            source: None,
            filter: FileFilter::default(),
            returns_lock_file: true,
            settings: Settings::default(),
            needs: Vec::new(),
            excludes_dependencies: false,
            answers: Vec::new(),
            is_incomplete: false,
            unknown_source: None,
            named_sources: Vec::new(),
            quoted: BTreeSet::new(),
            locked_by: None,
            fault: None,
        }
    }

    pub fn of(front: &FrontEnd, origin: Origin) -> Loaded {
        let mut loaded = Loaded::empty(origin.clone());
        let ((), read) = front.without_values(&origin, |shared| {
            let result = loaded.read(shared);
            loaded.settle(shared, result.map_err(Halt::Error));
            loaded.fault = shared.unreadable.get().cloned().or(loaded.fault.take());
            loaded.answers = shared.answers.take();
            loaded.quoted = shared.quoted.take();
            if shared.has_asked_for_command.get() {
                loaded.command = Some(shared.command.to_owned());
                loaded.protect_as_in_a_destroy(shared);
            }
            let lock_file = shared.context.tree.read(&origin.dir.join(LOCK_FILE));
            loaded.locked_by = lock_file.ok().and_then(|it| Flavor::of_lock_file(&it));
        });
        // A read gives its own edge, which counts only the outputs that are used.
        let is_sound = loaded.fault.is_none();
        let unread = loaded
            .needs
            .iter()
            .filter(|(id, _)| !is_sound || !read.contains(id));
        loaded.settings.after = unread.cloned().collect();
        loaded
    }

    /// An apply may destroy it too, as once it is removed.
    fn protect_as_in_a_destroy(&mut self, shared: &Shared) {
        let mut destroying = Shared::new(
            LateContext {
                host: &Silent,
                ..shared.context
            },
            shared.origin,
        );
        destroying.command = "destroy";
        let mut guarded = Loaded::empty(self.origin.clone());
        let evaluation = Evaluation::of_file(&destroying, &shared.unit_file(&self.origin.dir));
        if let Ok(config) = evaluation.and_then(|it| it.config())
            && guarded.read_guards(&destroying, &config).is_ok()
            && guarded.settings.protect
        {
            self.settings.protect = true;
            self.settings.protected_by = guarded.settings.protected_by;
        }
    }

    pub fn is_sound(&self) -> bool {
        self.fault.is_none()
    }

    pub fn make_manual(&mut self) {
        self.settings.manual = true;
    }

    /// Keeps the first error, and goes on: a broken unit keeps its order and its guards.
    fn settle(&mut self, shared: &Shared, result: Result<(), Halt>) {
        match result {
            Ok(()) => {}
            Err(Halt::Unknown(_)) if !shared.context.host.answers() => self.is_incomplete = true,
            Err(Halt::Unknown(error) | Halt::Error(error)) => {
                let mask = crate::secrets::Mask::default();
                mask.add_all(shared.secrets.borrow().iter());
                self.fault.get_or_insert(mask.diagnostic(error));
            }
        }
    }

    fn read(&mut self, shared: &Shared) -> Result<()> {
        let evaluation = Evaluation::of_file(shared, &shared.unit_file(&self.origin.dir))?;
        self.included = evaluation
            .includes
            .iter()
            .map(|it| it.frame.file.path.clone())
            .collect();
        let mut uses_values = false;
        evaluation.own.file.body.each_attribute(&mut |it| {
            uses_values |= it.expr.text().contains("values") && it.expr.roots().contains("values");
        });
        let config = evaluation.config();
        self.has_remote_state = config.as_ref().is_ok_and(|it| it.remote_state.is_some());
        self.lacks_values = uses_values
            && self.origin.copies.is_empty()
            && evaluation.values.is_none()
            && config.is_err();
        for section in evaluation.dependency_blocks()?.iter() {
            let place = section.place_of("config_path");
            let added =
                Dependency::read(&evaluation, section).map(|it| self.need(it.units, &place));
            self.settle(shared, added);
        }
        let orderings = match &config {
            Ok(config) => config.orderings.clone(),
            Err(_) => sound_orderings(&evaluation),
        };
        for section in &orderings {
            let added = self.read_ordering(&evaluation, section);
            self.settle(shared, added);
        }
        let config = config?;
        for step in [
            Loaded::read_guards,
            Loaded::read_source,
            Loaded::read_engine,
            Loaded::read_retries,
        ] {
            let result = step(self, shared, &config);
            self.settle(shared, result);
        }
        Ok(())
    }

    fn read_ordering(&mut self, evaluation: &Evaluation, section: &Section) -> Result<(), Halt> {
        let place = section.place_of("paths");
        for path in section.texts("paths")? {
            self.need(
                evaluation
                    .units_at(&path)
                    .map_err(|error| error.at(place.clone()))?,
                &place,
            );
        }
        Ok(())
    }

    fn need(&mut self, units: Vec<Member>, place: &Place) {
        self.needs.extend(
            units
                .into_iter()
                .map(|(_, dir)| (dir.to_string(), place.clone())),
        );
    }

    fn read_guards(&mut self, shared: &Shared, config: &Config) -> Result<(), Halt> {
        if config.attributes.is_on("prevent_destroy")? {
            self.settings.protect = true;
            self.settings.protected_by = Some("prevent_destroy");
        }
        self.settings.manual = left_out::is_left_out(shared)?;
        let Some(exclude) = &config.exclude else {
            return Ok(());
        };
        let actions = exclude.texts("actions")?;
        let covers = |command: &str| {
            actions
                .iter()
                .any(|it| it.starts_with("all") || it == command)
        };
        if !exclude.is_on("if")? {
            return Ok(());
        }
        let is_for_destroys =
            !covers("apply") || shared.command == "destroy" && shared.has_asked_for_command.get();
        if covers("destroy") && is_for_destroys {
            self.settings.protect = true;
            self.settings.protected_by = Some("exclude");
        }
        if !covers("apply") {
            return Ok(());
        }
        self.settings.manual = true;
        self.excludes_dependencies = exclude.is_on("exclude_dependencies")?;
        if exclude.is_on("no_run")? && shared.context.host.answers() {
            return Err(exclude
                .error("no_run", "its `exclude` block has `no_run`")
                .hint("leave this unit out")
                .into());
        }
        Ok(())
    }

    fn read_source(&mut self, shared: &Shared, config: &Config) -> Result<(), Halt> {
        let tree = shared.context.tree;
        self.named_sources = source::named_dirs(shared, config);
        let source = Source::read(shared, config);
        if let Err(Halt::Unknown(error)) = &source {
            self.unknown_source = Some(error.clone());
        }
        let source = source?;
        if let Some(dir) = source.local_dir() {
            tree.list(&dir)
                .map_err(|error| error.at(source.place.clone()))?;
        }
        let is_missing = source
            .local_dir()
            .is_some_and(|dir| tree.kind(&dir) != Kind::Dir);
        if is_missing || ProjectPath::new(&source.subdir).is_outside() {
            let dir = source
                .local_dir()
                .unwrap_or_else(|| ProjectPath::new(&source.subdir));
            return Err(Diagnostic::new(format!(
                "the source {dir} is no directory of its package"
            ))
            .at(source.place)
            .into());
        }
        let source = self.source.insert(source);
        if let Some(terraform) = &config.terraform {
            self.returns_lock_file = terraform.flag("copy_terraform_lock_file")? != Some(false);
            let filter = FileFilter::new(
                terraform.texts("include_in_copy")?,
                terraform.texts("exclude_from_copy")?,
            );
            self.filter = filter.map_err(|error| error.at(terraform.place.clone()))?;
        }
        arguments::add_to(&mut self.settings, shared, config, source)
    }

    fn read_engine(&mut self, shared: &Shared, config: &Config) -> Result<(), Halt> {
        let attributes = &config.attributes;
        let tree = shared.context.tree;
        let named = options::ENGINE
            .get(tree)
            .or(attributes.text("terraform_binary")?)
            .filter(|it| !it.is_empty());
        let located = |name: String| match name.contains('/') {
            true => shared.absolute(&shared.locate(&self.origin.dir, &name)),
            false => name,
        };
        self.settings.engine = named.map(located);
        let constraint = attributes
            .text("terraform_version_constraint")?
            .filter(|it| !it.is_empty());
        self.settings.engine_versions =
            constraint.map(|it| (it, attributes.place_of("terraform_version_constraint")));
        self.settings.aws_role = role(tree, attributes)?;
        Ok(())
    }

    fn read_retries(&mut self, _: &Shared, config: &Config) -> Result<(), Halt> {
        for section in config.all("retry") {
            let attempts = section.required_text("max_attempts")?.parse::<u32>();
            let attempts = attempts.map_err(|_| {
                section.error("max_attempts", "`max_attempts` must be a whole number")
            })?;
            let retry = self.settings.retry.get_or_insert(Retry {
                on: Vec::new(),
                attempts,
            });
            retry.attempts = retry.attempts.max(attempts);
            retry
                .on
                .extend(hooks::patterns(section, "retryable_errors")?);
        }
        Ok(())
    }

    /// Its local source, if that is not its own directory.
    pub fn other_source(&self) -> Option<ProjectPath> {
        let own = self.origin.real(&self.origin.dir);
        self.source.as_ref()?.local_dir().filter(|dir| *dir != own)
    }

    /// Unless that holds the unit itself, as the whole repository does.
    pub fn local_package(&self) -> Option<ProjectPath> {
        match &self.source.as_ref()?.package {
            Package::Local(package) if self.origin.dir.under(package).is_none() => {
                Some(package.clone())
            }
            _ => None,
        }
    }

    pub fn excluded_dependencies(&self) -> Vec<String> {
        let needs = self.needs.iter().filter(|_| self.excludes_dependencies);
        needs.map(|(id, _)| id.clone()).collect()
    }

    pub fn into_spec(self, front: &FrontEnd, maker: &UnitMaker) -> UnitSpec {
        let (origin, source) = (&self.origin, &self.source);
        let own_files = origin.real(&origin.dir);
        let at = origin.dir.join(COPY);
        let (package, subdir) = match source {
            Some(source) => (source.package.clone(), source.subdir.as_str()),
            None => (Package::Local(own_files.clone()), ""),
        };
        let place = Place::line(own_files.join("terragrunt.hcl"), 1);
        let state_dir = source.as_ref().map_or(&at, |it| &it.working_dir);
        let all_copies = source.as_ref().map_or(&at, |it| &it.download_dir);
        // Terragrunt runs the engine in a copy of the source, with the unit's files laid over it.
        let mut layout = Layout {
            source_at: Some(at.clone()),
            local_mount: None,
            is_confined: false,
            own_files: Some(own_files),
            filter: Some(self.filter),
            counts_ignored_files: true,
            reads_beside_code: true,
            unit_marker: Some("terragrunt."),
            inherits_lock_file: true,
            returns_lock_file: self.returns_lock_file,
            state_dir: Some(state_dir.clone()),
            earlier_states: Some(earlier_copies(&origin.dir, all_copies, state_dir)),
        };
        let mut unit = UnitSpec::new(origin.dir.to_string(), origin.dir.clone(), None);
        unit.source = at.join(subdir);
        match package {
            Package::Local(real) => {
                layout.local_mount = Some(Mount {
                    at,
                    real: front.tree.resolve(&real),
                })
            }
            Package::Remote { address, version } => {
                let place = source.as_ref().map_or(&place, |it| &it.place).clone();
                unit.remote = Some(RemoteSource {
                    address: Secret::new(address),
                    version,
                    place,
                    mount: None,
                });
            }
        }
        unit.layout = layout;
        unit.place = Some(place);
        unit.declaration = origin.declaration(front.tree);
        let patched_with = origin
            .autoinclude
            .as_ref()
            .map(|it| it.values.as_ref().map(Value::fingerprint));
        let values = (origin.values.as_ref().map(Value::fingerprint), patched_with);
        let digest = front.hash.digest(&(
            &origin.copies,
            origin.stacks.digest,
            values,
            (&self.command, front.host.command() == "destroy"),
            &self.answers,
            (front.host.answers(), front.host.tells_login()),
            self.is_incomplete,
        ));
        unit.late = Some(Arc::new(Recipe {
            origin: origin.clone(),
            asked: self
                .answers
                .into_iter()
                .map(|(question, _)| question)
                .collect(),
            is_incomplete: self.is_incomplete,
            depends_on_command: self.command.is_some(),
            digest,
        }));
        let mut unit = maker.settle(unit, None);
        unit.fault = self.fault.or(unit.fault);
        if unit.fault.is_none() && self.unknown_source.is_some() {
            unit.fault = self.unknown_source;
            unit.unseen = Some(Unseen::UnknownSource);
        }
        let usual_engine = self.locked_by.map_or(*USUAL_ENGINE, Flavor::program);
        add_own_settings(&mut unit, self.settings, usual_engine);
        unit
    }
}

/// The `dependencies` blocks that can be read although the rest of their files cannot.
fn sound_orderings(evaluation: &Evaluation) -> Vec<Section> {
    let mut sections = Vec::new();
    for include in evaluation.merged_frames() {
        let names = evaluation.names(include);
        for block in blocks_of(&names.frame.file.body, "dependencies", false) {
            sections.extend(Section::of_block(&block, &["paths"], &|it| names.value(it)));
        }
    }
    sections
}

/// Beside those that the Buildfile's `project` and `defaults` give every unit.
fn add_own_settings(unit: &mut UnitSpec, own: Settings, usual_engine: &str) {
    if !unit.is_given("layers") {
        unit.settings.layers.clear();
    }
    let settings = &mut unit.settings;
    settings.engine = own
        .engine
        .or(settings.engine.take())
        .or_else(|| Some(usual_engine.into()));
    settings.engine_versions = own.engine_versions;
    settings.aws_role = own.aws_role;
    settings.plan_for_hooks = own.plan_for_hooks;
    settings.reads_typed_outputs = true;
    settings.retry = own.retry.or(settings.retry.take());
    settings.protect |= own.protect;
    settings.protected_by = own.protected_by;
    settings.manual |= own.manual;
    settings.after.extend(own.after);
    settings.plan_args.extend(own.plan_args);
    settings.environment.extend(own.environment);
    settings.credentials.extend(own.credentials);
}

/// Another source, or another place of the checkout, gives a copy another name. In a directory that
/// units share, the first name below it is the unit's.
fn earlier_copies(
    home: &ProjectPath,
    all_copies: &ProjectPath,
    working_dir: &ProjectPath,
) -> (ProjectPath, String) {
    if all_copies.under(home).is_some() {
        return (all_copies.clone(), "*".into());
    }
    let below = working_dir.under(all_copies).unwrap_or_default();
    let own = below.split('/').next().unwrap_or_default();
    (all_copies.clone(), own.into())
}
