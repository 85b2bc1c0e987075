//! `make` for Terraform and OpenTofu repositories.
//!
//! This crate is the `tfgraph` program. Its one library API is [`inspect`], which evaluates a
//! unit's configuration.

#![cfg_attr(not(test), deny(clippy::disallowed_methods))]

pub mod inspect;

mod analysis;
mod base;
mod bootstrap;
mod cache;
mod change;
mod check;
mod ci;
mod cli;
mod cloud;
mod engine;
mod files;
mod graph;
mod host;
mod lang;
mod load;
mod past;
mod plan;
mod process;
mod project;
mod report;
mod run;
mod secrets;
mod select;
mod sources;
mod state;
mod template;
mod watch;

#[cfg(fuzzing)]
pub mod fuzzing;

pub use cli::main;

// These tests need the real engines and servers, and also the private modules.
#[cfg(test)]
#[macro_use]
#[path = "../tests/e2e/support/mod.rs"]
pub mod support;

#[cfg(test)]
#[path = "../tests/layers/mod.rs"]
mod layers;
