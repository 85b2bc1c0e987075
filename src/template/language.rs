//! The language of a render's result, and how each spells a text.

use crate::base::ProjectPath;
use crate::lang::escape_hcl;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Hcl,
    /// JSON in which the engine reads most strings as templates.
    ConfigJson,
    Json,
    Yaml,
    Text,
}

/// They start an interpolation or a directive, if a brace follows.
pub const SIGNS: [char; 2] = ['$', '%'];

impl Language {
    pub fn of(target: &ProjectPath) -> Language {
        let is = |suffixes: &[&str]| {
            suffixes
                .iter()
                .any(|suffix| target.name().ends_with(suffix))
        };
        if is(&[".tf", ".tofu", ".tfvars", ".hcl", ".tfbackend"]) {
            Language::Hcl
        } else if is(&[".tf.json", ".tofu.json"]) {
            Language::ConfigJson
        } else if is(&[".json"]) {
            Language::Json
        } else if is(&[".yaml", ".yml"]) {
            Language::Yaml
        } else {
            Language::Text
        }
    }

    pub fn escapes(self) -> bool {
        matches!(self, Language::Hcl | Language::ConfigJson | Language::Json)
    }
}

/// For between quotes. The ends are guarded too: they must not form `${` with the text around them.
pub fn in_hcl_string(text: &str) -> String {
    let body = text.trim_end_matches(SIGNS);
    let middle = body.trim_start_matches(['{', '$', '%']);
    let coded =
        |end: &str| String::from_iter(end.chars().map(|sign| format!("\\u{:04x}", sign as u32)));
    coded(&body[..body.len() - middle.len()]) + &escape_hcl(middle) + &coded(&text[body.len()..])
}

pub fn in_json_string(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// The text as a part of a template that has no backslash escapes.
pub fn interpolated(text: &str) -> String {
    format!("${{\"{}\"}}", escape_hcl(text))
}

/// HCL reads JSON, but for its templates, and has no `\b` and no `\f`.
pub fn json_as_hcl(json: &str) -> String {
    let pieces = json
        .split("\\\\")
        .map(|piece| piece.replace("\\b", "\\u0008").replace("\\f", "\\u000c"));
    escape_dollars(&pieces.collect::<Vec<_>>().join("\\\\"))
}

pub fn escape_dollars(text: &str) -> String {
    text.replace("${", "$${").replace("%{", "%%{")
}
