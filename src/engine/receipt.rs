//! What a finished `init` has left in a data directory, by which damage there is noticed.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::files::Digest;

/// Where the engine notes the selected workspace.
pub const SELECTED: &str = "environment";

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub key: Digest,
    pub modules_key: Digest,
    pub files: Vec<(PathBuf, Option<(u64, SystemTime)>)>,
}

impl Receipt {
    pub fn is_sound(&self, data_dir: &Path) -> bool {
        self.files
            .iter()
            .all(|(name, seen)| size_and_time(&data_dir.join(name)) == *seen)
    }
}

fn size_and_time(file: &Path) -> Option<(u64, SystemTime)> {
    let found = file.metadata().ok()?;
    Some((found.len(), found.modified().ok()?))
}

/// The data directory's files. Two of them must also stay absent if they are.
pub fn survey(data_dir: &Path) -> Vec<(PathBuf, Option<(u64, SystemTime)>)> {
    let walk = |name| {
        walkdir::WalkDir::new(data_dir.join(name))
            .follow_links(name == "providers")
            .into_iter()
    };
    let trees = ["providers", "modules"]
        .into_iter()
        .flat_map(|name| walk(name).filter_entry(|e| e.file_name() != ".git"));
    let files = trees
        .flatten()
        .filter(|entry| entry.file_type().is_file())
        .map(walkdir::DirEntry::into_path);
    let files = files.chain([SELECTED, "terraform.tfstate"].map(|name| data_dir.join(name)));
    files
        .map(|file| {
            (
                file.strip_prefix(data_dir).unwrap_or(&file).to_owned(),
                size_and_time(&file),
            )
        })
        .collect()
}
