//! `apply`, `apply --reviewed`, `destroy` and `drift`, and what keeps a state safe.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

fn pair(p: &Project) {
    p.write(
        "Buildfile",
        stack("up", &[]) + &stack("down", &["inputs = { v = stack.up.o }"]),
    );
    p.write(
        "stacks/up/main.tf",
        variable("size", &["default = 1"])
            + &data("x", "var.size")
            + &output("terraform_data.x.id"),
    );
    p.write(
        "stacks/down/main.tf",
        variable("v", &[]) + &data("y", "var.v") + &output("var.v"),
    );
}

/// `up` makes one resource and then waits in a second until `../go` exists.
fn slow_pair(p: &Project) {
    pair(p);
    let wait = "touch ../../../started; until [ -e ../../../go ]; do sleep 0.05; done";
    p.append(
        "stacks/up/main.tf",
        provisioner("slow", wait).replace("{\n", "{\n  depends_on = [terraform_data.x]\n"),
    );
}

on_both_engines!(
    apply_plans_afresh_with_the_lock_unless_told_to_skip_what_is_clean,
    an_apply_that_finds_no_changes_is_not_repeated,
    a_review_passes_only_what_it_showed,
    a_failed_apply_keeps_its_part_and_the_next_picks_up,
    a_signal_lets_the_apply_write_its_state_and_starts_no_more,
    a_closed_stdout_lets_the_apply_finish_and_starts_no_more,
    destroy_goes_in_reverse_and_respects_protection,
    drift_tells_the_outside_from_the_code,
    a_state_is_not_left_behind,
    a_marked_secret_appears_nowhere
);

fn apply_plans_afresh_with_the_lock_unless_told_to_skip_what_is_clean(p: &mut Project) {
    pair(p);
    p.run("build");
    p.fails("apply").says("--auto-approve");
    p.fails("destroy").says("--auto-approve");
    let before = p.calls().len();
    p.apply("")
        .says("The state of up is EMPTY")
        .says("terraform_data.y will be created")
        .says("2 applied");
    let calls = p.calls().split_off(before);
    assert_eq!(
        calls
            .iter()
            .filter(|call| call.is("plan") && !call.args.contains("-lock=false"))
            .count(),
        2
    );
    assert_eq!(p.applied("down", "o"), p.run("output up o --raw").stdout);

    p.run("build --detailed-exitcode");
    let plans = p.count("plan");
    p.apply("--skip-clean")
        .says("2 unchanged")
        .says("spared 2 of the units");
    assert_eq!(p.count("plan"), plans);
    p.apply("").says("2 unchanged");
    assert_eq!(p.count("plan"), plans + 2);

    // No output of `up` changes, and `down` is planned all the same.
    p.append("stacks/up/main.tf", data("more", "1"));
    p.apply("--skip-clean").never_says("spared");
    assert_eq!(p.count("plan"), plans + 4);
}

fn an_apply_that_finds_no_changes_is_not_repeated(p: &mut Project) {
    pair(p);
    p.apply("").never_says("changed during");
    p.apply("").never_says("changed during");
    p.assert_no_work();
}

fn a_review_passes_only_what_it_showed(p: &mut Project) {
    pair(p);
    p.run("build --report json=../review.json");
    p.fails("apply --reviewed ../review.json -var size=2")
        .says("terraform_data.x.input has another value")
        .says("blocked");
    p.append("stacks/up/main.tf", "locals { unseen = 1 }\n");
    p.fails("apply --reviewed ../review.json")
        .says("configuration is not the one");
    p.replace(
        "stacks/up/main.tf",
        "locals { unseen = 1 }",
        "# only a comment",
    );
    p.set("TF_WORKSPACE", "other");
    p.fails("apply --reviewed ../review.json")
        .says("the report is about the state");
    p.unset("TF_WORKSPACE");
    p.write(
        "../bad.json",
        p.read("../review.json")
            .replacen("\"planned\"", "\"deferred\"", 1),
    );
    p.fails("apply --reviewed ../bad.json")
        .says("wait for a second review: down, up");
    p.fails("apply --reviewed Buildfile")
        .says("no build report");
    assert_eq!(p.count("apply"), 0);

    assert_eq!(
        p.statuses("apply up --reviewed ../review.json"),
        ["up applied"]
    );
    assert_eq!(
        p.statuses("apply --reviewed ../review.json"),
        ["down applied", "up unchanged"]
    );
    p.run("run down -- taint terraform_data.y");
    p.fails("apply --reviewed ../review.json")
        .says("the report says create, and the plan says replace");
}

