//! Files as trees of blocks, attributes and expressions, with their places. Nothing here evaluates.

mod json;
mod native;
mod node;
mod parser;
mod prepare;
mod template;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Serialize, Serializer};

use super::{Value, limits};
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::Digest;

pub(crate) use node::{Binary, For, Kind, Node, Step, Unary};
pub use parser::Parser;

/// Byte offsets into a source's text.
pub(crate) type Span = Range<usize>;

/// A file's text without its byte order mark.
pub(crate) struct Source {
    pub path: ProjectPath,
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    fn new(path: &ProjectPath, text: &str) -> Arc<Source> {
        Arc::new(Source {
            path: path.clone(),
            text: text.into(),
            line_starts: OnceLock::new(),
        })
    }

    pub fn is_json(&self) -> bool {
        self.path.as_str().ends_with(".json")
    }

    pub fn place(&self, span: &Span) -> Place {
        let starts = self.line_starts.get_or_init(|| {
            [0].into_iter()
                .chain(self.text.match_indices('\n').map(|(at, _)| at + 1))
                .collect()
        });
        let position = |offset: usize| {
            let line = starts.partition_point(|start| *start <= offset);
            let before = &self.text[starts[line - 1]..self.text.floor_char_boundary(offset)];
            (line as u32, before.chars().count() as u32 + 1)
        };
        let ((line, column), (end_line, end_column)) = (position(span.start), position(span.end));
        Place {
            file: self.path.clone(),
            line,
            column,
            end_line,
            end_column,
        }
    }

    fn error(&self, offset: usize, message: impl Into<String>) -> Diagnostic {
        let mut place = self.place(&(offset..offset));
        place.end_column += 1;
        Diagnostic::new(message).at(place)
    }
}

/// A range of a source. It is no part of what a file means, so it hashes to nothing.
#[derive(Clone)]
pub(crate) struct Origin {
    pub source: Arc<Source>,
    pub span: Span,
}

impl Origin {
    pub fn place(&self) -> Place {
        self.source.place(&self.span)
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.place())
    }
}

pub struct File {
    pub path: ProjectPath,
    pub body: Body,
    /// Ignores comments, layout, a byte order mark and line ends, except where they change a value.
    pub tokens: Digest,
    pub(crate) source: Arc<Source>,
    /// Its attributes' values as a variable file, which all its readers share.
    pub(crate) constants: std::sync::OnceLock<Result<Vec<crate::lang::Value>>>,
}

