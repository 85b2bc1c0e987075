//! The guards that the test of command sequences does not draw, and states that cannot be saved.

use crate::support::*;

/// Whether a file in the project, or this text, holds a state with the resource `database`.
fn has_a_copy(p: &Project, dir: &str, text: &str) -> bool {
    let is_state = |text: &str| text.contains("\"lineage\"") && text.contains("\"database\"");
    let files = p
        .files(dir)
        .into_iter()
        .filter_map(|file| std::fs::read_to_string(file).ok());
    is_state(text) || files.into_iter().any(|text| is_state(&text))
}

on_both_engines!(
    a_full_disk_does_not_take_the_new_state,
    a_state_that_the_engine_could_only_print_is_kept_and_stops_every_change,
    protect_is_judged_by_the_plan,
    the_copy_that_a_migration_leaves_is_no_removed_units,
    an_output_is_null_only_if_the_upstream_gives_null,
    a_failed_after_apply_hook_hides_no_apply_and_is_owed
);

/// The project is a small file system in a mount namespace of its own.
fn a_full_disk_does_not_take_the_new_state(p: &mut Project) {
    // It comes second, so that the state has to grow once the disk is full.
    let large = data(
        "large",
        "[for i in range(500) : terraform_data.database.id]",
    );
    p.write(
        "main.tf",
        large + &provisioner("database", "cat /dev/zero >filler || true"),
    );
    p.write("../disk/.keep", "");
    p.write("../tmp/.keep", "");
    p.set("TMPDIR", &p.path("../tmp").display().to_string());
    p.write("../run", "mount -t tmpfs -o size=8m none ../disk && cp main.tf ../disk && cd ../disk || exit 9\n\"$1\" apply --auto-approve\ns=$?; rm filler && cp -a . ../tmp/left; exit $s");
    let run = Running::start(&mut p.command(
        tool("unshare"),
        &format!("-rm sh ../run {}", env!("CARGO_BIN_EXE_tfgraph")),
    ))
    .finish()
    .exited(1);
    assert!(has_a_copy(p, "../tmp", &run.text()), "{}", run.text());
}

fn a_state_that_the_engine_could_only_print_is_kept_and_stops_every_change(p: &mut Project) {
    let server = HttpServer::start();
    server.authorize(p);
    server.fail("POST", 403);
    p.write(
        "a/main.tf",
        server.backend("a") + &provisioner("database", "mkdir errored.tfstate"),
    );
    p.fails("apply --auto-approve")
        .says("state push")
        .never_says("\"lineage\"");
    server.recover();
    p.run("clean");
    assert!(has_a_copy(p, "a", ""));
    for command in [
        "apply --auto-approve",
        "destroy --auto-approve",
        "run a -- apply -auto-approve",
    ] {
        p.fails(command).says("could not be saved");
    }
    assert_eq!(p.count("apply"), 1);
}

fn protect_is_judged_by_the_plan(p: &mut Project) {
    p.write("Buildfile", stack("a", &["protect = true"]));
    p.write("stacks/a/main.tf", data("x", "1"));
    p.apply("");
    p.run("run a -- plan -destroy -out=saved.plan");
    p.fails("run a -- apply saved.plan").says("protected");
    p.fails("run a -- apply -destroy -auto-approve")
        .says("protected");
    p.write("stacks/a/main.tf", "locals {}\n");
    p.run("build").says("would be REFUSED");
    p.fails("apply --auto-approve").says("protected");
    p.write("stacks/a/main.tf", data("x", "1"));
    p.set("TF_CLI_ARGS_plan", "-destroy");
    p.fails("apply --auto-approve").says("protected");
    assert_eq!(p.count("apply"), 1);
}

fn the_copy_that_a_migration_leaves_is_no_removed_units(p: &mut Project) {
    let server = HttpServer::start();
    server.authorize(p);
    p.write("a/main.tf", server.backend("old") + &data("x", "1"));
    p.apply("");
    p.write("a/main.tf", server.backend("new") + &data("x", "1"));
    p.write("mistake/main.tf", server.backend("old") + &output("1"));
    p.fails("apply mistake --auto-approve")
        .says("was that of `a`");
    p.remove("mistake/main.tf");
    p.run("migrate a --auto-approve");
    p.run("destroy --auto-approve");
    assert!(!p.apply("").text().contains("mistake"));
}

fn an_output_is_null_only_if_the_upstream_gives_null(p: &mut Project) {
    p.write(
        "Buildfile",
        stack("up", &[]) + &stack("down", &["inputs = { v = stack.up.o }"]),
    );
    p.write("stacks/up/main.tf", data("x", "1") + &output("1"));
    p.write(
        "stacks/down/main.tf",
        variable("v", &[])
            + "resource \"terraform_data\" \"y\" {\n count = var.v == null ? 0 : 1\n}\n",
    );
    p.apply("");
    p.replace("Buildfile", "up.o", "up.renamed");
    p.replace("stacks/up/main.tf", "\"o\"", "\"renamed\"");
    p.fails("apply down --no-deps --auto-approve")
        .says("up.renamed");
    p.replace("stacks/up/main.tf", "value = 1", "value = null");
    p.apply("up");
    assert_eq!(
        p.clone("ci").units("apply down --no-deps --auto-approve")["down"]["changes"]["destroy"],
        1
    );
}

fn a_failed_after_apply_hook_hides_no_apply_and_is_owed(p: &mut Project) {
    p.write(
        "Buildfile",
        stack("a", &[])
            + &shell_hook(
                "smoke",
                "after_apply",
                "test -e ../mended && echo ran >>../ran",
            ),
    );
    p.write("stacks/a/main.tf", data("x", "1"));
    assert_eq!(p.units("apply --auto-approve")["a"]["changes"]["add"], 1);
    p.run("clean");
    p.run("build").says("`smoke` has not succeeded");
    p.write("../mended", "");
    p.apply("");
    p.apply("");
    assert_eq!((p.read("../ran").as_str(), p.count("apply")), ("ran\n", 1));
}

#[test]
fn migrate_keeps_an_encrypted_state_encrypted() {
    let mut p = Project::new("tofu");
    let server = HttpServer::start();
    server.authorize(&mut p);
    p.write(
        "a/main.tf",
        encryption() + &data("x", "\"marker-91c2\"") + &output("terraform_data.x.id"),
    );
    p.apply("");
    let id = p.applied("a", "o");
    p.write("a/backend.tf", server.backend("a"));
    p.fails("apply --auto-approve").says("address changed");
    p.run("migrate a --auto-approve");
    let pushed = server.state("a").unwrap().to_string();
    assert!(pushed.contains("encrypted_data") && !pushed.contains("marker-91c2"));
    assert_eq!(p.applied("a", "o"), id);
}
