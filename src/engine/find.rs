//! Finds an engine's program and asks what it is. It does not choose between engines.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use super::pins::Pin;
use crate::base::{Context, Diagnostic, Once, Result, inherited_variables};
use crate::files::{Digest, Entry, Stamp, Workdir, load_value, save_value};
use crate::lang::{Flavor, VERSION_FILES};
use crate::process::{Cancel, Rules, run_to_end};

const VERSION: u32 = 1;
const VERSION_VARIABLES: [&str; 5] = ["ASDF_", "MISE_", "TENV_", "TFENV_", "TOFUENV_"];
/// Long enough for a version manager to download the engine.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct Engine {
    pub flavor: Flavor,
    pub program: PathBuf,
    pub version: String,
    /// No script or shim stands in front of it.
    pub is_native: bool,
    /// The version managers' files in and above the stack's directory, nearest first.
    pub version_files: Vec<PathBuf>,
    /// What one of those asks for in its place.
    pub unmet_pin: Option<Pin>,
}

impl Engine {
    /// Whether it is older than 1.`minor`.
    pub fn is_before(&self, minor: u32) -> bool {
        let mut numbers = self.version.split('.').map(str::parse::<u32>);
        matches!((numbers.next(), numbers.next()), (Some(Ok(major)), Some(Ok(own))) if (major, own) < (1, minor))
    }

    /// OpenTofu from 1.8 on reads variables in the backend, in `encryption` and in module sources, so in
    /// nearly every command.
    pub fn evaluates_early(&self) -> bool {
        self.flavor == Flavor::Tofu && !self.is_before(8)
    }

    /// Before 1.11, OpenTofu refuses variables on the command line of a saved plan's apply.
    pub fn takes_variables_again(&self) -> bool {
        self.flavor == Flavor::Tofu && !self.is_before(11)
    }

    fn supported(self) -> Result<Engine> {
        let oldest = if self.flavor == Flavor::Tofu { 6 } else { 5 };
        if !self.is_before(oldest) {
            return Ok(self);
        }
        let name = self.flavor.program();
        Err(Diagnostic::new(format!(
            "tfgraph needs {name} 1.{oldest} or newer, and this is {}",
            self.version
        ))
        .hint("upgrade it, or choose another with `--engine`"))
    }
}

type Variables = BTreeMap<String, String>;
/// A program, with the files and the unit's variables that may steer it.
type Question = (String, Vec<PathBuf>, Variables);

pub struct Engines {
    dir: PathBuf,
    variables: Variables,
    above: Once<PathBuf, Vec<PathBuf>>,
    found: Once<Question, Result<Arc<Engine>>>,
}

impl Engines {
    pub fn new(workdir: &Workdir) -> Engines {
        let variables = inherited_variables()
            .filter(|(name, _)| steers(name))
            .collect();
        let dir = workdir.path().join("engines");
        Engines {
            dir,
            variables,
            above: Once::default(),
            found: Once::default(),
        }
    }

    /// Forgets what holds for one build only.
    pub fn reset(&self) {
        self.above.clear();
        self.found.clear();
    }

    /// `program` is a name or a path, and `env` the unit's own variables.
    /// `listed` is what lies in `stack_dir`.
    pub fn find(
        &self,
        program: &str,
        stack_dir: &Path,
        listed: &[Entry],
        env: &[(String, String)],
    ) -> Result<Arc<Engine>> {
        let own = Variables::from_iter(env.iter().filter(|(name, _)| steers(name)).cloned());
        let files = self.version_files(stack_dir, listed);
        self.found
            .get((program.to_owned(), files.clone(), own.clone()), || {
                let mut variables = self.variables.clone();
                variables.extend(own);
                let program = locate(program, variables.get("PATH"))?;
                let memory = identity(&program, &files, &variables)
                    .map(|identity| self.dir.join(identity.short()));
                let is_native = memory.is_some();
                let remembered = memory
                    .as_ref()
                    .and_then(|file| load_value::<String>(file, VERSION));
                let answer = remembered
                    .clone()
                    .map_or_else(|| self.ask(&program, stack_dir, env), Ok)?;
                let (flavor, version) = parse(&answer).ok_or_else(|| {
                    Diagnostic::new(format!(
                        "{} is neither Terraform nor OpenTofu",
                        program.display()
                    ))
                    .detail(format!(
                        "Asked for its version, it said: {}",
                        answer.lines().next().unwrap_or("nothing")
                    ))
                })?;
                if let (Some(file), None) = (memory, remembered) {
                    let _ = save_value(&file, VERSION, &answer);
                }
                let engine = Engine {
                    unmet_pin: Pin::unmet(&files, flavor, &version),
                    flavor,
                    program,
                    version,
                    is_native,
                    version_files: files,
                };
                engine.supported().map(Arc::new)
            })
    }

