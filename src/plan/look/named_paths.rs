//! The files that only a plan's real values name, as a compiler's depfile does. A cached plan serves
//! for as long as they stay the same.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde_json::Value as Json;

use crate::analysis::{Detail, Part};
use crate::base::{LONGEST_PATH, ProjectPath};
use crate::engine::PlanDocument;
use crate::files::{Digest, Files, Kind, Tree, is_likely_meant, is_too_wide};
use crate::lang::locate;
use crate::plan::shown::plan::NamedPath;
use crate::plan::values::analyzed::Analyzed;
use crate::plan::values::evaluation::product_matcher;
use crate::project::{files_under, is_engines_own, lies_with_a_tool};
use crate::state::State;

/// The strings that may be paths, each with whether its attribute says that it is a directory.
#[derive(Default)]
struct Texts(BTreeSet<(String, bool)>);

impl Texts {
    fn add(&mut self, attribute: &str, value: &Json) {
        match value {
            Json::String(text) if text.len() <= LONGEST_PATH && !text.contains(['\n', '\0']) => {
                let is_dir = attribute.ends_with("_dir") || attribute == "chart";
                if is_dir || !text.trim_matches(['.', '/']).is_empty() {
                    self.0.insert((text.clone(), is_dir));
                }
            }
            Json::Array(items) => items.iter().for_each(|item| self.add(attribute, item)),
            Json::Object(fields) => {
                // What a provider writes there is a product.
                let read = fields
                    .iter()
                    .filter(|(name, _)| !matches!(name.as_str(), "output_path" | "working_dir"));
                read.for_each(|(name, field)| self.add(name, field));
            }
            _ => {}
        }
    }

    fn add_resource(&mut self, kind: &str, values: &Json) {
        const OPEN_NO_FILE: [&str; 5] = [
            "local_file",
            "local_sensitive_file",
            "null_resource",
            "terraform_data",
            "data.terraform_remote_state",
        ];
        if !OPEN_NO_FILE.contains(&kind) {
            self.add("", values);
        } else if let Some(source) = values.get("source") {
            self.add("source", source);
        }
    }
}

/// A plan without changes has no JSON, and then the state has its values. `None` if one of the files
/// was written after the plan had `started`.
pub fn named_paths(
    analyzed: &Analyzed,
    detail: &Detail,
    plan: Option<&PlanDocument>,
    state: Option<&State>,
    started: SystemTime,
) -> Option<Vec<NamedPath>> {
    let mut texts = Texts::default();
    if analyzed.summary().install.providers.is_empty() {
        return Some(Vec::new());
    }
    match (plan, state) {
        (Some(plan), _) => plan.each_value(&mut |kind, values| texts.add_resource(kind, values)),
        (None, Some(state)) => {
            state.each_value(&mut |kind, values| texts.add_resource(kind, values))
        }
        (None, None) => {}
    }
    let files = analyzed.files().renewed();
    let is_product = product_matcher(&detail.products);
    let mut paths = BTreeSet::new();
    for (text, is_dir) in texts.0.iter().filter(|(text, _)| !text.is_empty()) {
        let path = locate(&files, &analyzed.unit.spec.source, text);
        let is_counted = detail.observed.reads(&path) || detail.files.contains_key(&path);
        let is_written = is_product.is_match(path.as_str())
            || is_engines_own(path.name())
            || lies_with_a_tool(&files, &path);
        let is_there = || match files.kind(&path) {
            Kind::File => true,
            Kind::Dir => !is_too_wide(&files, &path),
            _ => false,
        };
        if !is_counted && !is_written && is_there() && (*is_dir || is_likely_meant(&files, &path)) {
            paths.insert(path);
        }
    }
    let named = |path: ProjectPath| {
        let mut left_out = contents(&files, &path, &[]);
        left_out.retain(|file| {
            is_product.is_match(file.as_str()) || analyzed.graph().loaded.is_report(file)
        });
        let digest = digest(analyzed, &files, &path, &left_out);
        let is_edited = |file: &ProjectPath| files.is_written_since(file, started);
        (!contents(&files, &path, &left_out).iter().any(is_edited)).then_some(NamedPath {
            path,
            left_out,
            digest,
        })
    };
    paths.into_iter().map(named).collect()
}

/// The products that have been written since the plan `started`.
pub fn written_products(
    analyzed: &Analyzed,
    detail: &Detail,
    started: SystemTime,
) -> Vec<(ProjectPath, Digest)> {
    let files = analyzed.files().renewed();
    let written = detail
        .products
        .iter()
        .filter(|path| !path.is_absolute() && files.is_written_since(path, started));
    written
        .filter_map(|path| Some((path.clone(), digest_of_product(analyzed, &files, path)?)))
        .collect()
}

/// One that another unit reads, and that the plan of other inputs has left. One that is absent, as in a fresh clone, misleads no reader.
pub fn first_overwritten<'p>(
    analyzed: &Analyzed,
    products: &'p [(ProjectPath, Digest)],
) -> Option<&'p ProjectPath> {
    let differs = |(path, left): &&(ProjectPath, Digest)| {
        digest_of_product(analyzed, analyzed.files(), path).is_some_and(|now| now != *left)
    };
    products
        .iter()
        .filter(differs)
        .map(|(path, _)| path)
        .find(|path| has_other_readers(analyzed, path))
}

pub fn has_other_readers(analyzed: &Analyzed, product: &ProjectPath) -> bool {
    let (graph, part) = (analyzed.graph(), Part::File(product.clone()));
    let mut others = graph.units().filter(|&unit| unit != analyzed.unit.node);
    others.any(|unit| graph.summary(unit).inputs.parts.contains_key(&part))
}

fn digest_of_product(analyzed: &Analyzed, files: &Files, path: &ProjectPath) -> Option<Digest> {
    (files.kind(path) == Kind::File).then(|| analyzed.graph().hash().digest(&files.probe(path)))
}

/// The first of them that is no longer as the plan found it.
pub fn first_changed<'p>(analyzed: &Analyzed, paths: &'p [NamedPath]) -> Option<&'p ProjectPath> {
    let has_changed =
        |it: &&NamedPath| digest(analyzed, analyzed.files(), &it.path, &it.left_out) != it.digest;
    paths.iter().find(has_changed).map(|it| &it.path)
}

/// The files behind these, as they are now.
pub fn named_files(files: &Files, paths: &[NamedPath]) -> Vec<ProjectPath> {
    paths
        .iter()
        .flat_map(|it| contents(files, &it.path, &it.left_out))
        .collect()
}

fn contents(files: &Files, path: &ProjectPath, left_out: &[ProjectPath]) -> Vec<ProjectPath> {
    let mut found = match files.kind(path) {
        Kind::Dir => files_under(files, path).unwrap_or_default(),
        _ => vec![path.clone()],
    };
    found.retain(|file| !left_out.contains(file));
    found
}

fn digest(
    analyzed: &Analyzed,
    files: &Files,
    path: &ProjectPath,
    left_out: &[ProjectPath],
) -> Digest {
    let probed = contents(files, path, left_out)
        .into_iter()
        .map(|file| (files.probe(&file), file));
    analyzed.graph().hash().digest(&Vec::from_iter(probed))
}
