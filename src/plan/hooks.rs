//! Runs a unit's hooks. It does not know which front end gave one, or what a pass is good for.

use std::sync::Arc;

use super::launcher::Launcher;
use super::narrator::Narrator;
use super::stop::Stop;
use super::unit::Unit;
use crate::analysis::Graph;
use crate::base::{Diagnostic, Result};
use crate::engine::EngineDir;
use crate::process::run_command;
use crate::project::{Hook, HookDir, HookFact, HookPoint, Moment, idle_glob_note};

const LONGEST_REMARK: usize = 16 << 10;

#[derive(Clone)]
pub struct Hooks<'a> {
    pub graph: &'a Graph<'a>,
    pub launcher: Arc<Launcher<'a>>,
    pub narrator: &'a dyn Narrator,
}

/// What a hook can be told or given, where the moment has it.
#[derive(Clone, Copy, Default)]
pub struct Occasion<'o> {
    pub command: Option<&'o str>,
    pub plan_json: Option<&'o str>,
    pub engine: Option<&'o EngineDir<'o>>,
}

impl Hooks<'_> {
    /// Those at one of tfgraph's steps, on the files as they are now.
    pub fn at(&self, unit: &Unit, point: HookPoint) -> Result<Vec<Hook>> {
        let project = self.graph.project();
        if !project.has_hook(unit.spec, point) {
            return Ok(Vec::new());
        }
        project.hooks_at(unit.spec, point, &self.graph.files.renewed())
    }

    /// Says whether there were any.
    pub fn run_at(&self, unit: &Unit, point: HookPoint, plan_json: Option<&str>) -> Result<bool> {
        let hooks = self.at(unit, point)?;
        for hook in &hooks {
            let printed = self.run(
                unit,
                hook,
                Occasion {
                    plan_json,
                    ..Occasion::default()
                },
            )?;
            if point == HookPoint::AfterPlan {
                unit.note_remark(&hook.name, &printed);
            }
        }
        Ok(!hooks.is_empty())
    }

    /// Does `work` between the hooks of one of the engine's commands. After a failure only those run
    /// that ask for it. `after_work` makes the error where the work was done and a later hook failed.
    pub fn around<T>(
        &self,
        unit: &Unit,
        hooks: &[Hook],
        occasion: Occasion,
        work: impl FnOnce() -> Result<T, Stop>,
        after_work: impl FnOnce(T, Diagnostic) -> Stop,
    ) -> Result<T, Stop> {
        let command = occasion.command.unwrap_or_default();
        let due = |moment: Moment| {
            hooks
                .iter()
                .filter(move |hook| hook.moments.contains(&moment))
        };
        let run_all = |moment: Moment, has_failed: bool| {
            let mut error = None;
            for hook in due(moment) {
                if hook.runs_after_failure || !(has_failed || error.is_some()) {
                    error = error.or(self.run(unit, hook, occasion).err());
                }
            }
            error
        };
        let result = match run_all(Moment::Before(command.into()), false) {
            Some(error) => Err(error.into()),
            None => work(),
        };
        let late_error = run_all(Moment::After(command.into()), result.is_err());
        let result = match (result, late_error) {
            (Ok(done), Some(error)) => Err(after_work(done, error)),
            (result, _) => result,
        };
        if let Err(Stop::Failed(failure) | Stop::FailedAt(_, failure)) = &result {
            let text: String = failure
                .errors
                .iter()
                .map(Diagnostic::as_engine_prints)
                .collect();
            for hook in due(Moment::FailureOf(command.into())) {
                let matches = hook.error_patterns.iter().any(|it| it.is_match(&text));
                if matches && let Err(error) = self.run(unit, hook, occasion) {
                    unit.note(&error.message);
                }
            }
        }
        result
    }

    /// Gives the start of what it printed, masked.
    pub fn run(&self, unit: &Unit, hook: &Hook, occasion: Occasion) -> Result<String> {
        self.narrator
            .step(unit.id(), &format!("hook {}", hook.name));
        let files = &self.graph.files.renewed();
        for glob in hook
            .inputs
            .find(files, &[], &[], &|_| false)
            .unwrap_or_default()
            .idle
        {
            unit.note(format!(
                "the hook `{}`: {}",
                hook.name,
                idle_glob_note(&glob)
            ));
        }
        let (dir, mut env) = match (&hook.dir, occasion.engine) {
            (HookDir::Engine(dir), Some(engine)) => {
                (engine.dir.join(dir), engine.variables_for_hook())
            }
            _ => (
                self.graph.root().to_owned(),
                self.launcher.environment(unit.spec, &unit.mask)?,
            ),
        };
        let plan_file = occasion
            .plan_json
            .map(|json| unit.write_private("plan.json", json));
        let plan_file = plan_file.transpose()?;
        for (variable, fact) in hook.told {
            let value = match fact {
                HookFact::Unit => Some(unit.id().to_owned()),
                HookFact::Name => Some(hook.name.clone()),
                HookFact::Command => occasion.command.map(str::to_owned),
                HookFact::Engine => occasion
                    .engine
                    .map(|it| it.engine.program.display().to_string()),
                HookFact::PlanJson => plan_file.as_ref().map(|it| it.path().display().to_string()),
            };
            env.extend(value.map(|value| (variable.to_string(), value)));
        }
        let ran = run_command(
            &hook.argv,
            &dir,
            &env,
            &self.graph.workdir().scratch(),
            &unit.cancel,
        );
        let ran = ran.map_err(|error| error.at(hook.place.clone()))?;
        let printed = if hook.is_quiet {
            ran.stderr.clone()
        } else {
            ran.printed()
        };
        let printed = unit.mask.text(&printed);
        if !ran.success {
            let failed =
                Diagnostic::new(format!("the hook `{}` failed ({})", hook.name, ran.status));
            return Err(failed.at(hook.place.clone()).detail(printed));
        }
        for line in printed.lines() {
            self.narrator.line(unit.id(), line);
        }
        let plain = console::strip_ansi_codes(&printed);
        Ok(console::truncate_str(&unit.mask.text(&plain), LONGEST_REMARK, "…").into_owned())
    }
}
