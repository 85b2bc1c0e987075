//! Takes one unit through the steps of `plan` and `change`, as far as its intent goes.
//!
//! Most units end with a look, of which many run at once. The rest go on to work, `-j` at once.

pub mod apply;
pub mod dispatch;
pub mod keep;
pub mod preview;
pub mod stages;
pub mod testing;