fn a_failed_apply_keeps_its_part_and_the_next_picks_up(p: &mut Project) {
    pair(p);
    p.append(
        "stacks/up/main.tf",
        provisioner("flaky", "test -e ../../../fixed")
            .replace("{\n", "{\n  depends_on = [terraform_data.x]\n"),
    );
    assert_eq!(
        p.statuses("apply --auto-approve"),
        ["down blocked", "up failed"]
    );
    let kept = p.by_hand("stacks/up", "state show terraform_data.x").stdout;
    p.write("../fixed", "");
    assert_eq!(
        p.statuses("apply --auto-approve"),
        ["down applied", "up applied"]
    );
    assert_eq!(
        p.by_hand("stacks/up", "state show terraform_data.x").stdout,
        kept
    );
}

fn a_signal_lets_the_apply_write_its_state_and_starts_no_more(p: &mut Project) {
    slow_pair(p);
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let apply = p.spawn("apply --auto-approve");
        wait_until("the provisioner runs", || p.exists("../started"));
        apply.signal_group(signal);
        apply.finish().exited(130).says("interrupted");
        p.by_hand("stacks/up", "state list")
            .says("terraform_data.x");
        assert!(
            !p.exists("stacks/up/.terraform.tfstate.lock.info")
                && !p.exists("stacks/down/terraform.tfstate")
        );
        p.remove("../started");
        p.remove("stacks/up/terraform.tfstate");
        p.run("migrate up --forget");
    }
}

fn a_closed_stdout_lets_the_apply_finish_and_starts_no_more(p: &mut Project) {
    slow_pair(p);
    let mut command = p.command(env!("CARGO_BIN_EXE_tfgraph"), "apply --auto-approve");
    let mut apply = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the provisioner runs", || p.exists("../started"));
    drop((apply.stdout.take(), apply.stderr.take()));
    p.write("../go", "");
    assert_eq!(apply.wait().unwrap().code(), Some(130));
    p.by_hand("stacks/up", "show")
        .says("terraform_data.slow")
        .never_says("tainted");
    assert_eq!(p.count("apply"), 1);
}

fn destroy_goes_in_reverse_and_respects_protection(p: &mut Project) {
    pair(p);
    p.apply("");
    p.fails("destroy up --auto-approve")
        .says("still depend on the selection: down");
    p.replace("Buildfile", "stacks/up\"", "stacks/up\"\nprotect = true");
    p.fails("destroy --auto-approve").says("`up` is protected");
    p.fails("run up -- destroy -auto-approve").says("protected");
    assert_eq!(p.count("apply") + p.count("destroy"), 2);

    p.replace("Buildfile", "protect = true", "");
    assert_eq!(
        p.statuses("destroy up --dependents --auto-approve"),
        ["down destroyed", "up destroyed"]
    );
    let order: Vec<_> = p
        .calls()
        .into_iter()
        .filter(|call| call.is("apply"))
        .skip(2)
        .map(|call| call.dir)
        .collect();
    assert_eq!(order, [p.path("stacks/down"), p.path("stacks/up")]);
    assert_eq!(
        p.statuses("destroy --auto-approve"),
        ["down unchanged", "up unchanged"]
    );
}

fn drift_tells_the_outside_from_the_code(p: &mut Project) {
    p.write(
        "a/main.tf",
        "resource \"local_file\" \"f\" {\n filename = \"made.txt\"\n content = \"x\"\n}\n",
    );
    p.apply("");
    p.run("drift").says("no drift");
    p.append("a/main.tf", data("new", "1"));
    p.run("drift").says("no drift; the code has 1 to add");
    p.remove("a/made.txt");
    p.assert_no_work();
    p.attempt("drift")
        .exited(2)
        .says("local_file.f was deleted outside");
    let unit = p.attempt("drift --json").json()["units"][0].take();
    assert_eq!(
        (&unit["drift"][0]["address"], &unit["changes"]["add"]),
        (&json!("local_file.f"), &json!(2))
    );
}

