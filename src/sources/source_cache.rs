//! One copy of each pinned source for all of a user's checkouts. A branch or a range is not shared:
//! a new checkout must not get what that meant some time ago.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::address::ModuleSource;
use super::package::Package;
use crate::files::{Lock, copy_tree, make_dir, remove_all, tree_digest, user_cache, write_atomic};
use crate::process::Cancel;

/// The two places of one package. Each holds a record, and the directory that this names.
pub(super) struct SourceCache {
    record: String,
    checkout: PathBuf,
    shared: Option<PathBuf>,
}

impl SourceCache {
    pub fn open(source: &ModuleSource, checkout: PathBuf) -> SourceCache {
        SourceCache {
            record: source.record_name(),
            checkout,
            shared: (!source.floats()).then(|| user_cache("sources")).flatten(),
        }
    }

    /// Without the lock a package may be fetched twice, which does no harm.
    pub fn lock(&self, cancel: &Cancel) -> Option<Lock> {
        let dir = self.shared.as_ref().unwrap_or(&self.checkout);
        let file = dir.join(&self.record).with_extension("lock");
        Lock::acquire(&file, || (), &|| cancel.is_requested()).ok()?
    }

    /// Says whether the checkout has the package now.
    pub fn provide(&self) -> bool {
        let is_copied = |shared: &PathBuf| self.copy(shared, &self.checkout).is_ok();
        self.read(&self.checkout).is_ok() || self.shared.as_ref().is_some_and(is_copied)
    }

    /// Takes in what the checkout has fetched.
    pub fn collect(&self) {
        let record = fs::read(self.checkout.join(&self.record)).unwrap_or_default();
        let is_pinned = Package::from_record(&record).is_some_and(|it| !it.is_of_a_branch);
        if let Some(shared) = self.shared.as_ref().filter(|_| is_pinned) {
            let _ = self.copy(&self.checkout, shared);
        }
    }

    /// The record, and the name of a package that is as it was fetched.
    fn read(&self, store: &Path) -> io::Result<(Vec<u8>, String)> {
        let record = fs::read(store.join(&self.record))?;
        let content = Package::from_record(&record).map(|package| package.content);
        let content = content.filter(|content| is_intact(store, content));
        Ok((record, content.ok_or(io::ErrorKind::InvalidData)?))
    }

    fn copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (record, content) = self.read(from)?;
        if !is_intact(to, &content) {
            make_dir(to)?;
            let staging = tempfile::tempdir_in(to)?;
            let copy = staging.path().join("copy");
            copy_tree(&from.join(&content), &copy)?;
            let target = to.join(&content);
            // Another address may have brought the same content meanwhile.
            if !is_intact(to, &content) {
                remove_all(&target)?;
                fs::rename(copy, target)?;
            }
        }
        write_atomic(&to.join(&self.record), &record, 0o600)
    }
}

/// Whether a package in a store is as it was fetched.
pub fn is_intact(store: &Path, content: &str) -> bool {
    tree_digest(&store.join(content), |_| true).is_ok_and(|digest| digest.short() == content)
}
