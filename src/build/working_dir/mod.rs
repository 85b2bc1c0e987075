//! The directory in which a unit's engine runs, and the calls that are made there.
//!
//! Under `.tfgraph/units/UNIT/` lie its logs and, for each state address, `data` (a plain unit's
//! data directory), `mirror`, and `preview` (a mirror whose state is a stand-in).

mod calls;
mod command_hooks;
mod contents;
mod mirror;
mod prepare;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::contents::Contents;
use super::binding::Analysis;
use super::context::{PrivateFile, UnitContext, UnitLock};
use super::credentials::{Variables, lookup};
use super::key::init_spec;
use super::states;
use super::stop::Stop;
use crate::analysis::{Content, Detail, Summary};
use crate::base::{Context, Diagnostic, Result};
use crate::engine::{Engine, InitSpec};
use crate::files::{Digest, make_dir, remove_all, write_atomic};
use crate::lang::{Flavor, LOCK_FILE, Value};

pub use calls::format_in_place;
pub use mirror::Mirror;
pub use prepare::{Prepared, prepare};

/// The state that the engine finds in a working directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StateSource {
    Real,
    /// A local one: as a `moved` block will leave the real one, or else empty, for a workspace that
    /// planning in would create.
    StandIn,
    /// That of the backend's default workspace, for a command about workspaces.
    DefaultWorkspace,
}

pub struct WorkingDir<'a> {
    unit: &'a UnitContext<'a>,
    lock: &'a UnitLock,
    engine: Arc<Engine>,
    detail: Arc<Detail>,
    pub dir: PathBuf,
    data_dir: PathBuf,
    pub mirror: Option<Mirror>,
    env: Variables,
    workspace: String,
    init_spec: InitSpec,
    /// Holds the values that the engine would not find by itself.
    var_file: Option<PrivateFile>,
    backend_file: Option<PrivateFile>,
    _stand_in: Option<PrivateFile>,
    /// The files that may hold the clear text of an encrypted one; `None` where none reaches it.
    clear_texts: Option<Vec<PathBuf>>,
}

/// Holds a unit's directories for its present state address.
fn address_dir(unit: &UnitContext, summary: &Summary) -> PathBuf {
    let address = Digest::of_value(&summary.state.located);
    unit.private_dir().join(address.short())
}

/// The mirror in which a unit is applied.
pub fn mirror_of(unit: &UnitContext, summary: &Summary) -> Mirror {
    Mirror::at(address_dir(unit, summary).join("mirror"))
}

/// Writes a unit's rendered files into its mirror; says where they are, and whether any changed.
pub fn write_mirror(
    unit: &UnitContext,
    _: &UnitLock,
    analysis: &Analysis,
) -> Result<(PathBuf, bool), Stop> {
    let mirror = mirror_of(unit, analysis.summary());
    let changed = Contents::of(unit, analysis, None, &[], None)?.write(unit, analysis, &mirror)?;
    Ok((mirror.path(&unit.spec.source, unit.run.root()), changed))
}

impl<'a> WorkingDir<'a> {
    pub fn open(
        unit: &'a UnitContext<'a>,
        lock: &'a UnitLock,
        engine: Arc<Engine>,
        analysis: &Analysis,
        source: StateSource,
    ) -> Result<WorkingDir<'a>, Stop> {
        let run = unit.run;
        let summary = analysis.summary();
        let detail = &analysis.detail;
        let base = address_dir(unit, summary);
        // A user's own command gets the real configuration: it may apply it.
        let rewritten = if run.options.mode.plans() {
            contents::rewritten_files(analysis)?
        } else {
            &[]
        };
        let stand_in = (source == StateSource::StandIn).then(|| base.join("preview/state"));
        let workspace = summary
            .state
            .workspace
            .clone()
            .filter(|_| source != StateSource::DefaultWorkspace);
        let workspace = workspace.unwrap_or_else(|| "default".into());

