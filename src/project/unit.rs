//! A stack in an env: the thing that has a state and a plan.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::defaults::Given;
use super::terragrunt::Recipe;
use super::{Late, LateContext, Mount, Project, RemoteSource, Settings, WorkingCopy};
use crate::base::{Diagnostic, Place, ProjectPath};
use crate::files::{Digest, HashKey};
use crate::lang::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct UnitId(Arc<str>);

impl UnitId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for UnitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

pub struct Env {
    pub name: String,
    /// What the user gave it, and `name`.
    pub attributes: BTreeMap<String, Value>,
}

impl Env {
    pub(super) fn new(name: String, mut attributes: BTreeMap<String, Value>) -> Env {
        attributes.insert("name".into(), Value::string(name.as_str()));
        Env { name, attributes }
    }

    /// The id of something that is built once for each env.
    pub(super) fn qualify(name: &str, env: Option<&Env>) -> String {
        env.map_or_else(|| name.to_owned(), |env| format!("{name}@{}", env.name))
    }
}

/// Why a command that fetches and runs nothing does not have a unit's code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unseen {
    NotFetched,
    UnknownSource,
}

impl Unseen {
    /// The same for every unit, so that it is said once.
    pub fn notice(self) -> Diagnostic {
        match self {
            Unseen::NotFetched => {
                Diagnostic::new("a source has not been fetched, so its code is not seen")
                    .hint("`tfgraph check` and `tfgraph build` fetch it, without `--offline`")
            }
            Unseen::UnknownSource => {
                Diagnostic::new("a source is not known to this command, so its code is not seen")
                    .hint("it needs an unset variable, or a program, a secret or a login that only a build uses")
            }
        }
    }
}

pub struct UnitSpec {
    pub id: UnitId,
    pub stack: String,
    /// The directory of its code, with symlinks resolved. A remote source's lies in its mount.
    pub source: ProjectPath,
    pub remote: Option<RemoteSource>,
    /// Set where the code expects to run in a copy of its source.
    pub copy: Option<WorkingCopy>,
    /// The directory of its variable files, lock file and local state.
    pub home: ProjectPath,
    pub env: Option<Arc<Env>>,
    /// Set where the stack has `for_each`.
    pub each: Option<Value>,
    /// Its `stack` block; `None` for a discovered stack.
    pub place: Option<Place>,
    /// No other unit has this home.
    pub alone: bool,
    pub settings: Settings,
    /// What is wrong with its settings, which are then incomplete.
    pub fault: Option<Diagnostic>,
    /// Set where that fault is no mistake in the project.
    pub unseen: Option<Unseen>,
    /// The attributes that its settings and inputs come from, weakest first.
    pub(super) given: Vec<Given>,
    /// Gives its late part.
    pub(super) recipe: Option<Arc<Recipe>>,
}

impl UnitSpec {
    pub(super) fn new(stack: String, dir: ProjectPath, env: Option<Arc<Env>>) -> UnitSpec {
        UnitSpec {
            id: UnitId(Env::qualify(&stack, env.as_deref()).into()),
            stack,
            source: dir.clone(),
            home: dir,
            env,
            each: None,
            place: None,
            alone: true,
            settings: Settings::default(),
            fault: None,
            unseen: None,
            given: Vec::new(),
            remote: None,
            copy: None,
            recipe: None,
        }
    }

    /// Whether a problem says only that its code is not at hand.
    pub fn excuses(&self, problem: &Diagnostic) -> Option<Unseen> {
        let is_it = |fault: &Diagnostic| fault.place == problem.place;
        self.unseen
            .filter(|_| self.fault.as_ref().is_some_and(is_it))
    }

    /// Stands for all of the spec that an analysis can use. Credentials count by their names, and
    /// places in the Buildfile only where the analysis keeps them.
    pub fn digest(&self, project: &Project, hash: &HashKey) -> Digest {
        let env = self
            .env
            .as_ref()
            .map(|env| Value::object(env.attributes.clone()).canonical());
        let each = self.each.as_ref().map(Value::canonical);
        let inputs = self.input_attributes().map(|inputs| {
            (
                inputs.expr.text(),
                inputs.place(),
                inputs.expr.place(),
                project.locals.digests_in(&inputs.expr),
            )
        });
        let inputs = Vec::from_iter(inputs);
        let identity = (
            &self.id,
            &self.stack,
            &self.source,
            self.mount(),
            &self.home,
            self.alone,
        );
        hash.digest(&(
            identity,
            env,
            each,
            inputs,
            &self.fault,
            self.copy.as_ref().map(WorkingCopy::analysed),
            self.recipe.as_ref().map(|it| it.digest),
            self.settings.analysed(),
        ))
    }

    pub fn env_name(&self) -> Option<&str> {
        self.env.as_deref().map(|env| env.name.as_str())
    }

    /// Whether a reader in `env` means this unit when it names the stack.
    pub(super) fn serves(&self, env: Option<&Env>) -> bool {
        self.env.is_none() || self.env_name() == env.map(|env| env.name.as_str())
    }

    /// The attributes of `self`.
    pub fn own(&self, path: &str) -> BTreeMap<String, Value> {
        [
            ("name".into(), Value::string(self.stack.as_str())),
            ("path".into(), Value::string(path)),
        ]
        .into()
    }

    pub fn mount(&self) -> Option<&Mount> {
        match &self.remote {
            Some(remote) => remote.mount.as_ref(),
            None => self.copy.as_ref()?.local.as_ref(),
        }
    }

    /// The mount of a remote source that nothing may lead out of. The paths around a copy are the
    /// project's own.
    pub fn confining_mount(&self) -> Option<&Mount> {
        self.mount().filter(|_| self.copy.is_none())
    }

    /// The directory of the files that are laid over its source.
    pub fn own_files(&self) -> &ProjectPath {
        self.copy
            .as_ref()
            .map_or(&self.home, |copy| &copy.own_files)
    }

    /// Where the relative path of a local state starts.
    pub fn state_dir(&self) -> &ProjectPath {
        self.copy
            .as_ref()
            .map_or(&self.home, |copy| &copy.state_dir)
    }

    /// With its first error beside it.
    pub fn late(&self, context: LateContext) -> (Late, Option<Diagnostic>) {
        self.recipe
            .as_ref()
            .map(|recipe| recipe.provide(context))
            .unwrap_or_default()
    }

    /// Whether the Buildfile sets this for it.
    pub(super) fn is_given(&self, name: &str) -> bool {
        self.given.iter().any(|given| given.attribute.name == name)
    }

    /// Its remote source is not at hand.
    pub fn lacks_its_source(&self) -> bool {
        self.unseen.is_some() || self.remote.is_some() && self.mount().is_none()
    }

    /// Its directories in the project: its home, and then its source if that is another.
    pub fn dirs(&self) -> impl Iterator<Item = &ProjectPath> {
        let has_other = self.remote.is_none() && self.copy.is_none() && self.source != self.home;
        std::iter::once(&self.home).chain(has_other.then_some(&self.source))
    }
}
