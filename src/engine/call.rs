//! One call of an engine: whether it succeeded, what it left in its log, and another try while the
//! state is locked.

use std::io::{self, Read};
use std::process::Command;
use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};

use super::failure::{ErrorText, Severity};
use super::phrases::{Symptom, is_about_a_resource, say_locked};
use super::printed::dumped_state;
use super::{EngineDir, Failure};
use crate::base::{Context, Diagnostic, Result};
use crate::process::{self, Capture, Ended, Lines, Rules};
use crate::secrets::Secret;

/// How long a state lock is waited for. The engines' own `-lock-timeout` does not cover the lock
/// that creating a state takes.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    Init,
    Plan,
    Apply,
    /// It prints a state or a plan, which enters no log.
    Query,
    /// It may do either, or write state.
    Other,
}

impl Call {
    fn may_write_state(self) -> bool {
        matches!(self, Call::Apply | Call::Other)
    }
}

impl EngineDir<'_> {
    /// Runs one call, and gives its output to `read` unless it failed.
    pub(super) fn run<T>(
        &self,
        command: Command,
        call: Call,
        read: impl Fn(&Ended, &Capture) -> io::Result<T>,
    ) -> Result<T, Failure> {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(1))
            .with_total_delay(Some(LOCK_PATIENCE))
            .without_max_times()
            .with_jitter();
        let attempt = || self.run_once(duplicate(&command), call, &read);
        attempt
            .retry(pauses)
            .when(|failure| failure.met_lock)
            .call()
    }

    fn run_once<T>(
        &self,
        command: Command,
        call: Call,
        read: impl Fn(&Ended, &Capture) -> io::Result<T>,
    ) -> Result<T, Failure> {
        if self.cancel.is_requested() {
            return Err(Failure::interrupted());
        }
        let verb = command.get_args().next().unwrap_or_default();
        let verb = verb.to_string_lossy().into_owned();
        let title = format!("`{} {verb}`", self.name());
        let (ended, output) = self
            .execute(command, call)
            .context(|| format!("cannot run {title}"))?;
        let unreadable = || format!("cannot read the output of {title}");
        let (errors, stray) = read_errors(&output).context(unreadable)?;

        let result = self
            .judge(&title, call, &ended, errors, stray)
            .and_then(|()| {
                let value = read(&ended, &output).context(unreadable);
                value.map_err(|error| vec![error])
            });
        let has_failed = result.is_err();
        let dumped_state = (has_failed && call.may_write_state()).then(|| find_state(&output));
        let met_lock = result.as_ref().is_err_and(|errors| {
            !ended.interrupted
                && say_locked(errors)
                && !has_reached_resources(call, errors, &output)
        });
        let log = self.scratch.join(format!("{verb}.log"));
        let with_stdout = matches!(call, Call::Init | Call::Plan | Call::Apply);
        let is_kept = (with_stdout || has_failed) && output.keep(&log, with_stdout).is_ok();
        result.map_err(|errors| Failure {
            log: is_kept.then_some(log),
            interrupted: ended.interrupted,
            timed_out: ended.timed_out,
            met_lock,
            left_unsaved_state: errors.iter().any(|it| Symptom::StateNotSaved.shows_in(it)),
            dumped_state: dumped_state.flatten(),
            errors,
        })
    }

    /// An error fails a call whatever its exit status: Terraform exits with 0 after some.
    fn judge(
        &self,
        title: &str,
        call: Call,
        ended: &Ended,
        errors: Vec<Diagnostic>,
        stray: String,
    ) -> Result<(), Vec<Diagnostic>> {
        let has_crashed = stray.contains("goroutine ");
        let found_changes = call == Call::Plan && ended.status.code() == Some(2) && !has_crashed;
        // An apply that got to its end has happened, whatever came in between.
        let was_stopped = (ended.interrupted || ended.timed_out) && call != Call::Apply;
        if (ended.status.success() || found_changes) && errors.is_empty() && !was_stopped {
            return Ok(());
        }
        if let Some(limit) = self.timeout.filter(|_| ended.timed_out) {
            let limit = humantime::format_duration(limit);
            return Err(vec![Diagnostic::new(format!(
                "{title} timed out after {limit}"
            ))]);
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        let message = if ended.interrupted {
            format!("{title} was interrupted")
        } else {
            format!("{title} failed ({})", ended.status)
        };
        Err(vec![Diagnostic::new(message).detail(stray)])
    }

    fn execute(&self, command: Command, call: Call) -> io::Result<(Ended, Capture)> {
        let output = Capture::new(&self.scratch, call.may_write_state())?;
        let rules = Rules {
            cancel: self.cancel,
            lock: self.lock,
            timeout: self.timeout.filter(|_| call != Call::Apply),
            precious: call.may_write_state(),
        };
        let mut lines = Lines::new(output.stdout.reopen()?);
        let follower = self.on_line.filter(|_| call == Call::Apply);
        let ended = process::run(command, &output, &rules, || {
            if let Some(on_line) = follower {
                let _ = lines.drain(on_line);
            }
        })?;
        Ok((ended, output))
    }
}

/// The errors in stderr, and the rest of it.
fn read_errors(output: &Capture) -> io::Result<(Vec<Diagnostic>, String)> {
    let mut text = ErrorText::of(Severity::Error);
    // Not every command takes `-no-color`, and with colour a diagnostic has a rule down its side.
    Lines::new(output.stderr()?).finish(|line| {
        let line = console::strip_ansi_codes(line);
        match line.strip_prefix(['│', '╷', '╵']) {
            Some(rest) => text.line(rest.strip_prefix(' ').unwrap_or(rest)),
            None => text.line(&line),
        }
    })?;
    Ok(text.finish())
}

/// The engine takes the state's lock first. After that an error is a resource's, whatever it says.
fn has_reached_resources(call: Call, errors: &[Diagnostic], output: &Capture) -> bool {
    if !matches!(call, Call::Plan | Call::Apply) {
        return false;
    }
    let mut has_reached = errors.iter().any(|error| error.place.is_some());
    let read = output.stdout.reopen().and_then(|stdout| {
        Lines::new(stdout).finish(|line| has_reached |= is_about_a_resource(line))
    });
    has_reached || read.is_err()
}

fn find_state(output: &Capture) -> Option<Secret> {
    let mut stderr = Vec::new();
    output.stderr().ok()?.read_to_end(&mut stderr).ok()?;
    let state = dumped_state(&stderr)?;
    Some(Secret::new(String::from_utf8_lossy(&state)))
}

fn duplicate(command: &Command) -> Command {
    let mut copy = Command::new(command.get_program());
    copy.args(command.get_args());
    if let Some(dir) = command.get_current_dir() {
        copy.current_dir(dir);
    }
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => copy.env(name, value),
            None => copy.env_remove(name),
        };
    }
    copy
}
