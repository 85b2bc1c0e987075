//! One copy of each provider for all of a user's projects.
//!
//! The engines' own plugin cache is rewritten in place, which breaks whoever is running from it.
//! Here each `init` downloads into a directory of its own, a finished package is renamed to its
//! content's digest and never changed, and data directories hold links. The engine still checks
//! each package against the lock file.

use std::fs::{self};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::files::{
    Digest, Lock, load_value, make_dir, remove_all, save_value, tree_digest, user_cache,
};

const VERSION: u32 = 1;
const STAGING: &str = "download-";

pub(super) struct Packages(pub PathBuf);

impl Packages {
    /// Under the user's cache directory, or under `fallback` if that cannot be written.
    pub fn open(fallback: &Path) -> Packages {
        Packages(user_cache("providers").unwrap_or_else(|| fallback.join("providers")))
    }

    fn pointer(&self, address: &str, version: &str) -> PathBuf {
        let platform = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
        self.0
            .join("index")
            .join(address)
            .join(version)
            .join(platform)
    }

    /// The engine's name for the platform, and the package's directory.
    pub fn find(&self, address: &str, version: &str) -> Option<(String, PathBuf)> {
        load_value::<(String, PathBuf)>(&self.pointer(address, version), VERSION)
            .filter(|(_, dir)| dir.is_dir())
    }

    /// A lock file from another platform has only the checksum of this one's archive, by which the engine
    /// cannot judge an unpacked package. Once it has downloaded one, it adds that package's own checksum.
    pub fn completed(&self, locked: &str) -> Option<String> {
        load_value(&self.completion(locked), VERSION)
    }

    /// Both are a provider's block, before and after an `init`.
    pub fn note_completed(&self, locked: &str, completed: &str) -> io::Result<()> {
        save_value(&self.completion(locked), VERSION, &completed)
    }

    fn completion(&self, locked: &str) -> PathBuf {
        self.0
            .join("completed")
            .join(Digest::of(locked.as_bytes()).to_string())
    }

    /// Puts a package into a data directory, if there is one, so that `init` takes it as installed.
    pub fn offer(&self, data_dir: &Path, address: &str, version: &str) -> io::Result<()> {
        let Some((platform, package)) = self.find(address, version) else {
            return Ok(());
        };
        link(
            &package,
            &data_dir
                .join("providers")
                .join(address)
                .join(version)
                .join(platform),
        )
    }

    /// A plugin cache for one `init`. Those that a killed process left behind go after a day.
    pub fn staging(&self) -> io::Result<TempDir> {
        make_dir(&self.0)?;
        for entry in fs::read_dir(&self.0)?.flatten() {
            let age = entry
                .metadata()
                .and_then(|found| found.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            if entry.file_name().to_string_lossy().starts_with(STAGING)
                && age > Some(Duration::from_hours(24))
            {
                let _ = remove_all(&entry.path());
            }
        }
        tempfile::Builder::new().prefix(STAGING).tempdir_in(&self.0)
    }

    /// Takes in what `init` installed. A package in the user's own unpacked mirror stays where it
    /// is.
    pub fn collect(
        &self,
        data_dir: &Path,
        staging: &Path,
        address: &str,
        version: &str,
    ) -> io::Result<()> {
        let installed = fs::read_dir(data_dir.join("providers").join(address).join(version))
            .into_iter()
            .flatten();
        for place in installed
            .flatten()
            .map(|entry| entry.path())
            .filter(|place| place.is_dir())
        {
            let mut package = place.canonicalize()?;
            if package.starts_with(staging.canonicalize()?) {
                package = self.adopt(&package)?;
            } else if !place.is_symlink() {
                continue;
            }
            link(&package, &place)?;
            let found = (
                place
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned(),
                package,
            );
            if self.find(address, version).as_ref() != Some(&found) {
                save_value(&self.pointer(address, version), VERSION, &found)?;
            }
        }
        Ok(())
    }

    fn adopt(&self, download: &Path) -> io::Result<PathBuf> {
        let digest = tree_digest(download, |_| true)?;
        let home = self.0.join(digest.to_string());
        let _lock = Lock::acquire(&self.0.join("lock"), || (), &|| false)?;
        if tree_digest(&home, |_| true).ok() != Some(digest) {
            remove_all(&home)?;
            fs::rename(download, &home)?;
        }
        Ok(home)
    }
}

fn link(package: &Path, place: &Path) -> io::Result<()> {
    place.parent().map(make_dir).transpose()?;
    remove_all(place)?;
    symlink(package, place)
}
