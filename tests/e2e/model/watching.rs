//! After any sequence of edits, `watch` comes to rest and shows what a build from nothing shows.

use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use super::world::World;
use super::{Model, compile_stand_in, results, seeds_or};
use crate::support::*;

#[test]
fn it_comes_to_rest_and_shows_what_a_build_shows() {
    let dir = tempfile::tempdir().unwrap();
    let engine = compile_stand_in(dir.path());
    let edits = std::env::var("MODEL_EDITS").map_or(25, |count| count.parse().unwrap());
    for seed in seeds_or("0..2") {
        let (mut rng, mut p) = (Rng::with_seed(seed), Project::new("tofu"));
        p.set("TFGRAPH_ENGINE", engine.to_str().unwrap());
        p.write(".tfgraph/.gitignore", "*\n");
        let mut model = Model {
            p,
            world: World::default(),
            history: Vec::new(),
            story: format!("seed {seed}:"),
        };
        let worlds = draw_worlds(&mut rng, edits);
        let mut expected = Vec::new();
        for (world, kind) in &worlds {
            model.turn_into(world.clone(), kind);
            expected.push(results(&model.build_clean().0));
        }
        model
            .generated()
            .keys()
            .for_each(|file| std::fs::remove_file(file).unwrap());
        model.turn_into(worlds[0].0.clone(), "start");

        let mut watch = model.p.spawn("watch --json");
        for (step, ((world, kind), expected)) in worlds.iter().zip(&expected).enumerate() {
            model.turn_into(world.clone(), kind);
            model.story += &format!(" {kind},");
            // Some edits come while it is still at work.
            if step == edits || rng.u8(..3) > 0 {
                watch.wait_until(&format!("it shows the result of {}", model.story), |it| {
                    last_units(it).is_some_and(|units| results(&units) == *expected)
                });
            }
        }
        watch.wait_until("it uses no CPU and prints no more", |it| {
            let before = (it.cpu_ticks(), it.stdout());
            std::thread::sleep(Duration::from_millis(500));
            before == (it.cpu_ticks(), it.stdout())
        });
        assert_eq!(
            results(&last_units(&watch).unwrap()),
            expected[edits],
            "{}",
            model.story
        );
    }
}

/// A process cannot see a change of its environment or its flags.
fn draw_worlds(rng: &mut Rng, edits: usize) -> Vec<(World, &'static str)> {
    let mut worlds = vec![(World::random(rng, false), "start")];
    while worlds.len() <= edits {
        let mut next = worlds.last().unwrap().0.clone();
        let kind = next.edit(rng);
        if next.environment.is_empty() && next.flags.is_empty() {
            worlds.push((next, kind));
        }
    }
    worlds
}

fn last_units(watch: &Running) -> Option<Vec<Value>> {
    let mut document: Value = serde_json::from_str(watch.stdout().lines().last()?).ok()?;
    serde_json::from_value(document["units"].take()).ok()
}
