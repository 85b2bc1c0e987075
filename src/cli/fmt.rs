//! `fmt`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::Args;

use super::exit::{Exit, FAILURE, Refusal, SUCCESS};
use super::session::{Globals, Session};
use crate::analysis::LoadedProject;
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::check::{Misfit, files_to_format, misfits};
use crate::engine::Engines;
use crate::files::write_atomic;
use crate::load::load_project;
use crate::project::Chooser;
use crate::report::out;

#[derive(Args)]
pub struct Fmt {
    /// Files and directories [default: all under the current directory]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Change nothing; name the files that would change, and exit with 1 if there are any
    #[arg(long)]
    check: bool,
}

impl Fmt {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open_offline()?.never_fetching();
        let Session {
            analyzer,
            root,
            from,
            ..
        } = &session;
        let files = analyzer.look();
        // A mistake in the Buildfile is no reason to leave it unformatted.
        let loaded = load_project(analyzer, &files).ok();
        let here = from.absolute(root);
        let mut paths = Vec::from_iter(self.paths.iter().map(|path| here.join(path)));
        if paths.is_empty() {
            paths.push(here.clone());
        }
        let paths = files_to_format(root, &paths, loaded.as_ref())?;
        let program = engine_for(&session, loaded.as_ref());
        let engine = Engines::new(&analyzer.workdir).find(
            &program,
            &here,
            &crate::files::Tree::list(&files, from)?,
            &[],
        )?;

        let mut status = SUCCESS;
        for Misfit {
            path,
            written,
            formatted,
        } in misfits(analyzer, &files, &engine, paths)?
        {
            let errors = match formatted {
                Err(errors) => errors,
                Ok(_) if self.check => Vec::new(),
                Ok(text) => Vec::from_iter(rewrite(root, &path, &written, &text).err()),
            };
            if self.check || !errors.is_empty() {
                status = FAILURE;
            }
            if errors.is_empty() {
                out(&format!("{}\n", path.relative_to(from, root)));
            }
            errors
                .into_iter()
                .for_each(|error| Refusal::from(error).print());
        }
        Ok(status)
    }
}

/// The engines format alike, so any unit's will do.
fn engine_for(session: &Session, loaded: Option<&LoadedProject>) -> String {
    let of_unit = loaded.and_then(|it| Some(it.engine(it.project.units.first()?).program));
    of_unit
        .or_else(|| session.analyzer.options.engine.clone())
        .unwrap_or_else(|| Chooser::installed().program)
}

/// A link stays a link, and the file keeps its mode and its owner.
fn rewrite(root: &Path, path: &ProjectPath, written: &[u8], formatted: &[u8]) -> Result<()> {
    let failed = || format!("cannot write {path}");
    let file = path.absolute(root).canonicalize().context(failed)?;
    let now = std::fs::read(&file).context(failed)?;
    if now == formatted {
        return Ok(());
    }
    if now != written {
        return Err(Diagnostic::new(format!("{path} was edited meanwhile")).hint("run it again"));
    }
    let before = file.metadata().context(failed)?;
    write_atomic(&file, formatted, before.mode()).context(failed)?;
    // Only root may give a file away, as in a container.
    let _ = std::os::unix::fs::chown(&file, Some(before.uid()), Some(before.gid()));
    Ok(())
}
