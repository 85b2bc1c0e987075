//! The names by which a project, its repository and its units are found.

use std::path::{Path, PathBuf};

pub const BUILDFILE: &str = "Buildfile";

/// The nearest directory with a Buildfile, else the git work tree, else `start`.
pub fn find_root(start: &Path) -> PathBuf {
    let buildfile = start.ancestors().find(|dir| dir.join(BUILDFILE).is_file());
    buildfile
        .or_else(|| start.ancestors().find(|dir| dir.join(".git").exists()))
        .unwrap_or(start)
        .to_owned()
}

pub const UNIT_FILES: [&str; 2] = ["terragrunt.hcl.json", "terragrunt.hcl"];

pub const STACK_FILE: &str = "terragrunt.stack.hcl";
