//! Values to and from JSON, and as HCL.

use std::fmt::Write;

use serde_json::Value as Json;

use super::{Data, HOLE, Marks, Number, Value};
use crate::files::Digest;
use crate::secrets::Mask;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Literal,
    Canonical,
    Fingerprint,
    Display,
}

impl Value {
    pub fn from_json(json: &Json) -> Value {
        Value::from_planned(json, &Json::Null)
    }

    /// From a plan's `after` and `after_unknown`. An unknown member is null or missing in `after`.
    pub fn from_planned(after: &Json, unknown: &Json) -> Value {
        match (after, unknown) {
            (_, Json::Bool(true)) => Value::unknown(),
            (Json::Null, _) => Value::null(),
            (Json::Bool(value), _) => Value::bool(*value),
            // Negative zero is the one number that a plan can hold and `Number` cannot.
            (Json::Number(number), _) if number.as_str() == "-0" => Value::integer(0),
            (Json::Number(number), _) => Number::parse(number.as_str()).into(),
            (Json::String(text), _) => Value::string(text.as_str()),
            (Json::Array(items), _) => {
                let length = items.len().max(unknown.as_array().map_or(0, Vec::len));
                Value::tuple(
                    (0..length)
                        .map(|at| Value::from_planned(&after[at], &unknown[at]))
                        .collect(),
                )
            }
            (Json::Object(fields), _) => {
                let missing = unknown
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(key, _)| key);
                let keys = fields
                    .keys()
                    .chain(missing.filter(|key| !fields.contains_key(*key)));
                Value::object(
                    keys.map(|key| (key.clone(), Value::from_planned(&after[key], &unknown[key])))
                        .collect(),
                )
            }
        }
    }

    /// `None` unless wholly known. Sensitive parts are in clear.
    pub fn to_json(&self) -> Option<Json> {
        Some(match &self.data {
            Data::Unknown(_) => return None,
            Data::Null(_) => Json::Null,
            Data::Bool(value) => Json::Bool(*value),
            Data::Number(number) => Json::Number(number.to_string().parse().ok()?),
            Data::String(text) => Json::from(&**text),
            Data::Sequence(list) => Json::Array(
                list.members
                    .iter()
                    .map(Value::to_json)
                    .collect::<Option<_>>()?,
            ),
            Data::Mapping(map) => {
                let fields = map
                    .members
                    .iter()
                    .map(|(key, member)| Some((key.clone(), member.to_json()?)));
                Json::Object(fields.collect::<Option<_>>()?)
            }
        })
    }

    /// A literal on one line, in which any text stays text. An unknown is an expression that is
    /// unknown in a plan.
    pub fn to_hcl(&self) -> String {
        self.written(Style::Literal)
    }

    /// For hashing: tells apart all that `==` does. Sensitive parts are in clear.
    pub fn canonical(&self) -> String {
        self.written(Style::Canonical)
    }

    /// As `canonical`, with a digest for each large collection, which is worked out once.
    pub fn fingerprint(&self) -> String {
        self.written(Style::Fingerprint)
    }

    /// For people: like `to_hcl`, with `(sensitive)` and `(unknown)`.
    pub fn to_display(&self) -> String {
        self.written(Style::Display)
    }

    fn written(&self, style: Style) -> String {
        let mut text = String::new();
        self.write(style, &mut text);
        text
    }

    fn write(&self, style: Style, out: &mut String) {
        let sensitive = self.marks.has(Marks::SENSITIVE);
        match style {
            Style::Display if sensitive => return out.push_str(Mask::TEXT),
            Style::Canonical | Style::Fingerprint => {
                out.extend([if sensitive { "!" } else { "" }, self.type_name(), ":"])
            }
            _ => {}
        }
        let Some(known) = self.known().filter(|_| style == Style::Fingerprint) else {
            return self.write_content(style, out);
        };
        let digest = known.digest.get_or_init(|| {
            let mut content = String::new();
            self.write_content(style, &mut content);
            Digest::of(content.as_bytes())
        });
        let _ = write!(out, "#{digest}");
    }

    fn write_content(&self, style: Style, out: &mut String) {
        match &self.data {
            Data::Null(_) => out.push_str("null"),
            Data::Unknown(_) if style == Style::Literal => out.push_str("jsondecode(timestamp())"),
            Data::Unknown(_) => out.push_str("(unknown)"),
            Data::Bool(_) | Data::Number(_) => out.extend(self.to_text()),
            Data::String(text) => out.extend(["\"", &escape_hcl(text), "\""]),
            Data::Sequence(list) => {
                out.push('[');
                for (at, item) in list.members.iter().enumerate() {
                    out.push_str(if at == 0 { "" } else { ", " });
                    item.write(style, out);
                }
                out.push(']');
            }
            Data::Mapping(map) => {
                out.push('{');
                for (at, (key, member)) in map.members.iter().enumerate() {
                    out.extend([
                        if at == 0 { " \"" } else { ", \"" },
                        &escape_hcl(key),
                        "\" = ",
                    ]);
                    member.write(style, out);
                }
                out.push_str(if map.members.is_empty() { "}" } else { " }" });
            }
        }
    }

    /// The text by which the engines order the members of a set, where these are neither strings
    /// nor numbers.
    pub(super) fn set_rank(&self) -> String {
        fn rank(value: &Value) -> String {
            let (open, close) = match value.type_name() {
                "map" => ('{', '}'),
                "list" | "set" => ('[', ']'),
                _ => ('<', '>'),
            };
            let members: String = match &value.data {
                Data::Null(_) | Data::Unknown(_) => return "~".into(),
                Data::Bool(value) => return if *value { "T" } else { "F" }.into(),
                Data::Number(number) => return number.to_string(),
                Data::String(text) => return go_quote(text),
                Data::Sequence(list) => list
                    .members
                    .iter()
                    .map(|member| rank(member) + ";")
                    .collect(),
                Data::Mapping(map) if map.element.is_none() => {
                    map.members.values().map(|m| rank(m) + ";").collect()
                }
                Data::Mapping(map) => map
                    .members
                    .iter()
                    .map(|(k, m)| format!("{}:{};", go_quote(k), rank(m)))
                    .collect(),
            };
            format!("{open}{members}{close}")
        }
        if matches!(self.data, Data::String(_) | Data::Number(_)) {
            String::new()
        } else {
            rank(self)
        }
    }
}

