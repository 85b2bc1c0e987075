//! `watch`, driven by real file events. That a change sets off no build shows in the next document
//! being the one of a later edit.

use std::collections::BTreeMap;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

struct Watcher {
    process: Running,
    read: usize,
}

impl Watcher {
    fn start(p: &Project, args: &str) -> Watcher {
        Watcher {
            process: p.spawn(&format!("watch --json {args}")),
            read: 0,
        }
    }

    #[track_caller]
    fn document(&mut self) -> Value {
        self.read += 1;
        self.process.json_line(self.read)
    }

    /// The next document has these units that are not cached, as `"ID STATUS"`. Returns all its
    /// units.
    #[track_caller]
    fn reports(&mut self, expected: &[&str]) -> BTreeMap<String, Value> {
        let document = self.document();
        let units = document["units"].as_array().unwrap().iter();
        let units: BTreeMap<_, _> = units
            .map(|unit| (unit["id"].as_str().unwrap().to_owned(), unit.clone()))
            .collect();
        let worked = units.iter().filter(|(_, unit)| unit["status"] != "cached");
        let worked: Vec<_> = worked
            .map(|(id, unit)| format!("{id} {}", unit["status"].as_str().unwrap()))
            .collect();
        assert_eq!(worked, expected, "{document:#}\n{}", self.process.stderr());
        units
    }
}

fn shows(unit: &Value, words: &str) -> bool {
    unit["plan"]
        .as_str()
        .is_some_and(|plan| plan.contains(words))
}

on_both_engines!(
    saves_are_followed_and_droppings_are_not,
    an_edit_interrupts_only_the_plan_that_it_outdates,
    its_own_writes_and_the_engines_set_off_nothing,
    an_apply_beside_it_is_seen
);

fn saves_are_followed_and_droppings_are_not(p: &mut Project) {
    p.write(".gitignore", "*.local\n");
    p.write("modules/m/main.tf", output("\"one\""));
    p.write(
        "a/main.tf",
        module("m", "../modules/m", &[]) + &output("module.m.o"),
    );
    p.write(
        "b/main.tf",
        output(
            r#"[file("x.local"), file("../../far/x"), file("link"), fileexists("../.new/deep/x")]"#,
        ),
    );
    ["b/x.local", "../far/x", "../linked/x"]
        .iter()
        .for_each(|name| p.write(name, "first"));
    p.symlink("b/link", "../../linked/x");
    let mut watch = Watcher::start(p, "");
    watch.reports(&["a planned", "b planned"]);

    ["b/.main.tf.swp", "b/4913", "b/main.tf~", "b/README.md"]
        .iter()
        .for_each(|name| p.write(name, "x"));
    p.append("b/main.tf", "# a comment\n");
    p.write("modules/m/.main.tf.tmp", output("\"two\""));
    p.rename("modules/m/.main.tf.tmp", "modules/m/main.tf");
    let units = watch.reports(&["a planned"]);
    assert!(shows(&units["a"], "two") && shows(&units["b"], "first"));
    assert_eq!(units["a"]["reasons"][0], "modules/m/main.tf changed");

    for name in ["b/x.local", "../far/x", "../linked/x", ".new/deep/x"] {
        p.write(name, "second");
        watch.reports(&["b planned"]);
    }
    assert_eq!((p.count("plan"), p.count("apply")), (7, 0));
    p.assert_no_work();
    watch.process.signal(Signal::INT);
    watch.process.finish().exited(130);
}

fn an_edit_interrupts_only_the_plan_that_it_outdates(p: &mut Project) {
    p.write("a/main.tf", output("\"old\""));
    p.write("b/main.tf", output("1"));
    p.write("c/main.tf", output("1"));
    p.run("build c");
    p.before_each(
        "plan",
        r#"
            trap ': >"$scratch/interrupted-${PWD##*/}"; exit 1' INT
            : >"$scratch/reached-${PWD##*/}"
            while [ ! -e "$scratch/go" ]; do sleep 0.02; done"#,
    );
    let mut watch = Watcher::start(p, "-j 2");
    wait_until("both plan", || {
        p.exists("../reached-a") && p.exists("../reached-b")
    });
    p.write("a/main.tf", output("\"new\""));
    wait_until("a is interrupted", || p.exists("../interrupted-a"));
    p.write("c/main.tf", "output \"o\" {\n");
    watch.process.wait_for("[c] error: c/main.tf:");
    p.write("../go", "");
    assert!(shows(
        &watch.reports(&["a planned", "b planned", "c failed"])["a"],
        "new"
    ));
    assert!(!p.exists("../interrupted-b"));
    assert_eq!(
        p.calls()
            .iter()
            .filter(|call| call.is("plan") && call.dir.ends_with("b"))
            .count(),
        1
    );
}

