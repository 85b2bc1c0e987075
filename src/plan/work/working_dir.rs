//! The directory in which a unit's engine runs: the stack's own, or a mirror.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::contents::{Contents, check_mirror_fits, local_paths, rewritten_files};
use super::delivery::Delivery;
use super::engine_variables::{engine_environment, variables_json};
use super::locked::Locked;
use super::mirror::{Inventory, Mirror};
use super::places::address_dir;
use super::test_values::reason_to_withhold_values;
use crate::analysis::{Content, Graph, Part};
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::engine::{Engine, EngineDir, EnginePool, InitSpec};
use crate::files::{PrivateFile, make_dir, remove_all, write_atomic};
use crate::lang::{LOCK_FILE, Value};
use crate::plan::look::observed::OwnState;
use crate::plan::look::plans::init_spec;
use crate::plan::narrator::Narrator;
use crate::plan::stop::Stop;
use crate::plan::unit::{Unit, UnitLock};
use crate::plan::values::analyzed::state_name;
use crate::plan::values::binder::Binder;
use crate::plan::values::evaluation::Evaluation;
use crate::project::Hook;
use crate::state::{States, Variables};

/// What the engine is to find in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setup {
    /// Upstream values that are only planned stand in for the applied ones.
    Plan,
    /// The real configuration, for a user's own command: that may apply it.
    Command,
    /// The same with its tests.
    Tests,
    /// The same in a mirror of their own, and without the backend.
    TestsApart,
    /// The same in the backend's default workspace, for a command about workspaces.
    Workspaces,
}

pub struct WorkingDir<'a> {
    pub unit: &'a Unit<'a>,
    pub graph: &'a Graph<'a>,
    pub pool: &'a EnginePool<'a>,
    pub narrator: &'a dyn Narrator,
    pub evaluation: Arc<Evaluation>,
    pub engine: Arc<Engine>,
    pub place: Site,
    pub env: Variables,
    pub init_spec: InitSpec,
    /// Holds the values that the engine would not find by itself.
    pub var_file: Option<PrivateFile>,
    pub backend_file: Option<PrivateFile>,
    /// The files that may hold the clear text of an encrypted one; `None` where none reaches it.
    pub clear_texts: Option<Vec<PathBuf>>,
    /// Why its providers must not be hosted.
    pub against_hosting: Option<&'static str>,
    state_name: String,
    /// Declared last, so that the files above are removed while it is held.
    lock: UnitLock,
}

/// An unknown that comes from no other unit is one of the evaluator's, and no apply would make it known.
fn refuse_own_unknowns(locked: &Locked) -> Result<()> {
    let detail = locked.detail();
    let Some((name, _)) = detail
        .passed
        .iter()
        .find(|(_, value)| !value.is_wholly_known())
    else {
        return Ok(());
    };
    if !locked.upstreams.unknowns(locked.summary()).is_empty() {
        return Ok(());
    }
    let place = locked.unit.spec.place.clone();
    Err(Diagnostic::new(format!("tfgraph cannot be sure of the value of the input `{name}`")).at(place).hint("work it out in the stack's own code; `base64gzip`, `timestamp`, `uuid` and YAML with tags have a value only in the engine"))
}

/// Where the engine runs, and on which state.
pub struct Site {
    pub dir: PathBuf,
    pub data_dir: PathBuf,
    pub mirror: Option<Mirror>,
    workspace: String,
    /// For `init -backend-config`.
    backend_settings: BTreeMap<String, Value>,
    _stand_in: Option<PrivateFile>,
}

