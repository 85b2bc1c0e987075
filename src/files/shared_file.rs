//! A file that several processes change at once. Each keeps its own edits, and repeats them on what
//! the file holds when it saves.

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::{Mutex, RwLock};

use super::disk::Stamp;
use super::workdir::Workdir;
use crate::base::{Context, Result};

pub trait Stored: Sized {
    fn load(file: &Path) -> Result<Self>;
    fn store(&self, file: &Path) -> io::Result<()>;
}

type Edit<T> = Box<dyn Fn(&mut T) + Send>;

pub struct SharedFile<T> {
    workdir: Workdir,
    file: PathBuf,
    value: RwLock<T>,
    unsaved: Mutex<Unsaved<T>>,
}

struct Unsaved<T> {
    edits: Vec<Edit<T>>,
    /// Of the file that `value` was read from.
    stamp: Option<Stamp>,
}

fn stamp(file: &Path) -> Option<Stamp> {
    Some(Stamp::of(&file.metadata().ok()?))
}

impl<T: Stored> SharedFile<T> {
    pub fn open(workdir: &Workdir, name: &str) -> Result<SharedFile<T>> {
        let file = workdir.path().join(name);
        let unsaved = Unsaved {
            edits: Vec::new(),
            stamp: stamp(&file),
        };
        Ok(SharedFile {
            workdir: workdir.clone(),
            value: RwLock::new(T::load(&file)?),
            unsaved: Mutex::new(unsaved),
            file,
        })
    }

    pub fn read<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        look(&self.value.read())
    }

    pub fn edit(&self, edit: impl Fn(&mut T) + Send + 'static) {
        let mut unsaved = self.unsaved.lock();
        edit(&mut self.value.write());
        unsaved.edits.push(Box::new(edit));
    }

    /// Learns what other processes have saved.
    pub fn refresh(&self) -> Result<()> {
        self.catch_up(&mut self.unsaved.lock())
    }

    fn catch_up(&self, unsaved: &mut Unsaved<T>) -> Result<()> {
        let now = stamp(&self.file);
        if now == unsaved.stamp {
            return Ok(());
        }
        let mut value = T::load(&self.file)?;
        for edit in &unsaved.edits {
            edit(&mut value);
        }
        *self.value.write() = value;
        unsaved.stamp = now;
        Ok(())
    }

    pub fn save(&self) -> Result<()> {
        let mut unsaved = self.unsaved.lock();
        if unsaved.edits.is_empty() {
            return Ok(());
        }
        let _lock = self.workdir.lock(".records", || (), &|| false)?;
        self.catch_up(&mut unsaved)?;
        let stored = self.value.read().store(&self.file);
        stored.context(|| format!("cannot write {}", self.file.display()))?;
        unsaved.edits.clear();
        unsaved.stamp = stamp(&self.file);
        Ok(())
    }
}
