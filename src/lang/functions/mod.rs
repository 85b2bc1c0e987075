//! The engines' function library. This file checks and converts arguments, and carries unknowns and
//! marks through calls; the others hold the functions. One that is not sure of the engines' answer
//! gives an unknown, never an error, which `try` would hide.

mod collections;
mod encoding;
mod files;
mod format;
mod network;
mod numbers;
mod patterns;
mod sets;
mod shared;
mod strings;
mod time;
mod yaml;

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

pub use files::{any_file, locate};
pub(crate) use files::{listing_shape, may_climb, widen};
pub(crate) use yaml::decode_yaml;

use super::value::Marks;
use super::{Flavor, Notice, Number, Scope, Type, Value};
use crate::base::{Diagnostic, Place, Result};

struct Function {
    name: &'static str,
    /// A letter for each: `s`tring, `n`umber, `b`ool, `L`ist of strings, list of `A`nything, `S`et,
    /// `a`nything but null, `z` for anything at all. A final `?` makes the last one optional, and
    /// `*` lets it come any number of times.
    parameters: &'static str,
    /// The type of an unknown result, by the same letters.
    result: char,
    sees: Sees,
    only: Option<Flavor>,
    run: fn(&Args) -> Result<Value>,
}

/// What a function can take, and so what is handled for it.
#[derive(Clone, Copy, PartialEq)]
enum Sees {
    /// Wholly known arguments without marks. The result gets all their marks.
    Known,
    /// Arguments without marks, unknown or not. The result gets all their marks.
    Unknowns,
    /// As `Unknowns`, where the first is the path of something to read.
    Path,
    /// Known collections, whose members keep their marks and may be unknown. The result gets the
    /// outermost marks.
    Members,
    /// Arguments just as they are.
    Everything,
}

const fn function(
    name: &'static str,
    parameters: &'static str,
    result: char,
    run: fn(&Args) -> Result<Value>,
) -> Function {
    Function {
        name,
        parameters,
        result,
        sees: Sees::Known,
        only: None,
        run,
    }
}

impl Function {
    const fn sees(self, sees: Sees) -> Function {
        Function { sees, ..self }
    }

    const fn tofu_only(self) -> Function {
        Function {
            only: Some(Flavor::Tofu),
            ..self
        }
    }

    fn convert(&self, args: &[Value]) -> Result<Vec<Value>> {
        let letters = self.parameters.trim_end_matches(['?', '*']).as_bytes();
        let least = letters.len() - usize::from(letters.len() < self.parameters.len());
        let most = if self.parameters.ends_with('*') {
            usize::MAX
        } else {
            letters.len()
        };
        if !(least..=most).contains(&args.len()) {
            let wanted = match most {
                usize::MAX => format!("at least {least}"),
                _ if most == least => least.to_string(),
                _ => format!("{least} or {most}"),
            };
            return fail(format!(
                "takes {wanted} argument(s), but got {}",
                args.len()
            ));
        }
        let convert = |(at, arg): (usize, &Value)| {
            match char::from(letters[at.min(letters.len() - 1)]) {
                letter if arg.is_null() && letter != 'z' => Err("it cannot be null".into()),
                letter => arg.convert(&type_for(letter)),
            }
            .or_else(|error| fail(format!("argument {}: {error}", at + 1)))
        };
        args.iter().enumerate().map(convert).collect()
    }

    fn apply(&self, given: &[Value], caller: &Caller) -> Result<Value> {
        let mut values = self.convert(given)?;
        let runs = match self.sees {
            Sees::Known => values.iter().all(Value::is_wholly_known),
            Sees::Members => !values.iter().any(Value::is_unknown),
            _ => true,
        };
        let mut marks = match self.sees {
            Sees::Everything => Marks::default(),
            Sees::Members => values
                .iter()
                .fold(Marks::default(), |marks, value| marks | value.marks),
            Sees::Path => values[0].marks.without(Marks::PATH) | Marks::within(&values[1..]),
            _ => Marks::within(&values),
        };
        if !matches!(self.sees, Sees::Members | Sees::Everything) {
            values
                .iter_mut()
                .for_each(|value| *value = value.unmarked());
        }
        let args = Args {
            values: &values,
            caller,
            result: self.result,
            given,
        };
        let result = if runs {
            (self.run)(&args)
        } else {
            args.unknown()
        }
        .map_err(|error| {
            let hidden = || {
                Diagnostic::new(
                    "an argument is not valid; the details would show a sensitive value",
                )
            };
            if given.iter().any(Value::is_sensitive) && self.sees != Sees::Members {
                hidden()
            } else {
                error
            }
        })?;
        if result.is_unknown() && self.sees != Sees::Everything {
            let inputs = &given[usize::from(self.sees == Sees::Path)..];
            marks |= Marks::within(inputs);
            if result.is_shapeless() {
                inputs
                    .iter()
                    .for_each(|input| args.notice(Notice::Absorbed(input)));
            }
        }
        Ok(result.marked(marks))
    }
}

fn type_for(letter: char) -> Type {
    match letter {
        's' => Type::String,
        'n' => Type::Number,
        'b' => Type::Bool,
        'L' => Type::List(Type::String.into()),
        'A' => Type::List(Type::Any.into()),
        'S' => Type::Set(Type::Any.into()),
        _ => Type::Any,
    }
}