fn its_own_writes_and_the_engines_set_off_nothing(p: &mut Project) {
    p.write(
        "Buildfile",
        r#"
        task "copy" {
          files   = ["source.txt"]
          command = ["cp", "source.txt", "a/made.txt"]
          outputs = ["a/made.txt"]
        }
        template "note" {
          source = "note.j2"
          output = "out/note"
        }"#,
    );
    ["source.txt", "note.j2", "a/code/main.py"]
        .iter()
        .for_each(|name| p.write(name, "one"));
    p.write(
        "a/main.tf",
        output("[file(\"made.txt\"), data.archive_file.z.output_sha]")
            + r#"
            data "archive_file" "z" {
              type        = "zip"
              source_dir  = "${path.module}/code"
              output_path = "${path.module}/code.zip"
            }"#,
    );
    p.write("b/main.tf", output("1"));
    let mut watch = Watcher::start(p, "");
    watch.reports(&["a planned", "b planned"]);
    assert!(p.exists("a/code.zip") && p.exists("a/.terraform.lock.hcl"));
    p.write("source.txt", "two");
    assert!(shows(&watch.reports(&["a planned"])["a"], "two"));
    p.write("b/main.tf", output("2"));
    watch.reports(&["b planned"]);
    p.remove("out/note");
    watch.reports(&[]);
    assert_eq!((p.read("out/note"), p.count("plan")), ("one".into(), 4));
}

fn an_apply_beside_it_is_seen(p: &mut Project) {
    let server = HttpServer::start();
    server.authorize(p);
    p.write("far/main.tf", server.backend("far") + &output("1"));
    p.write("near/main.tf", output("1"));
    let mut watch = Watcher::start(p, "");
    watch.reports(&["far planned", "near planned"]);
    for unit in ["near", "far"] {
        p.apply(unit);
        assert_eq!(
            watch.reports(&[&format!("{unit} planned")])[unit]["has_changes"],
            false
        );
    }
    drop(watch);

    let mut watch = Watcher::start(p, "--interval 1s");
    watch.reports(&[]);
    let mut state = server.state("far").unwrap();
    state["outputs"]["o"]["value"] = 5.into();
    server.put("far", state.to_string().as_bytes());
    assert_eq!(watch.reports(&["far planned"])["far"]["has_changes"], true);
}

#[test]
fn stacks_come_move_break_and_go() {
    for flags in ["--no-plan", "--no-plan --poll"] {
        let p = Project::new("tofu");
        p.write("Buildfile", "project {\n");
        p.write("a/main.tf", output("1"));
        let mut watch = Watcher::start(&p, flags);
        assert!(
            watch.document()["errors"][0]
                .as_str()
                .unwrap()
                .starts_with("Buildfile:")
        );
        let mut has = |ids: &[&str], failed: &[&str]| {
            assert_eq!(Vec::from_iter(watch.reports(failed).keys()), ids)
        };
        p.write("Buildfile", "project {}\n");
        has(&["a"], &[]);
        p.write("teams/x/b/main.tf.j2", output("{{ 1 }}"));
        has(&["a", "teams/x/b"], &[]);
        p.rename("teams/x", "teams/y");
        has(&["a", "teams/y/b"], &[]);
        p.write("teams/y/b/main.tf.j2", output("{{ nothing }}"));
        has(&["a", "teams/y/b"], &["teams/y/b failed"]);
        p.remove("teams");
        has(&["a"], &[]);
        p.write("Buildfile", "env \"dev\" {}\n");
        has(&["a@dev"], &[]);
        p.write("a/main.tf", "output {{\n");
        has(&["a@dev"], &["a@dev failed"]);
        assert!(p.calls().is_empty());
    }
}

#[test]
fn a_checkout_is_one_build_and_dropped_events_are_made_up_for() {
    let p = Project::new("tofu");
    let fill =
        |text: &str| (0..1000).for_each(|at| p.write(&format!("a/data/{}/{at}", at % 10), text));
    p.write("a/main.tf", output("1"));
    p.write("b/main.tf", output("1"));
    p.write("node_modules/x/y.js", "");
    fill("one");
    p.commit();
    p.git("checkout -q -b other");
    fill("two");
    p.commit();
    let mut watch = Watcher::start(&p, "");
    watch.reports(&["a planned", "b planned"]);
    p.git("checkout -q main");
    watch.reports(&["a planned"]);
    // Git has removed and made this directory anew.
    p.write("a/data/3/3", "three");
    watch.reports(&["a planned"]);

    // The kernel's queue overflows while nobody reads it, so the last edit makes no event.
    watch.process.signal(Signal::STOP);
    let room = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .map_or(0, |it| it.trim().parse().unwrap());
    (0..=room).for_each(|at: usize| p.chmod(["a/main.tf", "a/data/0/0"][at % 2], 0o644));
    p.write("b/main.tf", output("2"));
    watch.process.signal(Signal::CONT);
    watch.reports(&["b planned"]);
    assert_eq!(p.count("plan"), 5);
}

