//! Which paths git ignores. Only rules that travel with the repository count, so that all clones
//! agree.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;

use crate::base::{Context, ProjectPath, Result};
use crate::files::{Digest, Kind, Tree};

/// The rules in force inside one directory, outermost first.
#[derive(Clone, Default)]
pub struct Ignores(Vec<(ProjectPath, Arc<Gitignore>)>);

/// Repositories repeat one `.gitignore` in every stack, and compiling one is slow.
static COMPILED: Mutex<Option<HashMap<Digest, Arc<Gitignore>>>> = Mutex::new(None);

impl Ignores {
    /// The rules that reach `dir` from the directories above it, up to the top of the git work
    /// tree.
    pub fn above(tree: &dyn Tree, dir: &ProjectPath) -> Result<Ignores> {
        let root = tree.root();
        let top = repository_top(root);
        let mut parents = Vec::new();
        let mut parent = dir.clone();
        while parent
            .absolute(root)
            .strip_prefix(top)
            .is_ok_and(|rest| !rest.as_os_str().is_empty())
        {
            parent = parent.parent();
            parents.push(parent.clone());
        }
        parents
            .iter()
            .rev()
            .try_fold(Ignores::default(), |ignores, parent| {
                ignores.with_file_of(tree, parent)
            })
    }

    /// These rules and those of `dir` itself.
    pub fn inside(&self, tree: &dyn Tree, dir: &ProjectPath) -> Result<Ignores> {
        if tree.lists(dir, ".gitignore")? {
            self.with_file_of(tree, dir)
        } else {
            Ok(self.clone())
        }
    }

    /// Does not list `dir`: a unit must not depend on the names of all its neighbours.
    fn with_file_of(&self, tree: &dyn Tree, dir: &ProjectPath) -> Result<Ignores> {
        let mut rules = self.clone();
        let file = dir.join(".gitignore");
        if matches!(tree.kind(&file), Kind::File | Kind::Unreadable) {
            let bytes = tree.read(&file).context(|| format!("cannot read {file}"))?;
            let mut compiled = COMPILED.lock();
            let matcher = compiled
                .get_or_insert_default()
                .entry(Digest::of(&bytes))
                .or_insert_with(|| compile(&bytes));
            rules.0.push((dir.clone(), matcher.clone()));
        }
        Ok(rules)
    }

    pub fn covers(&self, tree: &dyn Tree, path: &ProjectPath, is_dir: bool) -> bool {
        let verdict = self.0.iter().rev().find_map(|(dir, rules)| {
            let relative = path
                .under(dir)
                .filter(|_| !dir.is_outside())
                .map(str::to_owned);
            match rules.matched(
                relative.unwrap_or_else(|| path.relative_to(dir, tree.root())),
                is_dir,
            ) {
                Match::None => None,
                found => Some(found.is_ignore()),
            }
        });
        verdict.unwrap_or(false)
    }
}

/// git passes over a line that is no pattern, and so does this.
fn compile(bytes: &[u8]) -> Arc<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    for line in String::from_utf8_lossy(bytes)
        .trim_start_matches('\u{feff}')
        .lines()
    {
        builder.add_line(None, line).ok();
    }
    Arc::new(builder.build().unwrap_or_else(|_| Gitignore::empty()))
}

/// The top of the git work tree that holds the project, else the project's root.
pub fn repository_top(root: &Path) -> &Path {
    root.ancestors()
        .find(|dir| dir.join(".git").exists())
        .unwrap_or(root)
}

/// Whether a directory of this name is one that a tool keeps for itself.
pub fn is_a_tools(name: &str) -> bool {
    matches!(
        name,
        ".git"
            | ".terraform"
            | ".terragrunt-cache"
            | ".terragrunt-stack"
            | ".tfgraph"
            | "terraform.tfstate.d"
    )
}

/// Whether a path belongs to the machine and not to the repository, as `/root/.aws` does. Code may
/// well expect that it cannot be read.
pub fn is_foreign(tree: &dyn Tree, path: &ProjectPath) -> bool {
    path.is_absolute() && !Path::new(path.as_str()).starts_with(repository_top(tree.root()))
}

/// Whether a walk from `top` may do without a path that it cannot read: that is foreign, or on
/// the way there lies something that git ignores or that a tool keeps for itself.
pub fn is_dispensable(tree: &dyn Tree, top: &ProjectPath, path: &ProjectPath) -> bool {
    if is_foreign(tree, path) {
        return true;
    }
    let Some(rest) = path.under(top) else {
        return false;
    };
    let mut step = top.clone();
    rest.split('/').filter(|name| !name.is_empty()).any(|name| {
        step = step.join(name);
        let is_dir = tree.kind(&step) != Kind::File;
        let rules = Ignores::above(tree, &step);
        is_a_tools(name) || rules.is_ok_and(|rules| rules.covers(tree, &step, is_dir))
    })
}
