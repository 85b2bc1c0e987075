//! The entries of the cache on this machine: one file each, whose time is that of its last use.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use super::Usage;
use crate::files::{Digest, Key, Lock, load_value, save_value, write_atomic};

const SIZE_VERSION: u32 = 1;
/// A use is only written down after this long, so that most hits write nothing.
const RENEW: Duration = Duration::from_secs(3600);

/// Kept beside an entry, and no part of it.
pub(super) type Note = [u8; 32];

pub(super) struct Local {
    dir: PathBuf,
    cap: u64,
    added: AtomicU64,
}

struct Stored {
    path: PathBuf,
    used: SystemTime,
    bytes: u64,
}

impl Local {
    pub fn new(dir: PathBuf, cap: u64) -> Local {
        Local {
            dir,
            cap,
            added: 0.into(),
        }
    }

    fn path(&self, key: &Key) -> PathBuf {
        let name = key.to_string();
        self.dir.join(&name[..2]).join(&name[2..])
    }

    pub fn get(&self, key: &Key) -> Option<(Note, Vec<u8>)> {
        let mut file = File::open(self.path(key)).ok()?;
        let found = file.metadata().ok()?;
        let mut bytes = vec![0; usize::try_from(found.len()).ok()?];
        file.read_exact(&mut bytes).ok()?;
        if found
            .modified()
            .ok()?
            .elapsed()
            .is_ok_and(|unused| unused > RENEW)
        {
            let _ = file.set_modified(SystemTime::now());
        }
        let (content, note) = bytes
            .split_last_chunk()
            .map(|(content, note)| (content.len(), *note))?;
        bytes.truncate(content);
        Some((note, bytes))
    }

    pub fn put(&self, key: &Key, note: Note, bytes: &[u8]) -> io::Result<()> {
        let entry = [bytes, &note].concat();
        self.added.fetch_add(entry.len() as u64, Relaxed);
        write_atomic(&self.path(key), &entry, 0o600)
    }

    /// Changes an entry's note, unless other content has replaced it meanwhile.
    pub fn annotate(&self, key: &Key, content: Digest, note: Note) -> io::Result<()> {
        let (mut file, mut bytes) = (
            File::options()
                .read(true)
                .write(true)
                .open(self.path(key))?,
            Vec::new(),
        );
        let end = file.read_to_end(&mut bytes)?.saturating_sub(note.len());
        if Digest::of(&bytes[..end]) == content {
            file.write_all_at(&note, end as u64)
        } else {
            Ok(())
        }
    }

    /// Keeps the store under its cap. A running total that never counts too little spares most
    /// builds the walk.
    pub fn trim(&self) {
        let added = self.added.swap(0, Relaxed);
        if added == 0 {
            return;
        }
        let _lock = Lock::acquire(&self.dir.join("lock"), || (), &|| false);
        let file = self.dir.join("size");
        let estimate = load_value::<u64>(&file, SIZE_VERSION).map(|size| size + added);
        let size = estimate
            .filter(|size| *size <= self.cap)
            .unwrap_or_else(|| self.evict());
        let _ = save_value(&file, SIZE_VERSION, &size);
    }

    /// Removes the least recently used entries, with room to spare, and returns the size of the
    /// rest.
    fn evict(&self) -> u64 {
        let mut entries = self.entries();
        let mut size: u64 = entries.iter().map(|entry| entry.bytes).sum();
        let goal = if size > self.cap {
            self.cap / 5 * 4
        } else {
            size
        };
        entries.sort_unstable_by_key(|entry| entry.used);
        for entry in entries {
            if size > goal && fs::remove_file(&entry.path).is_ok() {
                size -= entry.bytes;
            }
        }
        size
    }

    pub fn usage(&self) -> Usage {
        self.entries().iter().map(|entry| entry.bytes).collect()
    }

    pub fn prune(&self, older_than: Duration) -> Usage {
        let is_old = |entry: &Stored| entry.used.elapsed().unwrap_or_default() >= older_than;
        let removed = self
            .entries()
            .into_iter()
            .filter(|entry| is_old(entry) && fs::remove_file(&entry.path).is_ok());
        removed.map(|entry| entry.bytes).collect()
    }

    fn entries(&self) -> Vec<Stored> {
        let children = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten();
        let stored = |file: fs::DirEntry| {
            let found = file.metadata().ok()?;
            Some(Stored {
                path: file.path(),
                used: found.modified().ok()?,
                bytes: found.len(),
            })
        };
        children(self.dir.clone())
            .flat_map(|shard| children(shard.path()))
            .filter_map(stored)
            .collect()
    }
}
