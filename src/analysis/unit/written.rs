//! Units that share their code may write one path with different contents. Each one's last copy is
//! kept, so that it and the readers in its env do not see another's.

use crate::base::ProjectPath;
use crate::files::{Digest, Probe, Tracker, Tree};
use crate::project::UnitSpec;

pub struct Copies<'a> {
    tree: &'a Tracker<'a>,
    unit: &'a UnitSpec,
    /// Whether any copy can concern the unit.
    matter: bool,
}

impl<'a> Copies<'a> {
    /// In the work directory.
    pub const NAME: &'static str = "written";

    pub fn of(tree: &'a Tracker<'a>, unit: &'a UnitSpec) -> Copies<'a> {
        let matter = Copies::are_kept_of(unit) && tree.list(&top()).is_ok_and(|it| !it.is_empty());
        Copies { tree, unit, matter }
    }

    pub fn are_kept_of(unit: &UnitSpec) -> bool {
        unit.env.is_some() || unit.each.is_some() || !unit.alone
    }

    /// Where a unit's copy of a file lies.
    pub fn place(unit: &UnitSpec, path: &ProjectPath) -> ProjectPath {
        let id = Digest::of(unit.id.as_str().as_bytes()).short();
        dir_of(path).join(&format!("{}-{id}", env_tag(unit)))
    }

    /// The file that the unit reads for this path. That is the path itself, unless it holds what
    /// another unit has written over this one's copy, or over its env's.
    pub fn for_reader(&self, path: ProjectPath) -> ProjectPath {
        if !self.matter || self.tree.lists(&top(), dir_of(&path).name()) != Ok(true) {
            return path;
        }
        let dir = dir_of(&path);
        let names = self.tree.list(&dir).unwrap_or_default();
        let copies = Vec::from_iter(names.iter().map(|entry| dir.join(&entry.name)));
        let real = self.tree.probe(&path);
        let is_real = |copy: &&ProjectPath| real != Probe::Absent && self.tree.probe(copy) == real;
        if !copies.iter().any(|copy| is_real(&copy)) {
            return path;
        }
        let own = Copies::place(self.unit, &path);
        let tag = env_tag(self.unit);
        let mut near = Vec::from_iter(copies.iter().filter(|copy| copy.name().starts_with(&tag)));
        if near.contains(&&own) {
            near = vec![&own];
        }
        match near.first() {
            Some(&first) if !near.iter().any(is_real) => first.clone(),
            _ => path,
        }
    }
}

fn top() -> ProjectPath {
    ProjectPath::new(".tfgraph").join(Copies::NAME)
}

fn dir_of(path: &ProjectPath) -> ProjectPath {
    top().join(&Digest::of(path.as_str().as_bytes()).short())
}

fn env_tag(unit: &UnitSpec) -> String {
    Digest::of(unit.env_name().unwrap_or_default().as_bytes()).short()
}
