//! The checkout's store of downloaded modules. The engine's own `get` fetches each package once. It
//! is kept under the digest of its content, where analysis reads it and `init` copies it from.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use super::address::ModuleSource;
use super::package::{Package, VERSION};
use super::source_cache::{SourceCache, is_intact};
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::files::{Workdir, copy_tree, make_dir, remove_all, tree_digest, write_atomic};
use crate::lang::escape_hcl;
use crate::process::{Cancel, Git, Rules, run_to_end};
use crate::secrets::Mask;

pub struct Fetcher<'a> {
    workdir: &'a Workdir,
    cancel: &'a Cancel,
    upgrade: bool,
}

impl<'a> Fetcher<'a> {
    pub fn new(workdir: &'a Workdir, cancel: &'a Cancel, upgrade: bool) -> Fetcher<'a> {
        Fetcher {
            workdir,
            cancel,
            upgrade,
        }
    }

    /// `env` holds the variables and credentials of a unit that wants the package.
    pub fn fetch(
        &self,
        source: &ModuleSource,
        engine: &str,
        env: &[(String, String)],
    ) -> Result<()> {
        self.download(source, engine, env).map_err(|error| {
            let mask = Mask::default();
            let secrets = source
                .credentials()
                .into_iter()
                .chain(env.iter().map(|(_, value)| value.clone()));
            secrets.for_each(|secret| mask.add(&secret));
            let detail = error
                .detail
                .clone()
                .unwrap_or_else(|| error.message.clone());
            Diagnostic::new(format!("cannot fetch the module {}", source.public()))
                .detail(mask.text(&detail))
        })
    }

    /// The same for a stack's own source. One that is pinned is shared by the user's checkouts, and
    /// only one process fetches it.
    pub fn fetch_source(
        &self,
        source: &ModuleSource,
        engine: &str,
        env: &[(String, String)],
    ) -> Result<()> {
        let cache = SourceCache::open(source, self.store());
        let _lock = cache.lock(self.cancel);
        if !self.upgrade && cache.provide() {
            return Ok(());
        }
        // The engine would fail over a mistyped directory, and so fail the package's other users.
        self.fetch(&source.package(), engine, env)?;
        cache.collect();
        Ok(())
    }

    /// Takes it from the user's cache if it is there.
    pub fn adopt_source(&self, source: &ModuleSource) {
        let cache = SourceCache::open(source, self.store());
        let _lock = cache.lock(self.cancel);
        cache.provide();
    }

    fn store(&self) -> PathBuf {
        self.workdir.path().join("modules")
    }

    fn download(
        &self,
        source: &ModuleSource,
        engine: &str,
        env: &[(String, String)],
    ) -> Result<()> {
        let scratch = self.workdir.scratch();
        let dir = make_dir(&scratch).and_then(|()| tempfile::tempdir_in(&scratch));
        let dir = dir.context(|| "cannot make a directory for it")?;
        let version = source
            .version
            .as_ref()
            .map(|it| format!("  version = \"{}\"\n", escape_hcl(it)));
        let code = format!(
            "module \"m\" {{\n  source = \"{}\"\n{}}}\n",
            escape_hcl(&source.written),
            version.unwrap_or_default()
        );
        fs::write(dir.path().join("main.tf"), code).context(|| "cannot write its call")?;

        let installed = self.get(engine, dir.path(), env)?;
        self.keep(source, &dir.path().join("data/modules"), installed)
            .context(|| "cannot store it")
    }

    fn get(&self, engine: &str, dir: &Path, env: &[(String, String)]) -> Result<Installed> {
        let mut command = Command::new(engine);
        command.args(["get", "-no-color"]).current_dir(dir);
        command.envs(env.iter().cloned());
        command
            .env("PWD", dir)
            .env("TF_DATA_DIR", "data")
            .env("CHECKPOINT_DISABLE", "1");
        for name in [
            "TF_CLI_ARGS",
            "TF_CLI_ARGS_get",
            "TF_WORKSPACE",
            "TFGRAPH_CACHE_KEY",
        ] {
            command.env_remove(name);
        }
        let rules = Rules {
            cancel: self.cancel,
            lock: None,
            timeout: None,
            precious: false,
        };
        let ran = run_to_end(command, &self.workdir.scratch(), &rules)
            .context(|| format!("cannot run `{engine}`"))?;
        // `get` also fails once the module is whole: Terraform wants its required arguments, and a
        // module that it calls may need values to be fetched.
        let installed = Installed::in_manifest(&dir.join("data/modules"))
            .or_else(|| Installed::in_output(&String::from_utf8_lossy(&ran.stdout)));
        installed
            .filter(|_| !self.cancel.is_requested())
            .ok_or_else(|| Diagnostic::new("`get` failed").detail(ran.stderr.trim()))
    }

    /// Whether a `ref` that is named like a release is none of the clone's tags.
    fn lacks_tag(&self, source: &ModuleSource, clone: &Path) -> bool {
        let Some(name) = source.release().filter(|_| clone.join(".git").is_dir()) else {
            return false;
        };
        let git = Git {
            dir: clone,
            env: &[],
            scratch: &self.workdir.scratch(),
            cancel: self.cancel,
            timeout: None,
        };
        git.run(&[
            "--git-dir=.git",
            "show-ref",
            "--verify",
            &format!("refs/tags/{name}"),
        ])
        .is_err()
    }

    fn keep(&self, source: &ModuleSource, modules: &Path, installed: Installed) -> io::Result<()> {
        let Installed { dir, version } = installed;
        let files = modules.join("m");
        let content = tree_digest(&files, |name| name != ".git")?.short();
        let store = self.store();
        let target = store.join(&content);
        if target.is_dir() && !is_intact(&store, &content) {
            remove_all(&target)?;
        }
        if !target.is_dir() {
            make_dir(&store)?;
            let copy = modules.join("copy");
            copy_tree(&files, &copy)?;
            // Another process may have stored the same content meanwhile.
            fs::rename(&copy, &target)
                .or_else(|error| if target.is_dir() { Ok(()) } else { Err(error) })?;
        }
        let subdir = ProjectPath::new(source.subdir());
        let base = match subdir.is_root() {
            true => &dir,
            false => dir
                .strip_suffix(subdir.as_str())
                .ok_or_else(|| io::Error::other("it lies in an unexpected directory"))?,
        };
        let package = Package {
            content,
            dir: base.to_owned(),
            is_of_a_branch: self.lacks_tag(source, &files),
            version,
        };
        write_atomic(
            &store.join(source.record_name()),
            &serde_json::to_vec(&(VERSION, package))?,
            0o600,
        )
    }
}

