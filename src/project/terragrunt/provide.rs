//! The late part of a unit's spec: its inputs, generated files and hooks.

use super::config::Config;
use super::copied_paths::CopiedPaths;
use super::dependency::Dependency;
use super::evaluation::{Evaluation, Shared};
use super::generate::Generator;
use super::hooks;
use super::origin::{Origin, WithCopies};
use super::section::Halt;
use super::source::Source;
use crate::base::{Diagnostic, Result};
use crate::files::Digest;
use crate::lang::Finding;
use crate::project::spec::{Input, Late, LateContext, LatePart, Question};

/// All that is needed to evaluate a unit again.
pub struct Recipe {
    pub(super) origin: Origin,
    /// What the host was asked when the project loaded.
    pub(super) asked: Vec<Question>,
    /// A part of the spec was not known then.
    pub(super) is_incomplete: bool,
    pub(super) depends_on_command: bool,
    /// Of all this, and of the answers.
    pub digest: Digest,
}

impl LatePart for Recipe {
    fn digest(&self) -> Digest {
        self.digest
    }

    fn provide(&self, context: LateContext) -> (Late, Option<Diagnostic>) {
        let tree = WithCopies {
            tree: context.tree,
            origin: &self.origin,
        };
        let shared = Shared::new(
            LateContext {
                tree: &tree,
                ..context
            },
            &self.origin,
        );
        let mut late = Late {
            is_waiting: self.is_incomplete,
            ..Late::default()
        };
        let error = fill(&mut late, &shared).err();
        let error = shared.unreadable.get().cloned().or(error);
        let evaluated = shared.evaluated.take();
        late.tokens = Some(Digest::of_value(&evaluated));
        late.evaluated = evaluated.into_keys().collect();
        late.is_fleeting = shared
            .answers
            .borrow()
            .iter()
            .any(|(question, _)| !self.asked.contains(question));
        late.is_fleeting |= shared.has_asked_for_command.get() && !self.depends_on_command;
        late.marked = shared.marked.take();
        late.possible_files = shared.possible_files.take();
        late.has_unknowns = shared.has_met_unknown.get()
            || !shared.answers.borrow().is_empty()
            || self.is_incomplete;
        late.secrets = shared.secrets.take().into_iter().collect();
        (late, error)
    }
}

fn fill(late: &mut Late, shared: &Shared) -> Result<()> {
    let evaluation = Evaluation::of_file(shared, &shared.unit_file(&shared.origin.dir))?;
    let config = evaluation.config()?;
    // What is unknown although all that it could rest on is known will never be known.
    let settle = |late: &mut Late, result: Result<(), Halt>| match result {
        Err(Halt::Unknown(_)) if shared.has_met_unknown.get() => {
            late.is_waiting = true;
            Ok(())
        }
        Err(Halt::Unknown(error) | Halt::Error(error)) => Err(error),
        Ok(()) => Ok(()),
    };
    add_inputs(late, shared, &config)?;
    for section in evaluation.dependency_blocks()?.iter() {
        let mock = Dependency::read(&evaluation, section)
            .ok()
            .and_then(|it| it.applicable_mock());
        late.advice
            .extend(mock.map(|it| Finding::new("applicable_mock", it)));
    }
    let source = match Source::read(shared, &config) {
        Ok(source) => source,
        Err(halt) => return settle(late, Err(halt)),
    };
    if shared.has_named_a_copy.get() {
        for input in &mut late.presets {
            input.value = CopiedPaths {
                shared,
                source: &source,
            }
            .in_value(&input.value);
        }
    }
    let generator = Generator {
        shared,
        source: &source,
    };
    for section in config.all("generate") {
        let added = generator.file(section).map(|file| late.files.extend(file));
        settle(late, added)?;
    }
    if let Some(section) = &config.remote_state {
        let added = generator.add_remote_state(late, section);
        settle(late, added)?;
    }
    let added = hooks::read(shared, &config, &source).map(|hooks| late.hooks = hooks);
    settle(late, added)
}

fn add_inputs(late: &mut Late, shared: &Shared, config: &Config) -> Result<()> {
    let unknown = config
        .inputs
        .values()
        .find(|it| !it.value.is_wholly_known());
    let unknown = config
        .unknown_inputs
        .as_ref()
        .or(unknown.map(|it| &it.place));
    if let Some(place) = unknown.filter(|_| !shared.has_met_unknown.get()) {
        return Err(Diagnostic::new("this input is not the same from one evaluation to the next, or comes from Terragrunt's command line")
            .at(place.clone())
            .hint("tfgraph gives no value to `uuid`, `bcrypt` and `get_terraform_cli_args`"));
    }
    late.is_waiting |= config.unknown_inputs.is_some();
    for (name, field) in &config.inputs {
        let input = Input {
            name: name.clone(),
            value: field.value.clone(),
            place: field.place.clone(),
        };
        if input.value.is_null() {
            late.nulls.push(input)
        } else {
            late.presets.push(input)
        }
    }
    Ok(())
}
