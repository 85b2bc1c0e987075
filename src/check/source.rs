//! The rules that a module's text decides alone. They run once for a module, however many units
//! have it.

use std::collections::HashSet;
use std::sync::Arc;

use dashmap::DashMap;

use super::{Finding, pins};
use crate::analysis::{Content, Examined};
use crate::base::Diagnostic;
use crate::lang::{Attribute, Module};
use crate::sources::InStore;

pub const UNUSED: [&str; 3] = ["unused_variable", "unused_local", "unused_data_source"];

struct Checked {
    /// Keeps the addresses of its files from being given out again.
    _module: Arc<Module>,
    found: Vec<Finding>,
    unused_variables: Vec<String>,
}

/// By the addresses of a module's parsed files, which the parser shares between units.
#[derive(Default)]
pub struct Sources(DashMap<Vec<usize>, Arc<Checked>>);

impl Sources {
    /// The root module comes first.
    pub fn check(&self, examined: &Examined, modules: &[Arc<Module>]) -> Vec<Finding> {
        let by_template = |name: &str| {
            let mut contents = examined.detail.files.values();
            contents.any(
                |content| matches!(content, Content::Rendered(it) if it.value.reads_variable(name)),
            )
        };
        let mut found = Vec::new();
        for (index, module) in modules
            .iter()
            .enumerate()
            .filter(|(_, module)| !module.dir.is_outside() && !module.dir.is_fetched())
        {
            let key = module
                .files
                .iter()
                .map(|file| Arc::as_ptr(file).addr())
                .collect();
            let checked = self
                .0
                .entry(key)
                .or_insert_with(|| Arc::new(check(module)))
                .clone();
            found.extend(checked.found.iter().cloned());
            for name in checked
                .unused_variables
                .iter()
                .filter(|name| index > 0 || !by_template(name))
            {
                let diagnostic = Diagnostic::new(format!("variable `{name}` is never used"));
                found.push(Finding::new(
                    "unused_variable",
                    diagnostic.at(module.variables[name].place()),
                ));
            }
        }
        found
    }
}

fn check(module: &Arc<Module>) -> Checked {
    let (mut found, mut used) = (Vec::new(), HashSet::new());
    for block in module.files.iter().flat_map(|file| &file.body.blocks) {
        block
            .body
            .each_attribute(&mut |Attribute { name, expr, .. }| {
                let mut paths: Vec<Vec<String>> = expr
                    .references()
                    .into_iter()
                    .map(|(names, _)| names)
                    .collect();
                // JSON writes these as strings.
                let dependencies = (name == "depends_on").then(|| expr.items()).flatten();
                paths.extend(
                    dependencies
                        .iter()
                        .flatten()
                        .filter_map(|item| item.keywords()),
                );
                for mut names in paths {
                    names.truncate(if names[0] == "data" { 3 } else { 2 });
                    let is_own_validation =
                        block.kind == "variable" && names == ["var", block.label(0)];
                    used.extend((!is_own_validation).then(|| names.join(".")));
                }
                found.extend(expr.lone_interpolations().into_iter().map(|place| {
                    let diagnostic =
                        Diagnostic::new("this string is one interpolation and nothing else")
                            .at(place);
                    Finding::new(
                        "interpolation_only",
                        diagnostic.hint("write the bare expression; as a key, in parentheses"),
                    )
                }));
            });
    }
    for (name, local) in module
        .locals
        .iter()
        .filter(|(name, _)| !used.contains(&format!("local.{name}")))
    {
        found.push(Finding::new(
            "unused_local",
            Diagnostic::new(format!("local `{name}` is never used")).at(local.place()),
        ));
    }
    for (address, block) in module
        .resources
        .iter()
        .filter(|(address, it)| it.kind == "data" && !used.contains(*address))
    {
        // One with a condition is there to be checked.
        if block.body.blocks_of("lifecycle").next().is_none() {
            let diagnostic = Diagnostic::new(format!("{address} is never used")).at(block.place());
            found.push(Finding::new("unused_data_source", diagnostic));
        }
    }
    for (name, variable) in module
        .variables
        .iter()
        .filter(|(_, variable)| variable.declared_type.is_none())
    {
        let diagnostic =
            Diagnostic::new(format!("variable `{name}` has no type")).at(variable.place());
        found.push(Finding::new("untyped_variable", diagnostic));
    }
    found.extend(module.calls.values().filter_map(pins::unpinned_module));
    let unused = module
        .variables
        .keys()
        .filter(|name| !used.contains(&format!("var.{name}")));
    Checked {
        _module: module.clone(),
        found,
        unused_variables: unused.cloned().collect(),
    }
}
