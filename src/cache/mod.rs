//! Results by key, on this machine and in a shared store. Nothing here knows of Terraform.
//!
//! Every entry carries a version and a checksum. Anything damaged is a miss, and a write that fails
//! is ignored.

mod chunked;
mod entries;
mod kept;
mod local;
mod logins;
mod remote;
mod sealed;
mod shared;
mod usage;

#[cfg(test)]
mod tests;

pub use entries::{Cache, CacheMode, SharedConfig};
pub use kept::Kept;
pub use sealed::Unlock;
pub use usage::Usage;
