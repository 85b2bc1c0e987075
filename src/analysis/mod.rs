//! What each unit, task and template reads, and the graph that follows from it. It starts no engine
//! and reads no state.
//!
//! One walk over a unit (`LoadedProject::analyze`) yields its [`Summary`], which is remembered for as
//! long as all that it read stays the same, and its [`Detail`], which holds values and is never
//! stored. The key, `explain`, `--since`, the mirror and `watch` all read the result of that walk,
//! so they cannot disagree.

mod analyzer;
mod arguments;
mod backend;
mod by_hand;
mod configuration;
mod confinement;
mod connect;
mod cycles;
mod data;
mod declarations;
mod declared;
mod edges;
mod encrypted;
mod fetch;
mod generated;
mod graph;
mod health;
mod host;
mod inputs;
mod jobs;
mod late;
mod loaded;
mod mounts;
mod names;
mod observed;
mod options;
mod packages;
mod part;
mod providers;
mod reader;
mod recall;
mod rendering;
mod root;
mod sources;
mod states;
mod storage;
mod summary;
mod targets;
mod unit;
mod upstream;
mod variables;
mod view;
mod walk;

pub use analyzer::Analyzer;
pub use arguments::VarFlag;
pub use edges::{Link, Via};
pub use encrypted::Encrypted;
pub use graph::{Graph, Node};
pub use jobs::{Job, command_files};
pub use loaded::LoadedProject;
pub use options::{Fetch, Options, SourceMap};
pub use part::{Part, Parts};
pub use storage::flatten;
pub use summary::{Content, Detail, Remote, Summary, Use};
pub use unit::Examined;
pub use upstream::{Unknowns, Upstream};
pub use variables::Origin;
