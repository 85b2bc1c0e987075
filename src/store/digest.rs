//! BLAKE3 digests of content, and the keys of actions.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names content.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub(super) [u8; 32]);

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
        f.write_str(&hex::encode(self.0))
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
pub struct HashKey(pub(super) [u8; 32]);

impl HashKey {
    pub fn digest(&self, value: &(impl Serialize + ?Sized)) -> Digest {
        Digest(blake3::keyed_hash(&self.0, &encode(value)).into())
    }

    /// `action` keeps the keys of different kinds of work apart.
    pub fn key(&self, action: &str, inputs: &(impl Serialize + ?Sized)) -> Key {
        Key(self.digest(&(action, inputs)))
    }
}

fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_stdvec(value).expect("hashed values hold only sized sequences and maps")
}
