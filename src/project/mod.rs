//! What a project consists of: its units, tasks, templates, hooks and renderers, from the Buildfile,
//! discovery and Terragrunt's files. It does not know what a unit reads or what lies in a state.

mod buildfile;
mod choice;
mod discovery;
mod env_files;
mod landmarks;
mod load;
mod loader;
mod spec;
mod terragrunt;

pub use buildfile::{InputContext, expand};
pub use choice::{Basis, Choice, Chooser};
pub use env_files::EnvFiles;
pub use landmarks::{BUILDFILE, find_root};
pub use loader::Loader;
pub use spec::{
    BackendConfig, Candidate, Env, EnvFilter, GivenFile, Hook, HookDir, HookFact, HookPoint, Host,
    Input, Late, LateContext, Moment, Mount, Move, MoveSource, Outline, OutputRead, OverExisting,
    Project, Question, Renderer, Rule, Selector, Task, Template, UnitSpec, Unseen, Verdict,
};

#[cfg(fuzzing)]
pub use spec::Silent;
