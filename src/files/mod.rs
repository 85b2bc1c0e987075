//! Traced reads of a project, digests, and what is remembered of both. Nothing here knows of Terraform.
//!
//! Every stored file carries a version and a checksum. Anything damaged is a miss, and a write that
//! fails is ignored.

mod digest;
mod disk;
mod footprint;
mod glob;
mod ignores;
mod map;
mod matching;
mod memo;
mod overlap;
mod overlay;
mod packed;
mod persist;
mod picture;
mod private_file;
mod probe;
mod reach;
mod shared_file;
mod trace;
mod tree;
mod user_cache;
mod view;
mod whole_dirs;
mod workdir;

#[cfg(test)]
mod tests;

pub use digest::{CacheKey, Digest, HashKey, Key, generate_key, random};
pub use disk::Stamp;
pub use footprint::Footprint;
pub use glob::{check_pattern, glob, glob_without};
pub use ignores::{Ignores, is_a_tools, is_dispensable, is_foreign, repository_top};
pub use matching::{compile, matcher};
pub use memo::{Memo, Traced};
pub use overlap::{fixed_part, is_glob, may_overlap};
pub use overlay::Overlay;
pub use packed::Packed;
pub use persist::{
    load_value, make_dir, pack, remove_all, save_value, sync_to_disk, unpack, write_atomic,
    write_synced,
};
pub use picture::Files;
pub use private_file::PrivateFile;
pub use probe::Probe;
pub use reach::{in_repository, is_likely_meant, is_too_wide};
pub use shared_file::{SharedFile, Stored};
pub use trace::{Trace, Tracker};
pub use tree::{Entry, Kind, Listing, Tree, unreadable};
pub use user_cache::user_cache;
pub use whole_dirs::{copy_tree, tree_digest};
pub use workdir::{Lock, Workdir};
