//! A file with secrets, which is on the disk only while a child may need it.

use std::path::{Path, PathBuf};

use super::persist::write_atomic;
use crate::base::{Context, Result};

pub struct PrivateFile(PathBuf);

impl PrivateFile {
    pub fn write(path: PathBuf, bytes: &[u8]) -> Result<PrivateFile> {
        write_atomic(&path, bytes, 0o600).context(|| format!("cannot write {}", path.display()))?;
        Ok(PrivateFile(path))
    }

    /// For a file that is about to be written.
    pub fn at(path: PathBuf) -> PrivateFile {
        PrivateFile(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for PrivateFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
