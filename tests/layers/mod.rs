//! The layers that lean on how engines and servers behave, each driven directly.

mod cache;
mod calls;
mod init;
mod state;

use std::sync::Arc;

use crate::engine::{Engine, EngineDir, Engines, InitSpec, Installer};
use crate::files::{Digest, Workdir};
use crate::process::Cancel;
use crate::support::Project;

/// What one build holds.
struct Build<'a> {
    project: &'a Project,
    workdir: Workdir,
    engine: Arc<Engine>,
    installer: Installer,
    cancel: Cancel,
}

impl<'a> Build<'a> {
    fn new(project: &'a Project) -> Build<'a> {
        let workdir = Workdir::open(&project.root).unwrap();
        let env = Vec::from_iter(project.env.clone());
        let engine = Engines::new(&workdir)
            .find(project.engine, &project.root, &[], &env)
            .unwrap();
        let installer = Installer::new(&workdir).with_packages_in(project.scratch.join("packages"));
        Build {
            project,
            workdir,
            engine,
            installer,
            cancel: Cancel::default(),
        }
    }

    fn engine_dir(&self, stack: &str) -> EngineDir<'_> {
        let own = self.workdir.path().join("units").join(stack);
        EngineDir {
            engine: &self.engine,
            dir: self.project.path(stack),
            data_dir: own.join("data"),
            scratch: own,
            env: Vec::from_iter(self.project.env.clone()),
            unset: std::env::vars().map(|(name, _)| name).collect(),
            workspace: "default".into(),
            lock: None,
            cancel: &self.cancel,
            timeout: None,
            on_line: None,
        }
    }

    fn initialized(&self, stack: &str) -> EngineDir<'_> {
        let engine_dir = self.engine_dir(stack);
        engine_dir.init(&spec(&[]), &self.installer).unwrap();
        engine_dir
    }
}

fn spec(providers: &[&str]) -> InitSpec {
    let providers = providers
        .iter()
        .map(|address| (address.to_string(), Default::default()))
        .collect();
    InitSpec {
        providers,
        calls: vec![],
        backend: Digest::of(b""),
        backend_config: vec![],
        upgrade: false,
        force: false,
    }
}
