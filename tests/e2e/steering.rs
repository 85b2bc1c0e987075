//! `--replace`, `--target`, `protect_resources`, `--fail-fast`, and what a pull request is told.

use crate::support::*;

fn pair(p: &Project, up: &[&str]) {
    p.write(
        "Buildfile",
        stack("up", up) + &stack("down", &["inputs = { v = stack.up.o }"]),
    );
    p.write(
        "stacks/up/main.tf",
        data("x", "1") + &output("terraform_data.x.id"),
    );
    p.write(
        "stacks/down/main.tf",
        variable("v", &[]) + &data("x", "var.v") + &output("terraform_data.x.id"),
    );
}

on_both_engines!(
    replace_is_planned_and_reviewed_for_the_selection_alone,
    a_targeted_plan_is_labelled_and_leaves_the_unit_dirty,
    protected_resources_need_allow_destroy,
    a_failure_says_where_things_stand,
    fail_fast_holds_fresh_plans_to_the_review_before_any_apply,
    other_units_can_be_used_during_an_apply,
    drift_can_fail_on_pending_code,
    a_pull_request_is_told_its_edit_its_commit_and_that_it_is_behind,
    errors_say_what_to_run
);

fn replace_is_planned_and_reviewed_for_the_selection_alone(p: &mut Project) {
    pair(p, &[]);
    p.apply("");
    let before = ["up", "down"].map(|unit| p.applied(unit, "o"));
    p.run("plan --report json=../plain.json");
    p.fails("apply down --replace terraform_data.x --reviewed ../plain.json")
        .says("is not in the report");
    p.run("build down --replace terraform_data.typo")
        .says("no plan replaces terraform_data.typo");
    p.run("build down --replace terraform_data.x --report json=../review.json")
        .says("1 to replace");
    p.run("build --detailed-exitcode");
    p.run("apply down --replace terraform_data.x --reviewed ../review.json");
    assert_eq!(p.applied("up", "o"), before[0]);
    assert_ne!(p.applied("down", "o"), before[1]);
}

fn a_targeted_plan_is_labelled_and_leaves_the_unit_dirty(p: &mut Project) {
    pair(p, &[]);
    p.append("stacks/up/main.tf", data("first", "1"));
    p.apply("up --target terraform_data.first")
        .says("TARGETED at terraform_data.first");
    p.run("build up --target terraform_data.first --detailed-exitcode")
        .says("TARGETED");
    p.attempt("build up --detailed-exitcode").exited(2);
    p.fails("apply down --no-deps --auto-approve").says("up.o");
    assert_eq!(
        p.statuses("apply --auto-approve"),
        ["down applied", "up applied"]
    );
}

fn protected_resources_need_allow_destroy(p: &mut Project) {
    pair(p, &["protect_resources = [\"terraform_data.*\"]"]);
    p.apply("");
    let id = p.applied("up", "o");
    p.run("build up --replace terraform_data.x")
        .says("would be REFUSED")
        .says("--allow-destroy");
    for command in [
        "apply up --auto-approve --replace terraform_data.x",
        "run up -- apply -auto-approve -replace=terraform_data.x",
        "destroy --auto-approve",
    ] {
        p.fails(command)
            .says("terraform_data.x")
            .says("--allow-destroy");
    }
    assert_eq!(p.applied("up", "o"), id);
    p.run("destroy --auto-approve --allow-destroy")
        .says("1 destroyed");
}

fn a_failure_says_where_things_stand(p: &mut Project) {
    p.write(
        "Buildfile",
        [
            stack("a", &[]),
            stack("b", &["after = [\"a\"]"]),
            stack("c", &["after = [\"b\"]"]),
            stack("y", &[]),
            stack("z", &["after = [\"y\"]"]),
        ]
        .concat(),
    );
    for name in ["c", "z"] {
        p.write(&format!("stacks/{name}/main.tf"), data("x", "1"));
    }
    p.write("stacks/b/main.tf", provisioner("x", "false"));
    p.write(
        "stacks/y/main.tf",
        provisioner(
            "x",
            "touch $SCRATCH/started; until [ -e $SCRATCH/go ]; do sleep 0.05; done",
        ),
    );
    p.write(
        "stacks/a/main.tf",
        provisioner("x", "until [ -e $SCRATCH/started ]; do sleep 0.05; done"),
    );
    let mut apply = p.spawn("apply --auto-approve --fail-fast -j 2");
    apply.wait_for("[b] failed");
    p.write("../go", "");
    let failed = apply.finish().exited(1);
    failed
        .says("Applied: a, y\nHalf done: b\nNever started: c, z")
        .says("not started, since b failed")
        .says("tfgraph build b");
    assert_eq!(failed.stderr.matches("[a] plan\n").count(), 1);
    assert_eq!(
        p.statuses("apply --auto-approve -j 1"),
        [
            "a unchanged",
            "b failed",
            "c blocked",
            "y unchanged",
            "z applied"
        ]
    );
}

