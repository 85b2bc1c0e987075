//! Looks at a unit's state and at the cache. It takes no lock and makes no plan.

pub mod decide;
pub mod key;
pub mod named_paths;
pub mod observed;
pub mod plans;
pub mod policies;
