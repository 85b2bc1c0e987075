//! tfgraph's own environment, which every program that it starts inherits.

/// Each name with its value. Bytes that are no UTF-8 are replaced.
pub fn inherited_variables() -> impl Iterator<Item = (String, String)> {
    let text = |bytes: std::ffi::OsString| bytes.to_string_lossy().into_owned();
    std::env::vars_os().map(move |(name, value)| (text(name), text(value)))
}
