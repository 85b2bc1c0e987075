//! After any fault the next build is right, and no state is lost.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::*;

/// An applied project: a plain unit, a mirrored one with a provider that reads it, and a task.
fn applied(p: &Project) -> String {
    let task = "task \"t\" {\n files = [\"n\"]\n command = [\"cp\", \"n\", \"out/n\"]\n outputs = [\"out/n\"]\n}\n";
    p.write(
        "Buildfile",
        stack("up", &[])
            + &stack("down", &["isolate = true", "inputs = { v = stack.up.o }"])
            + task,
    );
    p.write("n", "0");
    p.write(
        "stacks/up/main.tf",
        data("x", "1") + &output("file(\"../../out/n\")"),
    );
    p.write(
        "stacks/down/main.tf",
        variable("v", &[]) + "resource \"null_resource\" \"x\" {}\n" + &output("var.v"),
    );
    p.apply("");
    states(p)
}

fn states(p: &Project) -> String {
    p.read("stacks/up/terraform.tfstate") + &p.read("stacks/down/terraform.tfstate")
}

#[track_caller]
fn recovers(p: &Project, value: &str, before: &str) {
    let units = p.units("build");
    assert!(
        units.values().all(|unit| unit["changes"]["add"] == 0),
        "{units:#?}"
    );
    assert_eq!(p.value("down", "o"), value);
    p.assert_no_work();
    assert_eq!(states(p), before);
}

/// The processes that run in the project, and the state locks that lie there.
fn leftovers(p: &Project) -> Vec<String> {
    let processes = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| entry.path());
    let is_inside = |process: &PathBuf| {
        fs::read_link(process.join("cwd")).is_ok_and(|dir| dir.starts_with(&p.root))
    };
    let running = processes
        .filter(is_inside)
        .filter(|process| !is_killed(process));
    let commands =
        running.map(|process| fs::read_to_string(process.join("cmdline")).unwrap_or_default());
    let files = p
        .files("stacks")
        .into_iter()
        .map(|file| file.to_string_lossy().into_owned());
    commands
        .chain(files.filter(|file| file.ends_with(".lock.info")))
        .collect()
}

/// On a busy machine a process outlasts its SIGKILL for a moment.
fn is_killed(process: &Path) -> bool {
    let Ok(status) = fs::read_to_string(process.join("status")) else {
        return true;
    };
    let pending = status
        .lines()
        .find_map(|line| line.strip_prefix("ShdPnd:"))
        .unwrap();
    u64::from_str_radix(pending.trim(), 16).unwrap() >> (Signal::KILL.as_raw() - 1) & 1 == 1
}

on_both_engines!(
    a_signal_at_any_moment_of_a_build_does_no_harm,
    an_engine_that_crashes_hangs_or_floods_fails_only_that_run,
    eight_processes_at_once_plan_each_unit_once,
    a_full_disk_gives_a_right_build_or_an_error
);

/// `FAULT_MOMENTS=100` gives 200 moments over both engines.
fn a_signal_at_any_moment_of_a_build_does_no_harm(p: &mut Project) {
    let before = applied(p);
    p.write("n", "first");
    let started = Instant::now();
    p.run("build");
    let (length, moments) = (
        started.elapsed(),
        std::env::var("FAULT_MOMENTS").map_or(6, |count| count.parse().unwrap()),
    );
    for moment in 0..moments {
        p.write("n", moment.to_string());
        if moment % 3 == 2 {
            p.run("clean");
        }
        let build = p.spawn("build");
        // The golden ratio spreads any number of moments evenly.
        std::thread::sleep(
            length.mul_f64((f64::from(moment) * 0.618_034).fract()) + Duration::from_millis(2),
        );
        let signal = if moment % 2 == 0 {
            Signal::KILL
        } else {
            Signal::INT
        };
        build.signal(signal);
        build.finish();
        if signal == Signal::INT {
            assert_eq!(leftovers(p), [""; 0]);
        }
        recovers(p, &moment.to_string(), &before);
    }
}

fn an_engine_that_crashes_hangs_or_floods_fails_only_that_run(p: &mut Project) {
    let before = applied(p);
    let faults = [
        ("kill -SEGV $$", "", "failed"),
        (
            "printf 'panic: oops\\n\\ngoroutine 1 [running]:\\n' >&2; exit 2",
            "",
            "panic: oops",
        ),
        ("trap '' INT; sleep 600", "--timeout 3s", "timed out"),
        ("yes 'a line' | head -c 1000000000; exit 1", "", "failed"),
    ];
    for (round, (fault, flags, words)) in faults.into_iter().enumerate() {
        p.write("n", format!("round {round}"));
        p.before_next("plan", fault);
        p.fails(&format!("build {flags}"))
            .says(words)
            .says("1 blocked");
        assert_eq!(leftovers(p), [""; 0]);
        recovers(p, &format!("round {round}"), &before);
    }
}

fn eight_processes_at_once_plan_each_unit_once(p: &mut Project) {
    let before = applied(p);
    p.remove(".tfgraph");
    p.write("n", "new");
    let plans = p.count("plan");
    let commands = [
        "build",
        "build --json",
        "list",
        "build down",
        "graph",
        "render",
        "build",
        "explain down",
    ];
    for running in commands.map(|command| p.spawn(command)) {
        running.finish().exited(0);
    }
    assert_eq!(p.count("plan"), plans + 2);
    recovers(p, "new", &before);
}

/// `.tfgraph` is a small file system in a mount namespace of its own. What the run left is then
/// copied out.
fn a_full_disk_gives_a_right_build_or_an_error(p: &mut Project) {
    let before = applied(p);
    let mut failures = 0;
    for pages in [1, 4, 8, 12, 16, 20, 26, 400] {
        p.remove(".tfgraph");
        p.write("n", format!("{pages} pages"));
        let full = format!(
            "mkdir .tfgraph && mount -t tmpfs -o size={}k none .tfgraph || exit 9",
            pages * 4
        );
        p.write(
            "../run",
            format!("{full}\n\"$1\" build\ns=$?; cp -a .tfgraph ../left; exit $s"),
        );
        let run = Running::start(&mut p.command(
            tool("unshare"),
            &format!("-rm sh ../run {}", env!("CARGO_BIN_EXE_tfgraph")),
        ))
        .finish();
        assert!(
            run.status == 0 || run.status == 1 && run.text().contains("error"),
            "{}",
            run.text()
        );
        failures += run.status;
        p.remove(".tfgraph");
        p.rename("../left", ".tfgraph");
        recovers(p, &format!("{pages} pages"), &before);
    }
    assert!(
        (1..8).contains(&failures),
        "{failures} of the runs met a full disk"
    );
}
