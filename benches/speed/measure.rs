//! Clocks, and the printing of a result.

use std::path::Path;
use std::time::Instant;

use crate::support::{Project, tool};

pub const TFGRAPH: &str = env!("CARGO_BIN_EXE_tfgraph");

/// Every tool gets this many engines at once.
pub const JOBS: usize = 2;
/// A script that answers `plan`. Without these words, tfgraph expects a saved plan.
pub const NO_CHANGES: &str = "echo 'No changes.'; exit 0";

/// A command that empties the cache.
pub const FORGET: &str = "rm -rf .tfgraph";

/// A project whose engine is the real binary, with no wrapper in front of it.
pub fn project() -> Project {
    let mut project = Project::new("tofu");
    let engine = tool("tofu");
    project.set("TFGRAPH_ENGINE", engine.to_str().unwrap());
    project.set("TG_TF_PATH", engine.to_str().unwrap());
    project
}

/// The seconds that one successful run takes, and what it prints.
pub fn once(p: &Project, program: impl AsRef<Path>, args: &str) -> (f64, String) {
    let started = Instant::now();
    let output = p.command(program, args).output().unwrap();
    let seconds = started.elapsed().as_secs_f64();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success(),
        "{args}: {}",
        &printed[printed.floor_char_boundary(printed.len().saturating_sub(3000))..]
    );
    (seconds, printed)
}

/// Runs tfgraph once, and checks its summary.
pub fn tfgraph(p: &Project, args: &str, summary: &str) -> f64 {
    let (seconds, printed) = once(p, TFGRAPH, &format!("{args} -j {JOBS}"));
    assert!(
        printed.contains(summary),
        "{summary:?} is not in: {printed}"
    );
    seconds
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub seconds: f64,
    pub megabytes: f64,
}

/// hyperfine's median, and the peak memory. `prepare` runs before each run.
pub fn repeated(p: &Project, runs: usize, prepare: &str, command: &str) -> Timing {
    let file = p.scratch.join("timing.json");
    let args = format!(
        "-N --warmup 2 --runs {runs} --prepare '{prepare}' --export-json {} '{command}'",
        file.display()
    );
    once(p, tool("hyperfine"), &args);
    let result = &serde_json::from_slice::<serde_json::Value>(&std::fs::read(file).unwrap())
        .unwrap()["results"][0];
    let peak = result["memory_usage_byte"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|bytes| bytes.as_f64())
        .fold(0.0, f64::max);
    Timing {
        seconds: result["median"].as_f64().unwrap(),
        megabytes: peak / 1e6,
    }
}

pub fn median(values: Vec<f64>) -> f64 {
    median_by(values, |value| value)
}

/// Given pairs that ran back to back and their gap, a machine's drift counts for neither side.
pub fn median_by<T: Copy>(mut items: Vec<T>, key: fn(T) -> f64) -> T {
    items.sort_by(|a, b| key(*a).total_cmp(&key(*b)));
    items[items.len() / 2]
}

pub fn time(seconds: f64) -> String {
    if seconds < 1.0 {
        format!("{:.1} ms", seconds * 1e3)
    } else {
        format!("{seconds:.1} s")
    }
}

/// Such as `5.0 ms; Terragrunt 44.0 s (8800×)`.
pub fn against(ours: f64, peer: &str, theirs: f64) -> String {
    let ratio = theirs / ours;
    format!(
        "{}; {peer} {} ({ratio:.*}× as fast)",
        time(ours),
        time(theirs),
        if ratio < 10.0 { 2 } else { 0 }
    )
}

pub fn row(work: &str, measured: String, target: &str, met: bool) {
    println!(
        "| {work} | {measured} | {target} | {} |",
        if met { "met" } else { "**missed**" }
    );
}

/// `large` has ten times the input of `small`.
pub fn growth_row(work: &str, small: Timing, large: Timing) {
    let longer = large.seconds / small.seconds;
    let larger = large.megabytes / small.megabytes;
    let measured = format!(
        "{} ({longer:.1}× a tenth); {:.0} MB ({larger:.1}×)",
        time(large.seconds),
        large.megabytes
    );
    row(
        work,
        measured,
        "at most 12× each",
        longer <= 12.0 && larger <= 12.0,
    );
}
