//! What a project has beside its units: tasks, templates, renderers, hooks, rules and the cache.

use std::sync::Arc;

use super::command::CommandInputs;
use super::env::Env;
use super::hook::HookPoint;
use super::selector::Selector;
use crate::base::{Place, ProjectPath};
use crate::lang::Attribute;

pub struct Task {
    /// `task.NAME`, or `task.NAME@ENV`.
    pub id: String,
    pub env: Option<Arc<Env>>,
    pub inputs: CommandInputs,
    pub command: Vec<String>,
    pub outputs: Vec<ProjectPath>,
    pub place: Place,
}

pub struct Template {
    /// `template.NAME`, or `template.NAME@ENV`.
    pub id: String,
    pub env: Option<Arc<Env>>,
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
