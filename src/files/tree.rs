//! The files that a computation may read.

use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::ProjectPath;

/// What a path is once symlinks are followed. A dangling link is `Absent`; a link loop, a socket or
/// a device is `Other`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    Absent,
    File,
    Dir,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
    pub symlink: bool,
}

/// All reading of the project goes through this, so that it can be recorded, cached and overlaid.
pub trait Tree {
    /// The project's absolute path, with symlinks resolved.
    fn root(&self) -> &Path;
    fn kind(&self, path: &ProjectPath) -> Kind;
    fn read(&self, path: &ProjectPath) -> io::Result<Arc<[u8]>>;
    /// Sorted by name in byte order; empty for what is no directory.
    fn list(&self, dir: &ProjectPath) -> Arc<[Entry]>;
    /// Whether `dir` has an entry of exactly this name. Where it is listed anyway, that saves a
    /// look at the disk.
    fn lists(&self, dir: &ProjectPath, name: &str) -> bool {
        self.list(dir)
            .binary_search_by(|entry| entry.name.as_str().cmp(name))
            .is_ok()
    }
    /// The path with every symlink resolved, as far as it exists.
    fn resolve(&self, path: &ProjectPath) -> ProjectPath;
    /// A variable of tfgraph's own environment.
    fn getenv(&self, name: &str) -> Option<String>;
}
