//! The files that tools and editors leave, told by their names.

use crate::base::ProjectPath;
use crate::files::{Kind, Tree, is_a_tools};

/// What tools leave in a directory, and no one means as an input.
pub fn is_debris(name: &str) -> bool {
    const ENDS: [&str; 5] = [".tfstate", ".orig", ".rej", ".bak", ".tmp"];
    is_engines_own(name)
        || is_an_editors(name)
        || matches!(
            name,
            ".DS_Store" | "Thumbs.db" | ".idea" | ".vscode" | "crash.log"
        )
        || ENDS.iter().any(|end| name.ends_with(end))
}

/// A swap file, a lock on an open file, or the copy that a save leaves.
pub fn is_an_editors(name: &str) -> bool {
    const ENDS: [&str; 7] = [
        ".swp",
        ".swo",
        ".swx",
        "~",
        ".kate-swp",
        "___jb_tmp___",
        "___jb_old___",
    ];
    ENDS.iter().any(|end| name.ends_with(end))
        || name == "4913"
        || name.starts_with(".#")
        || name.starts_with(".~lock.")
        || name.starts_with('#') && name.ends_with('#')
}

/// Never an input, not even inside a directory that the code names.
pub fn is_engines_own(name: &str) -> bool {
    let is_backup = name.contains(".tfstate.") && name.ends_with(".backup");
    is_a_tools(name)
        || matches!(name, "errored.tfstate" | "terraform.tfstate")
        || is_backup
        || name.starts_with('.') && name.ends_with(".lock.info")
}

/// Whether a path that the code names lies in a tool's directory, and so is no input. One of git's files is: a provider
/// may read the commit's id there.
pub fn lies_with_a_tool(tree: &dyn Tree, path: &ProjectPath) -> bool {
    let is_gits_file = |name: &str| name == ".git" && tree.kind(path) == Kind::File;
    path.parent()
        .as_str()
        .split('/')
        .any(|name| is_engines_own(name) && !is_gits_file(name))
}
