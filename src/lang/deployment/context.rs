//! A place in a module instance where expressions are evaluated, with `count`, `each` and the
//! iterators of enclosing `dynamic` blocks.

use std::collections::BTreeMap;

use super::instance::Instance;
use crate::base::{Diagnostic, Place};
use crate::lang::value::{Marks, go_json_string};
use crate::lang::{Attribute, Block, Body, Expr, Notice, Scope, Type, Value, limits};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Presence {
    #[default]
    Certain,
    /// A `count` or `for_each` on the way here is not known.
    Possible,
    /// One makes nothing. The engine then only validates the code.
    Absent,
}

#[derive(Clone, Default)]
pub(super) struct Repetition {
    /// The instance's key: unknown for a stand-in for several, and null for a stand-in for none.
    pub key: Option<Value>,
    pub names: Vec<(String, Value)>,
    pub presence: Presence,
}

#[derive(Clone)]
pub struct Context<'d> {
    pub instance: Instance<'d>,
    pub(super) repetition: Repetition,
}

impl<'d> Context<'d> {
    /// Whether the engine is sure to get here, which it is not under an unknown `count` or
    /// `for_each`.
    pub fn is_certain(&self) -> bool {
        self.presence() == Presence::Certain
    }

    pub(crate) fn presence(&self) -> Presence {
        self.repetition.presence
    }

    /// A part that fails is unknown. For its error, pass this context to `Expr::eval`.
    pub fn eval(&self, expr: &Expr) -> Value {
        let deployment = self.instance.deployment;
        let files_before = deployment.secret_files_read.get();
        let value = self.eval_as_far_as_possible(expr);
        let holds = |secret: &Place| {
            let place = expr.place();
            place.file == secret.file && (place.line..=place.end_line).contains(&secret.line)
        };
        if deployment.secret_files_read.get() > files_before
            || deployment.secret_lines.iter().any(holds)
        {
            value.sensitive()
        } else {
            value
        }
    }

    fn eval_as_far_as_possible(&self, expr: &Expr) -> Value {
        expr.eval(self).unwrap_or_else(|_| {
            let secrets_met = &self.instance.deployment.secrets_met;
            let before = secrets_met.get();
            let value = expr
                .eval_leniently(self)
                .unwrap_or_else(|limit| self.give_up(expr, limit));
            // The part that failed has lost its marks.
            if secrets_met.get() > before {
                value.sensitive()
            } else {
                value
            }
        })
    }

    /// For a value that its module instance remembers.
    pub(super) fn eval_to_keep(&self, expr: &Expr) -> Value {
        if self.instance.deployment.kept.get() > limits::VALUE_SIZE {
            let together = format!(
                "the locals, variables and outputs together have {}",
                limits::TOO_LARGE
            );
            return self.give_up(expr, Diagnostic::new(together));
        }
        self.eval(expr)
    }

    /// Past a limit, nothing can be said of what the expression reads or waits for.
    fn give_up(&self, expr: &Expr, limit: Diagnostic) -> Value {
        self.notice(Notice::AnyFile, &|| expr.place());
        self.instance
            .deployment
            .reads
            .borrow_mut()
            .limit
            .get_or_insert_with(|| limit.at(expr.place()));
        let value = Value::unknown().marked(Marks::PENDING);
        if self.instance.deployment.secret_outputs.is_some() {
            value.sensitive()
        } else {
            value
        }
    }

