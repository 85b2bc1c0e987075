//! How a command ends: its exit status, its refusal and its warnings.

use crate::base::{Diagnostic, Result};
use crate::files::Files;
use crate::report::{Level, draw, err};
use crate::run::ShownError;
use crate::secrets::Mask;

/// The exit statuses.
pub const SUCCESS: u8 = 0;

pub const FAILURE: u8 = 1;

pub const CHANGES: u8 = 2;

pub const INTERRUPTED: u8 = 130;

/// A command's exit status, or why it could not run.
pub type Exit = Result<u8, Refusal>;

pub enum Refusal {
    Plain(Diagnostic),
    /// About one unit.
    Unit(String, Vec<ShownError>),
}

impl From<Diagnostic> for Refusal {
    fn from(error: Diagnostic) -> Refusal {
        Refusal::Plain(error)
    }
}

impl Refusal {
    pub fn print(self) {
        let (about, problems) = match self {
            Refusal::Unit(id, problems) => (Some(id), problems),
            Refusal::Plain(error) => {
                let root = crate::project::find_root(&std::env::current_dir().unwrap_or_default());
                (
                    None,
                    vec![ShownError::new(
                        error,
                        &Files::open(&root, None),
                        &Mask::default(),
                    )],
                )
            }
        };
        for ShownError { diagnostic, line } in problems {
            err(&draw(
                Level::Error,
                about.as_deref(),
                &diagnostic,
                line.as_deref(),
                console::colors_enabled_stderr(),
            ));
        }
    }
}

pub fn warn(about: Option<&str>, diagnostic: &Diagnostic) {
    err(&draw(
        Level::Warning,
        about,
        diagnostic,
        None,
        console::colors_enabled_stderr(),
    ));
}
