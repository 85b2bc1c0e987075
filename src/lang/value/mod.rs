//! Values as the engines have them, with unknown and sensitive parts. Nothing here knows of syntax.

mod convert;
mod equality;
mod known;
mod marks;
mod merge;
mod number;
mod secrets;
mod text;
mod typed;
mod types;

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use unicode_normalization::{UnicodeNormalization, is_nfc};

pub(crate) use marks::Marks;
pub use number::Number;
pub(crate) use secrets::is_word;
pub use text::escape_hcl;
pub(crate) use text::go_json_string;
pub(crate) use types::unify;
pub use types::{Field, Type};

use self::known::Known;
use super::limits;

/// Stands for the unknown part in the shape of a string. No path holds it.
pub(crate) const HOLE: &str = "\0";

#[derive(Clone)]
pub struct Value {
    pub(crate) data: Data,
    pub(crate) marks: Marks,
}

#[derive(Clone)]
pub(crate) enum Data {
    Null(Type),
    Unknown(Arc<Unknown>),
    Bool(bool),
    Number(Number),
    String(Arc<str>),
    Sequence(Arc<Collection<Vec<Value>>>),
    Mapping(Arc<Collection<BTreeMap<String, Value>>>),
}

pub(crate) struct Unknown {
    pub of: Type,
    /// If it is a string, it is one of these, with any text at each `HOLE`. Empty if nothing is
    /// known.
    pub shapes: Vec<String>,
}

pub(crate) struct Collection<T> {
    pub members: T,
    /// `None` for a tuple or an object.
    pub element: Option<Type>,
    pub is_set: bool,
    summary: Summary,
    known: std::sync::OnceLock<Box<Known>>,
}

/// Kept with each collection, so that no question about a value walks it.
#[derive(Clone, Copy, Default)]
struct Summary {
    marks: Marks,
    unknown: bool,
    depth: usize,
    size: usize,
}

impl Summary {
    fn of<'v>(members: impl IntoIterator<Item = &'v Value>) -> Summary {
        let empty = Summary {
            size: 1,
            depth: 1,
            ..Summary::default()
        };
        members
            .into_iter()
            .map(Value::summary)
            .fold(empty, |all, one| Summary {
                marks: all.marks | one.marks,
                unknown: all.unknown || one.unknown,
                depth: all.depth.max(one.depth + 1),
                size: all.size.saturating_add(one.size),
            })
    }
}

impl From<Data> for Value {
    fn from(data: Data) -> Value {
        Value {
            data,
            marks: Marks::default(),
        }
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Value {
        Data::Number(number).into()
    }
}

impl From<Option<Number>> for Value {
    fn from(number: Option<Number>) -> Value {
        number.map_or_else(|| Value::unknown_of(Type::Number), Value::from)
    }
}

impl Value {
    pub fn null() -> Value {
        Data::Null(Type::Any).into()
    }

    pub fn unknown() -> Value {
        Value::unknown_of(Type::Unknown)
    }

    pub fn bool(value: bool) -> Value {
        Data::Bool(value).into()
    }

    pub fn integer(value: i64) -> Value {
        Number::whole(value).into()
    }

    /// The text is put in normal form C, as the engines do with every string.
    pub fn string(text: impl Into<Arc<str>>) -> Value {
        let text = text.into();
        Data::String(if text.is_ascii() || is_nfc(&text) {
            text
        } else {
            text.nfc().collect::<String>().into()
        })
        .into()
    }

    pub fn tuple(items: Vec<Value>) -> Value {
        Value::sequence(items, None, false)
    }

    pub fn object(fields: BTreeMap<String, Value>) -> Value {
        Value::mapping(fields, None)
    }

    pub(crate) fn null_of(of: Type) -> Value {
        Data::Null(of).into()
    }

    pub(crate) fn type_of_null(&self) -> Option<&Type> {
        if let Data::Null(of) = &self.data {
            Some(of)
        } else {
            None
        }
    }

