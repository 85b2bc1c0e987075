//! The engines' spelling of flags. clap knows no long option with one dash, and keeps no order between
//! two options.

use std::ffi::OsString;

use crate::base::{Diagnostic, Result};

/// With a second dash, these are tfgraph's own.
const SHARED: [&str; 11] = [
    "auto-approve",
    "check",
    "detailed-exitcode",
    "diff",
    "help",
    "json",
    "raw",
    "replace",
    "target",
    "upgrade",
    "version",
];

/// The engines' other flags, each with what takes its place.
const REPLACED: [(&str, &str); 10] = [
    (
        "backend-config",
        "give the stack `backend_config` in the Buildfile; `tfgraph new` writes one",
    ),
    ("compact-warnings", "each warning takes one line already"),
    (
        "destroy",
        "`tfgraph destroy` shows its plans before it asks",
    ),
    ("lock", "a preview takes no lock, and an apply always does"),
    (
        "lock-timeout",
        "put it into `TF_CLI_ARGS_plan` and `TF_CLI_ARGS_apply`",
    ),
    (
        "out",
        "no plan file is kept; `--report json=FILE` writes what `apply --reviewed` takes",
    ),
    (
        "parallelism",
        "`-j N` says how many engines run; `TF_CLI_ARGS_apply` reaches each of them",
    ),
    ("recursive", "tfgraph takes all under the current directory"),
    (
        "refresh",
        "`tfgraph build --quick` previews without a refresh",
    ),
    (
        "refresh-only",
        "`tfgraph drift` shows that, and `tfgraph run UNIT -- apply -refresh-only` saves it",
    ),
];

#[derive(Default)]
pub struct Arguments {
    pub for_clap: Vec<OsString>,
    /// `-var` and `-var-file` in their order, each with whether it names a file.
    pub variables: Vec<(bool, String)>,
    pub has_no_color: bool,
}

impl Arguments {
    /// What follows `--` stays as it is.
    pub fn read(args: impl Iterator<Item = OsString>) -> Result<Arguments> {
        let mut read = Arguments::default();
        let mut args = args.peekable();
        while let Some(arg) = args.next_if(|arg| arg != "--") {
            let text = arg.to_string_lossy().into_owned();
            let (flag, attached) = match text.split_once('=') {
                Some((flag, value)) => (flag, Some(value.to_owned())),
                None => (text.as_str(), None),
            };
            match flag.strip_prefix('-').unwrap_or_default() {
                "var" | "-var" | "var-file" | "-var-file" => {
                    match attached.or_else(|| Some(args.next()?.to_string_lossy().into_owned())) {
                        Some(value) => read.variables.push((flag.ends_with("file"), value)),
                        // clap says that the value is missing.
                        None => read
                            .for_clap
                            .push(format!("--{}", flag.trim_start_matches('-')).into()),
                    }
                }
                "chdir" => read
                    .for_clap
                    .extend(["-C".into()].into_iter().chain(attached.map(Into::into))),
                "no-color" => read.has_no_color = true,
                // No engine is ever left to ask for a value.
                "input" if attached.as_deref() == Some("false") => {}
                name if SHARED.contains(&name) => read.for_clap.push(format!("-{text}").into()),
                name => {
                    refuse_replaced(name)?;
                    read.for_clap.push(arg);
                }
            }
        }
        read.for_clap.extend(args);
        Ok(read)
    }
}

/// For a word that is a command of the engines, and none of tfgraph's.
pub fn engine_command_error(word: &str) -> Option<Diagnostic> {
    let hint = match word {
        "init" | "get" => "`tfgraph build` does that where it is needed".to_owned(),
        "validate" => {
            "`tfgraph check` finds mistakes, and `tfgraph run . -- validate` asks the engine"
                .to_owned()
        }
        "console" | "force-unlock" | "import" | "providers" | "refresh" | "state" | "taint"
        | "untaint" | "workspace" => format!("run `tfgraph run UNIT -- {word} …`"),
        _ => return None,
    };
    Some(Diagnostic::new(format!("tfgraph has no command `{word}`")).hint(hint))
}

fn refuse_replaced(name: &str) -> Result<()> {
    match REPLACED.iter().find(|(known, _)| *known == name) {
        Some((_, instead)) => {
            Err(Diagnostic::new(format!("tfgraph has no flag `-{name}`")).hint(*instead))
        }
        None => Ok(()),
    }
}
