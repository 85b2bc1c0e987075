//! Evaluates expressions. What a name means is the scope's business; where the engines' answer is
//! in doubt, the result is unknown.

mod access;
mod budget;
mod constant;
mod operators;
mod reuse;

use std::collections::{BTreeMap, HashMap};

use super::functions::{self, Caller};
use super::syntax::{For, Kind, Node, Source};
use super::value::{HOLE, Marks};
use super::{Expr, Flavor, Type, Value, limits};
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::Tree;

pub(crate) use budget::Budget;
pub(crate) use constant::evaluate_constant;

pub trait Scope {
    /// `steps` are the traversal's leading attribute names and index keys, evaluated and maybe
    /// unknown. Returns the value, and how many steps it used.
    fn reference(
        &self,
        root: &str,
        steps: &[Value],
        place: &dyn Fn() -> Place,
    ) -> Result<(Value, usize)>;

    /// Tried before the library.
    fn call(&self, _name: &str, _args: &[Value]) -> Option<Result<Value>> {
        None
    }

    /// The real value of a call whose arguments are known, and whose result the evaluator is not sure of.
    fn settle(&self, _name: &str, _args: &[Value]) -> Option<Result<Value>> {
        None
    }

    fn tree(&self) -> &dyn Tree;

    /// Where the relative paths of file functions start.
    fn directory(&self) -> &ProjectPath;

    /// The engine whose code this is. A function that it lacks then gives an unknown, and not an
    /// error.
    fn flavor(&self) -> Option<Flavor> {
        None
    }

    fn notice(&self, _notice: Notice, _place: &dyn Fn() -> Place) {}

    /// Whether the fallback of a `try` is a secret where the attempt before it has met one. It is not in the
    /// engines, but a state may still hold what that attempt once gave.
    fn hides_fallbacks(&self) -> bool {
        false
    }

    /// Scopes of one kind leave the same functions to the library.
    fn kind(&self) -> &'static str {
        std::any::type_name::<Self>()
    }
}

