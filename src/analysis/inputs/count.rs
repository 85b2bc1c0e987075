//! The one list of a unit's inputs. The key, `explain`, `--since`, the mirror and `watch` read it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::command::CommandParts;
use super::configuration::{add_configuration, add_lock_file};
use super::data::Collector;
use super::targets;
use crate::analysis::summary::{Content, Observed, Part, Parts};
use crate::analysis::unit::{States, View, Walk, is_engine_file};
use crate::base::{Place, ProjectPath, Result};
use crate::files::{Digest, Kind, Trace, Tree, is_glob, may_overlap};
use crate::lang::{LOCK_FILE, Module, Survey, Value, is_config_file};
use crate::project::HookPoint;
use crate::sources::InStore;
use crate::state::Located;

pub struct Collected {
    pub parts: Parts,
    pub files: BTreeMap<ProjectPath, Content>,
    pub observed: Observed,
    pub targets: BTreeMap<String, Value>,
    /// The outputs of tasks and templates that a pattern or a directory covers.
    pub generated: BTreeSet<ProjectPath>,
    pub configuration: Digest,
    /// The lock file's text.
    pub locked: String,
    /// The first read that nothing bounds.
    pub unbounded: Option<Place>,
    /// The first path that has no known ending and may climb.
    pub climbs: Option<Place>,
    /// A path was built from a secret.
    pub names_secret: bool,
    /// The globs in `files` that match nothing.
    pub idle_globs: Vec<ProjectPath>,
}

pub fn collect(
    walk: &Walk,
    survey: &Survey,
    modules: &[Arc<Module>],
    states: &States,
    mirrored: bool,
) -> Collected {
    let view = walk.view;
    let own_modules: Vec<_> = modules
        .iter()
        .filter(|it| !it.dir.is_fetched())
        .cloned()
        .collect();
    let mut data = data_files(walk, survey, &own_modules, states);
    let idle_globs = add_named_files(&mut data, walk);
    walk.errors.or_default(add_hooks(&mut data, view));
    let secrets = states.storage.backend().secrets();
    let configuration = add_configuration(view, &mut data, &own_modules, survey, &secrets);
    let hooks = view.late.hooks.iter().map(|hook| {
        (
            &hook.name,
            Vec::from_iter(hook.commands()),
            &hook.expression,
        )
    });
    let hooks = Vec::from_iter(hooks);
    let configuration = if hooks.is_empty() {
        configuration
    } else {
        Digest::of_value(&(configuration, hooks))
    };
    let locked = walk
        .errors
        .or_default(add_lock_file(view, &mut data, walk.flavor));

    data.unreadable
        .into_values()
        .for_each(|error| walk.errors.add(error));
    let mut parts = data.parts;
    walk.root.add_parts(&mut parts, view);
    let mut targets = targets::add_parts(&mut parts, view, survey, walk.is_partial(modules));
    if let Some(role) = &view.unit.settings.aws_role {
        const NAME: &str = "the AWS role";
        parts.insert(Part::Target(NAME.into()), Digest::of(role.arn.as_bytes()));
        targets.insert(NAME.into(), Value::string(role.arn.as_str()));
    }
    if !view.late.hooks.is_empty() {
        parts.insert(Part::Command, configuration);
    }
    add_arguments(&mut parts, walk);
    add_upstream(&mut parts, view);
    let hash = &view.loaded.analyzer.hash;
    if survey.uses_place.is_some() {
        // A mirror has another path than the stack's directory, and holds the unit's id.
        let place = (
            view.root().to_string_lossy(),
            mirrored.then_some(&view.unit.id),
        );
        parts.insert(Part::Place, hash.digest(&place));
    }
    if let Located::At(address) = &states.own.located {
        let workspace = states.own.workspace.as_deref().unwrap_or("default");
        parts.insert(Part::Address, hash.digest(&(address, workspace)));
    }
    Collected {
        parts,
        targets,
        configuration,
        locked,
        files: data.files,
        observed: data.observed,
        generated: data.generated,
        unbounded: data.unbounded,
        climbs: data.climbs,
        names_secret: data.names_secret,
        idle_globs,
    }
}

