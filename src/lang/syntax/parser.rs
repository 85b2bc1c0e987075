//! Parses each file once, however many units and threads ask for it.

use std::sync::{Arc, OnceLock, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::File;
use crate::base::{Context, ProjectPath, Result};
use crate::files::Tree;

/// A rendered file has a version for each env, and an edited one a version for each save.
const VERSIONS_KEPT: usize = 8;

struct Version {
    bytes: Arc<[u8]>,
    parsed: OnceLock<Result<Arc<File>>>,
}

#[derive(Default)]
pub struct Parser {
    /// The version last used comes last.
    files: Mutex<HashMap<ProjectPath, Vec<Arc<Version>>>>,
    /// Stacks repeat their lock files, version constraints and providers byte for byte.
    by_content: Mutex<HashMap<Arc<[u8]>, Weak<File>>>,
}

impl Parser {
    /// Always reads through `tree`, so that the tree sees the dependency.
    pub fn file(&self, tree: &dyn Tree, path: &ProjectPath) -> Result<Arc<File>> {
        let bytes = tree.read(path).context(|| format!("cannot read {path}"))?;
        let version = {
            let mut files = self.files.lock();
            let versions = files.entry(path.clone()).or_default();
            let version = match versions
                .iter()
                .position(|old| Arc::ptr_eq(&old.bytes, &bytes) || old.bytes == bytes)
            {
                Some(at) => versions.remove(at),
                None => Arc::new(Version {
                    bytes,
                    parsed: OnceLock::new(),
                }),
            };
            if versions.len() == VERSIONS_KEPT {
                versions.remove(0);
            }
            versions.push(version.clone());
            version
        };
        version
            .parsed
            .get_or_init(|| self.parse(path, &version.bytes))
            .clone()
    }

    fn parse(&self, path: &ProjectPath, bytes: &Arc<[u8]>) -> Result<Arc<File>> {
        let twin = self.by_content.lock().get(bytes).and_then(Weak::upgrade);
        if let Some(file) = twin.and_then(|twin| twin.copy_at(path)) {
            return Ok(Arc::new(file));
        }
        let file = Arc::new(File::parse(path, bytes)?);
        let mut by_content = self.by_content.lock();
        if by_content.len() == by_content.capacity() {
            by_content.retain(|_, file| file.strong_count() > 0);
        }
        by_content.insert(bytes.clone(), Arc::downgrade(&file));
        Ok(file)
    }
}
