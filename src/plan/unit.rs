//! One unit while a run works on it: what is wanted of its plan, and the secrets and notes that its
//! steps collect. It leads to no service and no other unit.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::narrator::Narrator;
use crate::analysis::Graph;
use crate::base::{Context, Result};
use crate::files::{Lock, PrivateFile, Workdir};
use crate::graph::NodeId;
use crate::past::slug;
use crate::process::{Cancel, wait_for_lock};
use crate::project::UnitSpec;
use crate::secrets::Mask;

pub struct Unit<'a> {
    pub node: NodeId,
    pub spec: &'a UnitSpec,
    pub goal: Goal,
    /// Stops this unit alone.
    pub cancel: Cancel,
    pub mask: Mask,
    workdir: &'a Workdir,
    notes: Mutex<Vec<String>>,
    /// What each policy said as it passed, by the hook's name.
    remarks: Mutex<BTreeMap<String, String>>,
}

/// What a plan is for, beyond following the code.
#[derive(Clone, Default)]
pub struct Goal {
    pub destroy: bool,
    pub replace: Vec<String>,
    /// If there are any, the plan leaves out all else.
    pub target: Vec<String>,
}

impl Goal {
    pub fn is_targeted(&self) -> bool {
        !self.target.is_empty()
    }

    /// As `plan` takes it.
    pub fn arguments(&self) -> Vec<String> {
        let mut args = Vec::new();
        if self.destroy {
            args.push("-destroy".to_owned());
        } else {
            args.extend(self.replace.iter().map(|it| format!("-replace={it}")));
        }
        args.extend(self.target.iter().map(|it| format!("-target={it}")));
        args
    }
}

/// Held while an engine works on a unit. The engine inherits it, so it outlives a killed tfgraph.
#[derive(Clone)]
pub struct UnitLock {
    pub lock: Arc<Lock>,
    /// Another process had it, and may have changed the unit's state.
    pub was_contended: bool,
}

impl<'a> Unit<'a> {
    pub fn new(graph: &'a Graph<'a>, node: NodeId) -> Unit<'a> {
        Unit {
            node,
            spec: graph.unit(node),
            goal: Goal::default(),
            cancel: graph.cancel().child(),
            mask: Mask::default(),
            workdir: graph.workdir(),
            notes: Mutex::default(),
            remarks: Mutex::default(),
        }
    }

    pub fn with_goal(self, goal: Goal) -> Unit<'a> {
        Unit { goal, ..self }
    }

    pub fn id(&self) -> &'a str {
        self.spec.id.as_str()
    }

    pub fn note(&self, note: impl Into<String>) {
        let note = note.into();
        let mut notes = self.notes.lock();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.notes.lock())
    }

    pub fn note_remark(&self, policy: &str, text: &str) {
        self.remarks
            .lock()
            .insert(policy.to_owned(), text.trim_end().to_owned());
    }

    pub fn take_remarks(&self) -> BTreeMap<String, String> {
        let mut remarks = std::mem::take(&mut *self.remarks.lock());
        remarks.retain(|_, text| !text.is_empty());
        remarks
    }

    /// Holds its logs, mirrors and data directories.
    pub fn private_dir(&self) -> PathBuf {
        units_dir(self.workdir).join(slug(self.id()))
    }

    pub fn write_private(&self, name: &str, text: &str) -> Result<PrivateFile> {
        PrivateFile::write(self.private_dir().join(name), text.as_bytes())
    }

    pub fn lock(&self, narrator: &dyn Narrator) -> Result<UnitLock> {
        let mut was_contended = false;
        let waiting = || {
            was_contended = true;
            narrator.line(self.id(), WAITING_FOR_ENGINE);
        };
        let lock = wait_for_lock(
            self.workdir,
            &unit_lock_name(&slug(self.id())),
            waiting,
            &self.cancel,
        )?;
        Ok(UnitLock {
            lock: Arc::new(lock),
            was_contended,
        })
    }

    /// `None` while an engine works on it.
    pub fn try_lock(&self) -> Result<Option<Lock>> {
        self.workdir
            .lock(&unit_lock_name(&slug(self.id())), || (), &|| true)
    }
}

pub const WAITING_FOR_ENGINE: &str = "waiting for an engine that is still running";

pub fn units_dir(workdir: &Workdir) -> PathBuf {
    workdir.path().join("units")
}

pub fn unit_lock_name(slug: &str) -> String {
    format!("unit {slug}")
}

/// The private directory of each unit that this checkout has had, with the unit's slug.
pub fn unit_dirs(workdir: &Workdir) -> Result<Vec<(String, PathBuf)>> {
    let dir = units_dir(workdir);
    if !dir.is_dir() {
        return Ok(Vec::new());
    }
    let named = |entry: fs::DirEntry| {
        (
            entry.file_name().to_string_lossy().into_owned(),
            entry.path(),
        )
    };
    let all = fs::read_dir(&dir).and_then(|entries| entries.map(|it| it.map(named)).collect());
    all.context(|| format!("cannot read {}", dir.display()))
}
