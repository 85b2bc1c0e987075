//! What the shared store keeps for good. Unlike a cache entry it is not derived: no pruning takes it,
//! and a read or a write that fails is an error.
//!
//! An object lies at `tfgraph-kept-1/<key's id>/<keyed hash of its name>`, sealed as an entry is.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::Serialize;

use super::shared::{Shared, UPLOAD_ALLOWANCE, within};
use crate::base::{Diagnostic, Result};
use crate::cloud::block_on;
use crate::files::Digest;

const FORMAT: &str = "tfgraph-kept-1";

#[derive(Clone)]
pub struct Kept {
    pub(super) shared: Arc<Shared>,
    /// The run may write cache entries, so its login is likely to allow that.
    pub is_writable: bool,
}

impl Kept {
    fn locate(&self, name: &impl Serialize) -> (Digest, Path) {
        let name = self.shared.names.digest(&(FORMAT, name));
        let home = self.shared.remote.prefix.clone().join(FORMAT);
        (
            name,
            home.join(self.shared.key_id.as_str())
                .join(name.to_string()),
        )
    }

    fn failure(&self, what: &str, why: &str) -> Diagnostic {
        Diagnostic::new(format!(
            "the shared cache {} cannot be {what}: {why}",
            self.shared.remote.name()
        ))
    }

    pub fn get(&self, name: &impl Serialize) -> Result<Option<Vec<u8>>> {
        let shared = &self.shared;
        if shared.unreachable.load(Relaxed) {
            return Err(self.failure("read", "an earlier request failed"));
        }
        let (name, path) = self.locate(name);
        let store = shared.store().map_err(|why| self.failure("read", why))?;
        let sealed = block_on(shared.download(store, &path)).map_err(|why| {
            shared.trip(&shared.unreachable, "cannot be read", &why);
            self.failure("read", &why)
        })?;
        let open = |sealed: Vec<u8>| {
            shared
                .open(&name, &sealed)
                .ok_or_else(|| self.failure("read", &format!("{path} is damaged")))
        };
        Ok(sealed
            .map(open)
            .transpose()?
            .filter(|content| !content.is_empty()))
    }

    /// No content removes it. Unlike a deletion, every store allows that which allows a write.
    pub fn put(&self, name: &impl Serialize, content: &[u8]) -> Result<()> {
        let failed = |why: &str| self.failure("written", why);
        let (name, path) = self.locate(name);
        let sealed = self
            .shared
            .seal(&name, content)
            .ok_or_else(|| failed("the object is too large"))?;
        let store = self.shared.store().map_err(failed)?;
        let size = sealed.len() as u64 + UPLOAD_ALLOWANCE;
        let answer = block_on(within(size, store.put(&path, sealed.into())));
        answer
            .map_err(|why| failed(&why))?
            .map(drop)
            .ok_or_else(|| failed("it does not exist"))
    }

    /// Among the cache's warnings at the end of the run.
    pub fn warn(&self, warning: String) {
        self.shared.warnings.lock().insert(warning);
    }
}
