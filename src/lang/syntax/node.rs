//! The expression tree. It serializes without its spans, which gives a file's token digest.

use serde::{Serialize, Serializer};

use super::Span;
use crate::lang::Value;

#[derive(Clone, Serialize)]
pub(crate) struct Node {
    pub kind: Kind,
    #[serde(skip)]
    pub span: Span,
}

#[derive(Clone, Serialize)]
pub(crate) enum Kind {
    Literal(#[serde(serialize_with = "canonical")] Value),
    /// A number that `Number` cannot hold, as written.
    Unrepresentable(String),
    /// Parts that are joined into a string.
    Template(Vec<Node>),
    /// `"${x}"`, which is `x` whatever its type.
    Wrapped(Box<Node>),
    /// A template's `for`: the strings of a tuple, joined.
    Joined(Box<Node>),
    Tuple(Vec<Node>),
    Object(Vec<(Node, Node)>),
    Reference {
        root: String,
        steps: Vec<Step>,
    },
    Traversal(Box<Node>, Vec<Step>),
    Call {
        name: String,
        args: Vec<Node>,
        expand: bool,
    },
    Unary(Unary, Box<Node>),
    Binary(Binary, Box<[Node; 2]>),
    Conditional(Box<[Node; 3]>),
    For(Box<For>),
}

#[derive(Clone, Serialize)]
pub(crate) enum Step {
    Attribute(
        #[serde(serialize_with = "canonical")] Value,
        #[serde(skip)] usize,
    ),
    Index(Node, #[serde(skip)] usize),
    /// With the steps that apply to each element.
    Splat(Vec<Step>),
}

#[derive(Clone, Serialize)]
pub(crate) struct For {
    pub key_name: Option<String>,
    pub value_name: String,
    pub collection: Node,
    /// Present if the result is an object.
    pub key: Option<Node>,
    pub value: Node,
    pub grouped: bool,
    pub condition: Option<Node>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(crate) enum Unary {
    Negate,
    Not,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(crate) enum Binary {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Plus,
    Minus,
    Times,
    Over,
    Modulo,
}

impl For {
    pub fn binds(&self, name: &str) -> bool {
        name == self.value_name || Some(name) == self.key_name.as_deref()
    }

    /// Whether all but its collection uses only the names that it binds itself.
    pub fn is_closed(&self) -> bool {
        let mut is_closed = true;
        for node in self.key.iter().chain([&self.value]).chain(&self.condition) {
            node.each_reference(&mut |_, root, _| is_closed &= self.binds(root));
        }
        is_closed
    }
}

impl Binary {
    pub fn symbol(self) -> &'static str {
        [
            "||", "&&", "==", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "%",
        ][self as usize]
    }
}

fn canonical<S: Serializer>(value: &Value, serializer: S) -> Result<S::Ok, S::Error> {
    match value.as_str() {
        Some(text) => (true, text).serialize(serializer),
        None => (false, value.to_hcl()).serialize(serializer),
    }
}

impl Step {
    /// The name or key, if it is written out.
    pub fn literal(&self) -> Option<String> {
        match self {
            Step::Attribute(name, _)
            | Step::Index(
                Node {
                    kind: Kind::Literal(name),
                    ..
                },
                _,
            ) => name.to_text(),
            _ => None,
        }
    }

    /// The offset at which a name or key ends.
    pub fn end(&self) -> Option<usize> {
        match self {
            Step::Attribute(_, end) | Step::Index(_, end) => Some(*end),
            Step::Splat(_) => None,
        }
    }

    fn each_key<'n>(steps: &'n [Step], visit: &mut dyn FnMut(&'n Node)) {
        for step in steps {
            match step {
                Step::Attribute(..) => {}
                Step::Index(key, _) => visit(key),
                Step::Splat(each) => Step::each_key(each, visit),
            }
        }
    }
}

impl Node {
    pub fn each_child<'n>(&'n self, visit: &mut dyn FnMut(&'n Node)) {
        match &self.kind {
            Kind::Literal(_) | Kind::Unrepresentable(_) => {}
            Kind::Template(nodes) | Kind::Tuple(nodes) | Kind::Call { args: nodes, .. } => {
                nodes.iter().for_each(visit)
            }
            Kind::Wrapped(node) | Kind::Joined(node) | Kind::Unary(_, node) => visit(node),
            Kind::Object(pairs) => pairs
                .iter()
                .flat_map(|(key, value)| [key, value])
                .for_each(visit),
            Kind::Reference { steps, .. } => Step::each_key(steps, visit),
            Kind::Traversal(node, steps) => {
                visit(node);
                Step::each_key(steps, visit);
            }
            Kind::Binary(_, nodes) => nodes.iter().for_each(visit),
            Kind::Conditional(nodes) => nodes.iter().for_each(visit),
            Kind::For(it) => [&it.collection, &it.value]
                .into_iter()
                .chain(&it.key)
                .chain(&it.condition)
                .for_each(visit),
        }
    }

    /// This node or one inside it that passes the test.
    pub fn find(&self, test: &dyn Fn(&Node) -> bool) -> Option<&Node> {
        let mut found = Some(self).filter(|node| test(node));
        self.each_child(&mut |child| found = found.or_else(|| child.find(test)));
        found
    }

    /// Visits the references whose first name no `for` inside this node binds.
    pub fn each_reference<'n>(&'n self, visit: &mut dyn FnMut(&'n Node, &'n str, &'n [Step])) {
        match &self.kind {
            Kind::Reference { root, steps } => visit(self, root, steps),
            Kind::For(it) => {
                it.collection.each_reference(visit);
                for node in it.key.iter().chain([&it.value]).chain(&it.condition) {
                    node.each_reference(&mut |node, root, steps| {
                        if !it.binds(root) {
                            visit(node, root, steps);
                        }
                    });
                }
                return;
            }
            _ => {}
        }
        self.each_child(&mut |child| child.each_reference(visit));
    }
}
