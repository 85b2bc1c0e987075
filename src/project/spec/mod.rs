//! What a project consists of, as plain values. Nothing here tells which front end made them.

mod actions;
mod candidate;
mod command;
mod declaration;
mod deletion;
mod env;
mod env_filter;
mod file_names;
mod given;
mod hook;
mod host;
mod late;
mod layout;
mod locals;
mod moves;
mod project;
mod protection;
mod selector;
mod settings;
mod source;
mod stage;
mod unit;

pub use actions::{CacheSettings, HookBlock, Renderer, Rule, Task, Template, rendering};
pub use candidate::{Candidate, Evidence, Outline, Verdict};
pub use command::{CommandFiles, CommandInputs, files_under, idle_glob_note};
pub use declaration::Declaration;
pub use env::Env;
pub use env_filter::EnvFilter;
pub use file_names::{is_debris, is_engines_own, lies_with_a_tool};
pub use given::{Given, JOINED};
pub use hook::{Hook, HookDir, HookFact, HookPoint, Moment};
pub use host::{Host, Question, Silent};
pub use late::{
    Decrypter, GivenFile, Input, Late, LateContext, LatePart, OutputRead, OverExisting,
};
pub use layout::{FileFilter, Layout};
pub use locals::Locals;
pub use moves::{Move, MoveSource};
pub use project::Project;
pub use protection::{address_matcher, may_match_blocks};
pub use selector::Selector;
pub use settings::{BackendConfig, Retry, Settings};
pub use source::{Mount, RemoteSource};
pub use stage::StageBlock;
pub use unit::{UnitSpec, Unseen};
