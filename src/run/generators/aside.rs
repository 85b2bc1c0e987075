//! A task's outputs while it runs. They are out of its way, so that an old one cannot pass for a new one,
//! and they come back if it fails or is killed.

use std::fs;
use std::path::{Path, PathBuf};

use super::outputs::move_file;
use crate::base::{Context, ProjectPath, Result};
use crate::files::{Digest, Workdir, remove_all};

const DIR: &str = "aside";

pub struct Aside {
    dir: PathBuf,
    root: PathBuf,
}

impl Aside {
    /// The task's lock has this name too.
    pub fn name_of(id: &str) -> String {
        Digest::of(id.as_bytes()).short()
    }

    pub fn named(workdir: &Workdir, root: &Path, name: &str) -> Aside {
        Aside {
            dir: workdir.path().join(DIR).join(name),
            root: root.to_owned(),
        }
    }

    /// Puts back what a tfgraph that was killed has left aside. Says whether there was any.
    pub fn recover(workdir: &Workdir, root: &Path) -> Result<bool> {
        let mut found = false;
        for entry in fs::read_dir(workdir.path().join(DIR))
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = entry.file_name().to_string_lossy().into_owned();
            if let Some(_held) = workdir.lock(&name, || (), &|| true)? {
                Aside::named(workdir, root, &name).put_all_back()?;
                found = true;
            }
        }
        Ok(found)
    }

    pub fn place(&self, path: &ProjectPath) -> PathBuf {
        self.dir.join(path.as_str())
    }

    pub fn take(&self, path: &ProjectPath) -> Result<()> {
        move_file(&path.absolute(&self.root), &self.place(path))
            .context(|| format!("cannot set {path} aside"))
    }

    pub fn paths(&self) -> Vec<ProjectPath> {
        let entries = walkdir::WalkDir::new(&self.dir).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files
            .map(|entry| ProjectPath::from_absolute(&self.dir, entry.path()))
            .collect()
    }

    pub fn put_back(&self, path: &ProjectPath) -> Result<()> {
        let problem = || format!("cannot put {} back at {path}", self.place(path).display());
        move_file(&self.place(path), &path.absolute(&self.root)).context(problem)
    }

    pub fn put_all_back(&self) -> Result<()> {
        self.paths()
            .iter()
            .try_for_each(|path| self.put_back(path))?;
        self.discard()
    }

    pub fn discard(&self) -> Result<()> {
        remove_all(&self.dir).context(|| format!("cannot remove {}", self.dir.display()))
    }
}