fn fail_fast_holds_fresh_plans_to_the_review_before_any_apply(p: &mut Project) {
    p.write("dev/main.tf", data("x", "1"));
    p.write(
        "prod/main.tf",
        "data \"external\" \"e\" {\n program = [\"sh\", \"-c\", \"cat $SCRATCH/answer\"]\n}\n"
            .to_owned()
            + &data("x", "data.external.e.result"),
    );
    p.write("../answer", "{\"v\": \"1\"}");
    p.run("build --report json=../review.json");
    p.write("../answer", "{\"v\": \"2\"}");
    assert_eq!(
        p.statuses("apply --fail-fast --reviewed ../review.json"),
        ["dev skipped", "prod failed"]
    );
    assert_eq!(p.count("apply"), 0);
}

fn other_units_can_be_used_during_an_apply(p: &mut Project) {
    p.write("a/main.tf", data("x", "1"));
    p.write("b/main.tf", data("x", "1"));
    let pause = p.pause_next("apply");
    let apply = p.spawn("apply a --auto-approve");
    pause.wait_until_reached();
    for command in [
        "build b",
        "show b",
        "run b -- apply -auto-approve",
        "output b",
    ] {
        p.run(command).never_says("waiting");
    }
    drop(pause);
    apply.finish().exited(0);
}

fn drift_can_fail_on_pending_code(p: &mut Project) {
    pair(p, &[]);
    p.attempt("drift --fail-on-pending").exited(2);
    p.apply("");
    p.run("drift --fail-on-pending");
    p.append("stacks/down/main.tf", data("new", "1"));
    p.run("drift");
    p.attempt("drift --fail-on-pending").exited(2);
}

fn a_pull_request_is_told_its_edit_its_commit_and_that_it_is_behind(p: &mut Project) {
    pair(p, &[]);
    p.commit();
    p.git("branch change");
    p.write("stacks/up/theirs.tf", data("theirs", "1"));
    p.commit();
    p.git("checkout -q change");
    p.replace("stacks/up/main.tf", "input = 1", "input = 2");
    p.commit();
    let commit = p.git("rev-parse HEAD");
    let report = p.json("build --since main --report markdown=../r.md --report junit=../r.xml --report html=../r.html");
    assert_eq!(report["commit"], commit.trim());
    assert_eq!(
        report["units"][0]["reasons"][0],
        "stacks/up/main.tf changed"
    );
    assert_eq!(
        report["units"][1]["reasons"][0],
        "it depends on up, which was edited"
    );
    for file in ["../r.md", "../r.xml", "../r.html"] {
        assert!(
            p.read(file).contains("this branch is behind main")
                && p.read(file).contains(&commit[..12]),
            "{file}"
        );
    }
    assert!(
        p.read("../r.md")
            .split("###")
            .next()
            .unwrap()
            .contains("behind")
    );
}

fn errors_say_what_to_run(p: &mut Project) {
    let server = HttpServer::start();
    server.authorize(p);
    p.write(
        "network/main.tf",
        server.backend("n")
            + &provisioner(
                "x",
                "touch $SCRATCH/started; while [ ! -e $SCRATCH/go ]; do sleep 0.05; done",
            ),
    );
    p.fails("build netwrk").says("did you mean");
    p.fails("destroy netwrk --auto-approve")
        .says("matches no unit")
        .never_says("network");
    let colleague = p.clone("colleague").spawn("apply --auto-approve");
    wait_until("the colleague holds the lock", || p.exists("../started"));
    p.set("TF_CLI_ARGS_plan", "-lock-timeout=0s");
    p.fails("apply --auto-approve")
        .says("tfgraph run network -- force-unlock ");
    p.write("../go", "");
    colleague.finish().exited(0);
}
