//! `before_hook`, `after_hook` and `error_hook`.

use regex::Regex;

use super::config::Config;
use super::copied_paths::CopiedPaths;
use super::evaluation::Shared;
use super::section::{Halt, Section};
use super::source::Source;
use super::tflint;
use crate::base::{Context, Diagnostic, Result};
use crate::project::spec::{Hook, HookDir, HookFact, Moment};

const TOLD: &[(&str, HookFact)] = &[
    ("TG_CTX_COMMAND", HookFact::Command),
    ("TG_CTX_HOOK_NAME", HookFact::Name),
    ("TG_CTX_TF_PATH", HookFact::Engine),
];
/// Terragrunt's own steps. Their hooks run in the unit's directory.
const OWN_STEPS: [&str; 2] = ["init-from-module", "terragrunt-read-config"];

pub fn read(shared: &Shared, config: &Config, source: &Source) -> Result<Vec<Hook>, Halt> {
    let mut hooks = Vec::new();
    for kind in ["before_hook", "after_hook", "error_hook"] {
        for section in config.all(kind) {
            if section.flag("if")? != Some(false) {
                hooks.extend(read_one(shared, source, kind, section)?);
            }
        }
    }
    Ok(hooks)
}

pub fn patterns(section: &Section, name: &str) -> Result<Vec<Regex>, Halt> {
    let patterns: Result<Vec<Regex>, _> = section
        .texts(name)?
        .iter()
        .map(|it| Regex::new(it))
        .collect();
    let patterns =
        patterns.context(|| format!("`{name}` holds something that is no regular expression"));
    Ok(patterns.map_err(|error| error.at(section.place_of(name)))?)
}

/// One hook for the engine's commands, and one for Terragrunt's own steps.
fn read_one(
    shared: &Shared,
    source: &Source,
    kind: &str,
    section: &Section,
) -> Result<Vec<Hook>, Halt> {
    // The engine runs in a mirror, which is what such a path must mean.
    let working_dir = shared.absolute(&source.working_dir);
    let in_mirror = |text: String| text.replace(&working_dir, ".");
    let paths = CopiedPaths { shared, source };
    let argv: Vec<String> = section
        .texts("execute")?
        .into_iter()
        .map(|word| paths.in_text(&in_mirror(word)))
        .collect();
    if argv.first().is_none_or(String::is_empty) {
        return Err(section
            .error("execute", "a hook needs a program in `execute`")
            .into());
    }
    let line = argv.join(" ");
    if line.contains("workspace select") || line.contains("workspace new") {
        let error: Diagnostic = section.error(
            "execute",
            "a hook chooses the workspace, so tfgraph cannot tell where the state is",
        );
        return Err(error
            .hint("set TF_WORKSPACE in the `env_vars` of an `extra_arguments` block")
            .into());
    }
    let (moment, error_patterns): (fn(String) -> Moment, _) = match kind {
        "before_hook" => (Moment::Before, Vec::new()),
        "after_hook" => (Moment::After, Vec::new()),
        _ => (Moment::FailureOf, patterns(section, "on_errors")?),
    };
    let dir = section
        .text("working_dir")?
        .map(|dir| in_mirror(shared.absolute(&shared.locate(&shared.origin.dir, &dir))));
    let (own, commands): (Vec<String>, Vec<String>) = section
        .texts("commands")?
        .into_iter()
        .partition(|it| OWN_STEPS.contains(&it.as_str()));
    let hook = Hook {
        name: section.label.clone(),
        place: section.place.clone(),
        moments: commands.into_iter().map(moment).collect(),
        error_patterns,
        inputs: Default::default(),
        argv,
        expression: section.fields["execute"].source.clone(),
        dir: HookDir::Engine(dir.clone().unwrap_or_else(|| ".".into())),
        runs_after_failure: section.is_on("run_on_error")?,
        is_quiet: section.is_on("suppress_stdout")?,
        told: TOLD,
    };
    let at_start = (!own.is_empty()).then(|| Hook {
        moments: vec![moment(Moment::START.into())],
        dir: HookDir::Engine(
            dir.unwrap_or_else(|| shared.absolute(&shared.origin.real(&shared.origin.dir))),
        ),
        ..hook.clone()
    });
    let steps = tflint::commands(shared, source, hook.argv.clone())
        .map_err(|it| it.at(section.place_of("execute")))?;
    let due = at_start
        .into_iter()
        .chain([hook])
        .filter(|it| !it.moments.is_empty());
    Ok(due
        .flat_map(|hook| {
            steps.iter().map(move |argv| Hook {
                argv: argv.clone(),
                ..hook.clone()
            })
        })
        .collect())
}
