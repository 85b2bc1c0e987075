//! The one error type: what is wrong, where, and what to do. It does not know how it is drawn.

use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use super::ProjectPath;

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// A range in a file. Lines and columns count from 1, columns in characters; the end is exclusive.
/// Column 0 means that only the line is known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub file: ProjectPath,
    pub line: u32,
    pub column: u32,
    pub end_line: u32,
    pub end_column: u32,
}

impl Place {
    pub fn line(file: ProjectPath, line: u32) -> Place {
        Place {
            file,
            line,
            column: 0,
            end_line: line,
            end_column: 0,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Boxed, so that a `Result` stays as small as its value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic(Box<Fields>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fields {
    /// One line that says what is wrong.
    pub message: String,
    pub place: Option<Place>,
    /// Further lines, such as an engine's explanation or a command's output.
    pub detail: Option<String>,
    /// What to do about it.
    pub hint: Option<String>,
    /// Nothing is wrong but that nobody has agreed to it.
    #[serde(skip)]
    pub lacks_review: bool,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Diagnostic {
        Diagnostic(Box::new(Fields {
            message: message.into(),
            place: None,
            detail: None,
            hint: None,
            lacks_review: false,
        }))
    }

    pub fn at(mut self, place: impl Into<Option<Place>>) -> Diagnostic {
        self.0.place = place.into();
        self
    }

    pub fn detail(mut self, detail: impl Into<String>) -> Diagnostic {
        self.0.detail = Some(detail.into()).filter(|text| !text.trim().is_empty());
        self
    }

    /// For users' patterns that are written against an engine's output.
    pub fn as_engine_prints(&self) -> String {
        format!(
            "Error: {}\n\n{}\n",
            self.message,
            self.detail.as_deref().unwrap_or_default()
        )
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Diagnostic {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn for_lack_of_review(mut self) -> Diagnostic {
        self.0.lacks_review = true;
        self
    }

    /// Makes the closest of `known` the hint, if one is close to `name`.
    pub fn suggest<S: AsRef<str>>(
        self,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Diagnostic {
        match did_you_mean(name, known) {
            Some(close) => self.hint(format!("did you mean `{close}`?")),
            None => self,
        }
    }
}

impl Deref for Diagnostic {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.0
    }
}

impl DerefMut for Diagnostic {
    fn deref_mut(&mut self) -> &mut Fields {
        &mut self.0
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Diagnostic {}

/// Turns any error into a diagnostic that says what was being done.
pub trait Context<T> {
    fn context<S: fmt::Display>(self, doing: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn context<S: fmt::Display>(self, doing: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|error| Diagnostic::new(format!("{}: {error}", doing())))
    }
}

fn did_you_mean<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    known
        .into_iter()
        .map(|candidate| {
            (
                strsim::damerau_levenshtein(name, candidate.as_ref()),
                candidate,
            )
        })
        .filter(|(distance, _)| *distance <= name.len().div_ceil(3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate.as_ref().to_owned())
}
