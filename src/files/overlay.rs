//! Changes laid over the disk, to see a project as it was. Paths given here have their links
//! resolved already.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::Kind;
use super::view::{View, lineage};
use crate::base::ProjectPath;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Overlay {
    Absent,
    File { bytes: Vec<u8>, executable: bool },
    Symlink(String),
}

#[derive(Default)]
pub(super) struct Layer {
    changes: HashMap<String, Overlay>,
    /// For each directory above a change, the names in it that lead to one.
    children: HashMap<String, BTreeSet<String>>,
    /// The directories above something that the layer adds.
    implied: HashSet<String>,
}

impl Layer {
    pub fn new(changes: BTreeMap<ProjectPath, Overlay>) -> Layer {
        let mut layer = Layer::default();
        for (path, change) in changes {
            for (child, dir) in lineage(&path).zip(lineage(&path).skip(1)) {
                layer
                    .children
                    .entry(dir.into())
                    .or_default()
                    .insert(ProjectPath::new(child).name().into());
                if change != Overlay::Absent {
                    layer.implied.insert(dir.into());
                }
            }
            layer.changes.insert(path.to_string(), change);
        }
        layer
    }

    pub fn change(&self, path: &ProjectPath) -> Option<&Overlay> {
        self.changes.get(path.as_str())
    }

    /// Whether no change lies at, above or below the path.
    pub fn leaves(&self, path: &ProjectPath) -> bool {
        !self.hides_disk(path) && !self.children.contains_key(path.as_str())
    }

    fn hides_disk(&self, path: &ProjectPath) -> bool {
        lineage(path).any(|step| self.changes.contains_key(step))
    }

    pub fn link(&self, view: &View, path: &ProjectPath) -> Option<String> {
        match self.change(path) {
            Some(Overlay::Symlink(target)) => Some(target.clone()),
            _ if self.hides_disk(path) || self.implied.contains(path.as_str()) => None,
            _ => view.link(path),
        }
    }

    /// A link that is still there after resolving is part of a loop.
    pub fn kind(&self, view: &View, path: &ProjectPath) -> Kind {
        match self.change(path) {
            Some(Overlay::File { .. }) => Kind::File,
            _ if self.link(view, path).is_some() => Kind::Other,
            _ if self.implied.contains(path.as_str()) => Kind::Dir,
            _ if self.hides_disk(path) || self.is_emptied(view, path) => Kind::Absent,
            _ => view.stat(path).kind,
        }
    }

    fn is_emptied(&self, view: &View, dir: &ProjectPath) -> bool {
        let Some(touched) = self.children.get(dir.as_str()).filter(|_| !dir.is_root()) else {
            return false;
        };
        let is_gone =
            |name: &str| touched.contains(name) && self.kind(view, &dir.join(name)) == Kind::Absent;
        view.list(dir)
            .is_ok_and(|entries| entries.iter().all(|entry| is_gone(&entry.name)))
    }

    /// The names in `dir` that the layer has a say on, and whether the disk's other entries still
    /// count.
    pub fn touched(&self, dir: &ProjectPath) -> (impl Iterator<Item = &String>, bool) {
        (
            self.children.get(dir.as_str()).into_iter().flatten(),
            !self.hides_disk(dir),
        )
    }
}
