//! Evaluates the Buildfile and joins it with discovery.

use std::collections::HashMap;

use super::buildfile::{
    Buildfiles, Defaults, Names, UnitMaker, attribute, envs, read_moves, severities,
};
use super::discovery::{Hints, discover, test_env_notices};
use super::loader::Loader;
use super::spec::{
    CacheSettings, HookBlock, Locals, Project, Renderer, Rule, Task, Template, UnitSpec,
};
use super::terragrunt::{Adoption, FrontEnd};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Tracker, matcher};
use crate::graph::NodeId;
use crate::lang::Block;

impl Loader<'_> {
    pub fn load(&self) -> Result<Project> {
        let tree = &Tracker::new(self.files, self.hash);
        let buildfiles = Buildfiles::read(tree, self.parser)?;
        let locals = Locals::read(tree, &buildfiles)?;
        let names = Names::new(tree, &locals);
        let project_block = buildfiles.single("project")?;
        let envs = envs(names, &buildfiles)?;
        let renderers = each(&buildfiles, "renderer", |block| {
            Renderer::read(names, block)
        })?;

        let defaults = Defaults::read(names, &buildfiles)?;
        let maker = UnitMaker {
            names,
            defaults: &defaults,
            envs: &envs,
        };
        let mut declared = maker.declared(&buildfiles.distinct("stack")?)?;
        let globs = |name| {
            let given = project_block.and_then(|block| attribute(block, name));
            given
                .map(|given| matcher(&names.paths(given)?).map_err(|error| error.at(given.place())))
                .transpose()
        };
        let hints = Hints {
            renderers: &renderers,
            declared: declared.iter().flat_map(UnitSpec::dirs).cloned().collect(),
            stacks: globs("stacks")?,
            exclude: globs("exclude")?.unwrap_or_default(),
        };
        let mut found = discover(self, &hints);
        let exclude = hints.exclude;
        let front = FrontEnd {
            tree,
            parser: self.parser,
            hash: self.hash,
            host: self.host,
        };
        let setting = project_block.and_then(|block| attribute(block, "terragrunt"));
        let adoption = Adoption {
            setting: setting.map(|it| names.flag(it)).transpose()?,
            has_declared_stacks: !declared.is_empty(),
            exclude: &exclude,
        };
        let (terragrunt_units, terragrunt_notice) = adoption.units(&front, &maker, &mut found);
        declared.extend(terragrunt_units);
        let mut units = maker.with_discovered(declared, &mut found)?;
        for (dir, error) in &found.without_rules {
            // Git may ignore these, and then they are no stacks.
            for unit in units
                .iter_mut()
                .filter(|unit| unit.home.under(dir).is_some())
            {
                unit.fault.get_or_insert_with(|| error.clone());
            }
        }
        defaults.check_selectors(&units)?;
        if buildfiles.is_empty() {
            units
                .iter_mut()
                .for_each(|unit| unit.settings.layers.clear());
        }

        let rename = |unit: &UnitSpec, name: String, home: ProjectPath, env| {
            if let Some(former) = front.renamed(&maker, unit, home.clone()) {
                return former;
            }
            let block = buildfiles
                .blocks("stack")
                .find(|block| Some(block.place()) == unit.place);
            maker.renamed(block, unit, name, home, env)
        };
        let moves = read_moves(names, buildfiles.blocks("moved"), &units, &rename)?;
        let tasks = each(&buildfiles, "task", |block| Task::read(names, block, &envs))?;
        let templates = each(&buildfiles, "template", |block| {
            Template::read(names, block, &envs)
        })?;
        let hooks = each(&buildfiles, "hook", |block| HookBlock::read(names, block))?;
        hooks
            .iter()
            .try_for_each(|hook| hook.check_selectors(&units))?;
        let rules = each(&buildfiles, "rule", |block| Rule::read(names, block))?;
        let severities = severities(names, buildfiles.single("check")?)?;
        let cache = buildfiles
            .single("cache")?
            .map(|block| CacheSettings::read(names, block))
            .transpose()?;

        let mut by_stack: HashMap<String, Vec<NodeId>> = HashMap::new();
        for (index, unit) in units.iter().enumerate() {
            by_stack
                .entry(unit.stack.clone())
                .or_default()
                .push(NodeId::new(index));
        }
        let trace = tree.trace();
        let mut project = Project {
            layout: Digest::of(&[]),
            digest: Digest::of_value(&(
                &trace,
                units
                    .iter()
                    .map(|unit| (&unit.id, &unit.source, &unit.home))
                    .collect::<Vec<_>>(),
            )),
            trace,
            units,
            tasks: tasks.into_iter().flatten().collect(),
            templates: templates.into_iter().flatten().collect(),
            renderers,
            hooks,
            moves,
            rules,
            severities,
            cache: cache.unwrap_or_default(),
            envs,
            notices: terragrunt_notice
                .into_iter()
                .chain(test_env_notices(&found.candidates))
                .chain(found.unreadable_notices())
                .collect(),
            unreadable: found.unreadable.into_iter().map(|(dir, _)| dir).collect(),
            candidates: found.candidates,
            by_stack,
            locals,
            buildfiles: buildfiles.paths(),
            exclude,
        };
        project.layout = project.digest_layout();
        check_outputs(&project)?;
        Ok(project)
    }
}

fn each<'a, T>(
    buildfiles: &'a Buildfiles,
    kind: &'a str,
    read: impl FnMut(&'a Block) -> Result<T>,
) -> Result<Vec<T>> {
    buildfiles.distinct(kind)?.into_iter().map(read).collect()
}

fn check_outputs(project: &Project) -> Result<()> {
    let of_tasks = project.tasks.iter().flat_map(|task| {
        task.outputs
            .iter()
            .map(move |out| (out, &task.id, &task.place))
    });
    let of_templates = project
        .templates
        .iter()
        .map(|template| (&template.output, &template.id, &template.place));
    let mut writers = HashMap::new();
    for (output, id, place) in of_tasks.chain(of_templates) {
        if let Some(first) = writers.insert(output, id) {
            return Err(Diagnostic::new(format!("`{first}` and `{id}` both write `{output}`"))
                .at(place.clone())
                .hint("give each its own output; one that is built for each env needs `${env.name}` in the path"));
        }
    }
    Ok(())
}
