//! A prepared directory, and all that an engine is started with there.

use std::path::PathBuf;
use std::time::Duration;

use super::Engine;
use crate::files::Lock;
use crate::process::Cancel;

#[derive(Clone)]
pub struct EngineDir<'a> {
    pub engine: &'a Engine,
    /// The working directory.
    pub dir: PathBuf,
    pub data_dir: PathBuf,
    /// A private directory for logs and the plan file.
    pub scratch: PathBuf,
    /// Set on top of our own environment, less `unset`.
    pub env: Vec<(String, String)>,
    pub unset: Vec<String>,
    pub workspace: String,
    /// The address of the state that the engine finds here, as a permit names it.
    pub state: String,
    /// The engine inherits it.
    pub lock: Option<&'a Lock>,
    pub cancel: &'a Cancel,
    /// For each call but `apply`.
    pub timeout: Option<Duration>,
    /// Follows what `apply` prints.
    pub on_line: Option<&'a (dyn Fn(&str) + Sync)>,
}

impl<'a> EngineDir<'a> {
    /// For a command that needs no `init` and no state.
    pub fn bare(
        engine: &'a Engine,
        dir: PathBuf,
        scratch: PathBuf,
        cancel: &'a Cancel,
    ) -> EngineDir<'a> {
        EngineDir {
            engine,
            dir,
            data_dir: scratch.with_file_name("data"),
            scratch,
            env: Vec::new(),
            unset: Vec::new(),
            workspace: String::new(),
            state: String::new(),
            lock: None,
            cancel,
            timeout: None,
            on_line: None,
        }
    }
    /// A hook may call the engine, which must find what `init` has set up.
    pub fn variables_for_hook(&self) -> Vec<(String, String)> {
        let mut variables = self.env.clone();
        variables.push(("TF_DATA_DIR".into(), self.data_dir.display().to_string()));
        variables.push(("TF_WORKSPACE".into(), self.workspace.clone()));
        variables
    }
}
