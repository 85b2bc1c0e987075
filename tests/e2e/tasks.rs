//! Tasks and hooks.

use crate::support::*;

fn task(name: &str, files: &str, line: &str, output: &str) -> String {
    let command = format!("[\"sh\", \"-c\", \"echo {name} >> ../runs; {line}\"]");
    format!(
        "task \"{name}\" {{\n files = [\"{files}\"]\n command = {command}\n outputs = [\"{output}\"]\n}}\n"
    )
}

fn hook(name: &str, on: &str, lines: &str) -> String {
    format!("hook \"{name}\" {{\n on = \"{on}\"\n {lines}\n}}\n")
}

/// What has run since the last look.
fn runs(p: &Project) -> String {
    let runs = if p.exists("../runs") {
        p.read("../runs")
    } else {
        String::new()
    };
    p.write("../runs", "");
    runs.split_whitespace().collect::<Vec<_>>().join(" ")
}

on_both_engines!(
    tasks_run_before_their_readers_and_only_for_new_content,
    hooks_run_at_their_five_points,
    no_plan_gets_past_a_changed_or_failing_policy
);

fn tasks_run_before_their_readers_and_only_for_new_content(p: &mut Project) {
    let first = task(
        "first",
        "src/**",
        "head -n 1 src/in > build/line; chmod +x build/line",
        "build/line",
    );
    let second = task(
        "second",
        "build/line",
        "echo \\\"locals { n = $(cat build/line) }\\\" > a/made.tf",
        "a/made.tf",
    );
    p.write("Buildfile", first + &second);
    p.write("src/in", "1\n");
    p.write("a/main.tf", output("local.n"));
    p.write("b/main.tf", output("fileset(\"../build\", \"*\")"));
    assert_eq!(
        (p.planned("a"), runs(p), p.value("a", "o")),
        (vec!["a".to_owned()], "first second".into(), 1.into())
    );
    p.run("graph b").says("task.first: it writes build/line");
    assert_eq!(p.planned(""), ["b"]);

    p.write("src/in", "1\nmore\n");
    p.assert_no_work();
    assert_eq!(runs(p), "first");
    p.write("src/in", "2\n");
    assert_eq!(
        (p.planned(""), runs(p)),
        (vec!["a".to_owned()], "first second".into())
    );

    p.write("src/in", "1\n");
    p.remove("build");
    p.assert_no_work();
    assert_eq!((runs(p), p.value("a", "o")), (String::new(), 1.into()));
    assert!(
        which::which(p.path("build/line")).is_ok(),
        "the run bit is restored"
    );
}

fn hooks_run_at_their_five_points(p: &mut Project) {
    let log = |on: &str| {
        hook(
            on,
            on,
            &format!(
                "stacks = [\"tag:core\"]\n command = [\"sh\", \"-c\", \"echo {on}:$TFGRAPH_UNIT:${{self.name}} >> ../runs\"]"
            ),
        )
    };
    let hooks = [
        "before_init",
        "before_plan",
        "after_plan",
        "before_apply",
        "after_apply",
    ]
    .map(log)
    .concat();
    p.write(
        "Buildfile",
        stack("a", &["tags = [\"core\"]"]) + &stack("b", &[]) + &hooks,
    );
    ["a", "b"]
        .iter()
        .for_each(|name| p.write(&format!("stacks/{name}/main.tf"), data("x", "1")));
    p.run("build");
    assert_eq!(runs(p), "before_init:a:a before_plan:a:a after_plan:a:a");
    p.assert_no_work();
    assert_eq!(runs(p), "");
    p.apply("");
    assert_eq!(
        runs(p),
        "before_plan:a:a after_plan:a:a before_apply:a:a after_apply:a:a"
    );

    p.append("stacks/b/main.tf", output("\"applied\""));
    p.append(
        "Buildfile",
        hook(
            "read",
            "after_apply",
            &format!(
                "command = [\"{}\", \"output\", self.name]",
                env!("CARGO_BIN_EXE_tfgraph")
            ),
        ),
    );
    p.apply("").says("[b] o = \"applied\"");
}

fn no_plan_gets_past_a_changed_or_failing_policy(p: &mut Project) {
    p.write("Buildfile", stack("a", &[]));
    p.write("stacks/a/main.tf", data("x", "\"public\""));
    p.apply("");
    p.run("build");

    // A plan without changes kept no JSON.
    p.append(
        "Buildfile",
        hook(
            "policy",
            "after_plan",
            "files = [\"rules/*\"]\n command = [\"./check\"]",
        ),
    );
    p.script("check", "echo ran >> ../runs; ! grep -f rules/words \"$TFGRAPH_PLAN_JSON\" > /dev/null || { echo forbidden; exit 1; }");
    p.write("rules/words", "nothing\n");
    assert_eq!(
        (p.planned(""), runs(p)),
        (vec!["a".to_owned()], "ran".into())
    );
    p.assert_no_work();

    let plans = p.count("plan");
    p.write("rules/words", "public\n");
    p.fails("build")
        .says("the hook `policy` failed")
        .says("forbidden");
    p.fails("build");
    assert_eq!((runs(p), p.count("plan")), ("ran ran".into(), plans));
    p.append("stacks/a/main.tf", data("y", "1"));
    p.fails("apply --auto-approve").says("forbidden");
    assert_eq!(p.count("apply"), 1);
}

#[test]
fn a_task_that_fails_or_writes_nothing_caches_nothing() {
    let p = Project::new("tofu");
    p.write("a/main.tf", output("file(\"../out\")"));
    p.write(
        "Buildfile",
        task("t", "in", "echo half > out; echo why >&2; exit 3", "out"),
    );
    p.fails("build")
        .says("`task.t` failed")
        .says("why")
        .says("1 blocked");
    p.fails("build");
    assert_eq!(runs(&p), "t t");

    p.write("Buildfile", task("t", "in", "true", "out"));
    p.fails("build").says("did not write the file out");
    p.write(
        "Buildfile",
        task("t", "b", "true", "a") + &task("u", "a", "true", "b"),
    );
    p.fails("render").says("task.t → task.u → task.t");
    assert_eq!(p.count("plan"), 0);
}
