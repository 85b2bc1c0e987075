//! An engine's errors and warnings, read from its plain text. Source snippets, the values shown
//! beside them and a dumped state are left out, since they may hold secrets.

use std::path::PathBuf;

use super::phrases::Symptom;
use crate::base::{Diagnostic, Place, ProjectPath};
use crate::secrets::Secret;

const MOST_ERRORS: usize = 50;
const DETAIL_LIMIT: usize = 16 << 10;
/// Where the engines wrap text that goes to a file.
const WIDTH: usize = 77;

#[derive(Clone, Debug)]
pub struct Failure {
    /// Never empty. Files are named as the engine named them, from its working directory.
    pub errors: Vec<Diagnostic>,
    pub log: Option<PathBuf>,
    pub interrupted: bool,
    pub timed_out: bool,
    /// The engine did nothing, because another one was using the state or its store.
    pub met_lock: bool,
    /// A new state is not in its backend, so nothing may be planned again before it is pushed.
    pub left_unsaved_state: bool,
    /// A new state that the engine could only print. This may be its only copy.
    pub dumped_state: Option<Secret>,
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Failure {
        Failure::of(vec![error])
    }
}

impl Failure {
    pub fn of(errors: Vec<Diagnostic>) -> Failure {
        Failure {
            errors,
            log: None,
            interrupted: false,
            timed_out: false,
            met_lock: false,
            left_unsaved_state: false,
            dumped_state: None,
        }
    }

    pub(super) fn interrupted() -> Failure {
        Failure {
            interrupted: true,
            ..Diagnostic::new("interrupted").into()
        }
    }

    pub fn of_unsaved_state(error: Diagnostic) -> Failure {
        Failure {
            left_unsaved_state: true,
            ..error.into()
        }
    }

    pub fn shows(&self, symptom: Symptom) -> bool {
        self.errors.iter().any(|error| symptom.shows_in(error))
    }

