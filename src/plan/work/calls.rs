//! The engine's calls in a working directory. Those that can write a state take a [`Permit`].

use std::collections::HashSet;
use std::path::Path;

use super::engine_variables::{
    WITH_EARLY_VARIABLES, WITH_VARIABLES, add_argument, as_environment, variables_json,
};
use super::hosted::Need;
use super::working_dir::WorkingDir;
use crate::base::{ProjectPath, Result};
use crate::engine::{
    EngineCommand, EngineDir, Failure, InitSpec, Permit, PlanJson, PrintedPlan, Resolved, Symptom,
};
use crate::files::remove_all;
use crate::plan::credentials::variable_in;
use crate::plan::launcher::Launcher;
use crate::plan::unit::Unit;
use crate::sources::InStore;
use crate::state::Variables;

/// `fmt` is about the user's own files, and needs no `init`.
pub fn format_in_place(
    launcher: &Launcher,
    root: &Path,
    unit: &Unit,
    command: &EngineCommand,
) -> Result<i32> {
    let engine = launcher.engine_of(unit.spec)?;
    let mut dir = EngineDir::bare(
        &engine,
        unit.spec.home.absolute(root),
        unit.private_dir().join("logs"),
        &unit.cancel,
    );
    dir.env.extend(unit.spec.settings.environment.clone());
    // A home need not exist, and a remote source is not the user's to format.
    let own_dirs = unit.spec.dirs().map(|it| it.absolute(root));
    let mut status = 0;
    for own_dir in own_dirs.filter(|it| it.is_dir()) {
        dir.dir = own_dir;
        status = status.max(dir.passthrough(command, None)?);
    }
    Ok(status)
}

