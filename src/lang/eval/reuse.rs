//! Works out a `for` or a call over a large collection once for all who share that collection. Only a
//! result that asked its scope for nothing is kept, so no read and no secret is lost.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::Mutex;
use serde::Serialize;

use super::{Evaluator, Notice, Scope};
use crate::base::{Place, ProjectPath, Result};
use crate::files::{Digest, Tree};
use crate::lang::{Flavor, Value};

/// Of all that is kept, as values are measured.
const MOST_KEPT: usize = 1 << 19;

static KEPT: LazyLock<Mutex<Kept>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Kept {
    results: HashMap<Digest, Value>,
    /// The large inputs by their addresses. Each is held, so that no other can get its address.
    inputs: HashMap<usize, Value>,
    size: usize,
}

impl Kept {
    /// Starts afresh at the limit, so that a long `watch` does not grow.
    fn add(&mut self, key: Digest, inputs: &[Value], result: Value) {
        if self.size > MOST_KEPT {
            *self = Kept::default();
        }
        for input in inputs {
            if let Some(address) = input.shared_address()
                && self.inputs.insert(address, input.clone()).is_none()
            {
                self.size += input.size();
            }
        }
        self.size += result.size();
        self.results.insert(key, result);
    }
}

/// Notes whether an evaluation has depended on its scope, or told it anything.
struct Watched<'w> {
    scope: &'w dyn Scope,
    is_used: Cell<bool>,
}

impl Watched<'_> {
    fn used(&self) -> &dyn Scope {
        self.is_used.set(true);
        self.scope
    }
}

impl Scope for Watched<'_> {
    fn reference(
        &self,
        root: &str,
        steps: &[Value],
        place: &dyn Fn() -> Place,
    ) -> Result<(Value, usize)> {
        self.used().reference(root, steps, place)
    }

    fn call(&self, name: &str, args: &[Value]) -> Option<Result<Value>> {
        self.scope
            .call(name, args)
            .inspect(|_| self.is_used.set(true))
    }

    fn settle(&self, name: &str, args: &[Value]) -> Option<Result<Value>> {
        self.used().settle(name, args)
    }

    fn tree(&self) -> &dyn Tree {
        self.used().tree()
    }

    fn directory(&self) -> &ProjectPath {
        self.used().directory()
    }

    fn flavor(&self) -> Option<Flavor> {
        self.scope.flavor()
    }

    fn notice(&self, notice: Notice, place: &dyn Fn() -> Place) {
        self.used().notice(notice, place);
    }

    fn hides_fallbacks(&self) -> bool {
        self.used().hides_fallbacks()
    }

    fn kind(&self) -> &'static str {
        self.scope.kind()
    }
}

/// Whether work on these is worth a look among the kept results.
pub(super) fn may_reuse(inputs: &[Value]) -> bool {
    inputs.iter().any(|it| it.shared_address().is_some()) && inputs.iter().all(Value::is_plain)
}

impl Evaluator<'_> {
    /// `work` and `inputs` must say all that `compute` does, beyond asking the scope that it is given.
    pub(super) fn reusing(
        &self,
        work: &impl Serialize,
        inputs: &[Value],
        compute: impl FnOnce(&dyn Scope) -> Result<Value>,
    ) -> Result<Value> {
        let name = |input: &Value| match input.shared_address() {
            Some(address) => address.to_string(),
            None => format!("{:?} {}", input.type_of(), input.fingerprint()),
        };
        let names = Vec::from_iter(inputs.iter().map(name));
        let key = Digest::of_value(&(
            work,
            names,
            self.scope.kind(),
            self.scope.flavor(),
            self.lenient,
        ));
        if let Some(result) = KEPT.lock().results.get(&key) {
            return Ok(result.clone());
        }
        let watched = Watched {
            scope: self.scope,
            is_used: Cell::new(false),
        };
        let result = compute(&watched)?;
        if !watched.is_used.get() && result.is_plain() {
            KEPT.lock().add(key, inputs, result.clone());
        }
        Ok(result)
    }
}
