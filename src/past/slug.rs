//! A unit's name in file names, which outlives the unit.

use crate::files::Digest;

/// A file name for a unit's id, which no other id has.
pub fn slug(id: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_@".contains(c);
    let safe = id.chars().map(|c| if is_safe(c) { c } else { '_' });
    let name: String = safe.take(60).collect();
    format!("{name}-{}", &Digest::of(id.as_bytes()).short()[..8])
}
