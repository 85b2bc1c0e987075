//! The addresses of remote modules and stacks, their fetching, and the stores that keep them.

mod address;
mod fetch;
mod package;
mod source_cache;

pub use address::{ModuleSource, floats};
pub use fetch::Fetcher;
pub use package::{InStore, Package, module_store};
pub use source_cache::is_intact;
