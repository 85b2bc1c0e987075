//! Answers what templates and `inputs` ask, and records each read of another unit.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::loaded::LoadedProject;
use crate::analysis::summary::{Upstream, Use};
use crate::base::{Context as _, Diagnostic, Place, ProjectPath, Result};
use crate::files::{Digest, Tracker, Tree};
use crate::lang::Value;
use crate::project::{Env, UnitSpec, expand};
use crate::secrets::{Mask, sounds_secret};
use crate::sources::ModuleSource;
use crate::template::{Context, Query, Root, Wanted};

/// Who reads more parts of one output is taken to read it all.
const MOST_PARTS: usize = 32;

/// Serves one unit, or one declared template.
pub struct Reader<'a> {
    pub loaded: &'a LoadedProject<'a>,
    pub disk: &'a Tracker<'a>,
    pub owner: &'a str,
    pub unit: Option<&'a UnitSpec>,
    env: Option<&'a Env>,
    pub each: Option<&'a Value>,
    pub upstream: &'a dyn Upstream,
    /// `None` while variable files are rendered.
    pub variables: RefCell<Option<BTreeMap<String, Value>>>,
    pub uses: RefCell<Vec<Use>>,
    /// The outputs of tasks and templates in directories that a template lists.
    pub generated: RefCell<BTreeSet<ProjectPath>>,
    /// The encrypted files that were asked for, each with the digest of its bytes.
    pub encrypted: RefCell<BTreeMap<ProjectPath, Digest>>,
    /// Why some of those could not be decrypted. No `try` can hide that.
    pub undecrypted: RefCell<BTreeMap<ProjectPath, Diagnostic>>,
    pub mask: Mask,
    /// How many templates had to be rendered anew.
    pub rendered: Cell<usize>,
    /// It has read more of the project than the unit's spec, such as a credential or a hook.
    pub uses_project: Cell<bool>,
    /// Its `inputs` have failed, and had met a secret or missed one.
    pub has_failed_near_a_secret: Cell<bool>,
}

