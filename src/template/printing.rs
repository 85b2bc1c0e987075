//! How a value is printed, and the hooks by which `prepare` keeps values apart in expressions.

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, Value as Jinja};

use super::bridge::from_jinja;
use super::edits::{MARKED, PLAIN, SLICED};
use super::language::Language;
use super::pieces::{Kind, Piece};
use super::run::{LARGEST, PENDING, RUN, failure};

pub fn install(env: &mut Environment<'static>) {
    env.set_formatter(|out, _, value| Ok(out.write_str(&print(value)?)?));
    env.add_function(PLAIN, plain);
    env.add_filter(PLAIN, plain);
    env.add_function(MARKED, |value: Jinja| match marked(&value) {
        Some(marked) => Jinja::from_safe_string(marked),
        None => value,
    });
    env.add_function(SLICED, |value: Jinja, _mentions: bool| {
        if let Some(slice) = value.as_str() {
            RUN.with(|run| run.recorder.taint.borrow_mut().follow_slice(slice));
        }
        value
    });
}

/// minijinja's safe strings are marked text, and live only until they get here.
fn plain(value: Jinja) -> Result<Jinja, Error> {
    match value.as_str() {
        Some(marked) if value.is_safe() => hand_out(marked),
        Some(text) => check_length(text.len()).map(|()| value),
        None => Ok(value),
    }
}

pub fn check_length(bytes: usize) -> Result<(), Error> {
    match bytes > LARGEST {
        true => Err(failure(format!("a value grew past {} MB", LARGEST >> 20))),
        false => Ok(()),
    }
}

pub fn hand_out(marked: &str) -> Result<Jinja, Error> {
    RUN.with(|run| {
        let mut pieces = run.pieces.borrow_mut();
        check_length(pieces.plain_length(marked))?;
        Ok(pieces.hand_out(marked))
    })
}

/// `None` for a value that is all of one piece of text.
pub fn marked(value: &Jinja) -> Option<String> {
    RUN.with(|run| run.pieces.borrow().marked(value))
        .map(|it| it.to_string())
}

/// A string that is printed as that kind of piece.
pub fn of_kind(text: &str, kind: Kind) -> Result<Jinja, Error> {
    hand_out(&mark(text, kind)?)
}

fn mark(text: &str, kind: Kind) -> Result<String, Error> {
    RUN.with(|run| {
        run.spend(text.len())?;
        // Nothing tells which of a draft's unknowns is the secret one.
        let may_be_secret = run.recorder.sensitive.get() && text.contains(PENDING);
        let is_secret = may_be_secret || run.recorder.taint.borrow().is_in(text);
        Ok(run
            .pieces
            .borrow_mut()
            .mark(Piece::new(text, kind, is_secret)))
    })
}

/// Gives marked text.
pub fn print(value: &Jinja) -> Result<String, Error> {
    if let Some(marked) = marked(value) {
        return Ok(marked);
    }
    match value.as_str() {
        Some(marked) if value.is_safe() => Ok(marked.to_owned()),
        Some(text) => mark(text, Kind::Text),
        // minijinja has refused every undefined value but that of an `if` without an `else`.
        None if value.kind() == ValueKind::Undefined => Ok(String::new()),
        None => mark(&text(value)?, Kind::Json),
    }
}

/// A value as text, before any escaping. Collections print as JSON, which HCL and YAML also read.
pub fn text(value: &Jinja) -> Result<String, Error> {
    if let Some(text) = value.as_str() {
        return Ok(text.to_owned());
    }
    let value = from_jinja(value)?;
    let has_null = || RUN.with(|run| run.language) != Language::Text;
    Ok(match (value.to_text(), value.to_json()) {
        (Some(text), _) => text,
        (_, Some(json)) if !json.is_null() || has_null() => json.to_string(),
        (_, Some(_)) => String::new(),
        (_, None) => PENDING.into(),
    })
}