/// For between the quotes of an HCL string.
pub fn escape_hcl(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for (at, char) in text.char_indices() {
        let rest = &text[at + char.len_utf8()..];
        match char {
            '"' | '\\' => out.extend(['\\', char]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '$' | '%' if rest.starts_with('{') && !text[..at].ends_with(char) => {
                out.extend([char, char])
            }
            // Doubling is ambiguous in a run such as `$${`, so its last sign is spelled as a code.
            '$' | '%' if rest.starts_with('{') => out += &format!("\\u{:04x}", u32::from(char)),
            _ if char.is_control() => out += &format!("\\u{:04x}", u32::from(char)),
            _ => out.push(char),
        }
    }
    out
}

/// A string as Go writes it in JSON, which is how `jsonencode` does.
pub(crate) fn go_json_string(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    for char in Json::from(text).to_string().chars() {
        match char {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                let _ = write!(out, "\\u{:04x}", u32::from(char));
            }
            _ => out.push(char),
        }
    }
    out
}

/// A string as Go's `%q` writes it.
fn go_quote(text: &str) -> String {
    let mut out = String::from('"');
    for char in text.chars() {
        match char {
            '"' | '\\' => out.extend(['\\', char]),
            '\x07'..='\r' => out.extend(['\\', char::from(b"abtnvfr"[char as usize - 7])]),
            _ if char.is_ascii_control() => out += &format!("\\x{:02x}", u32::from(char)),
            _ => out.push(char),
        }
    }
    out + "\""
}

/// One shape that covers all of `shapes`, which are sorted: what they all start with, then
/// anything.
pub(super) fn common_shape(shapes: &[String]) -> String {
    let (first, last) = (&shapes[0], &shapes[shapes.len() - 1]);
    let shared: String = first
        .chars()
        .zip(last.chars())
        .take_while(|(a, b)| a == b)
        .map(|(a, _)| a)
        .collect();
    shared + HOLE
}

impl Value {
    /// For a `TF_VAR_*`, as Terragrunt writes it: a string as it is, and all else as Go's JSON, in which
    /// no `${` starts a template. `None` if any of it is unknown.
    pub fn to_variable_text(&self) -> Option<String> {
        if let Some(text) = self.as_str() {
            return Some(text.to_owned());
        }
        let mut json = self.to_json()?.to_string();
        for special in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
            json = json.replace(special, &format!("\\u{:04x}", u32::from(special)));
        }
        Some(json.replace("$${", "${").replace("${", "$${"))
    }
}