        let mut dir = unit.spec.source.absolute(run.root());
        let mut data_dir = base.join("data");
        let mut mirror = None;
        let mut backend_settings = detail.storage.extra.clone();
        if summary.mirrored || stand_in.is_some() || !rewritten.is_empty() {
            contents::check_mirror_fits(analysis, stand_in.is_some())?;
            let mirror_dir = base.join(if stand_in.is_some() {
                "preview"
            } else {
                "mirror"
            });
            let made = mirror.insert(Mirror::at(mirror_dir.clone()));
            dir = made.path(&unit.spec.source, run.root());
            // A downloaded module's `path.module` lies in the data directory, and must be as by hand.
            let downloads = summary.install.calls.iter().any(|call| call.is_remote());
            data_dir = if downloads {
                dir.join(".terraform")
            } else {
                mirror_dir.join("data")
            };
            let contents = Contents::of(
                unit,
                analysis,
                Some(&engine),
                rewritten,
                stand_in.as_deref(),
            )?;
            contents.write(unit, analysis, made)?;
            make_dir(&dir).context(|| format!("cannot create {}", dir.display()))?;
            backend_settings = contents.backend_settings;
        }
        if workspace != "default" && (stand_in.is_some() || detail.storage.is_local()) {
            // The local backend knows a workspace by its directory.
            let workspaces = contents::local_paths(unit, detail, stand_in.as_deref()).workspace_dir;
            make_dir(&workspaces.join(&workspace))
                .context(|| format!("cannot create the workspace in {}", workspaces.display()))?;
        }

        let stand_in_file = match &stand_in {
            Some(dir) => write_stand_in(unit, analysis, dir, &workspace)?,
            None => None,
        };

        let var_file = variables_json(detail.passed.iter());
        let var_file = var_file
            .map(|json| unit.write_private("inputs.tfvars.json", &json))
            .transpose()?;
        let settings = backend_settings
            .iter()
            .map(|(name, value)| format!("{name} = {}\n", value.to_hcl()));
        let settings = Some(settings.collect::<String>()).filter(|text| !text.is_empty());
        let backend_file = settings
            .map(|text| unit.write_private("settings.tfbackend", &text))
            .transpose()?;
        let mut env = detail.presets.clone();
        env.extend(run.environment(unit.spec, &unit.mask)?);
        env.extend(detail.cli_args.iter().cloned());
        // Terraform needs these in commands that take no variable file.
        for name in &summary.declared.constants {
            if let Some(value) = detail.passed.get(name).filter(|it| it.is_wholly_known()) {
                let text = value.to_text().unwrap_or_else(|| value.to_hcl());
                env.push((format!("TF_VAR_{name}"), text));
            }
        }
        if let Some(file) = &var_file {
            add_argument(&mut env, &["init"], "-var-file", file.path())?;
            if evaluates_early(&engine) {
                add_argument(
                    &mut env,
                    &["state_pull", "state_push", "show"],
                    "-var-file",
                    file.path(),
                )?;
            }
        }

        // A speculation calls modules of its own, and a file that tfgraph cannot read may hold any
        // backend.
        let added: Vec<_> = rewritten.iter().map(|(path, _)| path).collect();
        let never_the_same = summary.health.partial.then(std::time::SystemTime::now);
        let backend = (
            detail.storage.backend(),
            run.root().to_string_lossy(),
            added,
            never_the_same,
        );
        let init_spec = InitSpec {
            backend: run.hash().digest(&backend),
            backend_config: backend_file
                .iter()
                .map(|file| file.path().to_owned())
                .collect(),
            // Its hooks may write what `init` reads.
            force: detail
                .hooks
                .iter()
                .any(|hook| hook.commands.iter().any(|it| it == "init")),
            ..init_spec(unit, summary)
        };
        let is_near_encrypted = !run.graph.encrypted_files(unit.node, summary).is_empty();
        let clear_texts = is_near_encrypted.then(|| {
            let is_secret =
                |it: &Content| matches!(it, Content::Rendered(it) if it.value.sensitive);
            let rendered = detail.files.iter().filter(|(_, it)| is_secret(it));
            let written = rendered
                .map(|(path, _)| path)
                .chain(rewritten.iter().map(|it| &it.0));
            let in_mirror = written.filter_map(|it| Some(mirror.as_ref()?.path(it, run.root())));
            in_mirror.chain([unit.private_dir().join("logs")]).collect()
        });
        Ok(WorkingDir {
            clear_texts,
            unit,
            lock,
            engine,
            detail: detail.clone(),
            dir,
            data_dir,
            mirror,
            env,
            workspace,
            init_spec,
            var_file,
            backend_file,
            _stand_in: stand_in_file,
        })
    }

    /// Copies a mirror's new lock file into the unit's home; over an existing one only with
    /// `replace`.
    pub fn keep_lock_file(&self, replace: bool) -> Result<()> {
        let (Some(mirror), Ok(written)) = (&self.mirror, fs::read(self.dir.join(LOCK_FILE))) else {
            return Ok(());
        };
        let is_unwanted = !self.unit.spec.layout.returns_lock_file;
        if is_unwanted || self.unit.run.graph.loaded.past {
            return Ok(());
        }
        let root = self.unit.run.root();
        let in_mirror = self.unit.spec.source.join(LOCK_FILE);
        let at_home = self.unit.spec.home.join(LOCK_FILE);
        let provided = self.detail.files.get(&in_mirror);
        let is_overlaid = matches!(provided, Some(Content::Copy(from)) if *from != at_home);
        let target = at_home.absolute(root);
        let copy = || {
            mirror.adopt(&in_mirror, root)?;
            match fs::read(&target) {
                Ok(existing) if replace && existing != written => {
                    write_atomic(&fs::canonicalize(&target)?, &written, 0o644)
                }
                Err(_) if !is_overlaid && target.symlink_metadata().is_err() => {
                    write_atomic(&target, &written, 0o644)
                }
                _ => Ok(()),
            }
        };
        copy().context(|| format!("cannot write {at_home}"))
    }

    /// Tells of the files that an engine has left in a mirror, or changed there.
    pub fn note_products(&self) -> Result<()> {
        let Some(mirror) = &self.mirror else {
            return Ok(());
        };
        let run = self.unit.run;
        mirror
            .set_aside_edits(&self.detail.products, &run.graph.files)
            .context(|| {
                format!(
                    "cannot keep what the engine wrote in {}",
                    mirror.base().display()
                )
            })?;
        for path in mirror.products() {
            let shown = path.strip_prefix(run.root()).unwrap_or(&path);
            self.unit.note(format!("left {}", shown.display()));
        }
        Ok(())
    }
}

