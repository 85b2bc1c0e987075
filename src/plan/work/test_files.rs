//! What the engine's `test` needs in a mirror beyond the unit's inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::analysis::Graph;
use crate::base::{ProjectPath, Result};
use crate::files::{Files, Kind, Tree, is_too_wide};
use crate::lang::{Block, Flavor, is_config_file, is_local_source};
use crate::project::{UnitSpec, files_under, is_test_file};

/// By the path at which the engine looks, each with the file in the project. A test may read any file
/// under the stack, and call any module.
pub fn test_files(
    graph: &Graph,
    spec: &UnitSpec,
    files: &Files,
) -> Result<BTreeMap<ProjectPath, ProjectPath>> {
    let parser = &graph.loaded.analyzer.parser;
    let real = |dir: &ProjectPath| {
        let mounted = spec
            .mount()
            .and_then(|mount| Some(mount.real.join(dir.under(&mount.at)?)));
        mounted.unwrap_or_else(|| dir.clone())
    };
    let mut found = BTreeMap::new();
    let mut seen = BTreeSet::from([spec.source.clone()]);
    let mut open = vec![(spec.source.clone(), real(&spec.source))];
    if spec.home != spec.source {
        open.push((spec.source.clone(), spec.own_files().clone()));
    }
    while let Some((dir, real_dir)) = open.pop() {
        for source in files_under(files, &real_dir)? {
            let path = dir.join(&source.relative_to(&real_dir, files.root()));
            if graph.loaded.is_report(&source) {
                continue;
            }
            let is_test = is_test_file(path.name());
            if (is_test || is_config_file(path.name(), Flavor::Tofu))
                && let Ok(file) = parser.file(files, &source)
            {
                let text = files.read(&source).unwrap_or_default();
                for (name, is_from_module) in paths_leading_out(&text) {
                    let start = if is_from_module && !is_test {
                        &path.parent()
                    } else {
                        &spec.source
                    };
                    let path = start.join(&name);
                    match files.kind(&real(&path)) {
                        Kind::File if !path.name().ends_with(".tfstate") => {
                            drop(found.insert(path.clone(), real(&path)))
                        }
                        Kind::Dir
                            if !is_too_wide(files, &real(&path)) && seen.insert(path.clone()) =>
                        {
                            open.push((path.clone(), real(&path)))
                        }
                        _ => {}
                    }
                }
                // The modules of a test start at the stack.
                let start = if is_test {
                    spec.source.clone()
                } else {
                    path.parent()
                };
                let called = file
                    .body
                    .blocks
                    .iter()
                    .flat_map(local_sources)
                    .map(|it| start.join(&it));
                open.extend(
                    called
                        .filter(|it| seen.insert(it.clone()))
                        .map(|it| (it.clone(), real(&it))),
                );
            }
            found.entry(path).or_insert(source);
        }
    }
    Ok(found)
}

/// Such as `../../fixtures/policy.json` or `../mocks`, each with whether it starts at `path.module`. A test may give
/// any value to a variable, so `../envs/${var.env}.yaml` stands for all of `../envs`.
fn paths_leading_out(text: &[u8]) -> Vec<(String, bool)> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)(^\s*source\s*=\s*)?"(?:\$\{path\.(\w+)\}/|\./)?(\.\./(?:[^"$%\n]*/)?)([^"$%/\n]*)(["$%])"#).expect("valid")
    });
    let path = |found: Captures| {
        let name = if &found[5] == "\"" { &found[4] } else { "" };
        let is_from_module =
            found.get(1).is_some() || found.get(2).is_some_and(|it| it.as_str() == "module");
        (format!("{}{name}", &found[3]), is_from_module)
    };
    PATH.captures_iter(&String::from_utf8_lossy(text))
        .map(path)
        .collect()
}

fn local_sources(block: &Block) -> Vec<String> {
    let calls = std::iter::once(block)
        .chain(&block.body.blocks)
        .filter(|it| it.kind == "module");
    let sources = calls.filter_map(|call| call.body.expr("source")?.literal()?.to_text());
    sources.filter(|source| is_local_source(source)).collect()
}
