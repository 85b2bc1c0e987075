//! JUnit XML: a test case for each unit, task and template.

use super::document::{Document, Entry};
use super::markup::{one_line, xml};
use super::wording::Gravity;

fn attribute(text: &str) -> String {
    xml(&one_line(text))
}

fn case(entry: &Entry) -> String {
    let reasons = attribute(&entry.reasons.join("; "));
    let verdict = match entry.gravity() {
        Gravity::Failed => format!(
            "<failure message=\"{reasons}\">{}</failure>",
            xml(&entry.error_text())
        ),
        Gravity::Blocked | Gravity::Waits => format!(
            "<skipped message=\"{}: {reasons}\"/>",
            attribute(&entry.status)
        ),
        _ => String::new(),
    };
    let remarks = String::from_iter(
        entry
            .policies
            .iter()
            .map(|(name, said)| format!("{name}: {said}\n")),
    );
    let said = xml(&format!(
        "{}\n{remarks}{}",
        entry.summary(),
        entry.plan.as_deref().unwrap_or_default()
    ));
    let (name, time) = (attribute(&entry.id), entry.duration_ms as f64 / 1000.0);
    let class = if entry.path.is_some() {
        "units"
    } else {
        "files"
    };
    format!(
        "<testcase classname=\"{class}\" name=\"{name}\" time=\"{time}\">{verdict}<system-out>{said}</system-out></testcase>\n"
    )
}

pub fn junit(document: &Document) -> String {
    let count = |kinds: &[Gravity]| {
        document
            .entries()
            .filter(|entry| kinds.contains(&entry.gravity()))
            .count()
    };
    let (failures, skipped) = (
        count(&[Gravity::Failed]),
        count(&[Gravity::Blocked, Gravity::Waits]) + document.behind().iter().len(),
    );
    let (errors, tests) = (
        document.errors.len(),
        document.entries().count() + document.errors.len() + document.behind().iter().len(),
    );
    let time = document
        .entries()
        .map(|entry| entry.duration_ms)
        .sum::<u64>() as f64
        / 1000.0;
    let fatal = document.errors.iter().map(|error| {
        format!(
            "<testcase classname=\"project\" name=\"project\"><error message=\"{}\"/></testcase>\n",
            attribute(error)
        )
    });
    let behind = document.behind().map(|warning| {
        format!(
            "<testcase classname=\"project\" name=\"branch\"><skipped message=\"{}\"/></testcase>\n",
            attribute(warning)
        )
    });
    let commit = document.commit.as_ref().map(|commit| {
        format!(
            "<properties><property name=\"commit\" value=\"{}\"/></properties>\n",
            attribute(commit)
        )
    });
    let cases: String = commit
        .into_iter()
        .chain(behind)
        .chain(fatal)
        .chain(document.entries().map(case))
        .collect();
    let counts = format!(
        "tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{skipped}\""
    );
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n<testsuite name=\"{}\" {counts} time=\"{time}\">\n\
         {cases}</testsuite>\n</testsuites>\n",
        document.title()
    )
}
