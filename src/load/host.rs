//! Answers what evaluation asks of the world: it runs programs, asks AWS and fetches packages.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::console::ask_console;
use super::sops::Sops;
use crate::analysis::{self, Analyzer, Fetch, Printed};
use crate::base::{Context, Diagnostic, Once, ProjectPath, Result};
use crate::cache::Unlock;
use crate::cloud::Environment;
use crate::files::{Files, Tree, is_a_tools, make_dir, write_atomic};
use crate::lang::Flavor;
use crate::process::{is_installed, run_command};
use crate::project::{Host, Question};
use crate::secrets::Secret;
use crate::sources::{Fetcher, ModuleSource};
use crate::template::RendererCall;

/// Lasts as long as one graph.
pub struct RealHost<'a> {
    analyzer: &'a Analyzer,
    files: Files,
    /// The files are another commit's, so no program runs on them.
    is_past: bool,
    printed: Mutex<Printed>,
    sops: Arc<Sops>,
    answers: Once<Question, Result<String>>,
    packages: Once<String, Result<ProjectPath>>,
}

impl<'a> RealHost<'a> {
    pub fn new(analyzer: &'a Analyzer, files: &Files, is_past: bool) -> RealHost<'a> {
        RealHost {
            analyzer,
            files: files.fresh(),
            is_past,
            printed: Mutex::default(),
            sops: Arc::new(Sops::new(&analyzer.workdir, files.root())),
            answers: Once::default(),
            packages: Once::default(),
        }
    }

    /// For another commit: its commands are taken to print what they have printed for the present one.
    pub fn repeating(self, printed: Printed) -> RealHost<'a> {
        RealHost {
            printed: Mutex::new(printed),
            ..self
        }
    }

    /// A directory that is gone gets the answer on which all others agree.
    fn repeat(&self, argv: &[String], dir: &ProjectPath) -> Option<String> {
        let printed = self.printed.lock();
        let by_dir = printed.get(argv)?;
        let agreed = by_dir
            .values()
            .next()
            .filter(|first| by_dir.values().all(|it| it == *first));
        by_dir.get(dir).or(agreed).cloned()
    }

    /// Opens the cache entries that are sealed under the clear text of some of these files.
    pub fn unlock(&self, files: &Files) -> Unlock {
        let (sops, disk, hash) = (
            self.sops.clone(),
            files.renewed(),
            self.analyzer.hash.clone(),
        );
        Box::new(move |paths: &[ProjectPath]| {
            let disk = disk.renewed();
            let decrypt = |path| sops.decrypt(path, &disk.read(path).ok()?).ok();
            let texts: Vec<Secret> = paths.iter().map(decrypt).collect::<Option<_>>()?;
            Some(hash.digest(&Vec::from_iter(texts.iter().map(Secret::expose))))
        })
    }

    /// For work that is no one unit's.
    fn engine(&self) -> &str {
        let usual = || {
            if which::which("tofu").is_ok() {
                "tofu"
            } else {
                "terraform"
            }
        };
        self.analyzer
            .options
            .engine
            .as_deref()
            .unwrap_or_else(usual)
    }

    fn find_answer(&self, question: &Question) -> Result<String> {
        let root = self.files.root();
        match question {
            Question::Time => Ok(humantime::format_rfc3339_seconds(SystemTime::now()).to_string()),
            Question::Aws(fact, role) => {
                let answer = fact.ask(role.as_ref(), &Environment::of_process([], root.to_owned()));
                answer.map_err(|doubt| {
                    Diagnostic::new(format!("cannot ask AWS who is logged in: {doubt}"))
                })
            }
            Question::Call(call) => ask_console(
                self.engine(),
                call,
                &self.analyzer.workdir.scratch(),
                &self.analyzer.cancel,
            ),
            Question::Command { argv, dir, .. } if self.is_past => self
                .repeat(argv, dir)
                .ok_or_else(|| Diagnostic::new("no program runs on another commit")),
            Question::Command {
                argv, dir, copy_of, ..
            } => {
                if let Some(template) = copy_of {
                    copy_files(&template.absolute(root), &dir.absolute(root))
                        .context(|| format!("cannot copy {template} to {dir}"))?;
                }
                let scratch = self.analyzer.workdir.scratch();
                let ran = run_command(
                    argv,
                    &dir.absolute(root),
                    &[],
                    &scratch,
                    &self.analyzer.cancel,
                )?;
                if !ran.success {
                    return Err(
                        Diagnostic::new(format!("`{}` failed ({})", argv[0], ran.status))
                            .detail(ran.stderr),
                    );
                }
                let printed = String::from_utf8_lossy(&ran.stdout);
                let printed = printed.strip_suffix('\n').unwrap_or(&printed).to_owned();
                self.printed
                    .lock()
                    .entry(argv.clone())
                    .or_default()
                    .insert(dir.clone(), printed.clone());
                Ok(printed)
            }
        }
    }

