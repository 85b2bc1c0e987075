//! The layers that lean on how engines and servers behave, each driven directly.

mod cache;
mod calls;
mod init;
mod state;

use std::sync::Arc;

use crate::engine::{Engine, EngineDir, Engines, Failure, InitSpec, Installer, Permit, StateWrite};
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
            state: stack.into(),
            workspace: "default".into(),
            lock: None,
            cancel: &self.cancel,
            timeout: None,
            on_line: None,
        }
    }

    #[expect(clippy::disallowed_methods, reason = "these tests lie below the gate")]
    fn permit(&self, engine_dir: &EngineDir, write: StateWrite) -> Permit {
        let lock = self
            .workdir
            .lock("unit", || {}, &|| false)
            .unwrap()
            .unwrap();
        Permit::grant("unit", engine_dir.state.clone(), write, Arc::new(lock))
    }

    fn apply(&self, engine_dir: &EngineDir) -> Result<(), Failure> {
        let write = StateWrite::Plan(engine_dir.plan_digest().unwrap());
        engine_dir.apply(self.permit(engine_dir, write), &[])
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
        modules_beside_code: false,
        is_for_hosted_plan: false,
        providers,
        calls: vec![],
        backend: Digest::of(b""),
        backend_config: vec![],
        skips_backend: false,
        upgrade: false,
        force: false,
    }
}