    /// The directories above a stack are probed once for all its neighbours.
    fn version_files(&self, stack_dir: &Path, listed: &[Entry]) -> Vec<PathBuf> {
        let own = listed
            .iter()
            .filter(|entry| VERSION_FILES.contains(&entry.name.as_str()));
        let mut files: Vec<_> = own.map(|entry| stack_dir.join(&entry.name)).collect();
        let parent = stack_dir.parent().unwrap_or(stack_dir);
        files.extend(self.above.get(parent.to_owned(), || {
            let candidates = parent
                .ancestors()
                .flat_map(|dir| VERSION_FILES.map(|name| dir.join(name)));
            candidates.filter(|file| file.is_file()).collect()
        }));
        files
    }

    fn ask(&self, program: &Path, stack_dir: &Path, env: &[(String, String)]) -> Result<String> {
        let dir = stack_dir
            .ancestors()
            .find(|dir| dir.is_dir())
            .unwrap_or(stack_dir);
        let mut command = Command::new(program);
        command
            .arg("version")
            .current_dir(dir)
            .env("PWD", dir)
            .envs(env.iter().cloned());
        command
            .env("CHECKPOINT_DISABLE", "1")
            .env("TF_DATA_DIR", self.dir.join("none"));
        command
            .env_remove("TF_CLI_ARGS")
            .env_remove("TF_CLI_ARGS_version");
        let rules = Rules {
            cancel: &Cancel::signalled(),
            lock: None,
            timeout: Some(PATIENCE),
            precious: false,
        };
        let ran = run_to_end(command, &self.dir, &rules)
            .context(|| format!("cannot run {}", program.display()))?;
        if !ran.success {
            let message = format!("`{} version` failed ({})", program.display(), ran.status);
            return Err(Diagnostic::new(message).detail(ran.stderr.trim()));
        }
        Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
    }
}

fn steers(variable: &str) -> bool {
    variable == "PATH"
        || VERSION_VARIABLES
            .iter()
            .any(|prefix| variable.starts_with(prefix))
}

fn locate(program: &str, search: Option<&String>) -> Result<PathBuf> {
    which::which_in(program, search, std::env::current_dir().unwrap_or_default()).map_err(|_| {
        let why = if program.contains('/') { "is not an executable file" } else { "is not installed, or not on PATH" };
        Diagnostic::new(format!("the engine `{program}` {why}")).hint(
            "install OpenTofu (`tofu`) or Terraform (`terraform`), or choose one with --engine, TFGRAPH_ENGINE or \
             `engine` in the Buildfile's `project` block",
        )
    })
}

/// All that the version depends on, if the program is the engine itself. A shim's answer can change
/// at any time.
fn identity(program: &Path, files: &[PathBuf], variables: &Variables) -> Option<Digest> {
    let real = program.canonicalize().ok()?;
    let (mut file, mut magic) = (File::open(&real).ok()?, [0; 4]);
    file.read_exact(&mut magic).ok()?;
    let native = matches!(
        &magic,
        b"\x7fELF" | b"\xcf\xfa\xed\xfe" | b"\xca\xfe\xba\xbe"
    );
    // tenv's shims are native programs that bear the engines' names.
    let is_engine = native && matches!(real.file_name()?.to_str()?, "tofu" | "terraform");
    let pins: Vec<_> = files.iter().map(|file| fs::read(file).ok()).collect();
    let stamp = Stamp::of(&file.metadata().ok()?);
    let variables: Vec<_> = variables
        .iter()
        .filter(|(name, _)| *name != "PATH")
        .collect();
    (is_engine && !real.with_file_name("tenv").exists())
        .then(|| Digest::of_value(&(real.to_string_lossy(), stamp, pins, variables)))
}

fn parse(answer: &str) -> Option<(Flavor, String)> {
    answer.lines().find_map(|line| {
        let (name, version) = line.trim().split_once(" v")?;
        let flavor = match name {
            "Terraform" => Flavor::Terraform,
            "OpenTofu" => Flavor::Tofu,
            _ => return None,
        };
        version
            .starts_with(|first: char| first.is_ascii_digit())
            .then(|| (flavor, version.to_owned()))
    })
}
