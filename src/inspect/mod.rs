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

mod answer;
mod decode;
mod query;

use std::fmt;
use std::path::Path;

use rayon::prelude::*;

use crate::analysis::{Analyzer, Graph, Options, Unknowns};
use crate::base::{Context, Diagnostic, ProjectPath};
use crate::graph::NodeId;
use crate::load::load_graph_once;
use crate::process::Cancel;
use crate::project::find_root;
use crate::select::{Request, select};

pub(crate) use self::decode::mask;
pub use answer::{Attribute, Block, Range, Unit, Value};
pub use query::{Query, Schema};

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
                selectors: selectors
                    .iter()
                    .map(|&selector| selector.to_owned())
                    .collect(),
                ..Request::under(ProjectPath::from_absolute(&root, &dir))
            };
            let graph = load_graph_once(&analyzer)?;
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

/// Why a project could not be read or a selector matches nothing.
#[derive(Debug)]
pub struct Error(Diagnostic);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}
