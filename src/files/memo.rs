//! Results kept between runs, each good for as long as its key is the same and its trace holds.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::map::Map;
use super::persist::unpack;
use super::{Digest, Files, HashKey, Stamp, Trace, save_value};

const VERSION: u32 = 1;
/// A use is only written down after this many days, so that most builds write nothing.
const RENEW_DAYS: u64 = 7;
const FORGET_DAYS: u64 = 30;

#[derive(Debug, Serialize, Deserialize)]
pub struct Traced<T> {
    pub value: T,
    pub trace: Trace,
}

/// A value stays encoded until it is asked for, so that decoding is spread over the threads that
/// ask.
struct Slot<T> {
    key: Digest,
    used: AtomicU64,
    encoded: Bytes,
    decoded: OnceLock<Option<Arc<Traced<T>>>>,
    /// The id of the last view in which its trace held. A view never changes an answer.
    held_in: AtomicU64,
}

#[derive(Serialize, Deserialize)]
struct Row<'a> {
    name: &'a str,
    key: Digest,
    used: u64,
    #[serde(with = "serde_bytes")]
    encoded: &'a [u8],
}

impl<T: DeserializeOwned> Slot<T> {
    fn traced(&self) -> Option<&Arc<Traced<T>>> {
        self.decoded
            .get_or_init(|| postcard::from_bytes(&self.encoded).ok())
            .as_ref()
    }

    fn if_it_holds(&self, files: &Files, hash: &HashKey) -> Option<&Arc<Traced<T>>> {
        let traced = self.traced()?;
        if self.held_in.load(Relaxed) != files.id {
            if !traced.trace.holds(files, hash) {
                return None;
            }
            self.held_in.store(files.id, Relaxed);
        }
        Some(traced)
    }
}

pub struct Memo<T> {
    /// Where it is kept, and who may trust it.
    file: Option<(PathBuf, Digest)>,
    slots: Map<String, Arc<Slot<T>>>,
    today: u64,
    dirty: AtomicBool,
}

impl<T: Serialize + DeserializeOwned> Memo<T> {
    pub fn open(file: Option<PathBuf>) -> Memo<T> {
        let file = file.and_then(|file| owner(&file).map(|owner| (file, owner)));
        let slots = file
            .as_ref()
            .and_then(|(file, owner)| Self::load(file, *owner))
            .unwrap_or_default();
        Memo {
            file,
            slots,
            today: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / 86_400,
            dirty: false.into(),
        }
    }

    fn load(file: &Path, owner: Digest) -> Option<Map<String, Arc<Slot<T>>>> {
        let bytes = Bytes::from(fs::read(file).ok()?);
        let (writer, rows): (Digest, Vec<Row>) =
            postcard::from_bytes(unpack(VERSION, &bytes)?).ok()?;
        let slot = |row: &Row| Slot {
            key: row.key,
            used: row.used.into(),
            encoded: bytes.slice_ref(row.encoded),
            decoded: OnceLock::new(),
            held_in: 0.into(),
        };
        (writer == owner).then(|| {
            rows.iter()
                .map(|row| (row.name.to_owned(), Arc::new(slot(row))))
                .collect()
        })
    }

    pub fn save(&self) {
        let Some((file, owner)) = self
            .file
            .as_ref()
            .filter(|_| self.dirty.swap(false, Relaxed))
        else {
            return;
        };
        let held: Vec<_> = self.slots.iter().collect();
        let rows = held.iter().map(|slot| Row {
            name: slot.key(),
            key: slot.key,
            used: slot.used.load(Relaxed),
            encoded: &slot.encoded,
        });
        let recent: Vec<Row> = rows
            .filter(|row| row.used + FORGET_DAYS > self.today)
            .collect();
        let _ = save_value(file, VERSION, &(owner, recent));
    }

    pub fn get(
        &self,
        name: &str,
        key: Digest,
        files: &Files,
        hash: &HashKey,
    ) -> Option<Arc<Traced<T>>> {
        let slot = self.slots.get(name).filter(|slot| slot.key == key)?.clone();
        if slot.used.load(Relaxed) + RENEW_DAYS <= self.today {
            slot.used.store(self.today, Relaxed);
            self.dirty.store(true, Relaxed);
        }
        slot.if_it_holds(files, hash).cloned()
    }

    /// Does ahead of time most of what [`get`](Memo::get) will do for each value: decodes it, and
    /// asks `files`.
    pub fn prefetch(&self, files: &Files, hash: &HashKey)
    where
        T: Send + Sync,
    {
        let slots: Vec<_> = self.slots.iter().map(|slot| slot.clone()).collect();
        slots
            .par_iter()
            .for_each(|slot| _ = slot.if_it_holds(files, hash));
    }

    pub fn put(&self, name: &str, key: Digest, traced: Arc<Traced<T>>) {
        let encoded = self
            .file
            .as_ref()
            .and_then(|_| postcard::to_stdvec(&traced).ok())
            .unwrap_or_default()
            .into();
        let slot = Arc::new(Slot {
            key,
            used: self.today.into(),
            encoded,
            decoded: Some(traced).into(),
            held_in: 0.into(),
        });
        let old = self.slots.insert(name.to_owned(), slot.clone());
        if old.is_none_or(|old| old.key != key || old.encoded != slot.encoded) {
            self.dirty.store(true, Relaxed);
        }
    }
}

/// Another binary may compute other results, and results may hold the checkout's path.
fn owner(file: &Path) -> Option<Digest> {
    static BINARY: OnceLock<Option<Stamp>> = OnceLock::new();
    let binary =
        BINARY.get_or_init(|| Some(Stamp::of(&std::env::current_exe().ok()?.metadata().ok()?)));
    Some(Digest::of_value(&((*binary)?, file.to_string_lossy())))
}
