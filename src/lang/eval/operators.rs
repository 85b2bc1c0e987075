//! Unary and binary operators, and the conditional.

use std::collections::BTreeMap;

use super::{Budget, Evaluator};
use crate::base::{Diagnostic, Result};
use crate::lang::syntax::{Binary, Kind, Node, Unary};
use crate::lang::value::{Marks, unify};
use crate::lang::{Field, Number, Type, Value};

fn truth(value: Option<bool>) -> Value {
    value.map_or_else(|| Value::unknown_of(Type::Bool), Value::bool)
}

impl<'e> Evaluator<'e> {
    pub(super) fn unary(&mut self, operator: Unary, operand: &'e Node) -> Result<Value> {
        let of = if operator == Unary::Not {
            Type::Bool
        } else {
            Type::Number
        };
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
                let result = left
                    .equals(&right)
                    .map(|equal| equal == (operator == Binary::Equal));
                Ok(truth(result).marked(Marks::within([&left, &right])))
            }
            _ => {
                let left = self.primitive(left, &Type::Number, "operand")?;
                let right = self.primitive(right, &Type::Number, "operand")?;
                Ok(
                    arithmetic(operator, left.as_number().zip(right.as_number()))
                        .marked(left.marks | right.marks),
                )
            }
        }
    }

    /// `decisive` is the operand that settles the result, whatever the other is. Engines differ, by
    /// age, on whether the other may then fail; the newer ones allow it on the right.
    fn logical(&mut self, decisive: bool, operands: &'e [Node; 2]) -> Result<Value> {
        let [left, right] = [self.attempt(&operands[0])?, self.attempt(&operands[1])?];
        let marks = Marks::within(left.iter().chain(&right));
        let as_bool = |operand: Result<Value>| match operand.map(|value| value.convert(&Type::Bool))
        {
            Ok(Err(error)) => Err(Diagnostic::new(format!("invalid operand: {error}"))),
            Ok(Ok(value)) => Ok(Ok(value)),
            Err(error) => Ok(Err(error)),
        };
        let (left, right) = (as_bool(left)?, as_bool(right)?);
        let is = |operand: &Result<Value>, wanted| {
            operand
                .as_ref()
                .is_ok_and(|value| value.as_bool() == Some(wanted))
        };
        let open = |operand: &Result<Value>| {
            operand
                .as_ref()
                .is_ok_and(|value| value.as_bool().is_none())
        };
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
        let sensitive = yes
            .iter()
            .chain(&no)
            .any(|branch| branch.marks.has(Marks::SENSITIVE));
        let result = match condition.as_bool() {
            Some(true) if no.is_err() && self.may_clash(&yes, &parts[2])? => {
                Value::one_of(Type::Unknown, &yes)
            }
            Some(false) if yes.is_err() && self.may_clash(&no, &parts[1])? => {
                Value::one_of(Type::Unknown, &no)
            }
            Some(true) => choose(yes?, no.ok(), &parts[2])?,
            Some(false) => choose(no?, yes.ok(), &parts[1])?,
            None => {
                let branches: Vec<_> = yes.into_iter().chain(no).collect();
                let of = common_type(&branches.iter().map(Value::type_of).collect::<Vec<_>>());
                self.any_of(
                    of.unwrap_or(Type::Unknown).settled(&Type::Unknown),
                    &branches,
                    node,
                )
            }
        };
        Ok(if sensitive {
            result.sensitive()
        } else {
            result
        }
        .marked(condition.marks))
    }

    /// A tuple or object with a member that fails keeps the other members' types, which the branch
    /// taken must suit.
    fn may_clash(&mut self, taken: &Result<Value>, failed: &'e Node) -> Result<bool> {
        let literal = std::iter::successors(Some(failed), |node| match &node.kind {
            Kind::Wrapped(inner) => Some(inner),
            _ => None,
        });
        let (Ok(taken), Some(Kind::Tuple(_) | Kind::Object(_))) =
            (taken, literal.last().map(|node| &node.kind))
        else {
            return Ok(false);
        };
        let types = [taken.type_of(), self.remains(failed)?.type_of()];
        let typed: Vec<_> = types
            .iter()
            .flat_map(Type::members)
            .filter(|of| of.name() != "any")
            .collect();
        Ok(common_type(&types)
            .is_none_or(|of| matches!(of, Type::List(_) | Type::Map(_)) && unify(&typed).is_none()))
    }

    /// What is left of an expression if each member that fails is unknown.
    fn remains(&mut self, node: &'e Node) -> Result<Value> {
        Ok(match &node.kind {
            Kind::Wrapped(inner) => self.remains(inner)?,
            Kind::Tuple(items) => Value::tuple(
                items
                    .iter()
                    .map(|item| self.remains(item))
                    .collect::<Result<_>>()?,
            ),
            Kind::Object(pairs) => {
                let mut fields = BTreeMap::new();
                for (key, value) in pairs {
                    let Some(key) = self.remains(key)?.to_text() else {
                        return Ok(Value::unknown());
                    };
                    fields.insert(key, self.remains(value)?);
                }
                Value::object(fields)
            }
            _ => self.attempt(node)?.unwrap_or_else(|_| Value::unknown()),
        })
    }
}