/// These take expressions and not values, so the evaluator holds them.
const SPECIAL_FORMS: [&str; 3] = ["can", "convert", "try"];

static LIBRARY: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
    let tables = [
        collections::FUNCTIONS,
        encoding::FUNCTIONS,
        files::FUNCTIONS,
        format::FUNCTIONS,
        network::FUNCTIONS,
        numbers::FUNCTIONS,
        patterns::FUNCTIONS,
        sets::FUNCTIONS,
        strings::FUNCTIONS,
        time::FUNCTIONS,
        yaml::FUNCTIONS,
    ];
    tables
        .into_iter()
        .flatten()
        .map(|function| (function.name, function))
        .collect()
});

pub(crate) struct Caller<'c> {
    pub scope: &'c dyn Scope,
    pub place: &'c dyn Fn() -> Place,
}

/// Arguments that have passed their function's `parameters`, so the accessors need not fail.
struct Args<'a> {
    values: &'a [Value],
    /// As they were passed, with their marks.
    given: &'a [Value],
    caller: &'a Caller<'a>,
    result: char,
}

impl Args<'_> {
    fn text(&self, at: usize) -> &str {
        self.values[at].as_str().unwrap_or_default()
    }

    /// Decodes the only argument, unless that text has been decoded before.
    fn decoded(&self, name: &'static str, decode: fn(&Args) -> Result<Value>) -> Result<Value> {
        let text = self.values[0].shared_text().unwrap_or_default();
        shared::once(name, &text.into(), || decode(self))
    }

    fn number(&self, at: usize) -> Number {
        self.values[at]
            .as_number()
            .cloned()
            .unwrap_or_else(|| Number::whole(0))
    }

    fn integer(&self, at: usize) -> Result<i64> {
        self.number(at).to_i64().map_or_else(
            || fail(format!("argument {} must be a whole number", at + 1)),
            Ok,
        )
    }

    /// A list, set or tuple.
    fn items(&self, at: usize) -> Result<&[Value]> {
        self.values[at]
            .as_slice()
            .map_or_else(|| self.wrong(at, "a list"), Ok)
    }

    /// A list or tuple.
    fn ordered(&self, at: usize) -> Result<&[Value]> {
        if self.values[at].is_set() {
            self.wrong(at, "a list")
        } else {
            self.items(at)
        }
    }

    fn fields(&self, at: usize) -> Result<&BTreeMap<String, Value>> {
        self.values[at]
            .as_map()
            .map_or_else(|| self.wrong(at, "a map or an object"), Ok)
    }

    fn wrong<T>(&self, at: usize, wanted: &str) -> Result<T> {
        fail(format!(
            "argument {} must be {wanted}, but is {}",
            at + 1,
            self.values[at].described()
        ))
    }

    fn unknown(&self) -> Result<Value> {
        Ok(Value::unknown_of(
            type_for(self.result).settled(&Type::Unknown),
        ))
    }

    fn notice(&self, notice: Notice) {
        self.caller.scope.notice(notice, self.caller.place);
    }
}

fn fail<T>(message: impl Into<String>) -> Result<T> {
    Err(Diagnostic::new(message))
}

fn text(text: impl AsRef<str>) -> Result<Value> {
    Ok(Value::string(text.as_ref()))
}

pub(crate) fn call(name: &str, args: &[Value], caller: &Caller) -> Result<Value> {
    let flavor = caller.scope.flavor();
    let found = LIBRARY
        .get(name)
        .filter(|function| flavor.zip(function.only).is_none_or(|(a, b)| a == b));
    match (caller.scope.call(name, args), found) {
        (Some(result), _) => result,
        (None, Some(function)) => function.apply(args, caller).map_err(|mut error| {
            if error.place.is_none() {
                error.message = format!("{name}: {}", error.message);
            }
            error
        }),
        // A provider's function, or one from a later release.
        (None, None) if flavor.is_some() => {
            args.iter()
                .for_each(|arg| caller.scope.notice(Notice::Absorbed(arg), caller.place));
            Ok(Value::unknown().marked(Marks::within(args)))
        }
        (None, None) if SPECIAL_FORMS.contains(&name) => {
            fail(format!("`{name}` cannot be called in this way"))
        }
        (None, None) => Err(Diagnostic::new(format!("there is no function `{name}`"))
            .suggest(name, function_names())),
    }
}

/// Calls a function outside any expression. The scope gets no notices.
pub fn call_function(name: &str, args: &[Value], scope: &dyn Scope) -> Result<Value> {
    let place = || Place::line(scope.directory().clone(), 0);
    call(
        name,
        args,
        &Caller {
            scope: &files::Inner {
                outer: scope,
                names: None,
                place: None,
            },
            place: &place,
        },
    )
}

/// All that `call_function` can call, in order.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    let mut names: Vec<_> = LIBRARY.keys().copied().collect();
    names.sort_unstable();
    names.into_iter()
}

pub(crate) fn reads_files(name: &str) -> bool {
    LIBRARY
        .get(name.strip_prefix("core::").unwrap_or(name))
        .is_some_and(|function| function.sees == Sees::Path)
}
