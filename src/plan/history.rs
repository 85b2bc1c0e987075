//! How each node's last run ended. It is derived: losing it loses the reasons for a rebuild.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::analysis::{Graph, Part, Parts};
use crate::base::Result;
use crate::files::{Digest, HashKey, Key, SharedFile, Stored, Workdir, load_value, save_value};
use crate::graph::NodeId;
use crate::state::Status;

pub const HISTORY_FILE: &str = "history";

const VERSION: u32 = 2;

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
    fn load(file: &Path) -> Result<LastRuns> {
        Ok(load_value(file, VERSION).unwrap_or_default())
    }

    fn store(&self, file: &Path) -> io::Result<()> {
        save_value(file, VERSION, self)
    }
}

pub struct History(SharedFile<LastRuns>);

impl History {
    pub fn open(workdir: &Workdir) -> Result<History> {
        SharedFile::open(workdir, HISTORY_FILE).map(History)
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
    pub fn record(&self, graph: &Graph, node: NodeId, key: Key, parts: impl FnOnce() -> Parts) {
        let id = graph.id(node);
        if self.get(id).key != Some(key) {
            graph.cache().put_local(
                &parts_key(graph.hash(), key),
                VERSION,
                &graph.with_sources(node, parts()),
            );
        }
        self.update(id, move |run| {
            run.key = Some(key);
            run.is_current = true;
        });
    }

    /// How these parts differ from those of the node's last key. `None` if it has had none.
    pub fn differences(&self, graph: &Graph, node: NodeId, parts: Parts) -> Option<Vec<String>> {
        let last = parts_key(graph.hash(), self.get(graph.id(node)).key?);
        let before = graph.cache().get_local(&last, VERSION)?;
        Some(Part::differences(&before, &graph.with_sources(node, parts)))
    }

    pub fn note_status(&self, id: &str, status: &Status) {
        let status = status.clone();
        self.update(id, move |last| last.status = Some(status.clone()));
    }

    /// Its last plan is no longer the one with which it ended.
    pub fn outdate(&self, id: &str) {
        self.update(id, |last| last.is_current = false);
    }

    pub fn save(&self) {
        // The next build only has fewer reasons to give.
        let _ = self.0.save();
    }
}

fn parts_key(hash: &HashKey, key: Key) -> Key {
    hash.key("parts of a key", &key)
}