    fn find_package(&self, address: &str) -> Result<ProjectPath> {
        let Analyzer {
            workdir,
            cancel,
            options,
            ..
        } = self.analyzer;
        let source = ModuleSource::new(address, None, Flavor::Tofu);
        let upgrade = options.renews(&source, &self.files.fresh()) && !self.is_past;
        let is_wanted = upgrade || source.find(&self.files.fresh()).is_none();
        if is_wanted && options.fetch != Fetch::Never && !options.offline {
            Fetcher::new(workdir, cancel, upgrade).fetch_source(&source, self.engine(), &[])?;
        }
        let files = self.files.fresh();
        let package = source.find(&files).ok_or_else(|| {
            Diagnostic::new(format!(
                "its source {} has not been fetched",
                source.public()
            ))
            .hint("`tfgraph check` and `tfgraph build` fetch it, without `--offline`")
        })?;
        Ok(files.resolve(&package.module_dir()))
    }
}

/// Over what is there, which may be a state.
fn copy_files(from: &Path, to: &Path) -> std::io::Result<()> {
    make_dir(to)?;
    let is_copied = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !is_a_tools(&entry.file_name().to_string_lossy())
    };
    for entry in walkdir::WalkDir::new(from)
        .follow_links(true)
        .into_iter()
        .filter_entry(is_copied)
    {
        let entry = entry?;
        let target = to.join(
            entry
                .path()
                .strip_prefix(from)
                .map_err(std::io::Error::other)?,
        );
        if entry.file_type().is_file() && !entry.file_name().to_string_lossy().contains(".tfstate")
        {
            write_atomic(
                &target,
                &std::fs::read(entry.path())?,
                std::fs::metadata(entry.path())?.permissions().mode() & 0o777,
            )?;
        }
    }
    Ok(())
}

impl Host for RealHost<'_> {
    fn answers(&self) -> bool {
        let repeats = || !self.printed.lock().is_empty();
        self.analyzer.options.asks_host && (!self.is_past || repeats())
    }

    fn tells_login(&self) -> bool {
        self.analyzer.options.asks_host
    }

    fn command(&self) -> &str {
        &self.analyzer.options.command
    }

    fn answer(&self, question: &Question) -> Result<String> {
        let mut key = question.clone();
        if let Question::Command {
            dir,
            copy_of,
            is_global: true,
            ..
        } = &mut key
        {
            *copy_of = None;
            *dir = ProjectPath::root();
        }
        self.answers.get(key, || self.find_answer(question))
    }

    fn package(&self, address: &str) -> Result<ProjectPath> {
        self.packages
            .get(address.to_owned(), || self.find_package(address))
    }
}

impl analysis::Host for RealHost<'_> {
    fn render(&self, call: &RendererCall) -> Result<Vec<u8>> {
        let RendererCall {
            source,
            argv,
            env,
            scratch,
        } = *call;
        let (root, program) = (self.files.root(), &argv[0]);
        if self.is_past {
            return Err(Diagnostic::new(format!(
                "{source} read other files at that commit"
            )));
        }
        if !is_installed(program, root) {
            let error = Diagnostic::new(format!("you need `{program}` to render {source}"));
            return Err(error.hint("install it, or change the renderer's `command`"));
        }
        let ran = run_command(argv, root, env, scratch, &self.analyzer.cancel)?;
        if !ran.success {
            let message = format!("`{program}` could not render {source} ({})", ran.status);
            return Err(Diagnostic::new(message).detail(ran.stderr));
        }
        Ok(ran.stdout)
    }

    fn decrypt(&self, path: &ProjectPath, bytes: &[u8]) -> Result<Secret> {
        self.sops.decrypt(path, bytes)
    }

    fn has_decrypted(&self) -> bool {
        self.sops.has_run()
    }

    fn printed(&self) -> Printed {
        self.printed.lock().clone()
    }
}
