//! What a project consists of: its units, tasks, templates, hooks and renderers, from the Buildfile,
//! discovery and Terragrunt's files. It does not know what a unit reads or what lies in a state.

mod buildfile;
mod choice;
mod discovery;
mod env_files;
mod landmarks;
mod load;
mod spec;
mod terragrunt;

pub use buildfile::{InputContext, expand};
pub use choice::{Basis, Choice, Chooser};
pub use discovery::Loader;
pub use env_files::EnvFiles;
pub use landmarks::{BUILDFILE, find_root};
pub use spec::{
    BackendConfig, CacheSettings, Candidate, CommandHook, Env, EnvFilter, FileFilter, GivenFile,
    Hook, HookPoint, HookTiming, Host, Input, Late, LateContext, Layout, Locals, Mount, Move,
    MoveSource, Outline, OutputRead, OverExisting, Project, Question, RemoteSource, Renderer, Rule,
    Selector, Settings, Task, Template, UnitSpec, Unseen, Verdict,
};

#[cfg(fuzzing)]
pub use spec::Silent;
