//! Turns the paths that evaluation meets into the files that a plan may depend on. They need not
//! exist.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::context::{Context, Presence};
use crate::base::{Diagnostic, LONGEST_PATH, Place, ProjectPath};
use crate::files::{is_foreign, is_likely_meant};
use crate::lang::functions::{listing_shape, locate, may_climb, widen};
use crate::lang::value::{HOLE, Marks};
use crate::lang::{Block, Notice, Scope, Value};

/// A shell's `> FILE` and `>> FILE`.
static REDIRECTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(^|[^=>-])>>?[ \t]*("[^"]+"|'[^']+'|[^\s"';|&()<>]+)"#).expect("valid")
});

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// Read or probed by a function; it may be absent.
    File(ProjectPath),
    /// The names that a `fileset` finds.
    Listing { dir: ProjectPath, pattern: String },
    /// All that a path with an unknown part could be.
    Glob { dir: ProjectPath, pattern: String },
    /// The same where an unknown part may be `..`, so that the file may lie anywhere.
    Anywhere { pattern: String },
    /// A directory or file that a provider packs, with the modes of its files.
    Archive(ProjectPath),
    /// Text that names something and reaches a provider or a foreign module.
    Mention(ProjectPath),
    /// Text that names something and is only handed on, so that nothing in this unit opens it.
    Output(ProjectPath),
    /// Could be any file.
    Unbounded,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub target: Target,
    pub place: Place,
    /// The path is built from a secret.
    pub secret: bool,
    /// A managed resource gets the path, and may read it when it is refreshed.
    pub by_resource: bool,
}

#[derive(Default)]
pub(super) struct Reads {
    /// Each target with the first place that names it.
    bounded: BTreeMap<Target, Place>,
    unbounded: BTreeSet<Place>,
    secret: BTreeSet<Target>,
    by_resources: BTreeSet<Target>,
    /// The files to which commands send their output.
    pub redirected: BTreeSet<ProjectPath>,
    pub has_unknown_directory: bool,
    pub uses_place: Option<Place>,
    pub uses_clock: Option<Place>,
    pub limit: Option<Diagnostic>,
    pub unvisited: Option<Diagnostic>,
}

impl Reads {
    pub fn add(&mut self, target: Target, place: &dyn Fn() -> Place) {
        if target == Target::Unbounded {
            self.unbounded.insert(place());
        } else {
            self.bounded.entry(target).or_insert_with(place);
        }
    }

    fn add_marked(&mut self, target: Target, marks: Marks, place: &dyn Fn() -> Place) {
        if marks.has(Marks::SENSITIVE) {
            self.secret.insert(target.clone());
        }
        self.add(target, place);
    }

    pub fn all(&self) -> Vec<Read> {
        let all = self.bounded.iter().chain(
            self.unbounded
                .iter()
                .map(|place| (&Target::Unbounded, place)),
        );
        all.map(|(target, place)| Read {
            target: target.clone(),
            place: place.clone(),
            secret: self.secret.contains(target),
            by_resource: self.by_resources.contains(target),
        })
        .collect()
    }
}

