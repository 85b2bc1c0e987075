//! Unary and binary operators, and the conditional.

use super::{Budget, Evaluator};
use crate::base::{Diagnostic, Result};
use crate::lang::syntax::{Binary, Kind, Node, Unary};
use crate::lang::value::{Marks, unify};
use crate::lang::{Number, Type, Value};

fn truth(value: Option<bool>) -> Value {
    value.map_or_else(|| Value::unknown_of(Type::Bool), Value::bool)
}

impl<'e> Evaluator<'e> {
    pub(super) fn unary(&mut self, operator: Unary, operand: &'e Node) -> Result<Value> {
        let of = if operator == Unary::Not { Type::Bool } else { Type::Number };
        let operand = self.primitive(operand, &of, "operand")?;
        Ok(match operator {
            Unary::Not => truth(operand.as_bool().map(|value| !value)),
            Unary::Negate => operand.as_number().and_then(Number::negate).into(),
        }
        .marked(operand.marks))
    }

    pub(super) fn binary(&mut self, operator: Binary, operands: &'e [Node; 2]) -> Result<Value> {
        let [left, right] = operands;
        match operator {
            Binary::And | Binary::Or => self.logical(operator == Binary::Or, operands),
            Binary::Equal | Binary::NotEqual => {
                let (left, right) = (self.eval(left)?, self.eval(right)?);
                let result = left.equals(&right).map(|equal| equal == (operator == Binary::Equal));
                Ok(truth(result).marked(Marks::within([&left, &right])))
            }
            _ => {
                let left = self.primitive(left, &Type::Number, "operand")?;
                let right = self.primitive(right, &Type::Number, "operand")?;
                Ok(arithmetic(operator, left.as_number().zip(right.as_number())).marked(left.marks | right.marks))
            }
        }
    }

    /// `decisive` is the operand that settles the result, whatever the other is. Engines differ, by age, on whether
    /// the other may then fail; the newer ones allow it on the right.
    fn logical(&mut self, decisive: bool, operands: &'e [Node; 2]) -> Result<Value> {
        let [left, right] = [self.attempt(&operands[0])?, self.attempt(&operands[1])?];
        let marks = Marks::within(left.iter().chain(&right));
        let as_bool = |operand: Result<Value>| match operand.map(|value| value.convert(&Type::Bool)) {
            Ok(Err(error)) => Err(Diagnostic::new(format!("invalid operand: {error}"))),
            Ok(Ok(value)) => Ok(Ok(value)),
            Err(error) => Ok(Err(error)),
        };
        let (left, right) = (as_bool(left)?, as_bool(right)?);
        let is = |operand: &Result<Value>, wanted| operand.as_ref().is_ok_and(|value| value.as_bool() == Some(wanted));
        let open = |operand: &Result<Value>| operand.as_ref().is_ok_and(|value| value.as_bool().is_none());
        let result = match (&left, &right) {
            _ if is(&left, decisive) => Some(decisive),
            (Ok(value), _) if is(&right, decisive) && !value.is_null() => Some(decisive),
            _ if is(&right, decisive) || open(&left) || open(&right) => None,
            (Err(error), _) | (_, Err(error)) => return Err(error.clone()),
            _ => Some(!decisive),
        };
        Ok(truth(result).marked(marks))
    }

    /// Both branches are evaluated, as the result takes a type that suits both.
    pub(super) fn conditional(&mut self, parts: &'e [Node; 3], node: &Node) -> Result<Value> {
        let condition = self.primitive(&parts[0], &Type::Bool, "condition");
        if Budget::is_spent() {
            return condition;
        }
        let (yes, no) = (self.attempt(&parts[1])?, self.attempt(&parts[2])?);
        let condition = condition?;
        let type_of = |branch: &Result<Value>, node| branch.as_ref().map_or_else(|_| failed_type(node), Value::type_of);
        let types = [type_of(&yes, &parts[1]), type_of(&no, &parts[2])];
        let of = match &types {
            [Type::Any, only] | [only, Type::Any] => Some(only.clone()),
            _ => unify(&types),
        };
        let inconsistent = || {
            let [yes, no] = types.each_ref().map(Type::name);
            Diagnostic::new(format!("the two results of this condition have no type in common ({yes} and {no})"))
        };
        let sensitive = yes.iter().chain(&no).any(|branch| branch.marks.has(Marks::SENSITIVE));
        let result = match condition.as_bool() {
            Some(first) => {
                let (chosen, other) = if first { (yes?, no) } else { (no?, yes) };
                let of = of.ok_or_else(inconsistent)?;
                let result = match of == chosen.type_of() {
                    true => chosen,
                    false => chosen.convert(&of).map_err(|_| inconsistent())?,
                };
                // A type that is not known yet can leave the result open.
                let other = other.iter().filter(|_| !result.is_wholly_known() && of == Type::Unknown);
                let pending = Marks::within(other).has(Marks::PENDING);
                if pending { result.marked(Marks::PENDING) } else { result }
            }
            None => {
                let branches: Vec<_> = yes.into_iter().chain(no).collect();
                self.any_of(of.unwrap_or(Type::Unknown).settled(&Type::Unknown), &branches, node)
            }
        };
        Ok(if sensitive { result.sensitive() } else { result }.marked(condition.marks))
    }
}

fn arithmetic(operator: Binary, operands: Option<(&Number, &Number)>) -> Value {
    let apply = |operation: fn(&Number, &Number) -> Option<Number>| operands.and_then(|(a, b)| operation(a, b)).into();
    let test = |test: fn(&Number, &Number) -> bool| truth(operands.map(|(a, b)| test(a, b)));
    match operator {
        Binary::Plus => apply(Number::plus),
        Binary::Minus => apply(Number::minus),
        Binary::Times => apply(Number::times),
        Binary::Over => apply(Number::over),
        Binary::Modulo => apply(Number::modulo),
        Binary::Less => test(|a, b| a.compare(b).is_lt()),
        Binary::Greater => test(|a, b| a.compare(b).is_gt()),
        Binary::LessOrEqual => test(|a, b| a.compare(b).is_lt() || a == b),
        _ => test(|a, b| a.compare(b).is_gt() || a == b),
    }
}

/// The type that the engines give an expression which fails, in a branch that is not taken.
fn failed_type(node: &Node) -> Type {
    match &node.kind {
        Kind::Reference { steps, .. } if steps.iter().all(|step| step.end().is_some()) => Type::Any,
        Kind::Call { .. } => Type::Any,
        Kind::Wrapped(inner) => failed_type(inner),
        Kind::Template(_) => Type::String,
        _ => Type::Unknown,
    }
}
