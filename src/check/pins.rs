//! Versions that float: of the engine, providers and modules.

use std::sync::Arc;

use super::Finding;
use crate::analysis::Examined;
use crate::base::{Diagnostic, Place};
use crate::files::Kind;
use crate::lang::{Call, LOCK_FILE, Module, is_local_source};

/// The root module comes first.
pub fn check(examined: &Examined, modules: &[Arc<Module>]) -> Vec<Finding> {
    let (root, providers) = (&modules[0], &examined.survey.providers);
    let first_file = || {
        root.files
            .first()
            .map(|file| Place::line(file.path.clone(), 1))
    };
    let Some(head) = root
        .blocks_of("terraform")
        .next()
        .map(|block| block.place())
        .or_else(first_file)
    else {
        return Vec::new();
    };
    let mut hits = Vec::new();
    if !root
        .blocks_of("terraform")
        .any(|block| block.body.attribute("required_version").is_some())
    {
        let diagnostic =
            Diagnostic::new("the stack does not say which versions of the engine it works with");
        let hint = "set `required_version` in a `terraform` block";
        hits.push(Finding::new(
            "missing_required_version",
            diagnostic.at(head.clone()).hint(hint),
        ));
    }
    if !providers.is_empty() && examined.tree.kind(&root.dir.join(LOCK_FILE)) != Kind::File {
        let diagnostic =
            Diagnostic::new(format!("the stack uses providers and has no {LOCK_FILE}"));
        let hint = "`tfgraph build` writes one; commit it";
        hits.push(Finding::new(
            "missing_lock_file",
            diagnostic.at(head.clone()).hint(hint),
        ));
    }
    for (address, _) in providers
        .iter()
        .filter(|(_, constraints)| constraints.is_empty())
    {
        let place = modules
            .iter()
            .find_map(|module| first_mention(module, address))
            .unwrap_or_else(|| head.clone());
        let diagnostic =
            Diagnostic::new(format!("the provider {address} has no version constraint")).at(place);
        hits.push(Finding::new(
            "unpinned_provider",
            diagnostic.hint("give it a `version` in `required_providers`"),
        ));
    }
    hits
}

fn first_mention(module: &Module, address: &str) -> Option<Place> {
    let name = address.rsplit('/').next()?;
    let users = || {
        module
            .blocks_of("provider")
            .chain(module.resources.values().map(|block| &**block))
    };
    let user = || {
        users()
            .find(|block| block.label(0).split('_').next() == Some(name))
            .map(|block| block.place())
    };
    module
        .required_providers()
        .remove(name)
        .map(|requirement| requirement.place)
        .or_else(user)
}

pub fn unpinned_module(call: &Call) -> Option<Finding> {
    let source = call
        .source()
        .filter(|source| !is_local_source(source) && !source.starts_with('/'))?;
    let (address, query) = source.split_once('?').unwrap_or((source, ""));
    let is_repository = ["git::", "hg::", "git@", "github.com/", "bitbucket.org/"]
        .iter()
        .any(|it| source.starts_with(it));
    let in_registry =
        !address.contains([':', '@']) && !address.contains(".amazonaws.com/") && query.is_empty();
    let (problem, hint) = if is_repository {
        let revision = query
            .split('&')
            .find_map(|pair| pair.strip_prefix("ref=").or(pair.strip_prefix("rev=")));
        let is_branch =
            |name: &str| matches!(name, "main" | "master" | "develop" | "default" | "HEAD");
        revision.is_none_or(is_branch).then_some((
            "follows a branch",
            "add `?ref=` and a tag or commit to its source",
        ))?
    } else {
        let floats = in_registry && call.block.body.attribute("version").is_none();
        floats.then_some(("has no version constraint", "add `version` to the call"))?
    };
    let diagnostic =
        Diagnostic::new(format!("module `{}` {problem}", call.block.label(0))).hint(hint);
    Some(Finding::new(
        "unpinned_module",
        diagnostic.at(call.block.body.attribute("source")?.place()),
    ))
}