fn common_type(types: &[Type]) -> Option<Type> {
    match types {
        [Type::Any, only] | [only, Type::Any] => Some(only.clone()),
        [Type::Object(one), Type::Object(other)] if one.keys().eq(other.keys()) => {
            let column = |((name, one), other): ((&String, &Field), &Field)| {
                Some((name.clone(), common_attribute(&one.of, &other.of)?))
            };
            Some(Type::object(
                one.iter()
                    .zip(other.values())
                    .map(column)
                    .collect::<Option<Vec<_>>>()?,
            ))
        }
        _ => unify(types),
    }
}

/// Beside a bare null, an attribute that is a collection stays as it is.
fn common_attribute(one: &Type, other: &Type) -> Option<Type> {
    match (one, other) {
        (Type::Any, of) | (of, Type::Any) if !of.is_primitive() && *of != Type::Unknown => {
            Some(Type::Any)
        }
        _ => unify(&[one.clone(), other.clone()]),
    }
}

/// Converts the branch that is taken to the type that it shares with the other, which is `None` if
/// it fails.
fn choose(chosen: Value, other: Option<Value>, other_node: &Node) -> Result<Value> {
    let own = chosen.type_of();
    let others = match &other {
        // An unknown may yet fail, and so lose its type.
        Some(other) if other.is_unknown() && other.type_of() != own => Type::Unknown,
        Some(other) => other.type_of(),
        None => failed_type(other_node),
    };
    if own == others {
        return Ok(chosen);
    }
    let types = [own, others];
    let inconsistent = || {
        let [a, b] = types.each_ref().map(Type::name);
        Diagnostic::new(format!(
            "the two results of this condition have no type in common ({a} and {b})"
        ))
    };
    let result = match common_type(&types).ok_or_else(inconsistent)? {
        of if of.is_doubtful_for(&types)
            || other.is_none() && types[0].is_primitive() && types[1] == Type::Unknown =>
        {
            Value::one_of(Type::Unknown, [&chosen])
        }
        of if of == types[0] => return Ok(chosen),
        of => chosen.convert(&of).map_err(|_| inconsistent())?,
    };
    let waits = chosen.is_wholly_known() && other.is_some_and(|other| other.is_pending());
    Ok(if waits && !result.is_wholly_known() {
        result.marked(Marks::PENDING)
    } else {
        result
    })
}

fn arithmetic(operator: Binary, operands: Option<(&Number, &Number)>) -> Value {
    let apply = |operation: fn(&Number, &Number) -> Option<Number>| {
        operands.and_then(|(a, b)| operation(a, b)).into()
    };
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
        Kind::Reference { steps, .. } | Kind::Traversal(_, steps)
            if steps.iter().all(|step| step.end().is_some()) =>
        {
            Type::Any
        }
        Kind::Call { .. } => Type::Any,
        Kind::Wrapped(inner) => failed_type(inner),
        Kind::Template(_) => Type::String,
        Kind::Binary(
            Binary::Plus | Binary::Minus | Binary::Times | Binary::Over | Binary::Modulo,
            _,
        ) => Type::Number,
        _ => Type::Unknown,
    }
}
