//! Finds the directories of configuration, and says of each why it is or is not a stack.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use globset::GlobSet;
use rayon::prelude::*;
use regex::Regex;

use super::choice::evidence;
use super::landmarks::{STACK_FILE, UNIT_FILES};
use super::loader::Loader;
use super::spec::{Candidate, Outline, Renderer, Verdict, rendering};
use crate::base::{Diagnostic, ProjectPath};
use crate::files::{
    Digest, Entry, Ignores, Kind, Traced, Tracker, Tree, is_a_tools, matcher, unreadable,
};
use crate::lang::{Flavor, Module, computed_sources, is_config_file};

/// What the Buildfile says about directories.
pub struct Hints<'a> {
    pub renderers: &'a [Renderer],
    pub declared: HashSet<ProjectPath>,
    pub stacks: Option<GlobSet>,
    pub exclude: GlobSet,
}

impl Hints<'_> {
    fn excludes(&self, dir: &ProjectPath) -> bool {
        if self.exclude.is_empty() {
            return false;
        }
        let mut above = Path::new(dir.as_str()).ancestors();
        above.any(|dir| self.exclude.is_match(dir))
            || self.exclude.is_match(dir.join("main.tf").as_str())
    }
}

#[derive(Default)]
pub struct Found {
    pub candidates: Vec<Candidate>,
    /// The directories with a `terragrunt.hcl`, and those with a stack file.
    pub terragrunt: Vec<ProjectPath>,
    pub terragrunt_stacks: Vec<ProjectPath>,
    /// The hidden directories that git does not ignore. They are not walked.
    pub hidden: Vec<ProjectPath>,
    /// Those that it ignores, which are not walked either.
    pub ignored: Vec<ProjectPath>,
    /// The directories that may hold a stack which could not be seen, and why.
    pub unreadable: Vec<(ProjectPath, Diagnostic)>,
    /// The directories whose rules of what git ignores could not be read, and why.
    pub without_rules: Vec<(ProjectPath, Diagnostic)>,
    /// Why a directory without a backend, which nothing seems to call, may be no stack.
    pub doubt_about_uncalled: Option<Diagnostic>,
}

pub fn discover(loader: &Loader, hints: &Hints) -> Found {
    let root = ProjectPath::root();
    let above = Ignores::above(loader.files, &root);
    let mut found = walk(
        loader,
        hints,
        root.clone(),
        &above.clone().unwrap_or_default(),
    );
    found
        .without_rules
        .extend(above.err().map(|error| (root, error)));
    let seen: HashSet<_> = found
        .candidates
        .iter()
        .map(|candidate| candidate.dir.clone())
        .collect();
    found.candidates.extend(
        hints
            .declared
            .difference(&seen)
            .map(|dir| candidate(loader, hints, dir)),
    );
    found.candidates.sort_by(|a, b| a.dir.cmp(&b.dir));
    found.terragrunt.sort();
    found.terragrunt_stacks.sort();
    found.hidden.sort();

    let outlines: Vec<_> = found
        .candidates
        .iter()
        .map(|each| (each.dir.clone(), each.outline.clone()))
        .collect();
    let mut callers = HashMap::new();
    for (dir, outline) in outlines.iter().rev() {
        callers.extend(
            outline
                .value
                .calls
                .iter()
                .filter(|called| *called != dir)
                .map(|called| (called, dir)),
        );
    }
    let computing = outlines
        .iter()
        .filter(|(_, outline)| !outline.value.possible_calls.is_empty());
    let computing =
        Vec::from_iter(computing.filter_map(|(dir, outline)| {
            Some((dir, matcher(&outline.value.possible_calls).ok()?))
        }));
    let possible_caller = |dir: &ProjectPath| {
        let found = computing
            .iter()
            .find(|(caller, globs)| *caller != dir && globs.is_match(dir.as_str()));
        found.map(|(caller, _)| (*caller).clone())
    };
    let linked: HashSet<_> = outlines
        .iter()
        .flat_map(|(_, outline)| &outline.value.links)
        .collect();
    for Candidate {
        dir,
        verdict,
        outline,
    } in &mut found.candidates
    {
        let outline = &outline.value;
        let under = |names: &[&'static str]| {
            names
                .iter()
                .copied()
                .find(|name| dir.as_str().split('/').any(|n| n == *name))
        };
        *verdict = if hints.declared.contains(dir) {
            Verdict::Declared
        } else if hints.excludes(dir) {
            Verdict::Excluded
        } else if let Some(stacks) = &hints.stacks {
            if stacks.is_match(dir.as_str()) {
                Verdict::Listed
            } else {
                Verdict::NotListed
            }
        } else if let Some(name) = under(&["templates"]) {
            Verdict::Under(name)
        } else if outline.links.is_empty() && outline.files.iter().all(|file| linked.contains(file))
        {
            Verdict::LinkTargets
        } else if outline.has_backend {
            Verdict::HasBackend
        } else if let Some(&caller) = callers.get(dir) {
            Verdict::CalledBy(caller.clone())
        } else if let Some(caller) = possible_caller(dir).filter(|_| !outline.has_state) {
            Verdict::CalledBy(caller)
        } else if let Some(name) = under(&[
            "modules",
            "_modules",
            "examples",
            "_examples",
            "test",
            "tests",
            "fixtures",
        ]) {
            Verdict::Under(name)
        } else if found.terragrunt.binary_search(dir).is_ok() {
            Verdict::Terragrunt
        } else if outline.is_fragment {
            Verdict::Fragment
        } else {
            Verdict::Uncalled
        };
        // The backend that would make it a stack may be in that file.
        if let Some(file) = &outline.unreadable
            && matches!(
                verdict,
                Verdict::CalledBy(_) | Verdict::Under(_) | Verdict::LinkTargets
            )
        {
            found.unreadable.push((dir.clone(), unreadable(file)));
        }
    }
    found.unreadable.sort_by(|a, b| a.0.cmp(&b.0));
    found
}

