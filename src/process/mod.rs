//! The only code that starts, signals and ends programs. It does not decide what to run, or when.

mod brood;
mod cancel;
mod child;
mod command;
mod git;
mod nesting;
mod output;
mod piped;
mod start;
mod waiting;

pub use brood::Brood;
pub use cancel::Cancel;
pub use child::{Ended, Rules, run, run_attached};
pub use command::{is_installed, run_command, run_command_holding, run_to_end};
pub use git::Git;
pub use nesting::{check_nesting, environment_of};
pub use output::{Capture, Lines, tail};
pub use piped::run_piped;
pub use waiting::wait_for_lock;
