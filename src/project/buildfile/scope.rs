//! The names that Buildfile expressions can use, and the reading of an attribute as a Rust value.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;

use super::expansion::expand;
use super::shape::home;
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::Tree;
use crate::lang::{Attribute, Expr, Notice, Scope, Value};
use crate::project::spec::{Decrypter, Env, Locals, UnitSpec};
use crate::secrets::{holds_secret, sounds_secret};

/// Answers `stack.NAME.OUTPUT`; without an output's name, with an object of them all. After that name, it
/// is told the keys by which the expression goes on into the output.
pub type OutputReader<'a> = &'a dyn Fn(&str, &[&str], Place) -> Result<Value>;

pub const DECRYPT: &str = "sops_decrypt_file";

#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub tree: &'a dyn Tree,
    pub locals: &'a Locals,
    pub env: Option<&'a Env>,
    pub each: Option<&'a Value>,
    pub unit: Option<&'a UnitSpec>,
    pub render: Option<&'a Value>,
    pub resource: Option<&'a Value>,
    pub outputs: Option<OutputReader<'a>>,
    pub decrypt: Option<Decrypter<'a>>,
    /// Sees every value that a name gives.
    pub witness: Option<&'a dyn Fn(&Value)>,
    pub may_read: Option<&'a dyn Fn(ProjectPath)>,
}

impl<'a> Names<'a> {
    pub fn new(tree: &'a dyn Tree, locals: &'a Locals) -> Names<'a> {
        Names {
            tree,
            locals,
            env: None,
            each: None,
            unit: None,
            render: None,
            resource: None,
            outputs: None,
            decrypt: None,
            witness: None,
            may_read: None,
        }
    }

    pub fn of_unit(self, unit: &'a UnitSpec) -> Names<'a> {
        Names {
            env: unit.env.as_deref(),
            each: unit.each.as_ref(),
            unit: Some(unit),
            ..self
        }
    }

    pub fn value(&self, attribute: &Attribute) -> Result<Value> {
        self.evaluate(attribute, &attribute.expr)
    }

    /// `expr` is a part of the attribute.
    pub fn evaluate(&self, attribute: &Attribute, expr: &Expr) -> Result<Value> {
        let scope = InFile {
            names: self,
            directory: home(attribute),
            wanted_secret: Cell::new(false),
            unreadable: OnceCell::new(),
        };
        let value = expr.eval(&scope);
        // `try` must not turn the refusal into its fallback.
        if scope.wanted_secret.get() {
            return Err(Diagnostic::new(format!(
                "`{}` cannot use a decrypted file",
                attribute.name
            ))
            .at(attribute.place())
            .hint(NO_SECRETS));
        }
        match scope.unreadable.into_inner() {
            Some(error) => Err(error),
            None => value,
        }
    }

    fn read<T>(
        &self,
        attribute: &Attribute,
        wanted: &str,
        take: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<T> {
        let value = self.value(attribute)?;
        take(&value).ok_or_else(|| wrong(attribute, wanted, &value))
    }

    pub fn text(&self, attribute: &Attribute) -> Result<String> {
        self.read(attribute, "a string", Value::to_text)
    }

    pub fn optional_text(&self, attribute: &Attribute) -> Result<Option<String>> {
        self.read(attribute, "a string", |value| {
            if value.is_null() {
                Some(None)
            } else {
                value.to_text().map(Some)
            }
        })
    }

    pub fn flag(&self, attribute: &Attribute) -> Result<bool> {
        self.read(attribute, "true or false", Value::as_bool)
    }

    pub fn texts(&self, attribute: &Attribute) -> Result<Vec<String>> {
        self.read(attribute, "a list of strings", |value| {
            value.items()?.iter().map(Value::to_text).collect()
        })
    }

    pub fn command(&self, attribute: &Attribute) -> Result<Vec<String>> {
        self.read(attribute, "a list: a program and its arguments", |value| {
            value
                .items()
                .filter(|items| !items.is_empty())?
                .iter()
                .map(Value::to_text)
                .collect()
        })
    }

    pub fn path(&self, attribute: &Attribute) -> Result<ProjectPath> {
        Ok(home(attribute).join(&self.text(attribute)?))
    }

    pub fn paths(&self, attribute: &Attribute) -> Result<Vec<ProjectPath>> {
        Ok(self
            .texts(attribute)?
            .iter()
            .map(|path| home(attribute).join(path))
            .collect())
    }

    /// A null leaves its name out.
    pub fn text_map(&self, attribute: &Attribute) -> Result<BTreeMap<String, String>> {
        let all = self.optional_texts(attribute)?.into_iter();
        Ok(all.filter_map(|(name, text)| Some((name, text?))).collect())
    }

    pub fn optional_texts(
        &self,
        attribute: &Attribute,
    ) -> Result<BTreeMap<String, Option<String>>> {
        let entry = |(name, value): (String, Value)| match value.is_null() {
            true => Some((name, None)),
            false => Some((name, Some(value.to_text()?))),
        };
        self.read(attribute, "an object of strings", |value| {
            value.fields()?.into_iter().map(entry).collect()
        })
    }

    /// The `each` object for every key of a `for_each`.
    pub fn instances(&self, attribute: &Attribute) -> Result<Vec<(String, Value)>> {
        let pairs: BTreeMap<String, Value> =
            self.read(attribute, "a map, or a set of strings", |value| {
                value.fields().or_else(|| {
                    value
                        .items()?
                        .into_iter()
                        .map(|item| Some((item.to_text()?, item)))
                        .collect()
                })
            })?;
        let each = |key: &str, value| {
            Value::object([("key".into(), Value::string(key)), ("value".into(), value)].into())
        };
        Ok(pairs
            .into_iter()
            .map(|(key, value)| (key.clone(), each(&key, value)))
            .collect())
    }
}

pub fn wrong(attribute: &Attribute, wanted: &str, value: &Value) -> Diagnostic {
    let error = Diagnostic::new(format!("`{}` must be {wanted}", attribute.name))
        .at(attribute.expr.place());
    if value.is_wholly_known() {
        error.hint(format!(
            "this {} does not fit; Buildfile.example shows each option",
            value.type_name()
        ))
    } else {
        error.hint("it must be known before any plan, so it cannot use `timestamp()`, `uuid()` or the like")
    }
}

struct InFile<'a> {
    names: &'a Names<'a>,
    directory: ProjectPath,
    /// A decrypted file was asked for where there can be none.
    wanted_secret: Cell<bool>,
    /// The first input that could not be read.
    unreadable: OnceCell<Diagnostic>,
}

