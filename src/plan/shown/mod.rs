//! What is kept and shown of a plan: its changes, outputs and effects, without its secrets.

pub mod effects;
pub mod hiding;
pub mod marked;
pub mod output_value;
pub mod plan;
pub mod shape;
