//! Rewrites a template's source before minijinja compiles it. Every line keeps its number.
//!
//! The rewriting tells each `{{ … }}` where in the result it stands, lets the shell's `${#`
//! through, and counts output, none of which minijinja has a setting for.

use std::ops::Range;
use std::sync::LazyLock;

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use regex::Regex;

use super::escape::{Cursor, Language, Position};

type Spanned<'a> = (Token<'a>, Range<usize>);

/// Shorter text is bounded by the limit on steps.
const COUNTED_FROM: usize = 16;

static RAW_START: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{%[-+]?\s*raw\s*[-+]?%\}\s*$").expect("valid"));

pub fn syntax() -> SyntaxConfig {
    SyntaxConfig::builder()
        .keep_trailing_newline(true)
        .build()
        .expect("the default delimiters are valid")
}

struct Rewriter<'a> {
    source: &'a str,
    language: Language,
    cursor: Cursor,
    edits: Vec<(Range<usize>, String)>,
    /// For each open `if`: whether all its branches are to be taken.
    flattened: Vec<bool>,
    explore: bool,
}

/// With `explore`, every branch whose condition may depend on another unit is taken, so that its
/// reads are seen.
pub fn prepare(source: &str, language: Language, explore: bool) -> String {
    let readable = source.replace("${#", "$ #");
    let tokens = tokenize(&readable, false, syntax()).map_while(Result::ok);
    let mut tokens =
        tokens.map(|(token, span)| (token, span.start_offset as usize..span.end_offset as usize));
    let mut rewriter = Rewriter {
        source,
        language,
        cursor: Cursor::default(),
        edits: Vec::new(),
        flattened: Vec::new(),
        explore,
    };
    let mut tag: Vec<Spanned> = Vec::new();
    let mut after_tag = 0;
    while let Some((token, span)) = tokens.next() {
        match token {
            Token::TemplateData(text) => {
                let start = text
                    .as_ptr()
                    .addr()
                    .saturating_sub(readable.as_ptr().addr());
                let raw = RAW_START.is_match(source.get(after_tag..start).unwrap_or_default());
                rewriter.data(start..start + text.len(), raw);
                after_tag = start + text.len();
            }
            Token::VariableStart | Token::BlockStart => {
                tag.clear();
                let closes =
                    |(token, _): &Spanned| matches!(token, Token::VariableEnd | Token::BlockEnd);
                tag.extend(tokens.by_ref().take_while(|spanned| !closes(spanned)));
                match (token, tag.first(), tag.last()) {
                    (Token::VariableStart, Some(first), Some(last)) => {
                        rewriter.print(&tag, first.1.start..last.1.end)
                    }
                    (_, Some(first), Some(last)) => {
                        rewriter.statement(&tag, first.1.start..last.1.end)
                    }
                    _ => {}
                }
                after_tag = span.end;
            }
            _ => {}
        }
    }
    rewriter.finish()
}

