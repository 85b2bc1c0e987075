//! `dependency` blocks: which units they name, and the outputs that they give.
//!
//! An upstream's planned outputs take the place of mocks that only stand in for it. The other mocks are
//! real values, and count where Terragrunt would apply them.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::config::Strategy;
use super::evaluation::{Evaluation, Include};
use super::names::Names;
use super::origin::Member;
use super::section::{Halt, Section, blocks_of, put_by_label};
use crate::base::{Diagnostic, Place, Result};
use crate::files::Kind;
use crate::lang::{Body, Value};
use crate::project::landmarks::{STACK_FILE, UNIT_FILES};
use crate::project::spec::OutputRead;

const ALLOWED: &str = "mock_outputs_allowed_terraform_commands";
const MOCKS: &str = "mock_outputs";
const MERGE: &str = "mock_outputs_merge_strategy_with_state";
const OLD_MERGE: &str = "mock_outputs_merge_with_state";
const ATTRIBUTES: &[&str] = &[
    "config_path",
    "enabled",
    MOCKS,
    ALLOWED,
    MERGE,
    OLD_MERGE,
    "skip_outputs",
];

type Outputs = BTreeMap<String, Value>;

pub struct Dependency {
    /// One unit without labels, or those of a stack; none if the block is not enabled.
    pub units: Vec<Member>,
    skips_outputs: bool,
    /// Only those that an apply, or this destroy, may use.
    mocks: Option<Outputs>,
    merge: Strategy,
    label: String,
    place: Place,
}

fn dependencies_in(body: &Body, names: Names) -> Result<Vec<Section>> {
    let blocks = blocks_of(body, "dependency", true);
    blocks
        .iter()
        .map(|block| Section::of_block(block, ATTRIBUTES, &|it| names.value(it)))
        .collect()
}

impl Evaluation<'_> {
    fn own_dependencies(&self, include: Option<&Include>) -> Result<Vec<Section>> {
        let names = self.names(include);
        dependencies_in(&names.frame.file.body, names)
    }

    /// Those of the file and of its includes.
    pub fn dependency_blocks(&self) -> Result<Rc<Vec<Section>>> {
        let merge_all = || {
            let mut stronger = self.own_dependencies(None)?;
            for include in self.merged_frames().rev().flatten() {
                let mut all = self.own_dependencies(Some(include))?;
                if include.strategy == Strategy::Deep {
                    stronger
                        .iter_mut()
                        .for_each(|section| inherit(section, &all));
                }
                put_by_label(&mut all, stronger);
                stronger = all;
            }
            if let Some(patch) = &self.patch {
                put_by_label(
                    &mut stronger,
                    dependencies_in(&patch.body, self.names_in_patch(patch))?,
                );
            }
            Ok(Rc::new(stronger))
        };
        self.dependencies.get("dependency", merge_all).cloned()
    }

    /// The unit at a path that a file names, or those of the stack there.
    pub fn units_at(&self, path: &str) -> Result<Vec<Member>> {
        let tree = self.shared.context.tree;
        let mut dir = self.shared.locate(&self.own.dir, path);
        if UNIT_FILES.contains(&dir.name()) || dir.name() == STACK_FILE {
            dir = dir.parent();
        }
        if tree.kind(&dir) == Kind::File {
            return Err(
                Diagnostic::new(format!("tfgraph cannot take {dir} as a dependency"))
                    .hint("name the directory of a unit or a stack"),
            );
        }
        let dir = tree.resolve(&dir);
        Ok(match self.shared.origin.stacks.members.get(&dir) {
            Some(members) if tree.kind(&self.shared.unit_file(&dir)) != Kind::File => {
                members.clone()
            }
            _ => vec![(Vec::new(), dir)],
        })
    }
}

/// A deep merge goes attribute by attribute.
fn inherit(section: &mut Section, weaker: &[Section]) {
    let same = weaker.iter().filter(|it| it.label == section.label);
    for (name, field) in same.flat_map(|it| &it.fields) {
        match section.fields.get_mut(name) {
            Some(own) if own.value.as_str() == Some("") => *own = field.clone(),
            Some(own) => {
                own.value = own
                    .value
                    .merged_over(&field.value)
                    .unwrap_or(own.value.clone())
            }
            None => drop(section.fields.insert(name.clone(), field.clone())),
        }
    }
}

impl Dependency {
    pub fn read(evaluation: &Evaluation, section: &Section) -> Result<Dependency, Halt> {
        let is_enabled = section.flag("enabled")? != Some(false);
        let units = match is_enabled {
            true => evaluation
                .units_at(&section.required_text("config_path")?)
                .map_err(|it| it.at(section.place_of("config_path")))?,
            false => Vec::new(),
        };
        let allowed = section.texts(ALLOWED)?;
        let may_mock = !is_enabled
            || allowed.is_empty()
            || allowed
                .iter()
                .any(|it| it == evaluation.shared.deciding_command());
        let merge = match section.text(MERGE)?.as_deref() {
            None if section.is_on(OLD_MERGE)? => Strategy::Shallow,
            None | Some("no_merge") => Strategy::None,
            Some("shallow") => Strategy::Shallow,
            Some("deep_map_only") => Strategy::Deep,
            Some(_) => {
                return Err(section
                    .error(
                        MERGE,
                        format!("`{MERGE}` is `no_merge`, `shallow` or `deep_map_only`"),
                    )
                    .into());
            }
        };
        Ok(Dependency {
            units,
            skips_outputs: section.is_on("skip_outputs")?,
            mocks: section
                .value(MOCKS)
                .and_then(Value::fields)
                .filter(|_| may_mock),
            merge,
            label: section.label.clone(),
            place: section.place_of(MOCKS),
        })
    }

