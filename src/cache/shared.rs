//! The shared cache. Whoever lacks the key learns only the entries' number, sizes and times, and
//! can forge none.
//!
//! An entry lies at `tfgraph-1/<key's id>/<keyed hash of its key>`. It is a random nonce, then its
//! zstd-compressed content under XChaCha20-Poly1305, with its name as associated data.

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::Usage;
use super::chunked::LARGEST_ENTRY;
use super::remote::Remote;
use crate::base::{Context, Result};
use crate::cloud::{RUNTIME, block_on};
use crate::files::{CacheKey, Digest, HashKey, Key, random};

const FORMAT: &str = "tfgraph-1";
const PATIENCE: Duration = Duration::from_secs(5);
const SLOWEST_BYTES_A_SECOND: u64 = 100_000;
/// Ten more seconds for an upload, which holds up no unit and may queue behind others.
pub const UPLOAD_ALLOWANCE: u64 = 10 * SLOWEST_BYTES_A_SECOND;

const UPLOADS_AT_ONCE: usize = 16;

pub(super) struct Shared {
    pub remote: Remote,
    store: OnceLock<Result<Arc<dyn ObjectStore>, String>>,
    cipher: XChaCha20Poly1305,
    pub names: HashKey,
    /// Holds one directory for each key that was ever used.
    home: Path,
    pub key_id: String,
    /// The breakers: after one failure nothing more is tried, so a dead server costs its time-out
    /// once.
    pub unreachable: AtomicBool,
    unwritable: AtomicBool,
    key_checked: AtomicBool,
    uploads: Mutex<Vec<JoinHandle<()>>>,
    slots: Semaphore,
    pub warnings: Mutex<BTreeSet<String>>,
}

impl Shared {
    pub fn new(remote: Remote, key: &CacheKey) -> Shared {
        Shared {
            store: OnceLock::new(),
            cipher: XChaCha20Poly1305::new(&key.derive("tfgraph 1 shared cache content").into()),
            names: HashKey(key.derive("tfgraph 1 shared cache names")),
            home: remote.prefix.clone().join(FORMAT),
            key_id: Digest(key.derive("tfgraph 1 shared cache key id")).short(),
            unreachable: false.into(),
            unwritable: false.into(),
            key_checked: false.into(),
            uploads: Mutex::default(),
            slots: Semaphore::new(UPLOADS_AT_ONCE),
            warnings: Mutex::default(),
            remote,
        }
    }

    /// Tells this store and key from any other.
    pub fn identity(&self) -> Digest {
        self.names.digest(&self.remote.name())
    }

    /// The first call may log in, so it must come from outside the runtime.
    pub fn store(&self) -> Result<&dyn ObjectStore, &str> {
        self.store
            .get_or_init(|| self.remote.connect().map_err(|error| error.to_string()))
            .as_deref()
            .map_err(String::as_str)
    }

    fn path(&self, name: &Digest) -> Path {
        self.home
            .clone()
            .join(self.key_id.as_str())
            .join(name.to_string())
    }

    fn warn(&self, what: &str) {
        self.warnings
            .lock()
            .insert(format!("the shared cache {} {what}", self.remote.name()));
    }

    pub fn trip(&self, breaker: &AtomicBool, what: &str, why: &str) {
        if !breaker.swap(true, Relaxed) {
            self.warn(&format!("{what}: {why}"));
        }
    }

    pub fn get(&self, key: &Key, version: u32) -> Option<Vec<u8>> {
        if self.unreachable.load(Relaxed) {
            return None;
        }
        let name = self.names.digest(&(key, version));
        let found = self
            .store()
            .map_err(str::to_owned)
            .and_then(|store| block_on(self.download(store, &self.path(&name))));
        let sealed = found
            .inspect_err(|why| self.trip(&self.unreachable, "cannot be read", why))
            .ok()??;
        self.open(&name, &sealed).or_else(|| {
            self.warn("holds a damaged or foreign entry, which was ignored");
            None
        })
    }

    pub async fn download(
        &self,
        store: &dyn ObjectStore,
        path: &Path,
    ) -> Result<Option<Vec<u8>>, String> {
        // Other refusals, such as of a wrong or expired key, have other codes.
        let hidden_is_missing = |error: object_store::Error| {
            if error.to_string().contains("<Code>AccessDenied</Code>") {
                return self.refused_is_missing(error);
            }
            error
        };
        let Some(entry) = within(0, store.get(path).map_err(hidden_is_missing)).await? else {
            self.check_key(store).await;
            return Ok(None);
        };
        match entry.meta.size {
            size @ ..=LARGEST_ENTRY => Ok(within(size, entry.bytes()).await?.map(Vec::from)),
            _ => Ok(Some(Vec::new())),
        }
    }

    /// To a login that may not list the bucket, S3 answers 403 for a missing object.
    fn refused_is_missing(&self, error: object_store::Error) -> object_store::Error {
        match error {
            object_store::Error::PermissionDenied { path, source } if self.remote.is_s3() => {
                object_store::Error::NotFound { path, source }
            }
            other => other,
        }
    }

    /// Under a wrong key every look-up is a plain miss, so the first miss looks for other keys'
    /// entries.
    async fn check_key(&self, store: &dyn ObjectStore) {
        if self.key_checked.swap(true, Relaxed) {
            return;
        }
        let Ok(Some(listing)) = within(0, store.list_with_delimiter(Some(&self.home))).await else {
            return;
        };
        let ids = listing.common_prefixes;
        if !ids.is_empty() && !ids.iter().any(|dir| dir.filename() == Some(&self.key_id)) {
            self.warn("holds only entries that were written with another TFGRAPH_CACHE_KEY");
        }
    }

