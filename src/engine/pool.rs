//! What the engine calls of one run share.

use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, bounded};

use super::installer::Installer;
use crate::host::Schemas;

pub struct EnginePool<'a> {
    pub installer: &'a Installer,
    /// For each call but an apply.
    pub timeout: Option<Duration>,
    /// `init` chooses versions anew.
    pub upgrade: bool,
    /// `None` where no provider is to be hosted.
    pub schemas: Option<&'a Schemas>,
    /// Holds one token for each engine that runs.
    slots: (Sender<()>, Receiver<()>),
}

impl<'a> EnginePool<'a> {
    pub fn new(
        installer: &'a Installer,
        jobs: usize,
        timeout: Option<Duration>,
        upgrade: bool,
        schemas: Option<&'a Schemas>,
    ) -> EnginePool<'a> {
        EnginePool {
            installer,
            timeout,
            upgrade,
            schemas,
            slots: bounded(jobs.max(1)),
        }
    }

    /// Makes an engine call once fewer than `-j` are under way.
    pub fn in_slot<T>(&self, call: impl FnOnce() -> T) -> T {
        let _ = self.slots.0.send(());
        let result = call();
        let _ = self.slots.1.recv();
        result
    }
}
