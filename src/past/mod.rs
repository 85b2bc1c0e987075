//! What was true of each unit before this run: where its state lay, whom it read, and where its
//! secrets went. It gives addresses; what is at them is always looked up.
//!
//! None of it is derived. So `clean` keeps it, it is synced to the disk, and damage to it is reported.

mod entries;
mod first_format;
mod former;
mod journal;
mod learning;
mod notes;
mod record;
mod rescued;
mod slug;

pub use entries::PendingHooks;
pub use former::{MissingUnit, Past};
pub use notes::SharedNotes;
pub use record::{RECORD_FILES, Record};
pub use rescued::{ERRORED, Rescuer, advice_on_rescued, find_rescued};
pub use slug::slug;
