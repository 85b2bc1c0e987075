//! The words that every layer shares: project paths, diagnostics and secrets.

mod diagnostic;
mod path;
mod secret;

pub use diagnostic::{Context, Diagnostic, Place, Result, did_you_mean};
pub use path::ProjectPath;
pub use secret::{Mask, Secret};
