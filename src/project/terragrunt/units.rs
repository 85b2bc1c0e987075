//! All units that Terragrunt would run.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;

use rayon::prelude::*;

use super::front_end::FrontEnd;
use super::options;
use super::origin::{Origin, Stacks};
use super::provide::Recipe;
use super::spec::Loaded;
use super::stack;
use crate::base::{Diagnostic, ProjectPath};
use crate::files::{Digest, Tree};
use crate::lang::{Flavor, is_config_file};
use crate::project::buildfile::UnitMaker;
use crate::project::discovery::Found;
use crate::project::landmarks::UNIT_FILES;
use crate::project::spec::UnitSpec;

/// All that Terragrunt would run, before the Buildfile has had its say.
pub struct Units {
    loaded: Vec<Loaded>,
    /// The directories of which stack files make units.
    templates: Vec<ProjectPath>,
    /// Those whose directories are other units' sources too.
    pub borrowed: Vec<ProjectPath>,
}

impl Units {
    pub fn first_dir(&self) -> Option<&ProjectPath> {
        self.loaded.first().map(|it| &it.origin.dir)
    }

    /// Why a directory that nothing calls may be the source of one of these all the same.
    pub fn doubt(&self) -> Option<Diagnostic> {
        self.loaded.iter().find_map(|unit| {
            let mut error = unit.hidden_source()?.clone();
            error.message = format!(
                "it may be the source of the Terragrunt unit {}, which does not load: {}",
                unit.origin.dir, error.message
            );
            Some(error.hint("mend that; or give this stack a backend or a `stack` block"))
        })
    }

    /// Whether a stack file makes units there.
    pub fn holds_copies(&self, dir: &ProjectPath) -> bool {
        self.loaded
            .iter()
            .any(|it| it.origin.dir.under(dir).is_some())
    }

    pub fn leave_out(&mut self, is_excluded: impl Fn(&ProjectPath) -> bool) {
        self.loaded.retain(|it| !is_excluded(&it.origin.dir));
    }

    /// The directories whose code these units run.
    pub fn code_dirs(&self) -> HashSet<ProjectPath> {
        let own = self.loaded.iter().map(|it| it.origin.dir.clone());
        let sources = self.loaded.iter().filter_map(Loaded::other_source);
        let named = self.loaded.iter().flat_map(|it| it.named_sources.clone());
        own.chain(sources)
            .chain(named)
            .chain(self.templates.iter().cloned())
            .collect()
    }

    /// The configuration files whose text these units take.
    pub fn quoted_files(&self) -> HashSet<ProjectPath> {
        let quoted = self.loaded.iter().flat_map(|it| &it.quoted);
        quoted.cloned().collect()
    }

    /// The packages in the project of which they run a part. The rest of those is no stack either.
    pub fn packages(&self) -> HashSet<ProjectPath> {
        self.loaded
            .iter()
            .filter_map(Loaded::local_package)
            .collect()
    }

    pub fn into_specs(self, front: &FrontEnd, maker: &UnitMaker) -> Vec<UnitSpec> {
        let left_out: HashSet<String> = self
            .loaded
            .iter()
            .flat_map(Loaded::excluded_dependencies)
            .collect();
        let refusal = options::refusal(front.tree);
        let into_spec = |loaded: Loaded| {
            let mut spec = loaded.into_spec(front, maker);
            if let Some(refusal) = &refusal {
                spec.fault = Some(refusal.clone().at(spec.place.clone()));
            }
            // Terragrunt changes nothing outside the directory in which it is run.
            spec.settings.must_be_asked_for = true;
            spec.settings.manual |= left_out.contains(spec.id.as_str());
            spec
        };
        self.loaded.into_iter().map(into_spec).collect()
    }
}

impl FrontEnd<'_> {
    pub fn find(&self, found: &Found) -> Units {
        let stacks = stack::expand_all(self, found);
        let is_generated = |dir: &ProjectPath| stacks.origins.iter().any(|it| it.dir == *dir);
        let plain = found
            .terragrunt
            .iter()
            .filter(|dir| !is_generated(dir) && !stacks.templates.contains(dir));
        let origins: Vec<Origin> = plain
            .cloned()
            .map(Origin::of_dir)
            .chain(stacks.origins.clone())
            .collect();
        let members = Arc::new(Stacks {
            digest: Some(Digest::of_value(&stacks.members)),
            members: stacks.members.clone(),
        });
        let mut loaded: Vec<Loaded> = origins
            .into_par_iter()
            .map(|origin| {
                Loaded::of(
                    self,
                    Origin {
                        stacks: members.clone(),
                        ..origin
                    },
                )
            })
            .collect();

        let included: HashSet<ProjectPath> =
            loaded.iter().flat_map(|it| it.included.clone()).collect();
        let sources: HashSet<ProjectPath> =
            loaded.iter().filter_map(Loaded::other_source).collect();
        let quoted: HashSet<ProjectPath> = loaded.iter().flat_map(|it| it.quoted.clone()).collect();
        let has_code = |unit: &Loaded| {
            let dir = &unit.origin.dir;
            // One that does not load has quoted nothing, so its text must tell.
            let text = (!unit.is_sound())
                .then(|| self.tree.read(&dir.join("terragrunt.hcl")).ok())
                .flatten();
            let names = |name: &str| {
                text.as_ref()
                    .is_some_and(|it| String::from_utf8_lossy(it).contains(&format!("{name}\"")))
            };
            let Ok(entries) = self.tree.list(dir) else {
                return true;
            };
            entries
                .iter()
                .filter(|it| is_config_file(&it.name, Flavor::Tofu))
                .any(|it| !quoted.contains(&dir.join(&it.name)) && !names(&it.name))
        };
        // A source with a state of its own may be deployed, or only be a pattern for its users.
        let mut borrowed = Vec::new();
        for unit in loaded
            .iter_mut()
            .filter(|it| it.has_remote_state && sources.contains(&it.origin.dir))
        {
            unit.make_manual();
            borrowed.push(unit.origin.dir.clone());
        }
        loaded.retain(|unit| {
            let dir = &unit.origin.dir;
            let is_included = UNIT_FILES
                .iter()
                .any(|name| included.contains(&dir.join(name)));
            let is_source = sources.contains(dir) && !unit.has_remote_state;
            !(is_included && !has_code(unit) || is_source || unit.lacks_values)
        });
        loaded.extend(
            stacks
                .broken
                .into_iter()
                .map(|(dir, error)| Loaded::broken(Origin::of_dir(dir), error)),
        );
        Units {
            loaded,
            templates: stacks.templates,
            borrowed,
        }
    }

    /// A unit as it would be in another directory, for a `moved` block. `None` for a unit of another
    /// front end.
    pub fn renamed(
        &self,
        maker: &UnitMaker,
        unit: &UnitSpec,
        dir: ProjectPath,
    ) -> Option<UnitSpec> {
        let late: &dyn Any = unit.late.as_deref()?;
        let recipe: &Recipe = late.downcast_ref()?;
        Some(Loaded::of(self, recipe.origin.moved_to(dir)).into_spec(self, maker))
    }
}
