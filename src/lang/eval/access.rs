//! References, attributes, indexes and splats.

use super::{Evaluator, Notice};
use crate::base::{Diagnostic, Result};
use crate::lang::syntax::{Node, Step};
use crate::lang::value::Marks;
use crate::lang::{Type, Value};

impl<'e> Evaluator<'e> {
    fn bound(&self, name: &str) -> Option<usize> {
        self.bound.iter().rposition(|(bound, _)| *bound == name)
    }

    pub(super) fn is_working_directory(&self, root: &str, steps: &[Step]) -> bool {
        root == "path"
            && self.bound(root).is_none()
            && matches!(steps, [s] if s.literal().as_deref() == Some("cwd"))
    }

    pub(super) fn reference(
        &mut self,
        root: &str,
        steps: &'e [Step],
        node: &Node,
    ) -> Result<Value> {
        if let Some(at) = self.bound(root) {
            self.outermost_read = self.outermost_read.min(at);
            return self.traverse(self.bound[at].1.clone(), steps, node);
        }
        if self.is_working_directory(root, steps) {
            self.scope.notice(Notice::Place, &|| self.place(node));
        }
        let mut keys = Vec::with_capacity(steps.len());
        for step in steps {
            keys.push(match step {
                Step::Attribute(name, _) => name.clone(),
                Step::Index(key, _) => self.eval(key)?,
                Step::Splat(_) => break,
            });
        }
        let (value, used) = self.scope.reference(root, &keys, &|| self.place(node))?;
        let mut value = value.marked(Marks::within(keys.iter().take(used)));
        for key in keys.iter().skip(used) {
            value = self.index(&value, key, node)?;
        }
        self.traverse(value, &steps[keys.len()..], node)
    }

    pub(super) fn traverse(
        &mut self,
        mut value: Value,
        steps: &'e [Step],
        node: &Node,
    ) -> Result<Value> {
        for step in steps {
            value = match step {
                Step::Attribute(name, _) => self.index(&value, name, node)?,
                Step::Index(key, _) => self
                    .eval(key)
                    .and_then(|key| self.index(&value, &key, node))?,
                Step::Splat(each) => self.splat(&value, each, node)?,
            };
        }
        Ok(value)
    }

    fn index(&self, collection: &Value, key: &Value, node: &Node) -> Result<Value> {
        self.count_if_secret(collection);
        match (key.is_unknown() && !collection.is_set())
            .then(|| collection.entries())
            .flatten()
        {
            Some(entries) => {
                let members: Vec<_> = entries.into_iter().map(|(_, member)| member).collect();
                let of = collection.element().cloned().unwrap_or(Type::Unknown);
                Ok(self
                    .any_of(of, &members, node)
                    .marked(collection.marks | key.marks))
            }
            None => index(collection, key),
        }
    }

    fn splat(&mut self, source: &Value, each: &'e [Step], node: &Node) -> Result<Value> {
        let items = match source.as_slice() {
            Some(items) => items.to_vec(),
            None if source.is_unknown() => {
                return self.traverse(Value::unknown().marked(source.marks), each, node);
            }
            None if !source.is_null() => vec![source.clone()],
            None => match source.type_of() {
                Type::Unknown => return Ok(Value::unknown().marked(source.marks)),
                Type::List(_) | Type::Set(_) | Type::Tuple(_) => {
                    return Err(Diagnostic::new("`[*]` cannot be used on a null list"));
                }
                _ => Vec::new(),
            },
        };
        let items = items
            .into_iter()
            .map(|item| self.traverse(item.marked(source.marks), each, node));
        let items = items.collect::<Result<Vec<_>>>()?;
        let element = match (source.as_slice().and(source.element()), items.first()) {
            (None, _) => None,
            (_, Some(first)) => Some(first.type_of()),
            (Some(before), None) if each.is_empty() => Some(before.clone()),
            (Some(before), None) => Some(
                self.traverse(Value::unknown_of(before.clone()), each, node)?
                    .type_of(),
            ),
        };
        Ok(Value::sequence(items, element, false).marked(source.marks))
    }
}

/// `collection[key]`, and `collection.key`.
fn index(collection: &Value, key: &Value) -> Result<Value> {
    let marks = collection.marks | key.marks;
    let refuse = |what: &str| {
        Diagnostic::new(format!(
            "{} has no {what} {}",
            collection.described(),
            key.to_display()
        ))
    };
    if key.is_null() {
        return Err(Diagnostic::new("an index cannot be null"));
    }
    let member = match (collection.as_slice(), collection.as_map()) {
        _ if collection.is_set() => {
            return Err(refuse("index").hint("convert it with `tolist` or `sort`"));
        }
        (None, None) if collection.is_unknown() => Value::unknown_of(match collection.type_of() {
            of if of.is_primitive() => return Err(refuse("attribute")),
            Type::List(_) | Type::Tuple(_) if key.convert(&Type::Number).is_err() => {
                return Err(refuse("attribute"));
            }
            Type::List(element) | Type::Map(element) => Type::clone(&element),
            Type::Object(fields) if key.as_str().is_some() => key
                .as_str()
                .and_then(|key| fields.get(key))
                .ok_or_else(|| refuse("attribute"))?
                .of
                .clone(),
            _ => Type::Unknown,
        }),
        (None, None) => return Err(refuse("attribute")),
        _ if key.is_unknown() => Value::unknown().marked(collection.all_marks()),
        (Some(items), _) => match key
            .convert(&Type::Number)
            .map_err(|_| refuse("attribute"))?
            .as_number()
        {
            Some(number) => {
                let item = number
                    .to_i64()
                    .and_then(|at| items.get(usize::try_from(at).ok()?));
                item.ok_or_else(|| refuse("element"))?.clone()
            }
            None => Value::unknown(),
        },
        (_, Some(fields)) => {
            let found = key
                .as_str()
                .map_or_else(|| fields.get(&key.to_text()?), |name| fields.get(name));
            let missing = || match key.as_str().filter(|_| !marks.has(Marks::SENSITIVE)) {
                Some(name) => refuse("attribute").suggest(name, fields.keys()),
                None => refuse("attribute"),
            };
            found.ok_or_else(missing)?.clone()
        }
    };
    Ok(member.marked(marks))
}
