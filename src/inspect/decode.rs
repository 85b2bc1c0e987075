//! Walks a unit's blocks along a schema.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::{Attribute, Block, Query, Range, Schema, Unit, Value};
use crate::analysis::{Content, Examined};
use crate::base::Place;
use crate::lang::{self, Body, Context, Module};
use crate::secrets::Mask;

/// The unit's mask, with the secrets that only its modules and locals declare.
pub fn mask(examined: &Examined) -> Mask {
    let mask = examined.detail.mask.clone();
    examined
        .deployment
        .secrets()
        .iter()
        .for_each(|secret| mask.add(secret));
    mask
}

struct Decoder<'a> {
    examined: &'a Examined<'a>,
    mask: Mask,
    complete: bool,
    expanded: bool,
}

pub fn unit(query: &Query, examined: &Examined) -> Unit {
    let complete = !examined.summary.health.partial && examined.summary.health.errors.is_empty();
    let decoder = Decoder {
        examined,
        mask: mask(examined),
        complete,
        expanded: query.expanded && complete,
    };
    let is_wanted = |block: &Cow<lang::Block>| {
        let mut header = [&block.kind].into_iter().chain(&block.labels);
        let file = examined.detail.files.get(&block.place().file);
        query
            .header
            .iter()
            .all(|wanted| header.next().is_some_and(|name| matches(wanted, name)))
            && !matches!(file, Some(Content::Rendered(draft)) if draft.value.waiting)
    };
    let mut blocks = Vec::new();
    for instance in examined.certain.instances() {
        for block in top_level(instance.module(), query.merged)
            .into_iter()
            .filter(is_wanted)
        {
            let name = [&block.kind]
                .into_iter()
                .filter(|kind| *kind != "resource")
                .chain(&block.labels);
            let name = name.map(String::as_str).collect::<Vec<_>>().join(".");
            let contexts = if decoder.expanded {
                instance.context().instances(&block)
            } else {
                vec![instance.context()]
            };
            for context in contexts {
                let certain = context.is_certain() && (decoder.expanded || !block.is_repeated());
                blocks.push(decoder.block(
                    &block,
                    &block.kind,
                    context.address_of(&name),
                    certain,
                    &context,
                    &[&query.schema],
                ));
            }
        }
    }
    Unit {
        id: examined.unit.id.to_string(),
        complete,
        blocks,
    }
}

fn matches(wanted: &str, name: &str) -> bool {
    wanted == "*" || wanted == name
}

fn top_level(module: &Module, merged: bool) -> Vec<Cow<'_, lang::Block>> {
    let written = module.files.iter().flat_map(|file| &file.body.blocks);
    if !merged {
        return written.map(Cow::Borrowed).collect();
    }
    let locals = written
        .filter(|block| block.kind == "locals")
        .cloned()
        .map(|mut block| {
            block
                .body
                .attributes
                .retain(|local| module.locals[&local.name].place() == local.place());
            Cow::Owned(block)
        });
    module
        .blocks
        .iter()
        .map(|block| Cow::Borrowed(&**block))
        .chain(locals)
        .collect()
}

impl Decoder<'_> {
    /// Several schemas may ask for the same block.
    fn block(
        &self,
        block: &lang::Block,
        kind: &str,
        address: String,
        certain: bool,
        context: &Context,
        schemas: &[&Schema],
    ) -> Block {
        let body = &block.body;
        let is_asked = |name: &str| {
            // Each instance would repeat the whole collection.
            let must_be_named = self.expanded && name == "for_each";
            let mut wanted = schemas.iter().flat_map(|it| &it.attributes);
            wanted.any(|wanted| wanted == name || !must_be_named && matches(wanted, name))
        };
        let attributes = body
            .attributes
            .iter()
            .filter(|attribute| is_asked(&attribute.name))
            .map(|attribute| {
                let value = if is_declared_secret(block, attribute) {
                    Value::Sensitive
                } else {
                    self.value(context, attribute)
                };
                (
                    attribute.name.clone(),
                    Attribute {
                        value,
                        range: self.range(attribute.expr.place()),
                    },
                )
            });
        let attributes: BTreeMap<_, _> = attributes.collect();

        let asked = || schemas.iter().flat_map(|schema| &schema.blocks);
        let from_json = body
            .attributes
            .iter()
            .filter(|it| asked().any(|(kind, _)| *kind == it.name));
        let nested = body
            .blocks
            .iter()
            .cloned()
            .chain(from_json.flat_map(lang::Attribute::as_blocks));
        let nested = Body {
            attributes: Vec::new(),
            blocks: nested.collect(),
        };
        let mut blocks = Vec::new();
        for kind in nested
            .blocks
            .iter()
            .map(lang::Block::generated_kind)
            .collect::<BTreeSet<_>>()
        {
            let schemas: Vec<_> = asked()
                .filter(|(wanted, _)| matches(wanted, kind))
                .map(|(_, it)| it)
                .collect();
            let found = if schemas.is_empty() {
                Vec::new()
            } else {
                self.nested(&nested, kind, context)
            };
            for (index, (block, context, sure)) in found.into_iter().enumerate() {
                let address = format!("{address}.{kind}[{index}]");
                blocks.push(self.block(block, kind, address, certain && sure, &context, &schemas));
            }
        }
        let (labels, range) = (block.labels.clone(), self.range(block.place()));
        Block {
            kind: kind.into(),
            labels,
            address: self.mask.text(&address),
            certain,
            range,
            attributes,
            blocks,
        }
    }

    /// Each with its context, and whether it is sure to exist once.
    fn nested<'b, 'd>(
        &self,
        body: &'b Body,
        kind: &str,
        context: &Context<'d>,
    ) -> Vec<(&'b lang::Block, Context<'d>, bool)> {
        if self.expanded {
            return context
                .blocks(body, kind)
                .into_iter()
                .map(|(it, inner)| (it, inner.clone(), inner.is_certain()))
                .collect();
        }
        let written = body
            .blocks
            .iter()
            .filter(|block| block.generated_kind() == kind);
        let once = |block: &'b lang::Block| match block.kind.as_str() {
            "dynamic" => Some((
                block.body.blocks_of("content").next()?,
                context.clone(),
                false,
            )),
            _ => Some((block, context.clone(), true)),
        };
        written.filter_map(once).collect()
    }

    fn value(&self, context: &Context, attribute: &lang::Attribute) -> Value {
        let value = match self.complete {
            true => context.eval(&attribute.expr),
            false => attribute
                .expr
                .constant()
                .unwrap_or_else(|_| lang::Value::unknown()),
        };
        let text = value.to_hcl();
        match value.to_json() {
            _ if value.is_sensitive() || self.mask.text(&text) != text => Value::Sensitive,
            Some(json) => Value::Known(json),
            None => Value::Unknown,
        }
    }

    fn range(&self, place: Place) -> Range {
        let Place {
            file,
            line,
            column,
            end_line,
            end_column,
        } = self.examined.detail.origin(place);
        Range {
            file: file.to_string(),
            start: (line, column),
            end: (end_line, end_column),
        }
    }
}

fn is_declared_secret(block: &lang::Block, attribute: &lang::Attribute) -> bool {
    matches!(
        (block.kind.as_str(), attribute.name.as_str()),
        ("variable", "default") | ("output", "value")
    ) && block
        .body
        .expr("sensitive")
        .is_some_and(|flag| flag.literal().and_then(lang::Value::as_bool) != Some(false))
}
