//! What it takes to reach a state, beside its address: an engine and a login.

use std::path::PathBuf;
use std::sync::Arc;

use super::kind::BackendKind;
use super::reference::StateRef;
use crate::base::Result;
use crate::cloud::Environment;
use crate::engine::{Engine, EnginePool};
use crate::files::{Files, HashKey, Workdir};
use crate::graph::NodeId;
use crate::process::Cancel;
use crate::secrets::Mask;

/// Later entries win.
pub type Variables = Vec<(String, String)>;

/// The units that lend a state their engines and their logins.
pub trait StateOwners: Send + Sync {
    fn engine(&self, unit: NodeId) -> Result<Arc<Engine>>;

    /// Their secrets join `mask`.
    fn variables(&self, unit: NodeId, mask: &Mask) -> Result<Variables>;

    /// Where the relative paths in its backend's settings start.
    fn home(&self, unit: NodeId) -> PathBuf;
}

pub struct Access<'a> {
    pub owners: Arc<dyn StateOwners + 'a>,
    pub pool: Arc<EnginePool<'a>>,
    pub files: &'a Files,
    pub workdir: &'a Workdir,
    pub hash: &'a HashKey,
    pub cancel: &'a Cancel,
}

impl Access<'_> {
    pub fn variables(&self, state: &StateRef, mask: &Mask) -> Result<Variables> {
        mask.add_all(state.backend.secrets());
        if state.address.local_path().is_some() && !state.is_encrypted {
            return Ok(Vec::new());
        }
        self.owners.variables(state.unit, mask)
    }

    /// Before 1.7 the `s3` backend reads other variables, and ranks them otherwise against a profile.
    pub fn logs_in_otherwise(&self, state: &StateRef) -> bool {
        state.backend.kind == BackendKind::S3
            && self
                .owners
                .engine(state.unit)
                .is_ok_and(|it| it.is_before(7))
    }

    /// What the engine would log in to the backend with.
    pub fn login(&self, state: &StateRef, mask: &Mask) -> Result<Environment> {
        let variables = self.variables(state, mask)?;
        Ok(Environment::of_process(
            variables,
            self.owners.home(state.unit),
        ))
    }
}
