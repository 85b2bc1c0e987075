//! The files that tasks and declared templates write. Whatever reads one depends on its maker, also
//! before it exists.

use std::collections::BTreeMap;

use crate::base::ProjectPath;
use crate::files::matcher;
use crate::graph::NodeId;
use crate::project::{CommandFiles, CommandInputs, Project};

pub struct Generated(BTreeMap<ProjectPath, NodeId>);

impl Generated {
    /// Nodes are numbered units first, then tasks, then templates.
    pub fn of(project: &Project) -> Generated {
        let tasks = project.tasks.iter().map(|task| task.outputs.as_slice());
        let templates = project
            .templates
            .iter()
            .map(|template| std::slice::from_ref(&template.output));
        let makers = tasks
            .chain(templates)
            .zip((project.units.len()..).map(NodeId::new));
        Generated(
            makers
                .flat_map(|(outputs, node)| outputs.iter().map(move |path| (path.clone(), node)))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn maker(&self, path: &ProjectPath) -> Option<NodeId> {
        self.0.get(path).copied()
    }

    pub fn under<'a>(&'a self, dir: &'a ProjectPath) -> impl Iterator<Item = &'a ProjectPath> {
        let (start, prefix) = if dir.is_root() {
            (self.0.keys().next(), "")
        } else {
            (Some(dir), dir.as_str())
        };
        let later = start
            .into_iter()
            .flat_map(|start| self.0.range::<ProjectPath, _>(start..))
            .map(|(path, _)| path);
        later
            .take_while(move |path| path.as_str().starts_with(prefix))
            .filter(move |path| path.under(dir).is_some())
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
        let mut read = Vec::from_iter(
            sources
                .chain(&inputs.files)
                .flat_map(|path| self.under(path).cloned()),
        );
        read.extend(inputs.files.iter().flat_map(|glob| self.matching(glob)));
        let exclusion = inputs.exclusion();
        read.retain(|path| {
            !own.contains(path) && !exclusion.as_ref().is_ok_and(|excludes| excludes(path))
        });
        read
    }

    pub fn matching(&self, glob: &ProjectPath) -> Vec<ProjectPath> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let Ok(matcher) = matcher([glob]) else {
            return Vec::new();
        };
        self.0
            .keys()
            .filter(|path| matcher.is_match(path.as_str()))
            .cloned()
            .collect()
    }
}
