//! File events, for exactly the directories that a load has looked into.
//! It does not know what the files mean.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, unbounded};
use notify::event::ModifyKind;
use notify::{
    Config, ErrorKind, Event, EventKind, EventKindMask, PathOp, PollWatcher, RecommendedWatcher,
    RecursiveMode, Watcher,
};

use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Files, Footprint};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The silence that ends a save, and the one that ends a burst of more than [`BURST`] paths, such
/// as a checkout.
const SAVE_SILENCE: Duration = Duration::from_millis(15);
const BURST_SILENCE: Duration = Duration::from_millis(250);
const BURST: usize = 8;
/// Files that never come to rest hold up a build only this long.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

type Notification = notify::Result<Event>;

#[derive(Default)]
pub struct Changes {
    /// A directory stands for all that is under it.
    pub paths: HashSet<ProjectPath>,
}

impl Changes {
    pub fn everything() -> Changes {
        Changes {
            paths: [ProjectPath::root()].into(),
        }
    }
}

pub struct FileWatcher {
    root: PathBuf,
    watcher: Box<dyn Watcher>,
    events: Receiver<Notification>,
    watched: BTreeSet<PathBuf>,
    /// One recursive watch serves all of the project's directories. macOS allows only about twenty watches.
    is_recursive: bool,
    unwatched: Vec<ProjectPath>,
    footprint: Footprint,
    history: PathBuf,
    history_changed: bool,
}

/// `Ok` for a directory that is gone or closed to us, of which the build will say what there is to
/// say.
fn tolerate(error: notify::Error) -> Result<()> {
    let setting = match &error.kind {
        ErrorKind::MaxFilesWatch => "max_user_watches",
        ErrorKind::Io(cause)
            if cause.raw_os_error() == Some(rustix::io::Errno::MFILE.raw_os_error()) =>
        {
            "max_user_instances"
        }
        _ => return Ok(()),
    };
    Err(
        Diagnostic::new("the system allows no more file watches").hint(format!(
            "raise `fs.inotify.{setting}` with sysctl, or run `tfgraph watch --poll`"
        )),
    )
}

impl FileWatcher {
    pub fn new(root: &Path, history: PathBuf, poll: bool) -> Result<FileWatcher> {
        let (send, events) = unbounded();
        let handler = move |event| drop(send.send(event));
        let config = Config::default()
            .with_poll_interval(POLL_INTERVAL)
            .with_event_kinds(EventKindMask::CORE);
        fn boxed(watcher: impl Watcher + 'static) -> Box<dyn Watcher> {
            Box::new(watcher)
        }
        let watcher = if poll {
            PollWatcher::new(handler, config).map(boxed)
        } else {
            RecommendedWatcher::new(handler, config).map(boxed)
        };
        let mut watcher = watcher.map_err(|error| {
            let other = Diagnostic::new(format!("cannot watch files: {error}"))
                .hint("run `tfgraph watch --poll`");
            tolerate(error).err().unwrap_or(other)
        })?;
        let is_recursive = cfg!(target_os = "macos") && !poll;
        if is_recursive {
            watcher
                .watch(root, RecursiveMode::Recursive)
                .or_else(tolerate)?;
        }
        Ok(FileWatcher {
            is_recursive,
            root: root.to_owned(),
            watcher,
            events,
            watched: BTreeSet::new(),
            unwatched: Vec::new(),
            footprint: Footprint::default(),
            history,
            history_changed: false,
        })
    }

    pub fn events(&self) -> Receiver<Notification> {
        self.events.clone()
    }

    /// Directories that were looked into and make no events.
    pub fn unwatched(&self) -> &[ProjectPath] {
        &self.unwatched
    }

    pub fn take_history_event(&mut self) -> bool {
        std::mem::take(&mut self.history_changed)
    }

    fn name(&self, path: &Path) -> ProjectPath {
        ProjectPath::from_absolute(&self.root, path)
    }

