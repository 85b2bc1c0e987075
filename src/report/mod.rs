//! Turns what a build or a graph says into text, for people and for programs. It decides nothing.

mod actions;
mod aftermath;
mod defuse;
mod diagram;
mod document;
mod explanation;
mod format;
mod html;
mod junit;
mod markdown;
mod markup;
mod preview;
mod problem;
mod progress;
mod provenance;
mod question;
mod stream;
mod summary;
mod timings;
mod wording;

pub use actions::print_for_actions;
pub use defuse::in_actions;
pub use diagram::{Diagram, DiagramFormat};
pub use document::{Document, Entry};
pub use explanation::{explanation, generator_explanation};
pub use format::Destination;
pub use preview::agrees_to_preview;
pub use problem::{Level, draw};
pub use progress::Progress;
pub use provenance::{origins, provenance};
pub use question::confirm;
pub use stream::{err, out, print_json, try_out};
pub use summary::{
    age, colored_diff, colored_plan, headline, print_outcomes, print_summary, totals,
};
pub use timings::Timeline;
