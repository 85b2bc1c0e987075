//! The files that tasks and declared templates write. Whatever reads one depends on its maker, also
//! before it exists.

use std::collections::BTreeMap;

use crate::base::ProjectPath;
use crate::files::matcher;
use crate::graph::NodeId;
use crate::project::Project;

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