/// Gives the stand-in's directory the state that a move will leave, or none.
fn write_stand_in(
    unit: &UnitContext,
    analysis: &Analysis,
    dir: &Path,
    workspace: &str,
) -> Result<Option<PrivateFile>> {
    let file = match workspace {
        "default" => dir.join("terraform.tfstate"),
        name => dir
            .join("terraform.tfstate.d")
            .join(name)
            .join("terraform.tfstate"),
    };
    remove_all(&file).context(|| format!("cannot remove {}", file.display()))?;
    let Some((state, own)) = unit.stand_in().zip(analysis.bound.states.own.as_ref()) else {
        return Ok(None);
    };
    let kept = PrivateFile::at(file);
    states::write_copy(unit.run, own, kept.path(), state)?;
    Ok(Some(kept))
}

/// No plan file, no ephemeral value and no decrypted text outlasts the work on a unit.
impl Drop for WorkingDir<'_> {
    fn drop(&mut self) {
        self.engine_dir().discard_plan();
        for path in self.clear_texts.iter().flatten() {
            let _ = remove_all(path);
        }
        let Some(mirror) = self
            .mirror
            .as_ref()
            .filter(|_| !self.detail.ephemeral.is_empty())
        else {
            return;
        };
        for path in self
            .detail
            .files
            .keys()
            .filter(|path| path.name().contains(".tfvars"))
        {
            if !path.is_absolute() {
                let _ = fs::remove_file(mirror.path(path, self.unit.run.root()));
            }
        }
    }
}

/// OpenTofu from 1.8 on reads variables in the backend, in `encryption` and in module sources, so in
/// nearly every command.
fn evaluates_early(engine: &Engine) -> bool {
    let is_old = ["1.6.", "1.7."]
        .iter()
        .any(|old| engine.version.starts_with(old));
    engine.flavor == Flavor::Tofu && !is_old
}

/// A `.tfvars.json` file, in which any text stays text.
fn variables_json<'v>(values: impl Iterator<Item = (&'v String, &'v Value)>) -> Option<String> {
    let known = values.filter_map(|(name, value)| Some((name.clone(), value.to_json()?)));
    let known: serde_json::Map<_, _> = known.collect();
    (!known.is_empty()).then(|| serde_json::Value::Object(known).to_string())
}

/// Gives these commands `FLAG=FILE`, with no word of it on their command lines.
fn add_argument(env: &mut Variables, commands: &[&str], flag: &str, file: &Path) -> Result<()> {
    let argument = format!("{flag}={}", file.display());
    let quoted =
        shlex::try_quote(&argument).map_err(|_| Diagnostic::new("a path holds a NUL character"))?;
    for command in commands {
        let name = format!("TF_CLI_ARGS_{command}");
        let earlier = lookup(env, &name).unwrap_or_default();
        env.push((name, format!("{earlier} {quoted}")));
    }
    Ok(())
}