impl Context<'_> {
    pub(super) fn record(&self, notice: Notice, place: &dyn Fn() -> Place) {
        let reads = &self.instance.deployment.reads;
        let is_absent = self.presence() == Presence::Absent;
        let add = |target: Target, marks: Marks| {
            // Where no instance exists, a path that is not known now never will be.
            if !is_absent || matches!(target, Target::File(_) | Target::Listing { .. }) {
                reads.borrow_mut().add_marked(target, marks, place);
            }
        };
        let add_widened = |shape: &str, marks: Marks| {
            let targets = self.widened(shape);
            if targets.is_empty() {
                add(Target::Unbounded, marks);
            }
            targets.into_iter().for_each(|target| add(target, marks));
        };
        match notice {
            // Whoever counts the reads meets it again.
            Notice::Unreadable(_) => {}
            Notice::Derived(text) => self.instance.deployment.note_derived(text),
            Notice::File(path) => {
                self.instance
                    .deployment
                    .note_if_secret(path, self.directory());
                for shape in path.shapes() {
                    if shape.contains(HOLE) {
                        add_widened(&shape, path.marks);
                    } else if !shape.is_empty() {
                        add(Target::File(self.locate(&shape)), path.marks);
                    }
                }
            }
            Notice::Listing(dirs, patterns) => {
                let marks = dirs.marks | patterns.marks;
                for dir in dirs.shapes() {
                    for pattern in patterns.shapes() {
                        if dir.contains(HOLE) || pattern.contains(HOLE) {
                            add_widened(&listing_shape(&dir, &pattern), marks);
                        } else {
                            let dir = self.locate(&dir);
                            add(Target::Listing { dir, pattern }, marks);
                        }
                    }
                }
            }
            Notice::AnyFile => add(Target::Unbounded, Marks::default()),
            Notice::Place | Notice::Clock if is_absent => {}
            Notice::Place => _ = reads.borrow_mut().uses_place.get_or_insert_with(place),
            Notice::Clock => _ = reads.borrow_mut().uses_clock.get_or_insert_with(place),
            Notice::Absorbed(value) => self.mention(value, place),
        }
    }

    pub(super) fn locate(&self, path: &str) -> ProjectPath {
        locate(self.tree(), self.directory(), path)
    }

    /// All that a path with unknown parts could name; nothing if that cannot be bounded.
    fn widened(&self, shape: &str) -> Vec<Target> {
        let Some((dir, pattern)) = widen(self.tree(), self.directory(), shape) else {
            return Vec::new();
        };
        let mut targets = Vec::new();
        if may_climb(shape) {
            targets.push(Target::Anywhere {
                pattern: pattern.clone(),
            });
        }
        targets.push(Target::Glob { dir, pattern });
        targets
    }

    /// Looks for paths in a value that goes out of sight.
    pub(super) fn mention(&self, value: &Value, place: &dyn Fn() -> Place) {
        self.mention_as(Usage::Text, "resource", value, place);
    }

    /// `receiver` is the kind of the block that gets the value.
    pub(super) fn mention_as(
        &self,
        usage: Usage,
        receiver: &str,
        value: &Value,
        place: &dyn Fn() -> Place,
    ) {
        if self.presence() == Presence::Absent {
            return;
        }
        value.each_leaf(&mut |leaf, marks| {
            if !leaf.is_unknown() && leaf.as_str().is_none() {
                return;
            }
            for shape in leaf.shapes() {
                let mut text = shape.replace("file://", " ");
                if usage == Usage::Command {
                    text = self.without_redirections(&text);
                }
                for target in self.targets_in(usage, &text, marks) {
                    // Such a file holds a login, and counts by the target that it selects.
                    if receiver == "provider"
                        && matches!(&target, Target::Mention(path) if path.is_absolute())
                    {
                        continue;
                    }
                    let mut reads = self.instance.deployment.reads.borrow_mut();
                    if matches!(receiver, "resource" | "module") {
                        reads.by_resources.insert(target.clone());
                    }
                    reads.add_marked(target, marks, place);
                }
            }
        });
    }

    /// Notes the files that a command's `>` and `>>` write, and takes them out of it.
    fn without_redirections(&self, command: &str) -> String {
        for found in REDIRECTION.captures_iter(command) {
            let path = found[2].trim_matches(['"', '\'']);
            if !path.starts_with(HOLE) && !path.contains('$') {
                let path = self.locate(&path.replace(HOLE, "*"));
                self.instance
                    .deployment
                    .reads
                    .borrow_mut()
                    .redirected
                    .insert(path);
            }
        }
        REDIRECTION.replace_all(command, "$1 ").into_owned()
    }

    fn targets_in(&self, usage: Usage, text: &str, marks: Marks) -> Vec<Target> {
        if matches!(usage, Usage::Directory | Usage::Archive) && text.starts_with(HOLE) {
            self.instance
                .deployment
                .reads
                .borrow_mut()
                .has_unknown_directory = true;
        }
        if usage == Usage::Text
            && let Some(path) = self.outside_repository(text.trim(), marks)
        {
            return vec![Target::Mention(path)];
        }
        if matches!(usage, Usage::Directory | Usage::Archive)
            && !text.is_empty()
            && !text.contains(HOLE)
        {
            let path = self.locate(text);
            return vec![if usage == Usage::Archive {
                Target::Archive(path)
            } else {
                Target::Mention(path)
            }];
        }
        let is_separator =
            |char: char| char.is_whitespace() || "\"'`=;|&()<>[]{},:@\\".contains(char);
        // In prose, a word that happens to be a directory's name names nothing.
        let words = text
            .split(is_separator)
            .filter(|word| usage == Usage::Command || word.contains(['.', '/']));
        // A path may hold spaces, but a whole command that holds a secret is not taken for one.
        let quoted = text.split(['"', '\'', '\n']).map(str::trim);
        let quoted = quoted
            .filter(|text| !marks.has(Marks::SENSITIVE) || !text.contains(char::is_whitespace));
        let may_be_parent = !matches!(usage, Usage::Text | Usage::Output) || marks.has(Marks::PATH);
        let paths = quoted
            .chain(words)
            .filter(|text| self.is_path(text) && (may_be_parent || *text != ".."));
        let targets = paths.flat_map(|path| self.mentioned(path));
        let as_used = |target| match target {
            Target::Mention(path) if usage == Usage::Output => Target::Output(path),
            other => other,
        };
        targets.map(as_used).collect()
    }

    /// What a whole string names there. A word in longer text is more likely about another machine.
    fn outside_repository(&self, text: &str, marks: Marks) -> Option<ProjectPath> {
        let is_plain =
            text.len() <= LONGEST_PATH && !text.contains(['\n', '*']) && !text.contains(HOLE);
        if !is_plain || !text.starts_with(['/', '~']) || marks.has(Marks::SENSITIVE) {
            return None;
        }
        let path = self.locate(text);
        let is_meant = || marks.has(Marks::PATH) || is_likely_meant(self.tree(), &path);
        (is_foreign(self.tree(), &path) && is_meant()).then_some(path)
    }

    fn is_path(&self, text: &str) -> bool {
        match text.split_once('/').map_or(text, |(first, _)| first) {
            _ if text.is_empty() || text.len() > LONGEST_PATH => false,
            "" | "." | ".." => true,
            "~" => text.len() > 1,
            // A directory that cannot be listed may hold any name.
            first => {
                self.tree().lists(self.directory(), first).unwrap_or(true)
                    || self.is_made_later(first)
            }
        }
    }

    fn is_made_later(&self, name: &str) -> bool {
        let surroundings = self.instance.deployment.surroundings;
        surroundings.is_some_and(|it| it.will_make(self.directory(), name))
    }

    fn mentioned(&self, text: &str) -> Vec<Target> {
        let shape = text.replace('*', HOLE);
        let start = shape.split(HOLE).next().unwrap_or_default();
        let is_elsewhere = start.starts_with(['/', '~']) && self.locate(start).is_absolute();
        if is_elsewhere || ProjectPath::new(text).is_root() {
            return Vec::new();
        }
        if start.len() == shape.len() {
            return vec![Target::Mention(self.locate(text))];
        }
        if !start.contains('/') {
            return Vec::new();
        }
        let mut targets = self.widened(&shape);
        // A shell's `*` does not climb, and text without a known ending is too vague to be a path.
        targets.retain(|target| match target {
            Target::Anywhere { pattern } => text.contains(HOLE) && pattern != "**/*",
            _ => true,
        });
        targets
    }
}

/// What the receiver of a string does with it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Usage {
    Text,
    /// It is an output of the root module.
    Output,
    Command,
    /// It is a directory's path, so even `.` names something.
    Directory,
    Archive,
}

impl Usage {
    pub fn of(block: &Block, attribute: &str) -> Usage {
        let keeps_modes =
            block.label(0) == "archive_file" && block.body.attribute("output_file_mode").is_none();
        match attribute {
            _ if block.kind == "output" => Usage::Output,
            "source_dir" | "source_file" if keeps_modes => Usage::Archive,
            "source_dir" | "chart" => Usage::Directory,
            "context" if block.label(0).starts_with("docker_") => Usage::Directory,
            "command" | "program" | "interpreter" | "args" => Usage::Command,
            _ => Usage::Text,
        }
    }
}
