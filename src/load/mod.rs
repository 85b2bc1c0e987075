//! Loads a project and its graph. It is the host of their evaluation: it runs the programs, asks the
//! servers and fetches the sources that analysis may only ask for.

mod console;
mod graph;
mod host;
mod sops;

pub use graph::{
    load_generators, load_graph, load_graph_once, load_past_graph, load_past_graph_offline,
    load_project, load_settings, with_present_answers,
};
