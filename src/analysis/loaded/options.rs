//! What the command line adds to a project.

use super::arguments::VarFlag;
use crate::base::ProjectPath;
use crate::cache::CacheMode;
use crate::files::Tree;
use crate::sources::ModuleSource;

#[derive(Clone)]
pub struct Options {
    pub engine: Option<String>,
    pub variables: Vec<VarFlag>,
    pub cache_mode: CacheMode,
    pub fetch: Fetch,
    /// Nothing is downloaded, whatever `fetch` says.
    pub offline: bool,
    /// The programs and logins that a front end's files call for are used, and not left unknown.
    pub asks_host: bool,
    /// The engine's command that the run stands for.
    pub command: String,
    /// No earlier result of an external renderer serves.
    pub renders_again: bool,
    pub source_map: Vec<SourceMap>,
    /// The files that this command writes its reports to. They are no inputs.
    pub reports: Vec<ProjectPath>,
    /// Each module with tests is a unit too.
    pub has_tested_modules: bool,
}

impl Options {
    /// For a look at the project as it is, which reaches no server.
    pub fn plain(engine: Option<String>) -> Options {
        Options {
            engine,
            variables: Vec::new(),
            cache_mode: CacheMode::Off,
            fetch: Fetch::Never,
            offline: false,
            asks_host: false,
            command: "plan".into(),
            renders_again: false,
            source_map: Vec::new(),
            reports: Vec::new(),
            has_tested_modules: false,
        }
    }

    /// Whether a copy of this module or source that is at hand does not serve.
    pub fn renews(&self, source: &ModuleSource, tree: &dyn Tree) -> bool {
        self.fetch == Fetch::Upgrade
            || self.fetch == Fetch::Branches && !self.offline && source.is_on_a_branch(tree)
    }

    /// Whether the command needs the modules that units call.
    pub fn wants_modules(&self) -> bool {
        matches!(
            self.fetch,
            Fetch::Missing | Fetch::Branches | Fetch::Upgrade
        )
    }
}

/// A directory that stands for a remote source.
#[derive(Clone)]
pub struct SourceMap {
    pub address: String,
    pub dir: ProjectPath,
}

/// Which remote sources and downloaded modules are fetched when a graph is loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fetch {
    Never,
    /// Only the stacks' own sources.
    Sources,
    Missing,
    /// Also what lies on a branch anew: an old copy would undo what a newer one has applied.
    Branches,
    /// Also all sources anew, and the modules that float.
    Upgrade,
}
