//! Gives a unit the values of other units, and analyses it with them.

pub mod analyzed;
pub mod binder;
pub mod evaluation;
pub mod known_outputs;
pub mod obstacle;
pub mod outputs;
pub mod provider_use;
pub mod reach;
pub mod resources;
pub mod state_refs;
pub mod upstreams;
