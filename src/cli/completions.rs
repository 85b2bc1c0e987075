//! `completions` and `man`. The shell asks tfgraph itself for each completion, so that it knows the
//! units.

use std::collections::BTreeSet;

use clap::{Args, Command};
use clap_complete::env::Shells;
use clap_complete::{CompleteEnv, CompletionCandidate};

use super::exit::{Exit, SUCCESS};
use crate::analysis::{Analyzer, Options};
use crate::base::{Context, Diagnostic, Result};
use crate::load::load_project;
use crate::process::Cancel;
use crate::project::find_root;
use crate::report::out;

const VARIABLE: &str = "TFGRAPH_COMPLETE";

#[derive(Args)]
pub struct Completions {
    #[arg(value_parser = ["bash", "zsh", "fish", "elvish", "powershell"])]
    shell: String,
}

impl Completions {
    pub fn run(&self) -> Exit {
        let shells = Shells::builtins();
        let shell = shells
            .completer(&self.shell)
            .ok_or_else(|| Diagnostic::new("that shell has no completions"))?;
        print(|text| shell.write_registration(VARIABLE, "tfgraph", "tfgraph", "tfgraph", text))
    }
}

pub fn man(command: Command) -> Exit {
    print(|text| {
        let guide = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        let mut command = command.disable_help_subcommand(true);
        let subcommands = command.get_subcommands_mut().map(|subcommand| {
            let name = subcommand.get_name().to_owned();
            format!("tfgraph {name}\n\n{}\n", subcommand.render_help())
        });
        let manual = subcommands.collect::<String>() + &guide;
        clap_mangen::Man::new(command.after_long_help(manual)).render(text)
    })
}

fn print(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Exit {
    let mut text = Vec::new();
    write(&mut text).context(|| "cannot write it")?;
    out(&String::from_utf8_lossy(&text));
    Ok(SUCCESS)
}

/// Answers and exits if a shell is asking.
pub fn answer_shell(command: fn() -> Command) {
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
}

/// Unit ids, stack names and tags; none in a broken project.
pub fn selectors() -> Vec<CompletionCandidate> {
    let names = selector_names().unwrap_or_default();
    names.into_iter().map(CompletionCandidate::new).collect()
}

fn selector_names() -> Result<BTreeSet<String>> {
    let root = find_root(&std::env::current_dir().context(|| "no directory")?);
    let options = Options::plain(None);
    let analyzer = Analyzer::open(&root, options, Cancel::default())?;
    let loaded = load_project(&analyzer, &analyzer.look())?;
    let mut names = BTreeSet::new();
    for unit in &loaded.project.units {
        names.insert(unit.id.to_string());
        names.insert(unit.stack.clone());
        names.extend(unit.settings.tags.iter().map(|tag| format!("tag:{tag}")));
    }
    Ok(names)
}
