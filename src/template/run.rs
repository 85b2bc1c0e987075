//! The state of one Jinja render, which its filters and functions reach through `RUN`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::error::Error as _;
use std::sync::Arc;

use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior};
use scoped_tls_hkt::scoped_thread_local;

use super::branches::literal_reads;
use super::edits::without_hooks;
use super::language::Language;
use super::pieces::Pieces;
use super::prepare::prepare;
use super::{Context, Query, Recorder};
use crate::base::{Context as _, Diagnostic, Place, ProjectPath, Result};
use crate::files::{HashKey, Kind, Tree};
use crate::lang::Value;

/// The most bytes that a render may write, or hold in one value.
pub const LARGEST: usize = 64 << 20;
/// How the stand-in for an unknown prints.
pub const PENDING: &str = "\u{fffc}pending\u{fffc}";
pub const MOST_STEPS: u64 = 20_000_000;

// minijinja's callbacks must be `'static`, and a render borrows its project.
scoped_thread_local!(pub static RUN: for<'a> &'a Run<'a>);

pub struct Run<'a> {
    pub tree: &'a dyn Tree,
    pub language: Language,
    pub waiting: Cell<bool>,
    /// A unit's name depends on an unknown, so no later render can have all its edges.
    pub unbounded: Cell<bool>,
    pub reads_unknown_file: Cell<bool>,
    source: &'a ProjectPath,
    pub recorder: Recorder<'a>,
    pub pieces: RefCell<Pieces>,
    exploring: Cell<bool>,
    spent: Cell<usize>,
    sources: RefCell<BTreeMap<String, Arc<str>>>,
    /// Why the last attribute was undefined.
    missed: RefCell<Option<Diagnostic>>,
}

pub fn failure(message: impl Into<String>) -> Error {
    raise(Diagnostic::new(message))
}

pub fn raise(diagnostic: Diagnostic) -> Error {
    Error::from(ErrorKind::InvalidOperation).with_source(diagnostic)
}

