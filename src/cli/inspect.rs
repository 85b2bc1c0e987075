//! `inspect`.

use std::collections::BTreeMap;

use clap::Args;
use serde::Serialize;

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
            print_json(&Answer {
                version: 1,
                units: units.iter().map(ListedUnit::of).collect(),
            });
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

#[derive(Serialize)]
struct Answer<'a> {
    version: u32,
    units: Vec<ListedUnit<'a>>,
}

#[derive(Serialize)]
struct ListedUnit<'a> {
    id: &'a str,
    complete: bool,
    blocks: Vec<ListedBlock<'a>>,
}

#[derive(Serialize)]
struct ListedBlock<'a> {
    kind: &'a str,
    labels: &'a [String],
    address: &'a str,
    certain: bool,
    range: ListedRange<'a>,
    attributes: BTreeMap<&'a str, ListedAttribute<'a>>,
    blocks: Vec<ListedBlock<'a>>,
}

#[derive(Serialize)]
struct ListedAttribute<'a> {
    value: Option<&'a serde_json::Value>,
    known: bool,
    sensitive: bool,
    range: ListedRange<'a>,
}

#[derive(Serialize)]
struct ListedRange<'a> {
    file: &'a str,
    line: u32,
    column: u32,
    end_line: u32,
    end_column: u32,
}

impl ListedUnit<'_> {
    fn of(unit: &Unit) -> ListedUnit<'_> {
        ListedUnit {
            id: &unit.id,
            complete: unit.complete,
            blocks: unit.blocks.iter().map(ListedBlock::of).collect(),
        }
    }
}

impl ListedBlock<'_> {
    fn of(block: &Block) -> ListedBlock<'_> {
        let attributes = block.attributes.iter();
        ListedBlock {
            kind: &block.kind,
            labels: &block.labels,
            address: &block.address,
            certain: block.certain,
            range: ListedRange::of(&block.range),
            attributes: attributes
                .map(|(name, it)| (name.as_str(), ListedAttribute::of(it)))
                .collect(),
            blocks: block.blocks.iter().map(ListedBlock::of).collect(),
        }
    }
}

impl ListedAttribute<'_> {
    fn of(attribute: &Attribute) -> ListedAttribute<'_> {
        let value = match &attribute.value {
            Value::Known(value) => Some(value),
            Value::Unknown | Value::Sensitive => None,
        };
        ListedAttribute {
            value,
            known: value.is_some(),
            sensitive: attribute.value == Value::Sensitive,
            range: ListedRange::of(&attribute.range),
        }
    }
}

impl ListedRange<'_> {
    fn of(range: &Range) -> ListedRange<'_> {
        let ((line, column), (end_line, end_column)) = (range.start, range.end);
        ListedRange {
            file: &range.file,
            line,
            column,
            end_line,
            end_column,
        }
    }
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
