//! Renders one template, with minijinja or an external program, and records what it read. It does
//! not know where a value comes from, nor where the text goes.

mod bridge;
mod escape;
mod external;
mod jinja;
mod library;
mod prepare;
mod run;

use std::cell::RefCell;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::base::{Place, ProjectPath, Result};
use crate::files::{Digest, HashKey};
use crate::lang::Value;
use crate::secrets::Mask;

pub use external::{Program, RendererCall, render_external};
pub use jinja::render_jinja;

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
            reads_unknown_file: false,
            lines: vec![(0, place.line)],
            sources: vec![place.file.clone()],
            asked: Vec::new(),
        }
    }

    /// Its text without its secrets.
    pub fn shown(&self, mask: &Mask) -> String {
        mask.text(&String::from_utf8_lossy(&self.text))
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
        .map(|value| hash.digest(&value.canonical()))
}

/// A context that keeps the questions put to it.
struct Recorder<'a> {
    context: &'a dyn Context,
    hash: &'a HashKey,
    asked: RefCell<Vec<Asked>>,
    seen: RefCell<HashSet<Query>>,
    sensitive: std::cell::Cell<bool>,
}

impl<'a> Recorder<'a> {
    fn new(context: &'a dyn Context, hash: &'a HashKey) -> Recorder<'a> {
        Recorder {
            context,
            hash,
            asked: RefCell::default(),
            seen: RefCell::default(),
            sensitive: false.into(),
        }
    }

    fn ask(&self, query: Query, place: Place) -> Result<Value> {
        let answer = self.context.answer(&query, &place);
        if self.seen.borrow_mut().insert(query.clone()) {
            self.sensitive
                .set(self.sensitive.get() || answer.as_ref().is_ok_and(Value::is_sensitive));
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
            reads_unknown_file: false,
            lines: Vec::new(),
            sources: Vec::new(),
            asked,
        }
    }
}
