//! The Buildfile's blocks beside the stacks: tasks, templates, renderers, hooks, rules and the
//! cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::scope::Names;
use super::shape::{attribute, home, required};
use crate::base::{Context, Diagnostic, Place, ProjectPath, Result};
use crate::files::{Tree, is_glob, matcher};
use crate::lang::{Attribute, Block, Value};
use crate::project::spec::{
    CacheSettings, CommandInputs, Env, Hook, HookBlock, HookDir, HookFact, HookPoint, Moment,
    Project, Renderer, Rule, Selector, Task, Template, UnitSpec,
};

const HOOK_POINTS: [(&str, HookPoint); 5] = [
    ("before_init", HookPoint::BeforeInit),
    ("before_plan", HookPoint::BeforePlan),
    ("after_plan", HookPoint::AfterPlan),
    ("before_apply", HookPoint::BeforeApply),
    ("after_apply", HookPoint::AfterApply),
];

/// Every env if the block's attributes use `env`, else none.
fn envs_of(block: &Block, envs: &[Arc<Env>]) -> Vec<Option<Arc<Env>>> {
    let uses_env = block
        .body
        .attributes
        .iter()
        .any(|attribute| attribute.expr.roots().contains("env"));
    if uses_env && !envs.is_empty() {
        envs.iter().cloned().map(Some).collect()
    } else {
        vec![None]
    }
}

/// Calls `read` for each node that a block makes, with its names, its id and its env.
fn instances<T>(
    names: Names,
    block: &Block,
    envs: &[Arc<Env>],
    read: impl Fn(Names, String, Option<Arc<Env>>) -> Result<T>,
) -> Result<Vec<T>> {
    let name = format!("{}.{}", block.kind, block.labels[0]);
    let mut all = Vec::new();
    for env in envs_of(block, envs) {
        let names = Names {
            env: env.as_deref(),
            ..names
        };
        let Some(for_each) = attribute(block, "for_each") else {
            all.push(read(names, Env::qualify(&name, names.env), env.clone())?);
            continue;
        };
        for (key, each) in names.instances(for_each)? {
            let id = Env::qualify(&format!("{name}/{key}"), names.env);
            all.push(read(
                Names {
                    each: Some(&each),
                    ..names
                },
                id,
                env.clone(),
            )?);
        }
    }
    Ok(all)
}

fn command_inputs(
    names: &Names,
    files: Option<&Attribute>,
    env_inputs: Option<&Attribute>,
) -> Result<CommandInputs> {
    let mut inputs = CommandInputs::default();
    if let Some(files) = files {
        for text in names.texts(files)? {
            match text.strip_prefix('!') {
                Some(glob) => inputs.excluded.push(home(files).join(glob)),
                None => inputs.files.push(home(files).join(&text)),
            }
        }
    }
    if let Some(env_inputs) = env_inputs {
        inputs.env_inputs = names.texts(env_inputs)?;
    }
    Ok(inputs)
}

/// tfgraph overwrites an output, also from a cache that others fill.
fn writable(path: ProjectPath, attribute: &Attribute) -> Result<ProjectPath> {
    let reserved = path
        .as_str()
        .split('/')
        .any(|name| matches!(name, ".git" | ".tfgraph"));
    if path.is_outside() || path.is_root() || reserved || path.name().ends_with(".tfstate") {
        return Err(Diagnostic::new(format!("`{path}` cannot be an output"))
            .at(attribute.expr.place())
            .hint("name a file inside the project that is no state and lies outside `.git` and `.tfgraph`"));
    }
    Ok(path)
}

