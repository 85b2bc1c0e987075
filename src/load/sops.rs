//! Runs the user's `sops`. The clear text comes through a pipe, and stays in memory.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crate::base::{Diagnostic, Once, ProjectPath, Result};
use crate::files::{Digest, Workdir, make_dir};
use crate::process::run_piped;
use crate::secrets::Secret;

pub struct Sops {
    root: PathBuf,
    scratch: PathBuf,
    /// By a file's extension, which tells its format, and its content.
    done: Once<(String, Digest), Result<Secret>>,
    has_run: AtomicBool,
}

impl Sops {
    pub fn new(workdir: &Workdir, root: &Path) -> Sops {
        Sops {
            root: root.to_owned(),
            scratch: workdir.path().join("scratch"),
            done: Once::default(),
            has_run: AtomicBool::new(false),
        }
    }

    /// Whether any value in this process may come from an encrypted file.
    pub fn has_run(&self) -> bool {
        self.has_run.load(SeqCst)
    }

    /// `bytes` are the file's.
    pub fn decrypt(&self, path: &ProjectPath, bytes: &[u8]) -> Result<Secret> {
        let extension = path.name().rsplit_once('.').map_or("", |(_, end)| end);
        let result = self
            .done
            .get((extension.to_owned(), Digest::of(bytes)), || {
                self.has_run.store(true, SeqCst);
                clear_text(self.run(extension, bytes))
            });
        result.map_err(|mut error| {
            error.message = format!("cannot decrypt {path}: {}", error.message);
            error
        })
    }

    /// It gets a copy, so that it reads the bytes that count even if the file is edited meanwhile.
    /// It keeps the terminal, on which it may ask for a passphrase.
    fn run(&self, extension: &str, bytes: &[u8]) -> io::Result<Output> {
        make_dir(&self.scratch)?;
        let mut copy = tempfile::Builder::new()
            .suffix(&format!(".{extension}"))
            .tempfile_in(&self.scratch)?;
        copy.write_all(bytes)?;
        let mut command = Command::new("sops");
        command
            .arg("--decrypt")
            .arg(copy.path())
            .current_dir(&self.root);
        run_piped(command, None)
    }
}

fn clear_text(ran: io::Result<Output>) -> Result<Secret> {
    /// The exit status with which `sops` says that it got no data key.
    const NO_KEY: i32 = 128;
    let output = ran.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            Diagnostic::new("`sops` is not installed").hint("install it, and put it on PATH")
        }
        _ => Diagnostic::new(format!("`sops` does not start: {error}")),
    })?;
    if output.status.success() {
        let text = String::from_utf8(output.stdout).map(Secret::new);
        return text.map_err(|_| Diagnostic::new("its content is no UTF-8 text"));
    }
    let error = match output.status.code() {
        Some(NO_KEY) => Diagnostic::new("`sops` has no key for it").hint(
            "`sops` runs with tfgraph's own environment: set SOPS_AGE_KEY_FILE there, or log in",
        ),
        _ => Diagnostic::new(format!("`sops` failed ({})", output.status)),
    };
    Err(error.detail(String::from_utf8_lossy(&output.stderr).trim()))
}
