//! Dependencies between numbered nodes, and running them in order. Nothing here knows of Terraform.

mod dag;
mod schedule;

pub use dag::Dag;
pub use schedule::schedule;
