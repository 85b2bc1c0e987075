//! Keeps a template's values apart from its own text until the output is whole.
//!
//! A value that is printed leaves only a mark with its number. Text with such marks is *marked*. Where
//! the template gets hold of it, as of a macro's result, it is given the plain text, and the marked one is
//! kept here under that string's address. So comparisons, slices and filters see what they would in Jinja,
//! and what they make is one new value.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use minijinja::Value as Jinja;

/// Stands before and after a piece's number. Unicode reserves it for a program's own use.
pub const MARK: char = '\u{fdd0}';

/// No string is forgotten until the kept ones have this many bytes.
const FIRST_SWEEP: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Outside quotes it is a literal, and anywhere else text.
    Json,
    /// The same in HCL.
    Hcl,
    /// The template vouches for it, so it is never escaped.
    Code,
}

#[derive(Clone)]
pub struct Piece {
    pub text: Arc<str>,
    pub kind: Kind,
    pub is_secret: bool,
    pub indented: Option<Indented>,
}

/// What `indent` has made a piece from. Both are numbers of pieces.
#[derive(Clone, Copy)]
pub struct Indented {
    pub original: usize,
    /// An empty one, where the indented text starts.
    pub start: usize,
}

#[derive(Clone, Copy)]
pub enum Part<'a> {
    Own(&'a str),
    Piece(usize),
}

pub fn parts(marked: &str) -> impl Iterator<Item = Part<'_>> {
    let part = |(position, text): (usize, _)| match position % 2 {
        0 => Some(Part::Own(text)),
        _ => str::parse(text).ok().map(Part::Piece),
    };
    marked.split(MARK).enumerate().filter_map(part)
}

impl Piece {
    pub fn new(text: impl Into<Arc<str>>, kind: Kind, is_secret: bool) -> Piece {
        Piece {
            text: text.into(),
            kind,
            is_secret,
            indented: None,
        }
    }
}

/// The plain string stays alive, so that no other gets its address.
struct Held {
    plain: Arc<str>,
    marked: Arc<str>,
}

#[derive(Default)]
pub struct Pieces {
    all: Vec<Piece>,
    held: HashMap<usize, Held>,
    held_bytes: usize,
    bytes_after_sweep: usize,
}

pub fn push_mark(marked: &mut String, number: usize) {
    let _ = write!(marked, "{MARK}{number}{MARK}");
}

impl Pieces {
    pub fn get(&self, number: usize) -> &Piece {
        &self.all[number]
    }

    /// Gives its number.
    pub fn add(&mut self, piece: Piece) -> usize {
        self.all.push(piece);
        self.all.len() - 1
    }

    /// Marked text that is just this piece.
    pub fn mark(&mut self, piece: Piece) -> String {
        let mut marked = String::new();
        push_mark(&mut marked, self.add(piece));
        marked
    }

    pub fn text_of<'a>(&'a self, part: Part<'a>) -> &'a str {
        match part {
            Part::Own(text) => text,
            Part::Piece(number) => &self.get(number).text,
        }
    }

    pub fn plain_length(&self, marked: &str) -> usize {
        parts(marked).map(|part| self.text_of(part).len()).sum()
    }

    /// The string that a template gets for marked text.
    pub fn hand_out(&mut self, marked: &str) -> Jinja {
        let plain: String = parts(marked).map(|part| self.text_of(part)).collect();
        let held = Held {
            plain: plain.into(),
            marked: marked.into(),
        };
        let value = Jinja::from(held.plain.clone());
        self.held_bytes += held.bytes();
        self.held.insert(held.plain.as_ptr().addr(), held);
        if self.held_bytes > FIRST_SWEEP + 2 * self.bytes_after_sweep {
            self.sweep();
        }
        value
    }

    /// The marked text behind a string that was handed out.
    pub fn marked(&self, value: &Jinja) -> Option<Arc<str>> {
        let text = value.as_str()?;
        let held = self.held.get(&text.as_ptr().addr())?;
        (held.plain.len() == text.len()).then(|| held.marked.clone())
    }

    /// A loop that adds to one string would otherwise keep every version of it.
    fn sweep(&mut self) {
        self.held
            .retain(|_, held| Arc::strong_count(&held.plain) > 1);
        self.held_bytes = self.held.values().map(Held::bytes).sum();
        self.bytes_after_sweep = self.held_bytes;
    }
}

impl Held {
    fn bytes(&self) -> usize {
        self.plain.len() + self.marked.len()
    }
}
