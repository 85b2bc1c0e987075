//! `yamldecode` and `yamlencode`. The engines read plain scalars by YAML 1.1, and write as libyaml
//! does.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use chrono::{DateTime, NaiveDate, SecondsFormat};
use libyaml_safer::{EventData as Event, Parser, ScalarStyle};
use regex::Regex;

use super::{Args, Function, fail, function, text};
use crate::base::Result;
use crate::lang::eval::Budget;
use crate::lang::{Number, Value, limits};

/// Past this column, a quoted string breaks at its next space.
const WIDTH: usize = 80;
/// A longer key takes YAML's explicit form.
const LONGEST_KEY: usize = 128;

pub(super) const FUNCTIONS: &[Function] = &[
    function("yamldecode", "s", 'a', |a| {
        a.decoded("yaml", |a| decode_yaml(a.text(0)))
    }),
    function("yamlencode", "z", 's', encode),
];

fn events(text: &str) -> Parser<&[u8]> {
    let mut parser = Parser::new();
    parser.set_input(text.as_bytes());
    parser
}

fn is_tagged(event: &Event) -> bool {
    matches!(
        event,
        Event::Scalar { tag: Some(_), .. }
            | Event::SequenceStart { tag: Some(_), .. }
            | Event::MappingStart { tag: Some(_), .. }
    )
}

/// The parser panics at a tag that a comma ends, so it is asked about the text with a space before each.
fn may_have_a_tag_before_a_comma(text: &str) -> bool {
    static SUSPECT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"![^ \n]*,").expect("valid"));
    SUSPECT.is_match(text)
        && events(&text.replace(',', " ,"))
            .any(|event| event.map_or(true, |it| is_tagged(&it.data)))
}

