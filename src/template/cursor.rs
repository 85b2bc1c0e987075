//! Follows HCL or JSON as it is written, to know where its end stands.

use super::language::Language;

#[derive(Clone, PartialEq, Eq)]
pub enum Position {
    Code,
    Quoted,
    /// After `<<`, where a heredoc's delimiter starts at this offset.
    Delimiter(usize),
    Heredoc(String),
    /// With what ends it.
    Comment(&'static str),
}

struct Open {
    /// `Code` is an open brace or interpolation.
    position: Position,
    offset: usize,
    /// In a JSON object: the name of the present member.
    name: String,
}

pub struct Cursor {
    language: Language,
    open: Vec<Open>,
    done: usize,
    last_string: std::ops::Range<usize>,
}

/// What the text does at one place, with the bytes that it takes.
enum Step {
    Enter(Position, usize),
    Leave(usize),
    Pass(usize),
}

impl Cursor {
    pub fn new(language: Language) -> Cursor {
        Cursor {
            language,
            open: Vec::new(),
            done: 0,
            last_string: 0..0,
        }
    }

    pub fn position(&self) -> &Position {
        self.open.last().map_or(&Position::Code, |it| &it.position)
    }

    /// Where the innermost string, heredoc or brace starts.
    pub fn opened_at(&self) -> usize {
        self.open.last().map_or(0, |it| it.offset)
    }

    /// Whether it is in HCL inside a JSON string, as in `"${upper(\"a\")}"`.
    pub fn is_in_json_template(&self) -> bool {
        let outer = self.open.split_last().map_or(&[][..], |(_, outer)| outer);
        self.language == Language::ConfigJson
            && outer.iter().any(|it| it.position == Position::Quoted)
    }

    /// Whether the engine reads a JSON string here as a template. It takes those that must be constant as
    /// they are.
    pub fn has_templates(&self) -> bool {
        let name = |depth: usize| self.open.get(depth).map_or("", |it| it.name.as_str());
        let is_constant = match (name(0), name(1), name(2)) {
            ("variable", _, setting) => setting != "validation",
            ("terraform", setting, _) => setting != "encryption",
            ("module", _, "source" | "version") | ("output", _, "description") => true,
            _ => false,
        };
        self.language == Language::ConfigJson && !is_constant
    }

    /// `written` is all the text so far. What it has seen of that may only have changed inside a string.
    pub fn catch_up(&mut self, written: &str) {
        while self.done < written.len() {
            let rest = &written.as_bytes()[self.done..];
            let step = match self.language {
                Language::Hcl => self.step_in_hcl(written, rest),
                _ => self.step_in_json(written, rest),
            };
            self.done += match step {
                Step::Pass(bytes) => bytes,
                Step::Enter(position, bytes) => {
                    self.open.push(Open {
                        position,
                        offset: self.done,
                        name: String::new(),
                    });
                    bytes
                }
                Step::Leave(bytes) => {
                    self.last_string = self.open.pop().map_or(0..0, |it| it.offset + 1..self.done);
                    bytes
                }
            };
        }
        self.done = written.len();
    }

    /// The text was shortened to this length, within the present string.
    pub fn step_back(&mut self, length: usize) {
        self.done = length;
    }

    fn step_in_hcl(&mut self, written: &str, rest: &[u8]) -> Step {
        match (self.position(), rest) {
            (Position::Code, [b'"', ..]) => Step::Enter(Position::Quoted, 1),
            (Position::Code, [b'#', ..] | [b'/', b'/', ..]) => {
                Step::Enter(Position::Comment("\n"), 1)
            }
            (Position::Code, [b'/', b'*', ..]) => Step::Enter(Position::Comment("*/"), 2),
            (Position::Code, [b'{', ..]) => Step::Enter(Position::Code, 1),
            (Position::Code, [b'}', ..]) | (Position::Quoted, [b'"', ..]) => Step::Leave(1),
            (Position::Code, [b'<', b'<', ..]) => {
                Step::Enter(Position::Delimiter(self.done + 2), 2)
            }
            (&Position::Delimiter(start), [b'\n', ..]) => {
                let delimiter = written[start..self.done].trim().trim_start_matches('-');
                self.open.pop();
                Step::Enter(Position::Heredoc(delimiter.to_owned()), 1)
            }
            (Position::Quoted, [b'\\', ..]) => Step::Pass(2),
            (
                Position::Quoted | Position::Heredoc(_),
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..],
            ) => Step::Pass(3),
            (Position::Quoted | Position::Heredoc(_), [b'$' | b'%', b'{', ..]) => {
                Step::Enter(Position::Code, 2)
            }
            (Position::Heredoc(delimiter), [b'\n', ..])
                if last_line(&written[..self.done]).trim() == delimiter =>
            {
                Step::Leave(1)
            }
            (Position::Comment(end), _) if rest.starts_with(end.as_bytes()) => {
                Step::Leave(end.len())
            }
            _ => Step::Pass(1),
        }
    }

    fn step_in_json(&mut self, written: &str, rest: &[u8]) -> Step {
        match (self.position(), rest) {
            (Position::Code, [b'\\', b'"', ..]) if self.is_in_json_template() => {
                Step::Enter(Position::Quoted, 2)
            }
            (Position::Code, [b'"', ..]) => Step::Enter(Position::Quoted, 1),
            (Position::Code, [b'{', ..]) => Step::Enter(Position::Code, 1),
            (Position::Code, [b'}', ..]) | (Position::Quoted, [b'"', ..]) => Step::Leave(1),
            (Position::Code, [b':', ..]) => {
                let name = written.get(self.last_string.clone()).unwrap_or_default();
                if let Some(object) = self.open.last_mut() {
                    object.name = name.to_owned();
                }
                Step::Pass(1)
            }
            (Position::Quoted, [b'\\', b'"', ..]) if self.is_in_json_template() => Step::Leave(2),
            // HCL's own escape of a quote or a backslash, escaped once more.
            (Position::Quoted, [b'\\', b'\\', b'\\', ..]) if self.is_in_json_template() => {
                Step::Pass(4)
            }
            (Position::Quoted, [b'\\', ..]) => Step::Pass(2),
            (Position::Quoted, [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..]) => Step::Pass(3),
            (Position::Quoted, [b'$' | b'%', b'{', ..]) if self.has_templates() => {
                Step::Enter(Position::Code, 2)
            }
            _ => Step::Pass(1),
        }
    }
}

fn last_line(text: &str) -> &str {
    text.rsplit('\n').next().unwrap_or(text)
}
