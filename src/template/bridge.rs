//! Values on their way between the evaluator and minijinja.
//!
//! minijinja has no unknown, and would happily compare or count one. So a render is marked as
//! waiting at the moment at which it *reaches* an unknown, and goes on with a stand-in only to find
//! its other reads.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, State, Value as Jinja};

use super::run::{PENDING, RUN, failure};
use super::{Query, Root};
use crate::lang::Value;

const DEEPEST: usize = 100;

pub fn to_jinja(value: &Value) -> Jinja {
    if value.is_unknown() {
        RUN.with(|run| run.waiting.set(true));
        return Jinja::from_object(Pending);
    }
    if let Some(text) = value.as_str() {
        return Jinja::from(text);
    }
    if let Some(flag) = value.as_bool() {
        return Jinja::from(flag);
    }
    if let Some(number) = value.to_text() {
        let float = || {
            number
                .parse()
                .ok()
                .filter(|float: &f64| float.to_string() == number)
                .map(Jinja::from)
        };
        let exact = || Jinja::from_object(Exact(value.clone()));
        let whole = number
            .parse::<i64>()
            .map(Jinja::from)
            .or_else(|_| number.parse::<i128>().map(Jinja::from));
        return whole.ok().or_else(float).unwrap_or_else(exact);
    }
    match (value.as_slice(), value.as_map()) {
        (Some(_), _) => Jinja::from_object(Items(value.clone())),
        (_, Some(_)) => Jinja::from_object(Fields(value.clone())),
        _ => Jinja::from(()),
    }
}

pub fn from_jinja(value: &Jinja) -> Result<Value, Error> {
    convert(value, 0)
}

pub fn is_pending(value: &Jinja) -> bool {
    value.downcast_object_ref::<Pending>().is_some()
        || value.as_str().is_some_and(|text| text.contains(PENDING))
}

pub fn follow_secrets(args: &[Jinja], result: &Jinja) {
    if RUN.with(|run| run.recorder.taint.borrow().is_empty()) {
        return;
    }
    let given = args.iter().flat_map(texts_in).collect();
    let made = texts_in(result);
    RUN.with(|run| run.recorder.taint.borrow_mut().follow(&given, made));
}

/// Its strings, numbers and keys, at any depth. The unknowns in it are not reached by this.
fn texts_in(value: &Jinja) -> Vec<String> {
    let was_waiting = RUN.with(|run| run.waiting.get());
    let mut texts = Vec::new();
    let mut open = vec![(value.clone(), 0)];
    while let Some((value, depth)) = open.pop() {
        // Listing `local` or `var` would be a read of them all.
        let is_opaque = depth > DEEPEST
            || value.downcast_object_ref::<Pending>().is_some()
            || value.downcast_object_ref::<Names>().is_some();
        let members = || value.try_iter().into_iter().flatten();
        match value.kind() {
            _ if is_opaque => {}
            ValueKind::String | ValueKind::Number => texts.push(value.to_string()),
            ValueKind::Seq | ValueKind::Iterable => {
                open.extend(members().map(|item| (item, depth + 1)))
            }
            ValueKind::Map => {
                for key in members() {
                    open.extend(value.get_item(&key).map(|item| (item, depth + 1)));
                    open.push((key, depth + 1));
                }
            }
            _ => {}
        }
    }
    RUN.with(|run| run.waiting.set(was_waiting));
    texts
}

fn convert(value: &Jinja, depth: usize) -> Result<Value, Error> {
    if depth > DEEPEST {
        return Err(failure(format!(
            "a value is nested more than {DEEPEST} levels deep"
        )));
    }
    if let Some(Exact(number)) = value.downcast_object_ref() {
        return Ok(number.clone());
    }
    let items = value.downcast_object_ref().map(|Items(whole)| whole);
    let fields = value.downcast_object_ref().map(|Fields(whole)| whole);
    if let Some(shared) = items.or(fields).and_then(Value::shared_without_types) {
        return Ok(shared);
    }
    if is_pending(value) {
        return Ok(Value::unknown());
    }
    RUN.with(|run| run.spend(value.as_str().map_or(1, str::len)))?;
    Ok(match value.kind() {
        ValueKind::None => Value::null(),
        ValueKind::Bool => Value::bool(value.is_true()),
        ValueKind::String => Value::string(value.to_string()),
        ValueKind::Number => {
            let number = serde_json::from_str(&value.to_string());
            Value::from_json(&number.map_err(|_| failure(format!("{value} is no finite number")))?)
        }
        ValueKind::Seq | ValueKind::Iterable => Value::tuple(
            value
                .try_iter()?
                .map(|item| convert(&item, depth + 1))
                .collect::<Result<_, _>>()?,
        ),
        ValueKind::Map => {
            let field =
                |key: Jinja| Ok((key.to_string(), convert(&value.get_item(&key)?, depth + 1)?));
            Value::object(value.try_iter()?.map(field).collect::<Result<_, Error>>()?)
        }
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        _ => return Err(failure("this is a function or a macro, not a value")),
    })
}

/// A number that no `f64` holds.
#[derive(Debug)]
struct Exact(Value);

impl Object for Exact {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_text().unwrap_or_default())
    }
}

#[derive(Debug)]
struct Items(Value);

impl Object for Items {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.0.item(key.as_usize()?).as_ref().map(to_jinja)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.0.as_slice().map_or(0, <[Value]>::len))
    }
}

#[derive(Debug)]
struct Fields(Value);

impl Object for Fields {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.0.field(key.as_str()?).as_ref().map(to_jinja)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let keys = self.0.as_map().into_iter().flat_map(BTreeMap::keys);
        Enumerator::Values(keys.map(|key| Jinja::from(key.as_str())).collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        self.0.as_map().map(BTreeMap::len)
    }
}

/// `env`, `self`, `local` or `var`: each attribute is a read of its own.
#[derive(Debug)]
pub struct Names(pub Root);

impl Object for Names {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        RUN.with(|run| run.look_up(Query::Attribute(self.0, key.as_str()?.to_owned())))
            .as_ref()
            .map(to_jinja)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let fields = RUN
            .with(|run| run.look_up(Query::Whole(self.0)))
            .and_then(|whole| whole.fields());
        Enumerator::Values(
            fields
                .unwrap_or_default()
                .into_keys()
                .map(Jinja::from)
                .collect(),
        )
    }
}

/// Has every attribute and one item, so that a loop's body runs once.
#[derive(Debug)]
struct Pending;

impl Object for Pending {
    fn get_value(self: &Arc<Self>, _: &Jinja) -> Option<Jinja> {
        Some(Jinja::from_object(Pending))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(vec![Jinja::from_object(Pending)])
    }

    fn call_method(self: &Arc<Self>, _: &mut State, _: &str, _: &[Jinja]) -> Result<Jinja, Error> {
        Ok(Jinja::from_object(Pending))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PENDING)
    }
}
