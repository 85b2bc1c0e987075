//! What tfgraph tells the programs that it starts, and what it keeps from them.
//!
//! A hook, task, provisioner or credentials command may start tfgraph again. That one must not wait
//! for a lock, which its ancestor may hold while waiting for it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;

use crate::base::{Diagnostic, Result};

const DEPTH: &str = "TFGRAPH_DEPTH";
const DEEPEST: usize = 3;
/// Whoever has the key can read every cached plan, and the URL may hold a password.
pub(super) const WITHHELD: [&str; 2] = ["TFGRAPH_CACHE_KEY", "TFGRAPH_CACHE_URL"];

fn depth() -> usize {
    let inherited = std::env::var(DEPTH).ok();
    inherited.and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Whether another tfgraph started this one, through any number of programs.
pub fn is_nested() -> bool {
    depth() > 0
}

/// Ends a command that starts itself again without end.
pub fn check_nesting() -> Result<()> {
    if depth() <= DEEPEST {
        return Ok(());
    }
    let error = Diagnostic::new(format!("tfgraph has started itself {DEEPEST} times over"));
    Err(error.hint("a hook, task, renderer or `credentials_command` runs a tfgraph that needs it"))
}

/// All the variables that a command will be started with.
pub fn environment_of(command: &Command) -> BTreeMap<OsString, OsString> {
    let mut env = BTreeMap::from_iter(
        std::env::vars_os().filter(|(name, _)| !WITHHELD.iter().any(|it| name == it)),
    );
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => env.insert(name.into(), value.into()),
            None => env.remove(name),
        };
    }
    env.insert(DEPTH.into(), (depth() + 1).to_string().into());
    env
}

pub(super) fn prepare_child(command: &mut Command) {
    command.env(DEPTH, (depth() + 1).to_string());
    for name in WITHHELD {
        // What a unit's own `environment` gives stays.
        if !command.get_envs().any(|(given, _)| given == name) {
            command.env_remove(name);
        }
    }
}
