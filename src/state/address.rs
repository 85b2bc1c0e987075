//! The name of the object in which a backend keeps a workspace's state.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::secrets::scrubbed;
use crate::base::{Diagnostic, ProjectPath};

/// Equal for any two configurations that reach the same state. It holds no credentials.
///
/// Checkouts store it, so its serialized form must stay as it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address(pub(super) Location);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Location {
    Local(ProjectPath),
    Remote {
        scheme: String,
        /// The bucket, or whatever else holds the object.
        container: String,
        object: String,
        /// Empty for the service's usual one.
        server: String,
    },
}

/// What a backend's settings tell of its state's address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Located {
    At(Address),
    /// The backend is built for workspaces, and none was chosen.
    NeedsWorkspace,
    /// A partial backend: these settings are required and not given.
    Missing(Vec<String>),
    /// `object` is given if only what holds it is unknown.
    Unknown {
        object: Option<String>,
    },
}

impl Located {
    pub fn address(&self) -> Option<&Address> {
        match self {
            Located::At(address) => Some(address),
            _ => None,
        }
    }
}

impl Address {
    pub fn of_file(path: ProjectPath) -> Address {
        Address(Location::Local(path))
    }

    /// The name inside the bucket, or whatever holds it.
    pub fn object(&self) -> &str {
        match &self.0 {
            Location::Local(path) => path.as_str(),
            Location::Remote { object, .. } => object,
        }
    }

    pub fn local_path(&self) -> Option<&ProjectPath> {
        match &self.0 {
            Location::Local(path) => Some(path),
            Location::Remote { .. } => None,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Location::Local(path) => path.fmt(f),
            Location::Remote {
                scheme,
                container,
                object,
                server,
            } => {
                write!(f, "{scheme}://{container}/{object}")?;
                if !server.is_empty() {
                    write!(f, " at {server}")?;
                }
                Ok(())
            }
        }
    }
}

pub(super) fn unreadable(address: &Address, why: impl fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("cannot read the state {address}: {why}"))
}

/// A server's host, port and path, however its URL is spelled.
pub(super) fn host(endpoint: &str) -> String {
    let text = match Url::parse(endpoint) {
        Ok(url) if url.has_host() => url[Position::BeforeHost..Position::AfterPath].to_owned(),
        _ => scrubbed(endpoint),
    };
    text.trim_end_matches('/').to_owned()
}
