//! The directories that have tests for the engine. For `tfgraph test`, a module with tests is a unit.

use super::spec::{Candidate, UnitSpec, Verdict};
use crate::base::{ProjectPath, Result};
use crate::files::{Kind, Tree};

/// Where the engines look, beside the directory itself.
const TESTS_DIR: &str = "tests";

pub fn is_test_file(name: &str) -> bool {
    const ENDS: [&str; 4] = [
        ".tftest.hcl",
        ".tftest.json",
        ".tofutest.hcl",
        ".tofutest.json",
    ];
    ENDS.iter().any(|end| name.ends_with(end)) && !name.starts_with('.')
}

fn has_tests(tree: &dyn Tree, dir: &ProjectPath) -> Result<bool> {
    for dir in [dir.clone(), dir.join(TESTS_DIR)] {
        if tree.kind(&dir) == Kind::Dir
            && tree
                .list(&dir)?
                .iter()
                .any(|entry| is_test_file(&entry.name))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

impl UnitSpec {
    /// Those of the project's directories in which its engine would find tests. A remote source's are its
    /// authors' to run.
    pub fn test_dirs(&self, tree: &dyn Tree) -> Result<Vec<ProjectPath>> {
        let mounted = self
            .layout
            .local_mount
            .as_ref()
            .and_then(|mount| Some(mount.real.join(self.source.under(&mount.at)?)));
        let mut dirs = Vec::new();
        for dir in self.dirs().chain(&mounted) {
            if has_tests(tree, dir)? {
                dirs.push(dir.clone());
            }
        }
        Ok(dirs)
    }
}

/// One unit for each module with tests that are no stack's.
pub(super) fn tested_modules(tree: &dyn Tree, candidates: &[Candidate]) -> Result<Vec<UnitSpec>> {
    let is_module = |it: &&Candidate| {
        matches!(
            it.verdict,
            Verdict::CalledBy(_) | Verdict::Under(_) | Verdict::NotListed
        )
    };
    let mut units = Vec::new();
    for Candidate { dir, .. } in candidates.iter().filter(is_module) {
        if has_tests(tree, dir)? {
            let mut unit = UnitSpec::new(dir.to_string(), dir.clone(), None);
            unit.settings.isolate = true;
            // Its tests give the paths that its variables leave open.
            unit.settings.files = vec![dir.join("**")];
            units.push(unit);
        }
    }
    Ok(units)
}