impl<'a> Run<'a> {
    pub fn new(
        source: &'a ProjectPath,
        target: &ProjectPath,
        tree: &'a dyn Tree,
        context: &'a dyn Context,
        hash: &'a HashKey,
    ) -> Run<'a> {
        Run {
            tree,
            language: Language::of(target),
            waiting: false.into(),
            unbounded: false.into(),
            reads_unknown_file: false.into(),
            source,
            recorder: Recorder::new(context, hash),
            pieces: RefCell::default(),
            exploring: false.into(),
            spent: 0.into(),
            sources: RefCell::default(),
            missed: RefCell::default(),
        }
    }

    pub fn load(&self, name: &str) -> Result<Option<String>> {
        if name.contains(PENDING) {
            self.reads_unknown_file.set(true);
        }
        let path = ProjectPath::new(name);
        if self.tree.kind(&path) == Kind::Absent {
            return Ok(None);
        }
        let bytes = self
            .tree
            .read(&path)
            .context(|| format!("cannot read {path}"))?;
        let text = str::from_utf8(&bytes).context(|| format!("{path} is not UTF-8"));
        let text = text
            .map_err(|error| error.hint("save it as UTF-8"))?
            .trim_start_matches('\u{feff}');
        self.sources
            .borrow_mut()
            .insert(name.to_owned(), text.into());
        prepare(&path, text, self.exploring.get()).map(Some)
    }

    /// Finds the reads in the branches that the real values may take. The text and any error are of
    /// no interest.
    pub fn explore(&self, mut env: Environment<'static>) {
        self.exploring.set(true);
        self.spent.set(0);

        env.set_undefined_behavior(UndefinedBehavior::Chainable);
        if env
            .get_template(self.source.as_str())
            .and_then(|template| template.render(()))
            .is_err()
        {
            let sources = self.sources.borrow().clone();
            for (name, text) in sources {
                for call in literal_reads(&text) {
                    env.render_named_str(&name, &format!("{{% do {call} %}}"), ())
                        .ok();
                }
            }
        }
    }

    pub fn spend(&self, bytes: usize) -> Result<(), Error> {
        self.spent.set(self.spent.get().saturating_add(bytes));
        check_written(self.spent.get()).map_err(raise)
    }

    /// minijinja does not tell a function its line, so this takes the likeliest one.
    pub fn ask(&self, template: &str, function: &str, query: Query) -> Result<Value> {
        let line = match (&query, self.sources.borrow().get(template)) {
            (Query::Unit(unit, _), Some(text)) => {
                let calls = || {
                    text.lines()
                        .zip(1..)
                        .filter(|(line, _)| line.contains(&format!("{function}(")))
                };
                calls()
                    .find(|(line, _)| line.contains(unit))
                    .or_else(|| calls().next())
                    .map_or(1, |(_, number)| number)
            }
            _ => 1,
        };
        self.recorder
            .ask(query, Place::line(ProjectPath::new(template), line))
    }

    /// A miss is undefined, as `default` and `is defined` need, and its cause is kept for the error
    /// that may follow.
    pub fn look_up(&self, query: Query) -> Option<Value> {
        let answer = self
            .recorder
            .ask(query, Place::line(self.source.clone(), 1));
        self.missed.replace(answer.as_ref().err().cloned());
        answer.ok()
    }

    pub fn diagnose(&self, outer: &Error) -> Diagnostic {
        let chain = || std::iter::successors(Some(outer), |&error| error.source()?.downcast_ref());
        let error = chain().last().unwrap_or(outer);
        let located = chain()
            .filter_map(|error| Some((error.name()?, error.line()?)))
            .last();
        let place = located.map(|(name, line)| Place::line(ProjectPath::new(name), line as u32));
        let own = error
            .source()
            .and_then(|cause| cause.downcast_ref::<Diagnostic>());
        let detail = error.detail().unwrap_or_default();
        let diagnostic = match (own, error.kind()) {
            (Some(own), _) => own.clone(),
            (_, ErrorKind::UndefinedError) => {
                self.missed.take().unwrap_or_else(|| undefined(error))
            }
            (_, ErrorKind::OutOfFuel) => {
                Diagnostic::new(format!("the template takes more than {MOST_STEPS} steps"))
                    .hint("look for a loop that does not end, or a value that grows in each round")
            }
            (_, ErrorKind::TemplateNotFound) => Diagnostic::new(detail)
                .hint("a path starts at the project root, or at the including template with `./`"),
            _ if detail.contains("recursion") => {
                Diagnostic::new("the template's includes or macros nest too deeply")
                    .hint("look for one that calls itself without end")
            }
            (_, kind) if detail.is_empty() => Diagnostic::new(kind.to_string()),
            (_, kind) => Diagnostic::new(without_hooks(&format!("{kind}: {detail}"))),
        };
        let place = diagnostic
            .place
            .clone()
            .or(place)
            .unwrap_or_else(|| Place::line(self.source.clone(), 1));
        diagnostic.at(place)
    }
}

pub fn check_written(bytes: usize) -> Result<()> {
    match bytes > LARGEST {
        true => Err(Diagnostic::new(format!(
            "the template writes more than {} MB",
            LARGEST >> 20
        ))),
        false => Ok(()),
    }
}

fn undefined(error: &Error) -> Diagnostic {
    let expression = error
        .template_source()
        .zip(error.range())
        .and_then(|(source, range)| source.get(range));
    let message = match (error.detail(), expression) {
        (Some(detail), _) => detail.to_owned(),
        (None, Some(expression)) => format!("`{expression}` is undefined"),
        (None, None) => "a value is undefined".into(),
    };
    Diagnostic::new(without_hooks(&message))
        .hint("a template sees env, self, local and var; `| default(…)` allows a missing name")
}
