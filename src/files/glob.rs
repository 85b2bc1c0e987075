//! The files that match a pattern. It lists only the directories that the pattern needs.

use std::collections::BTreeSet;

use regex::Regex;

use super::matching::name_matcher;
use super::persist::NAME;
use super::{Kind, Listing, Tree, is_dispensable, unreadable};
use crate::base::{Diagnostic, ProjectPath, Result};

const MOST_ALTERNATIVES: usize = 1024;

enum Step {
    Name(String),
    Match(Regex),
    /// `**`: any number of directories.
    Descend,
}

/// The files that match, sorted and relative to `dir`. Knows `*`, `?`, `**`, `{a,b}`, `[a-z]` and
/// `\` escapes. A directory that may hold a match and cannot be read is an error, unless a
/// wildcard led to it and it [is dispensable](is_dispensable).
pub fn glob(tree: &dyn Tree, dir: &ProjectPath, pattern: &str) -> Result<Vec<String>> {
    names_without(tree, dir, pattern, &|_| false)
}

/// The same files by their paths, but no wildcard matches a name that `skips` tells.
pub fn glob_without(
    tree: &dyn Tree,
    dir: &ProjectPath,
    pattern: &str,
    skips: &dyn Fn(&str) -> bool,
) -> Result<Vec<ProjectPath>> {
    let names = names_without(tree, dir, pattern, skips)?;
    Ok(names.iter().map(|name| dir.join(name)).collect())
}

fn names_without(
    tree: &dyn Tree,
    dir: &ProjectPath,
    pattern: &str,
    skips: &dyn Fn(&str) -> bool,
) -> Result<Vec<String>> {
    let mut walk = Walk {
        tree,
        skips,
        top: dir.clone(),
        found: BTreeSet::new(),
        links: Vec::new(),
    };
    for steps in parse(pattern)? {
        let spelled = steps.iter().map_while(|step| match step {
            Step::Name(name) => Some(name),
            _ => None,
        });
        walk.top = spelled.fold(dir.clone(), |top, name| top.join(name));
        walk.visit(dir, &steps)?;
    }
    let name = |path: &ProjectPath| {
        path.under(dir)
            .map_or_else(|| path.relative_to(dir, tree.root()), str::to_owned)
    };
    let mut names: Vec<String> = walk.found.iter().map(name).collect();
    names.sort_unstable();
    Ok(names)
}

/// The error that [`glob`] would give for the pattern itself.
pub fn check_pattern(pattern: &str) -> Result<()> {
    parse(pattern).map(drop)
}

/// The steps of each alternative.
fn parse(pattern: &str) -> Result<Vec<Vec<Step>>> {
    let steps = |alternative: &String| {
        let clean = ProjectPath::new(alternative);
        let mut names: Vec<&str> = clean.as_str().split('/').collect();
        names.dedup_by(|a, b| (*a, *b) == ("**", "**"));
        if names.last() == Some(&"**") {
            names.push("*");
        }
        names.into_iter().map(step).collect()
    };
    let parsed = alternatives(pattern).and_then(|all| all.iter().map(steps).collect());
    parsed.map_err(|why| Diagnostic::new(format!("the pattern `{pattern}` {why}")))
}

/// The walk goes name by name, so it expands the braces, which may nest and may hold slashes.
fn alternatives(pattern: &str) -> Result<Vec<String>, &'static str> {
    let (mut todo, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(pattern) = todo.pop() {
        match first_braces(&pattern)?.as_slice() {
            marks @ [open, .., close] => todo.extend(marks.windows(2).map(|at| {
                [
                    &pattern[..*open],
                    &pattern[at[0] + 1..at[1]],
                    &pattern[close + 1..],
                ]
                .concat()
            })),
            _ => done.push(pattern),
        }
        if todo.len() + done.len() > MOST_ALTERNATIVES {
            return Err("has more than 1024 alternatives");
        }
    }
    Ok(done)
}

