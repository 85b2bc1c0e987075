//! A directory of configuration, and why it is or is not a stack.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::ProjectPath;
use crate::files::Traced;
use crate::lang::Flavor;

/// What discovery needs of a directory. Templates are read as text, not rendered.
#[derive(Serialize, Deserialize)]
pub struct Outline {
    pub has_backend: bool,
    /// It holds only version constraints and `moved` blocks, and no state.
    pub is_fragment: bool,
    pub calls: Vec<ProjectPath>,
    /// Globs of what a `source` with a variable may call.
    pub possible_calls: Vec<ProjectPath>,
    pub has_state: bool,
    /// Its own regular configuration files.
    pub files: Vec<ProjectPath>,
    /// What its symlinked configuration files point to.
    pub links: Vec<ProjectPath>,
    /// One of its configuration files that cannot be read.
    pub unreadable: Option<ProjectPath>,
    pub evidence: Option<Evidence>,
}

pub struct Candidate {
    pub dir: ProjectPath,
    pub verdict: Verdict,
    pub outline: Arc<Traced<Outline>>,
}

impl Candidate {
    /// Whether all of its configuration is among these files.
    pub fn has_only(&self, files: &HashSet<ProjectPath>) -> bool {
        let outline = &self.outline.value;
        outline.links.is_empty() && outline.files.iter().all(|it| files.contains(it))
    }
}

#[derive(Clone, PartialEq, Eq)]
pub enum Verdict {
    Declared,
    Listed,
    HasBackend,
    Uncalled,
    NotListed,
    Excluded,
    Overlay,
    LinkTargets,
    Terragrunt,
    /// It is the directory or the source of units that are read from Terragrunt's files.
    OfTerragruntUnits,
    Fragment,
    CalledBy(ProjectPath),
    Under(&'static str),
}

impl Verdict {
    pub fn is_stack(&self) -> bool {
        matches!(
            self,
            Verdict::Declared | Verdict::Listed | Verdict::HasBackend | Verdict::Uncalled
        )
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Verdict::Declared => f.write_str("a `stack` block names it"),
            Verdict::Listed => f.write_str("the project's `stacks` names it"),
            Verdict::HasBackend => f.write_str("it has a backend"),
            Verdict::Uncalled => f.write_str("no module calls it"),
            Verdict::NotListed => f.write_str("the project's `stacks` does not name it"),
            Verdict::Excluded => f.write_str("the project's `exclude` names it"),
            Verdict::Overlay => f.write_str("it is an overlay"),
            Verdict::LinkTargets => {
                f.write_str("its files are only the targets of other stacks' symlinks")
            }
            Verdict::Terragrunt => {
                f.write_str("Terragrunt runs it, and the project does not say `terragrunt = true`")
            }
            Verdict::OfTerragruntUnits => f.write_str("it is the code of Terragrunt units"),
            Verdict::Fragment => f.write_str("it holds only version constraints or `moved` blocks"),
            Verdict::CalledBy(caller) => write!(f, "it is a module that {caller} calls"),
            Verdict::Under(dir) => write!(f, "it lies under {dir}/"),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Evidence {
    pub flavor: Flavor,
    pub file: ProjectPath,
}