const NO_SECRETS: &str = "only `inputs` can, and the locals that they use; for environment variables, give \
                          `credentials_command` a `sops --decrypt` of a dotenv file";

impl InFile<'_> {
    fn refuse_secret(&self) -> Result<Value> {
        self.wanted_secret.set(true);
        Ok(Value::unknown())
    }

    fn note_possible_files(&self, notice: &Notice) {
        if let Some(may_read) = self.names.may_read {
            notice
                .possible_files(self.names.tree, &self.directory)
                .into_iter()
                .for_each(may_read);
        }
    }

    fn decrypt(&self, path: &Value) -> Result<Value> {
        let Some(decrypt) = self.names.decrypt else {
            return self.refuse_secret();
        };
        match path.as_str() {
            Some(path) => decrypt(&self.directory.join(path)),
            None if path.is_unknown() => {
                self.note_possible_files(&Notice::File(path));
                Ok(Value::unknown().sensitive())
            }
            None => Err(Diagnostic::new(format!("`{DECRYPT}` takes one path"))),
        }
    }

    fn encrypted_local(&self, local: &Attribute) -> Result<Value> {
        if self.names.decrypt.is_none() {
            return self.refuse_secret();
        }
        let names = Names {
            decrypt: self.names.decrypt,
            witness: self.names.witness,
            ..Names::new(self.names.tree, self.names.locals)
        };
        if let Some(witness) = self.names.witness {
            witness(&Value::string(
                crate::files::Digest::of_value(&local.expr).to_string(),
            ));
        }
        names.value(local)
    }

    fn all_locals(&self) -> Result<Value> {
        let locals = self.names.locals;
        let mut all = locals.values.clone();
        for (name, local) in &locals.encrypted {
            all.insert(name.clone(), self.encrypted_local(local)?);
        }
        Ok(Value::object(all))
    }

    fn look_up(
        &self,
        root: &str,
        steps: &[Value],
        place: &dyn Fn() -> Place,
    ) -> Result<(Value, usize)> {
        let names = self.names;
        let absent = |hint: &str| Diagnostic::new(format!("`{root}` has no value here")).hint(hint);
        let step = |index: usize| steps.get(index).and_then(Value::as_str);
        let field = |fields: &BTreeMap<String, Value>| match step(0) {
            None => Ok((Value::object(fields.clone()), 0)),
            Some(name) => fields
                .get(name)
                .map(|value| (value.clone(), 1))
                .ok_or_else(|| {
                    Diagnostic::new(format!("`{root}` has no attribute `{name}`"))
                        .suggest(name, fields.keys())
                }),
        };
        match root {
            "local" => match step(0).map(|name| names.locals.encrypted.get(name)) {
                None => Ok((self.all_locals()?, 0)),
                Some(Some(local)) => Ok((self.encrypted_local(local)?, 1)),
                Some(None) => field(&names.locals.values),
            },
            "env" => field(&names.env.ok_or_else(|| absent(NO_ENV))?.attributes),
            "each" => Ok((
                names
                    .each
                    .ok_or_else(|| absent("it belongs to a block with `for_each`"))?
                    .clone(),
                0,
            )),
            "render" => Ok((
                names
                    .render
                    .ok_or_else(|| absent("it belongs to a renderer's `command`"))?
                    .clone(),
                0,
            )),
            "resource" => Ok((
                names
                    .resource
                    .ok_or_else(|| absent("it belongs to a `rule`"))?
                    .clone(),
                0,
            )),
            "self" => {
                let unit = names
                    .unit
                    .ok_or_else(|| absent("it belongs to a stack's settings"))?;
                field(&unit.own(&unit.home.relative_to(&self.directory, names.tree.root())))
            }
            "stack" => {
                let outputs = names
                    .outputs
                    .ok_or_else(|| absent("only a stack's `inputs` can read other stacks"))?;
                let name = step(0).ok_or_else(|| {
                    Diagnostic::new("the name of a stack must be known before any plan")
                        .hint("write `stack.NAME.OUTPUT`; a name cannot come from another stack's outputs")
                })?;
                Ok((
                    outputs(name, &Vec::from_iter((1..).map_while(step)), place())?,
                    1 + usize::from(step(1).is_some()),
                ))
            }
            _ => Err(Diagnostic::new(format!("a Buildfile has no name `{root}`"))
                .hint("text needs quotes; the names are local, env, self, each and stack")
                .suggest(
                    root,
                    [
                        "local", "env", "self", "each", "stack", "render", "resource",
                    ],
                )),
        }
    }
}

