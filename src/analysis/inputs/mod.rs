//! What counts as a unit's input, from what the walk met.

mod command;
mod configuration;
mod count;
mod data;
mod packages;
mod targets;

pub use command::{CommandParts, command_parts};
pub use count::{Collected, collect, generated_reads};
pub use packages::{Packages, check_offline, install};
pub use targets::key_account;
