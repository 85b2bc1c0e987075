//! The engine arguments that users give in `plan_args` and `TF_CLI_ARGS*`. Variables are taken out
//! of them, so that one precedence decides and no value reaches a command line.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::files::Tree;
use crate::project::UnitSpec;

pub const CLI_ARGS: &str = "TF_CLI_ARGS";

#[derive(Clone, Serialize)]
pub enum VarFlag {
    /// `NAME=VALUE`
    Value(String),
    File(ProjectPath),
}

#[derive(Default)]
pub struct Arguments {
    /// Lowest precedence first.
    pub variables: Vec<VarFlag>,
    pub backend_config: Vec<String>,
    pub plan_args: Vec<String>,
    pub cli_args: Vec<(String, String)>,
    /// What the remaining arguments may name.
    pub files: Vec<ProjectPath>,
}

impl Arguments {
    pub fn of(unit: &UnitSpec, ambient: &[(String, String)], tree: &dyn Tree) -> Result<Arguments> {
        let names = ambient
            .iter()
            .map(|(name, _)| name)
            .chain(unit.settings.environment.keys());
        let names: BTreeSet<&String> = names.filter(|name| name.starts_with(CLI_ARGS)).collect();
        let mut arguments = Arguments::default();
        // The engines put `TF_CLI_ARGS_plan` before `TF_CLI_ARGS`, so the latter wins.
        for name in names.into_iter().rev() {
            let words = shlex::split(&tree.getenv(name).unwrap_or_default())
                .ok_or_else(|| Diagnostic::new(format!("{name} has a quote that is not closed")))?;
            let rest = match &name[CLI_ARGS.len()..] {
                "" | "_plan" | "_init" => arguments.take(&words, unit, !name.ends_with("_init"))?,
                // A saved plan has its variables.
                "_apply" => Arguments::default().take(&words, unit, false)?,
                _ => words,
            };
            let joined = shlex::try_join(rest.iter().map(String::as_str))
                .context(|| format!("cannot use {name}"))?;
            arguments.cli_args.push((name.clone(), joined));
        }
        arguments.plan_args = arguments.take(&unit.settings.plan_args, unit, true)?;
        Ok(arguments)
    }

    /// Takes what tfgraph handles itself, and returns the rest.
    fn take(&mut self, words: &[String], unit: &UnitSpec, for_plan: bool) -> Result<Vec<String>> {
        let mut rest = Vec::new();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let (flag, attached) = match word.split_once('=') {
                Some((flag, value)) => (flag, Some(value)),
                None => (word.as_str(), None),
            };
            let mut value = || {
                let given = attached.or_else(|| words.next().map(String::as_str));
                given.ok_or_else(|| {
                    Diagnostic::new(format!("the engine argument `{flag}` has no value"))
                })
            };
            let name = flag
                .strip_prefix('-')
                .map(|name| name.trim_start_matches('-'));
            match name {
                Some("var" | "var-file") if !for_plan => {
                    value()?;
                }
                Some("var") => self.variables.push(VarFlag::Value(value()?.into())),
                Some("var-file") => self.variables.push(VarFlag::File(unit.home.join(value()?))),
                // tfgraph passes it to the commands that take it, and the others refuse it.
                Some("input") => {}
                Some("backend-config") => self.backend_config.push(value()?.into()),
                Some("state" | "state-out" | "out" | "json") if for_plan => {
                    let error = Diagnostic::new(format!("tfgraph cannot pass `{flag}` to a plan"));
                    return Err(error.hint("take it out of `plan_args` and `TF_CLI_ARGS*`; a state's path belongs in the backend"));
                }
                _ => {
                    let is_operand = name.is_none();
                    if let Some(path) = attached.or(is_operand.then_some(flag)) {
                        self.files.push(unit.source.join(path));
                    }
                    rest.push(word.clone());
                }
            }
        }
        Ok(rest)
    }
}