    /// Whether it is an unknown of which not even a part of the text is known.
    pub(crate) fn is_shapeless(&self) -> bool {
        matches!(&self.data, Data::Unknown(unknown) if unknown.shapes.is_empty())
    }

    pub(crate) fn unknown_of(of: Type) -> Value {
        Value::shaped(of, Vec::new())
    }

    pub(crate) fn shaped(of: Type, mut shapes: Vec<String>) -> Value {
        shapes.sort_unstable();
        shapes.dedup();
        if shapes.len() > limits::SHAPES {
            shapes = vec![text::common_shape(&shapes)];
        }
        if shapes == [HOLE] {
            shapes.clear();
        }
        Data::Unknown(Arc::new(Unknown { of, shapes })).into()
    }

    /// An unknown that is one of `choices`.
    pub(crate) fn one_of<'v>(of: Type, choices: impl IntoIterator<Item = &'v Value>) -> Value {
        let (mut shapes, mut marks) = (Vec::new(), Marks::default());
        for choice in choices.into_iter().filter(|choice| !choice.is_null()) {
            shapes.extend(choice.shapes());
            marks |= choice.all_marks();
        }
        Value::shaped(of, shapes).marked(marks)
    }

    pub(crate) fn list(element: Type, items: Vec<Value>) -> Value {
        Value::sequence(items, Some(element), false)
    }

    pub(crate) fn strings<S: Into<Arc<str>>>(texts: impl IntoIterator<Item = S>) -> Value {
        Value::list(Type::String, texts.into_iter().map(Value::string).collect())
    }

    /// A set with an unknown member has no known length or order, so it is unknown as a whole.
    pub(crate) fn set(element: Type, items: Vec<Value>) -> Value {
        let summary = Summary::of(&items);
        if summary.unknown {
            return Value::unknown_of(Type::Set(element.into())).marked(summary.marks);
        }
        let mut keyed: Vec<_> = items
            .iter()
            .map(|item| (item.set_rank(), item.unmarked()))
            .collect();
        keyed.sort_by(|(rank_a, a), (rank_b, b)| match (&a.data, &b.data) {
            (Data::String(a), Data::String(b)) => a.cmp(b),
            (Data::Number(a), Data::Number(b)) => a.compare(b),
            (Data::Null(_), Data::Null(_)) => Ordering::Equal,
            (Data::Null(_), _) => Ordering::Greater,
            (_, Data::Null(_)) => Ordering::Less,
            _ => rank_a.cmp(rank_b),
        });
        keyed.dedup_by(|(_, a), (_, b)| a.same(b));
        Value::sequence(
            keyed.into_iter().map(|(_, item)| item).collect(),
            Some(element),
            true,
        )
        .marked(summary.marks)
    }

    pub(crate) fn sequence(members: Vec<Value>, element: Option<Type>, is_set: bool) -> Value {
        Data::Sequence(Arc::new(Collection {
            summary: Summary::of(&members),
            known: Default::default(),
            members,
            element,
            is_set,
        }))
        .into()
    }

    pub(crate) fn mapping(members: BTreeMap<String, Value>, element: Option<Type>) -> Value {
        let summary = Summary::of(members.values());
        Data::Mapping(Arc::new(Collection {
            summary,
            known: Default::default(),
            members,
            element,
            is_set: false,
        }))
        .into()
    }

    fn summary(&self) -> Summary {
        let leaf = Summary {
            size: 1,
            ..Summary::default()
        };
        let inner = match &self.data {
            Data::Sequence(sequence) => sequence.summary,
            Data::Mapping(mapping) => mapping.summary,
            Data::String(text) => Summary {
                size: 1 + text.len() / 16,
                ..leaf
            },
            Data::Unknown(unknown) => Summary {
                unknown: true,
                size: 1 + unknown.shapes.iter().map(String::len).sum::<usize>() / 16,
                ..leaf
            },
            _ => leaf,
        };
        Summary {
            marks: inner.marks | self.marks,
            ..inner
        }
    }

