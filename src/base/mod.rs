//! The words that every layer shares: project paths and diagnostics.

mod diagnostic;
mod environment;
mod once;
mod path;
mod query;
mod shell;

pub use diagnostic::{Context, Diagnostic, Place, Result};
pub use environment::inherited_variables;
pub use once::Once;
pub use path::{LONGEST_PATH, ProjectPath};
pub use query::percent_encoded;
pub use shell::shell_word;