/// The offsets of the first `{`, its own commas and its `}`.
fn first_braces(pattern: &str) -> Result<Vec<usize>, &'static str> {
    let (mut marks, mut depth, mut in_class) = (Vec::new(), 0, false);
    let mut letters = pattern.char_indices();
    while let Some((at, letter)) = letters.next() {
        match (letter, depth) {
            ('\\', _) => drop(letters.next()),
            ('[' | ']', _) => in_class = letter == '[',
            _ if in_class => {}
            ('{', 0) | (',', 1) => {
                marks.push(at);
                depth = 1;
            }
            ('}', 1) => return Ok([marks, vec![at]].concat()),
            ('{', _) => depth += 1,
            ('}', 2..) => depth -= 1,
            _ => {}
        }
    }
    if depth == 0 {
        Ok(marks)
    } else {
        Err("has a `{` without its `}`")
    }
}

fn step(name: &str) -> Result<Step, &'static str> {
    if name == "**" {
        return Ok(Step::Descend);
    }
    if !name.contains(['*', '?', '[', '\\']) {
        return Ok(Step::Name(name.to_owned()));
    }
    name_matcher(name).map(Step::Match)
}

struct Walk<'a> {
    tree: &'a dyn Tree,
    skips: &'a dyn Fn(&str) -> bool,
    /// The directory that the pattern spells out, before its first wildcard.
    top: ProjectPath,
    found: BTreeSet<ProjectPath>,
    /// The real directories from which `**` followed a link to get here.
    links: Vec<ProjectPath>,
}

impl Walk<'_> {
    fn visit(&mut self, path: &ProjectPath, steps: &[Step]) -> Result<()> {
        let skips = self.skips;
        let may_match = |name: &str| name != NAME && !skips(name);
        match steps {
            [] => self.add(path.clone(), self.tree.kind(path))?,
            [Step::Name(name), ..] if name == NAME => {}
            [Step::Name(name), rest @ ..] => self.visit(&path.join(name), rest)?,
            [Step::Match(regex), rest @ ..] => {
                let entries = self.list(path)?;
                for entry in entries
                    .iter()
                    .filter(|it| may_match(&it.name) && regex.is_match(&it.name))
                {
                    let child = path.join(&entry.name);
                    match entry.kind {
                        kind if rest.is_empty() => self.add(child, kind)?,
                        Kind::Dir | Kind::Unreadable => self.visit(&child, rest)?,
                        _ => {}
                    }
                }
            }
            [Step::Descend, rest @ ..] => {
                self.visit(path, rest)?;
                for entry in self.list(path)?.iter().filter(|it| may_match(&it.name)) {
                    match entry.kind {
                        Kind::Dir if entry.symlink => {
                            self.follow(path, &path.join(&entry.name), steps)?
                        }
                        Kind::Dir | Kind::Unreadable => {
                            self.visit(&path.join(&entry.name), steps)?
                        }
                        _ => {}
                    }
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, path: ProjectPath, kind: Kind) -> Result<()> {
        match kind {
            Kind::File => drop(self.found.insert(path)),
            Kind::Unreadable if !is_dispensable(self.tree, &self.top, &path) => {
                return Err(unreadable(&path));
            }
            _ => {}
        }
        Ok(())
    }

    fn list(&self, dir: &ProjectPath) -> Listing {
        match self.tree.list(dir) {
            Err(_) if is_dispensable(self.tree, &self.top, dir) => Ok(Default::default()),
            listed => listed,
        }
    }

    /// A link to a directory that holds one on the way here would lead back to itself.
    fn follow(&mut self, dir: &ProjectPath, link: &ProjectPath, steps: &[Step]) -> Result<()> {
        let (root, target) = (self.tree.root(), self.tree.resolve(link));
        self.links.push(self.tree.resolve(dir));
        let is_inside =
            |passed: &ProjectPath| passed.absolute(root).starts_with(target.absolute(root));
        if !self.links.iter().any(is_inside) {
            self.visit(link, steps)?;
        }
        self.links.pop();
        Ok(())
    }
}
