//! BLAKE3 digests of content, and the keys of actions.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::{Diagnostic, Result};

/// Names content.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        Digest(blake3::hash(bytes).into())
    }

    pub fn of_value(value: &(impl Serialize + ?Sized)) -> Digest {
        Digest::of(&encode(value))
    }

    /// Enough hex digits for a file name.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..8])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())
    }
}

/// Names an action by all that goes into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key(pub(super) Digest);

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Keyed hashing: without the key, a digest does not confirm a guess at a secret.
#[derive(Clone)]
pub struct HashKey(pub [u8; 32]);

impl HashKey {
    pub fn random() -> HashKey {
        HashKey(random())
    }

    pub fn digest(&self, value: &(impl Serialize + ?Sized)) -> Digest {
        Digest(blake3::keyed_hash(&self.0, &encode(value)).into())
    }

    /// `action` keeps the keys of different kinds of work apart.
    pub fn key(&self, action: &str, inputs: &(impl Serialize + ?Sized)) -> Key {
        Key(self.digest(&(action, inputs)))
    }
}

/// The secret that those who share a cache hold. Each use has its own key, derived from it.
pub struct CacheKey([u8; 32]);

impl CacheKey {
    pub const VARIABLE: &str = "TFGRAPH_CACHE_KEY";

    /// `None` for no text: CI systems give an empty variable to jobs that may not see a secret.
    pub fn parse(text: &str) -> Result<Option<CacheKey>> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(None);
        }
        let mut key = [0; 32];
        hex::decode_to_slice(text, &mut key).map_err(|_| {
            Diagnostic::new("TFGRAPH_CACHE_KEY is not 64 hex digits")
                .hint("`tfgraph cache keygen` prints a new key")
        })?;
        Ok(Some(CacheKey(key)))
    }

    pub fn derive(&self, purpose: &'static str) -> [u8; 32] {
        blake3::derive_key(purpose, &self.0)
    }
}

/// A new value for `TFGRAPH_CACHE_KEY`.
pub fn generate_key() -> String {
    hex::encode(random::<32>())
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    bytes
}

pub(super) fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    // Most values fit, and so need one allocation.
    let bytes = Vec::with_capacity(256);
    postcard::to_extend(value, bytes).expect("hashed values hold only sized sequences and maps")
}
