//! Calls of an engine, and `init` as a build step. It does not decide what to run, or when.

mod call;
mod commands;
mod dir;
mod failure;
mod find;
mod init;
mod installer;
mod lock_file;
mod modules;
mod packages;
mod printed;
mod receipt;

pub use dir::EngineDir;
pub use failure::Failure;
pub use find::{Engine, Engines};
pub use installer::{InitSpec, Installer, Resolved};
pub use modules::ModuleCall;
pub use printed::Planned;
