//! The front end for Terragrunt repositories: each directory with a `terragrunt.hcl` becomes a unit
//! spec. It follows Terragrunt 1.1, and never calls it.
//!
//! A unit's files are evaluated twice. When the project loads, other units' outputs are unknown, and
//! the result is the spec (`spec`). In each analysis they are evaluated with what is then known, for
//! the inputs, generated files and hooks (`provide`).

mod adoption;
mod arguments;
mod config;
mod copied_paths;
mod dependency;
mod evaluation;
mod front_end;
mod functions;
mod generate;
mod hooks;
mod left_out;
mod names;
mod options;
mod origin;
mod provide;
mod role;
mod section;
mod source;
mod spec;
mod stack;
mod stack_file;
mod tflint;
mod units;

pub use adoption::Adoption;
pub use config::reads_as_terragrunt;
pub use front_end::FrontEnd;
