//! Tests against the real engines and real servers. `scripts/setup` installs what they need.

#[macro_use]
pub mod support;

mod dirty;
mod library;
