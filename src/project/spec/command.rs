//! The one rule for what a task, a hook, a renderer or a credentials command reads: its `files`, its
//! `env_inputs`, and each file or directory that a whole argument, or its part after `=`, names.

use std::collections::BTreeSet;

use super::file_names::{is_an_editors, is_engines_own};
use crate::base::{LONGEST_PATH, ProjectPath, Result};
use crate::files::{Kind, Tree, glob_without, in_repository, is_dispensable, is_too_wide, matcher};

/// What a block says that its command reads.
#[derive(Clone, Default, serde::Serialize)]
pub struct CommandInputs {
    /// Globs.
    pub files: Vec<ProjectPath>,
    /// Globs of what does not count.
    pub excluded: Vec<ProjectPath>,
    pub env_inputs: Vec<String>,
}

#[derive(Default)]
pub struct CommandFiles {
    pub files: BTreeSet<ProjectPath>,
    /// The paths that its words name, whether or not they exist.
    pub named: Vec<ProjectPath>,
    /// The globs that match nothing.
    pub idle: Vec<ProjectPath>,
}

impl CommandInputs {
    /// `outputs` are the directories and files that the command writes; `is_output` tells the files
    /// among them.
    pub fn find(
        &self,
        tree: &dyn Tree,
        argv: &[String],
        outputs: &[ProjectPath],
        is_output: &dyn Fn(&ProjectPath) -> bool,
    ) -> Result<CommandFiles> {
        let root = ProjectPath::root();
        let mut found = CommandFiles {
            named: named_paths(tree, argv),
            ..CommandFiles::default()
        };
        for path in &found.named {
            // `npm run build` does not read `build/`.
            let is_scratch = || {
                outputs.iter().any(|it| it.under(path).is_some())
                    && is_dispensable(tree, &root, path)
            };
            match tree.kind(path) {
                Kind::File => _ = found.files.insert(path.clone()),
                Kind::Dir if !is_too_wide(tree, path) && !is_scratch() => {
                    found.files.extend(files_under(tree, path)?)
                }
                _ => {}
            }
        }
        for pattern in &self.files {
            let matched = match tree.kind(pattern) {
                Kind::Dir => files_under(tree, pattern)?,
                _ => matching(tree, &root, pattern.as_str())?,
            };
            if matched.is_empty() {
                found.idle.push(pattern.clone());
            }
            found.files.extend(matched);
        }
        let is_excluded = self.exclusion()?;
        found
            .files
            .retain(|path| !is_output(path) && !is_excluded(path));
        Ok(found)
    }

    /// Tells the files that a `!GLOB` matches, or that lie under what it matches.
    pub fn exclusion(&self) -> Result<impl Fn(&ProjectPath) -> bool + use<>> {
        let below = Vec::from_iter(self.excluded.iter().map(|glob| glob.join("**")));
        let globs = matcher(self.excluded.iter().chain(&below))?;
        Ok(move |path: &ProjectPath| globs.is_match(path.as_str()))
    }
}

/// The warning for a glob that would keep a result cached for ever.
pub fn idle_glob_note(glob: &ProjectPath) -> String {
    format!("`{glob}` in its `files` matches no file")
}

/// All but what editors and engines keep there.
pub fn files_under(tree: &dyn Tree, dir: &ProjectPath) -> Result<Vec<ProjectPath>> {
    matching(tree, dir, "**")
}

fn matching(tree: &dyn Tree, dir: &ProjectPath, pattern: &str) -> Result<Vec<ProjectPath>> {
    let takes_any_name = pattern.ends_with('*');
    let skips = |name: &str| is_engines_own(name) || takes_any_name && is_an_editors(name);
    let paths = glob_without(tree, dir, pattern, &skips)?;
    Ok(paths.iter().map(|path| in_repository(tree, path)).collect())
}

fn named_paths(tree: &dyn Tree, argv: &[String]) -> Vec<ProjectPath> {
    let mut paths = Vec::new();
    for (position, word) in argv.iter().enumerate() {
        let value = word.split_once('=').map(|(_, value)| value);
        for text in value.into_iter().chain([word.as_str()]) {
            if text.is_empty() || text.len() > LONGEST_PATH || text.contains(['\0', '\n']) {
                continue;
            }
            let path = in_repository(tree, &ProjectPath::new(text));
            let is_program_on_path = position == 0 && !text.contains('/');
            let is_tools = path.as_str().split('/').any(is_engines_own);
            let is_kernels = ["/proc/", "/sys/", "/dev/"]
                .iter()
                .any(|it| text.starts_with(it));
            if !is_program_on_path && !is_tools && !is_kernels {
                paths.push(path);
            }
        }
    }
    paths
}