impl Task {
    pub fn read(names: Names, block: &Block, envs: &[Arc<Env>]) -> Result<Vec<Task>> {
        instances(names, block, envs, |names, id, env| {
            let outputs = attribute(block, "outputs").map(|it| task_outputs(&names, it));
            let outputs = outputs.transpose()?.unwrap_or_default();
            let globs = outputs.iter().filter(|path| is_glob(path.as_str()));
            let environment = attribute(block, "environment").map(|it| names.text_map(it));
            Ok(Task {
                id,
                env,
                inputs: command_inputs(
                    &names,
                    attribute(block, "files"),
                    attribute(block, "env_inputs"),
                )?,
                command: names.command(required(block, "command")?)?,
                environment: environment.transpose()?.unwrap_or_default(),
                output_globs: matcher(globs).map_err(|error| error.at(block.place()))?,
                outputs,
                place: block.place(),
            })
        })
    }
}

fn task_outputs(names: &Names, outputs: &Attribute) -> Result<Vec<ProjectPath>> {
    let path = |text: &String| {
        let path = writable(home(outputs).join(text), outputs)?;
        Ok(if text.ends_with('/') {
            path.join("**")
        } else {
            path
        })
    };
    names.texts(outputs)?.iter().map(path).collect()
}

impl Template {
    pub fn read(names: Names, block: &Block, envs: &[Arc<Env>]) -> Result<Vec<Template>> {
        let output = required(block, "output")?;
        instances(names, block, envs, |names, id, env| {
            let template = Template {
                id,
                env,
                each: names.each.cloned(),
                source: names.path(required(block, "source")?)?,
                output: writable(names.path(output)?, output)?,
                place: block.place(),
            };
            if template.source == template.output {
                return Err(
                    Diagnostic::new("this template would overwrite its own source")
                        .at(output.expr.place())
                        .hint("give `output` another path"),
                );
            }
            Ok(template)
        })
    }
}

impl Renderer {
    pub fn read(names: Names, block: &Block) -> Result<Renderer> {
        let suffix = required(block, "suffix")?;
        let renderer = Renderer {
            suffix: names.text(suffix)?,
            inputs: command_inputs(
                &names,
                attribute(block, "files"),
                attribute(block, "env_inputs"),
            )?,
            command: required(block, "command")?.clone(),
        };
        if !renderer.suffix.starts_with('.') || renderer.suffix.len() < 2 {
            return Err(
                Diagnostic::new("a suffix is a dot and a name, such as \".erb\"")
                    .at(suffix.expr.place()),
            );
        }
        Ok(renderer)
    }

    pub fn command(
        &self,
        project: &Project,
        tree: &dyn Tree,
        [source, context, depfile]: [&str; 3],
    ) -> Result<Vec<String>> {
        let paths = [
            ("source", source),
            ("context", context),
            ("depfile", depfile),
        ];
        let render = Value::object(
            paths
                .into_iter()
                .map(|(name, path)| (name.into(), Value::string(path)))
                .collect(),
        );
        Names {
            render: Some(&render),
            ..Names::new(tree, &project.locals)
        }
        .command(&self.command)
    }
}

impl HookBlock {
    pub fn read(names: Names, block: &Block) -> Result<HookBlock> {
        let on = required(block, "on")?;
        let point = names.text(on)?;
        let Some(&(_, point)) = HOOK_POINTS.iter().find(|(name, _)| *name == point) else {
            let known = HOOK_POINTS.map(|(name, _)| name);
            return Err(Diagnostic::new(format!("a hook cannot run on `{point}`"))
                .at(on.expr.place())
                .hint(format!("use one of {}", known.join(", ")))
                .suggest(&point, known));
        };
        let selectors = |stacks: &Attribute| -> Result<Vec<Selector>> {
            let each = |text: &String| {
                Selector::new(text, &home(stacks)).map_err(|error| error.at(stacks.place()))
            };
            names.texts(stacks)?.iter().map(each).collect()
        };
        Ok(HookBlock {
            name: block.labels[0].clone(),
            on: point,
            place: block.place(),
            stacks: attribute(block, "stacks").map(selectors).transpose()?,
            files: attribute(block, "files").cloned(),
            env_inputs: attribute(block, "env_inputs").cloned(),
            command: required(block, "command")?.clone(),
        })
    }

