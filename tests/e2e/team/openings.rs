//! Short fixed histories, one for each way in which an apply is known to do harm without a guard.

use fastrand::Rng;

use super::code::{Code, UPSTREAM};
use super::steps::{Block, Change, Mishap, Reaction, Route, Step};
use super::story::Story;

/// The stack whose key is written out, and which nobody reads.
const APP: usize = 1;

/// The first step must be possible. A later one is left out if the run before it has settled it.
fn play(engine: &'static str, code: Code, steps: &[Step]) {
    let mut story = Story::new("an opening with seed 0", engine, code, Rng::with_seed(0));
    for (index, step) in steps.iter().enumerate() {
        let was_taken = story.take(*step);
        assert!(was_taken || index > 0, "the opening cannot start");
    }
}

#[test]
fn a_changed_key() {
    let steps = [
        Step::merged(Change::NewKey(Block::Missing), APP),
        Step::merged(Change::RevertUnapplied, APP),
        Step::merged(Change::NewKey(Block::Right), APP),
    ];
    play("tofu", Code::first(), &steps);
}

#[test]
fn a_renamed_env() {
    let step = Step::merged(Change::RenameEnv, APP);
    play("terraform", Code::first(), &[step]);
}

#[test]
fn a_pasted_block() {
    let step = Step {
        reaction: Reaction::PasteBlock,
        ..Step::merged(Change::Rename(Block::Missing), APP)
    };
    play("tofu", Code::first(), &[step]);
}

#[test]
fn an_excluded_stack() {
    let step = Step::merged(Change::Exclude, APP);
    play("terraform", Code::first(), &[step]);
}

#[test]
fn an_ignored_stack() {
    let step = Step::merged(Change::Ignore, APP);
    play("tofu", Code::first(), &[step]);
}

/// The new resource makes the reader's value unknown in the review.
#[test]
fn a_variable_changed_after_the_review() {
    let step = Step {
        mishap: Some(Mishap::LateVariable),
        ..Step::merged(Change::AddResource, UPSTREAM)
    };
    play("terraform", Code::first(), &[step]);
}

#[test]
fn a_refused_write() {
    let step = Step {
        mishap: Some(Mishap::RefusedWrite),
        ..Step::merged(Change::AddResource, APP)
    };
    let retry = Step::merged(Change::Retry, APP);
    play("tofu", Code::first(), &[step, retry]);
}

/// The pull request's build caches "no changes" for the reader.
#[test]
fn a_stale_plan_without_changes() {
    let code = Code {
        sign: Some(0),
        ..Code::first()
    };
    let steps = [Change::Publish, Change::Retry].map(|change| Step::merged(change, UPSTREAM));
    play("tofu", code, &steps);
}

/// A tfgraph that refuses everything fails here.
#[test]
fn right_changes_pass() {
    let steps = [
        Step {
            route: Route::Laptop,
            ..Step::merged(Change::Rename(Block::Right), UPSTREAM)
        },
        Step::merged(Change::MoveResource(Block::Right), UPSTREAM),
        Step::merged(Change::DeleteStack, APP),
    ];
    play("terraform", Code::first(), &steps);
}
