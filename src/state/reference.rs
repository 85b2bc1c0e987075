//! All that is needed to reach one state, secrets included. It is never stored.

use super::address::Address;
use super::backend::Backend;
use super::kind::BackendKind;
use super::location::StateLocation;
use crate::graph::NodeId;
use crate::secrets::Secret;

#[derive(Clone)]
pub struct StateRef {
    /// Lends its engine, its environment and its directory.
    pub unit: NodeId,
    pub backend: Backend,
    pub workspace: Option<String>,
    pub address: Address,
    pub is_encrypted: bool,
    /// The body of the unit's `encryption` block and of each that overrides it, with their values filled in.
    pub encryption: Vec<Secret>,
}

impl StateRef {
    /// Whether it is in a workspace that `init` or `plan` would create on the backend.
    pub fn is_in_remote_workspace(&self) -> bool {
        let is_named = self
            .workspace
            .as_deref()
            .is_some_and(|name| name != "default");
        is_named && self.backend.kind != BackendKind::Local && !self.backend.runs_remotely()
    }

    /// A state that this unit had, or takes over. Secrets are not remembered, and the present ones
    /// are only ever sent to the same server.
    pub fn at_former(&self, former: &StateLocation) -> StateRef {
        let mut backend = former.backend.clone();
        if servers(&backend) == servers(&self.backend) {
            for name in self.backend.secret_names() {
                let present = self.backend.settings[name].clone();
                backend.settings.entry(name.to_owned()).or_insert(present);
            }
        }
        StateRef {
            backend,
            workspace: former.workspace.clone(),
            address: former.address.clone(),
            ..self.clone()
        }
    }

    /// The same place, for a state that may be from before its unit was encrypted.
    pub fn in_clear(&self) -> StateRef {
        StateRef {
            is_encrypted: false,
            ..self.clone()
        }
    }

    /// For a unit whose own analysis cannot say where its state is.
    pub fn remembered(unit: NodeId, location: &StateLocation) -> StateRef {
        StateRef::plain(
            unit,
            &location.backend,
            &location.workspace,
            &location.address,
        )
    }

    pub fn plain(
        unit: NodeId,
        backend: &Backend,
        workspace: &Option<String>,
        address: &Address,
    ) -> StateRef {
        StateRef {
            unit,
            backend: backend.clone(),
            workspace: workspace.clone(),
            address: address.clone(),
            is_encrypted: false,
            encryption: Vec::new(),
        }
    }
}

fn servers(backend: &Backend) -> (&BackendKind, Vec<(&String, url::Origin)>) {
    let urls = backend.settings.iter().filter_map(|(name, value)| {
        let url = url::Url::parse(value.as_ref()?).ok()?;
        Some((name, url.origin()))
    });
    (
        &backend.kind,
        urls.filter(|(_, origin)| origin.is_tuple()).collect(),
    )
}