const NO_ENV: &str = "it is only set for a unit in an env: not in `locals`, nor for a stack with `envs = []`, which \
                      must override each default that uses it";

impl Scope for InFile<'_> {
    fn reference(
        &self,
        root: &str,
        steps: &[Value],
        place: &dyn Fn() -> Place,
    ) -> Result<(Value, usize)> {
        let found = self.look_up(root, steps, place)?;
        if let Some(witness) = self.names.witness {
            witness(&found.0);
        }
        Ok(found)
    }

    fn call(&self, name: &str, args: &[Value]) -> Option<Result<Value>> {
        let names = self.names;
        let first = args.first().and_then(Value::as_str);
        Some(match (name, first, args.len()) {
            ("getenv", Some(variable), 1 | 2) => names
                .tree
                .getenv(variable)
                .map(|text| {
                    if holds_secret(variable, &text) {
                        Value::string(text).sensitive()
                    } else {
                        Value::string(text)
                    }
                })
                .or_else(|| args.get(1).cloned())
                .ok_or_else(|| {
                    if let Some(witness) = names.witness.filter(|_| sounds_secret(variable)) {
                        witness(&Value::unknown().sensitive());
                    }
                    Diagnostic::new(format!("the environment variable `{variable}` is not set"))
                        .hint(format!(
                            "set it, or give a default: `getenv(\"{variable}\", \"…\")`"
                        ))
                }),
            ("expansion", Some(pattern), 1) => expand(pattern, names.unit, names.env, &|name| {
                names.tree.getenv(name)
            })
            .map(Value::string),
            (DECRYPT, _, 1) => self.decrypt(&args[0]),
            (DECRYPT, ..) => Err(Diagnostic::new(format!("`{DECRYPT}` takes one path"))),
            ("getenv", ..) => Err(Diagnostic::new(
                "`getenv` takes a name and an optional default",
            )),
            ("expansion", ..) => Err(Diagnostic::new("`expansion` takes one string")),
            _ => return None,
        })
    }

    fn notice(&self, notice: Notice, place: &dyn Fn() -> Place) {
        self.note_possible_files(&notice);
        if let Notice::Unreadable(error) = notice {
            self.unreadable.get_or_init(|| error.clone().at(place()));
        }
    }

    fn hides_fallbacks(&self) -> bool {
        true
    }

    fn tree(&self) -> &dyn Tree {
        self.names.tree
    }

    fn directory(&self) -> &ProjectPath {
        &self.directory
    }
}
