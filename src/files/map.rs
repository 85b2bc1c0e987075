//! The map that the caches of files use.

/// A sharded map, for what many threads ask at once.
pub type Map<K, V> = dashmap::DashMap<K, V, foldhash::fast::RandomState>;
