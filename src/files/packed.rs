//! A part of a stored value that most runs never look at.

use std::ops::Deref;
use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Digest;
use super::digest::encode;

const SOUND: &str = "only this binary packs what it reads";

/// Stays encoded until it is first used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Packed<T> {
    #[serde(with = "serde_bytes")]
    encoded: Vec<u8>,
    #[serde(skip, default = "OnceLock::new")]
    decoded: OnceLock<T>,
}

impl<T: Serialize> Packed<T> {
    pub fn new(value: &T) -> Packed<T> {
        Packed {
            encoded: encode(value),
            decoded: OnceLock::new(),
        }
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.encoded)
    }
}

impl<T: DeserializeOwned> Packed<Vec<T>> {
    /// Decodes one item at a time, and keeps none.
    pub(super) fn stream(&self) -> impl Iterator<Item = T> {
        let (count, mut rest) = postcard::take_from_bytes::<usize>(&self.encoded).expect(SOUND);
        (0..count).map(move |_| {
            let (item, after) = postcard::take_from_bytes(rest).expect(SOUND);
            rest = after;
            item
        })
    }
}

impl<T: Serialize + Default> Default for Packed<T> {
    fn default() -> Packed<T> {
        Packed::new(&T::default())
    }
}

impl<T> PartialEq for Packed<T> {
    fn eq(&self, other: &Packed<T>) -> bool {
        self.encoded == other.encoded
    }
}

impl<T: DeserializeOwned> Deref for Packed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.decoded
            .get_or_init(|| postcard::from_bytes(&self.encoded).expect(SOUND))
    }
}
