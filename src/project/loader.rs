//! What a project is loaded with.

use super::spec::{Host, Outline};
use crate::files::{Files, HashKey, Memo};
use crate::lang::Parser;

pub struct Loader<'a> {
    pub files: &'a Files,
    pub hash: &'a HashKey,
    pub parser: &'a Parser,
    pub outlines: &'a Memo<Outline>,
    pub host: &'a dyn Host,
    /// A view of another commit must not displace what is known of the work tree, and may be for another
    /// tfgraph.
    pub is_past: bool,
    /// Each module with tests is a unit too.
    pub has_tested_modules: bool,
    /// A project that does not load gives the tasks and templates that do, and no units. One of those
    /// may write the file that it lacks.
    pub falls_back_to_generators: bool,
}
