//! `make` for Terraform and OpenTofu repositories.

pub mod base;

pub mod engine;

pub mod graph;

pub mod lang;

pub mod project;

pub mod state;

pub mod store;

pub mod template;
