//! The Buildfile's shape: which blocks and attributes exist. It evaluates nothing.

use std::sync::Arc;

use crate::base::{Diagnostic, ProjectPath, Result};
use crate::lang::{Attribute, Block, File};

/// What `project` and `defaults` set for many units, and a `stack` for its own.
const DEFAULTS: &[&str] = &[
    "engine",
    "envs",
    "overlay",
    "templates",
    "layers",
    "backend_config",
    "workspace",
    "environment",
    "env_inputs",
    "credentials",
    "credentials_command",
    "plan_args",
    "max_age",
    "isolate",
    "after",
    "files",
    "generates",
    "retry",
];

struct Shape {
    kind: &'static str,
    labelled: bool,
    required: &'static [&'static str],
    /// `None` where users choose the names.
    optional: Option<&'static [&'static [&'static str]]>,
}

const SHAPES: &[Shape] = &[
    Shape {
        kind: "project",
        labelled: false,
        required: &[],
        optional: Some(&[
            &[
                "stacks",
                "exclude",
                "include",
                "merge_variables",
                "required_version",
                "terragrunt",
            ],
            DEFAULTS,
        ]),
    },
    Shape {
        kind: "defaults",
        labelled: false,
        required: &[],
        optional: Some(&[
            &["stacks", "inputs", "tags"],
            &["protect", "protect_resources", "manual"],
            DEFAULTS,
        ]),
    },
    Shape {
        kind: "locals",
        labelled: false,
        required: &[],
        optional: None,
    },
    Shape {
        kind: "env",
        labelled: true,
        required: &[],
        optional: None,
    },
    Shape {
        kind: "stack",
        labelled: true,
        required: &["source"],
        optional: Some(&[
            &["for_each", "inputs", "tags", "protect", "manual"],
            &["destroy", "protect_resources", "home", "version"],
            DEFAULTS,
        ]),
    },
    Shape {
        kind: "stage",
        labelled: true,
        required: &[],
        optional: Some(&[&["units"]]),
    },
    Shape {
        kind: "moved",
        labelled: false,
        required: &["from", "to"],
        optional: Some(&[&["resources", "home", "workspace", "backend_config"]]),
    },
    Shape {
        kind: "template",
        labelled: true,
        required: &["source", "output"],
        optional: Some(&[&["for_each"]]),
    },
    Shape {
        kind: "renderer",
        labelled: true,
        required: &["suffix", "command"],
        optional: Some(&[&["files", "env_inputs"]]),
    },
    Shape {
        kind: "task",
        labelled: true,
        required: &["command"],
        optional: Some(&[&["outputs", "files", "env_inputs", "environment", "for_each"]]),
    },
    Shape {
        kind: "hook",
        labelled: true,
        required: &["on", "command"],
        optional: Some(&[&["stacks", "files", "env_inputs"]]),
    },
    Shape {
        kind: "rule",
        labelled: true,
        required: &["resource", "condition", "message"],
        optional: Some(&[]),
    },
    Shape {
        kind: "check",
        labelled: false,
        required: &[],
        optional: Some(&[&["severity"]]),
    },
    Shape {
        kind: "cache",
        labelled: false,
        required: &[],
        optional: Some(&[&["url", "max_size_mb"]]),
    },
];

/// The Buildfile and those that it includes.
#[derive(Default)]
pub struct Buildfiles(Vec<Arc<File>>);

impl Buildfiles {
    pub fn add(&mut self, file: Arc<File>) -> Result<()> {
        if let Some(stray) = file.body.attributes.first() {
            return Err(
                Diagnostic::new(format!("`{}` stands outside any block", stray.name))
                    .at(stray.place())
                    .hint("put it into `project { … }`, `locals { … }` or a `stack`"),
            );
        }
        file.body.blocks.iter().try_for_each(check_shape)?;
        self.0.push(file);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn paths(&self) -> Vec<ProjectPath> {
        self.0.iter().map(|file| file.path.clone()).collect()
    }

    pub fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.0
            .iter()
            .flat_map(|file| &file.body.blocks)
            .filter(move |block| block.kind == kind)
    }

    /// The blocks of a kind, of which no two have the same label.
    pub fn distinct<'a>(&'a self, kind: &'a str) -> Result<Vec<&'a Block>> {
        let mut seen = std::collections::HashMap::new();
        for block in self.blocks(kind) {
            if let Some(first) = seen.insert(&block.labels, block) {
                let label: String = block
                    .labels
                    .iter()
                    .map(|label| format!(" \"{label}\""))
                    .collect();
                return Err(
                    Diagnostic::new(format!("`{kind}{label}` is declared twice"))
                        .at(block.place())
                        .hint(format!("the first is at {}; keep one", first.place())),
                );
            }
        }
        Ok(self.blocks(kind).collect())
    }

    pub fn single<'a>(&'a self, kind: &'a str) -> Result<Option<&'a Block>> {
        Ok(self.distinct(kind)?.pop())
    }
}

fn check_shape(block: &Block) -> Result<()> {
    let kind = &block.kind;
    let Some(shape) = SHAPES.iter().find(|shape| shape.kind == kind) else {
        let kinds: Vec<_> = SHAPES.iter().map(|shape| shape.kind).collect();
        return Err(
            Diagnostic::new(format!("a Buildfile has no block `{kind}`"))
                .at(block.place())
                .hint(format!("the blocks are {}", kinds.join(", ")))
                .suggest(kind, kinds),
        );
    };
    if block.labels.len() != usize::from(shape.labelled) {
        let (count, label) = if shape.labelled {
            ("one name", " \"NAME\"")
        } else {
            ("no name", "")
        };
        return Err(Diagnostic::new(format!("a `{kind}` block takes {count}"))
            .at(block.place())
            .hint(format!("write `{kind}{label} {{ … }}`")));
    }
    if let Some(inner) = block.body.blocks.first() {
        return Err(Diagnostic::new(format!(
            "a `{kind}` block holds only attributes, and `{}` is a block",
            inner.kind
        ))
        .at(inner.place())
        .hint(format!("write `{} = {{ … }}`", inner.kind)));
    }
    if let Some(optional) = shape.optional {
        let known = || {
            shape
                .required
                .iter()
                .chain(optional.iter().copied().flatten())
                .copied()
        };
        if let Some(odd) = block
            .body
            .attributes
            .iter()
            .find(|attribute| !known().any(|name| name == attribute.name))
        {
            return Err(Diagnostic::new(format!(
                "a `{kind}` block has no attribute `{}`",
                odd.name
            ))
            .at(odd.place())
            .hint(format!(
                "its attributes are {}",
                known().collect::<Vec<_>>().join(", ")
            ))
            .suggest(&odd.name, known()));
        }
    }
    shape
        .required
        .iter()
        .try_for_each(|name| required(block, name).map(drop))
}

pub fn attribute<'a>(block: &'a Block, name: &str) -> Option<&'a Attribute> {
    block
        .body
        .attributes
        .iter()
        .find(|attribute| attribute.name == name)
}

pub fn required<'a>(block: &'a Block, name: &str) -> Result<&'a Attribute> {
    attribute(block, name).ok_or_else(|| {
        Diagnostic::new(format!("this `{}` block has no `{name}`", block.kind))
            .at(block.place())
            .hint(format!("add `{name} = …`"))
    })
}

/// Where the paths in an attribute start.
pub fn home(attribute: &Attribute) -> ProjectPath {
    attribute.place().file.parent()
}
