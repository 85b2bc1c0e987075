//! A directory that holds nothing but one state's backend and encryption, so that the engine can
//! reach that state with no provider, no module and no variable.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use serde_json::json;

use super::access::{Access, Variables};
use super::download::hint_at_bootstrap;
use super::kind::BackendKind;
use super::reference::StateRef;
use crate::base::{Context, Diagnostic, Result};
use crate::engine::{Engine, EngineDir, Failure, InitSpec, Permit};
use crate::files::{Digest, Lock, PrivateFile, Tree, make_dir};
use crate::lang::Value;
use crate::secrets::Mask;

const DEFAULT: &str = "default";

pub struct BackendDir<'a> {
    access: &'a Access<'a>,
    state: &'a StateRef,
    engine: Arc<Engine>,
    dir: PathBuf,
    env: Variables,
    mask: Mask,
    /// The one to select in this directory's backend.
    workspace: &'a str,
    configuration: Digest,
    /// Declared before the lock, so that they are removed while it is held.
    _files: Vec<PrivateFile>,
    lock: Lock,
}

impl<'a> BackendDir<'a> {
    pub fn open(access: &'a Access<'a>, state: &'a StateRef) -> Result<BackendDir<'a>> {
        if state.backend.kind == BackendKind::TfeOutputs {
            return Err(Diagnostic::new("only its provider can read it"));
        }
        let mask = Mask::default();
        let engine = access.owners.engine(state.unit)?;
        let env = access.variables(state, &mask)?;
        let name = Digest::of_value(&(&state.address, engine.flavor)).short();
        let dir = access.workdir.path().join("backends").join(&name);
        let lock = access
            .workdir
            .lock(&name, || (), &|| access.cancel.is_requested())?;
        let lock = lock.ok_or_else(|| Diagnostic::new("interrupted"))?;

        let (mut configuration, workspace) = backend_block(access, state);
        if engine.evaluates_early() {
            // It takes the settings for templates.
            configuration = configuration.replace("${", "$${").replace("%{", "%%{");
        }
        remove_code(&dir);
        let mut files = vec![PrivateFile::write(
            dir.join("backend.tf.json"),
            configuration.as_bytes(),
        )?];
        for (at, body) in state
            .encryption
            .iter()
            .enumerate()
            .filter(|_| state.is_encrypted)
        {
            // The engine merges them, in the order of their names.
            let encryption_file = match at {
                0 => dir.join("encryption.tf"),
                _ => dir.join(format!("encryption_{at:04}_override.tf")),
            };
            let body = with_programs_in(&access.owners.home(state.unit), body.expose());
            let text = format!("terraform {{\nencryption {{\n{body}}}\n}}\n");
            files.push(PrivateFile::write(encryption_file, text.as_bytes())?);
        }
        Ok(BackendDir {
            configuration: access.hash.digest(&configuration),
            access,
            state,
            engine,
            dir,
            env,
            mask,
            workspace,
            _files: files,
            lock,
        })
    }

    /// The state, decrypted. `None` if its workspace does not exist, which asking for it would
    /// change.
    pub fn pull(&self) -> Result<Option<Vec<u8>>> {
        if self.selects_workspace() && !self.has_workspace()? {
            return Ok(None);
        }
        self.init(self.workspace)?;
        self.call(self.workspace, |engine| engine.state_pull())
            .map(Some)
    }

    /// Writes a state, encrypted as its unit says, and creates its workspace if need be. The engine
    /// refuses one of another lineage, or with a serial that is not newer.
    pub fn push(&self, permit: Permit, state: &[u8]) -> Result<()> {
        self.create_workspace(&permit)?;
        if let Some(path) = self.state.address.local_path() {
            let dir = path.parent().absolute(self.access.files.root());
            make_dir(&dir).context(|| format!("cannot create {}", dir.display()))?;
        }
        self.init(self.workspace)?;
        self.call(self.workspace, |engine| engine.state_push(permit, state))
    }

    /// On s3 the first write of a state is all that makes a workspace.
    pub fn create_workspace(&self, permit: &Permit) -> Result<()> {
        if self.selects_workspace() && !self.has_workspace()? {
            self.call(DEFAULT, |engine| {
                engine.new_workspace(permit, self.workspace)
            })?;
        }
        Ok(())
    }

    fn selects_workspace(&self) -> bool {
        self.workspace != DEFAULT && self.state.is_in_remote_workspace()
    }

    /// `init` in a workspace that does not exist would create it, so this starts in the default
    /// one. A login may be unable to read that; `init` has then set up the backend all the same.
    fn has_workspace(&self) -> Result<bool> {
        let initialised = self.init(DEFAULT);
        let listed = self.call(DEFAULT, |engine| engine.list_workspaces());
        let listed = listed.map_err(|error| initialised.err().unwrap_or(error))?;
        let mut names = listed
            .lines()
            .map(|line| line.trim_start_matches('*').trim());
        Ok(names.any(|name| name == self.workspace))
    }

    fn init(&self, workspace: &str) -> Result<()> {
        let spec = InitSpec::of_backend(self.configuration);
        let installer = self.access.pool.installer;
        self.call(workspace, |engine| engine.init(&spec, installer).map(drop))
    }

    fn call<T>(
        &self,
        workspace: &str,
        call: impl FnOnce(&EngineDir) -> Result<T, Failure>,
    ) -> Result<T> {
        let arguments = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let is_arguments = |name: &String| name.starts_with("TF_CLI_ARGS");
        let mut env = self.env.clone();
        env.retain(|(name, _)| !is_arguments(name));
        let engine = EngineDir {
            engine: &self.engine,
            dir: self.dir.clone(),
            data_dir: self.dir.join(".terraform"),
            scratch: self.dir.join("logs"),
            env,
            unset: arguments.filter(is_arguments).collect(),
            workspace: workspace.into(),
            state: self.state.address.to_string(),
            lock: Some(&self.lock),
            cancel: self.access.cancel,
            timeout: self.access.pool.timeout,
            on_line: None,
        };
        let result = self.access.pool.in_slot(|| call(&engine));
        result.map_err(|mut failure| {
            let error = self.mask.diagnostic(failure.errors.swap_remove(0).at(None));
            hint_at_bootstrap(&self.state.backend, error)
        })
    }
}

/// What a killed run has left.
fn remove_code(dir: &Path) {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    for file in entries.map(|it| it.path()) {
        if file.extension().is_some_and(|it| it == "tf") {
            let _ = std::fs::remove_file(file);
        }
    }
}

/// An `external` key provider or method is started in the stack's directory, as by hand.
fn with_programs_in(home: &Path, encryption: &str) -> String {
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^\s*\w*command\s*=\s*\[").expect("valid"));
    let dir = home
        .ancestors()
        .find(|it| it.is_dir())
        .unwrap_or(home)
        .to_string_lossy();
    let words =
        ["sh", "-c", r#"cd "$0" && exec "$@""#, &dir].map(|word| Value::string(word).to_hcl());
    COMMAND
        .replace_all(encryption, |found: &Captures| {
            format!("{}{}, ", &found[0], words.join(", "))
        })
        .into_owned()
}

/// The configuration, and the workspace to select in it. A local or s3 state is named by its file
/// or object, which needs no right to list workspaces or to read the default one.
fn backend_block<'s>(access: &Access, state: &'s StateRef) -> (String, &'s str) {
    let mut workspace = state.workspace.as_deref().unwrap_or(DEFAULT);
    let stack_dir = access.owners.home(state.unit);
    let mut settings = state.backend.to_json(&stack_dir);
    if let Some(path) = state.address.local_path() {
        settings = json!({"path": path.absolute(access.files.root())});
        workspace = DEFAULT;
    } else if state.backend.kind == BackendKind::S3 {
        settings["key"] = state.address.object().into();
        workspace = DEFAULT;
    }
    let block = match &state.backend.kind {
        BackendKind::Cloud => json!({"cloud": settings}),
        kind => json!({"backend": {kind.as_str(): settings}}),
    };
    (json!({"terraform": block}).to_string(), workspace)
}
