//! The stat cache: digests and listings that are trusted for as long as a path's stamp stays the
//! same.

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::map::Map;
use super::{Digest, Entry, Kind, load_value, save_value};
use crate::base::ProjectPath;

const VERSION: u32 = 2;
/// The largest file that is read into memory. Any file can be probed.
pub const READ_LIMIT: u64 = 64 << 20;

/// What changes whenever a file does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    size: u64,
    inode: u64,
    mode: u32,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Stamp {
        Stamp {
            size: file.size(),
            inode: file.ino(),
            mode: file.mode(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    pub(super) fn permissions(&self) -> u32 {
        self.mode & 0o777
    }

    pub(super) fn is_later_than(&self, other: Stamp) -> bool {
        self.changed > other.changed
    }

    pub(super) fn is_since(&self, moment: SystemTime) -> bool {
        let moment = moment.duration_since(UNIX_EPOCH).unwrap_or_default();
        self.changed >= (moment.as_secs() as i64, moment.subsec_nanos().into())
    }

    pub(super) fn is_executable(&self) -> bool {
        self.mode & 0o100 != 0
    }

    /// Whether any write after `moment` must give another stamp. One within the same tick of the
    /// file system's clock would not, so a file that is this new is read again next time.
    fn is_settled(&self, moment: SystemTime) -> bool {
        let tick = Duration::from_millis(if self.changed.1 == 0 { 2000 } else { 20 });
        let limit = (moment - tick)
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        self.modified.max(self.changed) < (limit.as_secs() as i64, limit.subsec_nanos().into())
    }
}

/// A path with links followed, and whether its own last name is one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stat {
    pub kind: Kind,
    pub symlink: bool,
    pub stamp: Stamp,
}

#[derive(Clone, Serialize, Deserialize)]
enum Content {
    File(Digest),
    Dir(Arc<[Entry]>),
}

#[derive(Serialize, Deserialize)]
struct Known {
    stamp: Stamp,
    content: Content,
    #[serde(skip)]
    used: AtomicBool,
}

impl Known {
    fn at(&self, stamp: Stamp) -> Option<Content> {
        (self.stamp == stamp).then(|| {
            self.used.store(true, Relaxed);
            self.content.clone()
        })
    }
}

pub(super) struct Disk {
    pub root: PathBuf,
    file: Option<PathBuf>,
    /// What earlier processes knew. It never changes, so it is read without a lock.
    saved: HashMap<ProjectPath, Known>,
    learned: Map<ProjectPath, Known>,
    dirty: AtomicBool,
}

impl Disk {
    pub fn open(root: &Path, file: Option<PathBuf>) -> Disk {
        let saved: Vec<(ProjectPath, Known)> = file
            .as_ref()
            .and_then(|file| load_value(file, VERSION))
            .unwrap_or_default();
        Disk {
            root: root.canonicalize().unwrap_or_else(|_| root.to_owned()),
            file,
            saved: saved.into_iter().collect(),
            learned: Map::default(),
            dirty: false.into(),
        }
    }

    pub fn save(&self) {
        let Some(file) = self
            .file
            .as_ref()
            .filter(|_| self.dirty.swap(false, Relaxed))
        else {
            return;
        };
        let is_wanted = |&(path, known): &(&ProjectPath, &Known)| {
            !self.learned.contains_key(path)
                && (known.used.load(Relaxed) || self.stat(path).stamp == known.stamp)
        };
        let mut all = Vec::from_iter(self.saved.iter().filter(is_wanted));
        let learned = Vec::from_iter(&self.learned);
        all.extend(learned.iter().map(|entry| entry.pair()));
        let _ = save_value(file, VERSION, &all);
    }

    pub fn size(&self) -> usize {
        self.saved.len().max(self.learned.len())
    }

    pub fn stat(&self, path: &ProjectPath) -> Stat {
        let path = path.absolute(&self.root);
        let own = fs::symlink_metadata(&path);
        let symlink = own.as_ref().is_ok_and(Metadata::is_symlink);
        let (kind, stamp) = match if symlink { fs::metadata(&path) } else { own } {
            Ok(found) => (kind_of(found.file_type()), Stamp::of(&found)),
            Err(error) => (kind_after(&error), Stamp::default()),
        };
        Stat {
            kind,
            symlink,
            stamp,
        }
    }

    pub fn digest(&self, path: &ProjectPath, stamp: Stamp) -> io::Result<Digest> {
        if let Some(Content::File(digest)) = self.recall(path, stamp) {
            return Ok(digest);
        }
        let (moment, (file, stamp)) = (SystemTime::now(), self.open_file(path)?);
        let digest = Digest(blake3::Hasher::new().update_reader(file)?.finalize().into());
        self.remember(path, stamp, moment, Content::File(digest));
        Ok(digest)
    }

    pub fn read(&self, path: &ProjectPath) -> io::Result<(Arc<[u8]>, Digest)> {
        let (moment, (file, stamp)) = (SystemTime::now(), self.open_file(path)?);
        let mut bytes = Vec::new();
        if stamp.size <= READ_LIMIT {
            bytes.reserve(stamp.size as usize + 1);
            file.take(READ_LIMIT + 1).read_to_end(&mut bytes)?;
        }
        if stamp.size.max(bytes.len() as u64) > READ_LIMIT {
            let message = format!("the file is over the limit of {} MiB", READ_LIMIT >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        let digest = Digest::of(&bytes);
        self.remember(path, stamp, moment, Content::File(digest));
        Ok((bytes.into(), digest))
    }

    pub fn stream(&self, path: &ProjectPath, take: &mut dyn FnMut(&[u8])) -> io::Result<Digest> {
        let mut file = BufReader::with_capacity(1 << 20, self.open_file(path)?.0);
        let mut hasher = blake3::Hasher::new();
        loop {
            let piece = file.fill_buf()?;
            if piece.is_empty() {
                return Ok(Digest(hasher.finalize().into()));
            }
            hasher.update(piece);
            take(piece);
            let length = piece.len();
            file.consume(length);
        }
    }

    /// Links are not followed, since a target can change while the directory does not.
    pub fn list(&self, dir: &ProjectPath, stamp: Stamp) -> io::Result<Arc<[Entry]>> {
        if let Some(Content::Dir(entries)) = self.recall(dir, stamp) {
            return Ok(entries);
        }
        let (moment, mut entries) = (SystemTime::now(), Vec::new());
        let path = dir.absolute(&self.root);
        // A directory that cannot be searched still gives its names.
        fs::metadata(path.join("."))?;
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let kind = match entry.file_type() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                kind => kind?,
            };
            entries.push(match entry.file_name().into_string() {
                Ok(name) => Entry {
                    name,
                    kind: kind_of(kind),
                    symlink: kind.is_symlink(),
                },
                Err(name) => Entry {
                    name: name.to_string_lossy().into(),
                    kind: Kind::Other,
                    symlink: false,
                },
            });
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let entries: Arc<[Entry]> = entries.into();
        if self.stat(dir).stamp == stamp {
            self.remember(dir, stamp, moment, Content::Dir(entries.clone()));
        }
        Ok(entries)
    }

    fn open_file(&self, path: &ProjectPath) -> io::Result<(File, Stamp)> {
        // Without NONBLOCK, a file that has just become a FIFO would hang the build.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(
            path.absolute(&self.root),
            flags,
            Mode::empty(),
        )?);
        match file.metadata()? {
            found if found.is_file() => Ok((file, Stamp::of(&found))),
            found => Err(not_a_file(kind_of(found.file_type()))),
        }
    }

    fn recall(&self, path: &ProjectPath, stamp: Stamp) -> Option<Content> {
        let saved = self.saved.get(path).and_then(|known| known.at(stamp));
        saved.or_else(|| self.learned.get(path)?.at(stamp))
    }

    fn remember(&self, path: &ProjectPath, stamp: Stamp, moment: SystemTime, content: Content) {
        if stamp.is_settled(moment) && self.recall(path, stamp).is_none() {
            self.learned.insert(
                path.clone(),
                Known {
                    stamp,
                    content,
                    used: true.into(),
                },
            );
            self.dirty.store(true, Relaxed);
        }
    }
}

fn kind_of(kind: fs::FileType) -> Kind {
    match (kind.is_file(), kind.is_dir()) {
        (true, _) => Kind::File,
        (_, true) => Kind::Dir,
        _ => Kind::Other,
    }
}

/// What is known of a path for which `stat` has failed.
fn kind_after(error: &io::Error) -> Kind {
    match Errno::from_io_error(error) {
        Some(Errno::NOENT | Errno::NOTDIR) => Kind::Absent,
        // A name with a NUL does not get as far as the system.
        Some(Errno::LOOP | Errno::NAMETOOLONG) | None => Kind::Other,
        Some(_) => Kind::Unreadable,
    }
}

pub(super) fn not_a_file(kind: Kind) -> io::Error {
    match kind {
        Kind::Absent => io::Error::new(io::ErrorKind::NotFound, "no such file"),
        Kind::Dir => io::Error::new(io::ErrorKind::IsADirectory, "it is a directory"),
        Kind::File | Kind::Other => io::Error::other("it is a symlink loop or a special file"),
        Kind::Unreadable => io::Error::new(
            io::ErrorKind::PermissionDenied,
            "a directory above it cannot be searched",
        ),
    }
}
