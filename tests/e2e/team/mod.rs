//! No git history of a team makes an object twice, orphans one in silence, or destroys one that
//! nobody deleted. After a green run, the engine by hand finds nothing to do.
//!
//! Each step goes through the shipped pipeline's commands in fresh clones, or through a laptop that
//! keeps its `.tfgraph`. tfgraph may refuse anything but a right change on a healthy main. The team
//! approves what a stage asks, and moves the stage's ref by hand after the laptop has applied all.
//!
//! Fixed openings run on every change, beside two drawn histories. `support/seeded.rs` has the
//! variables for other seeds, longer histories and another binary, and `scripts/team` keeps drawing.

mod code;
mod fairness;
mod files;
mod history;
mod machines;
mod openings;
mod oracle;
mod steps;
mod story;

use fastrand::Rng;

use self::code::Code;
use self::story::Story;
use crate::support::{self, Project};

const DEFAULT_STEPS: usize = 6;

on_both_engines!(a_drawn_history_does_no_harm);

/// OpenTofu has the even seeds, and Terraform the odd ones.
fn a_drawn_history_does_no_harm(p: &mut Project) {
    let parity = u64::from(p.engine != "tofu");
    for seed in support::seeds(p).filter(|seed| seed % 2 == parity) {
        let mut rng = Rng::with_seed(seed);
        let mut code = Code::first();
        code.envs[1] = (rng.u8(..3) == 0).then(|| "prod".to_owned());
        code.sign = (rng.u8(..4) == 0).then_some(0);
        let mut story = Story::new(&format!("seed {seed}"), p.engine, code, rng);
        story.take_drawn_steps(support::steps(DEFAULT_STEPS));
    }
}
