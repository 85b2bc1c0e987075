//! What is unreadable or unknown never counts as empty or unchanged, and no decision rests on a
//! guess.

mod cache_key;
mod discovery;
mod engine_words;
mod inputs;
mod log;
mod optional_files;
mod read_only;
mod tunnels;

use std::fs::{self, Permissions};
use std::path::{Path, PathBuf};

use crate::support::*;

const TFGRAPH: &str = env!("CARGO_BIN_EXE_tfgraph");
/// A file that cannot be read, or a directory that can be neither listed nor entered.
const CLOSED: u32 = 0o000;
/// A directory whose names can be listed, and whose entries cannot be opened.
const NAMES_ONLY: u32 = 0o444;

/// Runs a program to which file modes apply, also when root runs the tests.
#[track_caller]
fn start_as_user(p: &Project, program: &Path, args: &str) -> Finished {
    let mut command = if rustix::process::geteuid().is_root() {
        let rights = "-dac_override,-dac_read_search";
        let flags = format!("--bounding-set={rights} --inh-caps={rights}");
        let mut command = p.command(tool("setpriv"), &flags);
        command.arg(program).args(shlex::split(args).unwrap());
        command
    } else {
        p.command(program, args)
    };
    Running::start(&mut command).finish()
}

/// Runs tfgraph in that way, whatever its exit status.
#[track_caller]
fn as_user(p: &Project, args: &str) -> Finished {
    start_as_user(p, Path::new(TFGRAPH), args)
}

/// A path with another mode, until this is dropped.
struct Restricted {
    path: PathBuf,
    before: Permissions,
}

impl Restricted {
    fn new(p: &Project, name: &str, mode: u32) -> Restricted {
        let path = p.path(name);
        let before = path.metadata().unwrap().permissions();
        p.chmod(name, mode);
        Restricted { path, before }
    }
}

impl Drop for Restricted {
    fn drop(&mut self) {
        let _ = fs::set_permissions(&self.path, self.before.clone());
    }
}

/// Restricts a path, and has `grep` confirm that not all of it can be read.
#[track_caller]
fn unreadable(p: &Project, name: &str, mode: u32) -> Restricted {
    let restricted = Restricted::new(p, name, mode);
    start_as_user(p, &tool("grep"), &format!("-r . {name}"))
        .exited(2)
        .says("Permission denied");
    restricted
}
