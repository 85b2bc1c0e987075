//! The names by which a project, its repository and its units are found.

pub const BUILDFILE: &str = "Buildfile";

pub const UNIT_FILES: [&str; 2] = ["terragrunt.hcl.json", "terragrunt.hcl"];

pub const STACK_FILE: &str = "terragrunt.stack.hcl";
