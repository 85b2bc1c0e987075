//! Evaluates the Buildfile's locals.

use std::sync::OnceLock;

use super::scope::{DECRYPT, Names};
use super::shape::Buildfiles;
use crate::base::{Diagnostic, Result};
use crate::files::Tree;
use crate::lang::{Attribute, Parser, Value, limits};
use crate::project::spec::Locals;

impl Locals {
    /// Locals may use each other in any order: each round evaluates those whose needs the rounds
    /// before have met.
    pub fn read(tree: &dyn Tree, buildfiles: &Buildfiles) -> Result<Locals> {
        Locals::evaluate(tree, buildfiles, false)
    }

    /// The same, but a local that fails is unknown.
    pub fn read_as_far_as_possible(tree: &dyn Tree, buildfiles: &Buildfiles) -> Result<Locals> {
        Locals::evaluate(tree, buildfiles, true)
    }

    /// One of these that has another value in this tree.
    pub fn changed_in(&self, tree: &dyn Tree, parser: &Parser) -> Option<&String> {
        let buildfiles = Buildfiles::read(tree, parser).ok()?;
        let now = Locals::read_as_far_as_possible(tree, &buildfiles).ok()?;
        let differs = |(name, value): &(&String, &Value)| {
            now.values.get(*name).map(Value::fingerprint) != Some(value.fingerprint())
        };
        self.values.iter().find(differs).map(|(name, _)| name)
    }

    fn evaluate(tree: &dyn Tree, buildfiles: &Buildfiles, is_lenient: bool) -> Result<Locals> {
        let mut open = declared(buildfiles)?;
        let mut locals = Locals::default();
        for local in &open {
            // One that is still open is unknown, so that `try` cannot mistake it for an error.
            locals.values.insert(local.name.clone(), Value::unknown());
            locals.digests.insert(local.name.clone(), OnceLock::new());
        }
        let mut size = 0;
        loop {
            let mut waiting = Vec::new();
            for &local in &open {
                let names = Names {
                    decrypt: Some(&|_| Ok(Value::unknown())),
                    ..Names::new(tree, &locals)
                };
                let value = match names.value(local) {
                    Err(_) if is_lenient => Value::unknown(),
                    value => value?,
                };
                if !value.is_wholly_known() {
                    waiting.push(local);
                    continue;
                }
                size += value.own_size();
                if size > limits::VALUE_SIZE {
                    return Err(too_large(local));
                }
                locals.values.insert(local.name.clone(), value);
            }
            if waiting.len() == open.len() {
                if !is_lenient {
                    locals.set_aside(open)?;
                }
                return Ok(locals);
            }
            open = waiting;
        }
    }

    /// Takes the locals that stayed unknown, each after those that it uses.
    fn set_aside(&mut self, mut open: Vec<&Attribute>) -> Result<()> {
        while let Some(first) = open.first() {
            let is_ready = |local: &&Attribute| {
                let used = self.used_by(&local.expr);
                let decrypts = local.expr.text().contains(DECRYPT)
                    || used.iter().any(|name| self.encrypted.contains_key(*name));
                decrypts && !open.iter().any(|other| used.contains(&&other.name))
            };
            let Some(at) = open.iter().position(is_ready) else {
                let message = format!("`local.{}` has no value before a plan", first.name);
                return Err(Diagnostic::new(message).at(first.place()).hint(
                    "a local cannot depend on itself, nor on `timestamp()`, `uuid()` or the like",
                ));
            };
            let local = open.remove(at);
            self.values.remove(&local.name);
            self.encrypted.insert(local.name.clone(), local.clone());
        }
        Ok(())
    }
}

fn declared(buildfiles: &Buildfiles) -> Result<Vec<&Attribute>> {
    let mut all: Vec<&Attribute> = Vec::new();
    let blocks = buildfiles.blocks("locals");
    for local in blocks.flat_map(|block| &block.body.attributes) {
        if let Some(first) = all.iter().find(|other| other.name == local.name) {
            return Err(
                Diagnostic::new(format!("`local.{}` is set twice", local.name))
                    .at(local.place())
                    .hint(format!("the first is at {}; keep one", first.place())),
            );
        }
        all.push(local);
    }
    Ok(all)
}

fn too_large(local: &Attribute) -> Diagnostic {
    Diagnostic::new(format!("the locals together have {}", limits::TOO_LARGE))
        .at(local.place())
        .hint("read large files in the stacks that need them")
}
