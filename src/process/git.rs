//! Runs git.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::Cancel;
use super::child::Rules;
use super::command::run_with_input;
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
        self.finish(args, Stdio::null())
    }

    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let write = || {
            make_dir(self.scratch)?;
            let mut file = tempfile::tempfile_in(self.scratch)?;
            file.write_all(input)?;
            file.rewind().map(|()| file)
        };
        let file = write().context(|| "cannot write git's input")?;
        self.finish(args, file.into())
    }

    fn finish(&self, args: &[&str], stdin: Stdio) -> Result<Vec<u8>> {
        let mut command = Command::new("git");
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
        let ran =
            run_with_input(command, stdin, self.scratch, &rules).context(|| "cannot run `git`")?;
        if !ran.success {
            return Err(Diagnostic::new(format!("`git {}` failed", args[0])).detail(ran.stderr));
        }
        Ok(ran.stdout)
    }
}
