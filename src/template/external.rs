//! Renders with any program: it gets a context file, prints the result, and may list what it read
//! in a depfile.

use std::collections::BTreeMap;
use std::fs;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{Context, Query, Recorder, Rendered, Root};
use crate::base::{Context as _, Place, ProjectPath, Result};
use crate::files::{HashKey, Kind, Probe, Tracker, Tree, unreadable};
use crate::lang::Value;
use crate::project::{Project, Renderer};

pub struct Program<'a> {
    pub project: &'a Project,
    pub renderer: &'a Renderer,
    pub env: &'a [(String, String)],
    /// A private directory.
    pub scratch: &'a Path,
    /// Gives what the program prints.
    pub run: &'a dyn Fn(&RendererCall) -> Result<Vec<u8>>,
}

/// One run of a renderer, in the project's root.
pub struct RendererCall<'a> {
    pub source: &'a ProjectPath,
    pub argv: &'a [String],
    pub env: &'a [(String, String)],
    /// A private directory.
    pub scratch: &'a Path,
}

/// `is_product` tells the files that tfgraph writes, which never count as lying beside the source.
pub fn render_external(
    program: &Program,
    source: &ProjectPath,
    tree: &Tracker,
    context: &dyn Context,
    hash: &HashKey,
    is_product: &dyn Fn(&ProjectPath) -> bool,
) -> Result<Rendered> {
    let place = Place::line(source.clone(), 1);
    let recorder = Recorder::new(context, hash);
    let mut given = BTreeMap::new();
    for root in Root::ALL {
        let fields = recorder
            .ask(Query::Whole(root), place.clone())
            .ok()
            .and_then(|whole| whole.fields());
        // The program cannot wait, so it only gets what is known before any plan.
        let known = fields
            .unwrap_or_default()
            .into_iter()
            .filter(|(_, value)| value.is_wholly_known());
        given.insert(root.name(), Value::object(known.collect()).to_json());
    }

    fs::create_dir_all(program.scratch)
        .context(|| format!("cannot create {}", program.scratch.display()))?;
    let dir = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(program.scratch)
        .context(|| "cannot create a directory for the renderer")?;
    let (context_file, depfile) = (dir.path().join("context.json"), dir.path().join("depfile"));
    fs::write(&context_file, serde_json::json!(given).to_string())
        .context(|| "cannot write the renderer's context")?;
    let paths = [
        source.as_str(),
        &context_file.to_string_lossy(),
        &depfile.to_string_lossy(),
    ];
    let argv = program.renderer.command(program.project, tree, paths)?;

    // What is known to count is looked at first, so that an edit during the run outdates the
    // result.
    let is_scratch = |path: &ProjectPath| path.absolute(tree.root()).starts_with(dir.path());
    let is_given = |word: &&String| !word.contains(&*dir.path().to_string_lossy());
    let words = Vec::from_iter(argv.iter().filter(is_given).cloned());
    let known = program
        .renderer
        .inputs
        .find(tree, &words, &[], &|_| false)?;
    for path in known.files.iter().chain([source]) {
        if tree.probe(path) == Probe::Unreadable {
            return Err(unreadable(path));
        }
    }
    let printed = (program.run)(&RendererCall {
        source,
        argv: &argv,
        env: program.env,
        scratch: dir.path(),
    })?;
    let read: Vec<ProjectPath> = match fs::read(&depfile) {
        Ok(listed) => {
            let named =
                |name: String| ProjectPath::from_absolute(tree.root(), &tree.root().join(name));
            prerequisites(&String::from_utf8_lossy(&listed))
                .into_iter()
                .map(named)
                .collect()
        }
        Err(_) => {
            let beside = tree.list(&source.parent())?;
            let files = beside.iter().filter(|entry| entry.kind == Kind::File);
            files
                .map(|entry| source.parent().join(&entry.name))
                .filter(|path| !is_product(path))
                .collect()
        }
    };
    for path in read.iter().filter(|path| !is_scratch(path)) {
        tree.probe(path);
    }
    Ok(recorder.finish(printed, false))
}

/// The names after the colon of each rule, as make reads them. A line without a target is a list of
/// names.
fn prerequisites(depfile: &str) -> Vec<String> {
    let joined = depfile
        .replace("\r\n", "\n")
        .replace("\\\n", " ")
        .replace("\\ ", "\0");
    let lists = joined
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| match line.split_once(": ") {
            Some((_, names)) => names,
            None if line.ends_with(':') => "",
            None => line,
        });
    let unescape = |name: &str| {
        name.replace('\0', " ")
            .replace("\\#", "#")
            .replace("\\:", ":")
            .replace("$$", "$")
    };
    lists
        .flat_map(str::split_whitespace)
        .map(unescape)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depfiles_are_read_as_make_reads_them() {
        let depfile = "# note\r\nout: a\\ b.txt \\\r\n  lib/$$x\\#1\r\nlib/phony:\r\nbare/name\r\n";
        assert_eq!(prerequisites(depfile), ["a b.txt", "lib/$x#1", "bare/name"]);
    }
}
