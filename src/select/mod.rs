//! Which nodes a command is about: its selectors, and what `--since` finds changed.

mod base;
mod history;
mod notices;
mod request;
mod selection;
mod since;

pub use base::{Base, FormerUnit};
pub use notices::BEHIND;
pub use request::Request;
pub use selection::{Selection, one_unit, select, select_since};
pub use since::{Since, compare_with, head_commit, inputs_digest};
