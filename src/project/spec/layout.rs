//! How a unit's directory is put together, and where its lock file and local state belong.

use globset::GlobSet;

use super::source::Mount;
use crate::base::{ProjectPath, Result};
use crate::files::matcher;
use crate::lang::LOCK_FILE;

/// Hidden files that show all the same.
const ALWAYS_SHOWN: [&str; 2] = [LOCK_FILE, ".tflint.hcl"];

/// The default is that of an engine which is run by hand in the unit's home.
#[derive(Clone)]
pub struct Layout {
    /// Where the top of its source shows. Without it a local source shows at its own path, and a
    /// remote one under [`Mount::PARENT`].
    pub source_at: Option<ProjectPath>,
    /// A package in the project that is mounted there.
    pub local_mount: Option<Mount>,
    /// No path may lead out of a mounted source.
    pub is_confined: bool,
    /// The directory of the files that are laid over its source, if that is not its home.
    pub own_files: Option<ProjectPath>,
    /// Which of its own files, and of a local mount's, show. Without it all do.
    pub filter: Option<FileFilter>,
    /// The files beside its code count even if git ignores them.
    pub counts_ignored_files: bool,
    /// What its code reads by a path that is not known is taken to lie beside that code.
    pub reads_beside_code: bool,
    /// A file whose name starts like this marks the directory of another unit.
    pub unit_marker: Option<&'static str>,
    /// Without a lock file of its own, it has that of its source.
    pub inherits_lock_file: bool,
    /// A new lock file goes into the home.
    pub returns_lock_file: bool,
    /// Where a relative state path starts, if not in its home.
    pub state_dir: Option<ProjectPath>,
    /// A directory, and a glob for those in it under which earlier states may lie.
    pub earlier_states: Option<(ProjectPath, String)>,
}

impl Default for Layout {
    fn default() -> Layout {
        Layout {
            source_at: None,
            local_mount: None,
            is_confined: true,
            own_files: None,
            filter: None,
            counts_ignored_files: false,
            reads_beside_code: false,
            unit_marker: None,
            inherits_lock_file: false,
            returns_lock_file: true,
            state_dir: None,
            earlier_states: None,
        }
    }
}

/// Leaves out what is excluded, and what is hidden and not included.
#[derive(Clone, Default)]
pub struct FileFilter {
    patterns: [Vec<String>; 2],
    included: GlobSet,
    excluded: GlobSet,
}

impl FileFilter {
    pub fn new(included: Vec<String>, excluded: Vec<String>) -> Result<FileFilter> {
        let globs = |patterns: &[String]| {
            matcher(&Vec::from_iter(
                patterns.iter().map(|it| ProjectPath::new(it)),
            ))
        };
        Ok(FileFilter {
            included: globs(&included)?,
            excluded: globs(&excluded)?,
            patterns: [included, excluded],
        })
    }

    /// `path` starts at the directory that is filtered. A pattern covers all that lies under a match.
    pub fn omits(&self, path: &str, is_dir: impl FnOnce() -> bool) -> bool {
        let matches = |globs: &GlobSet| {
            std::path::Path::new(path)
                .ancestors()
                .any(|it| globs.is_match(it))
        };
        if path.is_empty() {
            return false;
        }
        if !self.excluded.is_empty() && matches(&self.excluded) {
            return true;
        }
        let is_hidden = |name: &str| name.starts_with('.') && !ALWAYS_SHOWN.contains(&name);
        if !path.split('/').any(is_hidden) {
            return false;
        }
        self.included.is_empty() || !(matches(&self.included) || is_dir())
    }
}

impl Layout {
    /// All that an analysis can use of it.
    pub(super) fn analysed(&self) -> impl serde::Serialize {
        let Layout {
            source_at,
            local_mount,
            is_confined,
            own_files,
            filter,
            counts_ignored_files,
            reads_beside_code,
            unit_marker,
            inherits_lock_file,
            state_dir,
            // Only a run reads these.
            returns_lock_file: _,
            earlier_states: _,
        } = self;
        (
            (source_at, local_mount, is_confined),
            (own_files, filter.as_ref().map(|filter| &filter.patterns)),
            (counts_ignored_files, reads_beside_code, unit_marker),
            (inherits_lock_file, state_dir),
        )
    }
}
