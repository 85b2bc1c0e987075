//! The files that match a pattern. It lists only the directories that the pattern needs.

use std::collections::BTreeSet;

use regex::Regex;

use super::persist::NAME;
use super::{Kind, Tree};
use crate::base::{Diagnostic, ProjectPath, Result};

const MOST_ALTERNATIVES: usize = 1024;

enum Step {
    Name(String),
    Match(Regex),
    /// `**`: any number of directories.
    Descend,
}

/// The files that match, sorted and relative to `dir`. Knows `*`, `?`, `**`, `{a,b}`, `[a-z]` and
/// `\` escapes.
pub fn glob(tree: &dyn Tree, dir: &ProjectPath, pattern: &str) -> Result<Vec<String>> {
    let invalid = |why: &str| Diagnostic::new(format!("the pattern `{pattern}` {why}"));
    let mut walk = Walk {
        tree,
        found: BTreeSet::new(),
        links: Vec::new(),
    };
    for alternative in alternatives(pattern).map_err(invalid)? {
        let clean = ProjectPath::new(&alternative);
        let mut names: Vec<&str> = clean.as_str().split('/').collect();
        names.dedup_by(|a, b| (*a, *b) == ("**", "**"));
        if names.last() == Some(&"**") {
            names.push("*");
        }
        walk.visit(
            dir,
            &names
                .into_iter()
                .map(step)
                .collect::<Result<Vec<_>, _>>()
                .map_err(invalid)?,
        );
    }
    let name = |path: &ProjectPath| {
        path.under(dir)
            .map_or_else(|| path.relative_to(dir, tree.root()), str::to_owned)
    };
    let mut names: Vec<String> = walk.found.iter().map(name).collect();
    names.sort_unstable();
    Ok(names)
}

/// Expands braces, which may nest and may hold slashes.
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

/// A name is matched by characters, as the engines do it; globset would match `?` against one byte.
fn step(name: &str) -> Result<Step, &'static str> {
    if name == "**" {
        return Ok(Step::Descend);
    }
    if !name.contains(['*', '?', '[', '\\']) {
        return Ok(Step::Name(name.to_owned()));
    }
    let (mut regex, mut in_class, mut letters) =
        (String::from("(?s)^"), false, name.chars().peekable());
    while let Some(letter) = letters.next() {
        match (letter, in_class) {
            ('*', false) => regex.push_str(".*"),
            ('?', false) => regex.push('.'),
            ('[', false) => regex.push_str(if letters.next_if(|c| "^!".contains(*c)).is_some() {
                "[^"
            } else {
                "["
            }),
            (']' | '-', true) => regex.push(letter),
            ('\\', _) => regex.push_str(&regex::escape(
                &letters.next().ok_or("ends in a `\\`")?.to_string(),
            )),
            _ => regex.push_str(&regex::escape(&letter.to_string())),
        }
        in_class = letter == '[' || in_class && letter != ']';
    }
    Regex::new(&(regex + "$"))
        .map(Step::Match)
        .map_err(|_| "has a broken `[…]`")
}

struct Walk<'a> {
    tree: &'a dyn Tree,
    found: BTreeSet<ProjectPath>,
    /// The real directories from which `**` followed a link to get here.
    links: Vec<ProjectPath>,
}

impl Walk<'_> {
    fn visit(&mut self, path: &ProjectPath, steps: &[Step]) {
        match steps {
            [] if self.tree.kind(path) == Kind::File => drop(self.found.insert(path.clone())),
            [] => {}
            [Step::Name(name), ..] if name == NAME => {}
            [Step::Name(name), rest @ ..] => self.visit(&path.join(name), rest),
            [Step::Match(regex), rest @ ..] => {
                for entry in self
                    .tree
                    .list(path)
                    .iter()
                    .filter(|e| e.name != NAME && regex.is_match(&e.name))
                {
                    match (entry.kind, rest) {
                        (Kind::File, []) => drop(self.found.insert(path.join(&entry.name))),
                        (Kind::Dir, [_, ..]) => self.visit(&path.join(&entry.name), rest),
                        _ => {}
                    }
                }
            }
            [Step::Descend, rest @ ..] => {
                self.visit(path, rest);
                for entry in self
                    .tree
                    .list(path)
                    .iter()
                    .filter(|e| e.kind == Kind::Dir && e.name != NAME)
                {
                    let child = path.join(&entry.name);
                    if entry.symlink {
                        self.follow(path, &child, steps)
                    } else {
                        self.visit(&child, steps)
                    }
                }
            }
        }
    }

    /// A link to a directory that holds one on the way here would lead back to itself.
    fn follow(&mut self, dir: &ProjectPath, link: &ProjectPath, steps: &[Step]) {
        let (root, target) = (self.tree.root(), self.tree.resolve(link));
        self.links.push(self.tree.resolve(dir));
        if !self
            .links
            .iter()
            .any(|passed| passed.absolute(root).starts_with(target.absolute(root)))
        {
            self.visit(link, steps);
        }
        self.links.pop();
    }
}
