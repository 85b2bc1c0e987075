//! What says that a unit exists.

use crate::base::ProjectPath;

#[derive(Clone, PartialEq, Eq)]
pub enum Declaration {
    /// The configuration in its home.
    Code,
    /// A Buildfile's block, which may declare several stacks.
    Block { file: ProjectPath, label: String },
    /// Any of these files, each of which declares only this unit.
    Files(Vec<ProjectPath>),
    /// A file that lists several units.
    List(ProjectPath),
}