#[test]
fn a_pipe_gets_plain_lines_and_a_hooks_files_count() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        "hook \"policy\" {\n on = \"after_plan\"\n command = [\"./.ci/policy\"]\n}\n",
    );
    p.script(".ci/policy", "true");
    p.write("a/main.tf", data("x", "1"));
    let mut watch = p.spawn("watch");
    watch.wait_for("remote states are checked every 5m");
    assert!(watch.stdout().contains("+ terraform_data.x") && !watch.stdout().contains('\x1b'));
    p.script(".ci/policy", "echo forbidden; false");
    watch.wait_for("forbidden");
    assert_eq!(p.count("plan"), 1);
}

/// A tmux server of its own.
struct Terminal<'a>(&'a Project);

impl Terminal<'_> {
    fn tmux(&self, args: &str) -> String {
        let args = format!("-u -S {}/tmux {args}", self.0.scratch.display());
        Running::start(&mut self.0.command(tool("tmux"), &args))
            .finish()
            .stdout
    }

    #[track_caller]
    fn shows(&self, words: &str) -> String {
        let mut screen = String::new();
        // Twice the same, so that no half-drawn frame is taken.
        wait_until(&format!("the screen shows {words:?}"), || {
            std::mem::replace(&mut screen, self.tmux("capture-pane -p")) == screen
                && screen.contains(words)
        });
        screen
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux("kill-server");
    }
}

#[test]
fn the_full_screen_view_shows_what_an_edit_changed_and_restores_the_terminal() {
    let p = Project::new("tofu");
    p.write("app/main.tf", data("x", "\"small\""));
    p.write("network/main.tf", data("y", "\"wide\""));
    let after = r#"echo "status $?"; [ "$(stty -g)" = "$modes" ] && echo restored; cat"#;
    p.script(
        "../session",
        &format!(
            "modes=$(stty -g); {} watch; {after}",
            env!("CARGO_BIN_EXE_tfgraph")
        ),
    );
    let terminal = Terminal(&p);
    terminal.tmux("new-session -d -x 80 -y 24 ../session");
    assert!(terminal.shows("2 planned").contains("q quit"));
    p.write("network/main.tf", data("y", "\"narrow\""));
    let screen = terminal.shows("1 planned, 1 cached");
    let has = |mark: &str, value: &str| {
        screen
            .lines()
            .any(|line| line.contains(mark) && line.contains(value))
    };
    assert!(
        has("was │", "wide") && has("now │", "narrow") && has("why:", "network/main.tf changed")
    );

    terminal.tmux("resize-window -x 200 -y 50");
    terminal.shows("Plan: 1 to add");
    terminal.tmux("send-keys / a p Enter r");
    assert!(
        !terminal
            .shows("a fresh plan was asked for")
            .contains("network")
    );
    p.write("app/main.tf", "resource {{\n");
    terminal.shows("app/main.tf:1");
    terminal.tmux("send-keys Escape");
    terminal.shows("2 of 2");
    terminal.tmux("send-keys Down");
    terminal.shows("narrow");

    terminal.tmux("send-keys q");
    assert!(terminal.shows("restored").contains("status 0"));
    assert_eq!(
        terminal.tmux("display -p '#{alternate_on} #{cursor_flag}'"),
        "0 1\n"
    );
}

#[test]
fn a_file_whose_path_has_an_upstreams_output_is_followed() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        stack("net", &[])
            + &stack(
                "app",
                &["inputs = { v = file(\"regions/${stack.net.o}.txt\") }"],
            ),
    );
    p.write("stacks/net/main.tf", output("\"eu\""));
    p.write("stacks/app/main.tf", variable("v", &[]) + &output("var.v"));
    p.write("regions/eu.txt", "before");
    let mut watcher = Watcher::start(&p, "");
    watcher.reports(&["app planned", "net planned"]);
    p.write("regions/eu.txt", "after");
    assert!(shows(&watcher.reports(&["app planned"])["app"], "after"));
}
