//! What a query finds.

use std::collections::BTreeMap;

/// What a query finds in one unit.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Unit {
    /// Such as `app@dev`.
    pub id: String,
    /// False if the unit is broken, or a template waits for another unit. Blocks may then be
    /// missing, nothing is expanded, and only constants are known.
    pub complete: bool,
    /// A module's blocks come before those of the modules that it calls.
    pub blocks: Vec<Block>,
}

/// One instance of a block, with what the schema asks of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Block {
    /// Such as `resource`; for a generated block, the label of its `dynamic` block.
    pub kind: String,
    /// Such as `aws_instance` and `web`.
    pub labels: Vec<String>,
    /// Such as `module.vm[0].aws_instance.web["a"]`, with `[*]` for an unknown key. A nested block
    /// adds its kind and its position.
    pub address: String,
    /// False if it stands for any number of instances, none included.
    pub certain: bool,
    /// Of the kind and the labels.
    pub range: Range,
    /// Those that are asked for and set.
    pub attributes: BTreeMap<String, Attribute>,
    /// By kind, and then in their order.
    pub blocks: Vec<Block>,
}

/// An attribute that is set.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attribute {
    /// As the expression gives it, before a provider converts it.
    pub value: Value,
    /// Of the expression.
    pub range: Range,
}

/// What is known of a value before a plan.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// The engine will give the same.
    Known(serde_json::Value),
    /// Some part of it is not known.
    Unknown,
    /// Some part of it is a secret.
    Sensitive,
}

/// A range of the user's own file. Lines and columns count from 1, columns in characters, and the
/// end is exclusive. In a template the columns are 0.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Range {
    /// From the project's root.
    pub file: String,
    /// The line and the column.
    pub start: (u32, u32),
    /// The line and the column.
    pub end: (u32, u32),
}
