//! Which nodes a command is about: its selectors, and what `--since` finds changed.

mod history;
mod selection;
mod since;

pub use selection::{RemovedUnit, Request, Selection, as_removed, one_unit, select, select_since};
pub use since::{BEHIND, Since, head_commit, inputs_digest};
