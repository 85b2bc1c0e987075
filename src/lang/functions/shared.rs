//! Makes a pure function of a large text once for all its callers. Each caller still reads the file and
//! marks the result itself, so no read and no secret is lost. Nothing here reaches the disk.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::base::{Once, Result};
use crate::files::Digest;
use crate::lang::{Value, limits};

/// A shorter text is decoded sooner than it is looked up.
const SHORTEST: usize = 1024;

static RESULTS: LazyLock<Once<(&str, Digest), Result<Value>>> = LazyLock::new(Once::default);
static TEXTS: LazyLock<Mutex<Texts>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Texts {
    /// By address. Each text is held, so that no other can get its address.
    digests: HashMap<usize, (Arc<[u8]>, Digest)>,
    /// Of the texts and the results, as values are measured.
    size: usize,
}

impl Texts {
    /// Starts afresh at the limit, so that a long `watch` does not grow.
    fn grow(&mut self, size: usize) {
        self.size += size;
        if self.size > limits::VALUE_SIZE {
            *self = Texts::default();
            RESULTS.clear();
        }
    }
}

fn digest_of(text: &Arc<[u8]>) -> Digest {
    let address = text.as_ptr().addr();
    if let Some((_, digest)) = TEXTS.lock().digests.get(&address) {
        return *digest;
    }
    let digest = Digest::of(text);
    let mut texts = TEXTS.lock();
    texts.digests.insert(address, (text.clone(), digest));
    texts.grow(text.len() / 16);
    digest
}

/// `compute` must depend on nothing but the text.
pub(super) fn once(
    name: &'static str,
    text: &Arc<[u8]>,
    compute: impl FnOnce() -> Result<Value>,
) -> Result<Value> {
    if text.len() < SHORTEST {
        return compute();
    }
    RESULTS.get((name, digest_of(text)), || {
        let result = compute();
        TEXTS.lock().grow(result.as_ref().map_or(1, Value::size));
        result
    })
}
