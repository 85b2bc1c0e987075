//! Whole directories outside the project, such as packages: their digests and copies.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use walkdir::WalkDir;

use super::digest::Digest;

/// The names, contents and run bits of the files under `dir`, and the targets of its symlinks, less
/// those whose name `counts` refuses.
pub fn tree_digest(dir: &Path, counts: impl Fn(&str) -> bool) -> io::Result<Digest> {
    /// Takes the place of the run bit.
    const SYMLINK: u32 = 1;
    let walk = walkdir::WalkDir::new(dir)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| counts(&entry.file_name().to_string_lossy())) {
        let path = entry?.into_path();
        let name = path.strip_prefix(dir).unwrap_or(&path);
        let name = name.to_string_lossy().into_owned();
        if let Ok(target) = fs::read_link(&path) {
            let target = blake3::hash(target.as_os_str().as_encoded_bytes());
            files.push((name, *target.as_bytes(), SYMLINK));
        } else if path.is_file() {
            let content = *blake3::Hasher::new()
                .update_reader(File::open(&path)?)?
                .finalize()
                .as_bytes();
            files.push((name, content, path.metadata()?.mode() & 0o100));
        }
    }
    Ok(Digest::of_value(&files))
}

pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in WalkDir::new(from)
        .min_depth(1)
        .into_iter()
        .filter_entry(|it| it.file_name() != ".git")
    {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir(&target)?;
        } else if entry.path_is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, &target)?;
        } else {
            fs::copy(entry.path(), &target)?;
        }
    }
    Ok(())
}
