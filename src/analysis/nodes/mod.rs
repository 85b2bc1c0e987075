//! Analyses one node: walks it, counts its inputs, judges its health and remembers the result.

mod health;
mod jobs;
mod recall;
mod unit;

pub use jobs::Job;
pub use unit::Examined;
