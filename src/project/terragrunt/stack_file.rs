//! The blocks of a stack file, with those that it includes and those that the stack above puts in.

use std::collections::BTreeMap;

use super::config::single;
use super::evaluation::Evaluation;
use super::section::{Halt, Section, blocks_of, check_names};
use crate::base::{ProjectPath, Result};
use crate::lang::{Block, Body, Value};

/// Terragrunt passes over any other.
const ATTRIBUTES: &[&str] = &[
    "mutable",
    "no_dot_terragrunt_stack",
    "no_validation",
    "path",
    "source",
    "update_source_with_cas",
    "values",
];

pub const KINDS: [&str; 2] = ["unit", "stack"];

/// A `unit` or a `stack` block.
pub struct Component {
    pub section: Section,
    pub autoinclude: Option<Block>,
}

/// An included file's are evaluated as the stack file's own.
fn own_blocks(evaluation: &Evaluation, kind: &str) -> Vec<Block> {
    let included = evaluation.includes.iter().map(|it| &it.frame);
    let frames = [&evaluation.own].into_iter().chain(included);
    frames
        .flat_map(|frame| blocks_of(&frame.file.body, kind, true))
        .collect()
}

fn read(evaluation: &Evaluation, block: &Block, names: &[&str]) -> Result<Section> {
    let section = Section::of_body(&block.body, block.place(), names, &|it| {
        evaluation.names(None).value(it)
    })?;
    Ok(Section {
        label: block.label(0).to_owned(),
        ..section
    })
}

pub fn components(evaluation: &Evaluation, kind: &str) -> Result<Vec<Component>> {
    let mut all = Vec::new();
    for block in own_blocks(evaluation, kind) {
        let given = Vec::from_iter(block.body.attributes.iter().map(|it| it.name.as_str()));
        check_names(&block.body, &given, &["autoinclude"])?;
        all.push(Component {
            section: read(evaluation, &block, ATTRIBUTES)?,
            autoinclude: single(&block.body, "autoinclude")?,
        });
    }
    let Some(patch) = &evaluation.patch else {
        return Ok(all);
    };
    check_names(&patch.body, &[], &KINDS)?;
    for block in blocks_of(&patch.body, kind, true) {
        check_names(&block.body, ATTRIBUTES, &[])?;
        let section = read(&patch.context, &block, ATTRIBUTES)?;
        all.retain(|it| it.section.label != section.label);
        all.push(Component {
            section,
            autoinclude: None,
        });
    }
    Ok(all)
}

/// Where Terragrunt would make a component of the stack file in `dir`.
pub fn place_of(dir: &ProjectPath, section: &Section) -> Result<ProjectPath, Halt> {
    let path = ProjectPath::new(&section.required_text("path")?);
    if path.is_outside() || path.is_root() {
        return Err(section
            .error("path", "`path` must lie below the stack file")
            .into());
    }
    let parent = if section.is_on("no_dot_terragrunt_stack")? {
        dir.clone()
    } else {
        dir.join(".terragrunt-stack")
    };
    Ok(parent.join(path.as_str()))
}

impl Evaluation<'_> {
    /// `unit` or `stack` as a name, such as in `unit.vpc.path`.
    pub fn component_paths(&self, kind: &str, label: Option<&str>) -> Result<Value> {
        let mut paths = BTreeMap::new();
        for block in own_blocks(self, kind)
            .iter()
            .filter(|it| label.is_none_or(|label| label == it.label(0)))
        {
            let section = self
                .shared
                .deeper(|| read(self, block, &["no_dot_terragrunt_stack", "path"]))?;
            let dir = place_of(&self.own.dir, &section)
                .map_err(|(Halt::Error(it) | Halt::Unknown(it))| it)?;
            let path = Value::string(self.shared.absolute(&dir));
            paths.insert(section.label, Value::object([("path".into(), path)].into()));
        }
        Ok(Value::object(paths))
    }
}

pub fn check_top_level(body: &Body) -> Result<()> {
    check_names(body, &[], &["include", "locals", "stack", "unit"])
}

/// As `read_terragrunt_config` gives it.
pub fn stack_value(evaluation: &Evaluation) -> Result<Value> {
    let mut fields = BTreeMap::from([("local".to_owned(), evaluation.names(None).all_locals()?)]);
    for kind in KINDS {
        let by_label =
            components(evaluation, kind)?
                .into_iter()
                .map(|Component { section, .. }| {
                    let mut fields = section.to_fields(ATTRIBUTES);
                    fields.insert("name".into(), Value::string(section.label.as_str()));
                    (section.label, Value::object(fields))
                });
        fields.insert(kind.into(), Value::object(by_label.collect()));
    }
    Ok(Value::object(fields))
}
