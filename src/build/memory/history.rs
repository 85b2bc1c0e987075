//! How each node's last run ended.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::records::{Records, Stored};
use crate::analysis::Parts;
use crate::cache::Cache;
use crate::files::{Digest, HashKey, Key, Workdir, load_value, save_value};
use crate::state::Status;

pub const HISTORY_FILE: &str = "history";
const VERSION: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LastRun {
    pub key: Option<Key>,
    /// It ended with the plan of that key, and did not apply it.
    pub is_current: bool,
    /// The state as it was last seen, for `--assume-state`.
    pub status: Option<Status>,
    /// The outputs that were truly null in the state with this fingerprint.
    pub null_outputs: Option<(Digest, BTreeSet<String>)>,
}

type LastRuns = BTreeMap<String, LastRun>;

impl Stored for LastRuns {
    fn load(file: &Path) -> LastRuns {
        load_value(file, VERSION).unwrap_or_default()
    }

    fn store(&self, file: &Path) -> io::Result<()> {
        save_value(file, VERSION, self)
    }
}

pub struct History(Records<LastRuns>);

impl History {
    pub fn open(workdir: &Workdir) -> History {
        History(Records::open(workdir, HISTORY_FILE))
    }

    pub fn get(&self, id: &str) -> LastRun {
        self.0
            .read(|runs| runs.get(id).cloned().unwrap_or_default())
    }

    pub fn update(&self, id: &str, change: impl Fn(&mut LastRun) + Send + 'static) {
        let before = self.get(id);
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            let id = id.to_owned();
            self.0
                .edit(move |runs| change(runs.entry(id.clone()).or_default()));
        }
    }

    /// Makes `key` the node's last one.
    pub fn record(
        &self,
        cache: &Cache,
        hash: &HashKey,
        id: &str,
        key: Key,
        parts: impl FnOnce() -> Parts,
    ) {
        if self.get(id).key != Some(key) {
            cache.put_local(&parts_key(hash, key), VERSION, &parts());
        }
        self.update(id, move |run| {
            run.key = Some(key);
            run.is_current = true;
        });
    }

    /// The parts of the node's last key.
    pub fn last_parts(&self, cache: &Cache, hash: &HashKey, id: &str) -> Option<Parts> {
        cache.get_local(&parts_key(hash, self.get(id).key?), VERSION)
    }

    pub fn save(&self) {
        // The next build only has fewer reasons to give.
        let _ = self.0.save();
    }
}

fn parts_key(hash: &HashKey, key: Key) -> Key {
    hash.key("parts of a key", &key)
}
