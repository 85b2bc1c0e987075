//! The programs that a unit's spec runs around the engine's commands, in its working directory.

use super::WorkingDir;
use crate::base::{Diagnostic, Result};
use crate::build::stop::Stop;
use crate::process::run_command;
use crate::project::{CommandHook, HookTiming};

impl WorkingDir<'_> {
    fn hooks_of<'h>(&'h self, command: &'h str) -> impl Iterator<Item = &'h CommandHook> {
        self.detail
            .hooks
            .iter()
            .filter(move |hook| hook.commands.iter().any(|it| it == command))
    }

    pub fn has_hooks(&self, command: &str) -> bool {
        self.hooks_of(command).next().is_some()
    }

    /// Does `work` between the hooks of a command. After a failure only those hooks run that ask for it.
    /// `after_work` makes the error where the work was done and a later hook failed.
    pub fn around<T>(
        &self,
        command: &str,
        work: impl FnOnce() -> Result<T, Stop>,
        after_work: impl FnOnce(T, Diagnostic) -> Stop,
    ) -> Result<T, Stop> {
        let run_all = |is_due: fn(&HookTiming) -> bool, has_failed: bool| {
            let mut error = None;
            for hook in self.hooks_of(command).filter(|hook| is_due(&hook.timing)) {
                if hook.runs_after_failure || !(has_failed || error.is_some()) {
                    error = error.or(self.run_hook(hook, command).err());
                }
            }
            error
        };
        let result = match run_all(|timing| matches!(timing, HookTiming::Before), false) {
            Some(error) => Err(error.into()),
            None => work(),
        };
        let late_error = run_all(
            |timing| matches!(timing, HookTiming::After),
            result.is_err(),
        );
        let result = match (result, late_error) {
            (Ok(done), Some(error)) => Err(after_work(done, error)),
            (result, _) => result,
        };
        if let Err(Stop::Failed(failure) | Stop::FailedAt(_, failure)) = &result {
            self.run_error_hooks(command, &failure.errors);
        }
        result
    }

    fn run_error_hooks(&self, command: &str, errors: &[Diagnostic]) {
        let text: String = errors.iter().map(Diagnostic::as_engine_prints).collect();
        for hook in self.hooks_of(command) {
            if matches!(&hook.timing, HookTiming::OnError(patterns) if patterns.iter().any(|it| it.is_match(&text)))
                && let Err(error) = self.run_hook(hook, command)
            {
                self.unit.note(&error.message);
            }
        }
    }

    fn run_hook(&self, hook: &CommandHook, command: &str) -> Result<()> {
        let unit = self.unit;
        let run = unit.run;
        run.observer.step(unit.id(), &format!("hook {}", hook.name));
        let told = [
            command.to_owned(),
            hook.name.clone(),
            self.engine.program.display().to_string(),
        ];
        let mut env = self.env.clone();
        env.extend(hook.variables.map(str::to_owned).into_iter().zip(told));
        // A hook may call the engine, which must find what `init` has set up.
        env.push(("TF_DATA_DIR".into(), self.data_dir.display().to_string()));
        env.push(("TF_WORKSPACE".into(), self.workspace.clone()));
        let ran = run_command(
            &hook.argv,
            &self.dir.join(&hook.dir),
            &env,
            &run.scratch(),
            &unit.cancel,
        );
        let ran = ran.map_err(|error| error.at(hook.place.clone()))?;
        let printed = unit.mask.text(&if hook.is_quiet {
            ran.stderr.clone()
        } else {
            ran.printed()
        });
        if !ran.success {
            let failed =
                Diagnostic::new(format!("the hook `{}` failed ({})", hook.name, ran.status));
            return Err(failed.at(hook.place.clone()).detail(printed));
        }
        printed
            .lines()
            .for_each(|line| run.observer.line(unit.id(), line));
        Ok(())
    }
}
