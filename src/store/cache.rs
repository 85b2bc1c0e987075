//! Results by key: on this machine, and in a shared store if there is one.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Key;
use super::local::Local;
use super::persist::{pack, unpack};
use crate::base::Result;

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

impl FromIterator<u64> for Usage {
    fn from_iter<I: IntoIterator<Item = u64>>(sizes: I) -> Usage {
        let add = |usage: Usage, size| Usage { entries: usage.entries + 1, bytes: usage.bytes + size };
        sizes.into_iter().fold(Usage::default(), add)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Stats {
    pub local: Usage,
    pub shared: Option<Usage>,
}

pub struct Cache {
    local: Local,
    warnings: Mutex<BTreeSet<String>>,
}

impl Cache {
    pub fn open(dir: PathBuf, cap_bytes: u64, _shared: Option<SharedConfig>) -> Result<Cache> {
        Ok(Cache { local: Local::new(dir, cap_bytes), warnings: Mutex::default() })
    }

    pub fn is_shared(&self) -> bool {
        false
    }

    pub fn get<T: DeserializeOwned>(&self, key: &Key, version: u32) -> Option<T> {
        self.get_local(key, version)
    }

    pub fn get_local<T: DeserializeOwned>(&self, key: &Key, version: u32) -> Option<T> {
        postcard::from_bytes(unpack(version, &self.local.get(key)?)?).ok()
    }

    pub fn put<T: Serialize>(&self, key: &Key, version: u32, value: &T) {
        self.put_local(key, version, value);
    }

    pub fn put_local<T: Serialize>(&self, key: &Key, version: u32, value: &T) {
        if let Err(error) = pack(version, value).and_then(|bytes| self.local.put(key, &bytes)) {
            self.warnings.lock().insert(format!("cannot write to the cache: {}", error.kind()));
        }
    }

    pub fn finish(&self) -> Vec<String> {
        self.local.trim();
        std::mem::take(&mut *self.warnings.lock()).into_iter().collect()
    }

    pub fn stats(&self) -> Result<Stats> {
        Ok(Stats { local: self.local.usage(), shared: None })
    }

    pub fn prune(&self, older_than: Duration, _shared: bool) -> Result<Usage> {
        Ok(self.local.prune(older_than))
    }
}
