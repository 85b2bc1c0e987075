//! What a query asks for.

/// The part of a block's body that is wanted. In a name or kind, `*` stands for all.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub attributes: Vec<String>,
    pub blocks: Vec<(String, Schema)>,
}

/// The top-level blocks that are wanted, in a stack and in its local modules.
#[derive(Clone, Debug)]
pub struct Query {
    pub header: Vec<String>,
    pub schema: Schema,
    pub merged: bool,
    pub expanded: bool,
}

impl Schema {
    /// Asks for nothing.
    pub fn new() -> Schema {
        Schema::default()
    }

    /// Asks for an attribute.
    pub fn attribute(mut self, name: &str) -> Schema {
        self.attributes.push(name.into());
        self
    }

    /// Asks for the nested blocks of a kind, and for `body` in each.
    pub fn block(mut self, kind: &str, body: Schema) -> Schema {
        self.blocks.push((kind.into(), body));
        self
    }
}
