//! Code that lies elsewhere, and where a unit sees it.

use crate::base::{Place, ProjectPath};
use crate::secrets::Secret;

/// Code that is no directory of the project.
#[derive(Clone)]
pub struct RemoteSource {
    /// A module source, which may hold credentials.
    pub address: Secret,
    pub version: Option<String>,
    pub place: Place,
    /// `None` until its files are at hand.
    pub mount: Option<Mount>,
}

/// A package as a unit sees it.
#[derive(Clone, serde::Serialize)]
pub struct Mount {
    /// Its top, which is the same for every version: `remote-source/NAME`.
    pub at: ProjectPath,
    /// Where its files really are.
    pub real: ProjectPath,
}

impl Mount {
    /// It is a part of absolute paths in commands, so it holds nothing at which a shell or the search
    /// for paths would split a word. It also stands for the directory of a source that is not mounted.
    pub const PARENT: &str = "remote-source";
}
