//! `clean`: removes all that can be made again. Products stay, and so does the record.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::aim::CheckoutLock;
use super::builder::Builder;
use super::generators::aside::Aside;
use super::generators::outputs::{KEPT_DIR, OUTPUTS_FILE};
use crate::analysis::Copies;
use crate::base::{Context, Result};
use crate::change::BACKUPS;
use crate::files::{Files, Tree, remove_all};
use crate::past::{RECORD_FILES, Record, Rescuer};
use crate::plan::{Mirror, rescue_from_mirrors, unit_dirs, unit_lock_name};
use crate::process::wait_for_lock;

fn children(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

fn name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// Returns the files that it kept. It waits for every tfgraph and every engine in the checkout.
pub fn clean(builder: &Builder, waiting: &dyn Fn()) -> Result<Vec<PathBuf>> {
    let analyzer = builder.analyzer;
    let workdir = &analyzer.workdir;
    let _builds = builder.lock(CheckoutLock::ToBuild, waiting)?;
    let _applies = builder.lock(CheckoutLock::ToApply, waiting)?;
    let files = analyzer.look();
    let record = Record::open(workdir, None)?;
    let problem = || format!("cannot clean {}", workdir.path().display());

    Aside::recover(workdir, files.root())?;
    let earlier_outputs = walkdir::WalkDir::new(workdir.path().join(KEPT_DIR))
        .sort_by_file_name()
        .into_iter()
        .flatten();
    let mut kept = Vec::from_iter(
        earlier_outputs
            .filter(|it| !it.file_type().is_dir())
            .map(|it| it.into_path()),
    );
    for (unit, unit_dir) in unit_dirs(workdir)? {
        let _lock = wait_for_lock(workdir, &unit_lock_name(&unit), waiting, &analyzer.cancel)?;
        let rescuer = Rescuer::of_slug(&record, files.root(), unit);
        kept.extend(rescue_from_mirrors(&rescuer, &unit_dir)?);
        kept.extend(clean_unit(&unit_dir, &files).context(problem)?);
    }
    for entry in children(workdir.path()) {
        let name = name(&entry);
        let stays = [
            "units",
            "locks",
            "key",
            ".gitignore",
            BACKUPS,
            Copies::NAME,
            OUTPUTS_FILE,
            KEPT_DIR,
        ]
        .contains(&name.as_str())
            || RECORD_FILES.contains(&name.as_str());
        if !stays {
            remove_all(&entry).context(problem)?;
        }
    }
    Ok(kept)
}

fn clean_unit(unit_dir: &Path, files: &Files) -> io::Result<Vec<PathBuf>> {
    let mirrors = Mirror::all_in(unit_dir);
    let mut kept = Vec::new();
    for mirror in &mirrors {
        mirror.empty(files)?;
        kept.extend(mirror.products());
    }
    for dir in children(unit_dir) {
        for path in children(&dir) {
            // Version 1 left a state that the engine had printed in a log of this name.
            if name(&path).starts_with("unsaved-state") {
                kept.push(path);
            } else if !mirrors.iter().any(|mirror| mirror.home() == path) {
                remove_all(&path)?;
            }
        }
        if children(&dir).is_empty() {
            remove_all(&dir)?;
        }
    }
    if children(unit_dir).is_empty() {
        remove_all(unit_dir)?;
    }
    Ok(kept)
}
