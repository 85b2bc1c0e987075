//! Runs git.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::Cancel;
use super::child::Rules;
use super::command::run_to_end;
use crate::base::{Context, Diagnostic, Result};
use crate::files::make_dir;

/// Where and how git runs.
pub struct Git<'a> {
    pub dir: &'a Path,
    pub env: &'a [(String, String)],
    /// A private directory for its output.
    pub scratch: &'a Path,
    pub cancel: &'a Cancel,
    pub timeout: Option<Duration>,
}

impl Git<'_> {
    /// What it prints.
    pub fn run(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.finish(Command::new("git"), args)
    }

    /// A child's own stdin is taken, so a shell gives it the input from a file.
    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let write = || {
            make_dir(self.scratch)?;
            let file = tempfile::NamedTempFile::new_in(self.scratch)?;
            std::fs::write(&file, input).map(|()| file)
        };
        let file = write().context(|| "cannot write git's input")?;
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"exec git "$@" < "$0""#])
            .arg(file.path());
        self.finish(command, args)
    }

    fn finish(&self, mut command: Command, args: &[&str]) -> Result<Vec<u8>> {
        command
            .args(args)
            .current_dir(self.dir)
            .envs(self.env.iter().cloned());
        command.env_remove("TFGRAPH_CACHE_KEY");
        let rules = Rules {
            cancel: self.cancel,
            lock: None,
            timeout: self.timeout,
            precious: false,
        };
        let ran = run_to_end(command, self.scratch, &rules).context(|| "cannot run `git`")?;
        if !ran.success {
            return Err(Diagnostic::new(format!("`git {}` failed", args[0])).detail(ran.stderr));
        }
        Ok(ran.stdout)
    }
}
