//! What an analysis gives: plain values, most of which are remembered.

mod observed;
mod part;
mod storage;
mod unit;
mod upstream;

pub use observed::Observed;
pub use part::{Part, Parts};
pub use storage::{Storage, flatten};
pub use unit::{
    Content, Declared, Detail, Health, Inputs, Install, OwnState, Remote, Summary, UpstreamReads,
    Use, origin,
};
pub use upstream::{Unknowns, Upstream};
