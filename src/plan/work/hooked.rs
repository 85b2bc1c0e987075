//! What the hooks around an engine's commands find and leave in its directory.

use std::fs;

use super::working_dir::WorkingDir;
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::files::PrivateFile;
use crate::lang::{File, is_config_file};

impl WorkingDir<'_> {
    /// A backend that only a hook supplies is at an address that no guard has seen.
    pub(super) fn refuse_backend_of_hook(&self) -> Result<()> {
        let detail = &self.evaluation.detail;
        if detail.hooks.is_empty() {
            return Ok(());
        }
        let entries = fs::read_dir(&self.place.dir)
            .context(|| format!("cannot list {}", self.place.dir.display()))?;
        for entry in entries.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_known = detail
                .files
                .contains_key(&self.unit.spec.source.join(&name))
                || name.contains("tfgraph");
            if is_known || !is_config_file(&name, self.engine.flavor) {
                continue;
            }
            let bytes = fs::read(entry.path()).context(|| format!("cannot read {name}"))?;
            if File::parse(&ProjectPath::new(&name), &bytes).is_ok_and(|file| has_backend(&file)) {
                let error = Diagnostic::new(format!(
                    "a hook has written {name} with a backend, so tfgraph cannot tell where the state is"
                ));
                return Err(error.hint(
                    "write that file with a `generate` block, whose `contents` may be `file(…)`",
                ));
            }
        }
        Ok(())
    }

    /// Puts the saved plan where the unit's hooks look for it. It holds secrets, and lasts only as long as
    /// the result.
    pub(super) fn hand_over_plan(&self) -> Result<Option<PrivateFile>> {
        let Some(name) = &self.unit.spec.settings.plan_for_hooks else {
            return Ok(None);
        };
        let saved = fs::read(self.engine_dir().plan_file())
            .context(|| format!("there is no plan to save as {name}"))?;
        PrivateFile::write(self.place.dir.join(name), &saved).map(Some)
    }
}

fn has_backend(file: &File) -> bool {
    let mut inner = file
        .body
        .blocks_of("terraform")
        .flat_map(|block| &block.body.blocks);
    inner.any(|block| matches!(block.kind.as_str(), "backend" | "cloud"))
}