    /// Watches what `files` was asked about, and returns the directories that are new to it.
    pub fn follow(&mut self, files: &Files) -> Result<Changes> {
        self.footprint = files.footprint();
        let is_private = |dir: &ProjectPath| {
            dir.as_str()
                .split('/')
                .any(|name| matches!(name, ".git" | ".terraform" | ".tfgraph"))
                && !dir.is_outside()
        };
        let (private, public): (Vec<_>, Vec<_>) = self
            .footprint
            .directories
            .iter()
            .cloned()
            .partition(is_private);
        self.unwatched = private;
        let wanted = public
            .iter()
            .map(|dir| dir.absolute(&self.root))
            .chain(self.history.parent().map(Path::to_owned));
        let wanted: BTreeSet<PathBuf> = wanted.collect();
        let new: Vec<PathBuf> = wanted.difference(&self.watched).cloned().collect();
        let dropped = self.watched.difference(&wanted).map(PathOp::unwatch);
        self.update(
            dropped
                .chain(new.iter().map(PathOp::watch_non_recursive))
                .collect(),
        )?;
        self.watched = wanted;
        Ok(Changes {
            paths: new.iter().map(|dir| self.name(dir)).collect(),
        })
    }

    fn update(&mut self, mut operations: Vec<PathOp>) -> Result<()> {
        operations.retain(|it| !(self.is_recursive && it.as_path().starts_with(&self.root)));
        while !operations.is_empty() {
            let Err(failure) = self.watcher.update_paths(operations) else {
                break;
            };
            tolerate(failure.source)?;
            operations = failure.remaining;
        }
        Ok(())
    }

    /// A watch stays with a directory that moves, and ends with one that is removed.
    fn release(&mut self, path: &Path) -> Result<()> {
        let under: Vec<_> = self
            .watched
            .range(path.to_owned()..)
            .take_while(|dir| dir.starts_with(path))
            .cloned()
            .collect();
        for dir in &under {
            self.watched.remove(dir);
        }
        self.update(under.into_iter().map(PathOp::unwatch).collect())
    }

    /// Takes `first` and all further events until the files come to rest.
    pub fn collect(&mut self, first: Option<Notification>, files: &Files) -> Result<Changes> {
        let mut changes = Changes::default();
        let started = Instant::now();
        let mut deadline = started;
        let mut next = first.or_else(|| self.events.try_recv().ok());
        while let Some(notification) = next {
            match notification {
                Ok(event) => {
                    if self.note(&event, files, &mut changes)? {
                        let is_burst = changes.paths.len() > BURST;
                        let silence = if is_burst {
                            BURST_SILENCE
                        } else {
                            SAVE_SILENCE
                        };
                        deadline = Instant::now() + silence;
                    }
                }
                Err(error) => tolerate(error)?,
            }
            if started.elapsed() >= LONGEST_WAIT {
                break;
            }
            next = self.events.recv_deadline(deadline).ok();
        }
        Ok(changes)
    }

    /// Says whether the event could alter any answer that `files` gave.
    fn note(&mut self, event: &Event, files: &Files, changes: &mut Changes) -> Result<bool> {
        if event.need_rescan() {
            self.release(Path::new("/"))?;
            changes.paths.insert(ProjectPath::root());
            return Ok(true);
        }
        let in_place = matches!(
            event.kind,
            EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_))
        );
        let mut counts = false;
        for path in &event.paths {
            if path.parent() == self.history.parent() {
                self.history_changed |= *path == self.history;
                continue;
            }
            let is_wanted = [Some(path.as_path()), path.parent()]
                .into_iter()
                .flatten()
                .any(|it| self.watched.contains(it));
            if self.is_recursive && !is_wanted {
                continue;
            }
            if !in_place {
                self.release(path)?;
            }
            let name = self.name(path);
            let aliases = &self.footprint.aliases;
            let listed = !name.is_outside()
                || self
                    .footprint
                    .listed_aliases
                    .contains(path.parent().unwrap_or(path));
            if files.knows(&name) || aliases.contains(path) || listed && !in_place {
                changes.paths.insert(name);
                counts = true;
            }
        }
        Ok(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_watches_names_the_setting_and_polling() {
        let hint = tolerate(notify::Error::new(ErrorKind::MaxFilesWatch))
            .unwrap_err()
            .hint
            .clone()
            .unwrap();
        assert!(hint.contains("fs.inotify.max_user_watches") && hint.contains("--poll"));
        assert_eq!(tolerate(notify::Error::path_not_found()), Ok(()));
    }
}
