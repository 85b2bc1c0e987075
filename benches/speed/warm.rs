//! With a full cache: the no-op, one edit, and `watch`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::measure::{
    NO_CHANGES, TFGRAPH, Timing, against, growth_row, median, median_by, once, repeated, row,
    tfgraph, time,
};
use crate::monorepo::{primed, stack, write_for_ninja};
use crate::support::{Project, tool, wait_until};

pub fn no_op_of(p: &Project, runs: usize) -> Timing {
    let timing = repeated(p, runs, "true", &format!("{TFGRAPH} build"));
    assert!(!p.exists("../engine-started"), "a no-op started an engine");
    timing
}

pub fn no_op() {
    let seconds = no_op_of(&primed(200), 30).seconds;
    row(
        "No-op, 200 units",
        format!("{}; no engine", time(seconds)),
        "under 50 ms",
        seconds < 0.05,
    );

    let p = primed(1000);
    write_for_ninja(&p, 1000);
    once(&p, tool("ninja"), "");
    let pairs = (0..9).map(|_| (no_op_of(&p, 5), repeated(&p, 5, "true", "ninja")));
    let (ours, ninja) = median_by(pairs.collect(), |(ours, ninja)| {
        ours.seconds / ninja.seconds
    });
    let measured = format!(
        "{}; ninja {} ({:.2}×); no engine; {:.0} MB",
        time(ours.seconds),
        time(ninja.seconds),
        ours.seconds / ninja.seconds,
        ours.megabytes
    );
    let met = ours.seconds <= 1.5 * ninja.seconds && ours.megabytes < 100.0;
    row(
        "No-op, 1,000 units and 10,000 files",
        measured,
        "at most 1.5× ninja's time; under 100 MB",
        met,
    );
}

pub fn scale() {
    let [small, large] = [1000, 10_000].map(|units| no_op_of(&primed(units), 10));
    growth_row("No-op, 10,000 units", small, large);
}

const LEAF: usize = 504;

fn edit_leaf(p: &Project, round: usize) {
    p.write(
        &format!("{}/boot.sh", stack(LEAF)),
        format!("echo booting {round}\n"),
    );
}

pub fn one_edit() {
    let p = primed(1000);
    let state = serde_json::from_str::<serde_json::Value>(
        &p.read(&format!("../states/s{}.tfstate", LEAF - 1)),
    )
    .unwrap();
    let id = &state["outputs"]["id"]["value"];
    let mut by_hand = p.clone("by-hand");
    by_hand.by_hand(&stack(LEAF), "version");
    by_hand.root = by_hand.path(&stack(LEAF));
    by_hand.write("boot.sh", "echo edited\n");
    let rounds: Vec<(f64, f64)> = (0..32)
        .map(|round| {
            edit_leaf(&p, round);
            let plan = format!(
                "plan -input=false -no-color -lock=false -var service=s -var 'upstream=[{id},{id}]' -out=plan"
            );
            let engine = once(&by_hand, tool("tofu"), &plan).0
                + once(&by_hand, tool("tofu"), "show -json plan").0;
            (tfgraph(&p, "build", "1 planned, 999 cached"), engine)
        })
        // The first has an `init`.
        .skip(1)
        .collect();
    let (ours, engine) = median_by(rounds, |(ours, engine)| ours - engine);
    let measured = format!(
        "{} more than the {} of `plan` and `show`",
        time(ours - engine),
        time(engine)
    );
    row(
        "One leaf edited, 1,000 units",
        measured,
        "at most 50 ms more",
        ours - engine <= 0.05,
    );
}

/// A process's seconds on a CPU, and its resident megabytes.
fn usage(pid: u32) -> (f64, f64) {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields: Vec<f64> = stat
        .rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .map(|field| field.parse().unwrap_or(0.0))
        .collect();
    ((fields[11] + fields[12]) / 100.0, fields[21] * 4096.0 / 1e6)
}

pub fn watch() {
    let p = primed(1000);
    p.before_each(
        "version",
        &format!("echo '{}'; exit", once(&p, tool("tofu"), "version").1),
    );
    p.before_each(
        "plan",
        &format!("date +%s%N > \"$scratch/plan-started\"; {NO_CHANGES}"),
    );
    let mut command = p.command(TFGRAPH, "watch --engine tofu");
    let (output, writer) = std::io::pipe().unwrap();
    let mut watch = command
        .stdin(Stdio::null())
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    drop(command);
    let mut lines = BufReader::new(output).lines().map(Result::unwrap);
    let mut until = |words: &str| {
        assert!(
            lines.any(|line| line.contains(words)),
            "watch ended before {words:?}"
        )
    };
    until("1000 cached");

    let mut to_engine = Vec::new();
    let mut memory = Vec::new();
    for round in 0..1000 {
        let saved = UNIX_EPOCH.elapsed().unwrap();
        edit_leaf(&p, round);
        until("1 planned");
        to_engine.push(
            p.read("../plan-started").trim().parse::<f64>().unwrap() / 1e9 - saved.as_secs_f64(),
        );
        memory.push(usage(watch.id()).1);
    }
    let to_error = (0..15).map(|round| {
        let (file, saved) = (format!("{}/broken.tf", stack(LEAF)), Instant::now());
        p.write(&file, format!("locals {{ x{round} = }}\n"));
        until("broken.tf:1");
        let seconds = saved.elapsed().as_secs_f64();
        p.remove(&file);
        edit_leaf(&p, 1000 + round);
        until("1 planned");
        seconds
    });
    let (to_error, to_engine) = (median(to_error.collect()), median(to_engine));
    let before = usage(watch.id()).0;
    std::thread::sleep(Duration::from_secs(10));
    let idle = (usage(watch.id()).0 - before) / 10.0 * 100.0;
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&watch),
        rustix::process::Signal::INT,
    )
    .unwrap();
    wait_until("watch ends", || watch.try_wait().unwrap().is_some());
    watch.wait().unwrap();

    let measured = format!(
        "to the engine's start {}; to a syntax error {}",
        time(to_engine),
        time(to_error)
    );
    row(
        "`watch`, 1,000 units, from a save",
        measured,
        "under 100 ms",
        to_engine < 0.1 && to_error < 0.1,
    );
    let (early, late) = (
        median(memory[100..200].to_vec()),
        median(memory[900..].to_vec()),
    );
    let measured =
        format!("{idle:.1}% CPU when idle; {early:.0} MB after 150 edits, {late:.0} MB after 950");
    row(
        "`watch`, 1,000 edits",
        measured,
        "about no CPU; flat memory",
        idle < 1.0 && late < early * 1.1,
    );
}

/// The no-op of a project that the real engine has planned, beside a peer's time for the same.
pub fn no_op_against(p: &Project, terragrunt: f64) {
    let ours = no_op_of(p, 30).seconds;
    row(
        "No-op, 100 units",
        against(ours, "Terragrunt", terragrunt),
        "1,000× as fast",
        terragrunt / ours >= 1000.0,
    );
}
