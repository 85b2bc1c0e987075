//! Everything that gives a unit's variables a value, in the engines' order of precedence.

use std::collections::{BTreeMap, BTreeSet};

use super::declarations::Declarations;
use super::encrypted::{self, Encrypted, secret_assignment};
use super::view::View;
use crate::analysis::loaded::VarFlag;
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::{Kind, Tree};
use crate::lang::{
    Assignment, Given, Module, Value, Variable, parse_variable_flag, read_variable_file,
};
use crate::project::Input;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A `TF_VAR_*` of the spec's own.
    Preset,
    Environment,
    /// A file that the engine loads unasked.
    Automatic,
    /// A preset that no `TF_VAR_*` can hold.
    Null,
    Layer,
    Input,
    Argument,
}

enum Entry {
    Plain(Assignment),
    /// An encrypted file that hides its names, with what it sets if it has been decrypted.
    Hidden(ProjectPath, Option<Vec<Assignment>>),
    /// `inputs` that an encrypted file gives as a whole, and which may so set any variable.
    Any(Place),
}

#[derive(Default)]
pub struct Sources {
    /// Lowest precedence first, without the environment.
    given: Vec<(Origin, Entry)>,
    pub automatic: Vec<ProjectPath>,
    /// These count by their values, not by their bytes.
    pub files: BTreeSet<ProjectPath>,
    /// Automatic files that tfgraph cannot parse and the engine perhaps can.
    pub unreadable: Vec<Diagnostic>,
}

impl Sources {
    pub fn gather(
        view: &View,
        inputs: Option<&[Input]>,
        flags: &[&VarFlag],
        declarations: &Declarations,
    ) -> Result<Sources> {
        let unit = view.unit;
        let mut sources = Sources::default();
        let entries = view.list(&unit.source)?;
        let names = || {
            entries
                .iter()
                .filter(|entry| entry.kind != Kind::Dir)
                .map(|entry| entry.name.as_str())
        };
        let fixed =
            names().filter(|name| matches!(*name, "terraform.tfvars" | "terraform.tfvars.json"));
        let auto = names()
            .filter(|name| name.ends_with(".auto.tfvars") || name.ends_with(".auto.tfvars.json"));
        for name in fixed {
            sources.add_automatic(view, unit.source.join(name));
        }
        for null in &view.late.nulls {
            sources.given.push((
                Origin::Null,
                Entry::Plain(assignment_of(null, Given::Value(Value::null()))),
            ));
        }
        for name in auto {
            sources.add_automatic(view, unit.source.join(name));
        }
        for stem in &unit.settings.layers {
            let dir = stem.parent();
            if dir.parent() == unit.home && !view.lists(&unit.home, dir.name())? {
                continue;
            }
            let entries = view.list(&dir)?;
            for name in [".tfvars", ".tfvars.json"].map(|suffix| format!("{}{suffix}", stem.name()))
            {
                if entries.iter().any(|entry| entry.name == name) {
                    sources.add_passed(view, Origin::Layer, &dir.join(&name), declarations)?;
                }
            }
        }
        let waits_for_key = inputs.is_none() && !view.reader.encrypted.borrow().is_empty();
        if let Some(attribute) = unit.input_attributes().last().filter(|_| waits_for_key) {
            sources
                .given
                .push((Origin::Input, Entry::Any(attribute.place())));
        }
        for input in inputs.unwrap_or_default() {
            let assignment = assignment_of(input, Given::Value(input.value.clone()));
            sources
                .given
                .push((Origin::Input, Entry::Plain(assignment)));
        }
        for flag in flags {
            match flag {
                VarFlag::Value(text) => sources
                    .given
                    .push((Origin::Argument, Entry::Plain(parse_variable_flag(text)?))),
                VarFlag::File(path) => {
                    sources.add_passed(view, Origin::Argument, path, declarations)?
                }
            }
        }
        Ok(sources)
    }

    fn add_automatic(&mut self, view: &View, path: ProjectPath) {
        let unreadable = self.add_file(view, Origin::Automatic, &path).err();
        self.unreadable.extend(unreadable);
        self.automatic.push(path);
    }

    /// A file whose values tfgraph passes, so it may be encrypted.
    fn add_passed(
        &mut self,
        view: &View,
        origin: Origin,
        path: &ProjectPath,
        declarations: &Declarations,
    ) -> Result<()> {
        let bytes = view.source(path).is_none().then(|| view.read(path).ok());
        let Some(kind) = bytes.flatten().and_then(|it| Encrypted::of(path, &it)) else {
            return self.add_file(view, origin, path);
        };
        self.files.insert(path.clone());
        let decrypt = || encrypted::decrypted(view.reader, &view.mounts.real(path));
        let Encrypted::Names(names) = kind else {
            self.given
                .push((origin, Entry::Hidden(path.clone(), decrypt()?)));
            return Ok(());
        };
        let is_read = names.iter().any(|name| declarations.has(name));
        let clear = is_read.then(decrypt).transpose()?.flatten();
        let unknown = |name| secret_assignment(path, name, Value::unknown());
        let assignments = clear.unwrap_or_else(|| names.into_iter().map(unknown).collect());
        let entries = assignments.into_iter().map(Entry::Plain);
        self.given.extend(entries.map(|entry| (origin, entry)));
        Ok(())
    }