fn a_state_is_not_left_behind(p: &mut Project) {
    p.write("Buildfile", stack("a", &[]));
    p.write(
        "stacks/a/main.tf",
        data("x", "1") + &output("terraform_data.x.id"),
    );
    p.apply("");
    let id = p.applied("a", "o");

    p.append("Buildfile", "env \"dev\" {}\n");
    p.run("build").says("`a` is gone").says("1 resources");
    p.fails("apply --auto-approve")
        .says("tfgraph migrate a@dev --from stacks/a/terraform.tfstate");
    p.fails("migrate a@dev --from stacks/a/terraform.tfstate")
        .says("--auto-approve");
    p.run("migrate a@dev --from stacks/a/terraform.tfstate --auto-approve");
    p.run("build --detailed-exitcode").never_says("gone");

    p.write(
        "Buildfile",
        "env \"dev\" {}\n".to_owned() + &stack("a", &["workspace = \"blue\""]),
    );
    p.fails("build")
        .says("address changed")
        .says("tfgraph migrate a@dev");
    p.fails("apply --auto-approve").says("address changed");
    p.run("migrate a@dev --auto-approve")
        .says("moved 1 resources");
    assert_eq!(p.applied("a", "o"), id);

    p.replace("Buildfile", "blue", "green");
    p.run("migrate a@dev --forget");
    assert_eq!(p.units("build")["a@dev"]["changes"]["add"], 1);
    assert_eq!(p.count("apply"), 1);
}

fn a_marked_secret_appears_nowhere(p: &mut Project) {
    const MARKER: &str = "marker-4be1f0";
    p.write(
        "Buildfile",
        [
            stack("up", &[]),
            stack("down", &["inputs = { v = stack.up.o }"]),
            stack("last", &["inputs = { v = stack.down.o }"]),
        ]
        .concat(),
    );
    p.write(
        "stacks/up/terraform.tfvars",
        format!("secret = \"{MARKER}\"\n"),
    );
    p.write(
        "stacks/up/main.tf",
        variable("secret", &["sensitive = true"])
            + "output \"o\" {\n value = \"dsn:${var.secret}\"\n sensitive = true\n}\n",
    );
    let plain = variable("v", &[])
        + &provisioner("p", "echo ${var.v}")
        + &data("x", "var.v")
        + &output("var.v");
    p.write("stacks/down/main.tf", &plain);
    p.write("stacks/last/main.tf", &plain);
    p.write(
        "stacks/reader/main.tf",
        remote_state("up", "../up/terraform.tfstate")
            + &output("data.terraform_remote_state.up.outputs.o"),
    );
    let commands = [
        "build --report json=../r.json",
        "build --json",
        "show down",
        "show last",
        "show stacks/reader",
        "explain down",
        "vars up --json",
        "apply --auto-approve",
        "output up",
        "output down",
        "output last",
        "output stacks/reader",
        "vars down",
        "vars last",
        "drift --json",
    ];
    for command in commands {
        p.run(command).never_says(MARKER);
    }
    assert_eq!(p.applied("last", "o"), format!("dsn:{MARKER}"));

    let failing = "validation {\n condition = var.v == plantimestamp()\n error_message = \"bad ${var.v}\"\n }";
    p.write(
        "stacks/down/main.tf",
        variable("v", &[failing]) + &output("var.v"),
    );
    p.fails("build --report json=../r2.json")
        .says("bad (sensitive)")
        .never_says(MARKER);
    p.remove(".tfgraph");
    p.break_next("init", &format!("cannot use {MARKER}"));
    p.fails("build up")
        .says("cannot use (sensitive)")
        .never_says(MARKER);
    p.write(
        "stacks/up/terraform.tfvars",
        format!("secret = \"{MARKER}\" oops\n"),
    );
    p.fails("build up")
        .says("terraform.tfvars:1")
        .never_says(MARKER);
    assert!(!(p.read("../r.json") + &p.read("../r2.json") + &p.read("../calls")).contains(MARKER));
}

#[test]
fn an_input_that_the_evaluator_does_not_know_is_refused() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        stack("app", &["inputs = { v = base64gzip(\"a\") }"]),
    );
    p.write(
        "stacks/app/main.tf",
        variable("v", &[]) + &data("x", "var.v"),
    );
    for command in ["build", "apply --auto-approve"] {
        p.fails(command).says("the value of the input `v`");
    }
    assert_eq!(p.count("plan"), 0);
}
