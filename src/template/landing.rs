//! The one pass over a finished render, which escapes each value for the place where it has landed.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::cursor::{Cursor, Position};
use super::language::{
    Language, SIGNS, escape_dollars, in_hcl_string, in_json_string, interpolated, json_as_hcl,
};
use super::pieces::{Kind, Part, Piece, Pieces, parts};
use super::run::PENDING;

/// An expression that is unknown to the evaluator, for a draft.
const UNKNOWN: &str = "jsondecode(timestamp())";

#[derive(Default)]
pub struct Landed {
    pub text: String,
    pub secrets: Vec<Range<usize>>,
    /// For each line: that of the marked text from which it comes, counted from 0.
    pub lines: Vec<usize>,
}

struct Writer<'a> {
    language: Language,
    pieces: &'a Pieces,
    cursor: Cursor,
    text: String,
    /// The offset at which each empty piece stood last.
    starts: HashMap<usize, usize>,
}

pub fn land(marked: &str, pieces: &Pieces, language: Language) -> Landed {
    let mut writer = Writer {
        language,
        pieces,
        cursor: Cursor::new(language),
        text: String::with_capacity(marked.len()),
        starts: HashMap::new(),
    };
    let (mut secrets, mut lines) = (Vec::new(), vec![0]);
    let mut line = 0;
    let all = Vec::from_iter(parts(marked));
    for (position, &part) in all.iter().enumerate() {
        let start = writer.text.len();
        match part {
            Part::Own(text) => {
                writer.text.push_str(text);
                for _ in text.matches('\n') {
                    line += 1;
                    lines.push(line);
                }
            }
            Part::Piece(number) if pieces.get(number).text.is_empty() => {
                _ = writer.starts.insert(number, start)
            }
            Part::Piece(number) => {
                let following = all[position + 1..]
                    .iter()
                    .find_map(|&it| pieces.text_of(it).chars().next());
                let piece = pieces.get(number);
                writer.write(piece, following);
                lines.extend(writer.text[start..].matches('\n').map(|_| line));
                secrets.extend(piece.is_secret.then_some(start..writer.text.len()));
            }
        }
    }
    Landed {
        text: writer.text,
        secrets,
        lines,
    }
}

impl<'a> Writer<'a> {
    fn write(&mut self, piece: &'a Piece, following: Option<char>) {
        let is_pending = piece.text.contains(PENDING);
        if !self.language.escapes() || piece.kind == Kind::Code && !is_pending {
            return self.text.push_str(&piece.text);
        }
        self.cursor.catch_up(&self.text);
        let position = self.cursor.position().clone();
        let text = match position {
            Position::Code | Position::Delimiter(_) => return self.write_in_code(piece),
            Position::Comment(_) => &piece.text,
            Position::Quoted | Position::Heredoc(_) => &self.as_it_went_in(piece).text,
        };
        if let Position::Heredoc(delimiter) = &position
            && !is_pending
            && self.as_it_went_in(piece).indented.is_some()
        {
            return self.write_lines(text, delimiter);
        }
        let escaped = match (position, self.language) {
            _ if is_pending => format!("${{{UNKNOWN}}}"),
            (Position::Comment(_), _) => self.in_comment(text),
            (Position::Heredoc(delimiter), _) => self.in_heredoc(text, &delimiter),
            (_, Language::Hcl) => in_hcl_string(text),
            _ if self.cursor.is_in_json_template() => in_json_string(&in_hcl_string(text)),
            _ if self.cursor.has_templates() => {
                in_json_string(&self.in_bare_template(text, following))
            }
            _ => in_json_string(text),
        };
        self.text.push_str(&escaped);
    }

