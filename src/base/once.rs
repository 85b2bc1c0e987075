//! Work that many threads ask for, and one does.

use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;

/// Computes each key's value once. No lock is held meanwhile, so a computation may ask for another
/// key.
pub struct Once<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Once<K, V> {
    fn default() -> Self {
        Once(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Once<K, V> {
    pub fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let cell = self.0.lock().entry(key).or_default().clone();
        cell.get_or_init(compute).clone()
    }

    pub fn has(&self, key: &K) -> bool {
        self.0
            .lock()
            .get(key)
            .is_some_and(|cell| cell.get().is_some())
    }

    pub fn forget(&self, key: &K) {
        self.0.lock().remove(key);
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
