//! An error as it may be shown.

use crate::base::{Diagnostic, Place};
use crate::files::Tree;
use crate::secrets::Mask;

/// A diagnostic without its secrets, and with the line that it points to where that is safe to show.
#[derive(Clone)]
pub struct ShownError {
    pub diagnostic: Diagnostic,
    pub line: Option<String>,
}

impl ShownError {
    pub fn new(diagnostic: Diagnostic, tree: &dyn Tree, mask: &Mask) -> ShownError {
        let line_of = |place: &Place| {
            let bytes = tree.read(&place.file).ok()?;
            let text = String::from_utf8_lossy(&bytes);
            let mut lines = text.trim_start_matches('\u{feff}').lines();
            Some(lines.nth(place.line.checked_sub(1)? as usize)?.to_owned())
        };
        ShownError::with_line(diagnostic, line_of, mask)
    }

    /// For a caller that has many errors in one file, and splits it into lines once.
    pub fn with_line(
        diagnostic: Diagnostic,
        line_of: impl FnOnce(&Place) -> Option<String>,
        mask: &Mask,
    ) -> ShownError {
        const LONGEST_LINE: usize = 500;
        let place = diagnostic
            .place
            .as_ref()
            .filter(|place| is_code(place.file.name()));
        let line = place.and_then(line_of).map(|line| mask.text(&line));
        ShownError {
            diagnostic: mask.diagnostic(diagnostic),
            line: line.filter(|line| line.len() <= LONGEST_LINE),
        }
    }
}

/// Any other file may be a variable file, whose lines hold secrets that nobody has declared yet.
fn is_code(name: &str) -> bool {
    let endings = [".tf", ".tofu", ".tf.json", ".tofu.json", ".j2"];
    name.starts_with("Buildfile")
        || endings.iter().any(|end| name.ends_with(end)) && !name.contains(".tfvars")
}
