//! The secrets in a unit's environment, and what its `credentials_command` prints.

use crate::analysis::Graph;
use crate::base::{Diagnostic, Result, inherited_variables};
use crate::process::run_command;
use crate::secrets::{Mask, inherited_secrets};
use crate::state::Variables;

/// Runs the command. `ambient` hides the secrets that it may print as it fails.
pub fn ask_for_credentials(graph: &Graph, command: &[String], ambient: &Mask) -> Result<Variables> {
    let ran = run_command(
        command,
        graph.root(),
        &[],
        &graph.workdir().scratch(),
        graph.cancel(),
    )?;
    let program = &command[0];
    let printed = String::from_utf8_lossy(&ran.stdout);
    let mut variables = Variables::new();
    let mut first_bad_line = None;
    for (line, number) in printed.lines().map(str::trim).zip(1..) {
        match parse(line) {
            Some(variable) => variables.push(variable),
            None if line.is_empty() || line.starts_with('#') => {}
            None => first_bad_line = first_bad_line.or(Some(number)),
        }
    }
    if !ran.success {
        let mask = ambient.clone();
        mask.add_all(variables.iter().map(|(_, value)| value));
        let message = format!(
            "the credentials command `{program}` failed ({})",
            ran.status
        );
        return Err(Diagnostic::new(message).detail(mask.text(&ran.stderr)));
    }
    match first_bad_line {
        None => Ok(variables),
        Some(number) => {
            let message = format!("line {number} of what `{program}` printed is not NAME=value");
            Err(Diagnostic::new(message)
                .hint("a credentials command prints only variables; send its messages to stderr"))
        }
    }
}

/// Takes `export` and shell quotes too, as `aws-vault` and `aws configure export-credentials` print
/// them.
fn parse(line: &str) -> Option<(String, String)> {
    let assignment = line.strip_prefix("export ").unwrap_or(line);
    let (name, value) = assignment.split_once('=')?;
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let value = if value.starts_with(['"', '\'']) {
        let [word] = <[String; 1]>::try_from(shlex::split(value)?).ok()?;
        word
    } else {
        value.to_owned()
    };
    (is_name && !value.contains('\0')).then(|| (name.to_owned(), value))
}

/// Looks a name up in `variables`, then in tfgraph's own environment.
pub fn variable_in(variables: &Variables, name: &str) -> Option<String> {
    match variables.iter().rfind(|(known, _)| known == name) {
        Some((_, value)) => Some(value.clone()),
        None => std::env::var(name).ok(),
    }
}

/// The values of the variables whose names say that they are secret, or that set a variable which
/// any unit declares sensitive or ephemeral.
pub fn secrets_in_environment(graph: &Graph) -> Mask {
    let is_declared_secret = |variable: &str| {
        let declared = graph.units().map(|unit| &graph.summary(unit).declared);
        let mut names = declared.flat_map(|it| it.sensitive_variables.iter().chain(&it.ephemeral));
        names.any(|name| name == variable)
    };
    let mask = Mask::default();
    mask.add_all(inherited_secrets());
    for (name, value) in inherited_variables() {
        if name.strip_prefix("TF_VAR_").is_some_and(is_declared_secret) {
            mask.add(&value);
        }
    }
    mask
}
