//! Where a state lay, without any secret. It is a part of the record's format.

use serde::{Deserialize, Serialize};

use super::address::Address;
use super::backend::Backend;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StateLocation {
    pub address: Address,
    /// Without its secrets.
    pub backend: Backend,
    pub workspace: Option<String>,
    /// The Buildfile chose the workspace, and not the person at the terminal.
    pub pinned: bool,
    /// When it was last seen. What it holds now is always looked up.
    pub resources: usize,
}
