//! Waiting for a lock that another process may hold.

use super::cancel::Cancel;
use super::nesting::is_nested;
use crate::base::{Diagnostic, Result};
use crate::files::{Lock, Workdir};

/// A tfgraph that another one started never waits, since that one may be the holder.
pub fn wait_for_lock(
    workdir: &Workdir,
    name: &str,
    waiting: impl FnOnce(),
    cancel: &Cancel,
) -> Result<Lock> {
    let give_up = || is_nested() || cancel.is_requested();
    match workdir.lock(name, waiting, &give_up)? {
        Some(lock) => Ok(lock),
        None if cancel.is_requested() => Err(Diagnostic::new("interrupted")),
        None => Err(
            Diagnostic::new("this would wait for the tfgraph that started it").hint(
                "a hook, task or provisioner can run `output`, `vars`, `list`, `graph` and `check`",
            ),
        ),
    }
}
