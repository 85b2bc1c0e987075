//! Version 1 of the record: the file `ledger`. These structs are its format, and never change.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::entries::UnitRecord;
use crate::files::{Digest, Key, load_value};
use crate::state::{Address, Backend, StateLocation};

pub const LEDGER: &str = "ledger";

#[derive(Deserialize)]
struct Entry {
    _key: Option<Key>,
    _current: bool,
    home: Option<Home>,
}

#[derive(Deserialize)]
struct Home {
    address: Address,
    backend: Backend,
    workspace: Option<String>,
    pinned: bool,
    status: Status,
}

#[derive(Deserialize)]
struct Status {
    _fingerprint: Digest,
    _content: Digest,
    _exists: bool,
    resources: usize,
    _empty: bool,
}

/// `None` if the file is damaged.
pub fn load(file: &Path) -> Option<BTreeMap<String, UnitRecord>> {
    let entries: BTreeMap<String, Entry> = load_value(file, 1)?;
    let convert = |(id, entry): (String, Entry)| {
        let home = entry.home?;
        let location = StateLocation {
            address: home.address,
            backend: home.backend,
            workspace: home.workspace,
            pinned: home.pinned,
            resources: home.status.resources,
        };
        let record = UnitRecord {
            location: Some(location),
            ..UnitRecord::default()
        };
        Some((id, record))
    };
    Some(entries.into_iter().filter_map(convert).collect())
}