impl Rewriter<'_> {
    fn insert(&mut self, at: usize, text: impl Into<String>) {
        self.edits.push((at..at, text.into()));
    }

    fn data(&mut self, span: Range<usize>, raw: bool) {
        let Some(text) = self.source.get(span.clone()) else {
            return;
        };
        self.cursor.advance(self.language, text);
        if raw {
            return;
        }
        if text.len() >= COUNTED_FROM {
            self.insert(span.start, format!("{{{{ __wrote({}) }}}}", text.len()));
        }
        for (at, _) in text.match_indices("${#") {
            self.edits.push((
                span.start + at + 1..span.start + at + 2,
                "{{ '{' | safe }}".into(),
            ));
        }
        // A value that follows must not join this sign to an interpolation.
        if matches!(self.cursor.position(), Position::Heredoc(_)) && text.ends_with('$') {
            self.edits.push((span.end - 1..span.end, "${\"$\"}".into()));
        }
    }

    fn print(&mut self, tag: &[Spanned], span: Range<usize>) {
        self.cursor.value();
        let is_json = matches!(tag, [.., (Token::Pipe, _), (Token::Ident("tojson"), _)])
            || matches!(
                tag,
                [
                    (Token::Ident("tojson"), _),
                    (Token::ParenOpen, _),
                    ..,
                    (Token::ParenClose, _)
                ]
            )
            || matches!(
                tag,
                [
                    ..,
                    (Token::Ident("tojson"), _),
                    (Token::ParenOpen, _),
                    _,
                    (Token::ParenClose, _)
                ]
            );
        let filter = match self.cursor.position() {
            _ if !self.language.escapes() => return,
            Position::Code if is_json => "__literal".into(),
            Position::Code => return,
            Position::Quoted => "__quoted".into(),
            Position::Comment(_) => "__comment".into(),
            Position::Heredoc(delimiter) => {
                format!("__heredoc({})", serde_json::Value::from(delimiter.as_str()))
            }
        };
        self.insert(span.start, "(");
        self.insert(span.end, format!(") | {filter}"));
    }

    fn statement(&mut self, tag: &[Spanned], span: Range<usize>) {
        let (Token::Ident(keyword), word) = &tag[0] else {
            return;
        };
        let flattened = self.flattened.last() == Some(&true);
        match *keyword {
            "if" => {
                self.flattened
                    .push(self.explore && may_be_unknown(&tag[1..]));
                if self.flattened.last() == Some(&true) {
                    self.edits.push((word.clone(), "if [".into()));
                    self.insert(span.end, "]");
                }
            }
            "elif" if flattened || self.explore && may_be_unknown(&tag[1..]) => {
                self.flattened.pop();
                self.flattened.push(true);
                self.edits.push((word.clone(), "endif %}{% if [".into()));
                self.insert(span.end, "]");
            }
            "else" if flattened => self.edits.push((word.clone(), "endif %}{% if true".into())),
            "for" => self.flattened.push(false),
            "endif" | "endfor" => drop(self.flattened.pop()),
            // A value that doubles in each round fills the memory long before the steps run out.
            "set" => {
                if let Some((_, equals)) =
                    tag.iter().find(|(token, _)| matches!(token, Token::Assign))
                    && !tag
                        .iter()
                        .any(|(token, at)| matches!(token, Token::Pipe) && at.start < equals.start)
                {
                    let target = self.source[word.end..equals.start].replace('\n', " ");
                    self.insert(span.end, format!(" %}}{{% do __bounded([{target}])"));
                }
            }
            "macro" => {
                let mut depth = 0;
                let mut parameters = Vec::new();
                for [(before, _), (token, _)] in tag.array_windows() {
                    depth += i32::from(matches!(
                        before,
                        Token::ParenOpen | Token::BracketOpen | Token::BraceOpen
                    ));
                    depth -= i32::from(matches!(
                        before,
                        Token::ParenClose | Token::BracketClose | Token::BraceClose
                    ));
                    if let (1, Token::ParenOpen | Token::Comma, Token::Ident(name)) =
                        (depth, before, token)
                    {
                        parameters.push(*name);
                    }
                }
                self.insert(
                    span.end,
                    format!(" %}}{{% do __bounded([{}])", parameters.join(", ")),
                );
            }
            _ => {}
        }
    }

    fn finish(self) -> String {
        let (mut text, mut done) = (String::with_capacity(self.source.len() * 2), 0);
        for (span, replacement) in self.edits {
            text.push_str(&self.source[done..span.start]);
            text.push_str(&replacement);
            done = span.end;
        }
        text + &self.source[done..]
    }
}

/// Whether a condition uses a name beyond those that the Buildfile settles.
fn may_be_unknown(condition: &[Spanned]) -> bool {
    const SETTLED: [&str; 15] = [
        "env",
        "self",
        "local",
        "getenv",
        "expansion",
        "and",
        "or",
        "not",
        "in",
        "is",
        "if",
        "else",
        "true",
        "false",
        "none",
    ];
    condition.iter().enumerate().any(|(index, (token, _))| {
        let before = index.checked_sub(1).map(|index| &condition[index].0);
        let is_name = !matches!(before, Some(Token::Dot | Token::Pipe | Token::Ident("is")));
        is_name && matches!(token, Token::Ident(name) if !SETTLED.contains(name))
    })
}

/// Each `output("…")` and `resources("…", "…")` with literal arguments, as the text of a call.
pub fn literal_reads(source: &str) -> Vec<String> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\b(output|resources|instances)\((\s*("[^"]*"|'[^']*')\s*,?)+\s*\)"#)
            .expect("valid")
    });
    CALL.find_iter(source)
        .map(|call| call.as_str().to_owned())
        .collect()
}
