//! The parts of a command's key.

use crate::analysis::summary::{Part, Parts};
use crate::base::{ProjectPath, Result};
use crate::files::{HashKey, Probe, Tracker, Tree, unreadable};
use crate::project::{CommandFiles, CommandInputs, Hook, UnitSpec};

pub struct CommandParts {
    pub parts: Parts,
    pub found: CommandFiles,
}

/// Of its words, its files and its variables. `getenv` gives those as the command will see them.
pub fn command_parts(
    tree: &Tracker,
    hash: &HashKey,
    argv: &[String],
    found: CommandFiles,
    variables: impl IntoIterator<Item = (String, Option<String>)>,
) -> Result<CommandParts> {
    let mut parts = Parts::from([(Part::Command, hash.digest(argv))]);
    let program = argv.first().map(|word| ProjectPath::new(word));
    for path in &found.files {
        let probe = tree.probe(path);
        // A program can be run and not read.
        if probe == Probe::Unreadable && program.as_ref() != Some(path) {
            return Err(unreadable(path));
        }
        parts.insert(Part::File(path.clone()), hash.digest(&probe));
    }
    for (name, value) in variables {
        parts.extend(value.map(|value| (Part::Environment(name), hash.digest(&value))));
    }
    Ok(CommandParts { parts, found })
}

impl CommandParts {
    /// `is_product` tells the files that the work on the unit writes.
    pub fn of_hook(
        tree: &Tracker,
        hash: &HashKey,
        unit: &UnitSpec,
        hook: &Hook,
        is_product: &dyn Fn(&ProjectPath) -> bool,
    ) -> Result<CommandParts> {
        let settings = &unit.settings;
        let names = hook
            .inputs
            .env_inputs
            .iter()
            .chain(&settings.env_inputs)
            .chain(settings.environment.keys());
        let getenv = |name: &str| {
            settings
                .getenv(name)
                .map(str::to_owned)
                .or_else(|| tree.getenv(name))
        };
        let found = hook.inputs.find(tree, &hook.argv, &[], is_product);
        let found = found.map_err(|error| error.at(hook.place.clone()))?;
        command_parts(
            tree,
            hash,
            &hook.argv,
            found,
            names.map(|name| (name.clone(), getenv(name))),
        )
    }

    pub fn of_credentials_command(
        tree: &Tracker,
        hash: &HashKey,
        unit: &UnitSpec,
    ) -> Result<CommandParts> {
        let argv = &unit.settings.credentials_command;
        let found = CommandInputs::default().find(tree, argv, &[], &|_| false)?;
        command_parts(tree, hash, argv, found, [])
    }
}
