//! What can happen in one step of a history, and how often each is drawn.

use fastrand::Rng;

use crate::support::pick;

/// The `moved` block that comes with a change.
#[derive(Clone, Copy, PartialEq)]
pub enum Block {
    Right,
    Mistyped,
    Missing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Edit,
    /// Changes what the reader's data source will find, and no output.
    Publish,
    AddResource,
    DeleteResource,
    MoveResource(Block),
    Rename(Block),
    RenameKeepingKey,
    NewKey(Block),
    RenameEnv,
    DeleteEnv,
    Exclude,
    Ignore,
    DeleteStack,
    /// Of any earlier step.
    Revert,
    /// Back to the last commit that was applied whole.
    RevertUnapplied,
    Retry,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Pipeline,
    Laptop,
}

/// What goes wrong between the merge and the end of the apply.
#[derive(Clone, Copy, PartialEq)]
pub enum Mishap {
    DroppedRun,
    FailingProvisioner,
    RefusedWrite,
    Drift,
    /// Only in the pipeline.
    UnreadableStack,
    /// Only in the pipeline.
    LateVariable,
}

/// What the author does about tfgraph's answer to a change.
#[derive(Clone, Copy, PartialEq)]
pub enum Reaction {
    GiveUp,
    PasteBlock,
    WriteRightBlock,
    MergeAnyway,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub change: Change,
    /// Where the change is made, and which stack a mishap hits.
    pub stack: usize,
    pub route: Route,
    pub mishap: Option<Mishap>,
    pub reaction: Reaction,
}

impl Step {
    /// A pull request that is merged whatever its build says.
    pub fn merged(change: Change, stack: usize) -> Step {
        Step {
            change,
            stack,
            route: Route::Pipeline,
            mishap: None,
            reaction: Reaction::MergeAnyway,
        }
    }

    /// A team mostly sees to a main that is not applied whole before it goes on.
    pub fn draw(rng: &mut Rng, is_whole: bool) -> Step {
        let change = if is_whole || rng.u8(..4) == 0 {
            draw_change(rng)
        } else {
            pick(rng, &[Change::Retry, Change::RevertUnapplied])
        };
        let mishaps = [
            Mishap::DroppedRun,
            Mishap::FailingProvisioner,
            Mishap::RefusedWrite,
            Mishap::Drift,
            Mishap::UnreadableStack,
            Mishap::LateVariable,
        ];
        let reactions = [
            Reaction::GiveUp,
            Reaction::PasteBlock,
            Reaction::WriteRightBlock,
            Reaction::MergeAnyway,
        ];
        Step {
            change,
            stack: rng.usize(..2),
            route: pick(rng, &[Route::Pipeline, Route::Pipeline, Route::Laptop]),
            mishap: (rng.u8(..3) == 0).then(|| pick(rng, &mishaps)),
            reaction: pick(rng, &reactions),
        }
    }
}

fn draw_change(rng: &mut Rng) -> Change {
    let block = pick(rng, &[Block::Right, Block::Mistyped, Block::Missing]);
    match rng.u8(..28) {
        0..=1 => Change::Edit,
        2..=3 => Change::Publish,
        4..=6 => Change::AddResource,
        7 => Change::DeleteResource,
        8..=11 => Change::MoveResource(block),
        12..=14 => Change::Rename(block),
        15 => Change::RenameKeepingKey,
        16..=18 => Change::NewKey(block),
        19 => Change::RenameEnv,
        20 => Change::DeleteEnv,
        21 => Change::Exclude,
        22 => Change::Ignore,
        23 => Change::DeleteStack,
        _ => Change::Revert,
    }
}