impl Site {
    fn make(
        locked: &Locked,
        binder: &Binder,
        setup: Setup,
        rewritten: &[(ProjectPath, String)],
    ) -> Result<Site, Stop> {
        let unit = locked.unit;
        let root = binder.graph.root();
        let summary = locked.summary();
        let detail = locked.detail();
        let base = address_dir(unit, summary);
        // A local state stands in for one that a move has yet to write, and for one whose workspace
        // planning would create.
        let needs_stand_in = matches!(
            locked.state,
            OwnState::AfterMoves(_) | OwnState::WithoutWorkspace(_)
        );
        let stand_in =
            (needs_stand_in && setup != Setup::Workspaces).then(|| base.join("preview/state"));
        let workspace = match &summary.state.workspace {
            Some(name) if setup != Setup::Workspaces => name.clone(),
            _ => "default".into(),
        };
        let mut place = Site {
            dir: unit.spec.source.absolute(root),
            data_dir: base.join("data"),
            mirror: None,
            workspace,
            backend_settings: detail.storage.extra.clone(),
            _stand_in: None,
        };
        if summary.mirrored
            || setup == Setup::TestsApart
            || stand_in.is_some()
            || !rewritten.is_empty()
        {
            check_mirror_fits(locked, &locked.evaluation, stand_in.is_some())?;
            let mirror = Mirror::at(base.join(match setup {
                Setup::TestsApart => "tests",
                _ if stand_in.is_some() => "preview",
                _ => "mirror",
            }));
            if let Some(before) = mirror.undelivered() {
                Delivery {
                    unit,
                    graph: binder.graph,
                    products: &detail.products,
                }
                .deliver(&mirror, &before)?;
                binder.states.note_write();
            }
            place.dir = mirror.path(&unit.spec.source, root);
            // A downloaded module's `path.module` lies in the data directory, and must be as by hand.
            let downloads = summary.install.calls.iter().any(|call| call.is_remote());
            place.data_dir = if downloads {
                place.dir.join(".terraform")
            } else {
                mirror.home().join("data")
            };
            let mut contents = Contents::of(
                locked,
                &locked.evaluation,
                Some(&locked.engine),
                rewritten,
                stand_in.as_deref(),
            )?;
            if matches!(setup, Setup::Tests | Setup::TestsApart) {
                contents.add_tests(locked)?;
            }
            contents.write(locked, &locked.evaluation, &mirror, &binder.past.record)?;
            make_dir(&place.dir).context(|| format!("cannot create {}", place.dir.display()))?;
            place.backend_settings = contents.backend_settings;
            place.mirror = Some(mirror);
        }
        let has_local_state = stand_in.is_some() || detail.storage.is_local();
        if place.workspace != "default" && has_local_state && setup != Setup::TestsApart {
            // The local backend knows a workspace by its directory.
            let workspaces = local_paths(locked, detail, stand_in.as_deref()).workspace_dir;
            make_dir(&workspaces.join(&place.workspace))
                .context(|| format!("cannot create the workspace in {}", workspaces.display()))?;
        }
        if let Some(dir) = &stand_in {
            place._stand_in = write_stand_in(locked, &binder.states, dir, &place.workspace)?;
        }
        Ok(place)
    }
}

impl<'a> WorkingDir<'a> {
    pub fn open(
        locked: &Locked<'a>,
        binder: &'a Binder<'a>,
        narrator: &'a dyn Narrator,
        setup: Setup,
    ) -> Result<WorkingDir<'a>, Stop> {
        let graph = binder.graph;
        let pool = &*binder.launcher.pool;
        let unit = locked.unit;
        let summary = locked.summary();
        let detail = locked.detail();
        refuse_own_unknowns(locked)?;
        let rewritten = if setup == Setup::Plan {
            rewritten_files(locked, &locked.evaluation)?
        } else {
            &[]
        };
        let mut place = Site::make(locked, binder, setup, rewritten)?;

        let withheld = match setup {
            Setup::TestsApart => reason_to_withhold_values(locked)?,
            _ => None,
        };
        let has_values =
            !detail.passed.is_empty() || !detail.presets.is_empty() || place.workspace != "default";
        if let Some(reason) = withheld.filter(|_| has_values) {
            unit.note(format!(
                "its tests get no inputs, no layers and the default workspace, since {reason}"
            ));
            place.workspace = "default".into();
        }
        let is_typed = |name: &String| {
            detail
                .bindings
                .get(name)
                .is_some_and(|it| it.source == "-var")
        };
        let var_file = variables_json(
            detail
                .passed
                .iter()
                .filter(|(name, _)| withheld.is_none() || is_typed(name)),
        );
        let var_file = var_file
            .map(|json| unit.write_private("inputs.tfvars.json", &json))
            .transpose()?;
        let settings = place
            .backend_settings
            .iter()
            .map(|(name, value)| format!("{name} = {}\n", value.to_hcl()));
        let settings = Some(settings.collect::<String>()).filter(|text| !text.is_empty());
        let backend_file = settings
            .map(|text| unit.write_private("settings.tfbackend", &text))
            .transpose()?;

        // A speculation calls modules of its own, and a file that tfgraph cannot read may hold any
        // backend.
        let added: Vec<_> = rewritten.iter().map(|(path, _)| path).collect();
        let never_the_same = summary.health.partial.then(std::time::SystemTime::now);
        let backend = (
            detail.storage.backend(),
            graph.root().to_string_lossy(),
            &added,
            never_the_same,
        );
        let against_hosting = against_hosting(locked, setup);
        let init_spec = InitSpec {
            is_for_hosted_plan: against_hosting.is_none()
                && pool.schemas.is_some()
                && locked.evaluation.providers.code.is_some(),
            backend: graph.hash().digest(&backend),
            skips_backend: setup == Setup::TestsApart,
            backend_config: backend_file
                .iter()
                .map(|file| file.path().to_owned())
                .collect(),
            modules_beside_code: place.mirror.is_none()
                && summary.install.calls.iter().any(|call| call.is_remote()),
            // Its hooks may write what `init` reads, and its tests may call modules.
            force: matches!(setup, Setup::Tests | Setup::TestsApart)
                || detail
                    .hooks
                    .iter()
                    .flat_map(Hook::commands)
                    .any(|it| it == "init"),
            ..init_spec(summary, pool.upgrade)
        };

