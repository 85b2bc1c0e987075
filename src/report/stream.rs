//! Stdout and stderr. A closed one is no reason to stop: an apply has to finish writing its state.

use std::io::{Write, stderr, stdout};

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::defuse::{defuse, defuse_json};

static IS_CUT_SHORT: AtomicBool = AtomicBool::new(false);

/// Results. Each call is one write, so that parallel output is never interleaved.
pub fn out(text: &str) {
    if try_out(text).is_err_and(|error| error.kind() != std::io::ErrorKind::BrokenPipe) {
        IS_CUT_SHORT.store(true, Relaxed);
    }
}

/// Whether a result is lost that someone still waits for, as on a full disk.
pub fn has_lost_output() -> bool {
    IS_CUT_SHORT.load(Relaxed)
        || stdout()
            .flush()
            .is_err_and(|error| error.kind() != std::io::ErrorKind::BrokenPipe)
}

pub fn try_out(text: &str) -> std::io::Result<()> {
    stdout().lock().write_all(text.as_bytes())
}

/// Progress, warnings and errors.
pub fn err(text: &str) {
    raw_err(&defuse(text));
}

pub(super) fn raw_err(text: &str) {
    stderr().lock().write_all(text.as_bytes()).ok();
}

pub fn print_json(document: &impl Serialize) {
    out(&defuse_json(
        serde_json::to_string_pretty(document).unwrap_or_default() + "\n",
    ));
}
