//! Globs, compiled to match paths and names.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::base::{Context, ProjectPath, Result};

pub fn compile(pattern: &str, within_names: bool) -> Result<globset::Glob> {
    let glob = GlobBuilder::new(pattern)
        .literal_separator(within_names)
        .build();
    glob.map_err(|error| error.kind().to_string())
        .context(|| format!("`{pattern}` is not a valid glob"))
}

/// Matches the paths that the globs name.
pub fn matcher<'a>(globs: impl IntoIterator<Item = &'a ProjectPath>) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        set.add(compile(glob.as_str(), true)?);
    }
    set.build().context(|| "the globs are too large")
}
