//! What a file's name says about it.

use crate::files::is_a_tools;
use crate::lang::{Flavor, is_config_file};

pub fn is_variable_file(name: &str) -> bool {
    name.ends_with(".tfvars") || name.ends_with(".tfvars.json")
}

/// Other tools use `.j2` too, so only these are rendered unasked.
pub fn is_engine_file(name: &str) -> bool {
    is_config_file(name, Flavor::Tofu) || is_variable_file(name)
}

/// What tools leave in a directory, and no one means as an input.
pub fn is_debris(name: &str) -> bool {
    is_engines_own(name)
        || name.ends_with(".tfstate")
        || matches!(
            name,
            ".DS_Store" | "Thumbs.db" | "4913" | ".idea" | ".vscode" | "crash.log"
        )
        || [
            ".swp",
            ".swo",
            ".swx",
            "~",
            ".orig",
            ".rej",
            ".bak",
            ".tmp",
            ".kate-swp",
            "___jb_tmp___",
            "___jb_old___",
        ]
        .iter()
        .any(|end| name.ends_with(end))
        || name.starts_with(".#")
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

pub fn is_test_or_prose(name: &str) -> bool {
    let name = name.to_lowercase();
    let ends = [".md", ".markdown", ".tfbackend", ".tfplan"];
    ends.iter().any(|end| name.ends_with(end))
        || [".tftest.", ".tofutest.", ".tfmock."]
            .iter()
            .any(|it| name.contains(it))
}
