//! Edits of a template's source, and the names of the hooks that they put in.

use std::ops::Range;

use minijinja::machinery::Token;

/// Turns what a capture gave into a string that a template may hold.
pub const PLAIN: &str = "__plain";
/// The other way, for an operand that is to be joined.
pub const MARKED: &str = "__marked";
pub const SLICED: &str = "__sliced";

pub type Spanned<'a> = (Token<'a>, Range<usize>);

/// A range of the source, and what stands in its place.
pub type Edit = (Range<usize>, String);

pub fn insertion(at: usize, text: impl Into<String>) -> Edit {
    (at..at, text.into())
}

pub fn edited(source: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    let mut text = String::with_capacity(source.len() * 2);
    let mut done = 0;
    for (span, replacement) in edits {
        text.push_str(&source[done..span.start]);
        text.push_str(&replacement);
        done = span.end;
    }
    text + &source[done..]
}

/// A piece of the rewritten source as its author wrote it, but for some brackets.
pub fn without_hooks(text: &str) -> String {
    [PLAIN, MARKED, SLICED]
        .iter()
        .fold(text.replace(&format!("| {PLAIN}"), ""), |text, hook| {
            text.replace(hook, "")
        })
}
