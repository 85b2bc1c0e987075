//! Why work on a node ends early.

use std::sync::Arc;

use crate::base::{Diagnostic, Result};
use crate::engine::Failure;
use crate::plan::shown::plan::Plan;

pub enum Stop {
    /// It needs what only an apply of another unit gives. A preview defers it for the reason. In an
    /// apply nothing may wait, since all that was going to be applied has been: there it is the error.
    NeedsUpstream {
        reason: String,
        error: Diagnostic,
    },
    Deferred(String),
    Skipped(String),
    Failed(Failure),
    /// It has a plan, or an apply had begun.
    FailedAt(Reached, Failure),
}

/// How far a unit had come when it failed.
#[derive(Clone)]
pub enum Reached {
    NoChange,
    /// Nothing has changed, since a policy has denied this plan.
    Denial(Arc<Plan>),
    /// The engine had begun to apply, so some of the plan may be done.
    PartOfApply,
    /// All of this plan was applied.
    EndOfApply(Arc<Plan>),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Stop {
        Stop::Failed(failure)
    }
}

impl From<Diagnostic> for Stop {
    fn from(error: Diagnostic) -> Stop {
        Stop::Failed(error.into())
    }
}

impl Stop {
    /// `Ok` if there are none.
    pub fn on_errors<'e>(errors: impl IntoIterator<Item = &'e Diagnostic>) -> Result<(), Stop> {
        let errors: Vec<Diagnostic> = errors.into_iter().cloned().collect();
        if errors.is_empty() {
            return Ok(());
        }
        Err(Failure::of(errors).into())
    }

    /// The first error, for a caller that cannot wait.
    pub fn into_error(self) -> Diagnostic {
        match self {
            Stop::NeedsUpstream { error, .. } => error,
            Stop::Deferred(reason) | Stop::Skipped(reason) => Diagnostic::new(reason),
            Stop::Failed(mut failure) | Stop::FailedAt(_, mut failure) => {
                failure.errors.swap_remove(0)
            }
        }
    }

    /// For a unit that needs `values` of other units.
    pub fn waiting(values: &str, why: &str) -> Stop {
        Stop::NeedsUpstream {
            reason: format!("waits for {values}: {why}"),
            error: Diagnostic::new(format!("it needs {values}, which is not applied"))
                .hint("apply that unit first, or select it too: `--no-deps`, `--exclude`, `--env`, `--target`, `manual` or a Terragrunt directory keeps it out"),
        }
    }
}
