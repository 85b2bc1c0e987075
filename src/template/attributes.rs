//! The filters that take an attribute's name. minijinja passes over an item that lacks it, so a misspelt
//! name would empty a loop, and plan the destruction of all that the loop made.

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value as Jinja, filters};

use super::builtin::builtin;
use super::run::raise;
use crate::base::Diagnostic;

/// Each with the position of the name among its arguments, where it may stand without `attribute=`.
const FILTERS: [(&str, Option<usize>); 9] = [
    ("groupby", Some(1)),
    ("map", None),
    ("max", None),
    ("min", None),
    ("rejectattr", Some(1)),
    ("selectattr", Some(1)),
    ("sort", None),
    ("sum", Some(1)),
    ("unique", None),
];

pub fn install(env: &mut Environment<'static>) {
    for (name, position) in FILTERS {
        // These call other filters and tests, so they need the render's own state.
        let with_state = match name {
            "map" => Some(Jinja::from_function(filters::map)),
            "rejectattr" => Some(Jinja::from_function(filters::rejectattr)),
            "selectattr" => Some(Jinja::from_function(filters::selectattr)),
            _ => None,
        };
        env.add_filter(name, move |state: &mut State, args: Rest<ValueOrKwargs>| {
            let mut args = args.into_values();
            if let Some(path) = required_attribute(&args, position) {
                args[0] = filters::list(state, args[0].clone())?;
                for item in args[0].try_iter()? {
                    for path in path.split(',') {
                        attribute_of(&item, path.trim())?;
                    }
                }
            }
            match &with_state {
                Some(filter) => filter.call(state, &args),
                None => builtin(name, &args),
            }
        });
    }
}

fn required_attribute(args: &[Jinja], position: Option<usize>) -> Option<String> {
    let named = args
        .last()
        .and_then(|last| Kwargs::try_from(last.clone()).ok());
    let tests_presence = matches!(
        args.get(2).and_then(Jinja::as_str),
        Some("defined" | "undefined")
    );
    if tests_presence || named.as_ref().is_some_and(|it| it.has("default")) {
        return None;
    }
    let by_name = named.and_then(|it| it.peek::<Jinja>("attribute").ok());
    let by_position = || args.get(position?).filter(|it| !it.is_kwargs()).cloned();
    by_name.or_else(by_position).map(|path| path.to_string())
}

/// `path` is names and indexes, joined by dots.
pub fn attribute_of(item: &Jinja, path: &str) -> Result<Jinja, Error> {
    path.split('.').try_fold(item.clone(), |outer, name| {
        let inner = match name.parse() {
            Ok(index) => outer.get_item_by_index(index)?,
            Err(_) => outer.get_attr(name)?,
        };
        if !inner.is_undefined() {
            return Ok(inner);
        }
        let keys = outer
            .try_iter()
            .ok()
            .filter(|_| outer.kind() == ValueKind::Map);
        let names = Vec::from_iter(keys.into_iter().flatten().map(|key| key.to_string()));
        let error = Diagnostic::new(format!("an item has no attribute `{path}`")).hint(format!(
            "where some items lack it, start with `selectattr(\"{path}\", \"defined\")`"
        ));
        Err(raise(error.suggest(name, &names)))
    })
}
