//! A remote source has no place in the project, so no path in it may lead there: neither by `..`
//! nor by a symlink. Nor is its fetched copy the user's to edit.

use super::view::View;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Kind, Trace, Tree};
use crate::lang::{Survey, Target};
use crate::sources::{InStore, is_intact};

const HINT: &str = "put the file into the stack's home, or pass its content in `inputs`";

pub fn check_paths(view: &View, survey: &Survey) -> Result<()> {
    let Some(mount) = view.unit.confining_mount() else {
        return Ok(());
    };
    let leaves = |path: &ProjectPath| {
        !path.is_absolute() && !path.is_fetched() && path.under(&mount.at).is_none()
    };
    for call in &survey.calls {
        if call.local.as_ref().is_some_and(|(path, _)| leaves(path)) {
            let message = format!(
                "module `{}` lies outside the stack's remote source",
                call.key
            );
            return Err(Diagnostic::new(message)
                .at(view.unit.place.clone())
                .hint("call it by an address of its own, or put it into the stack's home"));
        }
    }
    for read in &survey.reads {
        let path = match &read.target {
            Target::Mention(path) if path.name().ends_with(".tfstate") => continue,
            Target::File(path) | Target::Mention(path) | Target::Archive(path) => path,
            Target::Listing { dir, pattern } | Target::Glob { dir, pattern } => &dir.join(
                pattern
                    .split(['*', '?', '[', '{'])
                    .next()
                    .unwrap_or_default(),
            ),
            Target::Output(_) | Target::Anywhere { .. } | Target::Unbounded => continue,
        };
        if leaves(path) && view.kind(path) != Kind::Absent {
            let error = Diagnostic::new("this path leads out of the stack's remote source");
            return Err(error.at(read.place.clone()).hint(HINT));
        }
    }
    Ok(())
}

/// `trace` holds all that the unit has read.
pub fn check_links(view: &View, trace: &Trace) -> Result<()> {
    let Some(mount) = view.unit.confining_mount() else {
        return Ok(());
    };
    let files = view.reader.disk.files();
    for path in trace.paths().chain(trace.listed()) {
        if let Some(rest) = path.under(&mount.real)
            && files.resolve(path).under(&mount.real).is_none()
        {
            let link = mount.at.join(rest);
            let message = format!("{link} is reached by a symlink that leads out of the source");
            return Err(Diagnostic::new(message)
                .at(view.unit.place.clone())
                .hint(HINT));
        }
    }
    Ok(())
}

/// Errors name the fetched copy, and an edit there would be applied from this checkout alone.
pub fn check_unedited(view: &View) -> Result<()> {
    let Some(package) = view
        .unit
        .mount()
        .map(|it| &it.real)
        .filter(|it| it.is_fetched())
    else {
        return Ok(());
    };
    let check = || is_intact(&package.parent().absolute(view.root()), package.name());
    if view.loaded.intact.get(package.clone(), check) {
        return Ok(());
    }
    Err(Diagnostic::new(format!(
        "the fetched copy of its source in {package} has been changed"
    ))
    .at(view.unit.place.clone())
    .hint("remove that directory to fetch it again; `--source-map` tries an edit"))
}
