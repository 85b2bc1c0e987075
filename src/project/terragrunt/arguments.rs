//! `extra_arguments`. tfgraph applies the plan that it has shown, so a plan gets what `apply` would.

use std::collections::BTreeMap;

use super::config::Config;
use super::copied_paths::CopiedPaths;
use super::evaluation::Shared;
use super::section::{Halt, Section};
use super::source::{Package, Source};
use crate::base::Diagnostic;
use crate::files::Kind;
use crate::project::spec::Settings;
use crate::secrets::sounds_secret;

/// They say how a command runs or prints, which tfgraph decides.
const DROPPED: &[&str] = &[
    "auto-approve",
    "backup",
    "detailed-exitcode",
    "input",
    "json",
    "no-color",
    "out",
    "compact-warnings",
];
/// They hold for the apply of a saved plan too, and change no plan.
const FOR_APPLY: &[&str] = &["lock", "lock-timeout", "parallelism"];
/// Their value may be the next word.
const WITH_VALUE: &[&str] = &[
    "backend-config",
    "backup",
    "lock-timeout",
    "out",
    "parallelism",
    "replace",
    "target",
    "var",
    "var-file",
];

#[derive(Default, PartialEq)]
struct Extras {
    /// Each flag joined with its value.
    words: Vec<String>,
    variables: BTreeMap<String, String>,
    /// What `-out` names.
    plan_file: Option<String>,
}

fn flag_of(word: &str) -> &str {
    word.trim_start_matches('-')
        .split('=')
        .next()
        .unwrap_or_default()
}

struct Reader<'a> {
    shared: &'a Shared<'a>,
    source: &'a Source,
}

impl Reader<'_> {
    fn extras(&self, config: &Config, command: &str) -> Result<Extras, Halt> {
        let mut extras = Extras::default();
        for section in config.all("extra_arguments") {
            if section.texts("commands")?.iter().any(|it| it == command) {
                extras.words.extend(self.words(section)?);
                extras.variables.extend(section.text_map("env_vars")?);
            }
        }
        let out = extras.words.iter().rfind(|word| flag_of(word) == "out");
        extras.plan_file = out.and_then(|word| Some(word.split_once('=')?.1.to_owned()));
        extras
            .words
            .retain(|word| !DROPPED.contains(&flag_of(word)));
        Ok(extras)
    }

    fn words(&self, section: &Section) -> Result<Vec<String>, Halt> {
        let mut words = Vec::new();
        let mut given = section.texts("arguments")?.into_iter();
        while let Some(mut word) = given.next() {
            if !word.contains('=') && WITH_VALUE.contains(&flag_of(&word)) {
                word = format!("{word}={}", given.next().unwrap_or_default());
            }
            words.push(match (flag_of(&word), word.split_once('=')) {
                ("var-file", Some((_, file))) => self.with_file("var-file", file),
                ("backend-config", Some((_, file))) if !file.contains('=') => {
                    self.with_file("backend-config", file)
                }
                _ => word,
            });
        }
        let tree = self.shared.context.tree;
        let exists = |file: &String| {
            tree.kind(&self.shared.locate(&self.shared.origin.dir, file))
                .may_be_file()
        };
        let optional = section
            .texts("optional_var_files")?
            .into_iter()
            .filter(exists);
        for file in section
            .texts("required_var_files")?
            .into_iter()
            .chain(optional)
        {
            words.push(self.with_file("var-file", &file));
        }
        Ok(words)
    }

    /// The engine would open it in the working directory. A spec's paths start at the home.
    fn with_file(&self, flag: &str, file: &str) -> String {
        let Reader { shared, source } = self;
        let tree = shared.context.tree;
        let home = &shared.origin.dir;
        let mut path = shared.origin.real(&shared.locate(home, file));
        if let Package::Local(package) = &source.package
            && !file.starts_with('/')
            && tree.kind(&path) == Kind::Absent
        {
            path = package.join(&source.subdir).join(file);
        }
        format!("-{flag}={}", path.relative_to(home, tree.root()))
    }
}

pub fn add_to(
    settings: &mut Settings,
    shared: &Shared,
    config: &Config,
    source: &Source,
) -> Result<(), Halt> {
    let reader = Reader { shared, source };
    let [init, mut plan, apply] = [
        reader.extras(config, "init")?,
        reader.extras(config, "plan")?,
        reader.extras(config, shared.deciding_command())?,
    ];
    let has_hooks = !config.all("after_hook").is_empty();
    let plan_file = plan.plan_file.take().filter(|_| has_hooks);
    settings.plan_for_hooks = plan_file.map(|path| CopiedPaths { shared, source }.in_text(&path));
    let (running, planning): (Vec<String>, Vec<String>) = apply
        .words
        .into_iter()
        .partition(|it| FOR_APPLY.contains(&flag_of(it)));
    plan.words
        .retain(|word| !FOR_APPLY.contains(&flag_of(word)) && flag_of(word) != "refresh");
    let is_also_applied = plan.words.iter().all(|word| planning.contains(word))
        && plan
            .variables
            .iter()
            .all(|(name, value)| apply.variables.get(name) == Some(value));
    if !is_also_applied && shared.deciding_command() == "apply" {
        let error = Diagnostic::new(
            "`plan` gets arguments or variables that `apply` does not, and tfgraph applies the plan that it shows",
        );
        let place = config
            .all("extra_arguments")
            .first()
            .map(|it| it.place.clone());
        return Err(error.at(place).hint("name both in `commands`").into());
    }
    let mut variables = init.variables;
    variables.extend(apply.variables);
    for (command, words) in [("init", &init.words), ("apply", &running)] {
        let name = format!("TF_CLI_ARGS_{command}");
        if let Ok(joined) = shlex::try_join(words.iter().map(String::as_str))
            && !words.is_empty()
        {
            let earlier = variables
                .get(&name)
                .cloned()
                .or_else(|| shared.context.tree.getenv(&name));
            variables.insert(name, format!("{} {joined}", earlier.unwrap_or_default()));
        }
    }
    settings.plan_args.extend(planning);
    settings
        .plan_args
        .extend(running.into_iter().filter(|it| flag_of(it) != "lock"));
    for (name, value) in variables {
        // A variable's value must stay in the key.
        if sounds_secret(&name) && !name.starts_with("TF_VAR_") {
            settings
                .credentials
                .insert(name, crate::secrets::Secret::new(value));
        } else {
            settings.environment.insert(name, value);
        }
    }
    Ok(())
}
