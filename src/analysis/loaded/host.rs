//! What an analysis may ask of the world beyond the project's files. A host may refuse any of it.

use crate::base::{ProjectPath, Result};
use crate::project;
use crate::secrets::Secret;
use crate::template::RendererCall;

/// It also answers the front ends.
pub trait Host: project::Host + Send {
    /// What an external renderer prints.
    fn render(&self, call: &RendererCall) -> Result<Vec<u8>>;

    /// The clear text of an encrypted file with these bytes.
    fn decrypt(&self, path: &ProjectPath, bytes: &[u8]) -> Result<Secret>;

    /// Whether any value so far may come from an encrypted file.
    fn has_decrypted(&self) -> bool;
}
