//! Writes and removes outputs in the project, so that nothing of a person's is lost. A record says
//! what tfgraph last wrote at each path in this checkout.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::analysis::Graph;
use crate::base::{Context, ProjectPath, Result};
use crate::files::{
    Digest, Files, Probe, SharedFile, Stored, Tree, is_dispensable, load_value, make_dir,
    save_value, write_atomic,
};
use crate::process::Git;
use crate::project::Task;

/// In the work directory.
pub const OUTPUTS_FILE: &str = "outputs";
pub const KEPT_DIR: &str = "kept";
const VERSION: u32 = 1;

#[derive(Default)]
struct Written(BTreeMap<ProjectPath, Digest>);

impl Stored for Written {
    /// Without it, every file counts as a person's.
    fn load(file: &Path) -> Result<Written> {
        Ok(Written(load_value(file, VERSION).unwrap_or_default()))
    }

    fn store(&self, file: &Path) -> io::Result<()> {
        save_value(file, VERSION, &self.0)
    }
}

pub struct Outputs<'a> {
    graph: &'a Graph<'a>,
    record: SharedFile<Written>,
}

pub fn digest_of(files: &Files, path: &ProjectPath) -> Option<Digest> {
    match files.probe(path) {
        Probe::File { digest, .. } => Some(digest),
        _ => None,
    }
}

pub fn mode_of(file: &Path) -> Option<u32> {
    Some(file.metadata().ok()?.permissions().mode() & 0o777)
}

/// An output never becomes more open to its group or to others.
pub fn narrowed(mode: u32, earlier: Option<u32>) -> u32 {
    // The right to run goes with the right to read.
    earlier.map_or(mode, |earlier| {
        mode & (earlier | 0o700 | (earlier & 0o044) >> 2)
    })
}

/// Also across file systems.
pub fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map(make_dir).transpose()?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            fs::copy(from, to).and_then(|_| fs::remove_file(from))
        }
        moved => moved,
    }
}

