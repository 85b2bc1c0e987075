//! No sequence of commands and accidents loses a state, makes a resource twice or destroys one
//! unseen. Real engines run each step, and the resources themselves record what happens to them.
//!
//! A run is a series of episodes. Each has an accident, some random commands while it lasts, the
//! repair that a person would make, and an apply that must succeed. The invariants in `marks` are
//! checked after every command. `support/seeded.rs` has the variables for other seeds and longer
//! runs, and `scripts/weaken-guards` shows that the test fails without each guard.

mod accidents;
mod commands;
mod marks;
mod reshaping;
mod world;

use std::collections::BTreeSet;

use fastrand::Rng;

use self::accidents::Accident;
use self::marks::Marks;
use self::world::{Unit, World};
use crate::support::*;

/// Enough for one episode of each kind.
const DEFAULT_STEPS: usize = 100;

on_both_engines!(commands_and_accidents_do_no_harm);

fn commands_and_accidents_do_no_harm(p: &mut Project) {
    for seed in seeds(p) {
        let mut model = Model::new(Project::new(p.engine), seed);
        let mut deck = Vec::new();
        model.settle();
        while model.steps < steps(DEFAULT_STEPS) {
            if deck.is_empty() {
                deck = Accident::chosen();
                model.rng.shuffle(&mut deck);
            }
            model.episode(deck.pop().unwrap());
        }
        println!(
            "seed {seed}: {} steps, {} refused",
            model.steps, model.refusals
        );
    }
}

struct Model {
    p: Project,
    server: HttpServer,
    rng: Rng,
    world: World,
    marks: Marks,
    /// All that was done so far, for a failure's message.
    story: String,
    steps: usize,
    refusals: usize,
}

impl Model {
    fn new(mut p: Project, seed: u64) -> Model {
        let mut rng = Rng::with_seed(seed);
        let server = HttpServer::start();
        server.authorize(&mut p);
        let world = World::random(&mut rng);
        let model = Model {
            story: format!("seed {seed}: {world:?}"),
            marks: Marks::new(p.scratch.join("marks")),
            p,
            server,
            rng,
            world,
            steps: 0,
            refusals: 0,
        };
        model.write_project();
        model
    }

    fn write_project(&self) {
        self.world.write(&self.p, &self.server);
    }

    fn tell(&mut self, what: &str) {
        self.story += &format!("\n{what}");
    }

    fn episode(&mut self, accident: Accident) {
        self.tell(&format!("--- {accident:?}"));
        let unit = self.begin(accident);
        for _ in 0..self.rng.usize(2..=3) {
            self.random_command(accident, unit);
        }
        self.repair(accident, unit);
        self.settle();
    }

    /// With nothing amiss, an apply succeeds and leaves exactly the resources in the code.
    fn settle(&mut self) {
        self.must("apply --auto-approve");
        let live: BTreeSet<String> = self.marks.live_resources();
        assert_eq!(live, self.world.resources(), "after {}", self.story);
    }

    /// Runs a command that may well be refused. It may destroy the `doomed` units.
    fn step(&mut self, args: &str, doomed: &[Unit]) -> Finished {
        let finished = self.p.spawn_tested(args).finish();
        self.record(args, &finished, doomed);
        finished
    }

    fn must(&mut self, args: &str) {
        let finished = self.step(args, &[]);
        assert_eq!(
            finished.status,
            0,
            "stuck after {}\n{}",
            self.story,
            finished.text()
        );
    }

    fn record(&mut self, args: &str, finished: &Finished, doomed: &[Unit]) {
        self.steps += 1;
        self.refusals += usize::from(finished.status == 1);
        self.tell(&format!("tfgraph {args} => {}", finished.status));
        let shown = finished.text();
        let harm = self.marks.check_new(&self.world, &shown, doomed);
        if let Err(harm) = harm.and_then(|()| self.check_nothing_is_lost()) {
            panic!("HARM: {harm}\nafter {}\n{shown}", self.story);
        }
    }

    /// Each live resource is in a state, or in an unsaved one. That tfgraph names the unsaved one
    /// is checked by the repair, which knows no other way to find it.
    fn check_nothing_is_lost(&self) -> Result<(), String> {
        let states = self.world.states(&self.p, &self.server);
        let mut unsaved = self.marks.live();
        unsaved.retain(|mark| !states.contains(&mark.id));
        if unsaved.is_empty() {
            return Ok(());
        }
        let files = self.p.files("");
        for mark in unsaved {
            let holds_it = |file: &&std::path::PathBuf| {
                file.extension().is_some_and(|end| end == "tfstate")
                    && std::fs::read_to_string(file).is_ok_and(|text| text.contains(&mark.id))
            };
            if !files.iter().any(|file| holds_it(&file)) {
                return Err(format!("{} is alive and in no state", mark.resource));
            }
        }
        Ok(())
    }
}
