//! `project { required_version }`.

use super::scope::Names;
use super::shape::attribute;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::Tree;
use crate::lang::{Parser, meets_constraint};
use crate::project::landmarks::BUILDFILE;
use crate::project::spec::Locals;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// It comes before all else, since the rest of the file may be for another tfgraph.
pub fn check_required_version(tree: &dyn Tree, parser: &Parser) -> Result<()> {
    // The load reports a file that cannot be read.
    let Ok(file) = parser.file(tree, &ProjectPath::new(BUILDFILE)) else {
        return Ok(());
    };
    let Some(given) = file
        .body
        .blocks_of("project")
        .find_map(|block| attribute(block, "required_version"))
    else {
        return Ok(());
    };
    let constraint = Names::new(tree, &Locals::default()).text(given)?;
    let place = given.expr.place();
    if meets_constraint(VERSION, &constraint).map_err(|error| {
        error
            .at(place.clone())
            .hint("write it like \">= 0.2\" or \"~> 0.2.0\"")
    })? {
        return Ok(());
    }
    let message = format!("this project needs tfgraph `{constraint}`, and this is {VERSION}");
    Err(Diagnostic::new(message)
        .at(place)
        .hint("install such a version, or change the constraint"))
}
