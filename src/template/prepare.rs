//! Rewrites a template's source before minijinja compiles it. Every line keeps its number.
//!
//! minijinja has no hook for the end of a capture, nor for `~`, so calls of `printing`'s are put around
//! them. The rewriting also lets the shell's `${#` through.

use std::ops::Range;
use std::sync::LazyLock;

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use regex::Regex;

use super::branches::Branches;
use super::edits::{Edit, PLAIN, Spanned, edited, insertion};
use super::expressions::{groups, wrappings};
use super::pieces::MARK;
use crate::base::{Diagnostic, Place, ProjectPath, Result};

static RAW_START: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{%[-+]?\s*raw\s*[-+]?%\}\s*$").expect("valid"));

pub fn syntax() -> SyntaxConfig {
    SyntaxConfig::builder()
        .keep_trailing_newline(true)
        .build()
        .expect("the default delimiters are valid")
}

/// With `explore`, every branch whose condition may depend on another unit is taken, so that its
/// reads are seen.
pub fn prepare(path: &ProjectPath, source: &str, explore: bool) -> Result<String> {
    let place =
        |offset: usize| Place::line(path.clone(), source[..offset].split('\n').count() as u32);
    if let Some(offset) = source.find(MARK) {
        return Err(
            Diagnostic::new("a template cannot hold U+FDD0, which is no character")
                .at(place(offset))
                .hint("remove it"),
        );
    }
    let readable = source.replace("${#", "$ #");
    let tokens = tokenize(&readable, false, syntax()).map_while(Result::ok);
    let mut tokens =
        tokens.map(|(token, span)| (token, span.start_offset as usize..span.end_offset as usize));
    let mut edits = Vec::new();
    let mut branches = Branches::default();
    let mut after_tag = 0;
    while let Some((token, span)) = tokens.next() {
        if let Token::TemplateData(text) = token {
            let start = text
                .as_ptr()
                .addr()
                .saturating_sub(readable.as_ptr().addr());
            if !RAW_START.is_match(source.get(after_tag..start).unwrap_or_default()) {
                edits.extend(shell_lengths(source, start..start + text.len()));
            }
            after_tag = start + text.len();
            continue;
        }
        after_tag = span.end;
        let closes = |(token, _): &Spanned| matches!(token, Token::VariableEnd | Token::BlockEnd);
        let tag = Vec::from_iter(tokens.by_ref().take_while(|spanned| !closes(spanned)));
        match (token, tag.first()) {
            (Token::BlockStart, Some((Token::Ident("autoescape"), word))) => {
                let error = Diagnostic::new(
                    "`autoescape` has no effect, since the output's name decides what is escaped",
                );
                return Err(error
                    .at(place(word.start))
                    .hint("remove it; `| safe` and `| e` act on one value"));
            }
            (Token::BlockStart, Some((Token::Ident(keyword), _))) => {
                edits.extend(statement(keyword, &tag));
                edits.extend(mention_before_assignment(keyword, &tag));
                if explore {
                    edits.extend(branches.take_all(keyword, &tag));
                }
            }
            _ => edits.extend(wrappings(&tag)),
        }
    }
    Ok(edited(source, edits))
}

/// Jinja would take the `{#` of `${#name}` for the start of a comment.
fn shell_lengths(source: &str, data: Range<usize>) -> impl Iterator<Item = Edit> {
    let found = source
        .get(data.clone())
        .unwrap_or_default()
        .match_indices("${#");
    found.map(move |(at, _)| {
        (
            data.start + at + 1..data.start + at + 2,
            "{{ '{' | safe }}".into(),
        )
    })
}

/// As in Jinja, what a capture or an included file sets stays its own: a `with` goes around it.
fn statement(keyword: &str, tag: &[Spanned]) -> Vec<Edit> {
    let (word, rest) = (&tag[0].1, &tag[1..]);
    let end = tag[tag.len() - 1].1.end;
    let capture = |at: usize, hook: String| {
        [
            vec![insertion(at, hook)],
            in_arguments(rest),
            vec![insertion(end, " %}{% with")],
        ]
        .concat()
    };
    let after_name = || {
        rest.iter()
            .find(|(token, _)| matches!(token, Token::Assign | Token::Pipe))
    };
    match keyword {
        "filter" => capture(word.end, format!(" {PLAIN} |")),
        "set" => match after_name() {
            Some((Token::Assign, _)) => wrappings(rest),
            Some((_, pipe)) => capture(pipe.start, format!("| {PLAIN} ")),
            None => capture(end, format!(" | {PLAIN}")),
        },
        "endfilter" | "endset" => vec![insertion(word.start, "endwith %}{% ")],
        "include" => [
            vec![insertion(word.start, "with %}{% ")],
            wrappings(rest),
            vec![insertion(end, " %}{% endwith")],
        ]
        .concat(),
        // Their outermost call is no expression.
        "macro" | "call" | "do" => in_arguments(rest),
        _ => wrappings(rest),
    }
}

/// In a macro, minijinja loses the outer value of a name that is assigned, also for the assignment's own
/// right side. It keeps that of a name that is mentioned before.
fn mention_before_assignment(keyword: &str, tag: &[Spanned]) -> Option<Edit> {
    let ("set" | "with", [(_, word), (Token::Ident(name), _), rest @ ..]) = (keyword, tag) else {
        return None;
    };
    let has_right_side = rest.iter().any(|(token, _)| matches!(token, Token::Assign));
    let is_read = rest
        .iter()
        .any(|(token, _)| matches!(token, Token::Ident(other) if other == name));
    (is_read || !has_right_side).then(|| {
        insertion(
            word.start,
            format!("if false and {name} %}}{{% endif %}}{{% "),
        )
    })
}

/// The edits for what stands inside brackets.
fn in_arguments(tokens: &[Spanned]) -> Vec<Edit> {
    groups(tokens).flat_map(wrappings).collect()
}
