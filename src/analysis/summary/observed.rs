//! Which files a unit's code looks at as data. A mirror must not add or rewrite one of those.

use std::collections::BTreeSet;

use crate::base::ProjectPath;
use crate::files::matcher;

#[derive(Default)]
pub struct Observed {
    /// Directories with a pattern below each.
    listings: Vec<(ProjectPath, String)>,
    /// Directories that are taken whole.
    trees: BTreeSet<ProjectPath>,
    files: BTreeSet<ProjectPath>,
    /// The files that a managed resource may read when it is refreshed.
    pub of_resources: BTreeSet<ProjectPath>,
}

impl Observed {
    pub fn add_listing(&mut self, dir: &ProjectPath, pattern: &str) {
        self.listings.push((dir.clone(), pattern.to_owned()));
    }

    pub fn add_tree(&mut self, dir: &ProjectPath) {
        self.trees.insert(dir.clone());
    }

    pub fn add_file(&mut self, path: &ProjectPath) {
        self.files.insert(path.clone());
    }

    /// Whether a `fileset`, an archive or a named directory would see a file at this path.
    pub fn lists(&self, path: &ProjectPath) -> bool {
        let matches = |(dir, pattern): &(ProjectPath, String)| {
            let glob = ProjectPath::new(&globset::escape(dir.as_str())).join(pattern);
            matcher([&glob])
                .ok()
                .is_none_or(|glob| glob.is_match(path.as_str()))
        };
        self.is_in_tree(path) || self.listings.iter().any(matches)
    }

    /// Whether the code reads this file's bytes.
    pub fn reads(&self, path: &ProjectPath) -> bool {
        self.files.contains(path) || self.is_in_tree(path)
    }

    fn is_in_tree(&self, path: &ProjectPath) -> bool {
        self.trees.iter().any(|dir| path.under(dir).is_some())
    }
}