/// What an evaluation touches, beyond its references.
pub enum Notice<'v> {
    /// The path of a file that is read or probed, maybe unknown.
    File(&'v Value),
    /// The directory and pattern of a `fileset`, maybe unknown.
    Listing(&'v Value, &'v Value),
    /// An input cannot be read. `try` and `can` catch the error, but must not hide it.
    Unreadable(&'v Diagnostic),
    /// Something unknown is rendered, which could read any file.
    AnyFile,
    /// The result depends on where the checkout is.
    Place,
    /// The plan depends on when it is made.
    Clock,
    /// A value went into an unknown that keeps no trace of it.
    Absorbed(&'v Value),
    /// A function has made this text of a secret.
    Derived(&'v str),
}

impl Expr {
    pub fn eval(&self, scope: &dyn Scope) -> Result<Value> {
        Evaluator::new(scope, &self.source, false).eval(&self.node)
    }

    /// Takes each part that fails as unknown and goes on, so that the scope sees all the rest. It
    /// fails only at a limit.
    pub(crate) fn eval_leniently(&self, scope: &dyn Scope) -> Result<Value> {
        Evaluator::new(scope, &self.source, true).eval(&self.node)
    }
}

struct Evaluator<'e> {
    scope: &'e dyn Scope,
    source: &'e Source,
    /// The names that enclosing loops bind, innermost last.
    bound: Vec<(&'e str, Value)>,
    /// The lowest position in `bound` that the call under way has read.
    outermost_read: usize,
    /// The results of calls inside loops that use none of the loops' names, such as the decoding of
    /// a file.
    invariant: HashMap<*const Node, Value>,
    invariant_size: usize,
    /// How many sub-expressions were unknown so far. With its real value, each of them may make the
    /// whole fail.
    unknowns: usize,
    /// How many sensitive values were given or indexed so far.
    secrets: std::cell::Cell<usize>,
    lenient: bool,
}

impl<'e> Evaluator<'e> {
    fn new(scope: &'e dyn Scope, source: &'e Source, lenient: bool) -> Self {
        let (bound, invariant, invariant_size, unknowns) = Default::default();
        Evaluator {
            scope,
            source,
            bound,
            outermost_read: usize::MAX,
            invariant,
            invariant_size,
            unknowns,
            secrets: Default::default(),
            lenient,
        }
    }

    fn count_if_secret(&self, value: &Value) {
        self.secrets
            .update(|count| count + usize::from(value.marks.has(Marks::SENSITIVE)));
    }

    fn place(&self, node: &Node) -> Place {
        self.source.place(&node.span)
    }

    fn eval(&mut self, node: &'e Node) -> Result<Value> {
        let result =
            Budget::step().and_then(|step| self.compute(node).and_then(|value| step.finish(value)));
        self.unknowns += usize::from(result.as_ref().is_ok_and(Value::is_unknown));
        result.iter().for_each(|value| self.count_if_secret(value));
        match result {
            Err(_) if self.lenient && !Budget::is_spent() => Ok(Value::unknown()),
            Err(error) if error.place.is_none() => Err(error.at(self.place(node))),
            result => result,
        }
    }

    /// For a part whose failure need not be the whole's. Reaching a limit always is.
    fn attempt(&mut self, node: &'e Node) -> Result<Result<Value>> {
        match self.eval(node) {
            Err(error) if Budget::is_spent() => Err(error),
            result => Ok(result),
        }
    }

    fn absorb(&self, value: &Value, node: &Node) {
        self.scope
            .notice(Notice::Absorbed(value), &|| self.place(node));
    }

    fn compute(&mut self, node: &'e Node) -> Result<Value> {
        match &node.kind {
            Kind::Literal(value) => Ok(value.clone()),
            Kind::Unrepresentable(_) => Ok(Value::unknown_of(Type::Number)),
            Kind::Wrapped(inner) => self.eval(inner),
            Kind::Template(parts) => self.template(parts),
            Kind::Joined(parts) => self.joined(parts),
            Kind::Tuple(items) => self.all(items).map(Value::tuple),
            Kind::Object(pairs) => self.object(pairs, node),
            Kind::Reference { root, steps } => self.reference(root, steps, node),
            Kind::Traversal(start, steps) => self
                .eval(start)
                .and_then(|start| self.traverse(start, steps, node)),
            Kind::Call { name, args, expand } => {
                self.once(node, |this| this.call(name, args, *expand, node))
            }
            Kind::Unary(operator, operand) => self.unary(*operator, operand),
            Kind::Binary(operator, operands) => self.binary(*operator, operands),
            Kind::Conditional(parts) => self.conditional(parts, node),
            Kind::For(it) => self.for_loop(it, node),
        }
    }

    fn once(
        &mut self,
        node: &Node,
        compute: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Value> {
        if let Some(value) = self.invariant.get(&std::ptr::from_ref(node)) {
            return Ok(value.clone());
        }
        let before = std::mem::replace(&mut self.outermost_read, usize::MAX);
        let result = compute(self);
        if let Ok(value) = &result
            && (1..=self.outermost_read).contains(&self.bound.len())
            && self.invariant_size <= limits::VALUE_SIZE
        {
            self.invariant_size += value.size();
            self.invariant.insert(node, value.clone());
        }
        self.outermost_read = self.outermost_read.min(before);
        result
    }

    fn all(&mut self, nodes: &'e [Node]) -> Result<Vec<Value>> {
        nodes.iter().map(|node| self.eval(node)).collect()
    }

    /// Evaluates to a value of a primitive type that is not null.
    fn primitive(&mut self, node: &'e Node, of: &Type, what: &str) -> Result<Value> {
        let value = self.eval(node)?;
        let converted = if value.is_null() {
            Err("it is null".into())
        } else {
            value.convert(of)
        };
        converted.map_err(|error| {
            Diagnostic::new(format!("invalid {what}: {error}")).at(self.place(node))
        })
    }

    fn template(&mut self, parts: &'e [Node]) -> Result<Value> {
        let parts = parts
            .iter()
            .map(|part| self.primitive(part, &Type::String, "value in a string"));
        concatenate(&parts.collect::<Result<Vec<_>>>()?)
    }

    fn joined(&mut self, parts: &'e Node) -> Result<Value> {
        let parts = self.eval(parts)?;
        let joined = parts
            .as_slice()
            .map_or_else(|| Ok(Value::unknown_of(Type::String)), concatenate)?;
        Ok(joined.marked(parts.marks))
    }

    fn object(&mut self, pairs: &'e [(Node, Node)], node: &Node) -> Result<Value> {
        let mut entries = Vec::with_capacity(pairs.len());
        for (key, value) in pairs {
            entries.push((
                self.primitive(key, &Type::String, "object key")?,
                self.eval(value)?,
            ));
        }
        let marks = Marks::within(entries.iter().map(|(key, _)| key));
        if entries.iter().any(|(key, _)| key.is_unknown()) {
            return Ok(self
                .lose(entries.iter().map(|(_, value)| value), node)
                .marked(marks));
        }
        let fields = entries
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_text()?, value)));
        Ok(Value::object(fields.collect()).marked(marks))
    }

    /// An unknown that is made of these values.
    fn lose<'v>(&self, values: impl IntoIterator<Item = &'v Value>, node: &Node) -> Value {
        Value::unknown().marked(Marks::within(
            values.into_iter().inspect(|value| self.absorb(value, node)),
        ))
    }

    /// An unknown that is one of these values.
    fn any_of(&self, of: Type, choices: &[Value], node: &Node) -> Value {
        choices
            .iter()
            .filter(|c| c.as_slice().is_some() || c.as_map().is_some())
            .for_each(|c| self.absorb(c, node));
        Value::one_of(of, choices)
    }

    fn for_loop(&mut self, it: &'e For, node: &Node) -> Result<Value> {
        let collection = [self.eval(&it.collection)?];
        if !reuse::may_reuse(&collection) || !it.is_closed() {
            return self.loop_over(it, &collection[0], node);
        }
        let mut unknowns = 0;
        let result = self.reusing(it, &collection, |scope| {
            let mut apart = Evaluator::new(scope, self.source, self.lenient);
            let result = apart.loop_over(it, &collection[0], node);
            unknowns = apart.unknowns;
            result
        });
        self.unknowns += unknowns;
        result
    }

    fn loop_over(&mut self, it: &'e For, collection: &Value, node: &Node) -> Result<Value> {
        let mut known = !collection.is_unknown();
        let entries = match collection.entries() {
            Some(entries) => entries,
            None if !known => vec![(Value::unknown(), Value::unknown())],
            None => {
                let message = format!(
                    "`for` needs a collection, but this is {}",
                    collection.described()
                );
                return Err(Diagnostic::new(message).at(self.place(&it.collection)));
            }
        };
        // The engines try the condition even if there is no element.
        if let Some(condition) = it.condition.as_ref().filter(|_| entries.is_empty()) {
            let mut is_fixed = true;
            condition.each_reference(&mut |_, root, _| is_fixed &= !it.binds(root));
            if is_fixed {
                self.primitive(condition, &Type::Bool, "condition")?;
            }
        }
        let (mut marks, mut produced) = (collection.marks, Vec::with_capacity(entries.len()));
        for (key, value) in entries {
            let outer = self.bound.len();
            self.bound.extend(
                it.key_name
                    .as_deref()
                    .map(|name| (name, key.marked(collection.marks))),
            );
            self.bound
                .push((&it.value_name, value.marked(collection.marks)));
            let turn = self.turn(it, &mut known, &mut marks);
            self.bound.truncate(outer);
            match turn {
                Ok(entry) => produced.extend(entry),
                Err(error) if known || Budget::is_spent() => return Err(error),
                Err(_) => {}
            }
        }
        if !known {
            return Ok(self
                .lose(produced.iter().map(|(_, value)| value), node)
                .marked(marks));
        }
        let Some(key_node) = &it.key else {
            return Ok(
                Value::tuple(produced.into_iter().map(|(_, value)| value).collect()).marked(marks),
            );
        };
        let mut groups: BTreeMap<String, Vec<Value>> = BTreeMap::new();
        for (key, value) in produced {
            let group = groups.entry(key.to_text().unwrap_or_default()).or_default();
            if !it.grouped && !group.is_empty() {
                return Err(Diagnostic::new(format!(
                    "two items give the key {}",
                    key.to_display()
                ))
                .at(self.place(key_node))
                .hint("put `...` after the value to group the items of each key"));
            }
            group.push(value);
        }
        let member = |mut group: Vec<Value>| {
            if it.grouped {
                Value::tuple(group)
            } else {
                group.swap_remove(0)
            }
        };
        Ok(Value::object(
            groups
                .into_iter()
                .map(|(key, group)| (key, member(group)))
                .collect(),
        )
        .marked(marks))
    }

    /// The key and value that one element gives, unless the condition drops it.
    fn turn(
        &mut self,
        it: &'e For,
        known: &mut bool,
        marks: &mut Marks,
    ) -> Result<Option<(Value, Value)>> {
        let mut decide =
            |this: &mut Self, node: &'e Option<Node>, of: Type, what: &str| -> Result<Value> {
                let value = node
                    .as_ref()
                    .map_or(Ok(Value::null()), |node| this.primitive(node, &of, what))?;
                *known &= !value.is_unknown();
                *marks |= value.marks;
                Ok(value)
            };
        if decide(self, &it.condition, Type::Bool, "condition")?.as_bool() == Some(false) {
            return Ok(None);
        }
        Ok(Some((
            decide(self, &it.key, Type::String, "object key")?,
            self.eval(&it.value)?,
        )))
    }

    fn call(&mut self, name: &str, args: &'e [Node], expand: bool, node: &Node) -> Result<Value> {
        let name = name.strip_prefix("core::").unwrap_or(name);
        let mut values = match (name, args) {
            ("try", [_, ..]) if !expand => return self.first_success(args, node),
            ("can", [only]) if !expand => return self.succeeds(only),
            ("convert", [value, to]) if self.scope.flavor() != Some(Flavor::Tofu) => {
                let (value, to) = (
                    self.eval(value)?,
                    super::config::constraint(to, self.source)?,
                );
                return value
                    .convert(&to)
                    .map_err(|error| Diagnostic::new(format!("convert: {error}")));
            }
            ("basename", [only]) => vec![self.path_for_its_name(only)?],
            _ => self.all(args)?,
        };
        if let Some(last) = values.pop_if(|_| expand) {
            match last.items() {
                Some(items) => values.extend(items),
                None if last.is_unknown() => {
                    if functions::reads_files(name) {
                        self.scope.notice(Notice::AnyFile, &|| self.place(node));
                    }
                    return Ok(self.lose(values.iter().chain([&last]), node));
                }
                None => {
                    return Err(Diagnostic::new(format!(
                        "`...` needs a list, but this is {}",
                        last.described()
                    )));
                }
            }
        }
        let place = &|| self.place(node);
        let call = |scope: &dyn Scope| functions::call(name, &values, &Caller { scope, place });
        let mut result = match reuse::may_reuse(&values) {
            true => self.reusing(&name, &values, call)?,
            false => call(self.scope)?,
        };
        if !result.is_wholly_known() && values.iter().all(Value::is_wholly_known) {
            result = self.scope.settle(name, &values).unwrap_or(Ok(result))?;
        }
        if result.is_sensitive() {
            let cuts_a_secret = values
                .iter()
                .any(|it| it.as_str().is_some() && it.is_sensitive());
            let pieces = result
                .as_slice()
                .filter(|_| cuts_a_secret)
                .unwrap_or(std::slice::from_ref(&result));
            let is_given_openly = |text: &&str| {
                values
                    .iter()
                    .any(|it| it.as_str() == Some(text) && !it.is_sensitive())
            };
            for text in pieces
                .iter()
                .filter_map(Value::as_str)
                .filter(|text| !is_given_openly(text))
            {
                self.scope.notice(Notice::Derived(text), place);
            }
        }
        Ok(result)
    }

    /// The name of a directory inside the project is the same in any checkout, though its absolute
    /// path is not.
    fn path_for_its_name(&mut self, node: &'e Node) -> Result<Value> {
        let path = match &node.kind {
            Kind::Call {
                name,
                args,
                expand: false,
            } if name == "abspath" => functions::call_function(name, &self.all(args)?, self.scope)?,
            Kind::Reference { root, steps } if self.is_working_directory(root, steps) => {
                self.scope
                    .reference(root, &[Value::string("cwd")], &|| self.place(node))?
                    .0
            }
            _ => return self.eval(node),
        };
        let inside = path
            .as_str()
            .map(|path| ProjectPath::from_absolute(self.scope.tree().root(), path.as_ref()));
        if inside.is_none_or(|inside| inside.is_root() || inside.is_outside()) {
            self.scope.notice(Notice::Place, &|| self.place(node));
        }
        Ok(path)
    }

    /// An unknown part may yet fail, so the arguments after one that has such a part stay possible.
    fn first_success(&mut self, args: &'e [Node], node: &Node) -> Result<Value> {
        let (mut possible, mut failure) = (Vec::new(), None);
        let mut marks = Marks::default();
        for arg in args {
            let secrets_before = self.secrets.get();
            let (result, is_sure) = self.attempt_surely(arg)?;
            match result.map(|value| value.marked(marks)) {
                Ok(value) if is_sure && possible.is_empty() => return Ok(value),
                Ok(value) => possible.push(value),
                Err(error) => {
                    if self.secrets.get() > secrets_before && self.scope.hides_fallbacks() {
                        marks = Marks::SENSITIVE;
                    }
                    failure = Some(error);
                }
            }
            if is_sure {
                break;
            }
        }
        match failure {
            Some(mut error) if possible.is_empty() => {
                error.message = format!(
                    "try: no argument succeeded; the last one: {}",
                    error.message
                );
                Err(error)
            }
            _ => Ok(self.any_of(Type::Unknown, &possible, node)),
        }
    }

    fn succeeds(&mut self, node: &'e Node) -> Result<Value> {
        Ok(match self.attempt_surely(node)? {
            (Ok(value), false) => Value::unknown_of(Type::Bool).marked(value.all_marks()),
            (result, _) => Value::bool(result.is_ok()),
        })
    }

    /// Also says whether it is sure to succeed.
    fn attempt_surely(&mut self, node: &'e Node) -> Result<(Result<Value>, bool)> {
        let (before, result) = (self.unknowns, self.attempt(node)?);
        let is_sure = self.unknowns == before && result.as_ref().is_ok_and(Value::is_wholly_known);
        Ok((result, is_sure))
    }
}

/// Joins strings. If some are unknown, the result keeps the text around them.
pub(crate) fn concatenate(parts: &[Value]) -> Result<Value> {
    let marks = Marks::within(parts);
    Budget::admit_bytes(parts.iter().filter_map(Value::as_str).map(str::len).sum())?;
    if let Some(texts) = parts.iter().map(Value::as_str).collect::<Option<Vec<_>>>() {
        return Ok(Value::string(texts.concat()).marked(marks));
    }
    let mut shapes = vec![String::new()];
    for part in parts {
        let endings =
            Some(part.shapes()).filter(|endings| endings.len() * shapes.len() <= limits::SHAPES);
        match endings.as_deref().unwrap_or(&[HOLE.into()]) {
            [only] => shapes.iter_mut().for_each(|shape| shape.push_str(only)),
            endings => {
                shapes = shapes
                    .iter()
                    .flat_map(|s| endings.iter().map(move |end| s.clone() + end))
                    .collect()
            }
        }
    }
    Ok(Value::shaped(Type::String, shapes).marked(marks))
}
