//! GitHub Actions' workflow commands: annotations and folds. Its runner obeys any line of a log
//! that starts with `::` or holds `##[`, so those are broken up in all other text.

use std::collections::HashSet;
use std::path::Path;

use super::defuse::{defuse, in_actions};
use super::document::{Document, Error};
use super::stream::{out, raw_err};
use crate::base::{Diagnostic, ProjectPath};
use crate::files::repository_top;

fn data(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

pub fn fold(title: &str, body: &str) -> String {
    format!(
        "::group::{}\n{}\n::endgroup::\n",
        data(title),
        defuse(body.trim_end())
    )
}

fn folded_plans(document: &Document) -> String {
    let plans = document
        .units
        .iter()
        .filter_map(|unit| Some((unit, unit.plan.as_ref()?)));
    plans
        .map(|(unit, plan)| fold(&format!("{}: {}", unit.id, unit.summary()), plan))
        .collect()
}

/// An annotation names its file from the top of the repository.
fn annotate(title: &str, error: &Error, root: &Path) -> String {
    let top = repository_top(root);
    let file = error
        .file
        .as_ref()
        .map(|file| ProjectPath::from_absolute(top, &root.join(file)));
    let place = file
        .zip(error.line)
        .map(|(file, line)| format!("file={},line={line},", property(file.as_str())));
    let text = Error {
        file: None,
        ..error.clone()
    }
    .text();
    format!(
        "::error {}title={}::{}\n",
        place.unwrap_or_default(),
        property(title),
        data(&text)
    )
}

/// Folds each plan, and annotates each error once. With `json`, stdout is taken, and the runner
/// reads stderr as well.
pub fn print_for_actions(
    document: &Document,
    failure: Option<&Diagnostic>,
    root: &Path,
    json: bool,
) {
    if !in_actions() {
        return;
    }
    // An apply has shown its plans already.
    let mut text = if document.has_applied() {
        String::new()
    } else {
        folded_plans(document)
    };
    let mut seen = HashSet::new();
    for entry in document.entries() {
        let new = entry
            .errors
            .iter()
            .filter(|error| seen.insert(error.text()));
        text.extend(new.map(|error| annotate(&entry.id, error, root)));
    }
    text.extend(failure.map(|failure| annotate("tfgraph", &failure.into(), root)));
    text.extend(
        document
            .warnings
            .iter()
            .map(|warning| format!("::warning::{}\n", data(warning))),
    );
    if json { raw_err(&text) } else { out(&text) }
}
