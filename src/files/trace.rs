//! What a computation read, and whether it would read the same again.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::view::UNLISTED;
use super::{Digest, Files, HashKey, Kind, Listing, Packed, Probe, Tree};
use crate::base::{ProjectPath, Result};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Answer {
    Kind(Kind),
    Probe(Probe),
    Read(Digest),
    List(Digest),
    /// `None` if the path resolves to itself.
    Resolve(Option<ProjectPath>),
    Mode(u32),
    /// The path changed while a program read it.
    Unsteady,
}

impl Answer {
    fn holds(&self, path: &ProjectPath, files: &Files) -> bool {
        match self {
            Answer::Kind(kind) => files.kind(path) == *kind,
            Answer::Probe(probe) => files.probe(path) == *probe,
            Answer::Read(read) => {
                matches!(files.probe(path), Probe::File { digest, .. } if digest == *read)
            }
            Answer::Mode(mode) => files.mode(path) == *mode,
            Answer::Unsteady => false,
            Answer::List(digest) => files.listing(path) == *digest,
            Answer::Resolve(real) => files.resolve(path) == *real.as_ref().unwrap_or(path),
        }
    }
}

/// A shared render holds one, so a change of its form needs a new version there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    paths: Packed<Vec<(ProjectPath, Vec<Answer>)>>,
    /// `None` for one that is not set.
    variables: Packed<Vec<(String, Option<Digest>)>>,
}

impl Trace {
    pub fn holds(&self, files: &Files, hash: &HashKey) -> bool {
        let mut variables = self.variables.stream();
        let mut paths = self.paths.stream();
        variables.all(|(name, digest)| files.getenv(&name).map(|it| hash.digest(&it)) == digest)
            && paths.all(|(path, answers)| answers.iter().all(|it| it.holds(&path, files)))
    }

    /// The names of the environment variables that were asked for.
    pub fn variables(&self) -> impl Iterator<Item = String> {
        self.variables.stream().map(|(name, _)| name)
    }

    /// Whether it still holds on the disk as it is now, but for the expected paths and their places
    /// in listings. `files` is a view in which it holds.
    pub fn holds_apart_from(
        &self,
        files: &Files,
        is_expected: &dyn Fn(&ProjectPath) -> bool,
    ) -> bool {
        let now = files.renewed();
        let others = |view: &Files, dir: &ProjectPath| {
            let mut entries = view.list(dir)?.to_vec();
            entries.retain(|entry| !is_expected(&dir.join(&entry.name)));
            Result::<_>::Ok(entries)
        };
        self.paths.iter().all(|(path, answers)| {
            let holds = |answer: &Answer| {
                let is_listing = matches!(answer, Answer::List(_));
                answer.holds(path, &now) || is_listing && others(files, path) == others(&now, path)
            };
            is_expected(path) || answers.iter().all(holds)
        })
    }

    /// Whether nothing that was read or listed has been written since `files` first saw it. Unlike
    /// [`holds`](Trace::holds), this notices a file that came and went.
    ///
    /// `is_expected` names the paths that the caller's own work writes. A directory in which one of
    /// those was written is judged by its other entries, so nothing that came and went is seen there.
    pub fn untouched(&self, files: &Files, is_expected: &dyn Fn(&ProjectPath) -> bool) -> bool {
        self.touched(files, is_expected).next().is_none()
    }

    /// The paths that keep it from being [`untouched`](Trace::untouched).
    pub fn touched(
        &self,
        files: &Files,
        is_expected: &dyn Fn(&ProjectPath) -> bool,
    ) -> impl Iterator<Item = &ProjectPath> {
        self.paths.iter().filter_map(move |(path, answers)| {
            let is_listed = answers
                .iter()
                .any(|answer| matches!(answer, Answer::List(_)));
            let is_untouched = is_expected(path)
                || files.untouched(path)
                    && (!is_listed || files.listing_untouched(path, is_expected));
            (!is_untouched).then_some(path)
        })
    }

    /// Whether a program that has run since `files` first saw them has read the files as they are recorded here.
    pub fn held_throughout(&self, files: &Files, hash: &HashKey) -> bool {
        self.holds(&files.renewed(), hash) && self.files_are_untouched(files)
    }

    /// Whether no file that was read has been written since `files` first saw it.
    pub fn files_are_untouched(&self, files: &Files) -> bool {
        self.files_read().all(|path| files.untouched(path))
    }

    /// Stands for all that was read but these files, and is the same in every clone.
    pub fn digest_without(&self, files: &BTreeSet<ProjectPath>) -> Digest {
        let others = self.paths.iter().filter(|(path, _)| !files.contains(path));
        Digest::of_value(&Vec::from_iter(
            others.filter(|(path, _)| !path.is_absolute()),
        ))
    }

    /// Whether a file or a directory could not be read.
    pub fn met_unreadable(&self) -> bool {
        let is_failure = |answer: &Answer| {
            matches!(
                answer,
                Answer::Kind(Kind::Unreadable)
                    | Answer::Probe(Probe::Unreadable)
                    | Answer::List(UNLISTED)
            )
        };
        self.paths
            .iter()
            .any(|(_, answers)| answers.iter().any(is_failure))
    }

    /// The files whose content counted.
    pub fn files_read(&self) -> impl Iterator<Item = &ProjectPath> {
        let is_content =
            |answer: &Answer| matches!(answer, Answer::Read(_) | Answer::Probe(Probe::File { .. }));
        self.paths
            .iter()
            .filter(move |(_, answers)| answers.iter().any(is_content))
            .map(|(path, _)| path)
    }

