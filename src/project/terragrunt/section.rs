//! One block with its attributes evaluated, and the reading of those as Rust values.

use std::collections::BTreeMap;

use crate::base::{Diagnostic, Place, Result};
use crate::lang::{Attribute, Block, Body, Value};

/// Why a part of a unit cannot be worked out.
pub enum Halt {
    /// It needs a value that is not known yet. The error is for where that cannot be waited for.
    Unknown(Diagnostic),
    Error(Diagnostic),
}

impl From<Diagnostic> for Halt {
    fn from(error: Diagnostic) -> Halt {
        Halt::Error(error)
    }
}

#[derive(Clone)]
pub struct Field {
    pub value: Value,
    pub place: Place,
    /// The expression as it is written.
    pub source: String,
}

#[derive(Clone)]
pub struct Section {
    pub label: String,
    pub place: Place,
    /// Without those that are null.
    pub fields: BTreeMap<String, Field>,
}

/// Refuses what Terragrunt would not know.
pub fn check_names(body: &Body, attributes: &[&str], blocks: &[&str]) -> Result<()> {
    let unknown = |name: &str, place: Place, known: &[&str]| {
        Err(Diagnostic::new(format!("`{name}` is not expected here"))
            .at(place)
            .hint("tfgraph reads what Terragrunt 1.1 does")
            .suggest(name, known))
    };
    // JSON writes blocks as attributes.
    let is_block = |it: &Attribute| {
        it.place().file.name().ends_with(".json") && blocks.contains(&it.name.as_str())
    };
    if let Some(odd) = body
        .attributes
        .iter()
        .find(|it| !attributes.contains(&it.name.as_str()) && !is_block(it))
    {
        return unknown(&odd.name, odd.place(), attributes);
    }
    match body
        .blocks
        .iter()
        .find(|it| !blocks.contains(&it.kind.as_str()))
    {
        Some(odd) => unknown(&odd.kind, odd.place(), blocks),
        None => Ok(()),
    }
}

/// The blocks of one kind. In JSON, one that `is_labelled` is an object of objects.
pub fn blocks_of(body: &Body, kind: &str, is_labelled: bool) -> Vec<Block> {
    let mut blocks: Vec<Block> = body.blocks_of(kind).cloned().collect();
    let in_json = body
        .attribute(kind)
        .filter(|it| it.place().file.name().ends_with(".json"));
    for outer in in_json.into_iter().flat_map(Attribute::as_blocks) {
        let inner = outer
            .body
            .attributes
            .iter()
            .filter(|_| is_labelled)
            .flat_map(|named| {
                named
                    .as_blocks()
                    .into_iter()
                    .map(|block| block.labelled(kind, &named.name))
            });
        let inner = Vec::from_iter(inner);
        blocks.extend(if inner.is_empty() { vec![outer] } else { inner });
    }
    blocks
}

impl Section {
    /// Evaluates those of a body's attributes that are among `names`.
    pub fn of_body(
        body: &Body,
        place: Place,
        names: &[&str],
        evaluate: &dyn Fn(&Attribute) -> Result<Value>,
    ) -> Result<Section> {
        let mut fields = BTreeMap::new();
        for attribute in body
            .attributes
            .iter()
            .filter(|it| names.contains(&it.name.as_str()))
        {
            let value = evaluate(attribute)?;
            if !value.is_null() {
                let field = Field {
                    value,
                    place: attribute.place(),
                    source: attribute.expr.text().to_owned(),
                };
                fields.insert(attribute.name.clone(), field);
            }
        }
        Ok(Section {
            label: String::new(),
            place,
            fields,
        })
    }

    /// A block that holds no others.
    pub fn of_block(
        block: &Block,
        names: &[&str],
        evaluate: &dyn Fn(&Attribute) -> Result<Value>,
    ) -> Result<Section> {
        check_names(&block.body, names, &[])?;
        let label = block.labels.first().cloned().unwrap_or_default();
        Ok(Section {
            label,
            ..Section::of_body(&block.body, block.place(), names, evaluate)?
        })
    }

