//! `make` for Terraform and OpenTofu repositories.

pub mod analysis;

pub mod base;

pub mod build;

pub mod check;

pub mod ci;

pub mod cli;

pub mod engine;

#[cfg(fuzzing)]
pub mod fuzzing;

pub mod graph;

pub mod inspect;

pub mod lang;

pub mod project;

pub mod report;

pub mod state;

pub mod store;

pub mod template;

pub mod watch;
