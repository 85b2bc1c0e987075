//! What each unit, task and template reads, and the graph that follows from it. It starts no program
//! and reads no state: what it needs from outside, it asks of a [`Host`].
//!
//! One walk over a unit (`LoadedProject::analyze`) yields its [`Summary`], which is remembered for as
//! long as all that it read stays the same, and its [`Detail`], which holds values and is never
//! stored. The key, `explain`, `--since`, the mirror and `watch` all read the result of that walk,
//! so they cannot disagree.

mod inputs;
mod links;
mod loaded;
mod nodes;
mod summary;
mod unit;

pub use inputs::{CommandParts, key_account};
pub use links::{Edge, Graph, Link, Node, SensitiveOutputs, Via};
pub use loaded::{
    Analyzer, Extent, Failures, Fetch, Host, LoadedProject, Options, Printed, SourceMap, VarFlag,
    in_place, is_selector,
};
pub use nodes::{Examined, Job};
pub use summary::{
    Content, Detail, Part, Parts, Remote, Summary, Unknowns, Upstream, Use, flatten,
};
pub use unit::{Copies, Encrypted, Origin, is_engine_file};
