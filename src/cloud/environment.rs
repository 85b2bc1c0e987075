//! The variables and the directory with which an engine would log in.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::Doubt;
use crate::base::inherited_variables;
use crate::process::run_piped;

pub(super) type Variables = BTreeMap<String, String>;

/// What AWS's libraries give a `credential_process`.
const LONGEST_COMMAND: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Environment {
    inherited: Arc<Variables>,
    /// These win, and tell two units' environments apart.
    pub(super) own: Variables,
    /// Where relative paths start.
    dir: PathBuf,
    /// A file of the only certificates to trust.
    pub trusted: Option<PathBuf>,
}

impl Environment {
    /// This process's variables, with `own` laid over them.
    pub fn of_process(own: impl IntoIterator<Item = (String, String)>, dir: PathBuf) -> Self {
        static INHERITED: LazyLock<Arc<Variables>> =
            LazyLock::new(|| Arc::new(inherited_variables().collect()));
        Environment {
            inherited: INHERITED.clone(),
            own: own.into_iter().collect(),
            dir,
            trusted: None,
        }
    }

    pub fn exactly(own: Variables, dir: PathBuf) -> Environment {
        Environment {
            inherited: Arc::default(),
            own,
            dir,
            trusted: None,
        }
    }

    /// The same for requests to AWS.
    pub fn for_aws(&self) -> Environment {
        Environment {
            trusted: self.get("AWS_CA_BUNDLE").map(|file| self.path(&file)),
            ..self.clone()
        }
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<String> {
        let value = self.own.get(name).or_else(|| self.inherited.get(name))?;
        (!value.is_empty()).then(|| value.clone())
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (String, String)> {
        let variables = self.inherited.iter().chain(&self.own);
        variables.map(|(name, value)| (name.clone(), value.clone()))
    }

    /// A doubt if one of these is set.
    pub fn lacks(&self, names: &[&str]) -> Result<(), Doubt> {
        match names.iter().find(|name| self.get(name).is_some()) {
            Some(name) => Err(Doubt::unfollowed(name)),
            None => Ok(()),
        }
    }

    pub(super) fn path(&self, text: &str) -> PathBuf {
        match (text.strip_prefix("~/"), self.get("HOME")) {
            (Some(rest), Some(home)) => PathBuf::from(home).join(rest),
            _ => self.dir.join(text),
        }
    }

    /// The file that the setting `name` names.
    pub(super) fn read(&self, name: &str, path: &str) -> Result<String, Doubt> {
        std::fs::read_to_string(self.path(path))
            .map_err(|error| Doubt::new(format!("the file of `{name}` cannot be read: {error}")))
    }

    /// The text of a file, if `text` names one, and else `text` itself.
    pub fn file_or_text(&self, text: String) -> String {
        std::fs::read_to_string(self.path(&text)).unwrap_or(text)
    }

    /// What a credential helper prints, if it succeeds in time. Its messages may hold secrets, and
    /// are dropped.
    pub(super) fn ask(&self, program: &str, args: &[impl AsRef<str>]) -> Option<Vec<u8>> {
        let mut command = Command::new(program);
        command
            .args(args.iter().map(AsRef::as_ref))
            .env_clear()
            .envs(self.all())
            .current_dir(&self.dir);
        let output = run_piped(command, Some(LONGEST_COMMAND)).ok()?;
        output.status.success().then_some(output.stdout)
    }
}
