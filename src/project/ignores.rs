//! Which paths git ignores. Only rules that travel with the repository count, so that all clones
//! agree.

use std::collections::HashMap;
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;

use super::repository_top;
use crate::base::ProjectPath;
use crate::files::{Digest, Kind, Tree};

/// The rules in force inside one directory, outermost first.
#[derive(Clone, Default)]
pub struct Ignores(Vec<(ProjectPath, Arc<Gitignore>)>);

/// Repositories repeat one `.gitignore` in every stack, and compiling one is slow.
static COMPILED: Mutex<Option<HashMap<Digest, Arc<Gitignore>>>> = Mutex::new(None);

impl Ignores {
    /// The rules that reach `dir` from the directories above it, up to the top of the git work
    /// tree.
    pub fn above(tree: &dyn Tree, dir: &ProjectPath) -> Ignores {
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
            .fold(Ignores::default(), |ignores, parent| {
                ignores.with_file_of(tree, parent)
            })
    }

    /// These rules and those of `dir` itself.
    pub fn inside(&self, tree: &dyn Tree, dir: &ProjectPath) -> Ignores {
        if tree.lists(dir, ".gitignore") {
            self.with_file_of(tree, dir)
        } else {
            self.clone()
        }
    }

    /// Does not list `dir`: a unit must not depend on the names of all its neighbours.
    fn with_file_of(&self, tree: &dyn Tree, dir: &ProjectPath) -> Ignores {
        let mut rules = self.clone();
        let file = dir.join(".gitignore");
        if tree.kind(&file) == Kind::File
            && let Ok(bytes) = tree.read(&file)
        {
            let mut compiled = COMPILED.lock();
            let matcher = compiled
                .get_or_insert_default()
                .entry(Digest::of(&bytes))
                .or_insert_with(|| compile(&bytes));
            rules.0.push((dir.clone(), matcher.clone()));
        }
        rules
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