impl<'a> Reader<'a> {
    pub fn new(
        loaded: &'a LoadedProject<'a>,
        disk: &'a Tracker<'a>,
        owner: &'a str,
        unit: Option<&'a UnitSpec>,
        env: Option<&'a Env>,
        upstream: &'a dyn Upstream,
    ) -> Reader<'a> {
        let mask = Mask::default();
        for secret in unit.iter().flat_map(|unit| {
            unit.settings
                .credentials
                .values()
                .chain(&unit.settings.secrets)
        }) {
            mask.add(secret.expose());
        }
        if let Some(remote) = unit.and_then(|unit| unit.remote.as_ref()) {
            mask.add_all(ModuleSource::credentials_in(remote.address.expose()));
        }
        Reader {
            loaded,
            disk,
            owner,
            unit,
            env,
            each: unit.and_then(|unit| unit.each.as_ref()),
            upstream,
            mask,
            variables: RefCell::default(),
            uses: RefCell::default(),
            generated: RefCell::default(),
            encrypted: RefCell::default(),
            undecrypted: RefCell::default(),
            rendered: Cell::new(0),
            uses_project: Cell::new(false),
            has_failed_near_a_secret: Cell::new(false),
        }
    }

    /// A variable as the engine will see it.
    pub fn getenv(&self, name: &str) -> Option<String> {
        if self.is_credential(name) {
            self.uses_project.set(true);
        }
        self.unit
            .and_then(|unit| unit.settings.getenv(name))
            .map(str::to_owned)
            .or_else(|| self.disk.getenv(name))
    }

    fn is_credential(&self, name: &str) -> bool {
        self.unit
            .is_some_and(|unit| unit.settings.credentials.contains_key(name))
    }

    fn is_secret(&self, name: &str, value: &Value) -> bool {
        let mut given = self.unit.iter().flat_map(|unit| &unit.settings.secrets);
        sounds_secret(name)
            || self.is_credential(name)
            || given.any(|secret| value.as_str() == Some(secret.expose()))
    }

    pub fn hide(&self, value: &Value) {
        value
            .secrets()
            .iter()
            .for_each(|secret| self.mask.add(secret));
    }

    /// A file's clear text as a secret, which is unknown where nothing is decrypted.
    pub fn decrypt(&self, path: &ProjectPath) -> Result<Value> {
        let bytes = self.disk.read(path);
        // A task may be yet to write it.
        let digest = Digest::of(bytes.as_deref().unwrap_or_default());
        self.encrypted.borrow_mut().insert(path.clone(), digest);
        let bytes = bytes.context(|| format!("cannot read {path}"))?;
        if self.upstream.decrypts() {
            match self.loaded.host.decrypt(path, &bytes) {
                Ok(text) => return Ok(Value::string(text.expose()).sensitive()),
                Err(error) => drop(self.undecrypted.borrow_mut().insert(path.clone(), error)),
            }
        }
        Ok(Value::unknown().sensitive())
    }

    /// `keys` lead to the only part of the value that the caller uses.
    pub fn read_unit(
        &self,
        name: &str,
        wanted: Wanted,
        keys: &[&str],
        place: Place,
        by_template: bool,
    ) -> Result<Value> {
        let project = &self.loaded.project;
        let unit = project.resolve(name, self.env)?;
        if self
            .unit
            .is_some_and(|own| own.id == project.units[unit].id)
        {
            let error = Diagnostic::new(format!(
                "`{}` reads its own values, which is a cycle",
                self.owner
            ));
            return Err(error.hint(REFER_DIRECTLY));
        }
        let value = self.upstream.read(unit, &wanted);
        value.iter().for_each(|value| self.hide(value));
        let mut uses = self.uses.borrow_mut();
        let earlier = uses
            .iter()
            .position(|used| used.unit == unit && used.wanted == wanted);
        let at = earlier.unwrap_or_else(|| {
            uses.push(Use {
                unit,
                wanted,
                place,
                by_template,
                is_optional: false,
                known: value.as_ref().is_ok_and(Value::is_wholly_known),
                parts: BTreeSet::new(),
                answer: None,
            });
            uses.len() - 1
        });
        let used = &mut uses[at];
        // A loop over the entries would digest each of them again and again.
        let is_whole = used.parts.len() >= MOST_PARTS || used.parts.contains(&Vec::new());
        let keys = if is_whole { &[] } else { keys };
        if used
            .parts
            .insert(keys.iter().map(|key| key.to_string()).collect())
        {
            used.answer = value
                .as_ref()
                .ok()
                .map(|value| used.digest(value, &self.loaded.analyzer.hash));
        }
        value
    }

    fn with_fields<T>(
        &self,
        root: Root,
        read: impl FnOnce(&BTreeMap<String, Value>) -> Result<T>,
    ) -> Result<T> {
        let absent =
            |hint: &str| Diagnostic::new(format!("`{}` has no value here", root.name())).hint(hint);
        match root {
            Root::Local => read(&self.loaded.project.locals.values),
            Root::Env => read(&self.env.ok_or_else(|| absent(NO_ENV))?.attributes),
            Root::Each => {
                let each = self
                    .each
                    .ok_or_else(|| absent("it belongs to a block with `for_each`"))?;
                read(&each.fields().unwrap_or_default())
            }
            Root::Own => {
                let unit = self
                    .unit
                    .ok_or_else(|| absent("it belongs to the templates of a stack"))?;
                read(&unit.own(unit.home.as_str()))
            }
            Root::Var => read(
                self.variables
                    .borrow()
                    .as_ref()
                    .ok_or_else(|| absent(NO_VARIABLES))?,
            ),
        }
    }
}

const NO_ENV: &str =
    "this is built in no env; a declared template is built for each once its `output` uses `env`";
const REFER_DIRECTLY: &str = "inside a stack, refer to the resource itself, and use `templatefile()` for a file that needs it";
const NO_VARIABLES: &str = "variables belong to a stack's templates, and not to its variable files";

fn undefined(root: Root, name: &str, fields: &BTreeMap<String, Value>) -> Diagnostic {
    let mut hint = "`| default(…)` allows a missing name".to_owned();
    if root == Root::Var {
        hint = format!("a template cannot read a variable that it declares itself; {hint}");
    }
    Diagnostic::new(format!("`{}.{name}` is undefined", root.name()))
        .hint(hint)
        .suggest(name, fields.keys())
}

impl Context for Reader<'_> {
    fn answer(&self, query: &Query, place: &Place) -> Result<Value> {
        let value = match query {
            Query::Whole(root) => {
                self.with_fields(*root, |fields| Ok(Value::object(fields.clone())))?
            }
            Query::Attribute(root, name) => self.with_fields(*root, |fields| {
                let field = fields.get(name).cloned();
                field.ok_or_else(|| undefined(*root, name, fields))
            })?,
            Query::Getenv(name) => match self.getenv(name).map(Value::string) {
                Some(value) if self.is_secret(name, &value) => value.sensitive(),
                Some(value) => value,
                None => Value::null(),
            },
            Query::Expansion(pattern) => {
                let text = expand(pattern, self.unit, self.env, &|name| self.getenv(name))?;
                Value::string(text)
            }
            Query::Unit(name, wanted) => {
                self.read_unit(name, wanted.clone(), &[], place.clone(), true)?
            }
        };
        self.hide(&value);
        Ok(value)
    }
}