    /// The nested blocks of one kind in order, with those that `dynamic` blocks generate. Each
    /// comes with the context for its expressions. A generated block is its `content` block.
    pub fn blocks<'b>(&self, body: &'b Body, kind: &str) -> Vec<(&'b Block, Context<'d>)> {
        let of_kind = body
            .blocks
            .iter()
            .filter(|block| block.generated_kind() == kind);
        let all = of_kind.flat_map(|block| self.generate(block));
        all.filter(|(_, context)| context.presence() != Presence::Absent)
            .collect()
    }

    /// One context for each instance of a top-level block; where their number is not known, one for
    /// them all.
    pub fn instances(&self, block: &Block) -> Vec<Context<'d>> {
        self.repeat(block)
            .into_iter()
            .filter(|context| context.presence() != Presence::Absent)
            .collect()
    }

    fn generate<'b>(&self, block: &'b Block) -> Vec<(&'b Block, Context<'d>)> {
        let Some(collection) = block
            .body
            .expr("for_each")
            .filter(|_| block.kind == "dynamic")
        else {
            return vec![(block, self.clone())];
        };
        let iterator = block.body.expr("iterator").and_then(Expr::keywords);
        let name = iterator.as_ref().map_or(block.label(0), |names| &names[0]);
        let contexts = self.for_each(name, &self.eval(collection), collection);
        let contents = || block.body.blocks_of("content");
        contexts
            .iter()
            .flat_map(|context| contents().map(|content| (content, context.clone())))
            .collect()
    }

    /// One context for each instance that the block's `count` or `for_each` makes, or else a
    /// stand-in.
    pub(crate) fn repeat(&self, block: &Block) -> Vec<Context<'d>> {
        if let Some(expr) = block.body.expr("count") {
            let count = self.eval(expr);
            let known = count
                .convert(&Type::Number)
                .ok()
                .and_then(|count| count.as_number()?.to_i64());
            let indexes =
                known.filter(|&count| usize::try_from(count).is_ok_and(|it| self.may_expand(it)));
            let entries = indexes.map(|count| {
                (0..count)
                    .map(|at| (Value::integer(at), Value::null()))
                    .collect()
            });
            return self.each(
                "count",
                entries,
                Value::unknown_of(Type::Number).marked(count.marks),
            );
        }
        let Some(expr) = block.body.expr("for_each") else {
            return vec![self.if_enabled(block)];
        };
        match self.eval(expr) {
            // A sensitive key would show in addresses.
            secret if secret.marks.has(Marks::SENSITIVE) => {
                self.mention(&secret, &|| expr.place());
                self.instance
                    .deployment
                    .derived_secrets
                    .borrow_mut()
                    .extend(secret.secret_keys());
                self.each("each", None, Value::unknown().marked(secret.all_marks()))
            }
            collection => self.for_each("each", &collection, expr),
        }
    }

    /// OpenTofu's `enabled` makes one instance or none, without a key.
    fn if_enabled(&self, block: &Block) -> Context<'d> {
        let mut inner = self.clone();
        if let Some(expr) = block.enabled() {
            let enabled = self.eval(expr).convert(&Type::Bool).ok();
            let presence = match enabled.and_then(|value| value.as_bool()) {
                Some(true) => Presence::Certain,
                Some(false) => Presence::Absent,
                None => Presence::Possible,
            };
            inner.repetition.presence = presence.max(self.presence());
        }
        inner
    }

    /// Repetitions multiply, so those inside others share one allowance.
    fn may_expand(&self, count: usize) -> bool {
        if count > limits::EXPANSION {
            return false;
        }
        let is_nested = !self.repetition.names.is_empty() || self.instance.prefix().contains('[');
        if !is_nested || count <= 1 {
            return true;
        }
        let made = &self.instance.deployment.nested_instances;
        made.update(|made| made + count);
        made.get() <= limits::NESTED_INSTANCES
    }

    fn for_each(&self, name: &str, collection: &Value, expr: &Expr) -> Vec<Context<'d>> {
        let marked = |(key, value): (Value, Value)| {
            (key.marked(collection.marks), value.marked(collection.marks))
        };
        let entries = collection
            .entries()
            .filter(|entries| self.may_expand(entries.len()));
        if entries.is_none() {
            self.mention(collection, &|| expr.place());
        }
        let entries = entries.map(|entries| entries.into_iter().map(marked).collect());
        self.each(
            name,
            entries,
            Value::unknown().marked(collection.all_marks()),
        )
    }

    fn each(
        &self,
        name: &str,
        entries: Option<Vec<(Value, Value)>>,
        unknown: Value,
    ) -> Vec<Context<'d>> {
        let enter = |(key, value): (Value, Value), presence: Presence| {
            let mut inner = self.clone();
            inner.repetition.key = Some(if presence == Presence::Absent {
                Value::null()
            } else {
                key.clone()
            });
            inner.repetition.presence = presence.max(self.presence());
            let fields = match name {
                "count" => BTreeMap::from([("index".into(), key)]),
                _ => BTreeMap::from([("key".into(), key), ("value".into(), value)]),
            };
            inner
                .repetition
                .names
                .push((name.into(), Value::object(fields)));
            inner
        };
        match entries {
            Some(entries) if !entries.is_empty() => entries
                .into_iter()
                .map(|it| enter(it, Presence::Certain))
                .collect(),
            Some(_) => vec![enter((unknown.clone(), unknown), Presence::Absent)],
            None => vec![enter((unknown.clone(), unknown), Presence::Possible)],
        }
    }

    /// The full address of this instance of the block at `address`.
    pub(crate) fn address_of(&self, address: &str) -> String {
        let key = self.repetition.key.as_ref().map_or(String::new(), |key| {
            match (key.as_str(), key.as_number()) {
                (Some(text), _) => format!("[{}]", go_json_string(text)),
                (_, Some(number)) => format!("[{number}]"),
                _ => "[*]".into(),
            }
        });
        [self.instance.prefix(), address, &key].concat()
    }

    /// Visits the attributes of a body at any depth, once for each block that is generated, with
    /// their contexts.
    pub(super) fn walk(&self, body: &Body, visit: &mut dyn FnMut(&Context<'d>, &Attribute)) {
        body.attributes
            .iter()
            .for_each(|attribute| visit(self, attribute));
        for block in &body.blocks {
            self.walk_block(block, visit);
        }
    }

    pub(super) fn walk_block(
        &self,
        block: &Block,
        visit: &mut dyn FnMut(&Context<'d>, &Attribute),
    ) {
        if block.kind == "dynamic"
            && let Some(attribute) = block.body.attribute("for_each")
        {
            visit(self, attribute);
        }
        for (block, context) in self.generate(block) {
            context.walk(&block.body, visit);
        }
    }

    /// An expression of the block, in any of its instances, whose value is pending.
    pub(crate) fn pending_in(&self, block: &Block) -> Option<Place> {
        let mut found = None;
        for context in self
            .repeat(block)
            .iter()
            .filter(|context| context.presence() != Presence::Absent)
        {
            context.walk(&block.body, &mut |context, attribute| {
                if found.is_none() && context.eval(&attribute.expr).is_pending() {
                    found = Some(attribute.expr.place());
                }
            });
        }
        found
    }
}
