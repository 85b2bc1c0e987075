//! What a project has beside its units: tasks, templates, renderers, hooks, rules and the cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::command::CommandInputs;
use super::env::Env;
use super::file_names::is_engines_own;
use super::hook::HookPoint;
use super::selector::Selector;
use crate::base::{Place, ProjectPath};
use crate::files::{fixed_part, is_glob};
use crate::lang::{Attribute, Value};
use crate::secrets::{holds_secret, inherited_secrets};

pub struct Task {
    /// `task.NAME`, with `/KEY` for a `for_each` and `@ENV` in an env.
    pub id: String,
    pub env: Option<Arc<Env>>,
    pub inputs: CommandInputs,
    pub command: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// Files and globs. A directory is `DIR/**`.
    pub outputs: Vec<ProjectPath>,
    /// Matches the globs among them.
    pub output_globs: globset::GlobSet,
    pub place: Place,
}

impl Task {
    pub fn exact_outputs(&self) -> impl Iterator<Item = &ProjectPath> {
        self.outputs.iter().filter(|path| !is_glob(path.as_str()))
    }

    /// The secrets among the variables that it is given or inherits. Its words and other variables may pass these on.
    pub fn secrets(&self) -> Vec<String> {
        let given = self
            .environment
            .iter()
            .filter(|(name, value)| holds_secret(name, value));
        given
            .map(|(_, value)| value.clone())
            .chain(inherited_secrets())
            .collect()
    }

    /// The directories under which its globs match.
    pub fn output_dirs(&self) -> impl Iterator<Item = ProjectPath> {
        self.outputs
            .iter()
            .filter(|path| is_glob(path.as_str()))
            .map(fixed_part)
    }

    /// Whether the file may be one of its outputs. A state never is.
    pub fn writes(&self, path: &ProjectPath) -> bool {
        let is_reserved = || {
            path.is_outside()
                || path.name().ends_with(".tfstate")
                || path.as_str().split('/').any(is_engines_own)
        };
        self.exact_outputs().any(|it| it == path)
            || self.output_globs.is_match(path.as_str()) && !is_reserved()
    }
}

pub struct Template {
    /// `template.NAME`, and likewise.
    pub id: String,
    pub env: Option<Arc<Env>>,
    /// The `each` of a `for_each`.
    pub each: Option<Value>,
    pub source: ProjectPath,
    pub output: ProjectPath,
    pub place: Place,
}

pub struct Renderer {
    pub suffix: String,
    pub inputs: CommandInputs,
    pub command: Attribute,
}

/// Gives a [`Hook`](super::Hook) to each unit that it covers.
pub struct HookBlock {
    pub name: String,
    pub on: HookPoint,
    pub place: Place,
    pub stacks: Option<Vec<Selector>>,
    pub files: Option<Attribute>,
    pub env_inputs: Option<Attribute>,
    pub command: Attribute,
}

pub struct Rule {
    pub name: String,
    pub resource: String,
    pub condition: Attribute,
    pub message: Attribute,
    pub place: Place,
}

#[derive(Default)]
pub struct CacheSettings {
    pub url: Option<String>,
    pub max_size_mb: Option<u64>,
}

pub fn rendering<'a, 'r>(
    renderers: &'r [Renderer],
    name: &'a str,
) -> Option<(&'a str, Option<&'r Renderer>)> {
    let external = renderers
        .iter()
        .find_map(|renderer| Some((name.strip_suffix(&renderer.suffix)?, Some(renderer))));
    external.or_else(|| Some((name.strip_suffix(".j2")?, None)))
}

impl CacheSettings {
    /// An empty `TFGRAPH_CACHE_URL` switches the Buildfile's off.
    pub fn shared_url(&self) -> Option<String> {
        std::env::var("TFGRAPH_CACHE_URL")
            .ok()
            .or(self.url.clone())
            .filter(|url| !url.is_empty())
    }
}
