//! Digests and caches. Nothing here knows of Terraform.

mod digest;
mod tree;

pub use digest::{Digest, HashKey, Key};
pub use tree::{Entry, Kind, Tree};
