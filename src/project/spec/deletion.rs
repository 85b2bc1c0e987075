//! Whether git shows a unit's declaration deleted. One that is merely excluded, ignored or no longer
//! discovered is still there.

use super::declaration::Declaration;
use super::project::Project;
use super::unit::UnitSpec;
use crate::base::ProjectPath;
use crate::files::{Kind, Tree};
use crate::lang::{Flavor, is_config_file};

impl Project {
    /// Whether the declaration of an earlier commit's unit is gone from `tree`, which is this project's.
    pub fn has_deleted(&self, old: &UnitSpec, tree: &dyn Tree) -> bool {
        let is_absent = |file: &ProjectPath| tree.kind(file) == Kind::Absent;
        let is_sibling = |unit: &&UnitSpec| match (&old.declaration, &unit.declaration) {
            (Declaration::Block { label, .. }, Declaration::Block { label: other, .. }) => {
                label == other
            }
            _ => unit.stack == old.stack,
        };
        let siblings: Vec<&UnitSpec> = self.units.iter().filter(is_sibling).collect();
        if !siblings.is_empty() {
            // A stack that gains envs or keys gives its units other ids, and loses none.
            let keeps_its_name = siblings.iter().any(|it| it.stack == old.stack);
            let lost_key = old.each.is_some() && !keeps_its_name;
            let has_its_env = siblings.iter().any(|it| it.env_name() == old.env_name());
            let lost_env = old.env.is_some() && (keeps_its_name || !has_its_env);
            return siblings.iter().all(|it| it.fault.is_none()) && (lost_env || lost_key);
        }
        match &old.declaration {
            Declaration::Code => {
                let is_code = |name: &str| {
                    is_config_file(
                        self.rendering(name).map_or(name, |(target, _)| target),
                        Flavor::Tofu,
                    )
                };
                tree.list(&old.home)
                    .is_ok_and(|entries| !entries.iter().any(|it| is_code(&it.name)))
            }
            Declaration::Block { file, .. } => self.buildfiles.contains(file) || is_absent(file),
            Declaration::Files(files) => files.iter().all(is_absent),
            Declaration::List(file) => {
                let is_read = self
                    .units
                    .iter()
                    .any(|it| it.declaration == old.declaration);
                let mut above = std::path::Path::new(old.home.as_str()).ancestors();
                is_absent(file) || is_read && !above.any(|dir| self.exclude.is_match(dir))
            }
        }
    }
}
