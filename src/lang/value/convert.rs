//! Conversion of a value to a type constraint. An error says what is wanted where, and never quotes
//! a value.

use std::collections::BTreeMap;

use super::{Data, Field, Marks, Number, Type, Value, unify};

type Converted = Result<Value, String>;

impl Value {
    /// Converts, and fills in the defaults of `optional()` attributes.
    pub fn convert(&self, to: &Type) -> Converted {
        self.converted_once(to)
            .map_err(|error| match error.rsplit_once("`: ") {
                // The way to the fault is made of keys, which may be the secret.
                Some((_, fault)) if self.marks.has(Marks::SENSITIVE) => {
                    format!("in a sensitive value: {fault}")
                }
                _ => error,
            })
    }

    fn converted_once(&self, to: &Type) -> Converted {
        // With `any`, the collection would hold itself.
        let Some(known) = self.known().filter(|_| *to != Type::Any) else {
            return self.converted(to);
        };
        let converted = known.converted(to, || Value::from(self.data.clone()).converted(to))?;
        Ok(converted.marked(self.marks))
    }

    fn converted(&self, to: &Type) -> Converted {
        let mismatch = || {
            Err(format!(
                "{} required, but this is {}",
                with_article(to.name()),
                self.described()
            ))
        };
        let converted = match (&self.data, to) {
            (_, Type::Any)
            | (Data::String(_), Type::String)
            | (Data::Number(_), Type::Number)
            | (Data::Bool(_), Type::Bool) => return Ok(self.clone()),
            (_, Type::Unknown) => return Ok(self.under_any_conversion()),
            (Data::Null(from), _) if could_convert(from, to) => {
                let open = if *from == Type::Any {
                    Type::Any
                } else {
                    Type::Unknown
                };
                Data::Null(to.settled(&open)).into()
            }
            (Data::Unknown(unknown), Type::String) if could_convert(&unknown.of, to) => {
                Value::shaped(Type::String, unknown.shapes.clone())
            }
            (Data::Unknown(unknown), _) if could_convert(&unknown.of, to) => {
                Value::unknown_of(to.settled(&Type::Unknown))
            }
            (Data::Number(number), Type::String) => Value::string(number.to_string()),
            (Data::Bool(value), Type::String) => Value::string(value.to_string()),
            (Data::String(text), Type::Number) => match Number::parse(text) {
                Some(number) => number.into(),
                // Infinities, negative zero, binary exponents and huge ones are numbers to the
                // engines.
                None if text
                    .replace(['p', 'P'], "e")
                    .parse::<f64>()
                    .is_ok_and(|number| !number.is_nan()) =>
                {
                    Value::unknown_of(Type::Number)
                }
                None => return Err("a number is required".into()),
            },
            (Data::String(text), Type::Bool) => match &**text {
                "true" | "1" => Value::bool(true),
                "false" | "0" => Value::bool(false),
                _ => return Err("a bool is required".into()),
            },
            (Data::Sequence(from), Type::List(element) | Type::Set(element)) => {
                let items = from
                    .members
                    .iter()
                    .enumerate()
                    .map(|(at, item)| inside(item, element, "element", &at));
                let items: Vec<Value> = items.collect::<Result<_, _>>()?;
                // The engines find no one type for a bare null beside a collection, though they do
                // in a map.
                let is_collection =
                    |item: &Value| item.as_slice().is_some() || item.as_map().is_some();
                if items
                    .iter()
                    .any(|item| item.type_of_null() == Some(&Type::Any))
                    && items.iter().any(is_collection)
                {
                    return Ok(Value::unknown().marked(self.all_marks()));
                }
                let (items, element) = agree(items, element, from.element.as_ref())?;
                if matches!(to, Type::Set(_)) {
                    Value::set(element, items)
                } else {
                    Value::list(element, items)
                }
            }
            (Data::Sequence(from), Type::Tuple(wanted)) if from.element.is_none() => {
                if from.members.len() != wanted.len() {
                    return Err(format!("a tuple of {} elements is required", wanted.len()));
                }
                let pairs = from.members.iter().zip(wanted.iter()).enumerate();
                Value::tuple(
                    pairs
                        .map(|(at, (item, to))| inside(item, to, "element", &at))
                        .collect::<Result<_, _>>()?,
                )
            }
            (Data::Sequence(_), Type::Tuple(_)) => Value::unknown().marked(self.all_marks()),
            (Data::Mapping(from), Type::Map(element)) => {
                let members = from
                    .members
                    .iter()
                    .map(|(key, member)| inside(member, element, "element", key));
                let (members, element) = agree(
                    members.collect::<Result<_, _>>()?,
                    element,
                    from.element.as_ref(),
                )?;
                Value::mapping(
                    from.members.keys().cloned().zip(members).collect(),
                    Some(element),
                )
            }
            (Data::Mapping(from), Type::Object(wanted)) => object(&from.members, wanted)?,
            _ => return mismatch(),
        };
        Ok(converted.marked(self.marks))
    }

