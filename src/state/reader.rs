//! Reads a state without an engine, where that is sure to give what the engine would see.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::address::unreadable;
use super::download::{Fetched, download};
use super::{Address, Backend, State, Status};
use crate::base::Result;
use crate::cloud::Environment;
use crate::files::{Digest, Files, HashKey, Memo, Probe, Trace, Traced, Workdir};

/// Part of the key of what is remembered. Raise it when fingerprints are computed differently.
const FINGERPRINT_VERSION: u32 = 5;

/// A status, and the ETag that the server gave with it.
#[derive(Serialize, Deserialize)]
struct Remembered {
    status: Status,
    etag: Option<String>,
}

/// Each method gives `Ok(None)` where the state has to come from `state pull`.
pub struct Reader {
    root: PathBuf,
    hash: HashKey,
    remembered: Memo<Remembered>,
    /// In words, how each state was last read, unless it is a plain file.
    ways: Mutex<HashMap<Address, String>>,
}

impl Reader {
    pub fn new(workdir: &Workdir, hash: HashKey) -> Reader {
        Reader {
            root: workdir.path().with_file_name(""),
            hash,
            remembered: Memo::open(Some(workdir.path().join("fingerprints"))),
            ways: Mutex::default(),
        }
    }

    pub fn save(&self) {
        self.remembered.save();
    }

    /// A local state is taken as `files` sees it, and parsed only if its digest is new. A remote
    /// one takes one request.
    pub fn status(
        &self,
        backend: &Backend,
        address: &Address,
        files: &Files,
        env: &Environment,
    ) -> Result<Option<Status>> {
        let file_digest = match address.local_path().map(|path| files.probe(path)) {
            Some(Probe::Absent) => return Ok(Some(State::empty(&self.hash).status)),
            Some(Probe::File { digest, .. }) => Some(digest),
            _ => None,
        };
        let name = address.to_string();
        let key = self.hash.digest(&(FINGERPRINT_VERSION, file_digest));
        let known = self.remembered.get(&name, key, files, &self.hash);
        let known_status = known.as_ref().map(|known| known.value.status.clone());
        if file_digest.is_some() && known_status.is_some() {
            return Ok(known_status);
        }

        let known_etag = known.as_ref().and_then(|known| known.value.etag.as_deref());
        let (bytes, etag) = match self.fetch(backend, address, env, known_etag)? {
            Fetched::Body { bytes, etag } => (bytes, etag),
            Fetched::NotModified => return Ok(known_status),
            Fetched::AskTheEngine(_) => return Ok(None),
        };
        let status = Status::of_plain(&bytes, &self.hash);
        let Some(status) = status.map_err(|error| unreadable(address, error))? else {
            self.note(address, "by the engine, since only that can decode it");
            return Ok(None);
        };
        // A file may have changed since its digest was taken.
        if etag.is_some() || file_digest == Some(Digest::of(&bytes)) {
            self.remember(&name, key, status.clone(), etag);
        }
        Ok(Some(status))
    }

    /// The status of an encrypted state, for which `decrypt` is called only if its bytes are new.
    /// `keys` stands for all that says how to decrypt it.
    pub fn encrypted_status(
        &self,
        backend: &Backend,
        address: &Address,
        env: &Environment,
        keys: &impl Serialize,
        files: &Files,
        decrypt: impl FnOnce() -> Result<Status>,
    ) -> Result<Option<Status>> {
        let digest_now = || -> Result<Option<Digest>> {
            Ok(match self.fetch(backend, address, env, None)? {
                Fetched::Body { bytes, .. } if !bytes.is_empty() => Some(Digest::of(&bytes)),
                _ => None,
            })
        };
        let Some(digest) = digest_now()? else {
            return Ok(None);
        };
        let name = format!("encrypted {address}");
        let key = self.hash.digest(&(FINGERPRINT_VERSION, digest, keys));
        if let Some(known) = self.remembered.get(&name, key, files, &self.hash) {
            self.note(address, "without the engine: its encrypted bytes are known");
            return Ok(Some(known.value.status.clone()));
        }
        let status = decrypt()?;
        // The engine may have seen a later state.
        if digest_now()? == Some(digest) {
            self.remember(&name, key, status.clone(), None);
        }
        self.note(address, "by the engine, since it is encrypted and new");
        Ok(Some(status))
    }

    fn remember(&self, name: &str, key: Digest, status: Status, etag: Option<String>) {
        let traced = Traced {
            value: Remembered { status, etag },
            trace: Trace::default(),
        };
        self.remembered.put(name, key, Arc::new(traced));
    }

    /// Such as `directly, with access keys`.
    pub fn way_to(&self, address: &Address) -> Option<String> {
        self.ways.lock().get(address).cloned()
    }

    fn note(&self, address: &Address, way: impl Into<String>) {
        self.ways.lock().insert(address.clone(), way.into());
    }

    /// The state as it is now.
    pub fn read(
        &self,
        backend: &Backend,
        address: &Address,
        env: &Environment,
    ) -> Result<Option<State>> {
        let Fetched::Body { bytes, .. } = self.fetch(backend, address, env, None)? else {
            return Ok(None);
        };
        State::from_plain(bytes, &self.hash).map_err(|error| unreadable(address, error))
    }

    fn fetch(
        &self,
        backend: &Backend,
        address: &Address,
        env: &Environment,
        etag: Option<&str>,
    ) -> Result<Fetched> {
        let Some(path) = address.local_path() else {
            let (fetched, login) = download(backend, address, env, etag);
            let way = match &fetched {
                Fetched::AskTheEngine(doubt) => format!("by the engine, since {doubt}"),
                _ => format!("directly, with {login}"),
            };
            self.note(address, way);
            return Ok(fetched);
        };
        match read_file(&path.absolute(&self.root)) {
            Ok(bytes) => Ok(Fetched::Body { bytes, etag: None }),
            Err(error) => Err(unreadable(address, error)),
        }
    }
}

/// A missing file reads as empty.
fn read_file(file: &Path) -> io::Result<Vec<u8>> {
    match file.metadata() {
        Ok(found) if found.is_file() => fs::read(file),
        Ok(_) => Err(io::Error::other("it is not a file")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}
