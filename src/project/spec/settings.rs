//! A unit's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use regex::Regex;

use crate::base::{Place, ProjectPath};
use crate::cloud::aws::AssumedRole;
use crate::lang::Value;
use crate::secrets::Secret;

#[derive(Default)]
pub struct Settings {
    /// A program's name, or an absolute path.
    pub engine: Option<String>,
    /// The versions of it that will do, and where that is said.
    pub engine_versions: Option<(String, Place)>,
    /// The engine and the hooks run under it.
    pub aws_role: Option<AssumedRole>,
    pub overlay: Vec<ProjectPath>,
    /// Globs below the stack's directory.
    pub templates: Vec<String>,
    pub layers: Vec<ProjectPath>,
    /// The variables whose layers and inputs add up.
    pub merge_variables: Vec<String>,
    pub backend_config: Vec<BackendConfig>,
    pub workspace: Option<String>,
    pub environment: BTreeMap<String, String>,
    pub env_inputs: Vec<String>,
    pub credentials: BTreeMap<String, Secret>,
    pub credentials_command: Vec<String>,
    /// Those in `environment` and `plan_args`, which are text and keep no mark.
    pub secrets: Vec<Secret>,
    pub plan_args: Vec<String>,
    /// Where the hooks after a plan find its file, from the engine's directory.
    pub plan_for_hooks: Option<String>,
    /// Other units' outputs come to it with their sets, lists and maps, and not as JSON has them.
    pub reads_typed_outputs: bool,
    pub max_age: Option<Duration>,
    pub isolate: bool,
    pub after: Vec<(String, Place)>,
    /// Globs.
    pub files: Vec<ProjectPath>,
    /// Globs.
    pub generates: Vec<ProjectPath>,
    pub retry: Option<Retry>,
    pub tags: Vec<String>,
    pub protect: bool,
    /// The name of the setting that protects it, if that is not `protect`.
    pub protected_by: Option<&'static str>,
    /// Addresses, in which `*` stands for anything.
    pub protect_resources: Vec<String>,
    /// Its plan is to destroy everything.
    pub destroy: bool,
    pub manual: bool,
    /// A command that changes states does not take it along for a unit that needs it.
    pub must_be_asked_for: bool,
}

#[derive(Clone)]
pub enum BackendConfig {
    File(ProjectPath),
    Values(BTreeMap<String, Value>),
}

impl BackendConfig {
    pub fn canonical(&self) -> String {
        match self {
            BackendConfig::File(path) => path.to_string(),
            BackendConfig::Values(values) => Value::object(values.clone()).canonical(),
        }
    }
}

pub struct Retry {
    pub on: Vec<Regex>,
    pub attempts: u32,
}

impl Settings {
    pub fn max_age(&self) -> Duration {
        self.max_age.unwrap_or(Duration::from_secs(24 * 60 * 60))
    }

    /// For a message about a protected unit.
    pub fn protection(&self) -> &str {
        self.protected_by.unwrap_or("protect = true")
    }

    /// The settings that analysis reads.
    pub(super) fn analysed(&self) -> impl serde::Serialize {
        let Settings {
            overlay,
            templates,
            layers,
            merge_variables,
            files,
            generates,
            backend_config,
            workspace,
            environment,
            env_inputs,
            credentials,
            credentials_command,
            secrets,
            aws_role,
            plan_args,
            isolate,
            protect_resources,
            // An analysis is remembered for each kind of engine.
            engine: _,
            engine_versions: _,
            // Only the graph and a run read these.
            plan_for_hooks: _,
            reads_typed_outputs: _,
            max_age: _,
            after: _,
            retry: _,
            tags: _,
            protect: _,
            protected_by: _,
            destroy: _,
            manual: _,
            must_be_asked_for: _,
        } = self;
        let backend_config = backend_config.iter().map(BackendConfig::canonical);
        let role = aws_role.as_ref().map(|role| &role.arn);
        (
            (
                overlay,
                templates,
                layers,
                merge_variables,
                files,
                generates,
            ),
            (environment, env_inputs, secrets.len()),
            (
                Vec::from_iter(credentials.keys()),
                credentials_command,
                role,
            ),
            (Vec::from_iter(backend_config), workspace),
            plan_args,
            isolate,
            protect_resources,
        )
    }

    /// A variable as the unit's engine will see it, where the Buildfile sets it.
    pub fn getenv(&self, name: &str) -> Option<&str> {
        self.credentials
            .get(name)
            .map(Secret::expose)
            .or_else(|| self.environment.get(name).map(String::as_str))
    }
}
