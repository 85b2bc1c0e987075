//! A stack in an env: the thing that has a state and a plan.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::declaration::Declaration;
use super::env::Env;
use super::given::{Given, SettingOrigin};
use super::late::{Late, LateContext, LatePart};
use super::layout::Layout;
use super::locals::Locals;
use super::settings::Settings;
use super::source::{Mount, RemoteSource};
use crate::base::{Diagnostic, Place, ProjectPath};
use crate::files::{Digest, HashKey};
use crate::lang::{Attribute, Value};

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
    pub layout: Layout,
    /// The directory of its variable files, lock file and local state.
    pub home: ProjectPath,
    pub env: Option<Arc<Env>>,
    /// Set where the stack has `for_each`.
    pub each: Option<Value>,
    /// Its `stack` block; `None` for a discovered stack.
    pub place: Option<Place>,
    pub declaration: Declaration,
    /// No other unit has this home.
    pub alone: bool,
    pub settings: Settings,
    /// What is wrong with its settings, which are then incomplete.
    pub fault: Option<Diagnostic>,
    /// Set where that fault is no mistake in the project.
    pub unseen: Option<Unseen>,
    /// The attributes that its settings and inputs come from, weakest first.
    pub given: Vec<Given>,
    /// Gives the part of it that needs other units' values.
    pub late: Option<Arc<dyn LatePart>>,
}

impl UnitSpec {
    pub fn new(stack: String, dir: ProjectPath, env: Option<Arc<Env>>) -> UnitSpec {
        UnitSpec {
            id: UnitId(Env::qualify(&stack, env.as_deref()).into()),
            stack,
            source: dir.clone(),
            home: dir,
            env,
            each: None,
            place: None,
            declaration: Declaration::Code,
            alone: true,
            settings: Settings::default(),
            fault: None,
            unseen: None,
            given: Vec::new(),
            remote: None,
            layout: Layout::default(),
            late: None,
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
    pub fn digest(&self, locals: &Locals, hash: &HashKey) -> Digest {
        let UnitSpec {
            id,
            stack,
            source,
            remote,
            layout,
            home,
            env,
            each,
            alone,
            settings,
            fault,
            late,
            // Only errors show it, and those are not remembered.
            place: _,
            // Only `--since` reads it.
            declaration: _,
            // It comes with a fault.
            unseen: _,
            // These count as the settings that they gave, and as the inputs below.
            given: _,
        } = self;
        let mount = remote.as_ref().map(|remote| &remote.mount);
        let env = env
            .as_ref()
            .map(|env| Value::object(env.attributes.clone()).fingerprint());
        let each = each.as_ref().map(Value::fingerprint);
        let inputs = self.input_attributes().map(|inputs| {
            (
                inputs.expr.text(),
                inputs.place(),
                inputs.expr.place(),
                locals.digests_in(&inputs.expr),
            )
        });
        hash.digest(&(
            (id, stack, source, mount, home, alone),
            env,
            each,
            Vec::from_iter(inputs),
            fault,
            layout.analysed(),
            late.as_ref().map(|late| late.digest()),
            settings.analysed(),
        ))
    }

    pub fn env_name(&self) -> Option<&str> {
        self.env.as_deref().map(|env| env.name.as_str())
    }

    /// Whether a reader in `env` means this unit when it names the stack.
    pub fn serves(&self, env: Option<&Env>) -> bool {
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
            None => self.layout.local_mount.as_ref(),
        }
    }

    /// The mount of a remote source that nothing may lead out of.
    pub fn confining_mount(&self) -> Option<&Mount> {
        self.mount().filter(|_| self.layout.is_confined)
    }

    /// The directory of the files that are laid over its source.
    pub fn own_files(&self) -> &ProjectPath {
        self.layout.own_files.as_ref().unwrap_or(&self.home)
    }

    /// Where the relative path of a local state starts.
    pub fn state_dir(&self) -> &ProjectPath {
        self.layout.state_dir.as_ref().unwrap_or(&self.home)
    }

    /// The directories, each with a glob, in which a local state of the unit may have been left.
    /// `state_file_name` is that of its present state.
    pub fn stray_state_globs(&self, state_file_name: &str) -> Vec<(ProjectPath, String)> {
        let mut globs = Vec::new();
        // A stack that has been given a home may have left its state beside its code.
        for dir in self.dirs() {
            globs.push((
                dir.clone(),
                "terraform.tfstate.d/**/terraform.tfstate".into(),
            ));
            globs.push((dir.clone(), "terraform.tfstate".into()));
        }
        if let Some((dir, below)) = &self.layout.earlier_states {
            globs.push((
                dir.clone(),
                format!("{below}/**/{}", globset::escape(state_file_name)),
            ));
        }
        globs
    }

    /// The directory by which a person knows its code.
    pub fn shown_dir(&self) -> &ProjectPath {
        match self.layout.source_at {
            Some(_) => &self.home,
            None => &self.source,
        }
    }

    pub fn given_inputs(&self) -> impl Iterator<Item = &Given> {
        let all = self.given.iter();
        all.filter(|given| given.attribute.name == "inputs" && given.counts())
    }

    pub fn has_inputs(&self) -> bool {
        self.given_inputs().next().is_some()
    }

    pub fn input_attributes(&self) -> impl Iterator<Item = &Attribute> {
        self.given_inputs().map(|given| &given.attribute)
    }

    /// With its first error beside it.
    pub fn late(&self, context: LateContext) -> (Late, Option<Diagnostic>) {
        self.late
            .as_ref()
            .map(|late| late.provide(context))
            .unwrap_or_default()
    }

    /// Whether the Buildfile sets this for it.
    pub fn is_given(&self, name: &str) -> bool {
        self.given.iter().any(|given| given.attribute.name == name)
    }

    /// Its remote source is not at hand.
    pub fn lacks_its_source(&self) -> bool {
        self.unseen.is_some() || self.remote.is_some() && self.mount().is_none()
    }

    /// Its directories in the project: its home, and then its source if that is another.
    pub fn dirs(&self) -> impl Iterator<Item = &ProjectPath> {
        let is_mounted = self.remote.is_some() || self.layout.source_at.is_some();
        let has_other = !is_mounted && self.source != self.home;
        std::iter::once(&self.home).chain(has_other.then_some(&self.source))
    }

    /// By name.
    pub fn setting_origins(&self) -> Vec<SettingOrigin> {
        let mut origins: Vec<SettingOrigin> = Vec::new();
        for given in self.given.iter().rev() {
            let name = &given.attribute.name;
            let place = given.attribute.place();
            match origins.iter_mut().find(|it| it.name == *name) {
                Some(origin) if given.is_replaced => origin.overrides.push(place),
                Some(origin) => origin.merged_with.push(place),
                None => origins.push(SettingOrigin {
                    name: name.clone(),
                    place,
                    merged_with: Vec::new(),
                    overrides: Vec::new(),
                }),
            }
        }
        origins.sort_by(|a, b| a.name.cmp(&b.name));
        origins
    }
}