impl WorkingDir<'_> {
    pub fn needs_init(&self) -> bool {
        !self
            .engine_dir()
            .is_initialised(&self.init_spec, self.pool.installer)
    }

    /// Does nothing where an earlier `init` still holds.
    pub fn init(&self) -> Result<Resolved, Failure> {
        self.init_as(&self.init_spec)
    }

    fn init_as(&self, spec: &InitSpec) -> Result<Resolved, Failure> {
        self.refuse_backend_of_hook()?;
        if spec.force || self.needs_init() {
            self.narrator.step(self.unit.id(), "init");
        }
        let resolved = self
            .pool
            .in_slot(|| self.engine_dir().init(spec, self.pool.installer));
        let resolved = resolved.map_err(|failure| self.explain(failure))?;
        self.keep_lock_file(self.pool.upgrade)?;
        Ok(resolved)
    }

    /// Where the engine misses a provider or a module, `init` runs once more.
    pub(super) fn call<T>(
        &self,
        call: impl Fn(&EngineDir) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let attempt = || self.pool.in_slot(|| call(&self.engine_dir()));
        let mut result = attempt();
        if result
            .as_ref()
            .is_err_and(|failure| failure.shows(Symptom::NeedsInit) && !failure.interrupted)
        {
            self.init_as(&InitSpec {
                force: true,
                ..self.init_spec.clone()
            })?;
            result = attempt();
        }
        result.map_err(|failure| self.explain(failure))
    }

    fn var_file_argument(&self) -> Option<String> {
        Some(format!(
            "-var-file={}",
            self.var_file.as_ref()?.path().display()
        ))
    }

    /// `types` are those in use, where that is known.
    pub fn plan(
        &self,
        args: &[String],
        saves: bool,
        types: Option<&HashSet<String>>,
    ) -> Result<PrintedPlan, Failure> {
        let args: Vec<String> = args
            .iter()
            .cloned()
            .chain(self.var_file_argument())
            .collect();
        self.refuse_backend_of_hook()?;
        self.narrator.step(self.unit.id(), "plan");
        self.with_providers(types, Need::Processes, |engine| {
            if saves {
                engine.plan(&args)
            } else {
                engine.plan_unsaved(&args)
            }
        })
    }

    /// Makes the plan that a user's own `apply` would. `args` are those that shape it.
    pub fn rehearse(&self, args: &[String]) -> Result<PrintedPlan, Failure> {
        // The user's variables come last, as in the real command.
        let args: Vec<String> = self
            .var_file_argument()
            .into_iter()
            .chain(args.iter().cloned())
            .collect();
        self.call(|engine| {
            let mut engine = engine.clone();
            engine.env.push(("TF_CLI_ARGS_plan".into(), String::new()));
            engine.plan(&args)
        })
    }

    /// The words that the environment adds to one of the engine's commands.
    pub fn implied_arguments(&self, verb: &str) -> Vec<String> {
        let names = [format!("TF_CLI_ARGS_{verb}"), "TF_CLI_ARGS".to_owned()];
        let texts = names.iter().filter_map(|name| variable_in(&self.env, name));
        texts
            .filter_map(|text| shlex::split(&text))
            .flatten()
            .collect()
    }

    pub fn show_json(&self, types: Option<&HashSet<String>>) -> Result<PlanJson, Failure> {
        self.with_providers(types, Need::Schemas, |engine| engine.show_json())
    }

    pub fn show_json_of(&self, plan: &Path) -> Result<PlanJson, Failure> {
        self.call(|engine| engine.show_json_of(plan))
    }

    pub fn test(&self) -> Result<String, Failure> {
        self.narrator.step(self.unit.id(), "test");
        let args = Vec::from_iter(self.var_file_argument());
        let result = self.pool.in_slot(|| self.engine_dir().test(&args));
        result.map_err(|failure| self.explain(failure))
    }

    pub fn pull_state(&self) -> Result<Vec<u8>, Failure> {
        self.narrator.step(self.unit.id(), "state");
        self.call(|engine| engine.state_pull())
    }

    /// Applies the plan that was just made here.
    pub fn apply(&self, permit: Permit, on_line: &(dyn Fn(&str) + Sync)) -> Result<(), Failure> {
        // A plan file lacks ephemeral values. OpenTofu wants every value again, for its
        // `encryption` and because it reads the files and variables that ours override.
        let gets_all = self.engine.takes_variables_again();
        let passed = self.evaluation.detail.passed.iter();
        let json = variables_json(
            passed.filter(|(name, _)| gets_all || self.evaluation.detail.ephemeral.contains(*name)),
        );
        let file = json
            .map(|json| self.unit.write_private("apply.tfvars.json", &json))
            .transpose()?;
        let args = Vec::from_iter(
            file.iter()
                .map(|file| format!("-var-file={}", file.path().display())),
        );
        let mut engine = EngineDir {
            on_line: Some(on_line),
            ..self.engine_dir()
        };
        engine.env.extend(self.variables_for_saved_plan());
        self.narrator.step(self.unit.id(), "apply");
        let result = self.pool.in_slot(|| engine.apply(permit, &args));
        result.map_err(|failure| self.explain(failure))
    }

    /// The `encryption` of an older OpenTofu needs its values to open the plan.
    fn variables_for_saved_plan(&self) -> Variables {
        let needs_them = self.engine.evaluates_early() && !self.engine.takes_variables_again();
        as_environment(self.evaluation.detail.passed.iter().filter(|_| needs_them))
    }

    /// Terraform takes variables with a saved plan only since it has ephemeral ones, and needs those.
    pub fn saved_plan_takes_variables(&self) -> bool {
        self.engine.takes_variables_again() || !self.evaluation.detail.ephemeral.is_empty()
    }

    /// Runs a user's command on their terminal, and gives its exit status.
    pub fn pass_through(&self, command: &EngineCommand, permit: Option<Permit>) -> Result<i32> {
        let mut engine = self.engine_dir();
        if command.holds_implied() {
            engine.env.extend(
                ["TF_CLI_ARGS", "TF_CLI_ARGS_apply"].map(|name| (name.to_owned(), String::new())),
            );
        }
        if let Some(file) = &self.var_file {
            let is_early = self.engine.evaluates_early();
            if self.saved_plan_takes_variables() || command.saved_plan().is_none() {
                add_argument(&mut engine.env, &WITH_VARIABLES, "-var-file", file.path())?;
            } else {
                engine.env.extend(self.variables_for_saved_plan());
            }
            if is_early {
                add_argument(
                    &mut engine.env,
                    &WITH_EARLY_VARIABLES,
                    "-var-file",
                    file.path(),
                )?;
            }
        }
        if command.verb() == "init" {
            if let Some(file) = &self.backend_file {
                add_argument(&mut engine.env, &["init"], "-backend-config", file.path())?;
            }
            // These are links into the shared store of providers, which the engine must not rewrite.
            let _ = remove_all(&self.place.data_dir.join("providers"));
        }
        engine.passthrough(command, permit)
    }

    /// Gives an engine's errors the user's own files and lines, and says what to do about some.
    fn explain(&self, mut failure: Failure) -> Failure {
        let id = self.unit.id();
        failure.log.take_if(|_| self.clear_texts.is_some());
        let unlock = failure.lock_id().map(|lock| {
            format!("if no other run holds it, `tfgraph run {id} -- force-unlock {lock}` frees it")
        });
        let is_locked_version = failure.shows(Symptom::LockedVersion);
        let in_mirror = self
            .place
            .mirror
            .as_ref()
            .map(|mirror| mirror.base().to_string_lossy());
        let misses_a_file = failure.shows(Symptom::MissingFile);
        let root = self.graph.root();
        let is_users = |file: &ProjectPath| {
            (file.is_fetched() || !file.as_str().contains(".tfgraph/"))
                && file.absolute(root).exists()
        };
        for error in &mut failure.errors {
            error.place = error.place.take().and_then(|mut place| {
                place.file = self.unit.spec.source.join(place.file.as_str());
                Some(self.evaluation.detail.origin(place)).filter(|place| is_users(&place.file))
            });
            if let Some(base) = &in_mirror {
                error.message = error.message.replace(&**base, "");
                error.detail = error
                    .detail
                    .take()
                    .map(|detail| detail.replace(&**base, ""));
            }
        }
        let hint = if unlock.is_some() {
            unlock
        } else if is_locked_version {
            Some(format!(
                "`tfgraph build {id} --upgrade` chooses versions anew, and rewrites the lock file"
            ))
        } else if misses_a_file && in_mirror.is_some() {
            Some("it runs in a mirror, which holds only the files that its code names; name any others in the stack's `files`".into())
        } else {
            None
        };
        if let Some(last) = failure.errors.last_mut() {
            last.hint = last.hint.take().or(hint);
        }
        failure
    }
}
