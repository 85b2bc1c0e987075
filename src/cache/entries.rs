//! Results by key: on this machine, and in a shared store if there is one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::kept::Kept;
use super::local::{Local, Note};
use super::remote::Remote;
use super::sealed::{self, Sealed, Unlock};
use super::shared::Shared;
use super::usage::Usage;
use crate::base::{Diagnostic, ProjectPath, Result, inherited_variables};
use crate::files::{CacheKey, Digest, Key, pack, unpack};

/// A local entry's note is one of these, or the identity of the shared store that is known to have
/// it too.
const UNSENT: Note = [0; 32];
const PRIVATE: Note = [0xff; 32];

/// What a build may do with the shared cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CacheMode {
    #[default]
    Write,
    Read,
    Off,
}

#[derive(Clone)]
pub struct SharedConfig {
    pub url: String,
    pub mode: CacheMode,
}

#[derive(Clone, Copy, Debug)]
pub struct Stats {
    pub local: Usage,
    pub shared: Option<Usage>,
}

pub struct Cache {
    local: Arc<Local>,
    shared: Option<Arc<Shared>>,
    uploads: bool,
    unlock: Unlock,
    warnings: Mutex<BTreeSet<String>>,
}

impl Cache {
    /// The key and the shared store's credentials come from the environment. Nothing is asked of
    /// that store yet.
    pub fn open(dir: PathBuf, cap_bytes: u64, shared: Option<SharedConfig>) -> Result<Cache> {
        Cache::open_with(dir, cap_bytes, shared, inherited_variables().collect())
    }

    pub fn open_with(
        dir: PathBuf,
        cap_bytes: u64,
        shared: Option<SharedConfig>,
        env: BTreeMap<String, String>,
    ) -> Result<Cache> {
        let local = Arc::new(Local::new(dir, cap_bytes));
        let mut cache = Cache {
            local,
            shared: None,
            uploads: false,
            unlock: Box::new(|_| None),
            warnings: Mutex::default(),
        };
        if let Some(config) = shared.filter(|config| config.mode != CacheMode::Off) {
            let key = CacheKey::parse(env.get(CacheKey::VARIABLE).map_or("", String::as_str))?;
            let remote = Remote::new(&config.url, env)?;
            match key {
                Some(key) => cache.shared = Some(Arc::new(Shared::new(remote, &key))),
                None => cache.warn(format!(
                    "the shared cache {} is not used: {} is not set",
                    remote.name(),
                    CacheKey::VARIABLE
                )),
            }
            cache.uploads = config.mode == CacheMode::Write;
        }
        Ok(cache)
    }

    /// Without this, a sealed entry is a miss.
    pub fn unlocking(self, unlock: Unlock) -> Cache {
        Cache { unlock, ..self }
    }

    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// `None` without a shared store.
    pub fn kept(&self) -> Option<Kept> {
        Some(Kept {
            shared: self.shared.clone()?,
            is_writable: self.uploads,
        })
    }

    /// Looks here, then in the shared store.
    pub fn get<T: DeserializeOwned>(&self, key: &Key, version: u32) -> Option<T> {
        self.get_if(key, version, |_| true)
    }

    /// Like [`get`](Cache::get), but passes over a value that is not `usable`: another machine may
    /// have a newer one.
    pub fn get_if<T: DeserializeOwned>(
        &self,
        key: &Key,
        version: u32,
        usable: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let usable = |bytes: &[u8]| self.decode(version, bytes).filter(&usable);
        if let Some((note, bytes)) = self.local.get(key)
            && let Some(value) = usable(&bytes)
        {
            if note != PRIVATE
                && self
                    .shared
                    .as_ref()
                    .is_some_and(|shared| shared.identity().0 != note)
            {
                self.upload(key, version, &bytes, false);
            }
            return Some(value);
        }
        let shared = self.shared.as_ref()?;
        let bytes = shared.get(key, version)?;
        usable(&bytes).inspect(|_| self.keep(key, shared.identity().0, &bytes))
    }