    /// The id of the state lock that another holds.
    pub fn lock_id(&self) -> Option<&str> {
        self.errors
            .iter()
            .find_map(super::phrases::lock_id)
            .filter(|_| self.met_lock)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Severity {
    Error,
    Warning,
}

#[derive(PartialEq)]
enum Section {
    /// In no diagnostic of the wanted severity.
    Outside,
    /// After the summary, where the place and the snippet come.
    Head,
    Detail,
}

/// Takes an engine's output line by line, and collects the diagnostics of one severity.
pub(super) struct ErrorText {
    wanted: Severity,
    found: Vec<Diagnostic>,
    /// What belongs to no diagnostic, such as a crash's or a wrapper's words.
    stray: String,
    section: Section,
    last_width: usize,
    in_state: bool,
}

impl ErrorText {
    pub fn of(wanted: Severity) -> ErrorText {
        ErrorText {
            wanted,
            found: Vec::new(),
            stray: String::new(),
            section: Section::Outside,
            last_width: 0,
            in_state: false,
        }
    }

    pub fn line(&mut self, line: &str) {
        if is_debug_log(line) {
            return;
        }
        let opens_state = line == "{" && self.section != Section::Detail
            || line.starts_with("  \"terraform_version\":");
        if self.in_state || opens_state {
            self.in_state = line != "}";
        } else if line.starts_with("{\"") && line.contains("\"lineage\"") {
            // A whole state on one line.
        } else if line.starts_with("As a result of the above problems") {
            // They were about the CLI configuration, and the engine goes on.
            self.found.clear();
            self.section = Section::Outside;
        } else if line.starts_with("─────") {
            self.section = Section::Outside;
        } else if let Some((severity, summary)) = heading(line).filter(|_| self.last_width == 0) {
            self.section = Section::Outside;
            if severity == self.wanted && self.found.len() < MOST_ERRORS {
                self.found.push(Diagnostic::new(summary.trim()));
                self.section = Section::Head;
            }
        } else {
            self.body(line);
        }
        self.last_width = match self.section {
            Section::Outside => 0,
            _ => line.chars().count(),
        };
    }

    fn body(&mut self, line: &str) {
        let current = self.found.last_mut();
        let Some(error) = current.filter(|_| self.section != Section::Outside) else {
            if !is_snippet(line) {
                append(&mut self.stray, line, 0);
            }
            return;
        };
        let address = line
            .strip_prefix("  with ")
            .and_then(|it| it.strip_suffix(','));
        let is_prose = !(line.is_empty() || line.starts_with(' ') || is_snippet(line));
        if let Some(place) = line.strip_prefix("  on ").and_then(place) {
            error.place.get_or_insert(place);
            self.section = Section::Head;
        } else if let Some(address) = address {
            error.message = format!("{} (in {address})", error.message);
        } else if self.section == Section::Detail || is_prose {
            self.section = Section::Detail;
            append(error.detail.get_or_insert_default(), line, self.last_width);
        }
    }

    /// The diagnostics, and the rest of the text.
    pub fn finish(mut self) -> (Vec<Diagnostic>, String) {
        for error in &mut self.found {
            error.detail = error.detail.as_deref().map(|text| text.trim().to_owned());
        }
        self.found.dedup();
        (self.found, self.stray.trim().to_owned())
    }
}

fn heading(line: &str) -> Option<(Severity, &str)> {
    match line.split_once(": ")? {
        ("Error", summary) => Some((Severity::Error, summary)),
        ("Warning", summary) => Some((Severity::Warning, summary)),
        _ => None,
    }
}

/// Undoes the engine's wrapping, so that a phrase or a secret with spaces in it can be found again.
fn append(text: &mut String, line: &str, last_width: usize) {
    if text.len() + line.len() >= DETAIL_LIMIT {
        return;
    }
    let first_word = line.split(' ').next().unwrap_or_default().chars().count();
    let was_wrapped = first_word > 0 && last_width > 0 && last_width + 1 + first_word >= WIDTH;
    text.push(if was_wrapped { ' ' } else { '\n' });
    text.push_str(line);
}

/// From `main.tf line 3, in resource "a" "b":`.
fn place(text: &str) -> Option<Place> {
    let (file, rest) = text.split_once(" line ")?;
    let line = rest.split([',', ':']).next()?.parse().ok()?;
    (!file.starts_with('<')).then(|| Place::line(ProjectPath::new(file), line))
}

fn is_snippet(line: &str) -> bool {
    let line = line.trim_start();
    let number = line.split_once(':').map(|(number, _)| number);
    line.starts_with(['├', '│']) || number.is_some_and(|it| it.parse::<u32>().is_ok())
}

/// What `TF_LOG` adds: `2025-01-02T03:04:05.678Z [TRACE] …`.
fn is_debug_log(line: &str) -> bool {
    let time = line.split_once(" [").map(|(time, _)| time);
    line.starts_with(|first: char| first.is_ascii_digit())
        && time.is_some_and(|time| time.contains('T') && !time.contains(' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn errors_in(text: &str) -> (Vec<Diagnostic>, String) {
        let mut errors = ErrorText::of(Severity::Error);
        text.lines().for_each(|line| errors.line(line));
        errors.finish()
    }

    #[test]
    fn a_dumped_state_is_left_out() {
        let indented = "{\n  \"version\": 4,\n  \"terraform_version\": \"1\",\n  \"lineage\": \"x\",\n  \"p\": \"hunter2\"\n}";
        for state in [indented, "{\"lineage\":\"x\",\"p\":\"hunter2\"}"] {
            let (errors, stray) = errors_in(&format!(
                "{state}\n\nError: Failed to save state\n\nIt broke.\n{state}\n"
            ));
            assert_eq!(errors[0].message, "Failed to save state");
            assert!(!format!("{errors:?}{stray}").contains("hunter2"));
        }
    }

    #[test]
    fn only_a_held_lock_has_an_id_to_free() {
        let info = "Error message: busy\nLock Info:\n  ID:        4f-2\n";
        for (summary, expected) in [
            ("Error acquiring the state lock", Some("4f-2")),
            ("local-exec provisioner error", None),
        ] {
            let (errors, _) = errors_in(&format!("Error: {summary}\n\n{info}"));
            let failure = Failure {
                met_lock: super::super::phrases::say_locked(&errors),
                ..Failure::of(errors)
            };
            assert_eq!(failure.lock_id(), expected);
        }
    }
}
