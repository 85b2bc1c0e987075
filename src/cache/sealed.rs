//! Cache entries that only those can read who can decrypt certain files of the project.

use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit};
use serde::{Deserialize, Serialize};

use crate::base::ProjectPath;
use crate::files::{Digest, random};

/// Gives a keyed digest of the files' clear text; `None` if one cannot be decrypted.
pub type Unlock = Box<dyn Fn(&[ProjectPath]) -> Option<Digest> + Send + Sync>;

/// No other entry has this version. The content has one of its own.
pub(super) const VERSION: u32 = 0x8000_0001;

#[derive(Serialize, Deserialize)]
pub(super) struct Sealed {
    files: Vec<ProjectPath>,
    nonce: [u8; 24],
    #[serde(with = "serde_bytes")]
    encrypted: Vec<u8>,
}

fn cipher(files: &[ProjectPath], unlock: &Unlock) -> Option<XChaCha20Poly1305> {
    let key = blake3::derive_key("tfgraph 1 sealed entry", &unlock(files)?.0);
    Some(XChaCha20Poly1305::new(&key.into()))
}

impl Sealed {
    pub fn new(content: &[u8], files: &[ProjectPath], unlock: &Unlock) -> Option<Sealed> {
        let nonce = random::<24>();
        let compressed = zstd::encode_all(content, 0).ok()?;
        let encrypted = cipher(files, unlock)?.encrypt(&nonce.into(), &compressed[..]);
        Some(Sealed {
            files: files.to_vec(),
            nonce,
            encrypted: encrypted.ok()?,
        })
    }

    pub fn open(&self, unlock: &Unlock) -> Option<Vec<u8>> {
        let cipher = cipher(&self.files, unlock)?;
        let compressed = cipher.decrypt(&self.nonce.into(), &self.encrypted[..]);
        zstd::decode_all(&compressed.ok()?[..]).ok()
    }
}
