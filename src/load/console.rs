//! Has an engine work out a call of a function that the evaluator cannot be sure of.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::base::{Context, Diagnostic, Result};
use crate::process::{Cancel, run_command};

const ASK: &str = r#"echo 'base64encode(jsonencode(local.result))' | "$0" console -no-color"#;

/// Gives JSON: a list of the value, or an empty one if the call fails.
pub fn ask_console(engine: &str, call: &str, scratch: &Path, cancel: &Cancel) -> Result<String> {
    let problem = || "cannot prepare a directory for the engine's console";
    fs::create_dir_all(scratch).context(problem)?;
    let dir = tempfile::tempdir_in(scratch).context(problem)?;
    fs::write(
        dir.path().join("main.tf"),
        format!("locals {{\n  result = try([{call}], [])\n}}\n"),
    )
    .context(problem)?;
    let unset = [
        "TF_CLI_ARGS",
        "TF_CLI_ARGS_console",
        "TF_DATA_DIR",
        "TF_WORKSPACE",
    ];
    let mut env = Vec::from(unset.map(|name| (name.to_owned(), String::new())));
    env.push(("CHECKPOINT_DISABLE".into(), "1".into()));
    let ran = run_command(
        &["sh", "-c", ASK, engine].map(str::to_owned),
        dir.path(),
        &env,
        scratch,
        cancel,
    )?;
    let printed = String::from_utf8_lossy(&ran.stdout);
    let decoded = BASE64_STANDARD
        .decode(printed.trim().trim_matches('"'))
        .ok()
        .filter(|_| ran.success);
    let json = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
    json.ok_or_else(|| {
        Diagnostic::new(format!(
            "`{engine} console` gave no value for a call that only an engine can work out"
        ))
        .detail(ran.stderr)
    })
}
