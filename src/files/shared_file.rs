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

    /// A second file that `load` reads and `store` removes, for changes that cannot wait.
    fn journal(_file: &Path) -> Option<PathBuf> {
        None
    }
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
    stamp: Stamps,
}

type Stamps = [Option<Stamp>; 2];

fn stamp<T: Stored>(file: &Path) -> Stamps {
    [Some(file.to_owned()), T::journal(file)].map(|file| Some(Stamp::of(&file?.metadata().ok()?)))
}

impl<T: Stored> SharedFile<T> {
    pub fn open(workdir: &Workdir, name: &str) -> Result<SharedFile<T>> {
        let file = workdir.path().join(name);
        let unsaved = Unsaved {
            edits: Vec::new(),
            stamp: stamp::<T>(&file),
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
        let now = stamp::<T>(&self.file);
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

    /// Has `write` add a part of the value to the journal, at a cost that does not grow with the rest.
    pub fn save_part(&self, write: impl FnOnce(&T, &Path) -> io::Result<()>) -> Result<()> {
        let mut unsaved = self.unsaved.lock();
        let _lock = self.workdir.lock(".records", || (), &|| false)?;
        self.catch_up(&mut unsaved)?;
        write(&self.value.read(), &self.file)
            .context(|| format!("cannot write {}", self.file.display()))?;
        unsaved.stamp = stamp::<T>(&self.file);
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
        unsaved.stamp = stamp::<T>(&self.file);
        Ok(())
    }
}