    pub fn get_local<T: DeserializeOwned>(&self, key: &Key, version: u32) -> Option<T> {
        self.decode(version, &self.local.get(key)?.1)
    }

    pub fn put<T: Serialize>(&self, key: &Key, version: u32, value: &T) {
        self.put_sealed(key, version, value, &[], true);
    }

    /// The entry never leaves this machine.
    pub fn put_local<T: Serialize>(&self, key: &Key, version: u32, value: &T) {
        self.put_sealed(key, version, value, &[], false);
    }

    /// Encrypts the entry under the clear text of `files`, unless there are none. If they cannot be
    /// decrypted, nothing is kept.
    pub fn put_sealed<T: Serialize>(
        &self,
        key: &Key,
        version: u32,
        value: &T,
        files: &[ProjectPath],
        is_shared: bool,
    ) {
        let seal = |bytes: Vec<u8>| match files {
            [] => Some(bytes),
            _ => self.encode(sealed::VERSION, &Sealed::new(&bytes, files, &self.unlock)?),
        };
        let Some(bytes) = self.encode(version, value).and_then(seal) else {
            return;
        };
        self.keep(key, if is_shared { UNSENT } else { PRIVATE }, &bytes);
        if is_shared {
            self.upload(key, version, &bytes, true);
        }
    }

    fn decode<T: DeserializeOwned>(&self, version: u32, bytes: &[u8]) -> Option<T> {
        match decode::<Sealed>(sealed::VERSION, bytes) {
            Some(sealed) => decode(version, &sealed.open(&self.unlock)?),
            None => decode(version, bytes),
        }
    }

    fn encode<T: Serialize>(&self, version: u32, value: &T) -> Option<Vec<u8>> {
        pack(version, value)
            .inspect_err(|error| self.warn(format!("cannot write to the cache: {error}")))
            .ok()
    }

    fn keep(&self, key: &Key, note: Note, bytes: &[u8]) {
        if let Err(error) = self.local.put(key, note, bytes) {
            self.warn(format!("cannot write to the cache: {}", error.kind()));
        }
    }

    fn upload(&self, key: &Key, version: u32, bytes: &[u8], replace: bool) {
        let Some(shared) = self.shared.as_ref().filter(|_| self.uploads) else {
            return;
        };
        let (local, own, content, note) = (
            self.local.clone(),
            *key,
            Digest::of(bytes),
            shared.identity().0,
        );
        shared.put(key, version, bytes, replace, move || {
            drop(local.annotate(&own, content, note))
        });
    }

    fn warn(&self, warning: String) {
        self.warnings.lock().insert(warning);
    }

    /// Waits for the uploads, keeps the local store under its cap, and gives the warnings since the
    /// last call.
    pub fn finish(&self) -> Vec<String> {
        let shared = self
            .shared
            .as_ref()
            .map(|shared| shared.finish())
            .unwrap_or_default();
        self.local.trim();
        std::mem::take(&mut *self.warnings.lock())
            .into_iter()
            .chain(shared)
            .collect()
    }

    pub fn stats(&self) -> Result<Stats> {
        Ok(Stats {
            local: self.local.usage(),
            shared: self
                .shared
                .as_ref()
                .map(|shared| shared.usage())
                .transpose()?,
        })
    }

    /// Prunes the shared store or else the local one, and says what was removed.
    pub fn prune(&self, older_than: Duration, shared: bool) -> Result<Usage> {
        match &self.shared {
            _ if !shared => Ok(self.local.prune(older_than)),
            Some(shared) if self.uploads => shared.prune(older_than),
            _ => Err(
                Diagnostic::new("there is no shared cache that may be written")
                    .hint("set its URL and TFGRAPH_CACHE_KEY, and leave --cache-mode at `write`"),
            ),
        }
    }
}

fn decode<T: DeserializeOwned>(version: u32, bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(unpack(version, bytes)?).ok()
}
