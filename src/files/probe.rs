//! What is at a path, as a trace keeps it.

use serde::{Deserialize, Serialize};

use super::Digest;

/// What is at a path once symlinks are followed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Probe {
    Absent,
    File {
        digest: Digest,
        executable: bool,
    },
    Dir,
    Unreadable,
    /// A link loop, a socket or a device.
    Special,
}