fn data_files<'a>(
    walk: &Walk<'a>,
    survey: &Survey,
    modules: &[Arc<Module>],
    states: &States,
) -> Collector<'a> {
    let (view, errors) = (walk.view, &walk.errors);
    let settings = &view.unit.settings;
    let mut data = Collector::new(view, survey);
    let excluded = data.exclude(&settings.generates);
    errors.or_default(excluded.map_err(|error| error.at(view.unit.place.clone())));
    data.accounted.extend(walk.sources.files.iter().cloned());
    data.accounted.extend(view.late.evaluated.iter().cloned());
    data.accounted.extend(states.storage.files.iter().cloned());
    data.accounted.extend(states.own.files.iter().cloned());
    if let Located::At(address) = &states.own.located
        && let Some(state) = address.local_path()
    {
        data.own_state = vec![state.clone(), ProjectPath::new(&format!("{state}.backup"))];
    }

    // A file that a secret path names goes first, so that no other read counts it by its name.
    let (secret, plain): (Vec<_>, Vec<_>) = survey.reads.iter().partition(|read| read.secret);
    for read in secret.into_iter().chain(plain) {
        errors.or_default(data.read(read));
    }

    // No glob of the project can name what a remote source reads.
    if let Some(mount) = view
        .unit
        .confining_mount()
        .filter(|_| !settings.files.is_empty())
    {
        errors.or_default(data.glob(&mount.at, "**"));
    }
    // A hook's words may name its script.
    for word in view.late.hooks.iter().flat_map(|hook| &hook.argv) {
        let path = ProjectPath::from_absolute(
            view.root(),
            &view.unit.source.absolute(view.root()).join(word),
        );
        if word.contains(['.', '/'])
            && !word.contains(char::is_whitespace)
            && !path.is_outside()
            && !view.reader.mask.finds(word)
            && view.kind(&path) == Kind::File
        {
            data.file(&path);
        }
    }
    for path in &view.late.marked {
        data.file(path);
    }
    for path in &walk.arguments.files {
        if view.kind(path).may_be_file() {
            data.file(path);
        }
    }
    for module in modules {
        errors.or_default(data.beside(&module.dir));
    }
    require_code(&mut data, walk, survey, modules);
    for path in view.laid.keys() {
        if !is_engine_file(path.name()) && path.name() != LOCK_FILE {
            data.file(path);
        }
    }
    for path in walk.sources.automatic.iter().chain(&states.own.files) {
        data.provide(path);
    }
    data
}

/// Counts the stack's `files`, and gives the globs that match nothing.
fn add_named_files(data: &mut Collector, walk: &Walk) -> Vec<ProjectPath> {
    let view = walk.view;
    let mut idle = Vec::new();
    for glob in &view.unit.settings.files {
        let matched = walk
            .errors
            .or_default(data.glob(&ProjectPath::root(), glob.as_str()));
        if data.mention(glob).is_empty()
            && matched.is_empty()
            && !view.loaded.generated.may_fill(glob)
        {
            idle.push(glob.clone());
        }
    }
    idle
}

/// A hook that runs before a plan may build what that reads, so its inputs are the unit's.
fn add_hooks(data: &mut Collector, view: &View) -> Result<()> {
    let (tree, loaded) = (view.reader.disk, view.loaded);
    for point in HookPoint::BEFORE_PLANS {
        for hook in loaded.project.hooks_at(view.unit, point, tree)? {
            view.reader.uses_project.set(true);
            let is_product = |path: &ProjectPath| data.is_written(path) || path.name() == LOCK_FILE;
            let CommandParts { parts, found } =
                CommandParts::of_hook(tree, &loaded.analyzer.hash, view.unit, &hook, &is_product)?;
            for (part, digest) in parts {
                let part = if part == Part::Command {
                    Part::Hook(hook.name.clone())
                } else {
                    part
                };
                data.parts.entry(part).or_insert(digest);
            }
            data.generated
                .extend(loaded.generated.read_by(&hook.inputs, &found, &[]));
        }
    }
    Ok(())
}

