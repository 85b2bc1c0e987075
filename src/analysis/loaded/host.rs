//! What an analysis may ask of the world beyond the project's files. A host may refuse any of it.

use std::collections::BTreeMap;

use crate::base::{ProjectPath, Result};
use crate::project;
use crate::secrets::Secret;
use crate::template::RendererCall;

/// What each command has printed, by the directory in which it ran.
pub type Printed = BTreeMap<Vec<String>, BTreeMap<ProjectPath, String>>;

/// It also answers the front ends.
pub trait Host: project::Host + Send {
    /// What an external renderer prints.
    fn render(&self, call: &RendererCall) -> Result<Vec<u8>>;

    /// The clear text of an encrypted file with these bytes.
    fn decrypt(&self, path: &ProjectPath, bytes: &[u8]) -> Result<Secret>;

    /// Whether any value so far may come from an encrypted file.
    fn has_decrypted(&self) -> bool;

    /// Of the commands that the front ends have asked for so far.
    fn printed(&self) -> Printed;
}