    /// Uploads in the background, and calls `done` once the store has the entry. Unless `replace`,
    /// one that is there already stays, since it may be newer.
    pub fn put(
        self: &Arc<Self>,
        key: &Key,
        version: u32,
        content: &[u8],
        replace: bool,
        done: impl FnOnce() + Send + 'static,
    ) {
        let is_open =
            |shared: &Shared| !shared.unreachable.load(Relaxed) && !shared.unwritable.load(Relaxed);
        let (shared, name) = (self.clone(), self.names.digest(&(key, version)));
        let Some(sealed) = is_open(self).then(|| self.seal(&name, content)).flatten() else {
            return;
        };
        let _ = self.store();
        self.uploads.lock().push(RUNTIME.spawn(async move {
            let _slot = shared.slots.acquire().await;
            if is_open(&shared) {
                match shared.upload(&name, sealed, replace).await {
                    Ok(()) => done(),
                    Err(why) => shared.trip(&shared.unwritable, "cannot be written", &why),
                }
            }
        }));
    }

    async fn upload(&self, name: &Digest, sealed: Vec<u8>, replace: bool) -> Result<(), String> {
        let (store, path) = (self.store()?, self.path(name));
        let head = store.head(&path).map_err(|it| self.refused_is_missing(it));
        if replace || within(0, head).await?.is_none() {
            within(
                sealed.len() as u64 + UPLOAD_ALLOWANCE,
                store.put(&path, sealed.into()),
            )
            .await?
            .ok_or("it does not exist")?;
        }
        Ok(())
    }

    pub fn seal(&self, name: &Digest, content: &[u8]) -> Option<Vec<u8>> {
        let (nonce, compressed) = (random::<24>(), zstd::encode_all(content, 0).ok()?);
        let encrypted = self
            .cipher
            .encrypt(
                &nonce.into(),
                Payload {
                    msg: &compressed,
                    aad: &name.0,
                },
            )
            .ok()?;
        Some([&nonce[..], &encrypted].concat())
            .filter(|sealed| sealed.len() as u64 <= LARGEST_ENTRY)
    }

    pub fn open(&self, name: &Digest, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, encrypted) = sealed.split_first_chunk::<24>()?;
        let compressed = self
            .cipher
            .decrypt(
                &(*nonce).into(),
                Payload {
                    msg: encrypted,
                    aad: &name.0,
                },
            )
            .ok()?;
        zstd::decode_all(&compressed[..]).ok()
    }

    /// Waits for the uploads and gives the warnings. The next build tries a dead server again.
    pub fn finish(&self) -> BTreeSet<String> {
        let uploads = std::mem::take(&mut *self.uploads.lock());
        if !uploads.is_empty() {
            block_on(futures::future::join_all(uploads));
        }
        self.unreachable.store(false, Relaxed);
        self.unwritable.store(false, Relaxed);
        std::mem::take(&mut self.warnings.lock())
    }

    /// The entries of every key.
    async fn entries(&self) -> Result<Vec<ObjectMeta>, String> {
        let (mut listing, mut entries) = (self.store()?.list(Some(&self.home)), Vec::new());
        while let Some(entry) = within(1 << 20, listing.try_next()).await?.flatten() {
            entries.push(entry);
        }
        Ok(entries)
    }

    pub fn usage(&self) -> Result<Usage> {
        let _ = self.store();
        let entries =
            block_on(self.entries()).context(|| format!("cannot list {}", self.remote.name()))?;
        Ok(entries.iter().map(|entry| entry.size).collect())
    }

    /// By the time of writing: object stores keep no time of last use.
    pub fn prune(&self, older_than: Duration) -> Result<Usage> {
        let _ = self.store();
        let is_old = |entry: &ObjectMeta| {
            SystemTime::from(entry.last_modified)
                .elapsed()
                .unwrap_or_default()
                >= older_than
        };
        let remove = |entry: ObjectMeta| async move {
            within(0, self.store()?.delete(&entry.location))
                .await
                .map(|_| entry.size)
        };
        let removed: Result<Vec<u64>, String> = block_on(async {
            let old = futures::stream::iter(self.entries().await?.into_iter().filter(is_old));
            old.map(remove)
                .buffer_unordered(UPLOADS_AT_ONCE)
                .try_collect()
                .await
        });
        Ok(removed
            .context(|| format!("cannot prune {}", self.remote.name()))?
            .into_iter()
            .collect())
    }
}

/// Gives a request the time that `bytes` may take. `None` if the object is not there.
pub async fn within<T>(
    bytes: u64,
    request: impl Future<Output = object_store::Result<T>>,
) -> Result<Option<T>, String> {
    let limit = PATIENCE + Duration::from_secs(bytes / SLOWEST_BYTES_A_SECOND);
    let started = Instant::now();
    let answer = tokio::time::timeout(limit, request).await;
    let status = match &answer {
        Ok(Ok(_)) => "done",
        Ok(Err(object_store::Error::NotFound { .. })) => "not found",
        Ok(Err(_)) => "failed",
        Err(_) => "no answer",
    };
    tracing::debug!(took = ?started.elapsed(), "a request to the shared cache: {status}");
    match answer {
        Ok(Ok(answer)) => Ok(Some(answer)),
        Ok(Err(object_store::Error::NotFound { .. })) => Ok(None),
        Ok(Err(error)) => {
            // The outer messages hold the URL, which may be signed.
            let cause =
                std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
            Err(cause
                .map(|cause| {
                    cause
                        .to_string()
                        .lines()
                        .next()
                        .unwrap_or_default()
                        .chars()
                        .take(200)
                        .collect()
                })
                .unwrap_or_default())
        }
        Err(_) => Err(format!(
            "no answer in {}",
            humantime::format_duration(limit)
        )),
    }
}
