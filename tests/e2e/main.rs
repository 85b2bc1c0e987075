//! Tests against the real engines and real servers. `scripts/setup` installs what they need.

#[macro_use]
pub mod support;

mod applying;
mod backends;
mod dirty;
mod estates;
mod examples;
mod library;
mod project;
mod running;
mod speculation;
mod tasks;
mod templates;
