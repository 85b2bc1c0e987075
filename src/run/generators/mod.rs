//! Tasks and declared templates: the nodes that write files into the project.

pub mod aside;
mod habits;
pub mod jobs;
pub mod memory;
pub mod outputs;
pub mod task;
pub mod template;
mod unfinished;
