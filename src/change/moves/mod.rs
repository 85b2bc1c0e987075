//! `moved` blocks: what each has still to do, worked out in memory.

pub mod givers;
pub mod group;
pub mod instances;
pub mod simulation;
pub mod step;
