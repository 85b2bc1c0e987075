//! A place that holds states or their locks, and whether it exists.

use crate::base::{Diagnostic, Result};

/// A bucket, a container, a storage account or a lock table.
pub trait Store {
    /// Equal for the same store, whoever names it.
    fn name(&self) -> String;

    fn look(&self) -> Result<Presence>;

    fn create(&self) -> Result<()>;
}

pub enum Presence {
    /// With what it will be like.
    Missing(String),
    Present,
    /// It exists, and keeps no earlier versions of a state.
    Unversioned,
}

pub fn needs_location() -> Diagnostic {
    Diagnostic::new("it is missing, and its backend does not say where it belongs")
        .hint("pass `--location`, such as `--location europe-west1` or `--location westeurope`")
}
