//! The edges between nodes, and the graph that they make.

mod connect;
mod cycles;
mod edges;
mod fault;
mod generators;
mod graph;
mod sensitive;

pub use edges::{Edge, Link, Via};
pub use graph::{Graph, Node};
pub use sensitive::SensitiveOutputs;
