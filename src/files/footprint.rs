//! Where on the disk a view's answers came from, for whoever wants to hear when they change. It is a
//! function of what was asked and of the disk: working it out asks the view nothing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::picture::MOST_LINKS;
use super::{Files, Kind, Tree};
use crate::base::ProjectPath;

#[derive(Default)]
pub struct Footprint {
    /// Each directory on the way to a path. It exists, and is reached through no symlink.
    pub directories: HashSet<ProjectPath>,
    /// Each name on the way to what lies outside the project or behind a symlink.
    pub aliases: HashSet<PathBuf>,
    /// Those of them that were listed.
    pub listed_aliases: HashSet<PathBuf>,
}

struct Tracer {
    disk: Files,
    footprint: Footprint,
}

impl Files {
    pub fn footprint(&self) -> Footprint {
        let mut tracer = Tracer {
            disk: self.fresh(),
            footprint: Footprint::default(),
        };
        tracer.footprint.directories.insert(ProjectPath::root());
        for (path, is_link, is_listed) in self.view.asked() {
            // Most files lie in a directory that another has led through.
            let is_known = !is_link
                && !is_listed
                && !path.is_outside()
                && tracer.footprint.directories.contains(&path.parent());
            if !is_known {
                tracer.trace(&path, is_listed);
            }
        }
        tracer.footprint
    }
}

impl Tracer {
    fn trace(&mut self, path: &ProjectPath, is_listed: bool) {
        let root = self.disk.root().to_owned();
        let mut way = Vec::new();
        let mut links = 0;
        let end = match path.is_outside() {
            true => self.walk("/".into(), &path.absolute(&root), &mut way, &mut links),
            false => self.walk(root.clone(), Path::new(path.as_str()), &mut way, &mut links),
        };
        let listed = end.filter(|dir| is_listed && self.disk.kind(&self.name(dir)) == Kind::Dir);
        let passed = way
            .iter()
            .filter_map(|step| step.parent())
            .chain(listed.as_deref());
        let passed = Vec::from_iter(passed.map(|dir| self.name(dir)));
        self.footprint.directories.extend(passed);
        if links > 0 || path.is_outside() {
            self.footprint.aliases.extend(way);
            self.footprint.listed_aliases.extend(listed);
        }
    }

    /// Follows `path` from `dir`, and adds each name that it looks up to `way`. `None` where the way
    /// breaks off.
    fn walk(
        &self,
        mut dir: PathBuf,
        path: &Path,
        way: &mut Vec<PathBuf>,
        links: &mut u32,
    ) -> Option<PathBuf> {
        for name in path {
            if self.disk.kind(&self.name(&dir)) != Kind::Dir {
                return None;
            }
            if name == ".." {
                dir.pop();
            } else if name == "/" {
                dir = name.into();
            } else if name != "." {
                let next = dir.join(name);
                way.push(next.clone());
                dir = match self.disk.view.link(&self.name(&next)) {
                    Some(_) if *links == MOST_LINKS => return None,
                    Some(target) => {
                        *links += 1;
                        self.walk(dir, Path::new(&target), way, links)?
                    }
                    None => next,
                };
            }
        }
        Some(dir)
    }

    fn name(&self, path: &Path) -> ProjectPath {
        ProjectPath::from_absolute(self.disk.root(), path)
    }
}
