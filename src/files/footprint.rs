//! Where on the disk a view's answers came from, for whoever wants to hear when they change.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{Files, Kind, Tree};
use crate::base::ProjectPath;

#[derive(Default)]
pub struct Footprint {
    /// Each exists, and is reached through no symlink.
    pub directories: HashSet<ProjectPath>,
    /// The real places of what was asked about outside the project or through a symlink, and all
    /// above them.
    pub aliases: HashSet<PathBuf>,
    /// Those of them that were listed.
    pub listed_aliases: HashSet<PathBuf>,
}

impl Files {
    pub fn footprint(&self) -> Footprint {
        let mut footprint = Footprint::default();
        let mut parents: HashMap<&str, bool> = HashMap::new();
        let asked = self.view.asked();
        for (path, is_link, listed) in &asked {
            let parent = path
                .as_str()
                .rsplit_once('/')
                .map_or(".", |(parent, _)| parent);
            let is_plain = !is_link
                && !path.is_outside()
                && *parents
                    .entry(parent)
                    .or_insert_with(|| self.resolve(&path.parent()).as_str() == parent);
            let real = if is_plain {
                path.clone()
            } else {
                self.resolve(path)
            };
            if !is_plain {
                let place = real.absolute(self.root());
                footprint
                    .aliases
                    .extend(place.ancestors().map(Path::to_owned));
                footprint.listed_aliases.extend(listed.then_some(place));
                footprint
                    .directories
                    .insert(self.nearest_directory(real.parent()));
            }
            if *listed {
                footprint.directories.insert(self.nearest_directory(real));
            }
        }
        let parents = parents
            .into_keys()
            .map(|parent| self.nearest_directory(self.resolve(&ProjectPath::new(parent))));
        footprint.directories.extend(parents);
        footprint
    }

    fn nearest_directory(&self, mut path: ProjectPath) -> ProjectPath {
        while self.kind(&path) != Kind::Dir && path.absolute(self.root()).parent().is_some() {
            path = path.parent();
        }
        path
    }
}
