//! What a front end may ask of the world beyond the project's files.

use serde::Serialize;

use crate::base::{Diagnostic, ProjectPath, Result};
use crate::cloud::aws::{AssumedRole, Fact};

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub enum Question {
    /// What a program prints. With `is_global`, one run answers for every directory.
    Command {
        argv: Vec<String>,
        dir: ProjectPath,
        /// The directory whose files are to be copied there first.
        copy_of: Option<ProjectPath>,
        is_global: bool,
    },
    /// The value of this call in HCL, as JSON: a list of it, or an empty one if it fails.
    Call(String),
    Time,
    Aws(Fact, Option<AssumedRole>),
}

pub trait Host: Sync {
    /// Static commands, and a look at another commit, get no answers.
    fn answers(&self) -> bool;

    /// Who is logged in is the same for any commit, and takes no program of the project's.
    fn tells_login(&self) -> bool {
        self.answers()
    }

    /// The engine's command that the run stands for, such as `plan`.
    fn command(&self) -> &str {
        "plan"
    }

    /// Each question is put once for a graph.
    fn answer(&self, question: &Question) -> Result<String>;

    /// The directory with the files of a module source, which is fetched if that is allowed.
    fn package(&self, address: &str) -> Result<ProjectPath>;
}

/// A host that refuses everything.
pub struct Silent;

impl Host for Silent {
    fn answers(&self) -> bool {
        false
    }

    fn answer(&self, _: &Question) -> Result<String> {
        Err(Diagnostic::new("nothing is run here"))
    }

    fn package(&self, _: &str) -> Result<ProjectPath> {
        Err(Diagnostic::new("nothing is fetched here"))
    }
}