    /// "a string", "an object", "null".
    pub(crate) fn described(&self) -> String {
        match self.type_of().name() {
            "any" => self.type_name().into(),
            name if self.is_null() => format!("a null {name}"),
            name => with_article(name).trim_end_matches(" is").into(),
        }
    }

    /// What is sure to be left of this value once it is converted to a type that is not known: a
    /// number or a bool may become a string, and a tuple may become a set, which sorts it.
    fn under_any_conversion(&self) -> Value {
        let in_order = |pair: &[Value]| {
            pair[0]
                .as_str()
                .zip(pair[1].as_str())
                .is_some_and(|(a, b)| a < b)
        };
        match &self.data {
            Data::String(_) => return self.clone(),
            Data::Null(_) => Data::Null(Type::Unknown).into(),
            Data::Sequence(from) if from.is_set && from.element == Some(Type::String) => {
                Value::sequence(from.members.clone(), Some(Type::Unknown), true)
            }
            Data::Sequence(from)
                if from.element.is_some() && !from.is_set
                    || from.members.windows(2).all(in_order) =>
            {
                Value::list(
                    Type::Unknown,
                    from.members
                        .iter()
                        .map(Value::under_any_conversion)
                        .collect(),
                )
            }
            Data::Mapping(from) => {
                let members = from
                    .members
                    .iter()
                    .map(|(key, member)| (key.clone(), member.under_any_conversion()));
                Value::mapping(members.collect(), Some(Type::Unknown))
            }
            _ => Value::one_of(Type::Unknown, [self]),
        }
        .marked(self.marks)
    }
}

fn with_article(name: &str) -> String {
    format!("{} {name} is", if name == "object" { "an" } else { "a" })
}

fn inside(member: &Value, to: &Type, what: &str, key: &dyn std::fmt::Display) -> Converted {
    member
        .convert(to)
        .map_err(|error| format!("{what} `{key}`: {error}"))
}

/// Gives the members of a collection one type, where the constraint leaves it open.
fn agree(
    members: Vec<Value>,
    constraint: &Type,
    before: Option<&Type>,
) -> Result<(Vec<Value>, Type), String> {
    if let Some(before) = before.filter(|before| !could_convert(before, constraint)) {
        return Err(format!(
            "elements of type {} are required, and not of type {}",
            constraint.name(),
            before.name()
        ));
    }
    if members.is_empty() || !constraint.is_open() {
        let open = match before {
            Some(before) if *constraint == Type::Any => before,
            Some(_) => &Type::Unknown,
            None => &Type::Any,
        };
        return Ok((members, constraint.settled(open)));
    }
    let types: Vec<_> = members.iter().map(Value::type_of).collect();
    let element = unify(&types).ok_or("all elements must have the same type")?;
    if element.is_doubtful_for(&types) {
        return Ok((
            members
                .iter()
                .map(|member| Value::one_of(Type::Unknown, [member]))
                .collect(),
            element,
        ));
    }
    Ok((
        members
            .iter()
            .map(|member| member.convert(&element))
            .collect::<Result<_, _>>()?,
        element,
    ))
}

fn object(given: &BTreeMap<String, Value>, wanted: &BTreeMap<String, Field>) -> Converted {
    let fields = wanted.iter().map(|(name, Field { of, default })| {
        let field = match (given.get(name), default) {
            (Some(given), Some(default)) if given.is_null() && !default.is_null() => {
                inside(default, of, "attribute", name)?.marked(given.marks)
            }
            (Some(given), Some(default)) if given.is_unknown() && !default.is_null() => inside(
                &Value::one_of(given.type_of(), [given, default]),
                of,
                "attribute",
                name,
            )?,
            (Some(value), _) | (None, Some(value)) => inside(value, of, "attribute", name)?,
            (None, None) => return Err(format!("attribute `{name}` is required")),
        };
        Ok((name.clone(), field))
    });
    Ok(Value::object(fields.collect::<Result<_, _>>()?))
}

/// Only the outermost level is judged, which is enough to be sure of a refusal.
fn could_convert(from: &Type, to: &Type) -> bool {
    let family = |of: &Type| match of {
        Type::Any | Type::Unknown => None,
        Type::Bool | Type::Number | Type::String => Some("primitive"),
        Type::List(_) | Type::Set(_) | Type::Tuple(_) => Some("sequence"),
        Type::Map(_) | Type::Object(_) => Some("mapping"),
    };
    !matches!(
        (from, to),
        (Type::Bool, Type::Number) | (Type::Number, Type::Bool)
    ) && family(from)
        .zip(family(to))
        .is_none_or(|(from, to)| from == to)
}
