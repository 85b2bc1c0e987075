//! Findings as text for people, and as JSON, SARIF and GitHub's workflow commands.

use std::collections::BTreeSet;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Reported, Severity};
use crate::base::{Place, ProjectPath};
use crate::report::{Level, draw, group, some_of};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Sarif,
    Github,
}

#[derive(Serialize)]
struct Listed<'a> {
    rule: &'a str,
    severity: Severity,
    unit: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    column: Option<u32>,
    message: &'a str,
    hint: Option<&'a str>,
    call: Option<Value>,
}

/// One finding in all the units that have it.
struct Group<'a>(&'a [Reported]);

impl Format {
    /// `findings` are in the order that `check` gives. `root` is the project's, and `units` how
    /// many were checked.
    pub fn write(self, findings: &[Reported], root: &Path, units: usize) -> String {
        let groups: Vec<Group> = findings
            .chunk_by(|a, b| a.identity() == b.identity())
            .map(Group)
            .collect();
        // Code hosts name files from the top of the repository.
        let top = crate::files::repository_top(root);
        let hosted = |place: &Place| ProjectPath::from_absolute(top, &place.file.absolute(root));
        match self {
            Format::Text => {
                let mut all = group(&groups, |it| {
                    (&it.0[0].rule, &it.0[0].problem.diagnostic.message)
                });
                // What mends an error often mends the warnings too.
                all.sort_by_key(|alike| alike[0].0[0].severity != Severity::Error);
                all.iter()
                    .map(|alike| text_of_alike(alike))
                    .chain([totals(&groups, units)])
                    .collect()
            }
            Format::Json => {
                format!(
                    "{:#}\n",
                    json!({"version": 1, "findings": findings.iter().map(listed).collect::<Vec<_>>()})
                )
            }
            Format::Sarif => format!("{:#}\n", sarif(&groups, &hosted)),
            Format::Github => groups
                .iter()
                .map(|it| it.annotation(&hosted))
                .chain([totals(&groups, units)])
                .collect(),
        }
    }
}

/// What is said in the same words of several places is drawn once.
fn text_of_alike(alike: &[&Group]) -> String {
    let first = &alike[0].0[0];
    let can_fold = alike.len() > 2
        && alike.iter().all(|it| {
            it.0[0].place().is_some()
                && it.0[0].call.is_none()
                && it.0[0].severity == first.severity
        });
    if !can_fold {
        return alike.iter().map(|it| it.text(None)).collect();
    }
    let places = Vec::from_iter(
        alike[1..]
            .iter()
            .filter_map(|it| Some(it.0[0].place()?.to_string())),
    );
    alike[0].text(Some(format!("also at {}", places.join(", "))))
}

fn listed(finding: &Reported) -> Listed<'_> {
    let (place, diagnostic) = (finding.place(), &finding.problem.diagnostic);
    Listed {
        rule: &finding.rule,
        severity: finding.severity,
        unit: finding.unit.as_deref(),
        file: place.map(|place| place.file.as_str()),
        line: place.map(|place| place.line),
        column: place.map(|place| place.column).filter(|column| *column > 0),
        message: &diagnostic.message,
        hint: diagnostic.hint.as_deref(),
        call: finding
            .call
            .as_ref()
            .map(|call| json!({"file": call.file.as_str(), "line": call.line})),
    }
}

fn totals(groups: &[Group], units: usize) -> String {
    let count = |number: usize, noun: &str| {
        format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
    };
    let errors = groups
        .iter()
        .filter(|group| group.0[0].severity == Severity::Error)
        .count();
    format!(
        "{}, {} in {}\n",
        count(errors, "error"),
        count(groups.len() - errors, "warning"),
        count(units, "unit")
    )
}

impl Group<'_> {
    const UNITS_NAMED: usize = 8;

    /// The lines that follow the message.
    fn notes(&self) -> Vec<String> {
        let first = &self.0[0];
        let units: Vec<&str> = self
            .0
            .iter()
            .filter_map(|finding| finding.unit.as_deref())
            .collect();
        let units =
            (!units.is_empty()).then(|| format!("in {}", some_of(&units, Self::UNITS_NAMED)));
        let call = first
            .call
            .as_ref()
            .map(|call| format!("through the call at {call}"));
        [first.problem.diagnostic.detail.clone(), call, units]
            .into_iter()
            .flatten()
            .collect()
    }

    fn text(&self, elsewhere: Option<String>) -> String {
        let Reported {
            rule,
            severity,
            problem,
            ..
        } = &self.0[0];
        let level = if *severity == Severity::Error {
            Level::Error
        } else {
            Level::Warning
        };
        let diagnostic = problem
            .diagnostic
            .clone()
            .detail(Vec::from_iter(self.notes().into_iter().chain(elsewhere)).join("\n"));
        draw(
            level,
            Some(rule),
            &diagnostic,
            problem.line.as_deref(),
            console::colors_enabled(),
        ) + "\n"
    }

    fn message(&self) -> String {
        let diagnostic = &self.0[0].problem.diagnostic;
        let hint = diagnostic.hint.as_ref().map(|hint| format!("hint: {hint}"));
        [diagnostic.message.clone()]
            .into_iter()
            .chain(self.notes())
            .chain(hint)
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn annotation(&self, hosted: &dyn Fn(&Place) -> ProjectPath) -> String {
        let data = |text: &str| {
            text.replace('%', "%25")
                .replace('\r', "%0D")
                .replace('\n', "%0A")
        };
        let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
        let first = &self.0[0];
        let level = if first.severity == Severity::Error {
            "error"
        } else {
            "warning"
        };
        let at = first.place().map(|place| {
            format!(
                "file={},line={},",
                property(hosted(place).as_str()),
                place.line
            )
        });
        format!(
            "::{level} {}title={}::{}\n",
            at.unwrap_or_default(),
            property(&first.rule),
            data(&self.message())
        )
    }
}

fn sarif(groups: &[Group], hosted: &dyn Fn(&Place) -> ProjectPath) -> Value {
    const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'.')
        .remove(b'-')
        .remove(b'_');
    let location = |place: &Place| {
        let Place {
            line,
            column,
            end_line,
            end_column,
            ..
        } = place;
        let region = match column {
            0 => json!({"startLine": line}),
            _ => {
                json!({"startLine": line, "startColumn": column, "endLine": end_line, "endColumn": end_column})
            }
        };
        let uri = utf8_percent_encode(hosted(place).as_str(), IN_PATH).to_string();
        json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}})
    };
    let result = |group: &Group| {
        let first = &group.0[0];
        json!({
            "ruleId": first.rule,
            "level": first.severity,
            "message": {"text": group.message()},
            "locations": Vec::from_iter(first.place().map(location)),
            "relatedLocations": Vec::from_iter(first.call.as_ref().map(location)),
        })
    };
    let rules: BTreeSet<&str> = groups
        .iter()
        .map(|group| group.0[0].rule.as_str())
        .collect();
    let rules: Vec<Value> = rules.iter().map(|rule| json!({"id": rule})).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "tfgraph", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "results": groups.iter().map(result).collect::<Vec<_>>(),
        }],
    })
}
