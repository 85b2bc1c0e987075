//! The front end for the Buildfile: its blocks, the names in its expressions, and the units that it
//! makes of declared and discovered stacks.

mod actions;
mod defaults;
mod envs;
mod expansion;
mod includes;
mod inputs;
mod instances;
mod locals;
mod location;
mod moves;
mod scope;
mod settings;
mod shape;
mod stacks;
mod stages;
mod version;

pub use actions::severities;
pub use defaults::Defaults;
pub use envs::envs;
pub use expansion::expand;
pub use inputs::InputContext;
pub use moves::read_moves;
pub use scope::Names;
pub use shape::{Buildfiles, attribute};
pub use stacks::UnitMaker;
pub use version::check_required_version;
