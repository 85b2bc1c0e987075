//! The files and the variable that keep some of them out of a run over all.

use std::path::Path;

use super::evaluation::Shared;
use super::options::EXCLUDED_DIRS;
use crate::base::{Context, Diagnostic, Place, ProjectPath, Result};
use crate::files::matcher;

const EXCLUDES: &str = ".terragrunt-excludes";
const FILTERS: &str = ".terragrunt-filters";

/// Terragrunt reads these where it is started, which may be any directory above the unit.
pub fn is_left_out(shared: &Shared) -> Result<bool> {
    let mut dir = shared.origin.dir.clone();
    let excluded = EXCLUDED_DIRS.get(shared.context.tree).unwrap_or_default();
    let mut is_named = false;
    while !dir.is_root() && !dir.is_outside() {
        dir = dir.parent();
        for pattern in excluded.split_terminator(',') {
            let globs = matcher(&[shared.locate(&dir, pattern.trim())])?;
            is_named |= Path::new(shared.origin.dir.as_str())
                .ancestors()
                .any(|it| globs.is_match(it));
        }
        for name in [EXCLUDES, FILTERS] {
            is_named |= names_unit(shared, &dir.join(name))?;
        }
    }
    Ok(is_named)
}

fn names_unit(shared: &Shared, file: &ProjectPath) -> Result<bool> {
    let tree = shared.context.tree;
    if !tree.kind(file).may_be_file() {
        return Ok(false);
    }
    let bytes = tree.read(file).context(|| format!("cannot read {file}"))?;
    let mut is_named = false;
    for (number, line) in (1..).zip(String::from_utf8_lossy(&bytes).lines()) {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let place = Place::line(file.clone(), number);
        let pattern = match file.name() {
            EXCLUDES => line,
            _ => negated_path(line).ok_or_else(|| unfollowed(&place))?,
        };
        let globs = matcher(&[shared.locate(&file.parent(), pattern)]);
        let globs = globs.map_err(|error| error.at(place))?;
        is_named |= globs.is_match(shared.origin.dir.as_str());
    }
    Ok(is_named)
}

fn negated_path(filter: &str) -> Option<&str> {
    let path = filter.strip_prefix("!./")?;
    let is_plain = !path.contains(['|', '^']) && !path.contains("...");
    is_plain.then_some(path)
}

fn unfollowed(place: &Place) -> Diagnostic {
    Diagnostic::new("tfgraph follows only those filters that leave out a path")
        .at(place.clone())
        .hint("write it as `!./PATH`, or give it to Terragrunt with `--filter`")
}