impl File {
    /// JSON syntax if the name ends in `.json`, else native.
    pub fn parse(path: &ProjectPath, bytes: &[u8]) -> Result<File> {
        let refuse = |line: usize, message: String| {
            Diagnostic::new(message).at(Place::line(path.clone(), line as u32))
        };
        if bytes.len() > limits::FILE_BYTES {
            return Err(refuse(
                1,
                format!("the file is larger than {} MiB", limits::FILE_BYTES >> 20),
            ));
        }
        if bytes.starts_with(b"\0GITCRYPT\0") {
            return Err(refuse(1, "the file is encrypted with git-crypt".into())
                .hint("run `git-crypt unlock`"));
        }
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()]
                .split(|byte| *byte == b'\n')
                .count();
            refuse(line, "the file is not UTF-8 text".into()).hint("save it as UTF-8")
        })?;
        let bare = text.strip_prefix('\u{feff}');
        let source = Source::new(path, bare.unwrap_or(text));
        let body = match (source.is_json(), bare) {
            // After a comment, the engines would take all the rest for a part of it.
            (false, _) if text.contains('\r') && !text.contains('\n') => {
                return Err(refuse(1, "its lines end in CR alone".into())
                    .hint("save it with LF or CRLF line ends"));
            }
            (true, Some(_)) => {
                let message =
                    "the engines refuse a JSON file that starts with a byte order mark (BOM)";
                return Err(refuse(1, message.into()).hint("save it as UTF-8 without one"));
            }
            (true, None) => json::body(&source)?,
            (false, _) => native::body(&source)?,
        };
        Ok(File {
            constants: Default::default(),
            path: path.clone(),
            tokens: Digest::of_value(&body),
            body,
            source,
        })
    }

    /// What the same bytes give at another path; `None` if they have another syntax there.
    fn copy_at(&self, path: &ProjectPath) -> Option<File> {
        let source = Source::new(path, &self.source.text);
        if source.is_json() != self.source.is_json() {
            return None;
        }
        let mut body = self.body.clone();
        body.move_to(&source);
        Some(File {
            constants: Default::default(),
            path: path.clone(),
            tokens: self.tokens,
            body,
            source,
        })
    }

    /// Without its byte order mark.
    pub fn text(&self) -> &str {
        &self.source.text
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Body {
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

impl Body {
    fn move_to(&mut self, source: &Arc<Source>) {
        for attribute in &mut self.attributes {
            attribute.expr.source = source.clone();
        }
        for block in &mut self.blocks {
            block.braces.source = source.clone();
            block.body.move_to(source);
        }
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes
            .iter()
            .find(|attribute| attribute.name == name)
    }

    pub fn expr(&self, name: &str) -> Option<&Expr> {
        self.attribute(name).map(|attribute| &attribute.expr)
    }

    pub fn blocks_of<'b>(&'b self, kind: &'b str) -> impl Iterator<Item = &'b Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }

    /// Visits the attributes at every depth.
    pub fn each_attribute<'b>(&'b self, visit: &mut dyn FnMut(&'b Attribute)) {
        self.attributes.iter().for_each(&mut *visit);
        self.blocks
            .iter()
            .for_each(|block| block.body.each_attribute(visit));
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Attribute {
    pub name: String,
    pub expr: Expr,
    #[serde(skip)]
    name_span: Span,
}

impl Attribute {
    /// Of the name.
    pub fn place(&self) -> Place {
        self.expr.source.place(&self.name_span)
    }

    /// JSON syntax writes a provider's nested blocks as an attribute. These are the blocks, if it
    /// is taken that way.
    pub fn as_blocks(&self) -> Vec<Block> {
        if self.expr.source.is_json() {
            json::nested(&self.name, Vec::new(), &self.expr)
        } else {
            Vec::new()
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    pub body: Body,
    #[serde(skip)]
    header: Span,
    /// The body with its braces.
    #[serde(skip)]
    pub(crate) braces: Origin,
}

impl Block {
    /// Of the kind and the labels.
    pub fn place(&self) -> Place {
        self.braces.source.place(&self.header)
    }

    /// For a block that JSON holds under its label.
    pub fn labelled(self, kind: &str, label: &str) -> Block {
        Block {
            kind: kind.into(),
            labels: vec![label.into()],
            ..self
        }
    }

    /// The kind of block that it is or, if it is `dynamic`, generates.
    pub fn generated_kind(&self) -> &str {
        if self.kind == "dynamic" {
            self.label(0)
        } else {
            &self.kind
        }
    }

    /// Whether it has `count` or `for_each`.
    pub fn is_repeated(&self) -> bool {
        self.body
            .attributes
            .iter()
            .any(|attribute| matches!(attribute.name.as_str(), "count" | "for_each"))
    }

    /// The `enabled` of its `lifecycle` block.
    pub fn enabled(&self) -> Option<&Expr> {
        self.body
            .blocks_of("lifecycle")
            .find_map(|block| block.body.expr("enabled"))
    }

    /// Empty if there is none.
    pub fn label(&self, index: usize) -> &str {
        self.labels.get(index).map_or("", String::as_str)
    }
}

#[derive(Clone)]
pub struct Expr {
    pub(crate) source: Arc<Source>,
    pub(crate) node: Arc<Node>,
}

impl Expr {
    /// Parses one native expression that stands alone; `path` names it in errors.
    pub fn parse(path: &ProjectPath, text: &str) -> Result<Expr> {
        let source = Source::new(path, text);
        Ok(Expr {
            node: native::expression(&source)?.into(),
            source,
        })
    }

    /// Parses the text of a template file.
    pub(crate) fn parse_template(path: &ProjectPath, text: &str) -> Result<Expr> {
        let source = Source::new(path, text.strip_prefix('\u{feff}').unwrap_or(text));
        Ok(Expr {
            node: native::template(&source, &source.text, &|offset| offset)?.into(),
            source,
        })
    }

    pub fn place(&self) -> Place {
        self.source.place(&self.node.span)
    }

    /// As it is written.
    pub fn text(&self) -> &str {
        &self.source.text[self.node.span.clone()]
    }

    /// The first names of its references, such as `env` and `local`; not those that a `for` binds.
    pub fn roots(&self) -> BTreeSet<String> {
        let mut roots = BTreeSet::new();
        self.node
            .each_reference(&mut |_, root, _| roots.extend([root.to_owned()]));
        roots
    }

    /// Each reference's leading names and literal keys, such as `["var", "size"]`, with its place.
    pub fn references(&self) -> Vec<(Vec<String>, Place)> {
        let mut found = Vec::new();
        self.node.each_reference(&mut |node, root, steps| {
            let names = [root.to_owned()]
                .into_iter()
                .chain(steps.iter().map_while(Step::literal));
            found.push((names.collect(), self.source.place(&node.span)));
        });
        found
    }

    /// The value, if it is a plain string, number, bool or null.
    pub fn literal(&self) -> Option<&Value> {
        if let Kind::Literal(value) = &self.node.kind {
            Some(value)
        } else {
            None
        }
    }

    /// The native strings in it that hold one interpolation and nothing else.
    pub fn lone_interpolations(&self) -> Vec<Place> {
        let (mut found, mut open) = (
            Vec::new(),
            Vec::from_iter((!self.source.is_json()).then_some(&*self.node)),
        );
        while let Some(node) = open.pop() {
            let is_quoted = || self.source.text[node.span.start..].starts_with('"');
            found.extend(
                (matches!(node.kind, Kind::Wrapped(_)) && is_quoted())
                    .then(|| self.source.place(&node.span)),
            );
            node.each_child(&mut |child| open.push(child));
        }
        found
    }

    /// The names of a bare reference such as `aws.west`; JSON writes one as a string.
    pub fn keywords(&self) -> Option<Vec<String>> {
        match &self.node.kind {
            Kind::Reference { root, steps } => Some(
                [root.clone()]
                    .into_iter()
                    .chain(steps.iter().map_while(Step::literal))
                    .collect(),
            ),
            _ => Some(
                self.literal()?
                    .as_str()?
                    .split('.')
                    .map(str::to_owned)
                    .collect(),
            ),
        }
    }

    /// The members of an object constructor whose keys are plain, each left unevaluated.
    pub fn members(&self) -> Option<Vec<(String, Expr)>> {
        let Kind::Object(pairs) = &self.node.kind else {
            return None;
        };
        let member = |(key, value): &(Node, Node)| match &key.kind {
            Kind::Literal(key) => Some((key.to_text()?, self.part(value))),
            _ => None,
        };
        pairs.iter().map(member).collect()
    }

    /// The items of a tuple constructor, each left unevaluated.
    pub fn items(&self) -> Option<Vec<Expr>> {
        let Kind::Tuple(items) = &self.node.kind else {
            return None;
        };
        Some(items.iter().map(|item| self.part(item)).collect())
    }

    pub(crate) fn part(&self, node: &Node) -> Expr {
        Expr {
            source: self.source.clone(),
            node: Arc::new(node.clone()),
        }
    }
}

impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.node.serialize(serializer)
    }
}

/// Only the place: the text may be a secret from a variable file.
impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "expression at {}", self.place())
    }
}
