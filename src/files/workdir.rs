//! `.tfgraph/`: its creation, its hash key and its locks. It does not know what others keep there.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Access, access};

use super::digest::CacheKey;
use super::persist::NAME;
use super::{Digest, HashKey, load_value, make_dir, remove_all, save_value, write_atomic};
use crate::base::{Context, Result};

const KEY_VERSION: u32 = 1;

#[derive(Clone)]
pub struct Workdir(PathBuf);

impl Workdir {
    pub fn open(root: &Path) -> Result<Workdir> {
        let workdir = Workdir(root.join(NAME));
        workdir
            .repair()
            .context(|| format!("cannot use {}", workdir.0.display()))?;
        Ok(workdir)
    }

    /// For a command that can do without remembering anything, as it must in a read-only checkout.
    pub fn open_if_writable(root: &Path) -> Workdir {
        let workdir = Workdir(root.join(NAME));
        let _ = workdir.repair();
        workdir
    }

    /// A directory for temporary files: the system's, if this one cannot be written.
    pub fn scratch(&self) -> PathBuf {
        let own = self.0.join("scratch");
        let is_writable = make_dir(&own).is_ok() && access(&own, Access::WRITE_OK).is_ok();
        if is_writable {
            own
        } else {
            std::env::temp_dir()
        }
    }

    fn repair(&self) -> io::Result<()> {
        if self.0.symlink_metadata().is_ok() && !self.0.is_dir() {
            fs::remove_file(&self.0)?;
        }
        fs::create_dir_all(&self.0)?;
        if self.0.metadata()?.mode() & 0o777 != 0o700 {
            fs::set_permissions(&self.0, Permissions::from_mode(0o700))?;
        }
        let ignore = self.0.join(".gitignore");
        match fs::read(&ignore) {
            Ok(text) if text == b"*\n" => Ok(()),
            _ => write_atomic(&ignore, b"*\n", 0o600),
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Derived from `TFGRAPH_CACHE_KEY` if that is set, else random for this checkout.
    pub fn hash_key(&self) -> Result<HashKey> {
        if let Some(key) = CacheKey::parse(
            &std::env::var_os(CacheKey::VARIABLE)
                .unwrap_or_default()
                .to_string_lossy(),
        )? {
            return Ok(HashKey(key.derive("tfgraph 1 hash key")));
        }
        let file = self.0.join("key");
        if let Some(key) = load_value(&file, KEY_VERSION) {
            return Ok(HashKey(key));
        }
        // Where it cannot be locked, it cannot be saved either.
        let _lock = self.lock(".key", || (), &|| false);
        Ok(HashKey(load_value(&file, KEY_VERSION).unwrap_or_else(
            || {
                let key = HashKey::random().0;
                // A key that is not saved only makes the next build miss.
                let _ = save_value(&file, KEY_VERSION, &key);
                key
            },
        )))
    }

    /// Calls `waiting` once if another holds the lock. `None` if `give_up` said so first.
    pub fn lock(
        &self,
        name: &str,
        waiting: impl FnOnce(),
        give_up: &dyn Fn() -> bool,
    ) -> Result<Option<Lock>> {
        let path = self
            .0
            .join("locks")
            .join(Digest::of(name.as_bytes()).short());
        Lock::acquire(&path, waiting, give_up).context(|| format!("cannot lock {}", path.display()))
    }
}

/// An exclusive lock on an empty file, across threads and processes.
pub struct Lock(File);

impl Lock {
    pub fn acquire(
        path: &Path,
        waiting: impl FnOnce(),
        give_up: &dyn Fn() -> bool,
    ) -> io::Result<Option<Lock>> {
        let mut waiting = Some(waiting);
        loop {
            path.parent().map(make_dir).transpose()?;
            if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
                remove_all(path)?;
            }
            let file = OpenOptions::new()
                .read(true)
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(path)?;
            match file.try_lock() {
                // The last holder may have removed the file, and a lock on that one excludes
                // nobody.
                Ok(())
                    if path.metadata().map(|now| now.ino()).ok()
                        != Some(file.metadata()?.ino()) =>
                {
                    continue;
                }
                Ok(()) => return Ok(Some(Lock(file))),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if give_up() => return Ok(None),
                Err(TryLockError::WouldBlock) => {}
            }
            if let Some(waiting) = waiting.take() {
                waiting();
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// A handle that reads as empty, and keeps the lock alive in a child if this process dies.
    pub fn share(&self) -> io::Result<File> {
        self.0.try_clone()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone would leave it to any daemon that a child started.
        let _ = self.0.unlock();
    }
}
