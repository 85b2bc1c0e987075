//! Leave to write one thing into one state. Every engine call that can write a state takes a permit,
//! and checks that it is for that state and that write. This file does not know who deserves one.

use std::path::Path;
use std::sync::Arc;

use crate::base::{Diagnostic, Result};
use crate::files::{Digest, Lock, Workdir};

#[derive(Debug, PartialEq, Eq)]
pub enum StateWrite {
    /// The plan file with this digest is applied.
    Plan(Digest),
    /// The state with this digest is pushed, into a workspace that may be new.
    Push(Digest),
    NewWorkspace,
    /// The user's own command, word by word.
    Command(Vec<String>),
}

pub struct Permit {
    unit: String,
    /// The state's address.
    state: String,
    write: StateWrite,
    /// The guards judged under it, so it is held for as long as the permit is.
    _lock: Option<Arc<Lock>>,
}

impl Permit {
    /// Only the gate calls this, which `clippy.toml` holds.
    pub fn grant(unit: &str, state: String, write: StateWrite, lock: Arc<Lock>) -> Permit {
        tracing::debug!(unit, state, "permit granted");
        Permit {
            unit: unit.to_owned(),
            state,
            write,
            _lock: Some(lock),
        }
    }

    /// For a copy of a state in the work directory, where no unit's state lives.
    pub fn for_copy(workdir: &Workdir, file: &Path, state: String, bytes: &[u8]) -> Result<Permit> {
        if !file.starts_with(workdir.path()) {
            return Err(Diagnostic::new(format!(
                "{} is no place for a copy of a state",
                file.display()
            )));
        }
        Ok(Permit {
            unit: "a copy".into(),
            state,
            write: StateWrite::Push(Digest::of(bytes)),
            _lock: None,
        })
    }

    pub fn check(&self, state: &str, write: &StateWrite) -> Result<()> {
        let is_first_push =
            *write == StateWrite::NewWorkspace && matches!(self.write, StateWrite::Push(_));
        let unit = &self.unit;
        if self.state != state {
            let message = format!(
                "the guards judged {} for `{unit}`, and this would write {state}",
                self.state
            );
            return Err(Diagnostic::new(message).hint("run it again"));
        }
        if self.write != *write && !is_first_push {
            let message = format!("this is not the change that the guards judged for `{unit}`");
            return Err(
                Diagnostic::new(message).hint("no hook may replace the plan's file; run it again")
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::StateWrite::*;
    use super::*;

    #[test]
    fn a_permit_covers_one_write_to_one_state() {
        let [one, other] = [b"1", b"2"].map(|bytes| Digest::of(bytes));
        let command = |word: &str| Command(vec![word.into()]);
        for (granted, state, asked, is_covered) in [
            (Plan(one), "app", Plan(one), true),
            (Plan(one), "net", Plan(one), false),
            (Plan(one), "app", Plan(other), false),
            (Plan(one), "app", Push(one), false),
            (Plan(one), "app", NewWorkspace, false),
            (Push(one), "app", Push(other), false),
            (Push(one), "app", NewWorkspace, true),
            (NewWorkspace, "app", Push(one), false),
            (command("taint"), "app", command("taint"), true),
            (command("taint"), "app", command("destroy"), false),
        ] {
            let permit = Permit {
                unit: "app".into(),
                state: "app".into(),
                write: granted,
                _lock: None,
            };
            let result = permit.check(state, &asked);
            assert_eq!(
                result.is_ok(),
                is_covered,
                "{:?} for {asked:?} in {state}",
                permit.write
            );
        }
    }
}