impl<'a> Outputs<'a> {
    pub fn open(graph: &'a Graph<'a>) -> Result<Outputs<'a>> {
        Ok(Outputs {
            graph,
            record: SharedFile::open(graph.workdir(), OUTPUTS_FILE)?,
        })
    }

    pub fn save(&self) {
        // An output that is missing from the record is only kept when it need not be.
        let _ = self.record.save();
    }

    pub fn note(&self, path: &ProjectPath, digest: Digest) {
        if !self.has_written(path, digest) {
            let path = path.clone();
            self.record
                .edit(move |it| _ = it.0.insert(path.clone(), digest));
        }
    }

    pub fn forget(&self, path: &ProjectPath) {
        let path = path.clone();
        self.record.edit(move |it| _ = it.0.remove(&path));
    }

    fn has_written(&self, path: &ProjectPath, digest: Digest) -> bool {
        self.record.read(|it| it.0.get(path) == Some(&digest))
    }

    /// What has been written under the task's directories and globs.
    pub fn under_globs_of(&self, task: &Task) -> Vec<ProjectPath> {
        let mut found = Vec::new();
        for dir in task.output_dirs() {
            let prefix = if dir.is_root() { "" } else { dir.as_str() };
            self.record.read(|it| {
                let later = it.0.range::<str, _>((
                    std::ops::Bound::Included(prefix),
                    std::ops::Bound::Unbounded,
                ));
                let near = later
                    .map(|(path, _)| path)
                    .take_while(|path| path.as_str().starts_with(prefix));
                found.extend(
                    near.filter(|path| task.writes(path) && !task.outputs.contains(path))
                        .cloned(),
                );
            });
        }
        found.sort();
        found.dedup();
        found
    }

    /// The outputs that no block declares any more.
    pub fn undeclared(&self) -> Vec<ProjectPath> {
        let project = self.graph.project();
        let generated = &self.graph.loaded.generated;
        if !project.is_whole || self.graph.loaded.past {
            return Vec::new();
        }
        self.record.read(|it| {
            it.0.keys()
                .filter(|path| generated.maker(path).is_none())
                .cloned()
                .collect()
        })
    }

    /// Gives a note if an earlier file had to be kept.
    pub fn write(&self, path: &ProjectPath, bytes: &[u8], mode: u32) -> Result<Option<String>> {
        let file = path.absolute(self.graph.root());
        let mode = narrowed(mode, mode_of(&file));
        let digest = Digest::of(bytes);
        let note = self.keep_unless_known(path, &file, digest)?;
        write_atomic(&file, bytes, mode).context(|| format!("cannot write {path}"))?;
        self.note(path, digest);
        Ok(note)
    }

    /// `old` is what was at `path`, and is about to go. It is kept, unless tfgraph wrote it, git has it,
    /// or it has the `new` content.
    pub fn keep_unless_known(
        &self,
        path: &ProjectPath,
        old: &Path,
        new: Digest,
    ) -> Result<Option<String>> {
        let is_known = |digest: Digest| {
            digest == new || self.has_written(path, digest) || self.is_in_git(path, old)
        };
        let disk = self.graph.files.fresh();
        match disk.probe(&ProjectPath::from_absolute(self.graph.root(), old)) {
            Probe::File { digest, .. } if !is_known(digest) => {}
            Probe::Unreadable => {}
            _ => return Ok(None),
        }
        let place = self.keep(path, old)?;
        Ok(Some(format!(
            "the earlier {path} was not as tfgraph wrote it, and is now {place}"
        )))
    }

    /// The same for a copy of a file that a task has changed or removed, and that is not its own. What the
    /// task left there the last time is no loss.
    pub fn keep_replaced(&self, path: &ProjectPath, copy: &Path) -> Result<Option<String>> {
        let (disk, cache) = (self.graph.files.fresh(), self.graph.cache());
        let key = self.graph.hash().key("left by a task", path);
        let earlier: Option<Digest> = cache.get_local(&key, VERSION);
        let now = digest_of(&disk, path).unwrap_or_else(|| Digest::of(&[]));
        cache.put_local(&key, VERSION, &now);
        if earlier.is_some()
            && earlier == digest_of(&disk, &ProjectPath::from_absolute(self.graph.root(), copy))
        {
            return Ok(None);
        }
        self.keep_unless_known(path, copy, now)
    }

    pub fn is_ignored(&self, path: &ProjectPath) -> bool {
        is_dispensable(&self.graph.files.fresh(), &ProjectPath::root(), path)
    }

    /// Moves `old` to a new place for what was at `path`, and names that.
    pub fn keep(&self, path: &ProjectPath, old: &Path) -> Result<String> {
        let top = self.graph.workdir().path().join(KEPT_DIR);
        let mut places = (1..).map(|number: u32| top.join(number.to_string()).join(path.as_str()));
        let place: PathBuf = places
            .find(|it| it.symlink_metadata().is_err())
            .unwrap_or_default();
        move_file(old, &place).context(|| format!("cannot keep the earlier {path}"))?;
        let shown = place
            .strip_prefix(self.graph.root())
            .unwrap_or(&place)
            .display();
        Ok(shown.to_string())
    }

    /// `file` is where the output lies now.
    pub fn is_as_written(&self, path: &ProjectPath, file: &Path) -> bool {
        let disk = self.graph.files.fresh();
        let digest = digest_of(&disk, &ProjectPath::from_absolute(self.graph.root(), file));
        digest.is_some_and(|digest| self.has_written(path, digest))
    }

    /// Why an output that nothing declares any more must stay.
    fn reason_to_keep(&self, path: &ProjectPath, file: &Path) -> Option<&'static str> {
        if !self.is_as_written(path, file) {
            return Some("it has been edited");
        }
        let literal = format!(":(literal){path}");
        let is_tracked = || {
            self.git(&["ls-files", "--error-unmatch", "--", &literal])
                .is_some()
        };
        (!self.is_ignored(path) && is_tracked()).then_some("git tracks it")
    }

    /// Removes an output that is not made any more, if that loses nothing. Says what it did.
    pub fn withdraw(&self, path: &ProjectPath) -> Option<String> {
        let file = path.absolute(self.graph.root());
        let told = file
            .is_file()
            .then(|| match self.reason_to_keep(path, &file) {
                Some(reason) => format!("nothing writes {path} any more; it stays, since {reason}"),
                None => self.remove(path, "nothing writes any more"),
            });
        self.forget(path);
        told
    }

    /// The same for a file that a task has written for other inputs. It goes even if git tracks it, or it would stay in the plan.
    pub fn withdraw_surplus(&self, path: &ProjectPath) -> Option<String> {
        let is_ours = self.is_as_written(path, &path.absolute(self.graph.root()));
        self.forget(path);
        is_ours.then(|| self.remove(path, "nothing writes any more"))
    }

    /// The same for a template's output that tells of a unit which is gone.
    pub fn withdraw_after_destroy(&self, path: &ProjectPath, id: &str) -> Option<String> {
        let digest = digest_of(&self.graph.files.fresh(), path)?;
        if !self.has_written(path, digest) {
            return Some(format!(
                "{path} may still tell of {id}; it stays, since it is not as tfgraph wrote it here"
            ));
        }
        self.forget(path);
        Some(self.remove(path, &format!("told of {id}")))
    }

    fn remove(&self, path: &ProjectPath, why: &str) -> String {
        match fs::remove_file(path.absolute(self.graph.root())) {
            Ok(()) => {
                self.remove_empty_dirs_above(path);
                format!("removed {path}, which {why}")
            }
            Err(error) => format!("cannot remove {path}, which {why}: {error}"),
        }
    }

    /// A directory that some output will need stays.
    pub fn remove_empty_dirs_above(&self, path: &ProjectPath) {
        let is_needed = |dir: &ProjectPath| {
            self.graph
                .loaded
                .generated
                .under(dir)
                .any(|it| it.under(dir).is_some())
        };
        let mut dir = path.parent();
        while !dir.is_root()
            && !is_needed(&dir)
            && fs::remove_dir(dir.absolute(self.graph.root())).is_ok()
        {
            dir = dir.parent();
        }
    }

    fn is_in_git(&self, path: &ProjectPath, file: &Path) -> bool {
        let id = self.git(&[
            "hash-object",
            &format!("--path={path}"),
            "--",
            &file.to_string_lossy(),
        ]);
        id.is_some_and(|id| self.git(&["cat-file", "-e", id.trim()]).is_some())
    }

    /// `None` if it fails, as it does outside a repository.
    fn git(&self, args: &[&str]) -> Option<String> {
        let git = Git {
            dir: self.graph.files.root(),
            env: &[],
            scratch: &self.graph.workdir().scratch(),
            cancel: self.graph.cancel(),
            timeout: None,
        };
        Some(String::from_utf8_lossy(&git.run(args).ok()?).into_owned())
    }
}
