//! Expressions that may use no names and no functions, as in variable files and defaults.

use super::{Evaluator, Scope};
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::Tree;
use crate::lang::syntax::{Kind, Node, Source};
use crate::lang::{Expr, Value};

impl Expr {
    pub fn constant(&self) -> Result<Value> {
        evaluate_constant(&self.node, &self.source)
    }
}

pub(crate) fn evaluate_constant(node: &Node, source: &Source) -> Result<Value> {
    let calls = node.find(&|node| matches!(node.kind, Kind::Call { .. }));
    match calls {
        Some(call) => {
            Err(Diagnostic::new("functions are not allowed here").at(source.place(&call.span)))
        }
        None => Evaluator::new(&Empty, source, false).eval(node),
    }
}

struct Empty;

impl Scope for Empty {
    /// The name is not repeated: it may be a secret that lacks its quotes.
    fn reference(&self, _: &str, _: &[Value], _: &dyn Fn() -> Place) -> Result<(Value, usize)> {
        Err(
            Diagnostic::new("variables and other references are not allowed here")
                .hint("put text in double quotes"),
        )
    }

    fn tree(&self) -> &dyn Tree {
        unreachable!("only functions read files, and a constant calls none")
    }

    fn directory(&self) -> &ProjectPath {
        unreachable!("only functions read files, and a constant calls none")
    }
}
