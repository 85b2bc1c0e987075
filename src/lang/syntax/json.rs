//! JSON syntax. It cannot tell a block from an attribute, so the language's own blocks are listed
//! here; a provider's nested blocks come out as attributes that hold objects. In a file that is no
//! configuration, strings are plain text.

use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Attribute, Block, Body, Expr, Kind, Node, Origin, Source, Span, native};
use crate::base::{Diagnostic, Place, Result};
use crate::lang::{Value, limits};

/// How many labels a block of that kind has inside `parent`, if it is a block there.
fn label_count(parent: &str, kind: &str) -> Option<usize> {
    Some(match (parent, kind) {
        ("file", "resource" | "data" | "ephemeral" | "action") | ("check", "data") => 2,
        ("file", "variable" | "output" | "module" | "provider" | "check") => 1,
        ("file", "locals" | "terraform" | "import" | "moved" | "removed") => 0,
        ("terraform", "backend" | "provider_meta") => 1,
        ("terraform", "cloud" | "required_providers" | "encryption") => 0,
        ("encryption", "key_provider" | "method") => 2,
        ("encryption", "state" | "plan" | "remote_state_data_sources") => 0,
        ("remote_state_data_sources", "default") => 0,
        ("remote_state_data_sources", "remote_state_data_source") => 1,
        ("state" | "plan" | "default" | "remote_state_data_source" | "fallback", "fallback") => 0,
        ("cloud" | "backend", "workspaces") | ("variable", "validation") | ("check", "assert") => 0,
        ("resource" | "removed", "provisioner") => 1,
        ("resource" | "data" | "ephemeral" | "provider" | "content" | "provisioner", "dynamic") => {
            1
        }
        ("resource" | "data" | "ephemeral" | "removed", "lifecycle") | ("dynamic", "content") => 0,
        ("resource" | "provisioner", "connection")
        | ("lifecycle" | "output", "precondition" | "postcondition") => 0,
        _ => return None,
    })
}

pub(super) fn body(source: &Arc<Source>) -> Result<Body> {
    if let Some((offset, _)) = source.text.match_indices(',').nth(limits::PUNCTUATION) {
        return Err(source.error(offset, limits::TOO_DENSE));
    }
    let document: &RawValue = serde_json::from_str(&source.text).map_err(|error| {
        let message = error.to_string();
        Diagnostic::new(format!(
            "invalid JSON: {}",
            message.split(" at line ").next().unwrap_or_default()
        ))
        .at(Place::line(source.path.clone(), error.line().max(1) as u32))
    })?;
    let name = source.path.name();
    let is_configuration = [".tf.json", ".tofu.json", ".hcl.json"]
        .iter()
        .any(|end| name.ends_with(end));
    Reader { source }.body(
        document,
        if is_configuration { "file" } else { "values" },
        0,
    )
}

/// Reads an object, or an array of objects, as blocks.
pub(super) fn nested(kind: &str, labels: Vec<String>, expr: &Expr) -> Vec<Block> {
    let block = |object: Expr| {
        let mut body = Body::default();
        for (name, expr) in object
            .members()?
            .into_iter()
            .filter(|(name, _)| name != "//")
        {
            match (kind, name.as_str(), expr.members()) {
                (_, "dynamic", Some(labelled)) => body.blocks.extend(
                    labelled
                        .into_iter()
                        .flat_map(|(label, it)| nested("dynamic", vec![label], &it)),
                ),
                ("dynamic", "content", _) => {
                    body.blocks.extend(nested("content", Vec::new(), &expr))
                }
                _ => body.attributes.push(Attribute {
                    name,
                    name_span: expr.node.span.clone(),
                    expr,
                }),
            }
        }
        let braces = Origin {
            source: object.source,
            span: object.node.span.clone(),
        };
        Some(Block {
            kind: kind.into(),
            labels: labels.clone(),
            body,
            header: braces.span.clone(),
            braces,
        })
    };
    expr.items()
        .unwrap_or_else(|| vec![expr.clone()])
        .into_iter()
        .filter_map(block)
        .collect()
}

/// An object's members in order, repeats included.
struct Members<'j>(Vec<(&'j RawValue, &'j RawValue)>);

impl<'j> Deserialize<'j> for Members<'j> {
    fn deserialize<D: Deserializer<'j>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'j> Visitor<'j> for Members<'j> {
    type Value = Members<'j>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'j>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

struct Reader<'j> {
    source: &'j Arc<Source>,
}

impl<'j> Reader<'j> {
    fn span(&self, json: &RawValue) -> Span {
        let start = json.get().as_ptr().addr() - self.source.text.as_ptr().addr();
        start..start + json.get().len()
    }

