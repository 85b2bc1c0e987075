//! Atomic writes, and values stored with a version and a checksum.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Whether `path` lies inside a work directory, where whatever is in the way may be removed.
fn is_ours(path: &Path) -> bool {
    path.parent()
        .is_some_and(|dir| dir.iter().any(|name| name == NAME))
}

/// Makes a directory and its parents. Inside a work directory, it replaces a file that is in the
/// way.
pub fn make_dir(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir).or_else(|error| {
        let obstacle = dir
            .ancestors()
            .find(|path| is_ours(path) && path.symlink_metadata().is_ok() && !path.is_dir());
        fs::remove_file(obstacle.ok_or(error)?)?;
        fs::create_dir_all(dir)
    })
}

/// Removes a file, a link or a tree. It is no error if nothing is there.
pub fn remove_all(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Readers see the old content or the new, never a part. Makes the parents.
pub fn write_atomic(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    write_beside(path, bytes, mode)?.persist(path)?;
    Ok(())
}

/// The same for what cannot be made again: it is on the disk when this returns.
pub fn write_synced(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let file = write_beside(path, bytes, mode)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_name(path)
}

/// Waits until the disk has a file and its name.
pub fn sync_to_disk(path: &Path) -> io::Result<()> {
    fs::File::open(path)?.sync_all()?;
    sync_name(path)
}

fn sync_name(path: &Path) -> io::Result<()> {
    fs::File::open(dir_of(path))?.sync_all()
}

fn dir_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|dir| !dir.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// A temporary file that is ready to take the path's place.
fn write_beside(path: &Path, bytes: &[u8], mode: u32) -> io::Result<tempfile::NamedTempFile> {
    let dir = dir_of(path);
    make_dir(dir)?;
    let mut file = tempfile::Builder::new()
        .prefix(".tfgraph-")
        .tempfile_in(dir)?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    if is_ours(path) && path.is_dir() {
        remove_all(path)?;
    }
    Ok(file)
}

pub fn save_value<T: Serialize>(path: &Path, version: u32, value: &T) -> io::Result<()> {
    write_atomic(path, &pack(version, value)?, 0o600)
}

/// `None` if the file is missing, damaged or of another version.
pub fn load_value<T: DeserializeOwned>(path: &Path, version: u32) -> Option<T> {
    postcard::from_bytes(unpack(version, &fs::read(path).ok()?)?).ok()
}

/// The version, the value, and a checksum of both.
pub fn pack<T: Serialize>(version: u32, value: &T) -> io::Result<Vec<u8>> {
    let mut bytes =
        postcard::to_extend(value, version.to_le_bytes().to_vec()).map_err(io::Error::other)?;
    let checksum = blake3::hash(&bytes);
    bytes.extend(checksum.as_bytes());
    Ok(bytes)
}

/// The encoded value inside what [`pack`] made.
pub fn unpack(version: u32, bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk::<32>()?;
    content
        .strip_prefix(&version.to_le_bytes())
        .filter(|_| blake3::hash(content) == *checksum)
}

pub(super) const NAME: &str = ".tfgraph";
