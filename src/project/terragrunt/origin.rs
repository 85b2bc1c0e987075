//! Where a unit is, and where its files really lie. These differ for a unit of a stack file, whose
//! directory Terragrunt would make as a copy of another.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::base::ProjectPath;
use crate::files::{Digest, Kind, Listing, Tree};
use crate::lang::{Body, Value};
use crate::project::landmarks::{STACK_FILE, UNIT_FILES};
use crate::project::spec::Declaration;

#[derive(Clone)]
pub struct Origin {
    pub dir: ProjectPath,
    /// Each directory that is a copy, with what it is a copy of. The innermost comes last.
    pub copies: Vec<(ProjectPath, ProjectPath)>,
    /// What its stack file gives it.
    pub values: Option<Value>,
    pub autoinclude: Option<Arc<Autoinclude>>,
    pub stacks: Arc<Stacks>,
}

/// A block that a stack file lays over one of its components.
pub struct Autoinclude {
    pub stack_file: ProjectPath,
    /// That file's own.
    pub values: Option<Value>,
    pub body: Body,
}

/// The units of each stack, by its directory.
#[derive(Default)]
pub struct Stacks {
    pub members: BTreeMap<ProjectPath, Vec<Member>>,
    pub digest: Option<Digest>,
}

/// A unit's directory, after the labels that lead to it.
pub type Member = (Vec<String>, ProjectPath);

impl Origin {
    pub fn of_dir(dir: ProjectPath) -> Origin {
        Origin {
            dir,
            copies: Vec::new(),
            values: None,
            autoinclude: None,
            stacks: Arc::default(),
        }
    }

    /// A copy is declared by the stack file that made the outermost one.
    pub fn declaration(&self, tree: &dyn Tree) -> Declaration {
        let outermost = self.copies.first().map(|(dir, _)| dir);
        let above = outermost
            .into_iter()
            .flat_map(|dir| std::path::Path::new(dir.as_str()).ancestors().skip(1));
        let mut files = above.map(|dir| ProjectPath::new(&dir.to_string_lossy()).join(STACK_FILE));
        match files.find(|file| tree.kind(file) == Kind::File) {
            Some(file) => Declaration::List(file),
            None => Declaration::Files(UNIT_FILES.map(|name| self.dir.join(name)).into()),
        }
    }

    /// The same files in another directory.
    pub fn moved_to(&self, dir: ProjectPath) -> Origin {
        let mut moved = self.clone();
        moved.copies.push((dir.clone(), self.real(&self.dir)));
        Origin { dir, ..moved }
    }

    pub fn real(&self, path: &ProjectPath) -> ProjectPath {
        let mut copies = self.copies.iter().rev();
        let found = copies.find_map(|(copy, real)| Some(real.join(path.under(copy)?)));
        found.unwrap_or_else(|| path.clone())
    }
}

/// The project as it would be with those copies made.
pub struct WithCopies<'a> {
    pub tree: &'a dyn Tree,
    pub origin: &'a Origin,
}

impl Tree for WithCopies<'_> {
    fn root(&self) -> &Path {
        self.tree.root()
    }

    fn kind(&self, path: &ProjectPath) -> Kind {
        self.tree.kind(&self.origin.real(path))
    }

    fn read(&self, path: &ProjectPath) -> io::Result<Arc<[u8]>> {
        self.tree.read(&self.origin.real(path))
    }

    fn stream(&self, path: &ProjectPath, take: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        self.tree.stream(&self.origin.real(path), take)
    }

    fn list(&self, dir: &ProjectPath) -> Listing {
        self.tree.list(&self.origin.real(dir))
    }

    fn resolve(&self, path: &ProjectPath) -> ProjectPath {
        if self.origin.real(path) == *path {
            self.tree.resolve(path)
        } else {
            path.clone()
        }
    }

    fn getenv(&self, name: &str) -> Option<String> {
        self.tree.getenv(name)
    }
}

pub const VALUES_FILE: &str = "terragrunt.values.hcl";
