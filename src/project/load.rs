//! Evaluates the Buildfile and joins it with discovery.

use std::collections::HashMap;

use super::buildfile::{
    Buildfiles, Defaults, Names, UnitMaker, attribute, check_required_version, envs, read_moves,
    severities,
};
use super::discovery::{Hints, discover, test_env_notices};
use super::loader::Loader;
use super::spec::{
    CacheSettings, HookBlock, Locals, Project, Renderer, Rule, StageBlock, Task, Template, UnitSpec,
};
use super::terragrunt::{Adoption, FrontEnd};
use super::tested::tested_modules;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Tracker, fixed_part, is_glob, matcher, may_overlap};
use crate::graph::NodeId;
use crate::lang::Block;

impl Loader<'_> {
    pub fn load(&self) -> Result<Project> {
        let tree = &Tracker::new(self.files, self.hash);
        if !self.is_past {
            check_required_version(tree, self.parser)?;
        }
        match self.load_whole(tree) {
            Err(error) if self.falls_back_to_generators => {
                self.load_generators(tree).or(Err(error))
            }
            loaded => loaded,
        }
    }

    /// `tree` has recorded all that the failed load has read.
    fn load_generators(&self, tree: &Tracker) -> Result<Project> {
        let buildfiles = Buildfiles::read_as_far_as_possible(tree, self.parser);
        let locals = Locals::read_as_far_as_possible(tree, &buildfiles)?;
        let names = Names::new(tree, &locals);
        let envs = envs(names, &buildfiles).unwrap_or_default();
        let tasks = buildfiles
            .blocks("task")
            .flat_map(|block| Task::read(names, block, &envs));
        let templates = buildfiles
            .blocks("template")
            .flat_map(|block| Template::read(names, block, &envs));
        let renderers = buildfiles
            .blocks("renderer")
            .flat_map(|block| Renderer::read(names, block));
        let cache = buildfiles
            .blocks("cache")
            .flat_map(|block| CacheSettings::read(names, block))
            .next();
        let mut project = Project {
            tasks: tasks.flatten().collect(),
            templates: templates.flatten().collect(),
            renderers: renderers.collect(),
            cache: cache.unwrap_or_default(),
            is_whole: false,
            trace: tree.trace(),
            digest: Digest::of_value(&tree.trace()),
            layout: Digest::of(&[]),
            units: Vec::new(),
            hooks: Vec::new(),
            stages: Vec::new(),
            moves: Vec::new(),
            rules: Vec::new(),
            severities: Default::default(),
            candidates: Vec::new(),
            unreadable: Vec::new(),
            read_by_locals: Default::default(),
            buildfiles: buildfiles.paths(),
            exclude: Default::default(),
            notices: Vec::new(),
            by_stack: HashMap::new(),
            envs,
            locals,
        };
        project.layout = project.digest_layout();
        check_outputs(&project)?;
        Ok(project)
    }

    fn load_whole(&self, tree: &Tracker) -> Result<Project> {
        let buildfiles = Buildfiles::read(tree, self.parser)?;
        let of_locals = Tracker::new(self.files, self.hash);
        let locals = Locals::read(&of_locals, &buildfiles);
        tree.absorb(&of_locals.trace());
        let locals = locals?;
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
        let (terragrunt_units, terragrunt_notices) = adoption.units(&front, &maker, &mut found);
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

        if self.has_tested_modules {
            let mut modules = tested_modules(self.files, &found.candidates)?;
            modules.retain(|module| units.binary_search_by(|it| it.id.cmp(&module.id)).is_err());
            let engine = project_block.and_then(|block| attribute(block, "engine"));
            for module in &mut modules {
                // One that differs by env is none of a module's.
                let _ = engine.map(|engine| module.settings.set(&names, engine));
            }
            units.extend(modules);
            units.sort_by(|a, b| a.id.cmp(&b.id));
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
            is_whole: true,
            read_by_locals: of_locals.trace(),
            trace,
            units,
            tasks: tasks.into_iter().flatten().collect(),
            templates: templates.into_iter().flatten().collect(),
            renderers,
            hooks,
            stages: each(&buildfiles, "stage", |block| StageBlock::read(names, block))?,
            moves,
            rules,
            severities,
            cache: cache.unwrap_or_default(),
            envs,
            notices: terragrunt_notices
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
    let all = Vec::from_iter(of_tasks.chain(of_templates));
    let mut globs: HashMap<ProjectPath, Vec<(&ProjectPath, &String)>> = HashMap::new();
    for &(output, id, _) in all.iter().filter(|(output, ..)| is_glob(output.as_str())) {
        globs
            .entry(fixed_part(output))
            .or_default()
            .push((output, id));
    }
    let mut writers = HashMap::new();
    for (output, id, place) in all {
        let above = std::path::Path::new(output.as_str()).ancestors().skip(1);
        let mut near = above
            .filter_map(|dir| globs.get(&ProjectPath::new(&dir.to_string_lossy())))
            .flatten();
        let covers = |glob: &ProjectPath| {
            (!is_glob(output.as_str()) || glob.name() == "**") && may_overlap(glob, output)
        };
        let covering = near.find(|(glob, other)| *other != id && covers(glob));
        if let Some(first) = writers
            .insert(output, id)
            .or(covering.map(|(_, other)| *other))
        {
            return Err(Diagnostic::new(format!("`{first}` and `{id}` both write `{output}`"))
                .at(place.clone())
                .hint("give each its own output; one that is built for each env needs `${env.name}` in the path, and one with `for_each` `${each.key}`"));
        }
    }
    Ok(())
}
