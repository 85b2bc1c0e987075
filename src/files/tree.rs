//! The files that a computation may read.

use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{Diagnostic, ProjectPath, Result};

/// What a path is once symlinks are followed. A dangling link is `Absent`; a link loop, a socket or
/// a device is `Other`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    Absent,
    File,
    Dir,
    Other,
    /// It lies in a directory that cannot be searched, so it may be anything.
    Unreadable,
}

impl Kind {
    /// For a file that is optional: one that is out of reach must be read, and fail.
    pub fn may_be_file(self) -> bool {
        matches!(self, Kind::File | Kind::Unreadable)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
    pub symlink: bool,
}

pub type Listing = Result<Arc<[Entry]>>;

/// The error for a path whose content or kind is out of reach.
pub fn unreadable(path: &ProjectPath) -> Diagnostic {
    Diagnostic::new(format!("cannot read {path}"))
        .hint("check its permissions, and those of the directories above it")
}

/// All reading of the project goes through this, so that it can be recorded, cached and overlaid.
pub trait Tree {
    /// The project's absolute path, with symlinks resolved.
    fn root(&self) -> &Path;
    fn kind(&self, path: &ProjectPath) -> Kind;
    fn read(&self, path: &ProjectPath) -> io::Result<Arc<[u8]>>;

    /// Hands over a file of any size, piece by piece.
    fn stream(&self, path: &ProjectPath, take: &mut dyn FnMut(&[u8])) -> io::Result<()>;
    /// Sorted by name in byte order; empty for what is absent or no directory. It is an error if the
    /// directory or its entries cannot be looked at.
    fn list(&self, dir: &ProjectPath) -> Listing;
    /// Whether `dir` has an entry of exactly this name. Where it is listed anyway, that saves a
    /// look at the disk.
    fn lists(&self, dir: &ProjectPath, name: &str) -> Result<bool> {
        let entries = self.list(dir)?;
        Ok(entries
            .binary_search_by(|entry| entry.name.as_str().cmp(name))
            .is_ok())
    }
    /// The path with every symlink resolved, as far as it exists.
    fn resolve(&self, path: &ProjectPath) -> ProjectPath;
    /// A variable of tfgraph's own environment.
    fn getenv(&self, name: &str) -> Option<String>;
}