    /// As [`limits::VALUE_SIZE`] counts it.
    pub(crate) fn size(&self) -> usize {
        self.summary().size
    }

    /// The part of its size that it shares with no other value.
    pub fn own_size(&self) -> usize {
        let sum = |members: &mut dyn Iterator<Item = &Value>| {
            1 + members.map(Value::own_size).sum::<usize>()
        };
        match &self.data {
            Data::String(text) => self.size().div_ceil(Arc::strong_count(text)),
            Data::Unknown(unknown) => self.size().div_ceil(Arc::strong_count(unknown)),
            Data::Sequence(it) if Arc::strong_count(it) == 1 => sum(&mut it.members.iter()),
            Data::Mapping(it) if Arc::strong_count(it) == 1 => sum(&mut it.members.values()),
            _ => 1,
        }
    }

    pub(crate) fn is_within_limits(&self) -> bool {
        let summary = self.summary();
        summary.size <= limits::VALUE_SIZE && summary.depth <= limits::NESTING
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null(_))
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.data, Data::Unknown(_))
    }

    pub fn is_wholly_known(&self) -> bool {
        !self.summary().unknown
    }

    pub fn is_set(&self) -> bool {
        matches!(&self.data, Data::Sequence(sequence) if sequence.is_set)
    }

    pub fn sensitive(self) -> Value {
        self.marked(Marks::SENSITIVE)
    }

    pub fn is_wholly_sensitive(&self) -> bool {
        self.marks.has(Marks::SENSITIVE)
    }

    /// Whether any part is.
    pub fn is_sensitive(&self) -> bool {
        self.all_marks().has(Marks::SENSITIVE)
    }

    /// Whether some unknown part waits for another unit.
    pub(crate) fn is_pending(&self) -> bool {
        let mut pending = false;
        self.each_leaf(&mut |leaf, marks| {
            pending |= leaf.is_unknown() && marks.has(Marks::PENDING)
        });
        pending
    }

    pub(crate) fn marked(mut self, marks: Marks) -> Value {
        self.marks |= marks;
        self
    }

    pub(crate) fn all_marks(&self) -> Marks {
        self.summary().marks
    }

    pub(crate) fn unmarked(&self) -> Value {
        match self.all_marks() == Marks::default() {
            true => self.clone(),
            false => self.map_members(Value::unmarked).data.into(),
        }
    }

    /// The same kind of collection with other members; anything else as it is.
    pub(crate) fn map_members(&self, change: impl Fn(&Value) -> Value) -> Value {
        match &self.data {
            Data::Sequence(old) => Value::sequence(
                old.members.iter().map(change).collect(),
                old.element.clone(),
                old.is_set,
            ),
            Data::Mapping(old) => {
                let members = old
                    .members
                    .iter()
                    .map(|(key, member)| (key.clone(), change(member)));
                Value::mapping(members.collect(), old.element.clone())
            }
            _ => self.clone(),
        }
        .marked(self.marks)
    }

    /// Visits what is no collection, with its own marks and those of the collections around it.
    pub(crate) fn each_leaf(&self, visit: &mut dyn FnMut(&Value, Marks)) {
        fn walk(value: &Value, outer: Marks, visit: &mut dyn FnMut(&Value, Marks)) {
            let marks = outer | value.marks;
            match &value.data {
                Data::Sequence(sequence) => sequence
                    .members
                    .iter()
                    .for_each(|member| walk(member, marks, visit)),
                Data::Mapping(mapping) => mapping
                    .members
                    .values()
                    .for_each(|member| walk(member, marks, visit)),
                _ => visit(value, marks),
            }
        }
        walk(self, Marks::default(), visit);
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Data::String(text) = &self.data {
            Some(text)
        } else {
            None
        }
    }

    pub(crate) fn shared_text(&self) -> Option<Arc<str>> {
        if let Data::String(text) = &self.data {
            Some(text.clone())
        } else {
            None
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Data::Bool(value) = self.data {
            Some(value)
        } else {
            None
        }
    }

    pub fn as_number(&self) -> Option<&Number> {
        if let Data::Number(number) = &self.data {
            Some(number)
        } else {
            None
        }
    }

    /// A string, number or bool as the text that it converts to.
    pub fn to_text(&self) -> Option<String> {
        match &self.data {
            Data::String(text) => Some(text.to_string()),
            Data::Number(number) => Some(number.to_string()),
            Data::Bool(value) => Some(value.to_string()),
            _ => None,
        }
    }

    /// All that this could be as a string; never empty.
    pub(crate) fn shapes(&self) -> Vec<String> {
        match &self.data {
            Data::Unknown(unknown) if !unknown.shapes.is_empty() => unknown.shapes.clone(),
            _ => vec![self.to_text().unwrap_or_else(|| HOLE.into())],
        }
    }

    /// Without the marks of the collection itself.
    pub(crate) fn as_slice(&self) -> Option<&[Value]> {
        if let Data::Sequence(sequence) = &self.data {
            Some(&sequence.members)
        } else {
            None
        }
    }

    /// Without the marks of the collection itself.
    pub(crate) fn as_map(&self) -> Option<&BTreeMap<String, Value>> {
        if let Data::Mapping(mapping) = &self.data {
            Some(&mapping.members)
        } else {
            None
        }
    }

    /// The element type of a list, set or map.
    pub(crate) fn element(&self) -> Option<&Type> {
        match &self.data {
            Data::Sequence(sequence) => sequence.element.as_ref(),
            Data::Mapping(mapping) => mapping.element.as_ref(),
            _ => None,
        }
    }

    /// The members of a list, set or tuple; sensitive if it is.
    pub fn items(&self) -> Option<Vec<Value>> {
        Some(
            self.as_slice()?
                .iter()
                .map(|item| item.clone().marked(self.marks))
                .collect(),
        )
    }

    /// The members of a map or object; sensitive if it is.
    pub fn fields(&self) -> Option<BTreeMap<String, Value>> {
        Some(
            self.as_map()?
                .iter()
                .map(|(key, field)| (key.clone(), field.clone().marked(self.marks)))
                .collect(),
        )
    }

    /// One of [`items`](Value::items), without a copy of the others.
    pub(crate) fn item(&self, at: usize) -> Option<Value> {
        Some(self.as_slice()?.get(at)?.clone().marked(self.marks))
    }

    /// One of [`fields`](Value::fields), likewise.
    pub(crate) fn field(&self, name: &str) -> Option<Value> {
        Some(self.as_map()?.get(name)?.clone().marked(self.marks))
    }

    /// Keys and members as `for` sees them, without the marks of the collection itself.
    pub(crate) fn entries(&self) -> Option<Vec<(Value, Value)>> {
        match &self.data {
            Data::Sequence(set) if set.is_set => {
                Some(set.members.iter().map(|m| (m.clone(), m.clone())).collect())
            }
            Data::Sequence(list) => Some(
                (0..)
                    .map(Value::integer)
                    .zip(list.members.iter().cloned())
                    .collect(),
            ),
            Data::Mapping(map) => Some(
                map.members
                    .iter()
                    .map(|(k, m)| (Value::string(&**k), m.clone()))
                    .collect(),
            ),
            _ => None,
        }
    }

    pub fn type_name(&self) -> &'static str {
        match &self.data {
            Data::Null(_) => "null",
            Data::Unknown(_) => "unknown",
            Data::Bool(_) => "bool",
            Data::Number(_) => "number",
            Data::String(_) => "string",
            Data::Sequence(sequence) if sequence.is_set => "set",
            Data::Sequence(sequence) if sequence.element.is_some() => "list",
            Data::Sequence(_) => "tuple",
            Data::Mapping(mapping) if mapping.element.is_some() => "map",
            Data::Mapping(_) => "object",
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_display())
    }
}
