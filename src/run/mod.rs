//! Brings selected nodes up to date: their order, the steps that each takes, and how each has ended.
//! It prints nothing.
//!
//! A command's [`Mode`] is read once, in `aim`. From there on a unit has an `Intent`, which says where
//! it leaves the steps of `plan` and `change`.

mod accounting;
mod advice;
mod aim;
mod builder;
mod clean;
mod control;
mod driver;
mod dry_run;
mod execute;
mod finished;
mod generators;
mod options;
mod order;
mod outcome;
mod queries;
mod removal;
mod rendering;
mod settle;
mod shown_error;
mod start;
mod steps;
mod tested_units;

pub use aim::{Aim, CheckoutLock, Intent};
pub use builder::Builder;
pub use clean::clean;
pub use options::{Mode, Options};
pub use outcome::Verb;
pub use outcome::{Observer, Outcome, Report, Verdict};
pub use queries::ReachedBackend;
pub use removal::Removal;
pub use settle::{behind_notices, with_advice};
pub use shown_error::ShownError;
pub use start::Run;
pub use tested_units::select_tests;