    /// Indenting code does not change the strings in it. Indenting the inside of a string does.
    fn as_it_went_in(&self, mut piece: &'a Piece) -> &'a Piece {
        while let Some(indented) = piece.indented
            && self
                .starts
                .get(&indented.start)
                .is_some_and(|&start| start <= self.cursor.opened_at())
        {
            piece = self.pieces.get(indented.original);
        }
        piece
    }

    fn in_heredoc(&mut self, text: &str, delimiter: &str) -> String {
        match text.is_empty() || is_plain(text, delimiter) {
            true => text.to_owned(),
            false => self.take_signs() + &interpolated(text),
        }
    }

    /// A value that was indented to suit a heredoc has its margins there, where `<<-` takes them off again.
    fn write_lines(&mut self, text: &str, delimiter: &str) {
        for (number, line) in text.split('\n').enumerate() {
            let rest = if number == 0 {
                line
            } else {
                line.trim_start_matches(' ')
            };
            self.text.extend([
                if number == 0 { "" } else { "\n" },
                &line[..line.len() - rest.len()],
            ]);
            self.cursor.catch_up(&self.text);
            let escaped = self.in_heredoc(rest, delimiter);
            self.text.push_str(&escaped);
        }
    }

    fn write_in_code(&mut self, piece: &Piece) {
        let text = &*piece.text;
        let is_separator = || {
            text.chars()
                .all(|letter| letter.is_ascii_whitespace() || letter == ',')
        };
        let spelled = match (piece.kind, self.language) {
            (_, Language::Hcl) if text.contains(PENDING) => UNKNOWN.into(),
            (Kind::Json, Language::Hcl) => json_as_hcl(text),
            (Kind::Json, Language::ConfigJson) => return self.write_config_json(text),
            (Kind::Json | Kind::Hcl | Kind::Code, _) => text.to_owned(),
            (Kind::Text, _) if is_separator() => text.to_owned(),
            (Kind::Text, Language::Hcl) => in_hcl_string(text),
            (Kind::Text, _) => in_json_string(text),
        };
        self.text.push_str(&spelled);
    }

    /// Each of its strings has a place of its own.
    fn write_config_json(&mut self, json: &str) {
        static STRING: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""([^"\\]|\\.)*""#).expect("valid"));
        if self.cursor.is_in_json_template() {
            return self.text.push_str(&in_json_string(&json_as_hcl(json)));
        }
        let mut done = 0;
        for string in STRING.find_iter(json) {
            self.text.push_str(&json[done..string.start()]);
            self.cursor.catch_up(&self.text);
            match self.cursor.has_templates() {
                true => self.text.push_str(&escape_dollars(string.as_str())),
                false => self.text.push_str(string.as_str()),
            }
            done = string.end();
        }
        self.text.push_str(&json[done..]);
    }

    fn in_comment(&self, text: &str) -> String {
        let gap = if self.text.ends_with('*') && text.starts_with('/') {
            " "
        } else {
            ""
        };
        let end = if text.ends_with('*') { " " } else { "" };
        [
            gap,
            &text.replace(['\n', '\r'], " ").replace("*/", "* /"),
            end,
        ]
        .concat()
    }

    /// Its ends are guarded only where they could form `${` with the text around them.
    fn in_bare_template(&mut self, text: &str, following: Option<char>) -> String {
        let joins = |letter: char| letter == '{' || SIGNS.contains(&letter);
        let lead = if text.starts_with(joins) {
            self.take_signs()
        } else {
            String::new()
        };
        let body = if following.is_some_and(joins) {
            text.trim_end_matches(SIGNS)
        } else {
            text
        };
        match &text[body.len()..] {
            "" => lead + &escape_dollars(body),
            signs => lead + &escape_dollars(body) + &interpolated(signs),
        }
    }

    /// Takes back the signs at the end of the text, and gives them in a form that joins nothing.
    fn take_signs(&mut self) -> String {
        let signs = self.text.split_off(self.text.trim_end_matches(SIGNS).len());
        self.cursor.step_back(self.text.len());
        if signs.is_empty() {
            signs
        } else {
            interpolated(&signs)
        }
    }
}

/// A heredoc has no backslash escapes, loses blanks at the start of a line, and ends at its delimiter.
fn is_plain(text: &str, delimiter: &str) -> bool {
    let is_harmless = |letter: char| letter.is_alphanumeric() || "_-./:@=,+ ".contains(letter);
    text.chars().all(is_harmless) && !text.starts_with(' ') && !delimiter.contains(text.trim())
}
