//! How far outside the project a path can be an input.

use std::path::Path;

use super::ignores::{is_foreign, repository_top};
use super::tree::{Kind, Tree};
use crate::base::ProjectPath;

/// Code names these for the machines that it makes, and seldom means this one's.
const OF_THE_SYSTEM: [&str; 10] = [
    "/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr",
];

/// A path's name that is the same in every clone, if it lies in the repository.
pub fn in_repository(tree: &dyn Tree, path: &ProjectPath) -> ProjectPath {
    if !path.is_outside() {
        return path.clone();
    }
    let root = tree.root();
    let absolute = path.absolute(root);
    if absolute.starts_with(root) || absolute.starts_with(repository_top(root)) {
        return ProjectPath::new(&path.relative_to(&ProjectPath::root(), root));
    }
    path.clone()
}

/// Whether a directory is too wide to count with all its files: one above the repository, the home
/// directory, or one of the system's.
pub fn is_too_wide(tree: &dyn Tree, dir: &ProjectPath) -> bool {
    if !dir.is_outside() {
        return false;
    }
    let (top, dir_path) = (repository_top(tree.root()), dir.absolute(tree.root()));
    if dir_path.starts_with(top) {
        return false;
    }
    let holds_home = || {
        tree.getenv("HOME")
            .is_some_and(|home| Path::new(&home).starts_with(&dir_path))
    };
    let is_shared =
        || is_the_systems(dir) || dir_path.starts_with("/var/log") || dir.parent().as_str() == "/";
    top.starts_with(&dir_path) || dir.is_absolute() && (is_shared() || holds_home())
}

fn is_the_systems(path: &ProjectPath) -> bool {
    OF_THE_SYSTEM
        .iter()
        .any(|top| Path::new(path.as_str()).starts_with(top))
}

/// Whether text that may be no path at all, such as `/api/v1`, is taken for this one. Outside the
/// repository that must be a user's file, or a directory in their home.
pub fn is_likely_meant(tree: &dyn Tree, path: &ProjectPath) -> bool {
    if !is_foreign(tree, path) {
        return true;
    }
    let is_in_home = || {
        tree.getenv("HOME")
            .is_some_and(|home| Path::new(path.as_str()).starts_with(home))
    };
    !is_the_systems(path)
        && match tree.kind(path) {
            Kind::File | Kind::Absent => true,
            Kind::Dir => is_in_home(),
            Kind::Other | Kind::Unreadable => false,
        }
}