/// What `get` made of the call `m`.
struct Installed {
    /// Within its package.
    dir: String,
    version: Option<String>,
}

impl Installed {
    fn new(dir: &str, version: Option<&str>) -> Option<Installed> {
        let dir = dir.strip_prefix("data/modules/m")?.trim_start_matches('/');
        Some(Installed {
            dir: dir.to_owned(),
            version: version.map(str::to_owned),
        })
    }

    fn in_manifest(modules: &Path) -> Option<Installed> {
        let bytes = fs::read(modules.join("modules.json")).ok()?;
        let manifest: serde_json::Value = serde_json::from_slice(&bytes).ok()?;
        let record = manifest["Modules"]
            .as_array()?
            .iter()
            .find(|it| it["Key"] == "m")?;
        Installed::new(record["Dir"].as_str()?, record["Version"].as_str())
    }

    /// After an error there is no manifest. The engine prints `Downloading SOURCE [VERSION] for m...`
    /// and, once it has it, `- m in DIR`.
    fn in_output(text: &str) -> Option<Installed> {
        let dir = text.lines().find_map(|line| line.strip_prefix("- m in "))?;
        let download = text
            .lines()
            .find_map(|line| line.strip_prefix("Downloading ")?.strip_suffix(" for m..."))?;
        let version = download.rsplit_once(' ').map(|(_, version)| version);
        Installed::new(dir, version)
    }
}
