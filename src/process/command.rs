//! Programs other than an engine: tasks, hooks, renderers, credential commands and git.

use std::path::Path;
use std::process::{Command, Stdio};

use super::Cancel;
use super::child::{self, Rules};
use super::output::{Capture, tail};
use crate::base::{Context, Diagnostic, Result};
use crate::files::Lock;

pub(super) const STDERR_TAIL: u64 = 16 << 10;

pub struct Ran {
    pub success: bool,
    /// Such as `exit status: 3`.
    pub status: String,
    pub stdout: Vec<u8>,
    /// Only its end.
    pub stderr: String,
}

impl Ran {
    /// Stdout, then stderr.
    pub fn printed(&self) -> String {
        format!("{}{}", String::from_utf8_lossy(&self.stdout), self.stderr)
    }
}

/// Runs `argv` without a shell. A program with a `/` in its name is relative to `dir`.
pub fn run_command(
    argv: &[String],
    dir: &Path,
    env: &[(String, String)],
    scratch: &Path,
    cancel: &Cancel,
) -> Result<Ran> {
    run_command_holding(None, argv, dir, env, scratch, cancel)
}

pub fn run_command_holding(
    lock: Option<&Lock>,
    argv: &[String],
    dir: &Path,
    env: &[(String, String)],
    scratch: &Path,
    cancel: &Cancel,
) -> Result<Ran> {
    let (program, args) = argv
        .split_first()
        .ok_or_else(|| Diagnostic::new("the command is empty"))?;
    let mut command = Command::new(if program.contains('/') {
        dir.join(program)
    } else {
        program.into()
    });
    command
        .args(args)
        .current_dir(dir)
        .env("PWD", dir)
        .envs(env.iter().cloned());
    run_to_end(
        command,
        scratch,
        &Rules {
            cancel,
            lock,
            timeout: None,
            precious: false,
        },
    )
    .context(|| format!("cannot run `{program}`"))
}

pub fn run_to_end(command: Command, scratch: &Path, rules: &Rules) -> std::io::Result<Ran> {
    run_with_input(command, rules.stdin()?, scratch, rules)
}

pub(super) fn run_with_input(
    command: Command,
    stdin: Stdio,
    scratch: &Path,
    rules: &Rules,
) -> std::io::Result<Ran> {
    if rules.cancel.is_requested() {
        return Err(std::io::Error::other("interrupted"));
    }
    let output = Capture::new(scratch, false)?;
    let ended = child::run_with_stdin(command, stdin, &output, rules, || ())?;
    // A program may answer an interrupt with half a result and status 0.
    let stopped = [
        (ended.interrupted, "interrupted"),
        (ended.timed_out, "timed out"),
    ]
    .into_iter()
    .find(|(is, _)| *is);
    Ok(Ran {
        success: ended.status.success() && stopped.is_none(),
        status: stopped.map_or_else(|| ended.status.to_string(), |(_, why)| why.to_owned()),
        stdout: output.result()?,
        stderr: tail(output.stderr()?, STDERR_TAIL)?,
    })
}

pub fn is_installed(program: &str, dir: &Path) -> bool {
    which::which_in(program, std::env::var_os("PATH"), dir).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_command_leaves_running_lives_on_and_is_not_waited_for() {
        let dir = tempfile::tempdir().unwrap();
        let script = "mkfifo gate; (timeout 20 cat gate >seen) &";
        let run = |script: &str| {
            let argv = ["sh", "-c", script].map(String::from);
            run_command(&argv, dir.path(), &[], dir.path(), &Cancel::default()).unwrap()
        };
        assert!(run(script).success);
        assert!(run("echo open | timeout 10 tee gate").success);
    }
}
