//! The blocks of a stack file.

use std::collections::BTreeMap;

use super::evaluation::Evaluation;
use super::section::{Section, blocks_of};
use crate::base::Result;
use crate::lang::Value;

const ATTRIBUTES: &[&str] = &[
    "mutable",
    "no_dot_terragrunt_stack",
    "no_validation",
    "path",
    "source",
    "update_source_with_cas",
    "values",
];

pub fn sections(evaluation: &Evaluation, kind: &str) -> Result<Vec<Section>> {
    let names = evaluation.names(None);
    let blocks = blocks_of(&evaluation.own.file.body, kind, true);
    blocks
        .iter()
        .map(|block| Section::of_block(block, ATTRIBUTES, &|it| names.value(it)))
        .collect()
}

/// As `read_terragrunt_config` gives it.
pub fn stack_value(evaluation: &Evaluation) -> Result<Value> {
    let mut fields = BTreeMap::from([("local".to_owned(), evaluation.names(None).all_locals()?)]);
    for kind in ["unit", "stack"] {
        let by_label = sections(evaluation, kind)?.into_iter().map(|section| {
            let mut fields = section.to_fields(ATTRIBUTES);
            fields.insert("name".into(), Value::string(section.label.as_str()));
            (section.label, Value::object(fields))
        });
        fields.insert(kind.into(), Value::object(by_label.collect()));
    }
    Ok(Value::object(fields))
}
