//! All that writes a state. Each takes its permit from the gate.

pub mod apply;
pub mod command;
pub mod migrate;
pub mod moving;
