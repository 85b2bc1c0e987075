//! Finds out which of the stores that a backend names are missing, and creates them. It never
//! changes or deletes one that exists: only a server's plain "there is none" counts as missing.

mod answers;
mod azure;
mod gcs;
mod s3;
mod store;

use crate::base::Result;
use crate::cloud::Environment;
use crate::state::{Backend, BackendKind, understood_settings};

pub use store::{Presence, Store};

/// In the order in which they must be created. `None` for a backend that cannot be bootstrapped.
/// `location` is for a store whose backend names no region.
pub fn stores<'a>(
    backend: &'a Backend,
    env: &'a Environment,
    location: Option<&'a str>,
) -> Result<Option<Vec<Box<dyn Store + 'a>>>> {
    let settings = || understood_settings(backend, env);
    Ok(Some(match backend.kind {
        BackendKind::S3 => s3::stores(settings()?)?,
        BackendKind::Gcs => gcs::stores(settings()?, location)?,
        BackendKind::Azurerm => azure::stores(settings()?, location)?,
        _ => return Ok(None),
    }))
}
