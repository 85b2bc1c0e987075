//! The local modules that a `source` with a variable or a local can name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Deployment;
use crate::base::ProjectPath;
use crate::files::Tree;
use crate::lang::value::HOLE;
use crate::lang::{Flavor, Module, Parser, Value, is_local_source};

/// The sources as the variables' defaults give them, and globs of what other values could give. An
/// unknown that would stand for all of the module's neighbours gives no glob.
pub fn computed_sources(
    tree: &dyn Tree,
    parser: &Parser,
    module: &Module,
) -> (Vec<String>, Vec<ProjectPath>) {
    let computed = module.calls.values().filter(|call| call.source().is_none());
    let expressions = Vec::from_iter(computed.filter_map(|call| call.block.body.expr("source")));
    if expressions.is_empty() {
        return Default::default();
    }
    let module = Arc::new(Module::load(tree, parser, &module.dir, Flavor::Tofu));
    let shapes_with = |values: BTreeMap<String, Value>| {
        let deployment = Deployment::new(
            tree,
            parser,
            Flavor::Tofu,
            module.clone(),
            values,
            Value::unknown(),
        );
        let context = deployment.root().context();
        let shapes = expressions
            .iter()
            .flat_map(|expr| context.eval(expr).shapes());
        Vec::from_iter(shapes.filter(|shape| is_local_source(shape)))
    };
    let defaults = module
        .variables
        .iter()
        .filter_map(|(name, it)| Some((name.clone(), it.default()?)));
    let (open, mut sources): (Vec<String>, Vec<String>) = shapes_with(BTreeMap::new())
        .into_iter()
        .partition(|it| it.contains(HOLE));
    sources.extend(
        shapes_with(defaults.collect())
            .into_iter()
            .filter(|it| !it.contains(HOLE)),
    );
    let own = ProjectPath::new(&globset::escape(module.dir.as_str()));
    let globs = open
        .iter()
        .map(|shape| own.join(&globset::escape(shape).replace(HOLE, "*")));
    (
        sources,
        globs.filter(|glob| *glob != own.join("../*")).collect(),
    )
}
