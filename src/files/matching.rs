//! Globs, compiled to match paths and names.

use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::{Captures, Regex};

use crate::base::{Context, ProjectPath, Result};

pub fn compile(pattern: &str, within_names: bool) -> Result<globset::Glob> {
    let glob = GlobBuilder::new(pattern)
        .literal_separator(within_names)
        .build();
    glob.map_err(|error| error.kind().to_string())
        .context(|| format!("`{pattern}` is not a valid glob"))
}

/// Matches the paths that the globs name.
pub fn matcher<'a>(globs: impl IntoIterator<Item = &'a ProjectPath>) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        set.add(compile(glob.as_str(), true)?);
    }
    set.build().context(|| "the globs are too large")
}

/// Matches one name as the engines' `fileset` does. globset reads the pattern, with two corrections: it
/// matches bytes and not characters, and it knows no `\` inside `[…]`.
pub(super) fn name_matcher(pattern: &str) -> Result<Regex, &'static str> {
    const BROKEN: &str = "has a broken `[…]`";
    static SPELLED_BYTES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\\\|(?:\\x[89a-f][0-9a-f])+").expect("valid"));
    let glob = compile(&with_stand_ins(pattern)?, true).map_err(|_| BROKEN)?;
    let by_characters = SPELLED_BYTES.replace_all(glob.regex(), |found: &Captures| {
        let Ok(bytes) = hex::decode(found[0].replace(r"\x", "")) else {
            return found[0].to_owned();
        };
        let text = String::from_utf8_lossy(&bytes);
        regex::escape(&String::from_iter(text.chars().map(stood_for)))
    });
    Regex::new(&by_characters.replacen("(?-u)", "(?s)", 1)).map_err(|_| BROKEN)
}

/// The start of a private range of Unicode, whose characters stand for escaped ASCII ones.
const STAND_INS: u32 = 0x10_0000;

/// The braces that are left in a name are plain text.
fn with_stand_ins(pattern: &str) -> Result<String, &'static str> {
    let stand_in = |letter: char| match letter.is_ascii() {
        true => char::from_u32(STAND_INS + u32::from(letter)).unwrap_or(letter),
        false => letter,
    };
    let mut letters = pattern.chars();
    let mut text = String::new();
    while let Some(letter) = letters.next() {
        text.push(match letter {
            '\\' => stand_in(letters.next().ok_or("ends in a `\\`")?),
            '{' | '}' => stand_in(letter),
            _ => letter,
        });
    }
    Ok(text)
}

fn stood_for(letter: char) -> char {
    match u32::from(letter).checked_sub(STAND_INS) {
        Some(code @ 0..128) => char::from(code as u8),
        _ => letter,
    }
}
