//! `tfgraph fmt`: which files are HCL that people write, and how the engine would lay each out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::analysis::{Analyzer, Encrypted, LoadedProject};
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::engine::{Engine, EngineDir, Formatted};
use crate::files::{Digest, Files, Tree, is_a_tools, load_value, make_dir, save_value};
use crate::lang::File;
use crate::project::{BUILDFILE, reads_as_terragrunt};

const VERSION: u32 = 1;
const ENDS: [&str; 11] = [
    ".tf",
    ".tofu",
    ".tfvars",
    ".tfbackend",
    ".tftest.hcl",
    ".tofutest.hcl",
    ".tfmock.hcl",
    ".tfquery.hcl",
    "Buildfile.hcl",
    "terragrunt.hcl",
    "terragrunt.stack.hcl",
];

/// Fewer files are not worth another engine.
const SMALLEST_SHARE: usize = 200;

pub struct Misfit {
    pub path: ProjectPath,
    pub written: Vec<u8>,
    pub formatted: Formatted,
}

/// Those in or under `paths` that git does not ignore, and that nothing generates. `loaded` is `None` where
/// the project does not load.
pub fn files_to_format(
    root: &Path,
    paths: &[PathBuf],
    loaded: Option<&LoadedProject>,
) -> Result<BTreeSet<ProjectPath>> {
    let mut found = BTreeSet::new();
    for start in paths {
        let mut walk = ignore::WalkBuilder::new(start);
        walk.require_git(false).filter_entry(|entry| {
            let name = entry.file_name().to_string_lossy();
            !is_a_tools(&name) && name != "node_modules"
        });
        for entry in walk.build() {
            let entry = entry.context(|| format!("cannot read {}", start.display()))?;
            let path = ProjectPath::from_absolute(root, entry.path());
            let is_included = loaded.is_some_and(|it| it.project.buildfiles.contains(&path));
            let has_hcl_name =
                path.name() == BUILDFILE || ENDS.iter().any(|end| path.name().ends_with(end));
            let is_left_out = loaded.is_some_and(|it| {
                let mut above = Path::new(path.as_str()).ancestors();
                it.generated.maker(&path).is_some()
                    || entry.depth() > 0 && above.any(|dir| it.project.exclude.is_match(dir))
            });
            let is_code = || is_included || has_hcl_name || is_terragrunts(&path, entry.path());
            if !is_left_out && entry.path().is_file() && is_code() {
                found.insert(path);
            }
        }
    }
    Ok(found)
}

/// Any other `.hcl` file may be a policy or a job that a resource reads, and a new layout would change that resource.
fn is_terragrunts(path: &ProjectPath, file: &Path) -> bool {
    let parse = || File::parse(path, &std::fs::read(file).ok()?).ok();
    path.name().ends_with(".hcl") && parse().is_some_and(|it| reads_as_terragrunt(&it.body))
}

/// The files that the engine would change, or cannot parse. It sees each text once, and none that it has
/// left as it was before.
pub fn misfits(
    analyzer: &Analyzer,
    files: &Files,
    engine: &Engine,
    paths: BTreeSet<ProjectPath>,
) -> Result<Vec<Misfit>> {
    let memory = analyzer.workdir.path().join("memo").join(format!(
        "formatted-{}-{}",
        engine.flavor.program(),
        engine.version
    ));
    let mut fitting: HashSet<Digest> = load_value(&memory, VERSION).unwrap_or_default();
    let read = |path: ProjectPath| {
        let text = files
            .read(&path)
            .context(|| format!("cannot read {path}"))?;
        Ok((path, analyzer.hash.digest(&text[..]), text))
    };
    let mut open = paths
        .into_par_iter()
        .map(read)
        .collect::<Result<Vec<_>>>()?;
    open.retain(|(path, digest, text)| {
        !fitting.contains(digest) && Encrypted::of(path, text).is_none()
    });

    let distinct = Vec::from_iter(HashMap::<_, _>::from_iter(
        open.iter().map(|(_, digest, text)| (*digest, &text[..])),
    ));
    let share = distinct
        .len()
        .div_ceil(rayon::current_num_threads())
        .max(SMALLEST_SHARE);
    let format_share = |share: &[(Digest, &[u8])]| {
        format(
            analyzer,
            engine,
            &Vec::from_iter(share.iter().map(|(_, text)| *text)),
        )
    };
    let results = distinct
        .par_chunks(share)
        .map(format_share)
        .collect::<Result<Vec<_>>>()?;
    let results: HashMap<Digest, Formatted> = distinct
        .iter()
        .map(|(digest, _)| *digest)
        .zip(results.into_iter().flatten())
        .collect();

    let mut misfits = Vec::new();
    for (path, digest, text) in &open {
        let mut formatted = results[digest].clone();
        if formatted.as_deref() == Ok(text) {
            fitting.insert(*digest);
            continue;
        }
        for place in formatted
            .as_mut()
            .err()
            .into_iter()
            .flatten()
            .filter_map(|error| error.place.as_mut())
        {
            place.file = path.clone();
        }
        misfits.push(Misfit {
            path: path.clone(),
            written: text.to_vec(),
            formatted,
        });
    }
    if !open.is_empty() {
        let _ = save_value(&memory, VERSION, &fitting);
    }
    Ok(misfits)
}

fn format(analyzer: &Analyzer, engine: &Engine, texts: &[&[u8]]) -> Result<Vec<Formatted>> {
    let scratch = analyzer.workdir.scratch();
    let dir = make_dir(&scratch)
        .and_then(|()| tempfile::tempdir_in(&scratch))
        .context(|| format!("cannot write in {}", scratch.display()))?;
    let engine_dir = EngineDir::bare(
        engine,
        dir.path().to_owned(),
        dir.path().join("logs"),
        &analyzer.cancel,
    );
    engine_dir.format(texts).map_err(|failure| {
        failure
            .errors
            .into_iter()
            .next()
            .unwrap_or_else(|| Diagnostic::new("`fmt` failed"))
    })
}