impl Found {
    /// A warning for each thing that could not be read.
    pub fn unreadable_notices(&self) -> impl Iterator<Item = Diagnostic> {
        let unseen = self.unreadable.iter().map(|(_, error)| {
   let notice = Diagnostic::new(format!("a stack may be left out: {}", error.message));
   notice.hint("make it readable, or name it in the project's `exclude`; until then nothing is destroyed")
 });
        unseen.chain(self.without_rules.iter().map(|(_, error)| error.clone()))
    }
}

/// A directory `test` that is taken for tests, although it lies beside other environments.
pub fn test_env_notices(candidates: &[Candidate]) -> Vec<Diagnostic> {
    const ENVS: [&str; 9] = [
        "dev",
        "development",
        "live",
        "prd",
        "prod",
        "production",
        "qa",
        "stage",
        "staging",
    ];
    let is_stack = |dir: &ProjectPath| {
        let found = candidates.binary_search_by(|candidate| candidate.dir.cmp(dir));
        found.is_ok_and(|at| candidates[at].verdict.is_stack())
    };
    let mut notices = Vec::new();
    for Candidate { dir, .. } in candidates
        .iter()
        .filter(|it| it.verdict == Verdict::Under("test"))
    {
        let in_env = |env: &str| {
            let names = dir
                .as_str()
                .split('/')
                .map(|name| if name == "test" { env } else { name });
            ProjectPath::new(&Vec::from_iter(names).join("/"))
        };
        if let Some(sibling) = ENVS.into_iter().map(in_env).find(is_stack) {
            let notice = Diagnostic::new(format!(
                "{dir} is left out as a test, although {sibling} is a stack"
            ));
            notices.push(
                notice
                    .hint("name it in a `stack` block to build it, or in the project's `exclude`"),
            );
        }
    }
    notices
}

fn is_configuration(renderers: &[Renderer], name: &str) -> bool {
    is_config_file(
        rendering(renderers, name).map_or(name, |(target, _)| target),
        Flavor::Tofu,
    )
}

/// No stack is looked for in a directory of this name.
pub(super) fn is_passed_over(name: &str) -> bool {
    is_a_tools(name) || name == "node_modules"
}

