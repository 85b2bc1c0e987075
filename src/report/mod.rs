//! Turns what a build or a graph says into text, for people and for programs. It decides nothing.

mod diagram;
mod document;
mod explanation;
mod format;
mod problem;
mod progress;
mod stream;
mod summary;

pub use diagram::{Diagram, DiagramFormat};
pub use document::Document;
pub use explanation::explanation;
pub use format::Destination;
pub use problem::{Level, draw};
pub use progress::{Progress, confirm};
pub use stream::{err, out, print_json, try_out};
pub use summary::{age, colored_plan, headline, print_outcomes, print_summary, totals};
