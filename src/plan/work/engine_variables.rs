//! How values reach the engine: in files and variables, and never on a command line.

use std::path::Path;

use super::locked::Locked;
use crate::base::{Diagnostic, Result};
use crate::lang::Value;
use crate::plan::credentials::variable_in;
use crate::plan::launcher::Launcher;
use crate::state::Variables;

/// The engine's commands that read variables, besides `init`.
pub const WITH_VARIABLES: [&str; 7] = [
    "plan", "apply", "destroy", "import", "refresh", "console", "test",
];

/// OpenTofu's further ones.
pub const WITH_EARLY_VARIABLES: [&str; 17] = [
    "force-unlock",
    "get",
    "graph",
    "output",
    "providers_lock",
    "providers_mirror",
    "providers_schema",
    "state_list",
    "state_mv",
    "state_replace-provider",
    "state_rm",
    "state_show",
    "taint",
    "untaint",
    "validate",
    "workspace_list",
    "workspace_new",
];

/// For an engine that takes no file. The system refuses a variable that is much longer.
pub fn as_environment<'v>(values: impl Iterator<Item = (&'v String, &'v Value)>) -> Variables {
    const LONGEST: usize = 32 << 10;
    let variable = |(name, value): (&String, &Value)| {
        Some((format!("TF_VAR_{name}"), value.to_variable_text()?))
    };
    values
        .filter(|(_, value)| !value.is_null())
        .filter_map(variable)
        .filter(|(_, text)| text.len() <= LONGEST)
        .collect()
}

/// A `.tfvars.json` file, in which any text stays text.
pub fn variables_json<'v>(values: impl Iterator<Item = (&'v String, &'v Value)>) -> Option<String> {
    let known = values.filter_map(|(name, value)| Some((name.clone(), value.to_json()?)));
    let known: serde_json::Map<_, _> = known.collect();
    (!known.is_empty()).then(|| serde_json::Value::Object(known).to_string())
}

/// Gives these commands `FLAG=FILE`, with no word of it on their command lines.
pub fn add_argument(env: &mut Variables, commands: &[&str], flag: &str, file: &Path) -> Result<()> {
    let argument = format!("{flag}={}", file.display());
    let quoted =
        shlex::try_quote(&argument).map_err(|_| Diagnostic::new("a path holds a NUL character"))?;
    for command in commands {
        let name = format!("TF_CLI_ARGS_{command}");
        let earlier = variable_in(env, &name).unwrap_or_default();
        env.push((name, format!("{earlier} {quoted}")));
    }
    Ok(())
}

/// The environment of a unit's engine. `var_file` holds the values that tfgraph passes.
pub fn engine_environment(
    locked: &Locked,
    launcher: &Launcher,
    var_file: Option<&Path>,
    has_presets: bool,
) -> Result<Variables> {
    let detail = locked.detail();
    let presets = detail.presets.iter().filter(|_| has_presets);
    let mut env = Variables::from_iter(
        presets.filter_map(|(name, value)| Some((name.clone(), value.to_variable_text()?))),
    );
    env.extend(launcher.environment(locked.unit.spec, &locked.unit.mask)?);
    env.extend(detail.cli_args.iter().cloned());
    // Terraform needs these in commands that take no variable file.
    for name in &locked.summary().declared.constants {
        if let Some(value) = detail.passed.get(name).filter(|it| it.is_wholly_known()) {
            let text = value.to_text().unwrap_or_else(|| value.to_hcl());
            env.push((format!("TF_VAR_{name}"), text));
        }
    }
    if let Some(file) = var_file {
        add_argument(&mut env, &["init"], "-var-file", file)?;
        if locked.engine.evaluates_early() {
            add_argument(
                &mut env,
                &["state_pull", "state_push", "show"],
                "-var-file",
                file,
            )?;
        }
    }
    Ok(env)
}
