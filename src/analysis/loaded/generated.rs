//! The files that tasks and declared templates write. Whatever reads one depends on its maker, also
//! before it exists. A glob of outputs stands for all its files.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::ProjectPath;
use crate::files::{Tree, fixed_part, is_glob, may_overlap};
use crate::graph::NodeId;
use crate::project::{CommandFiles, CommandInputs, Project};

#[derive(Default)]
pub struct Generated {
    /// Files and globs.
    makers: BTreeMap<ProjectPath, NodeId>,
    /// The globs by the directories that they spell out, each with its task's matcher.
    globs: BTreeMap<ProjectPath, Vec<(ProjectPath, globset::GlobSet)>>,
    tasks: BTreeSet<NodeId>,
}

impl Generated {
    /// Nodes are numbered units first, then tasks, then templates.
    pub fn of(project: &Project) -> Generated {
        let mut generated = Generated::default();
        let mut nodes = (project.units.len()..).map(NodeId::new);
        for (task, node) in project.tasks.iter().zip(&mut nodes) {
            generated.tasks.insert(node);
            for output in &task.outputs {
                generated.makers.insert(output.clone(), node);
                if is_glob(output.as_str()) {
                    let near = generated.globs.entry(fixed_part(output)).or_default();
                    near.push((output.clone(), task.output_globs.clone()));
                }
            }
        }
        let templates = project.templates.iter().map(|it| it.output.clone());
        generated.makers.extend(templates.zip(nodes));
        generated
    }

    pub fn is_empty(&self) -> bool {
        self.makers.is_empty()
    }

    /// The globs that start in a directory above the path.
    fn globs_above(&self, path: &ProjectPath) -> Vec<&(ProjectPath, globset::GlobSet)> {
        let mut found = Vec::new();
        let mut dir = path.clone();
        while !self.globs.is_empty() && !dir.is_root() && !dir.is_outside() {
            dir = dir.parent();
            found.extend(self.globs.get(&dir).into_iter().flatten());
        }
        found
    }

    pub fn maker(&self, path: &ProjectPath) -> Option<NodeId> {
        let by_glob = || {
            self.globs_above(path)
                .into_iter()
                .find(|(_, globs)| globs.is_match(path.as_str()))
        };
        self.makers
            .get(path)
            .or_else(|| self.makers.get(&by_glob()?.0))
            .copied()
    }

    pub fn is_of_a_task(&self, path: &ProjectPath) -> bool {
        self.maker(path)
            .is_some_and(|maker| self.tasks.contains(&maker))
    }

    /// The outputs to which symlinks lead: those among `paths`, and those in the `listed` directories.
    pub fn behind_links<'p>(
        &self,
        tree: &dyn Tree,
        paths: impl Iterator<Item = &'p ProjectPath>,
        listed: impl Iterator<Item = &'p ProjectPath>,
    ) -> Vec<ProjectPath> {
        if self.is_empty() {
            return Vec::new();
        }
        let mut candidates = Vec::from_iter(paths.cloned());
        for dir in listed {
            let entries = tree.list(dir).unwrap_or_default();
            candidates.extend(
                entries
                    .iter()
                    .filter(|it| it.symlink)
                    .map(|it| dir.join(&it.name)),
            );
        }
        let mut found = Vec::new();
        for path in candidates {
            let real = tree.resolve(&path);
            if real != path {
                found.extend(self.under(&real).cloned());
            }
        }
        found
    }

    /// All the tasks whose globs match the file.
    pub fn claimants(&self, path: &ProjectPath) -> impl Iterator<Item = NodeId> {
        let globs = self.globs_above(path).into_iter();
        globs
            .filter(|(_, globs)| globs.is_match(path.as_str()))
            .map(|(glob, _)| self.makers[glob])
    }

    /// The outputs that may be this path, or lie under it.
    pub fn under<'a>(&'a self, dir: &'a ProjectPath) -> impl Iterator<Item = &'a ProjectPath> {
        let (start, prefix) = match dir.is_root() {
            true => (self.makers.keys().next(), ""),
            false => (Some(dir), dir.as_str()),
        };
        let later = start
            .into_iter()
            .flat_map(|start| self.makers.range::<ProjectPath, _>(start..));
        let inside = later
            .map(|(path, _)| path)
            .take_while(move |path| path.as_str().starts_with(prefix))
            .filter(move |path| path.under(dir).is_some());
        let reaches = move |(glob, globs): &&(ProjectPath, globset::GlobSet)| {
            globs.is_match(dir.as_str()) || may_overlap(glob, &dir.join("**"))
        };
        inside.chain(
            self.globs_above(dir)
                .into_iter()
                .filter(reaches)
                .map(|(glob, _)| glob),
        )
    }

    /// The outputs that may match.
    pub fn matching(&self, glob: &ProjectPath) -> Vec<ProjectPath> {
        let top = fixed_part(glob);
        self.under(&top)
            .filter(|output| may_overlap(glob, output))
            .cloned()
            .collect()
    }

    /// Whether an output that is yet to come may match the glob, or lie under it.
    pub fn may_fill(&self, glob: &ProjectPath) -> bool {
        self.under(glob).next().is_some() || !self.matching(glob).is_empty()
    }

    /// The outputs that a command reads, or would if they existed. `own` are those that it writes: a
    /// directory that holds one of them is named as a destination.
    pub fn read_by(
        &self,
        inputs: &CommandInputs,
        found: &CommandFiles,
        own: &[ProjectPath],
    ) -> Vec<ProjectPath> {
        let sources = found
            .named
            .iter()
            .filter(|path| !own.iter().any(|it| it.under(path).is_some()));
        let dirs = sources.chain(inputs.files.iter().filter(|it| !is_glob(it.as_str())));
        let mut read = Vec::from_iter(dirs.flat_map(|path| self.under(path).cloned()));
        read.extend(inputs.files.iter().flat_map(|glob| self.matching(glob)));
        let exclusion = inputs.exclusion();
        read.retain(|path| {
            !own.contains(path) && !exclusion.as_ref().is_ok_and(|excludes| excludes(path))
        });
        read
    }
}
