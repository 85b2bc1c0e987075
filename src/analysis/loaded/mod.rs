//! What every analysis starts from: the checkout, the command line and the loaded project.

mod analyzer;
mod arguments;
mod generated;
mod host;
mod options;
mod project;
mod providers;
mod sources;

pub use analyzer::Analyzer;
pub use arguments::{Arguments, CLI_ARGS, VarFlag};
pub use generated::Generated;
pub use host::{Host, Printed};
pub use options::{Fetch, Options, SourceMap};
pub use project::{Extent, LoadedProject};
pub use providers::{ConfigFile, PROVIDERS, Provider, USUAL_ENDINGS, is_selector};
pub use sources::{Failures, in_place};
