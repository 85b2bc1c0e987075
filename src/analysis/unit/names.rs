//! What a file's name says about it.

use crate::lang::{Flavor, is_config_file};

pub fn is_variable_file(name: &str) -> bool {
    name.ends_with(".tfvars") || name.ends_with(".tfvars.json")
}

/// Other tools use `.j2` too, so only these are rendered unasked.
pub fn is_engine_file(name: &str) -> bool {
    is_config_file(name, Flavor::Tofu) || is_variable_file(name)
}

pub fn is_test_or_prose(name: &str) -> bool {
    let name = name.to_lowercase();
    let ends = [".md", ".markdown", ".tfbackend", ".tfplan"];
    ends.iter().any(|end| name.ends_with(end))
        || [".tftest.", ".tofutest.", ".tfmock."]
            .iter()
            .any(|it| name.contains(it))
}
