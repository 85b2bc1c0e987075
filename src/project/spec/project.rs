//! All of a project's specs, and how one unit names another.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::actions::{CacheSettings, HookBlock, Renderer, Rule, Task, Template, rendering};
use super::candidate::Candidate;
use super::env::Env;
use super::locals::Locals;
use super::moves::{Move, MoveSource};
use super::protection::may_match_blocks;
use super::selector::Selector;
use super::stage::StageBlock;
use super::unit::UnitSpec;
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::{Digest, Trace};
use crate::graph::NodeId;

/// The one stage of a project that has neither envs nor `stage` blocks.
const ONLY_STAGE: &str = "all";

pub struct Project {
    /// Sorted by id.
    pub units: Vec<UnitSpec>,
    pub tasks: Vec<Task>,
    pub templates: Vec<Template>,
    pub renderers: Vec<Renderer>,
    pub hooks: Vec<HookBlock>,
    pub stages: Vec<StageBlock>,
    /// In the order in which they are carried out.
    pub moves: Vec<Move>,
    pub rules: Vec<Rule>,
    /// A rule's name, with the severity that the Buildfile gives it and where.
    pub severities: BTreeMap<String, (String, Place)>,
    pub cache: CacheSettings,
    pub locals: Locals,
    pub envs: Vec<Arc<Env>>,
    /// Every directory of configuration, sorted by path.
    pub candidates: Vec<Candidate>,
    /// The directories that discovery could not look into. Each may hold any stack, so also a reader
    /// of any other.
    pub unreadable: Vec<ProjectPath>,
    pub buildfiles: Vec<ProjectPath>,
    pub read_by_locals: Trace,
    /// Otherwise it failed to load, and has only some of its tasks and templates.
    pub is_whole: bool,
    /// The directories that are left out.
    pub exclude: globset::GlobSet,
    pub notices: Vec<Diagnostic>,
    /// The Buildfiles, and all that their expressions read.
    pub trace: Trace,
    /// Changes whenever anything above may have.
    pub digest: Digest,
    /// Changes whenever a node comes or goes, or writes other files, or a renderer's suffix changes.
    pub layout: Digest,
    pub by_stack: HashMap<String, Vec<NodeId>>,
}

impl Project {
    /// In the order in which they are applied.
    pub fn stage_names(&self) -> Vec<&str> {
        match (&self.stages[..], &self.envs[..]) {
            ([], []) => vec![ONLY_STAGE],
            ([], envs) => envs.iter().map(|env| env.name.as_str()).collect(),
            (stages, _) => stages.iter().map(|stage| stage.name.as_str()).collect(),
        }
    }

    /// A pipeline needs exactly one. The unit may be one of another commit.
    pub fn stages_of(&self, unit: &UnitSpec) -> Vec<&str> {
        if !self.stages.is_empty() {
            let covering = self.stages.iter().filter(|stage| stage.covers(unit));
            return covering.map(|stage| stage.name.as_str()).collect();
        }
        if self.envs.is_empty() {
            return vec![ONLY_STAGE];
        }
        let names = self.envs.iter().map(|env| env.name.as_str());
        names
            .filter(|&name| unit.env_name() == Some(name))
            .collect()
    }

    /// Whether a `moved` block gives the whole state of the unit with this id to another.
    pub fn is_renamed(&self, id: &str) -> bool {
        let mut renames = self.moves.iter().filter(|it| it.resources.is_none());
        renames.any(|it| {
            it.source(&self.units).id.as_str() == id && self.units[it.to].id.as_str() != id
        })
    }

    /// A unit's `protect_resources`, and those of other units that name what it has from them.
    pub fn protection_of(&self, unit: NodeId) -> Vec<String> {
        let mut patterns = self.units[unit].settings.protect_resources.clone();
        for block in self.moves.iter().filter(|it| it.to == unit) {
            if let (MoveSource::Unit(giver), Some(resources)) = (&block.from, &block.resources) {
                let moved = Vec::from_iter(resources.keys().cloned());
                let given = self.units[*giver].settings.protect_resources.iter();
                patterns.extend(given.filter(|it| may_match_blocks(it, &moved)).cloned());
            }
        }
        patterns
    }

    /// The units, and the former ones of `moved` blocks.
    pub fn specs_mut(&mut self) -> impl Iterator<Item = &mut UnitSpec> {
        let former = self.moves.iter_mut().filter_map(|it| match &mut it.from {
            MoveSource::Former(spec) => Some(&mut **spec),
            MoveSource::Unit(_) => None,
        });
        self.units.iter_mut().chain(former)
    }

