//! The mark of a task's run that has not ended. After a kill, it tells what that run wrote from what was there before.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::aside::Aside;
use crate::base::{Context, ProjectPath, Result};
use crate::files::{Workdir, load_value, remove_all, save_value};

const DIR: &str = "unfinished";
const VERSION: u32 = 1;

pub struct Unfinished(PathBuf);

impl Unfinished {
    pub fn of(workdir: &Workdir, id: &str) -> Unfinished {
        Unfinished(workdir.path().join(DIR).join(Aside::name_of(id)))
    }

    /// The files under the task's globs when that run began.
    pub fn files_before(&self) -> Option<BTreeSet<ProjectPath>> {
        load_value(&self.0, VERSION)
    }

    pub fn begin(&self, present: &BTreeSet<ProjectPath>) -> Result<()> {
        save_value(&self.0, VERSION, present)
            .context(|| format!("cannot write {}", self.0.display()))
    }

    pub fn end(&self) -> Result<()> {
        remove_all(&self.0).context(|| format!("cannot remove {}", self.0.display()))
    }
}
