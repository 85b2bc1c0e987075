//! The Buildfile's own rules, held against each instance of a resource.

use std::collections::{BTreeMap, BTreeSet};

use super::Finding;
use super::origin::AtOrigin;
use crate::analysis::{Examined, Graph};
use crate::base::{Diagnostic, Place};
use crate::lang::{Block, Body, Context, Expr, Resource, Type, Value};
use crate::project::Rule;

pub fn check(graph: &Graph, examined: &Examined) -> Vec<Finding> {
    let mut hits = Vec::new();
    for rule in &graph.project().rules {
        let (mode, kind) = rule
            .resource
            .split_once('.')
            .unwrap_or(("resource", &rule.resource));
        let is_covered = |block: &Block| block.kind == mode && block.label(0) == kind;
        let instances = examined.certain.instances();
        let resources = instances
            .iter()
            .flat_map(|instance| instance.resources(is_covered));
        if examined.summary.health.partial {
            hits.extend(
                resources
                    .take(1)
                    .map(|resource| unchecked(rule, &resource).at_origin(examined)),
            );
            continue;
        }
        let certain = resources.filter(|resource| resource.context.is_certain());
        hits.extend(certain.filter_map(|resource| judge(graph, examined, rule, &resource)));
    }
    hits
}

fn unchecked(rule: &Rule, resource: &Resource) -> Finding {
    let diagnostic = Diagnostic::new(format!("the rule `{}` is skipped in this unit", rule.name))
        .detail("a file does not parse, or a template or `inputs` wait for another unit, so no value is sure")
        .hint("an `after_plan` hook sees the real values");
    Finding::new("unchecked", diagnostic.at(resource.block.place()))
}

/// What an expression reads of `resource`, in order; `None` stands for the whole.
fn reads(expr: &Expr) -> impl Iterator<Item = Option<String>> {
    expr.references()
        .into_iter()
        .filter(|(names, _)| names[0] == "resource")
        .map(|(names, _)| names.get(1).cloned())
}

fn judge(graph: &Graph, examined: &Examined, rule: &Rule, resource: &Resource) -> Option<Finding> {
    let (body, context) = (&resource.block.body, &resource.context);
    let read: Vec<_> = reads(&rule.condition.expr)
        .chain(reads(&rule.message.expr))
        .collect();
    let whole = read
        .contains(&None)
        .then(|| names(body))
        .into_iter()
        .flatten();
    let value = object(
        context,
        body,
        read.iter().flatten().map(String::as_str).chain(whole),
    );
    let [condition, message] = rule.judge(graph.project(), &graph.files, examined.unit, &value);
    let verdict = condition.and_then(|verdict| match verdict.convert(&Type::Bool) {
        Ok(verdict) if !verdict.is_null() => Ok(verdict.as_bool()),
        _ => Err(Diagnostic::new("the condition is neither true nor false")
            .at(rule.condition.expr.place())),
    });
    let mut diagnostic = match verdict {
        Ok(None | Some(true)) => return None,
        Ok(Some(false)) => {
            let text = message
                .ok()
                .filter(|text| !text.is_sensitive())
                .and_then(|text| text.to_text());
            Diagnostic::new(text.unwrap_or_else(|| {
                "the condition is false; the message is sensitive or unknown".into()
            }))
        }
        // A policy with a slip in it must not pass in silence.
        Err(error) => Diagnostic::new(format!("the rule cannot be evaluated: {error}"))
            .hint("what a resource does not set is null; guard it with `try()` or `== null`"),
    };
    let culprit = read.iter().flatten().next();
    let attribute = culprit.and_then(|name| body.attribute(name));
    let nested = || {
        body.blocks
            .iter()
            .find(|block| Some(block.generated_kind()) == culprit.map(String::as_str))
    };
    diagnostic.place = Some(attribute.map_or_else(
        || nested().unwrap_or(&resource.block).place(),
        |it| it.place(),
    ));
    let passed =
        attribute.and_then(|attribute| passed_by(context, &attribute.expr, &mut BTreeSet::new()));
    let call = passed.or_else(|| Some(context.instance.caller()?.0.place()));
    Some(
        Finding {
            rule: rule.name.clone(),
            diagnostic,
            call,
        }
        .at_origin(examined),
    )
}

fn names(body: &Body) -> impl Iterator<Item = &str> {
    body.attributes
        .iter()
        .map(|it| it.name.as_str())
        .chain(body.blocks.iter().map(Block::generated_kind))
}

/// Nested blocks of one kind are a list of objects, and what is not set is null.
fn object<'n>(context: &Context, body: &Body, wanted: impl Iterator<Item = &'n str>) -> Value {
    let field = |name: &str| match body.expr(name) {
        Some(expr) => context.eval(expr),
        None => match context.blocks(body, name) {
            blocks if blocks.is_empty() => Value::null(),
            blocks if blocks.iter().any(|(_, context)| !context.is_certain()) => Value::unknown(),
            blocks => {
                let set: BTreeSet<&str> = blocks
                    .iter()
                    .flat_map(|(block, _)| names(&block.body))
                    .collect();
                Value::tuple(
                    blocks
                        .iter()
                        .map(|(it, context)| object(context, &it.body, set.iter().copied()))
                        .collect(),
                )
            }
        },
    };
    Value::object(
        wanted
            .map(|name| (name.to_owned(), field(name)))
            .collect::<BTreeMap<_, _>>(),
    )
}

/// The outermost argument of a module call that an expression's value comes from.
fn passed_by(context: &Context, expr: &Expr, seen: &mut BTreeSet<String>) -> Option<Place> {
    let instance = &context.instance;
    expr.references()
        .into_iter()
        .find_map(|(names, _)| match (names[0].as_str(), names.get(1)?) {
            ("var", name) => {
                let (call, outer) = instance.caller()?;
                let argument = call.body.attribute(name)?;
                passed_by(&outer, &argument.expr, &mut BTreeSet::new())
                    .or_else(|| Some(argument.place()))
            }
            ("local", name) if seen.len() < MOST_LOCALS && seen.insert(name.clone()) => {
                passed_by(context, &instance.module().locals.get(name)?.expr, seen)
            }
            _ => None,
        })
}

/// Bounds the recursion through one module's locals.
const MOST_LOCALS: usize = 100;
