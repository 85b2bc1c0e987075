//! `inspect`.

use clap::Args;
use serde_json::json;

use super::exit::{Exit, SUCCESS};
use super::session::{Globals, Selectors};
use crate::inspect::{Attribute, Block, Query, Range, Schema, Unit, Value};
use crate::report::{out, print_json};
use crate::secrets::Mask;

/// How deep "all of a block" goes; the parser stops sooner.
const DEEPEST: usize = crate::lang::limits::NESTING;

#[derive(Args)]
pub struct Inspect {
    /// A unit, or any selector
    unit: String,
    /// A kind of block and as many labels as matter, such as resource.aws_instance
    block: String,
    /// Attributes and nested blocks, such as ami or ebs_block_device.volume_size [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Do not merge override files
    #[arg(long)]
    raw: bool,
    /// Do not expand count, for_each and dynamic
    #[arg(long)]
    no_expand: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open_offline()?.never_fetching();
        let graph = session.graph()?;
        let mut selectors = Selectors::default();
        selectors.selectors.push(self.unit.clone());
        let nodes = session.survey(&graph, &selectors, false)?.nodes;
        let units = self.query().answer(&graph, nodes);
        if self.json {
            let units: Vec<_> = units.iter().map(unit_json).collect();
            print_json(&json!({"version": 1, "units": units}));
        } else {
            out(&units.iter().map(text).collect::<String>());
        }
        Ok(SUCCESS)
    }

    fn query(&self) -> Query {
        let mut schema = if self.names.is_empty() {
            everything()
        } else {
            Schema::new()
        };
        for path in &self.names {
            schema = with_path(schema, path);
        }
        let mut query = Query::new(&self.block, schema);
        if self.raw {
            query = query.raw();
        }
        if self.no_expand {
            query = query.unexpanded();
        }
        query
    }
}

fn everything() -> Schema {
    (0..DEEPEST).fold(Schema::new(), |inner, _| {
        Schema::new().attribute("*").block("*", inner)
    })
}

/// The last name is an attribute, or a block with all that it holds.
fn with_path(schema: Schema, path: &str) -> Schema {
    match path.split_once('.') {
        Some((kind, rest)) => schema.block(kind, with_path(Schema::new(), rest)),
        None => schema.attribute(path).block(path, everything()),
    }
}

fn unit_json(unit: &Unit) -> serde_json::Value {
    let blocks: Vec<_> = unit.blocks.iter().map(block_json).collect();
    json!({"id": unit.id, "complete": unit.complete, "blocks": blocks})
}

fn block_json(block: &Block) -> serde_json::Value {
    let attributes: serde_json::Map<_, _> = block
        .attributes
        .iter()
        .map(|(name, attribute)| (name.clone(), attribute_json(attribute)))
        .collect();
    let blocks: Vec<_> = block.blocks.iter().map(block_json).collect();
    json!({
        "kind": block.kind,
        "labels": block.labels,
        "address": block.address,
        "certain": block.certain,
        "range": range_json(&block.range),
        "attributes": attributes,
        "blocks": blocks,
    })
}

fn attribute_json(attribute: &Attribute) -> serde_json::Value {
    let known = match &attribute.value {
        Value::Known(value) => Some(value),
        Value::Unknown | Value::Sensitive => None,
    };
    json!({
        "value": known,
        "known": known.is_some(),
        "sensitive": attribute.value == Value::Sensitive,
        "range": range_json(&attribute.range),
    })
}

fn range_json(range: &Range) -> serde_json::Value {
    json!({
        "file": range.file,
        "line": range.start.0,
        "column": range.start.1,
        "end_line": range.end.0,
        "end_column": range.end.1,
    })
}

fn text(unit: &Unit) -> String {
    let mut text = format!(
        "{}{}\n",
        unit.id,
        if unit.complete { "" } else { " (incomplete)" }
    );
    let at = |range: &Range| console::style(format!("# {}:{}", range.file, range.start.0)).dim();
    let mut open: Vec<&Block> = unit.blocks.iter().rev().collect();
    while let Some(block) = open.pop() {
        let doubt = if block.certain { "" } else { " (any number)" };
        text += &format!("  {}{doubt}  {}\n", block.address, at(&block.range));
        for (name, attribute) in &block.attributes {
            let value = match &attribute.value {
                Value::Known(value) => value.to_string(),
                Value::Unknown => "(unknown)".into(),
                Value::Sensitive => Mask::TEXT.into(),
            };
            text += &format!("    {name} = {value}  {}\n", at(&attribute.range));
        }
        open.extend(block.blocks.iter().rev());
    }
    text
}