    /// In the order of [`Project::specs_mut`].
    pub fn specs(&self) -> impl Iterator<Item = &UnitSpec> {
        let former = self.moves.iter().filter_map(|it| match &it.from {
            MoveSource::Former(spec) => Some(&**spec),
            MoveSource::Unit(_) => None,
        });
        self.units.iter().chain(former)
    }

    pub fn position(&self, id: &str) -> Option<NodeId> {
        self.units
            .binary_search_by(|unit| unit.id.as_str().cmp(id))
            .ok()
            .map(NodeId::new)
    }

    pub fn digest_layout(&self) -> Digest {
        let units: Vec<_> = self
            .units
            .iter()
            .map(|it| (&it.id, &it.stack, &it.home))
            .collect();
        let tasks: Vec<_> = self.tasks.iter().map(|task| &task.outputs).collect();
        let templates: Vec<_> = self.templates.iter().map(|it| &it.output).collect();
        let suffixes: Vec<_> = self.renderers.iter().map(|it| &it.suffix).collect();
        Digest::of_value(&(units, tasks, templates, suffixes))
    }

    /// The units of the stack with this name, or else of the stacks in this directory.
    fn of_stack(&self, name: &str) -> Vec<NodeId> {
        self.by_stack.get(name).cloned().unwrap_or_else(|| {
            let dir = ProjectPath::new(name);
            NodeId::all(self.units.len())
                .filter(|&index| self.units[index].home == dir)
                .collect()
        })
    }

    /// The unit that `name` means to a reader in `env`: a unit's id, or a stack in the same env or
    /// in none.
    pub fn resolve(&self, name: &str, env: Option<&Env>) -> Result<NodeId> {
        if let Some(index) = self.position(name) {
            return Ok(index);
        }
        let all = self.of_stack(name);
        let near: Vec<NodeId> = all
            .iter()
            .copied()
            .filter(|&index| self.units[index].serves(env))
            .collect();
        match (near.as_slice(), all.first()) {
            ([only], _) => Ok(*only),
            (_, None) => Err(self.no_such_stack(name)),
            (_, Some(&first)) => Err(Diagnostic::new(match env {
                Some(env) if near.is_empty() => format!("stack `{name}` has no env `{}`", env.name),
                _ => format!("`{name}` names several units"),
            })
            .hint(format!(
                "name one unit in full, such as `{}`",
                self.units[first].id
            ))),
        }
    }

    /// The units that an entry of `after` puts before `unit`.
    pub fn before(&self, unit: &UnitSpec, entry: &(String, Place)) -> Result<Vec<NodeId>> {
        let (name, _) = entry;
        let named = self.named_in_after(name)?;
        // An entry with an env in it means that env.
        let is_meant = |reader: &UnitSpec, node: NodeId| {
            name.contains('@')
                || reader.env.is_none()
                || self.units[node].serves(reader.env.as_deref())
        };
        let mut found: Vec<NodeId> = named
            .iter()
            .copied()
            .filter(|&node| is_meant(unit, node))
            .collect();

        let mut sharing = self
            .units
            .iter()
            .filter(|it| it.settings.after.contains(entry));
        if found.is_empty() && !sharing.any(|other| named.iter().any(|&node| is_meant(other, node)))
        {
            let message = format!("`{name}` names no unit in the env of `{}`", unit.id);
            return Err(Diagnostic::new(message).hint(format!(
                "name one of another env in full, such as `{}`",
                self.units[named[0]].id
            )));
        }
        found.retain(|&index| self.units[index].id != unit.id);
        Ok(found)
    }

    /// In any env. Never empty.
    fn named_in_after(&self, name: &str) -> Result<Vec<NodeId>> {
        let mut all = self
            .position(name)
            .map_or_else(|| self.of_stack(name), |unit| vec![unit]);
        if all.is_empty() {
            let selector = Selector::new(name, &ProjectPath::root())?;
            all.extend(
                NodeId::all(self.units.len()).filter(|&index| selector.matches(&self.units[index])),
            );
        }
        if all.is_empty() {
            return Err(self.no_such_stack(name));
        }
        Ok(all)
    }

    fn no_such_stack(&self, name: &str) -> Diagnostic {
        Diagnostic::new(format!("there is no stack `{name}`"))
            .hint("`tfgraph list` shows the units")
            .suggest(
                name,
                self.units
                    .iter()
                    .flat_map(|unit| [unit.stack.as_str(), unit.id.as_str()]),
            )
    }

    /// The name that a file renders to, and its external renderer unless it is a `.j2` file.
    pub fn rendering<'a>(&self, name: &'a str) -> Option<(&'a str, Option<&Renderer>)> {
        rendering(&self.renderers, name)
    }
}
