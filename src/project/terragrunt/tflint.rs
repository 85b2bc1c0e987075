//! Terragrunt treats a hook that runs `tflint` as its own: it finds the configuration, and installs the plugins.

use super::evaluation::Shared;
use super::source::Source;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::Kind;

const CONFIG: &str = ".tflint.hcl";

/// The commands that stand for a hook's. TFLint reads the inputs from the environment.
pub fn commands(
    shared: &Shared,
    source: &Source,
    mut argv: Vec<String>,
) -> Result<Vec<Vec<String>>> {
    if argv[0] != "tflint" {
        return Ok(vec![argv]);
    }
    argv.retain(|word| word != "--terragrunt-external-tflint");
    let config = match given_config(&argv) {
        Some(given) => given,
        None => {
            let found = find_config(shared, source)?;
            argv.splice(1..1, ["--config".to_owned(), found.clone()]);
            found
        }
    };
    Ok(vec![
        ["tflint", "--init", "--config", &config]
            .map(str::to_owned)
            .into(),
        argv,
    ])
}

fn given_config(argv: &[String]) -> Option<String> {
    let is_flag = |word: &String| word == "--config" || word == "-c";
    let apart = argv
        .array_windows()
        .find(|[flag, _]| is_flag(flag))
        .map(|[_, path]| path.as_str());
    apart
        .or_else(|| argv.iter().find_map(|word| word.strip_prefix("--config=")))
        .map(str::to_owned)
}

fn find_config(shared: &Shared, source: &Source) -> Result<String> {
    let root = shared.context.tree.root();
    let unit = shared.origin.dir.absolute(root);
    let mut dirs = unit
        .ancestors()
        .map(|dir| ProjectPath::from_absolute(root, dir));
    let nearest = dirs.next().into_iter().chain(source.local_dir());
    let mut files = nearest
        .chain(dirs)
        .map(|dir| shared.origin.real(&dir.join(CONFIG)));
    let found = files.find(|file| shared.context.tree.kind(file) == Kind::File);
    let found = found.ok_or_else(|| {
        Diagnostic::new(format!(
            "a hook runs `tflint`, and no `{CONFIG}` is in or above the unit"
        ))
        .hint("add one, or name one with `--config`")
    })?;
    shared.marked.borrow_mut().insert(found.clone());
    Ok(shared.absolute(&found))
}
