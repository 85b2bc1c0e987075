//! What tfgraph refuses to do to a state. Each guard is a pure function of facts that were read under
//! the unit's lock. Where a fact could not be found out, its guard refuses.

pub mod hints;
pub mod holding;
pub mod on_dependents;
pub mod on_moves;
pub mod on_plan;
pub mod on_protected;
pub mod on_removal;
pub mod on_state;