/// What does not parse is left to the engine, but not what cannot be read: a mirror would lack it.
fn require_code(data: &mut Collector, walk: &Walk, survey: &Survey, modules: &[Arc<Module>]) {
    for (_, real) in survey.calls.iter().filter_map(|call| call.local.as_ref()) {
        data.entries(real);
    }
    for module in modules.iter().filter(|module| !module.errors.is_empty()) {
        for entry in data.entries(&module.dir).iter() {
            if is_config_file(&entry.name, walk.flavor) {
                data.require(&module.dir.join(&entry.name));
            }
        }
    }
    if !walk.sources.unreadable.is_empty() {
        walk.sources
            .automatic
            .iter()
            .for_each(|path| data.require(path));
    }
}

fn add_arguments(parts: &mut Parts, walk: &Walk) {
    let hash = &walk.view.loaded.analyzer.hash;
    let arguments = &walk.arguments;
    let cli_args: Vec<_> = arguments
        .cli_args
        .iter()
        .filter(|(_, words)| !words.is_empty())
        .collect();
    if !arguments.plan_args.is_empty() || !cli_args.is_empty() {
        parts.insert(
            Part::Arguments,
            hash.digest(&(&arguments.plan_args, cli_args)),
        );
    }
    // Its words choose the account. What it prints is a credential.
    let command = &walk.view.unit.settings.credentials_command;
    if !command.is_empty() {
        parts.insert(Part::CredentialsCommand, hash.digest(command));
    }
}

fn add_upstream(parts: &mut Parts, view: &View) {
    for used in view.reader.uses.borrow().iter() {
        if let Some(answer) = used.answer {
            let upstream = &view.loaded.project.units[used.unit];
            parts.insert(
                Part::Upstream(used.wanted.describe(upstream.id.as_str())),
                answer,
            );
        }
    }
}

/// The outputs of tasks and templates that were read, or that would be if they existed.
pub fn generated_reads(
    view: &View,
    survey: &Survey,
    modules: &[Arc<Module>],
    trace: &Trace,
) -> BTreeSet<ProjectPath> {
    let generated = &view.loaded.generated;
    let mut found = view.reader.generated.take();
    if generated.is_empty() {
        return found;
    }
    found.extend(
        trace
            .paths()
            .filter(|path| generated.maker(path).is_some())
            .cloned(),
    );
    let mut dirs: Vec<ProjectPath> = modules.iter().map(|module| module.dir.clone()).collect();
    let disk = view.reader.disk.files();
    found.extend(generated.behind_links(
        disk,
        trace.paths().filter(|path| disk.kind(path) != Kind::Dir),
        dirs.iter(),
    ));
    let is_no_module = |dir: &&ProjectPath| !dirs.contains(dir);
    found.extend(generated.behind_links(
        disk,
        trace.listed().filter(is_no_module),
        std::iter::empty(),
    ));
    dirs.extend(view.unit.settings.layers.iter().map(ProjectPath::parent));
    // A module's directory may itself be yet to come.
    let called = survey.calls.iter().filter_map(|call| call.local.as_ref());
    dirs.extend(called.map(|(_, real)| real.clone()));
    for dir in dirs.iter().flat_map(|dir| view.mounts.places(dir)) {
        let may_match = |glob: &ProjectPath| {
            [".tf", ".tofu", ".tfvars", ".tf.json", ".tfvars.json"]
                .iter()
                .any(|end| may_overlap(glob, &dir.join(&format!("*{end}"))))
        };
        let is_loaded = |path: &&ProjectPath| match is_glob(path.as_str()) {
            true => may_match(path),
            false => path.parent() == dir && is_engine_file(path.name()),
        };
        found.extend(generated.under(&dir).filter(is_loaded).cloned());
    }
    found
}
