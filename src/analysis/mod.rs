//! What each unit, task and template reads, and the graph that follows from it. It starts no engine
//! and reads no state.
//!
//! One walk over a unit (`LoadedProject::analyze`) yields its [`Summary`], which is remembered for as
//! long as all that it read stays the same, and its [`Detail`], which holds values and is never
//! stored. The key, `explain`, `--since`, the mirror and `watch` all read the result of that walk,
//! so they cannot disagree.

mod fetch;
mod inputs;
mod links;
mod loaded;
mod nodes;
mod summary;
mod unit;

pub use links::{Graph, Link, Node, Via};
pub use loaded::{Analyzer, Fetch, LoadedProject, Options, SourceMap, VarFlag};
pub use nodes::{Examined, Job, command_files};
pub use summary::{
    Content, Detail, Part, Parts, Remote, Summary, Unknowns, Upstream, Use, flatten,
};
pub use unit::{Encrypted, Origin};