/// The engines' parser is a port of libyaml, as this one is, so they take nearly the same texts for YAML.
pub(crate) fn decode_yaml(source: &str) -> Result<Value> {
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    // It also panics where a text ends inside a block scalar or an escape.
    let text = match source.ends_with(['\n', '\r']) {
        true => Cow::Borrowed(source),
        false => Cow::Owned(format!("{source}\n")),
    };
    if may_have_a_tag_before_a_comma(&text) {
        return Ok(Value::unknown());
    }
    // Each open collection's anchor and members so far, above a list of the documents.
    let mut open = vec![(None, Vec::new())];
    let mut anchors = HashMap::new();
    for event in events(&text) {
        let mut event = match event {
            Ok(event) => event,
            // The engines take an escaped apostrophe, and a key that ends in a colon.
            Err(_) if source.contains("\\'") || source.contains(":,") => {
                return Ok(Value::unknown());
            }
            Err(error) => return fail(format!("invalid YAML: {error}")),
        };
        if is_tagged(&event.data) {
            return Ok(Value::unknown());
        }
        if event.end_mark.index > source.len() as u64
            && let Event::Scalar {
                value,
                style: ScalarStyle::Literal | ScalarStyle::Folded,
                ..
            } = &mut event.data
        {
            // The line break that was added is no part of it. A last line of spaces may be content or not.
            if source
                .trim_end_matches([' ', '\t'])
                .ends_with(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'])
            {
                return Ok(Value::unknown());
            }
            value.truncate(value.strip_suffix('\n').unwrap_or(value).len());
        }
        let (value, anchor) = match event.data {
            // The engines take a block for a string, unless it is empty or a date.
            Event::Scalar {
                value,
                anchor,
                style: ScalarStyle::Literal | ScalarStyle::Folded,
                ..
            } if value.is_empty() || starts_with_year(&value) && !value.contains('\n') => {
                (plain(&value), anchor)
            }
            Event::Scalar {
                value,
                anchor,
                style: ScalarStyle::Plain,
                ..
            } => (plain(&value), anchor),
            Event::Scalar { value, anchor, .. } if value != "<<" => (Value::string(value), anchor),
            Event::Scalar { .. } => return Ok(Value::unknown()),
            Event::Alias { anchor } => (
                anchors.get(&anchor).cloned().unwrap_or_else(Value::unknown),
                None,
            ),
            Event::SequenceStart { anchor, .. } | Event::MappingStart { anchor, .. }
                if open.len() <= limits::NESTING =>
            {
                open.push((anchor, Vec::new()));
                continue;
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                return Err(Budget::too_large());
            }
            end @ (Event::SequenceEnd | Event::MappingEnd) => {
                let (anchor, members) = open.pop().unwrap_or_default();
                let value = if end == Event::SequenceEnd {
                    Some(Value::tuple(members))
                } else {
                    mapping(&members)
                };
                (Budget::admit(value.unwrap_or_else(Value::unknown))?, anchor)
            }
            _ => continue,
        };
        anchors.extend(anchor.map(|anchor| (anchor, value.clone())));
        if let Some((_, members)) = open.last_mut() {
            members.push(value);
        }
    }
    match &open[0].1[..] {
        [document] => Ok(document.clone()),
        [] => fail("there is no YAML document"),
        _ => fail("there is more than one YAML document"),
    }
}

fn mapping(members: &[Value]) -> Option<Value> {
    let mut fields = BTreeMap::new();
    for [key, value] in members.as_chunks().0 {
        match key.to_text()? {
            key if key == "<<" => fields.extend(value.fields()?),
            key => drop(fields.insert(key, value.clone())),
        }
    }
    Some(Value::object(fields))
}

fn starts_with_year(text: &str) -> bool {
    text.get(..5)
        .is_some_and(|year| year.ends_with('-') && year[..4].parse::<u16>().is_ok())
}

fn plain(text: &str) -> Value {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::null(),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Value::bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Value::bool(false)
        }
        _ if [".inf", ".nan"].contains(&unsigned.to_lowercase().as_str()) => Value::unknown(),
        _ if !unsigned.starts_with(|char: char| char.is_ascii_digit() || char == '.') => {
            Value::string(text)
        }
        _ if starts_with_year(text) => match NaiveDate::parse_from_str(text, "%Y-%m-%d") {
            Ok(day) => Value::string(format!("{day}T00:00:00Z")),
            Err(_) if text.contains(':') => timestamp(text).unwrap_or_else(Value::unknown),
            Err(_) => Value::string(text),
        },
        _ if text.parse::<f64>().is_ok() => Number::parse(text).into(),
        _ if has_radix(unsigned) => Value::unknown(),
        _ if text.replace('_', "").parse::<f64>().is_ok() => Value::unknown(),
        _ => Value::string(text),
    }
}

/// In its usual spelling. The engines drop the fraction of a second.
fn timestamp(text: &str) -> Option<Value> {
    let is_usual =
        text.as_bytes().get(10) == Some(&b'T') && !text.contains(['z']) && !text.contains(":60");
    let time = DateTime::parse_from_rfc3339(text)
        .ok()
        .filter(|_| is_usual)?;
    Some(Value::string(
        time.to_rfc3339_opts(SecondsFormat::Secs, true),
    ))
}

/// Whether it may be a hexadecimal, octal or binary number.
fn has_radix(text: &str) -> bool {
    [("0x", 16), ("0o", 8), ("0b", 2)]
        .iter()
        .any(|(prefix, radix)| {
            let is_part = |char: char| char.is_digit(*radix) || "_+-.pP".contains(char);
            text.strip_prefix(prefix)
                .is_some_and(|rest| rest.chars().all(is_part))
        })
}

fn encode(args: &Args) -> Result<Value> {
    let (value, mut out) = (&args.values[0], String::new());
    if write(value, 0, &mut out).is_none() {
        return args.unknown();
    }
    start_line(0, &mut out);
    let open_ended = value.is_null() || value.to_text().is_some() && value.as_str().is_none();
    text(if open_ended { out + "...\n" } else { out })
}

