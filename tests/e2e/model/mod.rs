//! Incremental equals clean: after each random edit of a random project, a build gives what a build
//! from nothing gives, and a second build does nothing.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `MODEL_SEEDS` | a range of seeds, such as `7..9`; each makes one project |
//! | `MODEL_EDITS` | the edits to each project |
//! | `MODEL_BINARY` | another tfgraph to test; `scripts/weaken-key` passes one that must fail |

pub mod stand_in;
mod watching;
mod world;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use self::world::{Entry, World};
use crate::support::*;

#[test]
fn with_the_stand_in() {
    run(
        "tofu",
        Some(&compile_stand_in(tempfile::tempdir().unwrap().path())),
        "0..4",
        30,
    );
}

fn compile_stand_in(dir: &Path) -> PathBuf {
    let engine = dir.join("tofu");
    let mut rustc = Command::new("rustc");
    rustc
        .args(["--edition=2024", "-O", "-o"])
        .arg(&engine)
        .arg(repository("tests/e2e/model/stand_in.rs"));
    assert!(rustc.status().unwrap().success());
    engine
}

/// `MODEL_SEEDS`, or else these.
fn seeds_or(default: &str) -> std::ops::Range<u64> {
    let seeds = std::env::var("MODEL_SEEDS").unwrap_or(default.into());
    let (first, end) = seeds.split_once("..").expect("MODEL_SEEDS is a range");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn with_tofu() {
    run("tofu", None, "1000..1001", 5);
}

#[test]
fn with_terraform() {
    run("terraform", None, "2000..2001", 5);
}

fn run(engine: &'static str, stand_in: Option<&Path>, seeds: &str, edits: usize) {
    let edits = std::env::var("MODEL_EDITS").map_or(edits, |count| count.parse().unwrap());
    for seed in seeds_or(seeds) {
        let (mut rng, mut p) = (Rng::with_seed(seed), Project::new(engine));
        stand_in.inspect(|program| p.set("TFGRAPH_ENGINE", program.to_str().unwrap()));
        let first = World::random(&mut rng, stand_in.is_none());
        let mut model = Model {
            p,
            world: World::default(),
            history: Vec::new(),
            story: format!("seed {seed}:"),
        };
        model.turn_into(first, "start");
        model.build();
        let (mut planned, mut cached) = (0, 0);
        for _ in 0..edits {
            model.edit(&mut rng);
            let units = model.compare();
            planned += units
                .iter()
                .filter(|unit| unit["status"] == "planned")
                .count();
            cached += units
                .iter()
                .filter(|unit| unit["status"] == "cached")
                .count();
        }
        println!("seed {seed}: {edits} edits, {planned} units planned, {cached} cached");
    }
}

struct Model {
    p: Project,
    world: World,
    history: Vec<World>,
    /// The edits so far.
    story: String,
}

impl Model {
    fn edit(&mut self, rng: &mut Rng) {
        let kind = match rng.u8(..30) {
            0..=2 if !self.history.is_empty() => {
                let earlier = self.history.pop().unwrap();
                self.turn_into(earlier, "undo")
            }
            3..=5 => {
                let apply = format!(
                    "apply --auto-approve s{}",
                    rng.usize(..self.world.stack_count())
                );
                self.elsewhere(|| self.tfgraph(&apply));
                "outside apply"
            }
            6 if rng.bool() => {
                self.tfgraph("clean");
                "clean"
            }
            6 | 7 => {
                let new = self.p.scratch.join(format!("moved{}", rng.u32(..)));
                fs::rename(std::mem::replace(&mut self.p.root, new.clone()), new).unwrap();
                "move"
            }
            _ => {
                let mut next = self.world.clone();
                let kind = next.edit(rng);
                self.history.push(self.world.clone());
                self.turn_into(next, kind)
            }
        };
        self.story += &format!(" {kind},");
    }

    /// Touches only what differs.
    fn turn_into(&mut self, next: World, kind: &'static str) -> &'static str {
        let (p, old) = (&mut self.p, &self.world);
        let mut gone = old
            .files
            .keys()
            .filter(|path| !next.files.contains_key(*path));
        for (path, entry) in next
            .files
            .iter()
            .filter(|(path, entry)| old.files.get(*path) != Some(entry))
        {
            match entry {
                _ if kind == "rename" => p.rename(gone.next().unwrap(), path),
                Entry::Link(target) => p.symlink(path, target),
                Entry::File { text, executable } => {
                    let time = p.path(path).metadata().and_then(|it| it.modified());
                    if kind != "run bit" {
                        p.write(path, text);
                    }
                    p.chmod(path, if *executable { 0o755 } else { 0o644 });
                    if kind == "same size and time" {
                        File::open(p.path(path))
                            .unwrap()
                            .set_modified(time.unwrap())
                            .unwrap();
                    }
                }
            }
        }
        gone.for_each(|path| p.remove(path));
        if old.buildfile() != next.buildfile() {
            p.write("Buildfile", next.buildfile());
        }
        old.environment.keys().for_each(|name| p.unset(name));
        next.environment
            .iter()
            .for_each(|(name, value)| p.set(name, value));
        self.world = next;
        kind
    }

    fn tfgraph(&self, args: &str) -> Vec<u8> {
        let binary = std::env::var("MODEL_BINARY").unwrap_or(env!("CARGO_BIN_EXE_tfgraph").into());
        let ran = self
            .p
            .command(binary, &format!("{args} {}", self.world.flags))
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&ran.stderr) + String::from_utf8_lossy(&ran.stdout);
        assert!(
            ran.status.success(),
            "{}\n`{args}` failed:\n{printed}\n{}",
            self.story,
            self.world.buildfile()
        );
        ran.stdout
    }

    fn build(&self) -> Vec<Value> {
        let mut document: Value = serde_json::from_slice(&self.tfgraph("build --json")).unwrap();
        serde_json::from_value(document["units"].take()).unwrap()
    }

    /// As a fresh checkout at the same path would.
    fn elsewhere<T>(&self, work: impl FnOnce() -> T) -> T {
        self.p.rename(".tfgraph", "../kept");
        let result = work();
        self.p.remove(".tfgraph");
        self.p.rename("../kept", ".tfgraph");
        result
    }

    /// The files that any task of any world may write.
    fn generated(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let code = self
            .p
            .files("stacks")
            .into_iter()
            .filter(|it| it.to_string_lossy().contains("/gen"));
        let all = code.chain(self.p.files("build")).chain(self.p.files("out"));
        all.map(|file| (file.clone(), fs::read(file).unwrap()))
            .collect()
    }

    /// A build from nothing, after each generator was run by hand. Also gives what those wrote.
    fn build_clean(&self) -> (Vec<Value>, BTreeMap<PathBuf, Vec<u8>>) {
        self.generated()
            .keys()
            .for_each(|file| fs::remove_file(file).unwrap());
        for (line, _) in self.world.generators() {
            assert!(
                self.p
                    .command("sh", "-c")
                    .arg(line)
                    .status()
                    .unwrap()
                    .success()
            );
        }
        let by_hand = self.generated();
        (self.elsewhere(|| self.build()), by_hand)
    }

    /// Gives the incremental build's units.
    fn compare(&self) -> Vec<Value> {
        let (story, incremental) = (&self.story, self.build());
        self.p.write("../calls", "");
        let again = self.build();
        let calls = self.p.calls();
        assert!(
            calls.iter().all(|call| call.is("version")),
            "{story}\na second build works: {calls:#?}\n{again:#?}"
        );
        let generated = self.generated();
        let (clean, by_hand) = self.build_clean();
        assert_eq!(
            generated, by_hand,
            "{story}\nincremental differs from clean in what tasks wrote"
        );
        assert!(
            clean.iter().all(|unit| unit["status"] != "cached"),
            "{story}\nunits share a plan: {clean:#?}"
        );
        for units in [&incremental, &again] {
            let (ours, theirs) = (results(units), results(&clean));
            let buildfile = self.world.buildfile();
            assert!(
                ours == theirs,
                "{story}\nincremental differs from clean:\n{ours:#?}\n{theirs:#?}\n{buildfile}"
            );
        }
        incremental
    }
}

/// What each unit's plan is, and not how it was come by.
fn results(units: &[Value]) -> BTreeMap<String, String> {
    let result = |unit: &Value| {
        let status = if unit["status"] == "cached" {
            &json!("planned")
        } else {
            &unit["status"]
        };
        let plan = [
            "speculative",
            "has_changes",
            "changes",
            "resources",
            "plan",
            "state",
        ]
        .map(|field| &unit[field]);
        (unit["id"].to_string(), json!([status, plan]).to_string())
    };
    units.iter().map(result).collect()
}
