//! The directory that all of a user's checkouts share.

use std::path::PathBuf;

use super::persist::make_dir;

/// A directory in the user's cache; `None` if that cannot be written.
pub fn user_cache(name: &str) -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute());
    let cache = configured.or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
    let dir = cache.join("tfgraph").join(name);
    make_dir(&dir)
        .and_then(|()| tempfile::tempfile_in(&dir))
        .ok()?;
    dir.canonicalize().ok()
}