fn start_line(indent: usize, out: &mut String) {
    if !out.ends_with('\n') {
        out.push('\n');
    }
    out.push_str(&" ".repeat(indent));
}

/// Writes at the current position; further lines start at `indent`. `None` for what libyaml treats
/// specially.
fn write(value: &Value, indent: usize, out: &mut String) -> Option<()> {
    let has_items = |value: &Value| value.as_slice().is_some_and(|items| !items.is_empty());
    let has_fields = |value: &Value| value.as_map().is_some_and(|fields| !fields.is_empty());
    if let Some(text) = value.as_str() {
        return string(text, Some(indent.max(2)), out);
    }
    if !has_items(value) && !has_fields(value) {
        out.push_str(&value.to_hcl());
    }
    for (at, (key, member)) in value.entries().unwrap_or_default().iter().enumerate() {
        if at > 0 {
            start_line(indent, out);
        }
        let mut inner = indent + 2;
        if has_items(value) {
            out.push_str("- ");
        } else {
            string(
                key.as_str()
                    .filter(|key| key.len() <= LONGEST_KEY && !key.contains(['\n', '\r']))?,
                None,
                out,
            )?;
            out.push(':');
            inner = if has_items(member) { indent } else { inner };
            if has_items(member) || has_fields(member) {
                start_line(inner, out)
            } else {
                out.push(' ')
            }
        }
        write(member, inner, out)?;
    }
    Some(())
}

/// A key has no `indent`, as it cannot break.
fn string(text: &str, indent: Option<usize>, out: &mut String) -> Option<()> {
    let printable =
        |char| matches!(char, '\n' | ' '..='~' | '\u{a0}'..='\u{d7ff}' | '\u{e000}'..='\u{fffd}');
    if text.contains(['\u{85}', '\u{2028}', '\u{2029}', '\u{feff}'])
        || text == "\n"
        || text.ends_with("\n\n")
    {
        return None;
    }
    let as_block = text.contains('\n')
        && text.chars().all(printable)
        && !text.ends_with(' ')
        && !text.contains(" \n");
    if let Some(indent) = indent.filter(|_| as_block) {
        let hint = if text.starts_with([' ', '\n']) {
            "2"
        } else {
            ""
        };
        out.extend(["|", hint, if text.ends_with('\n') { "\n" } else { "-\n" }]);
        for line in text.split_inclusive('\n') {
            out.extend([&" ".repeat(if line == "\n" { 0 } else { indent }), line]);
        }
        return Some(());
    }
    out.push('"');
    for (at, char) in text.char_indices() {
        let past_width = || out.rsplit('\n').next().unwrap_or_default().chars().count() > WIDTH;
        let inner_space =
            char == ' ' && at > 0 && at + 1 < text.len() && !text[..at].ends_with(' ');
        match (char, indent) {
            (_, Some(indent)) if inner_space && past_width() => {
                start_line(indent, out);
                out.push_str(if text[at + 1..].starts_with(' ') {
                    "\\"
                } else {
                    ""
                });
            }
            ('"' | '\\', _) => out.extend(['\\', char]),
            ('\x07'..='\r', _) => out.extend(['\\', char::from(b"abtnvfr"[char as usize - 7])]),
            ('\u{10000}'.., _) => *out += &format!("\\U{:08X}", u32::from(char)),
            _ if printable(char) => out.push(char),
            _ => return None,
        }
    }
    out.push('"');
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_short_text_panics() {
        let pieces = [
            "a", " ", "\n", "\r", "\"", "'", "\\", "[", "{", ",", ":", "!", "&", "|", ">", "+",
            "<", "\u{85}", "\u{feff}",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut values = 0;
        for _ in 0..100_000 {
            let text: String = (0..rng.usize(1..8))
                .map(|_| pieces[rng.usize(..pieces.len())])
                .collect();
            values += usize::from(decode_yaml(&text).is_ok_and(|it| it.is_wholly_known()));
        }
        assert!(values > 10_000, "{values}");
    }
}