fn walk(loader: &Loader, hints: &Hints, dir: ProjectPath, above: &Ignores) -> Found {
    let files = loader.files;
    let mut found = Found::default();
    let entries = match files.list(&dir) {
        Ok(entries) => entries,
        Err(_) if hints.excludes(&dir) => return found,
        Err(error) => {
            found.unreadable.push((dir, error));
            return found;
        }
    };
    let ignores = above.inside(files, &dir).unwrap_or_else(|error| {
        if !hints.excludes(&dir) {
            found.without_rules.push((dir.clone(), error));
        }
        above.clone()
    });
    let (ignored, shown): (Vec<ProjectPath>, Vec<ProjectPath>) = entries
        .iter()
        .filter(|entry| entry.kind == Kind::Dir && !entry.symlink && !is_passed_over(&entry.name))
        .map(|entry| dir.join(&entry.name))
        .partition(|child| ignores.covers(files, child, true));
    let (hidden, below): (Vec<ProjectPath>, Vec<ProjectPath>) = shown
        .into_iter()
        .partition(|child| child.name().starts_with('.'));
    found.ignored = ignored;
    found.hidden = hidden;
    for child in below
        .into_par_iter()
        .map(|child| walk(loader, hints, child, &ignores))
        .collect::<Vec<_>>()
    {
        found.candidates.extend(child.candidates);
        found.hidden.extend(child.hidden);
        found.ignored.extend(child.ignored);
        found.unreadable.extend(child.unreadable);
        found.without_rules.extend(child.without_rules);
        found.terragrunt.extend(child.terragrunt);
        found.terragrunt_stacks.extend(child.terragrunt_stacks);
    }
    let counts = |name: &str| {
        is_configuration(hints.renderers, name) && !ignores.covers(files, &dir.join(name), false)
    };
    if entries
        .iter()
        .any(|entry| entry.kind != Kind::Dir && counts(&entry.name))
    {
        found.candidates.push(candidate(loader, hints, &dir));
    }
    if has(&entries, STACK_FILE) {
        found.terragrunt_stacks.push(dir.clone());
    }
    if UNIT_FILES.iter().any(|name| has(&entries, name)) {
        found.terragrunt.push(dir);
    }
    found
}

fn has(entries: &[Entry], name: &str) -> bool {
    entries.iter().any(|entry| entry.name == name)
}

fn candidate(loader: &Loader, hints: &Hints, dir: &ProjectPath) -> Candidate {
    let key = Digest::of_value(
        &hints
            .renderers
            .iter()
            .map(|renderer| &renderer.suffix)
            .collect::<Vec<_>>(),
    );
    let outline = loader
        .outlines
        .get(dir.as_str(), key, loader.files, loader.hash)
        .unwrap_or_else(|| {
            let tracker = Tracker::new(loader.files, loader.hash);
            let value = outline(loader, hints.renderers, &tracker, dir);
            let traced = Arc::new(Traced {
                value,
                trace: tracker.trace(),
            });
            if !loader.is_past {
                loader.outlines.put(dir.as_str(), key, traced.clone());
            }
            traced
        });
    Candidate {
        dir: dir.clone(),
        verdict: Verdict::Uncalled,
        outline,
    }
}

static BACKEND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^\s*(terraform\s*\{\s*)?(backend\s+"|cloud\s*\{)|["']?backend["']?\s*:\s*\{"#)
        .expect("valid")
});
static SOURCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\bsource["']?\s*[=:]\s*["'](\.\.?/[^"'{]*)["']"#).expect("valid")
});

fn outline(loader: &Loader, renderers: &[Renderer], tree: &dyn Tree, dir: &ProjectPath) -> Outline {
    let module = Module::load(tree, loader.parser, dir, Flavor::Tofu);
    let mut has_backend = module.backend_kind().is_some();
    let mut sources = module.local_sources();
    let (by_default, possible_calls) = computed_sources(tree, loader.parser, &module);
    sources.extend(by_default);
    let (mut files, mut links) = (Vec::new(), Vec::new());
    let mut unreadable = None;
    // The walk reports a directory that cannot be listed, and a unit that is declared there fails.
    let entries = tree.list(dir).unwrap_or_default();
    for entry in entries
        .iter()
        .filter(|entry| is_configuration(renderers, &entry.name))
    {
        let path = dir.join(&entry.name);
        // A file that does not parse must not turn the modules that it calls into stacks.
        if !module.files.iter().any(|file| file.path == path) {
            match tree.read(&path) {
                Ok(bytes) => {
                    let text = String::from_utf8_lossy(&bytes);
                    has_backend |= BACKEND.is_match(&text);
                    sources.extend(SOURCE.captures_iter(&text).map(|found| found[1].to_owned()));
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    unreadable = Some(path.clone())
                }
                Err(_) => {}
            }
        }
        if entry.symlink {
            links.push(tree.resolve(&path))
        } else {
            files.push(path)
        }
    }
    let calls = sources
        .iter()
        .map(|source| tree.resolve(&dir.join(source)))
        .collect();
    let is_parsed = module.files.len() == files.len() + links.len();
    let declares_nothing = module.locals.is_empty()
        && module
            .blocks
            .iter()
            .all(|block| matches!(block.kind.as_str(), "terraform" | "moved"));
    // A stack whose last resource was just removed must still destroy it.
    let has_state = has(&entries, "terraform.tfstate") || has(&entries, "terraform.tfstate.d");
    Outline {
        is_fragment: is_parsed && !module.blocks.is_empty() && declares_nothing && !has_state,
        has_backend,
        calls,
        possible_calls,
        has_state,
        files,
        links,
        unreadable,
        evidence: evidence(tree, dir, module.backend_kind()),
    }
}
