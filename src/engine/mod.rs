//! Calls of an engine, and `init` as a build step. It does not decide what to run, or when.

mod call;
mod command_line;
mod commands;
mod dir;
mod failure;
mod find;
mod formatting;
mod hosting;
mod init;
mod installer;
mod lock_file;
mod modules;
mod packages;
mod permit;
mod phrases;
mod pins;
mod plan_document;
mod pool;
mod printed;
mod receipt;

pub use command_line::EngineCommand;
pub use dir::EngineDir;
pub use failure::Failure;
pub use find::{Engine, Engines};
pub use formatting::Formatted;
pub use hosting::Hosting;
pub use installer::{InitSpec, Installer, Resolved};
pub use modules::ModuleCall;
pub use permit::{Permit, StateWrite};
pub use phrases::{NeedOfValue, Symptom, warns_of_clear_text};
pub use plan_document::{
    Action, Difference, PlanDocument, PlanEntry, PlanJson, ResourceChange, ResourceMode,
    add_marked, any_true,
};
pub use pool::EnginePool;
pub use printed::PrintedPlan;