    pub fn lists(&self, dir: &ProjectPath) -> bool {
        self.listed().any(|listed| listed == dir)
    }

    /// All that was probed, read or resolved, with what it resolved to.
    pub fn paths(&self) -> impl Iterator<Item = &ProjectPath> {
        self.paths.iter().flat_map(|(path, answers)| {
            let real = answers.iter().find_map(|answer| match answer {
                Answer::Resolve(real) => real.as_ref(),
                _ => None,
            });
            answers
                .iter()
                .any(|answer| !matches!(answer, Answer::List(_)))
                .then_some(path)
                .into_iter()
                .chain(real)
        })
    }

    pub fn listed(&self) -> impl Iterator<Item = &ProjectPath> {
        let is_list = |answer: &Answer| matches!(answer, Answer::List(_));
        self.paths
            .iter()
            .filter(move |(_, answers)| answers.iter().any(is_list))
            .map(|(path, _)| path)
    }
}

/// A [`Tree`] that records each answer. Two answers that contradict each other make a trace that
/// never holds.
pub struct Tracker<'a> {
    files: &'a Files,
    hash: HashKey,
    paths: Mutex<BTreeMap<ProjectPath, Vec<Answer>>>,
    variables: Mutex<BTreeSet<(String, Option<Digest>)>>,
}

impl<'a> Tracker<'a> {
    pub fn new(files: &'a Files, hash: &HashKey) -> Tracker<'a> {
        Tracker {
            files,
            hash: hash.clone(),
            paths: Mutex::default(),
            variables: Mutex::default(),
        }
    }

    /// For reads that are not to be recorded.
    pub fn files(&self) -> &'a Files {
        self.files
    }

    pub fn probe(&self, path: &ProjectPath) -> Probe {
        let probe = self.files.probe(path);
        self.record(path, Answer::Probe(probe.clone()));
        probe
    }

    /// A file's permission bits.
    pub fn mode(&self, path: &ProjectPath) -> u32 {
        let mode = self.files.mode(path);
        self.record(path, Answer::Mode(mode));
        mode
    }

    /// Makes a trace that never holds, for a result that may come from other files than the recorded ones.
    pub fn distrust(&self, path: &ProjectPath) {
        self.record(path, Answer::Unsteady);
    }

    /// Counts another computation's reads as this one's.
    pub fn absorb(&self, trace: &Trace) {
        for (path, answers) in trace.paths.iter() {
            answers
                .iter()
                .for_each(|answer| self.record(path, answer.clone()));
        }
        self.variables
            .lock()
            .extend(trace.variables.iter().cloned());
    }

    pub fn trace(&self) -> Trace {
        let paths = self
            .paths
            .lock()
            .iter()
            .map(|(path, answers)| (path.clone(), essential(answers)))
            .collect();
        Trace {
            paths: Packed::new(&paths),
            variables: Packed::new(&self.variables.lock().iter().cloned().collect()),
        }
    }

    /// A read that failed for a passing reason must not be remembered against a sound file.
    fn record_failure(&self, path: &ProjectPath, error: &io::Error) {
        if matches!(self.probe(path), Probe::File { .. })
            && error.kind() != io::ErrorKind::FileTooLarge
        {
            self.record(path, Answer::Probe(Probe::Unreadable));
        }
    }

    fn record(&self, path: &ProjectPath, answer: Answer) {
        let mut paths = self.paths.lock();
        let answers = paths.entry(path.clone()).or_default();
        if let Err(at) = answers.binary_search(&answer) {
            answers.insert(at, answer);
        }
    }
}

/// Drops the answers that another one implies.
fn essential(answers: &[Answer]) -> Vec<Answer> {
    let implies = |strong: &Answer, weak: &Answer| match (strong, weak) {
        (Answer::Probe(Probe::File { digest, .. }), Answer::Read(read)) => digest == read,
        (Answer::Probe(Probe::File { .. }) | Answer::Read(_), Answer::Kind(Kind::File)) => true,
        _ => false,
    };
    answers
        .iter()
        .filter(|weak| !answers.iter().any(|strong| implies(strong, weak)))
        .cloned()
        .collect()
}

impl Tree for Tracker<'_> {
    fn root(&self) -> &Path {
        self.files.root()
    }

    fn kind(&self, path: &ProjectPath) -> Kind {
        let kind = self.files.kind(path);
        self.record(path, Answer::Kind(kind));
        kind
    }

    fn read(&self, path: &ProjectPath) -> io::Result<Arc<[u8]>> {
        let read = self.files.content(path);
        let (bytes, digest) = read.inspect_err(|error| self.record_failure(path, error))?;
        self.record(path, Answer::Read(digest));
        Ok(bytes)
    }

    fn stream(&self, path: &ProjectPath, take: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let read = self.files.stream_content(path, take);
        let digest = read.inspect_err(|error| self.record_failure(path, error))?;
        self.record(path, Answer::Read(digest));
        Ok(())
    }

    fn list(&self, dir: &ProjectPath) -> Listing {
        let entries = self.files.list(dir);
        self.record(dir, Answer::List(self.files.listing(dir)));
        entries
    }

    fn resolve(&self, path: &ProjectPath) -> ProjectPath {
        let real = self.files.resolve(path);
        self.record(
            path,
            Answer::Resolve(Some(real.clone()).filter(|real| real != path)),
        );
        real
    }

    fn getenv(&self, name: &str) -> Option<String> {
        let value = self.files.getenv(name);
        let digest = value.as_ref().map(|value| self.hash.digest(value));
        self.variables.lock().insert((name.to_owned(), digest));
        value
    }
}