    fn read<T: Deserialize<'j>>(
        &self,
        json: &'j RawValue,
        wanted: &str,
        depth: usize,
    ) -> Result<T> {
        let refuse = |message: String| self.source.error(self.span(json).start, message);
        if depth > limits::NESTING {
            return Err(refuse(format!(
                "JSON is nested more than {} levels deep",
                limits::NESTING
            )));
        }
        serde_json::from_str(json.get()).map_err(|_| refuse(format!("{wanted} is required here")))
    }

    /// An array of objects stands for all their members.
    fn members(
        &self,
        json: &'j RawValue,
        depth: usize,
    ) -> Result<Vec<(&'j RawValue, &'j RawValue)>> {
        let objects = self
            .each(json, depth)?
            .into_iter()
            .map(|object| self.read(object, "a JSON object", depth));
        Ok(objects
            .collect::<Result<Vec<Members>>>()?
            .into_iter()
            .flat_map(|members| members.0)
            .collect())
    }

    fn each(&self, json: &'j RawValue, depth: usize) -> Result<Vec<&'j RawValue>> {
        if json.get().starts_with('[') {
            self.read(json, "an array", depth)
        } else {
            Ok(vec![json])
        }
    }

    fn body(&self, json: &'j RawValue, parent: &str, depth: usize) -> Result<Body> {
        let mut body = Body::default();
        for (key, value) in self.members(json, depth)? {
            let name: String = self.read(key, "valid text", depth)?;
            if name == "//" {
                continue;
            }
            if let Some(count) = label_count(parent, &name) {
                self.blocks(
                    &name,
                    Vec::new(),
                    count,
                    (key, value),
                    depth + 1,
                    &mut body.blocks,
                )?;
                continue;
            }
            if parent == "values" && body.attribute(&name).is_some() {
                return Err(self
                    .source
                    .error(self.span(key).start, format!("`{name}` is set twice")));
            }
            let node = self
                .node(value, !matches!(parent, "values" | "variable"), depth + 1)?
                .into();
            let expr = Expr {
                source: self.source.clone(),
                node,
            };
            body.attributes.push(Attribute {
                name,
                name_span: self.span(key),
                expr,
            });
        }
        Ok(body)
    }

    fn blocks(
        &self,
        kind: &str,
        labels: Vec<String>,
        count: usize,
        (key, json): (&'j RawValue, &'j RawValue),
        depth: usize,
        out: &mut Vec<Block>,
    ) -> Result<()> {
        if json.get() == "null" {
            return Ok(());
        }
        if labels.len() < count {
            return self
                .members(json, depth)?
                .into_iter()
                .try_for_each(|member| {
                    let labels =
                        [&labels[..], &[self.read(member.0, "valid text", depth)?]].concat();
                    self.blocks(kind, labels, count, member, depth + 1, out)
                });
        }
        for content in self.each(json, depth)? {
            out.push(Block {
                kind: kind.into(),
                labels: labels.clone(),
                body: self.body(content, kind, depth)?,
                header: self.span(key),
                braces: Origin {
                    source: self.source.clone(),
                    span: self.span(content),
                },
            });
        }
        Ok(())
    }

    fn node(&self, json: &'j RawValue, templates: bool, depth: usize) -> Result<Node> {
        let inner = |json| self.node(json, templates, depth + 1);
        let span = self.span(json);
        let kind = match json.get().as_bytes()[0] {
            b'n' => Kind::Literal(Value::null()),
            first @ (b't' | b'f') => Kind::Literal(Value::bool(first == b't')),
            b'[' => Kind::Tuple(
                self.each(json, depth)?
                    .into_iter()
                    .map(inner)
                    .collect::<Result<_>>()?,
            ),
            b'{' => {
                let pairs = self
                    .members(json, depth)?
                    .into_iter()
                    .map(|(key, value)| Ok((inner(key)?, inner(value)?)));
                Kind::Object(pairs.collect::<Result<_>>()?)
            }
            b'"' => {
                let text: String = self.read(json, "valid text", depth)?;
                let template =
                    (templates && (text.contains("${") || text.contains("%{"))).then(|| {
                        let offsets = written_offsets(json.get(), &text);
                        native::template(self.source, &text, &|offset| span.start + offsets[offset])
                    });
                // Some arguments are never read as templates, so one that does not parse is left to
                // the engine.
                template
                    .and_then(Result::ok)
                    .map_or_else(|| Kind::Literal(Value::string(text)), |node| node.kind)
            }
            _ => native::number(json.get()),
        };
        Ok(Node { kind, span })
    }
}

/// For each byte offset in a decoded string, and its end, the offset in the quoted one.
fn written_offsets(quoted: &str, decoded: &str) -> Vec<usize> {
    let (mut offsets, mut at) = (Vec::with_capacity(decoded.len() + 1), 1);
    for char in decoded.chars() {
        offsets.extend(std::iter::repeat_n(at, char.len_utf8()));
        at += match quoted.as_bytes()[at..] {
            [b'\\', b'u', ..] => 6 * char.len_utf16(),
            [b'\\', ..] => 2,
            _ => char.len_utf8(),
        };
    }
    offsets.push(at);
    offsets
}