    /// An object that stands for a block. If it is unknown, so is each of `names`.
    pub fn of_object(label: &str, value: &Value, place: Place, names: &[&str]) -> Result<Section> {
        let unknowns = || {
            names
                .iter()
                .map(|name| (name.to_string(), Value::unknown()))
                .collect()
        };
        let given = value.fields().or_else(|| value.is_unknown().then(unknowns));
        let given =
            given.ok_or_else(|| Diagnostic::new("this must be an object").at(place.clone()))?;
        let field = |(name, value)| {
            (
                name,
                Field {
                    value,
                    place: place.clone(),
                    source: String::new(),
                },
            )
        };
        let fields = given
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(field)
            .collect();
        Ok(Section {
            label: label.into(),
            place,
            fields,
        })
    }

    pub fn value(&self, name: &str) -> Option<&Value> {
        Some(&self.fields.get(name)?.value)
    }

    pub fn place_of(&self, name: &str) -> Place {
        self.fields
            .get(name)
            .map_or(&self.place, |it| &it.place)
            .clone()
    }

    pub fn error(&self, name: &str, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(self.place_of(name))
    }

    fn read<T>(
        &self,
        name: &str,
        wanted: &str,
        take: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<Option<T>, Halt> {
        let Some(value) = self.value(name) else {
            return Ok(None);
        };
        if !value.is_wholly_known() {
            let error = self.error(
                name,
                format!("tfgraph must know `{name}` before it reads any state or secret"),
            );
            let hint = "it cannot use a dependency's outputs, `sops_decrypt_file`, `uuid` or `get_terraform_cli_args`";
            return Err(Halt::Unknown(error.hint(hint)));
        }
        let wrong = || self.error(name, format!("`{name}` must be {wanted}"));
        Ok(Some(take(value).ok_or_else(wrong)?))
    }

    pub fn text(&self, name: &str) -> Result<Option<String>, Halt> {
        self.read(name, "a string", Value::to_text)
    }

    pub fn required_text(&self, name: &str) -> Result<String, Halt> {
        Ok(self
            .text(name)?
            .ok_or_else(|| self.error(name, format!("this block needs `{name}`")))?)
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, Halt> {
        self.read(name, "true or false", |value| value.to_text()?.parse().ok())
    }

    pub fn is_on(&self, name: &str) -> Result<bool, Halt> {
        Ok(self.flag(name)? == Some(true))
    }

    pub fn texts(&self, name: &str) -> Result<Vec<String>, Halt> {
        let take = |value: &Value| value.items()?.iter().map(Value::to_text).collect();
        Ok(self
            .read(name, "a list of strings", take)?
            .unwrap_or_default())
    }

    pub fn text_map(&self, name: &str) -> Result<BTreeMap<String, String>, Halt> {
        let entry = |(name, value): (String, Value)| Some((name, value.to_text()?));
        let take = |value: &Value| value.fields()?.into_iter().map(entry).collect();
        Ok(self
            .read(name, "a map of strings", take)?
            .unwrap_or_default())
    }

    /// As `read_terragrunt_config` gives it: with a null for each of `names` that is not set.
    pub fn to_fields(&self, names: &[&str]) -> BTreeMap<String, Value> {
        let unset = names.iter().map(|name| (name.to_string(), Value::null()));
        let set = self
            .fields
            .iter()
            .map(|(name, it)| (name.clone(), it.value.clone()));
        unset.chain(set).collect()
    }
}

/// Adds sections to others. One whose label is there already takes that one's place.
pub fn put_by_label(all: &mut Vec<Section>, stronger: Vec<Section>) {
    for section in stronger {
        match all.iter_mut().find(|it| it.label == section.label) {
            Some(weaker) => *weaker = section,
            None => all.push(section),
        }
    }
}
