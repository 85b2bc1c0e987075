//! Reads the facts that the guards judge. It decides nothing.

pub mod inspector;
pub mod of_dependents;
pub mod of_missing;
pub mod of_plan;
pub mod of_protection;
pub mod of_removed;
pub mod of_state;
mod of_transfers;
