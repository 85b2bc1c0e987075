//! The Buildfile's `env` blocks.

use std::collections::HashSet;
use std::sync::Arc;

use super::instances::{check_name, instances};
use super::scope::Names;
use super::shape::{Buildfiles, attribute};
use crate::base::{Diagnostic, Result};
use crate::project::spec::Env;

pub fn envs(names: Names, buildfiles: &Buildfiles) -> Result<Vec<Arc<Env>>> {
    let mut envs: Vec<Arc<Env>> = Vec::new();
    let mut seen = HashSet::new();
    for block in buildfiles.distinct("env")? {
        for (key, each) in instances(names, block)? {
            let names = Names {
                each: each.as_ref(),
                ..names
            };
            let given = block
                .body
                .attributes
                .iter()
                .filter(|attribute| attribute.name != "for_each");
            let attributes = given
                .map(|given| Ok((given.name.clone(), names.value(given)?)))
                .collect::<Result<_>>()?;
            let name = match attribute(block, "name") {
                Some(name) => names.text(name)?,
                None => key.unwrap_or_else(|| block.labels[0].clone()),
            };
            check_name(&name, &['@', '/'], block.place())?;
            if !seen.insert(name.clone()) {
                return Err(
                    Diagnostic::new(format!("there are two envs named `{name}`")).at(block.place()),
                );
            }
            envs.push(Arc::new(Env::new(name, attributes)));
        }
    }
    Ok(envs)
}
