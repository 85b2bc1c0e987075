//! The built-in rules, and the severity that each rule has in a project.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::base::{Diagnostic, Result};
use crate::project::Project;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

const ERRORS: [&str; 10] = [
    "cycle",
    "invalid",
    "invalid_value",
    "missing_argument",
    "missing_output",
    "missing_value",
    "shared_state",
    "undeclared_input",
    "unknown_argument",
    "wrong_type",
];

/// Each with TFLint's rules of the same meaning.
const WARNINGS: [(&str, &[&str]); 20] = [
    ("applicable_mock", &[]),
    ("backend_credential", &[]),
    (
        "interpolation_only",
        &["terraform_deprecated_interpolation"],
    ),
    ("missing_lock_file", &[]),
    ("missing_required_version", &["terraform_required_version"]),
    ("mutual_remote_states", &[]),
    ("secret_in_plain_variable", &[]),
    ("secret_in_remote_state", &[]),
    ("uncached", &[]),
    ("unchecked", &[]),
    (
        "unpinned_module",
        &["terraform_module_pinned_source", "terraform_module_version"],
    ),
    ("unpinned_provider", &["terraform_required_providers"]),
    ("untyped_variable", &["terraform_typed_variables"]),
    ("unused_data_source", &["terraform_unused_declarations"]),
    ("unused_input", &[]),
    ("unused_layer", &[]),
    ("unused_local", &["terraform_unused_declarations"]),
    ("unused_module", &[]),
    ("unused_value", &[]),
    ("unused_variable", &["terraform_unused_declarations"]),
];

pub fn tflint_names(rule: &str) -> &'static [&'static str] {
    WARNINGS
        .iter()
        .find(|(name, _)| *name == rule)
        .map_or(&[], |(_, names)| names)
}

/// `None` for a rule that is off.
pub struct Severities(BTreeMap<String, Option<Severity>>);

impl Severities {
    pub fn of(project: &Project) -> Result<Severities> {
        let errors = ERRORS.map(|name| (name.to_owned(), Some(Severity::Error)));
        let warnings = WARNINGS.map(|(name, _)| (name.to_owned(), Some(Severity::Warning)));
        let mut all: BTreeMap<_, _> = errors.into_iter().chain(warnings).collect();
        for rule in &project.rules {
            if all
                .insert(rule.name.clone(), Some(Severity::Error))
                .is_some()
            {
                let error = Diagnostic::new(format!("there is a rule `{}` already", rule.name));
                return Err(error
                    .at(rule.place.clone())
                    .hint("give this one another name"));
            }
        }
        for (rule, (severity, place)) in &project.severities {
            let refuse = |message: String| Diagnostic::new(message).at(place.clone());
            if !all.contains_key(rule) {
                let error = refuse(format!("there is no rule `{rule}`"))
                    .hint("docs/reference/rules.md lists the rules");
                return Err(error.suggest(rule, all.keys()));
            }
            let severity = match severity.as_str() {
                "error" => Some(Severity::Error),
                "warning" => Some(Severity::Warning),
                "off" => None,
                other => {
                    return Err(refuse(format!("`{other}` is no severity"))
                        .hint("use error, warning or off"));
                }
            };
            all.insert(rule.clone(), severity);
        }
        Ok(Severities(all))
    }

    pub fn get(&self, rule: &str) -> Option<Severity> {
        self.0.get(rule).copied().unwrap_or(Some(Severity::Error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_a_section_for_each_rule() {
        let manual = include_str!("../../docs/reference/rules.md");
        let mut sections: Vec<_> = manual
            .lines()
            .filter_map(|it| it.strip_prefix("### `")?.strip_suffix('`'))
            .collect();
        let mut rules: Vec<_> = ERRORS
            .into_iter()
            .chain(WARNINGS.map(|(name, _)| name))
            .collect();
        sections.sort_unstable();
        rules.sort_unstable();
        assert_eq!(sections, rules);
    }
}
