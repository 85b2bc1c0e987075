//! What a project consists of: its units, tasks, templates, hooks and renderers, from the Buildfile,
//! discovery and Terragrunt's files. It does not know what a unit reads or what lies in a state.

mod buildfile;
mod choice;
mod discovery;
mod env_files;
mod landmarks;
mod load;
mod loader;
mod root;
mod spec;
mod terragrunt;
mod tested;

pub use buildfile::{InputContext, expand};
pub use choice::{Basis, Choice, Chooser};
pub use env_files::EnvFiles;
pub use landmarks::BUILDFILE;
pub use loader::Loader;
pub use root::find_root;
pub use spec::{
    BackendConfig, Candidate, CommandFiles, CommandInputs, Declaration, Env, EnvFilter, GivenFile,
    Hook, HookDir, HookFact, HookPoint, Host, Input, Late, LateContext, Moment, Mount, Move,
    MoveSource, Outline, OutputRead, OverExisting, Project, Question, Renderer, Rule, Selector,
    Task, Template, UnitSpec, Unseen, Verdict, address_matcher, files_under, idle_glob_note,
    is_debris, is_engines_own, lies_with_a_tool, may_match_blocks,
};
pub use terragrunt::reads_as_terragrunt;
pub use tested::is_test_file;

#[cfg(fuzzing)]
pub use spec::Silent;
