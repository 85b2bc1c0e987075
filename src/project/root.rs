//! Finds the project that a directory belongs to.

use std::path::{Path, PathBuf};

use super::buildfile::Buildfiles;
use super::landmarks::BUILDFILE;
use crate::base::{ProjectPath, Result};
use crate::files::{Files, repository_top};
use crate::lang::Parser;

/// The nearest directory with a Buildfile that no other includes, else the git work tree, else `start`.
pub fn find_root(start: &Path) -> PathBuf {
    let mut with_buildfile = start
        .ancestors()
        .filter(|dir| dir.join(BUILDFILE).is_file());
    let Some(nearest) = with_buildfile.next() else {
        return start
            .ancestors()
            .find(|dir| dir.join(".git").exists())
            .unwrap_or(start)
            .to_owned();
    };
    // Where that cannot be told, the outer project's error says why.
    let may_include = |outer: &&Path| {
        includes(outer, nearest).unwrap_or_else(|_| {
            outer.starts_with(repository_top(nearest)) && !has_project_block(nearest)
        })
    };
    with_buildfile
        .find(may_include)
        .unwrap_or(nearest)
        .to_owned()
}

fn includes(outer: &Path, inner: &Path) -> Result<bool> {
    let buildfiles = Buildfiles::read(&Files::open(outer, None), &Parser::default())?;
    Ok(buildfiles
        .paths()
        .contains(&ProjectPath::from_absolute(outer, &inner.join(BUILDFILE))))
}

/// An included file has none.
fn has_project_block(dir: &Path) -> bool {
    let buildfiles = Buildfiles::read(&Files::open(dir, None), &Parser::default());
    buildfiles.is_ok_and(|it| it.blocks("project").next().is_some())
}