    fn add_file(&mut self, view: &View, origin: Origin, path: &ProjectPath) -> Result<()> {
        self.files.insert(path.clone());
        let read = read_variable_file(view, &view.loaded.analyzer.parser, path);
        // A draft says nothing; the unit waits, and is analysed again with the values.
        if view.is_draft(path) {
            return Ok(());
        }
        for mut assignment in read? {
            assignment.place = assignment.place.map(|place| view.origin(place));
            if let Some(place) = &assignment.place {
                assignment.source = place.to_string();
            }
            self.given.push((origin, Entry::Plain(assignment)));
        }
        Ok(())
    }

    /// With `TF_VAR_*` for the variables that the module declares, and with merges done. Also gives
    /// what encrypted files must not have set.
    pub fn assignments(
        &self,
        view: &View,
        module: &Module,
    ) -> (Vec<(Origin, Assignment)>, Vec<Diagnostic>) {
        let mut all = Vec::from_iter(presets(view, module).chain(from_environment(view, module)));
        let mut errors = Vec::new();
        // A file that hides its names is no reason to expect that the next one sets nothing.
        let mut set: BTreeSet<String> = all.iter().map(|(_, it)| it.name.clone()).collect();
        for (origin, entry) in &self.given {
            let may_set =
                |variable: &Variable| encrypted::may_set(variable, set.contains(variable.name()));
            match entry {
                Entry::Plain(assignment) => {
                    set.insert(assignment.name.clone());
                    all.push((*origin, assignment.clone()));
                }
                Entry::Hidden(path, Some(clear)) => {
                    let declared = clear.iter().filter_map(|it| module.variables.get(&it.name));
                    let unexpected = declared.filter(|variable| !may_set(variable));
                    errors.extend(unexpected.map(|it| encrypted::unexpected(path, it)));
                    all.extend(clear.iter().map(|it| (*origin, it.clone())));
                }
                Entry::Any(place) => {
                    let unknown = |name: &String| Assignment {
                        name: name.clone(),
                        given: Given::Value(Value::unknown()),
                        source: place.to_string(),
                        place: Some(place.clone()),
                        is_merged: false,
                    };
                    all.extend(module.variables.keys().map(|name| (*origin, unknown(name))));
                }
                Entry::Hidden(path, None) => {
                    for variable in module.variables.values().filter(|it| may_set(it)) {
                        let name = variable.name().to_owned();
                        all.push((*origin, secret_assignment(path, name, Value::unknown())));
                    }
                }
            }
        }
        merge(&mut all, &view.unit.settings.merge_variables);
        (all, errors)
    }
}

fn assignment_of(input: &Input, given: Given) -> Assignment {
    Assignment {
        name: input.name.clone(),
        given,
        source: input.place.to_string(),
        place: Some(input.place.clone()),
        is_merged: false,
    }
}

fn presets(view: &View, module: &Module) -> impl Iterator<Item = (Origin, Assignment)> {
    view.late.presets.iter().map(|input| {
        let given = match module.variables.get(&input.name) {
            Some(variable) => variable.given_as_text(&input.value),
            None => Given::Value(input.value.clone()),
        };
        (Origin::Preset, assignment_of(input, given))
    })
}

/// The presets that the engine's environment does not set already.
pub fn preset_environment(view: &View) -> Vec<(String, Value)> {
    let variable = |input: &Input| (format!("TF_VAR_{}", input.name), input.value.clone());
    let known = view
        .late
        .presets
        .iter()
        .filter(|it| it.value.is_wholly_known());
    known
        .map(variable)
        .filter(|(name, _)| view.getenv(name).is_none())
        .collect()
}

fn from_environment(view: &View, module: &Module) -> impl Iterator<Item = (Origin, Assignment)> {
    module.variables.keys().filter_map(|name| {
        let source = format!("TF_VAR_{name}");
        let assignment = Assignment {
            name: name.clone(),
            given: Given::Text(view.getenv(&source)?),
            source,
            place: None,
            is_merged: false,
        };
        Some((Origin::Environment, assignment))
    })
}

/// Inputs always add up, and layers do for the variables that are `named`.
fn merge(all: &mut [(Origin, Assignment)], named: &[String]) {
    let mut latest: BTreeMap<String, Value> = BTreeMap::new();
    for (origin, assignment) in all {
        let name = &assignment.name;
        if !(*origin == Origin::Input || *origin == Origin::Layer && named.contains(name)) {
            continue;
        }
        let own = assignment.given.to_value();
        let merged = latest.get(name).and_then(|weaker| own.merged_over(weaker));
        assignment.is_merged = merged.is_some();
        let value = merged.unwrap_or(own);
        latest.insert(name.clone(), value.clone());
        assignment.given = Given::Value(value);
    }
}
