//! What the front end works with.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::evaluation::Shared;
use super::origin::{Origin, WithCopies};
use crate::files::{HashKey, Tracker};
use crate::lang::{Parser, Value};
use crate::project::spec::{Host, LateContext, OutputRead};

#[derive(Clone, Copy)]
pub struct FrontEnd<'a> {
    pub tree: &'a Tracker<'a>,
    pub parser: &'a Parser,
    pub hash: &'a HashKey,
    pub host: &'a dyn Host,
}

impl FrontEnd<'_> {
    /// Evaluates with every output and every decrypted file unknown. Also gives the units that were read.
    pub(super) fn without_values<T>(
        &self,
        origin: &Origin,
        work: impl FnOnce(&Shared) -> T,
    ) -> (T, BTreeSet<String>) {
        let read = RefCell::new(BTreeSet::new());
        let outputs = |wanted: OutputRead| {
            read.borrow_mut().insert(wanted.unit.to_owned());
            Ok(Value::unknown())
        };
        let context = LateContext {
            tree: &WithCopies {
                tree: self.tree,
                origin,
            },
            parser: self.parser,
            host: self.host,
            outputs: &outputs,
            decrypt: &|_| Ok(Value::unknown().sensitive()),
        };
        let result = work(&Shared::new(context, origin));
        (result, read.take())
    }
}
