//! The named parts of a plan's key. Each has a keyed digest, so none gives a secret away.
//!
//! | Part | Counts | Does not count |
//! |---|---|---|
//! | `Config` | the tokens of each rendered configuration file | comments, layout, backend credentials |
//! | `File`, `Listing` | the bytes and run bit of what the code reads, and of other files beside it | see `data` |
//! | `Variable` | the winning value of a declared variable | overridden, undeclared and ephemeral values |
//! | `Upstream`, `UpstreamState`, `External` | what is used of other states | the rest of them, and their code |
//! | `Address`, `State` | where the state lies, and its fingerprint | its serial |
//! | `Engine`, `LockFile`, `Floating`, `Arguments` | the tools | |
//! | `Environment`, `Target`, `CredentialsCommand` | what selects where its providers act | credentials, other providers' settings |
//! | `Place` | the checkout's path, if the code can see it | |

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::ProjectPath;
use crate::files::Digest;

pub type Parts = BTreeMap<Part, Digest>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    Config(ProjectPath),
    File(ProjectPath),
    Listing(ProjectPath),
    /// `network@dev.vpc_id`
    Upstream(String),
    Variable(String),
    UpstreamState(String),
    External(String),
    Address,
    State,
    Engine,
    LockFile,
    Floating(String),
    Arguments,
    Environment(String),
    Place,
    Command,
    CredentialsCommand,
    /// The modes of the files in an archived directory.
    Modes(ProjectPath),
    /// What the paths in this file name that are built from secrets.
    SecretPath(ProjectPath),
    /// A setting in a file outside the project that selects where a provider acts.
    Target(String),
    /// `-destroy`, `-replace` and `-target`.
    Goal,
    /// The words of a hook that runs before its plans.
    Hook(String),
    /// A file behind a render or a generated input. It is in no key, and only gives reasons.
    Source(ProjectPath),
}

impl Part {
    pub fn group(&self) -> &'static str {
        match self {
            Part::Config(_) => "configuration",
            Part::File(_) | Part::Listing(_) | Part::Modes(_) | Part::SecretPath(_) => "data files",
            Part::Variable(_) => "variables",
            Part::Upstream(_) | Part::UpstreamState(_) | Part::External(_) => "upstream",
            Part::Address | Part::State => "state",
            Part::Engine
            | Part::LockFile
            | Part::Floating(_)
            | Part::Arguments
            | Part::Goal
            | Part::Hook(_)
            | Part::Command => "tools",
            Part::Environment(_) | Part::Target(_) | Part::CredentialsCommand => "environment",
            Part::Place => "place",
            Part::Source(_) => "what its templates and tasks read",
        }
    }

    /// One sentence for each part that differs.
    pub fn differences(before: &Parts, now: &Parts) -> Vec<String> {
        let changed = now
            .iter()
            .filter_map(|(part, digest)| match before.get(part) {
                Some(old) if old == digest => None,
                Some(_) => Some((part, "changed")),
                None => Some((part, "is new")),
            });
        let gone = before
            .keys()
            .filter(|part| !now.contains_key(part))
            .map(|part| (part, "is gone"));
        let mut all: Vec<_> = changed.chain(gone).collect();
        all.sort();
        let (edits, mut effects): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|(part, _)| matches!(part, Part::Source(_)));
        let may_be_made = |part: &Part| {
            matches!(
                part,
                Part::Config(_) | Part::File(_) | Part::Listing(_) | Part::Variable(_)
            )
        };
        let explains = !edits.is_empty() && effects.iter().any(|(part, _)| may_be_made(part));
        let edits = if explains { edits } else { Vec::new() };
        // A template is named if it was edited, and not because its result differs.
        let is_source = |path: &ProjectPath| {
            [before, now]
                .iter()
                .any(|it| it.contains_key(&Part::Source(path.clone())))
        };
        effects.retain(|(part, _)| {
            !(explains && matches!(part, Part::Config(path) if is_source(path)))
        });
        let is_named = |path: &ProjectPath| {
            edits
                .iter()
                .any(|(edit, _)| *edit == &Part::Source(path.clone()))
        };
        effects.retain(|(part, _)| !matches!(part, Part::File(path) if is_named(path)));
        edits
            .into_iter()
            .chain(effects)
            .map(|(part, verb)| format!("{part} {verb}"))
            .collect()
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Part::Config(path) | Part::File(path) | Part::Source(path) => path.fmt(f),
            Part::Listing(glob) => write!(f, "the listing of {glob}"),
            Part::CredentialsCommand => f.write_str("`credentials_command`"),
            Part::Modes(dir) => write!(f, "a file's mode in {dir}"),
            Part::SecretPath(file) => write!(f, "what a secret path in {file} names"),
            Part::Upstream(name) | Part::Floating(name) | Part::Target(name) => f.write_str(name),
            Part::Variable(name) => write!(f, "var.{name}"),
            Part::UpstreamState(name) => write!(f, "the state of {name}"),
            Part::External(address) => write!(f, "the remote state {address}"),
            Part::Address => f.write_str("the state's address"),
            Part::State => f.write_str("the state"),
            Part::Engine => f.write_str("the engine"),
            Part::LockFile => f.write_str("the lock file"),
            Part::Arguments => f.write_str("the plan's argument list"),
            Part::Environment(name) => write!(f, "${name}"),
            Part::Goal => f.write_str("what to destroy, replace or target"),
            Part::Place => f.write_str("the checkout's path"),
            Part::Command => f.write_str("the command"),
            Part::Hook(name) => write!(f, "the hook `{name}`"),
        }
    }
}
