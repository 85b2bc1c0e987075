//! A provider's unpacked package, with the checksum by which a lock file knows it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{Context, SHA256};
use walkdir::WalkDir;

use crate::base::Once;
use crate::cloud::Doubt;
use crate::files::{Digest, Stamp, load_value, save_value, user_cache};

const VERSION: u32 = 1;

#[derive(Clone)]
pub struct Package {
    /// Such as `registry.opentofu.org/hashicorp/aws`.
    pub address: String,
    pub(super) program: PathBuf,
    /// `h1:…`
    pub(super) checksum: String,
}

impl Package {
    /// The engine does not check a provider that it reattaches to, so this does. `locked` is the provider's
    /// block in the lock file. A package is hashed once for as long as none of its files is touched.
    pub fn verified(address: &str, dir: &Path, locked: &str) -> Result<Package, Doubt> {
        let unreadable = |error: io::Error| {
            Doubt::new(format!("the package of {address} cannot be read: {error}"))
        };
        let dir = dir.canonicalize().map_err(unreadable)?;
        let files = files_in(&dir).map_err(unreadable)?;
        let checksum = remembered_checksum(&dir, &files)
            .ok_or_else(|| unreadable(io::ErrorKind::InvalidData.into()))?;
        if !locked.contains(&format!("\"{checksum}\"")) {
            return Err(Doubt::new(format!(
                "the lock file lacks the checksum of {address}"
            )));
        }
        let prefix = format!(
            "terraform-provider-{}",
            address.rsplit('/').next().unwrap_or_default()
        );
        let is_program = |name: &str| {
            !name.contains('/')
                && name
                    .strip_prefix(&prefix)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']))
        };
        let (program, _) = files
            .iter()
            .find(|(name, _)| is_program(name))
            .ok_or_else(|| Doubt::new(format!("the package of {address} has no program")))?;
        Ok(Package {
            address: address.to_owned(),
            program: dir.join(program),
            checksum,
        })
    }
}

/// In the order of their names.
fn files_in(dir: &Path) -> io::Result<Vec<(String, Stamp)>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(dir) {
        let path = entry?.into_path();
        let found = path.metadata()?;
        if !found.is_dir() {
            let name = path.strip_prefix(dir).map_err(io::Error::other)?;
            files.push((name.to_string_lossy().into_owned(), Stamp::of(&found)));
        }
    }
    files.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(files)
}

fn remembered_checksum(dir: &Path, files: &[(String, Stamp)]) -> Option<String> {
    static KNOWN: LazyLock<Once<Digest, Option<String>>> = LazyLock::new(Once::default);
    let key = Digest::of_value(&(dir.to_string_lossy(), files));
    KNOWN.get(key, || {
        let memory = user_cache("checksums").map(|it| it.join(key.to_string()));
        memory
            .as_ref()
            .and_then(|file| load_value(file, VERSION))
            .or_else(|| {
                let checksum = checksum(dir, files).ok()?;
                let _ = memory.map(|file| save_value(&file, VERSION, &checksum));
                Some(checksum)
            })
    })
}

/// Go's `dirhash`: the SHA-256 of what `sha256sum` prints for the files.
fn checksum(dir: &Path, files: &[(String, Stamp)]) -> io::Result<String> {
    let mut all = Context::new(&SHA256);
    let mut buffer = vec![0; 1 << 20];
    for (name, _) in files {
        let mut file = File::open(dir.join(name))?;
        let mut own = Context::new(&SHA256);
        while let length @ 1.. = file.read(&mut buffer)? {
            own.update(&buffer[..length]);
        }
        all.update(format!("{}  {name}\n", hex::encode(own.finish())).as_bytes());
    }
    Ok(format!("h1:{}", BASE64_STANDARD.encode(all.finish())))
}
