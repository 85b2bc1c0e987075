//! What counts as a unit's input, from what the walk met.

mod configuration;
mod count;
mod data;
mod packages;
mod targets;

pub use count::{Collected, collect, generated_reads};
pub use packages::{Packages, check_offline, install};