    pub fn covers(&self, unit: &UnitSpec) -> bool {
        self.stacks
            .as_ref()
            .is_none_or(|selectors| selectors.iter().any(|selector| selector.matches(unit)))
    }

    /// A policy that covers nothing because of a typo must not pass in silence.
    pub fn check_selectors(&self, units: &[UnitSpec]) -> Result<()> {
        match self
            .stacks
            .iter()
            .flatten()
            .find(|selector| !units.iter().any(|unit| selector.matches(unit)))
        {
            Some(selector) => Err(selector.matches_nothing(units).at(self.place.clone())),
            None => Ok(()),
        }
    }

    pub fn for_unit(&self, project: &Project, tree: &dyn Tree, unit: &UnitSpec) -> Result<Hook> {
        let names = Names::new(tree, &project.locals).of_unit(unit);
        Ok(Hook {
            name: self.name.clone(),
            place: self.place.clone(),
            moments: vec![Moment::Step(self.on)],
            argv: names.command(&self.command)?,
            expression: self.command.expr.text().to_owned(),
            inputs: command_inputs(&names, self.files.as_ref(), self.env_inputs.as_ref())?,
            dir: HookDir::ProjectRoot,
            error_patterns: Vec::new(),
            runs_after_failure: false,
            is_quiet: false,
            told: &[
                ("TFGRAPH_UNIT", HookFact::Unit),
                ("TFGRAPH_PLAN_JSON", HookFact::PlanJson),
            ],
        })
    }
}

impl Project {
    pub fn has_hook(&self, unit: &UnitSpec, point: HookPoint) -> bool {
        self.hooks
            .iter()
            .any(|block| block.on == point && block.covers(unit))
    }

    pub fn hooks_at(
        &self,
        unit: &UnitSpec,
        point: HookPoint,
        tree: &dyn Tree,
    ) -> Result<Vec<Hook>> {
        let blocks = self
            .hooks
            .iter()
            .filter(|block| block.on == point && block.covers(unit));
        blocks
            .map(|block| block.for_unit(self, tree, unit))
            .collect()
    }
}

impl Rule {
    pub fn read(names: Names, block: &Block) -> Result<Rule> {
        Ok(Rule {
            name: block.labels[0].clone(),
            resource: names.text(required(block, "resource")?)?,
            condition: required(block, "condition")?.clone(),
            message: required(block, "message")?.clone(),
            place: block.place(),
        })
    }

    /// The condition and the message for one instance of a resource.
    pub fn judge(
        &self,
        project: &Project,
        tree: &dyn Tree,
        unit: &UnitSpec,
        resource: &Value,
    ) -> [Result<Value>; 2] {
        let names = Names {
            resource: Some(resource),
            ..Names::new(tree, &project.locals).of_unit(unit)
        };
        [&self.condition, &self.message].map(|attribute| names.value(attribute))
    }
}

pub fn severities(
    names: Names,
    block: Option<&Block>,
) -> Result<BTreeMap<String, (String, Place)>> {
    let Some(given) = block.and_then(|block| attribute(block, "severity")) else {
        return Ok(BTreeMap::new());
    };
    Ok(names
        .text_map(given)?
        .into_iter()
        .map(|(rule, severity)| (rule, (severity, given.place())))
        .collect())
}

impl CacheSettings {
    pub fn read(names: Names, block: &Block) -> Result<CacheSettings> {
        let size = |size: &Attribute| {
            let parsed = names
                .text(size)?
                .parse()
                .context(|| "`max_size_mb` must be a whole number");
            parsed.map_err(|error| error.at(size.expr.place()))
        };
        Ok(CacheSettings {
            url: attribute(block, "url")
                .map(|url| names.optional_text(url))
                .transpose()?
                .flatten(),
            max_size_mb: attribute(block, "max_size_mb").map(size).transpose()?,
        })
    }
}