    /// Where Terragrunt would apply a mock in place of an upstream that was never applied.
    pub fn applicable_mock(&self) -> Option<Diagnostic> {
        let stands_in = self.mocks.is_some() && !self.units.is_empty() && !self.skips_outputs;
        let message = format!(
            "Terragrunt would apply the mock outputs of `{}` if that has none",
            self.label
        );
        stands_in.then(|| {
            Diagnostic::new(message)
                .at(self.place.clone())
                .hint(format!("set `{ALLOWED} = [\"validate\", \"plan\"]`"))
        })
    }
}

/// Maps are merged, and all else is the state's.
fn over_mock(real: &Value, mock: &Value) -> Value {
    let (Some(real), Some(mut merged)) = (real.fields(), mock.fields()) else {
        return real.clone();
    };
    for (name, value) in real {
        let value = merged
            .get(&name)
            .map(|mock| over_mock(&value, mock))
            .unwrap_or(value);
        merged.insert(name, value);
    }
    Value::object(merged)
}

impl Names<'_> {
    /// `dependency`, with the steps that follow it.
    pub fn dependency(&self, steps: &[Value], place: Place) -> Result<(Value, usize)> {
        let blocks = match self.include.filter(|it| it.strategy == Strategy::None) {
            Some(unmerged) => Rc::new(self.evaluation.own_dependencies(Some(unmerged))?),
            None => self.evaluation.dependency_blocks()?,
        };
        let step = |index: usize| steps.get(index).and_then(Value::as_str);
        let whole = |section: &Section| -> Result<Value> {
            let mut fields = section.to_fields(ATTRIBUTES);
            fields.insert("name".into(), Value::string(section.label.as_str()));
            fields.insert(
                "outputs".into(),
                self.outputs(section, None, place.clone())?,
            );
            Ok(Value::object(fields))
        };
        let Some(label) = step(0) else {
            let all = blocks.iter().map(|it| Ok((it.label.clone(), whole(it)?)));
            return Ok((Value::object(all.collect::<Result<_>>()?), 0));
        };
        let section = blocks.iter().find(|it| it.label == label).ok_or_else(|| {
            Diagnostic::new(format!("there is no `dependency` block named `{label}`"))
                .suggest(label, blocks.iter().map(|it| &it.label))
        })?;
        match step(1) {
            Some("outputs") => Ok((
                self.outputs(section, step(2), place)?,
                2 + usize::from(step(2).is_some()),
            )),
            _ => Ok((whole(section)?, 1)),
        }
    }

    /// One output, or an object of them all.
    fn outputs(&self, section: &Section, name: Option<&str>, place: Place) -> Result<Value> {
        let shared = self.evaluation.shared;
        let dependency = match Dependency::read(self.evaluation, section) {
            Ok(dependency) => dependency,
            Err(Halt::Unknown(_)) => return Ok(Value::unknown()),
            Err(Halt::Error(error)) => return Err(error),
        };
        let mocks = dependency.mocks.as_ref();
        let is_mocked = name
            .zip(mocks)
            .is_some_and(|(name, mocks)| mocks.contains_key(name));
        let read = |unit, output| {
            let read = OutputRead {
                unit,
                output,
                place: place.clone(),
                is_optional: is_mocked || self.is_guarded,
            };
            (shared.context.outputs)(read).map(|value| shared.witness(value))
        };
        let mut outputs = Outputs::new();
        let units = if dependency.skips_outputs {
            &[][..]
        } else {
            &dependency.units
        };
        for (labels, unit) in units.iter().filter(|(labels, _)| !labels.is_empty()) {
            let mut own = read(unit.as_str(), None)?;
            if let Some(mut fields) = own.fields() {
                fields.retain(|_, value| !value.is_null());
                if fields.is_empty() {
                    continue;
                }
                own = Value::object(fields);
            }
            let nested = labels.iter().rfold(own, |inner, label| {
                Value::object([(label.clone(), inner)].into())
            });
            outputs = over_mock(&nested, &Value::object(outputs))
                .fields()
                .unwrap_or_default();
        }
        if let [(labels, unit)] = units
            && labels.is_empty()
        {
            let unit = unit.as_str();
            // Most reads end here, and depend on this one output alone.
            if name.is_some() {
                let value = read(unit, name)?;
                let is_merged = is_mocked && dependency.merge == Strategy::Deep;
                if !value.is_null() && !is_merged || value.is_unknown() {
                    return Ok(value);
                }
            }
            let Some(all) = read(unit, None)?.fields() else {
                return Ok(Value::unknown());
            };
            outputs.extend(all.into_iter().filter(|(_, value)| !value.is_null()));
        }
        if outputs.is_empty() || dependency.merge != Strategy::None {
            for (name, mock) in mocks.into_iter().flatten() {
                let value = match outputs.get(name) {
                    Some(real) if dependency.merge == Strategy::Deep => over_mock(real, mock),
                    real => real.unwrap_or(mock).clone(),
                };
                outputs.insert(name.clone(), value);
            }
        }
        let Some(name) = name else {
            return Ok(Value::object(outputs));
        };
        outputs.get(name).cloned().ok_or_else(|| {
            Diagnostic::new(format!(
                "the dependency `{}` gives no output `{name}`",
                section.label
            ))
            .hint("a null output counts as missing, and a mock counts only if `apply` may use it")
            .suggest(name, outputs.keys())
        })
    }
}
