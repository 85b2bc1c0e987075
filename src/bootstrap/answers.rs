//! What a server's answers mean.

use std::sync::LazyLock;
use std::time::Duration;

use backon::{BlockingRetryable, ConstantBuilder};
use regex::Regex;

use crate::base::{Diagnostic, Result};
use crate::cloud::{Answer, Doubt, NoAnswer};

pub fn text(answer: &Answer) -> String {
    String::from_utf8_lossy(answer.body()).into_owned()
}

/// Only an error's code is shown: the rest may quote the request, with its token.
pub fn refusal(answer: &Answer) -> Diagnostic {
    static CODE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?:<Code>|"(?:code|reason)" *: *"|"__type" *: *"[^"]*#)([A-Za-z.]+)"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let mut message = format!("the server answered {}", answer.status());
    if let Some(found) = CODE.captures(&text(answer)) {
        message += &format!(" ({})", &found[1]);
    }
    Diagnostic::new(message)
}

pub fn succeeded(answer: Answer) -> Result<Answer> {
    if !answer.status().is_success() {
        return Err(refusal(&answer));
    }
    Ok(answer)
}

/// Asks again each second while `is_pending`, as a new store takes time to appear everywhere.
pub fn settled(
    seconds: usize,
    ask: impl Fn() -> Result<Answer>,
    is_pending: impl Fn(&Answer) -> bool,
) -> Result<Answer> {
    let attempt = || match ask() {
        Ok(answer) if is_pending(&answer) => Err(answer),
        other => Ok(other),
    };
    let pace = ConstantBuilder::new()
        .with_delay(Duration::from_secs(1))
        .with_max_times(seconds);
    match attempt.retry(pace).call() {
        Ok(result) => succeeded(result?),
        Err(answer) if answer.status().is_success() => Err(Diagnostic::new(format!(
            "it was not ready after {seconds} seconds"
        ))),
        Err(answer) => Err(refusal(&answer)),
    }
}

/// Tries every step, and names those that failed: no later run will touch what exists now.
pub fn finish(steps: &[(&str, &dyn Fn() -> Result<Answer>)]) -> Result<()> {
    let mut failures = Vec::new();
    for (what, step) in steps {
        if let Err(error) = step() {
            failures.push(format!("{what}: {}", error.message));
        }
    }
    if failures.is_empty() {
        return Ok(());
    }
    Err(Diagnostic::new("it exists now, but is not fully set up")
        .detail(failures.join("\n"))
        .hint("do that by hand: `tfgraph bootstrap` changes nothing that exists"))
}

impl From<Doubt> for Diagnostic {
    fn from(doubt: Doubt) -> Diagnostic {
        Diagnostic::new(doubt.to_string())
    }
}

impl From<NoAnswer> for Diagnostic {
    fn from(why: NoAnswer) -> Diagnostic {
        Diagnostic::new(why.to_string())
    }
}
