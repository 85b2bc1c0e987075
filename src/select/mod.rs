//! Which nodes a command is about: its selectors, and what `--since` finds changed.

mod base;
mod earlier;
mod history;
mod notices;
mod removed;
mod request;
mod selection;
mod since;
mod transfers;

pub use base::{Base, FormerUnit};
pub use earlier::{head_commit, secret_places_of_ancestors, with_ancestors, with_passing_units};
pub use notices::BEHIND;
pub use request::Request;
pub use selection::{Selection, one_generator, one_unit, select, select_since};
pub use since::{Since, compare_with, inputs_digest};
pub use transfers::{OtherEnd, Transfers};
