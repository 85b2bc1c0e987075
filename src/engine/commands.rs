//! An engine's commands, run in one prepared directory. It does not know what was prepared, or why.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::call::Call;
use super::command_line::EngineCommand;
use super::dir::EngineDir;
use super::permit::{Permit, StateWrite};
use super::phrases::passed_tests;
use super::plan_document::PlanJson;
use super::{Failure, PrintedPlan};
use crate::base::{Context, Diagnostic, Result};
use crate::files::{Digest, PrivateFile, remove_all};
use crate::process::{self, tail};

const PLAN_TEXT_LIMIT: u64 = 32 << 20;

impl EngineDir<'_> {
    /// Plans with one call, and saves the plan for [`show_json`](Self::show_json) and
    /// [`apply`](Self::apply).
    pub fn plan(&self, args: &[String]) -> Result<PrintedPlan, Failure> {
        self.discard_plan();
        let out = format!("-out={}", self.plan_file().display());
        self.plan_unsaved(&[args, &[out]].concat())
            .and_then(|planned| self.check_saved(planned))
            .inspect_err(|_| self.discard_plan())
    }

    /// Status 2 is also that of a Go program's crash, and of a shell's syntax error.
    fn check_saved(&self, planned: PrintedPlan) -> Result<PrintedPlan, Failure> {
        if !planned.may_have_changes || self.plan_file().exists() {
            return Ok(planned);
        }
        let error = Diagnostic::new(format!("`{} plan` ended without a plan", self.name()));
        Err(Failure {
            log: Some(self.scratch.join("plan.log")),
            ..error.into()
        })
    }

    /// A plan that saves no file, which is all that remote execution offers in many versions.
    pub fn plan_unsaved(&self, args: &[String]) -> Result<PrintedPlan, Failure> {
        let mut command =
            self.command(&["plan", "-input=false", "-no-color", "-detailed-exitcode"]);
        command.args(args);
        self.run(command, Call::Plan, |ended, output| {
            output.check_complete()?;
            let printed = tail(output.stdout.reopen()?, PLAN_TEXT_LIMIT)?;
            Ok(PrintedPlan::read(&printed, !ended.status.success()))
        })
    }

    /// The JSON of the saved plan.
    pub fn show_json(&self) -> Result<PlanJson, Failure> {
        self.show_json_of(&self.plan_file())
    }

    pub fn show_json_of(&self, plan: &Path) -> Result<PlanJson, Failure> {
        let mut command = self.command(&["show", "-json", "-no-color"]);
        command.arg(plan);
        Ok(PlanJson::parse(&self.query_json(command)?)?)
    }

    /// The state as the saved plan has refreshed it, unless the plan is encrypted. The file is a zip that holds it.
    /// Its JSON lacks `create_before_destroy` and providers' aliases, and would cost another call.
    pub fn refreshed_state(&self) -> Option<Vec<u8>> {
        let mut archive = zip::ZipArchive::new(std::fs::File::open(self.plan_file()).ok()?).ok()?;
        let text = std::io::read_to_string(archive.by_name("tfstate").ok()?);
        text.ok().map(String::into_bytes)
    }

    /// Names the saved plan in a permit.
    pub fn plan_digest(&self) -> Result<Digest> {
        let bytes = std::fs::read(self.plan_file()).context(|| "cannot read the saved plan")?;
        Ok(Digest::of(&bytes))
    }

    /// Applies the saved plan.
    pub fn apply(&self, permit: Permit, args: &[String]) -> Result<(), Failure> {
        permit.check(&self.state, &StateWrite::Plan(self.plan_digest()?))?;
        let mut command = self.command(&["apply", "-input=false", "-no-color"]);
        command.args(args).arg(self.plan_file());
        self.run(command, Call::Apply, |_, _| Ok(()))
    }

    /// Gives the engine's count, such as `2 passed, 0 failed`.
    pub fn test(&self, args: &[String]) -> Result<String, Failure> {
        if self.engine.is_before(6) {
            return Err(Diagnostic::new(format!(
                "`{} test` needs version 1.6 or newer",
                self.name()
            ))
            .into());
        }
        let mut command = self.command(&["test", "-no-color"]);
        command.args(args);
        let printed = self.run(command, Call::Other, |_, output| output.result())?;
        let count = passed_tests(&String::from_utf8_lossy(&printed));
        count.ok_or_else(|| {
            let error = Diagnostic::new(format!("`{} test` has run no test", self.name()));
            error
                .hint("give a test file a `run` block; only OpenTofu reads a `.tofutest.hcl`")
                .into()
        })
    }

    pub fn discard_plan(&self) {
        let _ = remove_all(&self.plan_file());
    }

    pub fn state_pull(&self) -> Result<Vec<u8>, Failure> {
        self.query_json(self.command(&["state", "pull", "-no-color"]))
    }

    /// Runs a command that prints one JSON object, or nothing.
    fn query_json(&self, command: Command) -> Result<Vec<u8>, Failure> {
        let printed = self.run(command, Call::Query, |_, output| output.result())?;
        let bare = printed.trim_ascii();
        if bare.is_empty() || bare.starts_with(b"{") && bare.ends_with(b"}") {
            return Ok(printed);
        }
        let program = self.engine.program.display();
        Err(Diagnostic::new(format!("{program} printed more than the JSON that was asked for"))
            .hint("if it is a wrapper, send its own words to stderr, or name the real engine in `--engine`")
            .into())
    }

    pub fn state_push(&self, permit: Permit, state: &[u8]) -> Result<(), Failure> {
        permit.check(&self.state, &StateWrite::Push(Digest::of(state)))?;
        let file = PrivateFile::write(self.dir.join("pushed.json"), state)?;
        self.call(&["state", "push", &file.path().to_string_lossy()])
            .map(drop)
    }

    /// It only borrows the permit, which a push may need next.
    pub fn new_workspace(&self, permit: &Permit, name: &str) -> Result<(), Failure> {
        permit.check(&self.state, &StateWrite::NewWorkspace)?;
        self.call(&["workspace", "new", name]).map(drop)
    }

    /// As the engine prints them.
    pub fn list_workspaces(&self) -> Result<String, Failure> {
        self.call(&["workspace", "list"])
    }

    fn call(&self, args: &[&str]) -> Result<String, Failure> {
        let printed = self.run(self.command(args), Call::Other, |_, output| output.result())?;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }

    /// Runs a command on the user's terminal and stdio, and gives its exit status. One that may
    /// write a state needs the permit.
    pub fn passthrough(&self, command: &EngineCommand, permit: Option<Permit>) -> Result<i32> {
        let args = command.words();
        if command.may_write_state() {
            let unjudged = || {
                Diagnostic::new("this command can change the state, and has not passed the guards")
            };
            let permit = permit.as_ref().ok_or_else(unjudged)?;
            permit.check(&self.state, &StateWrite::Command(args.to_vec()))?;
        }
        let args: Vec<&str> = args.iter().map(String::as_str).collect();
        let status = process::run_attached(self.plain_command(&args), self.cancel)
            .context(|| format!("cannot run {}", self.name()))?;
        let by_signal = || 128 + status.signal().unwrap_or_default();
        Ok(status.code().unwrap_or_else(by_signal))
    }

    pub fn plan_file(&self) -> PathBuf {
        self.scratch.join("plan")
    }

    pub(super) fn name(&self) -> String {
        let name = self.engine.program.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    fn plain_command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.engine.program);
        command.args(args).current_dir(&self.dir);
        for name in &self.unset {
            command.env_remove(name);
        }
        // A downloaded module's `path.module` starts with the data directory, and must be the same
        // in any clone.
        let data_dir = pathdiff::diff_paths(&self.data_dir, &self.dir);
        command
            .envs(self.env.iter().cloned())
            .env("PWD", &self.dir)
            .env("TF_DATA_DIR", data_dir.as_ref().unwrap_or(&self.data_dir))
            .env("CHECKPOINT_DISABLE", "1");
        // A `cloud` block refuses the name `default`. `init` sees to it that the data directory
        // selects no other.
        match (args.first(), self.workspace.as_str()) {
            (Some(&"workspace"), _) | (_, "" | "default") => command.env_remove("TF_WORKSPACE"),
            (_, workspace) => command.env("TF_WORKSPACE", workspace),
        };
        command
    }

    pub(super) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.plain_command(args);
        command.env("TF_IN_AUTOMATION", "1").env("TF_INPUT", "0");
        command
    }
}
