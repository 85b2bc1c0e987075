//! Finds the files of each remote source, in the store or where `--source-map` says, and mounts them.

use std::collections::HashMap;

use super::options::{Options, SourceMap};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Files, Kind, Tree};
use crate::project::{Chooser, Mount, Project, UnitSpec, Unseen};
use crate::sources::ModuleSource;

/// Why each package could not be fetched.
pub type Failures = HashMap<Digest, Diagnostic>;

pub fn source_of(project: &Project, chooser: &Chooser, unit: &UnitSpec) -> Option<ModuleSource> {
    let remote = unit.remote.as_ref()?;
    let flavor = chooser.choose(project, unit).likely_flavor();
    let version = remote.version.as_deref();
    Some(ModuleSource::new(remote.address.expose(), version, flavor))
}

/// The directory that stands for a package, which then needs no fetch.
pub fn in_place(source: &ModuleSource, options: &Options, files: &Files) -> Option<ProjectPath> {
    let mapped = options
        .source_map
        .iter()
        .rfind(|it| source.is_at(&it.address));
    let dir = match mapped {
        Some(mapped) => mapped.dir.clone(),
        None => ProjectPath::from_absolute(files.root(), &source.local_path()?),
    };
    (files.kind(&dir) == Kind::Dir).then(|| files.resolve(&dir))
}

/// A unit whose source is not at hand gets a fault.
pub fn mount_all(
    project: &mut Project,
    chooser: &Chooser,
    options: &Options,
    files: &Files,
    failures: &Failures,
) {
    let sources = project
        .specs()
        .map(|unit| source_of(project, chooser, unit));
    let sources = Vec::from_iter(sources);
    let mut found: HashMap<ModuleSource, _> = HashMap::new();
    for (unit, source) in project.specs_mut().zip(sources) {
        let (Some(source), Some(remote)) = (source, &mut unit.remote) else {
            continue;
        };
        let mounted = found
            .entry(source)
            .or_insert_with_key(|source| mount(source, options, files, failures));
        match mounted.clone() {
            Ok((mut mount, mut dir)) => {
                if let Some(top) = &unit.layout.source_at {
                    dir = top.join(dir.under(&mount.at).unwrap_or_default());
                    mount.at = top.clone();
                }
                remote.mount = Some(mount);
                unit.source = dir;
            }
            Err(_) if unit.fault.is_some() => {}
            Err(Unmounted { error, unseen }) => {
                unit.fault = Some(error.at(remote.place.clone()));
                unit.unseen = unseen;
            }
        }
    }
}

/// Why a source is not mounted.
#[derive(Clone)]
struct Unmounted {
    error: Diagnostic,
    /// Set where that is no mistake in the project.
    unseen: Option<Unseen>,
}

impl From<Diagnostic> for Unmounted {
    fn from(error: Diagnostic) -> Unmounted {
        Unmounted {
            error,
            unseen: None,
        }
    }
}

/// Also gives the stack's directory in the mount.
fn mount(
    source: &ModuleSource,
    options: &Options,
    files: &Files,
    failures: &Failures,
) -> Result<(Mount, ProjectPath), Unmounted> {
    let public = source.public();
    let subdir = ProjectPath::new(source.subdir());
    if subdir.is_outside() {
        return Err(Diagnostic::new(format!(
            "the directory of {public} lies outside its package"
        ))
        .into());
    }
    let (real, inside) = match in_place(source, options, files) {
        Some(dir) => (dir, subdir),
        None => {
            if let Some(failure) = failures.get(&source.key()) {
                return Err(failure.clone().into());
            }
            let package = source
                .find(files)
                .ok_or_else(|| not_fetched(&public, options))?;
            (files.resolve(&package.top()), package.dir())
        }
    };
    let dir = real.join(inside.as_str());
    if files.kind(&dir) != Kind::Dir {
        return Err(
            Diagnostic::new(format!("{public} has no directory {inside}"))
                .hint("what follows `//` starts at the top of the repository or archive")
                .into(),
        );
    }
    let resolved = files.resolve(&dir);
    let inside = resolved.under(&real).ok_or_else(|| {
        Diagnostic::new(format!(
            "in {public}, {inside} is a symlink that leads out of the source"
        ))
    })?;
    let at = ProjectPath::new(Mount::PARENT).join(&source.name());
    let dir = at.join(inside);
    Ok((Mount { at, real }, dir))
}

fn not_fetched(public: &str, options: &Options) -> Unmounted {
    let hint = match options.offline {
        true => "`--offline` forbids a fetch; run `tfgraph check` once without it",
        false => "`tfgraph check` and `tfgraph build` fetch it",
    };
    Unmounted {
        error: Diagnostic::new(format!("its source {public} has not been fetched")).hint(hint),
        unseen: Some(Unseen::NotFetched),
    }
}

/// A mistyped `--source-map` must not pass for a trial of the local code.
pub fn check_source_map(
    project: &Project,
    chooser: &Chooser,
    maps: &[SourceMap],
    files: &Files,
) -> Result<()> {
    for SourceMap { address, dir } in maps {
        let mut sources = project
            .specs()
            .filter_map(|unit| source_of(project, chooser, unit));
        if !sources.any(|source| source.is_at(address)) {
            let public = ModuleSource::without_credentials(address);
            return Err(Diagnostic::new(format!(
                "`--source-map`: no stack has its source at {public}"
            ))
            .hint("give the address of the repository, without `//` and the directory after it"));
        }
        if files.kind(dir) != Kind::Dir {
            return Err(Diagnostic::new(format!(
                "`--source-map`: {dir} is no directory"
            )));
        }
    }
    Ok(())
}
