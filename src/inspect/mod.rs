//! Asks for some blocks and attributes of a project's units, and gets their values as they will be
//! planned. What is not asked for is not decoded, so no provider's schema is needed. No engine is
//! started and no state is read.
//!
//! ```
//! use tfgraph::inspect::{Query, Schema, Value};
//!
//! let query = Query::new("resource.terraform_data", Schema::new().attribute("input"));
//! for unit in query.run("examples/quickstart", &[])? {
//!     for block in &unit.blocks {
//!         if let Some(Value::Known(input)) = block.attributes.get("input").map(|it| &it.value) {
//!             println!("{} {}: {input}", unit.id, block.address);
//!         }
//!     }
//! }
//! # Ok::<(), tfgraph::inspect::Error>(())
//! ```

mod decode;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use rayon::prelude::*;

use crate::analysis::{Analyzer, Graph, Options, Unknowns};
use crate::base::{Context, Diagnostic, ProjectPath};
use crate::graph::NodeId;
use crate::process::Cancel;
use crate::project::find_root;
use crate::select::{Request, select};

pub(crate) use self::decode::mask;

/// The part of a block's body that is wanted. In a name or kind, `*` stands for all.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    attributes: Vec<String>,
    blocks: Vec<(String, Schema)>,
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

/// The top-level blocks that are wanted, in a stack and in its local modules.
#[derive(Clone, Debug)]
pub struct Query {
    header: Vec<String>,
    schema: Schema,
    merged: bool,
    expanded: bool,
}

impl Query {
    /// `header` is a kind and as many labels as matter, joined by dots: `resource.aws_instance`,
    /// `resource.*.main` or `output`.
    pub fn new(header: &str, schema: Schema) -> Query {
        Query {
            header: header.split('.').map(str::to_owned).collect(),
            schema,
            merged: true,
            expanded: true,
        }
    }

    /// Gives the blocks of override files by themselves, and the others as they are written.
    pub fn raw(self) -> Query {
        Query {
            merged: false,
            ..self
        }
    }

    /// Gives each block once for its module instance, whatever its `count` or `for_each`, and a
    /// `dynamic` block's content once.
    pub fn unexpanded(self) -> Query {
        Query {
            expanded: false,
            ..self
        }
    }

    /// Answers for the units that the selectors name, as if tfgraph were started in `dir`. Like any
    /// command, it renders templates and keeps its caches in `.tfgraph/`.
    pub fn run(&self, dir: impl AsRef<Path>, selectors: &[&str]) -> Result<Vec<Unit>, Error> {
        let run = || {
            let dir = dir
                .as_ref()
                .canonicalize()
                .context(|| format!("cannot enter {}", dir.as_ref().display()))?;
            let root = find_root(&dir);
            let engine = std::env::var("TFGRAPH_ENGINE")
                .ok()
                .filter(|engine| !engine.is_empty());
            let options = Options::plain(engine);
            let analyzer = Analyzer::open(&root, options, Cancel::default())?;
            let request = Request {
                destroy_removed: false,
                destroys: false,
                selectors: selectors
                    .iter()
                    .map(|&selector| selector.to_owned())
                    .collect(),
                exclude: Vec::new(),
                envs: Vec::new(),
                from: ProjectPath::from_absolute(&root, &dir),
                since: None,
                dependents: false,
                dependencies: false,
            };
            let graph = Graph::load_once(&analyzer)?;
            analyzer.save();
            Ok(self.answer(&graph, select(&graph, &request)?.nodes))
        };
        run().map_err(Error)
    }

    pub(crate) fn answer(
        &self,
        graph: &Graph,
        nodes: impl IntoParallelIterator<Item = NodeId>,
    ) -> Vec<Unit> {
        let Graph { loaded, files, .. } = graph;
        let unit = |index: NodeId| {
            let flavor = loaded
                .engine(loaded.project.units.get(index.index())?)
                .likely_flavor();
            Some(
                loaded
                    .analyze(index, files, flavor, &Unknowns, |examined| {
                        decode::unit(self, examined)
                    })
                    .1,
            )
        };
        nodes.into_par_iter().filter_map(unit).collect()
    }
}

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

/// Why a project could not be read or a selector matches nothing.
#[derive(Debug)]
pub struct Error(Diagnostic);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}
