//! Renders one template, with minijinja or an external program, and records what it read. It does
//! not know where a value comes from, nor where the text goes.

mod attributes;
mod branches;
mod bridge;
mod builtin;
mod cursor;
mod edits;
mod expressions;
mod external;
mod jinja;
mod landing;
mod language;
mod layout;
mod library;
mod pieces;
mod prepare;
mod printing;
mod run;
mod taint;

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::{Place, ProjectPath, Result};
use crate::files::{Digest, HashKey};
use crate::lang::Value;
use crate::secrets::Mask;

pub use external::{Program, RendererCall, render_external};
pub use jinja::render_jinja;
use taint::Taint;

/// The objects that a template can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Root {
    Env,
    Own,
    Local,
    Var,
    Each,
}

impl Root {
    const ALL: [Root; 5] = [Root::Env, Root::Own, Root::Local, Root::Var, Root::Each];

    pub fn name(self) -> &'static str {
        match self {
            Root::Env => "env",
            Root::Own => "self",
            Root::Local => "local",
            Root::Var => "var",
            Root::Each => "each",
        }
    }
}

/// What is read of another unit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Wanted {
    Output(String),
    Outputs,
    Resources(String),
    /// The same by their keys.
    Instances(String),
}

impl Wanted {
    pub fn describe(&self, unit: &str) -> String {
        match self {
            Wanted::Output(name) | Wanted::Resources(name) | Wanted::Instances(name) => {
                format!("{unit}.{name}")
            }
            Wanted::Outputs => format!("{unit}.*"),
        }
    }
}

/// Anything but a file that a render can depend on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Query {
    Whole(Root),
    Attribute(Root, String),
    /// Null where the variable is not set.
    Getenv(String),
    Expansion(String),
    Unit(String, Wanted),
}

pub trait Context {
    fn answer(&self, query: &Query, place: &Place) -> Result<Value>;
}

#[derive(Serialize, Deserialize)]
pub struct Rendered {
    /// A draft if `waiting`: never to be written, and only good for a look at its blocks.
    pub text: Vec<u8>,
    /// It reached a value that is not known yet.
    pub waiting: bool,
    pub sensitive: bool,
    /// What it has made of the secrets that it read.
    pub derived_secrets: Vec<String>,
    /// The bytes of the text that are a secret, or are made of one.
    secrets: Vec<Range<usize>>,
    /// A draft has read a file whose path is not known yet.
    pub reads_unknown_file: bool,
    /// Where each line of the text comes from: an index into `sources`, and a line.
    lines: Vec<(u32, u32)>,
    sources: Vec<ProjectPath>,
    asked: Vec<Asked>,
}

#[derive(Serialize, Deserialize)]
struct Asked {
    query: Query,
    place: Place,
    answer: Option<Digest>,
}

impl Rendered {
    /// Text that a front end gives whole. All its lines come from `place`.
    pub fn of_text(text: &str, place: &Place, sensitive: bool) -> Rendered {
        Rendered {
            text: text.into(),
            waiting: false,
            sensitive,
            derived_secrets: Vec::new(),
            secrets: Vec::new(),
            reads_unknown_file: false,
            lines: vec![(0, place.line)],
            sources: vec![place.file.clone()],
            asked: Vec::new(),
        }
    }

    /// Its text without its secrets.
    pub fn shown(&self, mask: &Mask) -> String {
        let mut shown = Vec::with_capacity(self.text.len());
        let mut done = 0;
        for secret in &self.secrets {
            shown.extend(&self.text[done..secret.start]);
            shown.extend(Mask::TEXT.as_bytes());
            done = secret.end;
        }
        shown.extend(&self.text[done..]);
        mask.text(&String::from_utf8_lossy(&shown))
    }

    /// The numbers of the lines that hold a secret. Where no template tells, the mask does.
    pub fn secret_lines(&self, mask: &Mask) -> Vec<u32> {
        let mut numbers = Vec::new();
        let mut start = 0;
        for (line, number) in self.text.split_inclusive(|&byte| byte == b'\n').zip(1..) {
            let end = start + line.len();
            let next = self
                .secrets
                .get(self.secrets.partition_point(|secret| secret.end <= start));
            if next.is_some_and(|secret| secret.start < end)
                || mask.finds(&String::from_utf8_lossy(line))
            {
                numbers.push(number);
            }
            start = end;
        }
        numbers
    }

    /// The template's line behind a line of the text.
    pub fn origin(&self, line: u32) -> Option<Place> {
        let &(source, line) = self
            .lines
            .get(line.checked_sub(1)? as usize)
            .or(self.lines.last())?;
        Some(Place::line(
            self.sources.get(source as usize)?.clone(),
            line,
        ))
    }

    /// Asks the render's questions again, in order, and stops at the first answer that differs.
    pub fn still_holds(&self, context: &dyn Context, hash: &HashKey) -> bool {
        self.asked
            .iter()
            .all(|asked| digest(&context.answer(&asked.query, &asked.place), hash) == asked.answer)
    }

    pub fn reads_variable(&self, name: &str) -> bool {
        self.asked.iter().any(|asked| match &asked.query {
            Query::Attribute(Root::Var, read) => read == name,
            query => *query == Query::Whole(Root::Var),
        })
    }

    /// Stands for all that it read besides files.
    pub fn answers(&self) -> Digest {
        Digest::of_value(
            &self
                .asked
                .iter()
                .map(|asked| (&asked.query, asked.answer))
                .collect::<Vec<_>>(),
        )
    }
}

fn digest(answer: &Result<Value>, hash: &HashKey) -> Option<Digest> {
    answer
        .as_ref()
        .ok()
        .map(|value| hash.digest(&value.fingerprint()))
}

/// A context that keeps the questions put to it.
struct Recorder<'a> {
    context: &'a dyn Context,
    hash: &'a HashKey,
    asked: RefCell<Vec<Asked>>,
    seen: RefCell<HashSet<Query>>,
    sensitive: std::cell::Cell<bool>,
    taint: RefCell<Taint>,
}

impl<'a> Recorder<'a> {
    fn new(context: &'a dyn Context, hash: &'a HashKey) -> Recorder<'a> {
        Recorder {
            context,
            hash,
            asked: RefCell::default(),
            seen: RefCell::default(),
            sensitive: false.into(),
            taint: RefCell::default(),
        }
    }

    fn ask(&self, query: Query, place: Place) -> Result<Value> {
        let answer = self.context.answer(&query, &place);
        if self.seen.borrow_mut().insert(query.clone()) {
            self.sensitive
                .set(self.sensitive.get() || answer.as_ref().is_ok_and(Value::is_sensitive));
            for secret in answer.iter().flat_map(Value::secrets) {
                self.taint.borrow_mut().add(secret);
            }
            self.asked.borrow_mut().push(Asked {
                query,
                place,
                answer: digest(&answer, self.hash),
            });
        }
        answer
    }

    fn finish(&self, text: Vec<u8>, waiting: bool) -> Rendered {
        let (asked, sensitive) = (self.asked.take(), self.sensitive.get());
        Rendered {
            text,
            waiting,
            sensitive,
            derived_secrets: self.taint.take().into_derived(),
            secrets: Vec::new(),
            reads_unknown_file: false,
            lines: Vec::new(),
            sources: Vec::new(),
            asked,
        }
    }
}