        let is_near_encrypted = !locked.evaluation.encrypted_files(locked).is_empty();
        let clear_texts = is_near_encrypted.then(|| {
            let is_secret =
                |it: &Content| matches!(it, Content::Rendered(it) if it.value.sensitive);
            let rendered = detail.files.iter().filter(|(_, it)| is_secret(it));
            let written = rendered.map(|(path, _)| path).chain(added);
            let in_mirror =
                written.filter_map(|it| Some(place.mirror.as_ref()?.path(it, graph.root())));
            in_mirror.chain([unit.private_dir().join("logs")]).collect()
        });
        Ok(WorkingDir {
            env: engine_environment(
                locked,
                &binder.launcher,
                var_file.as_ref().map(PrivateFile::path),
                withheld.is_none(),
            )?,
            unit,
            graph,
            pool,
            narrator,
            evaluation: locked.evaluation.clone(),
            engine: locked.engine.clone(),
            place,
            init_spec,
            var_file,
            backend_file,
            clear_texts,
            against_hosting,
            state_name: state_name(summary),
            lock: locked.lock.clone(),
        })
    }

    /// Notes, on the disk too, what a mirror holds before the engine may write in it.
    pub fn expect_writes(&self) -> Option<Inventory> {
        let mirror = self.place.mirror.as_ref()?;
        let before = mirror.inventory(&self.graph.files);
        // Without it, only a kill costs the delivery.
        let _ = mirror.expect_delivery(&before);
        Some(before)
    }

    pub fn deliver(&self, before: Option<Inventory>) -> Result<()> {
        let Some((mirror, before)) = self.place.mirror.as_ref().zip(before) else {
            return Ok(());
        };
        Delivery {
            unit: self.unit,
            graph: self.graph,
            products: &self.evaluation.detail.products,
        }
        .deliver(mirror, &before)
    }

    pub fn engine_dir(&self) -> EngineDir<'_> {
        EngineDir {
            engine: &self.engine,
            dir: self.place.dir.clone(),
            data_dir: self.place.data_dir.clone(),
            scratch: self.unit.private_dir().join("logs"),
            env: self.env.clone(),
            unset: Vec::new(),
            workspace: self.place.workspace.clone(),
            state: self.state_name.clone(),
            lock: Some(&self.lock.lock),
            cancel: &self.unit.cancel,
            timeout: self.pool.timeout,
            on_line: None,
        }
    }

    /// Copies a mirror's new lock file into the unit's home; over an existing one only with
    /// `replace`.
    pub fn keep_lock_file(&self, replace: bool) -> Result<()> {
        let (Some(mirror), Ok(written)) =
            (&self.place.mirror, fs::read(self.place.dir.join(LOCK_FILE)))
        else {
            return Ok(());
        };
        // Another commit's files have no home to return to.
        if !self.unit.spec.layout.returns_lock_file
            || self.graph.files.has_overlay()
            || self.init_spec.skips_backend
        {
            return Ok(());
        }
        let root = self.graph.root();
        let in_mirror = self.unit.spec.source.join(LOCK_FILE);
        let at_home = self.unit.spec.home.join(LOCK_FILE);
        let provided = self.evaluation.detail.files.get(&in_mirror);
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
}

fn against_hosting(locked: &Locked, setup: Setup) -> Option<&'static str> {
    if locked.writes || setup != Setup::Plan {
        Some("only previews are")
    } else if locked.runs_remotely() {
        Some("it runs remotely")
    } else {
        locked
            .summary()
            .inputs
            .parts
            .keys()
            .any(Part::is_provider_override)
            .then_some("`dev_overrides` replaces one")
    }
}

/// Gives the stand-in's directory the state that a move will leave, or none.
fn write_stand_in(
    locked: &Locked,
    states: &States,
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
    let Some((state, own)) = locked.state.after_moves().zip(locked.own_state()) else {
        return Ok(None);
    };
    let kept = PrivateFile::at(file);
    states.write_copy(own, kept.path(), state)?;
    Ok(Some(kept))
}

/// No plan file, no ephemeral value and no decrypted text outlasts the work on a unit.
impl Drop for WorkingDir<'_> {
    fn drop(&mut self) {
        self.engine_dir().discard_plan();
        for path in self.clear_texts.iter().flatten() {
            let _ = remove_all(path);
        }
        let detail = &self.evaluation.detail;
        if let Some(mirror) = &self.place.mirror
            && !detail.ephemeral.is_empty()
        {
            for path in detail
                .files
                .keys()
                .filter(|path| path.name().contains(".tfvars") && !path.is_absolute())
            {
                let _ = fs::remove_file(mirror.path(path, self.graph.root()));
            }
        }
    }
}
