//! A unit's files and paths are where the engine by hand has them.

use crate::support::*;

const NET: &str = "stacks/net/main.tf";

fn local_file(content: &str) -> String {
    format!(
        "resource \"local_file\" \"f\" {{\n filename = \"${{path.module}}/../../shared/address\"\n content = {content}\n}}\n"
    )
}

on_both_engines!(
    a_product_arrives_and_goes,
    a_downloaded_modules_path_is_as_by_hand,
    a_mirror_has_the_tests
);

fn a_product_arrives_and_goes(p: &mut Project) {
    p.write(
        "Buildfile",
        "env \"dev\" {}\n".to_owned() + &stack("net", &[]) + &stack("app", &["after = [\"net\"]"]),
    );
    p.write("shared/address", "old");
    p.write(NET, local_file("\"new\""));
    p.write(
        "stacks/app/main.tf",
        output("try(file(\"../../shared/address\"), \"none\")"),
    );
    p.apply("");
    assert_eq!(
        (p.read("shared/address"), p.applied("app@dev", "o")),
        ("new".into(), "new".into())
    );
    p.run("build --refresh --detailed-exitcode");
    p.remove("shared/address");
    p.apply("");
    assert_eq!(p.read("shared/address"), "new");
    p.run("destroy --auto-approve");
    assert!(!p.exists("shared/address"));
}

#[test]
fn two_envs_that_write_one_path_each_see_their_own() {
    let p = Project::new("tofu");
    let envs = "env \"dev\" {}\nenv \"prod\" {}\n".to_owned();
    p.write(
        "Buildfile",
        envs + &stack("net", &["inputs = { v = env.name }"])
            + &stack("app", &["after = [\"net\"]"]),
    );
    p.write(NET, variable("v", &[]) + &local_file("var.v"));
    p.write(
        "stacks/app/main.tf",
        output("try(file(\"../../shared/address\"), \"none\")"),
    );
    p.apply("net").says("both write shared/address");
    p.apply("");
    assert_eq!(
        [p.applied("app@dev", "o"), p.applied("app@prod", "o")],
        ["dev", "prod"]
    );
    p.run("build --refresh --detailed-exitcode");
}

#[test]
fn a_provisioner_adds_to_a_file_and_replaces_none_unseen() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        "env \"dev\" {}\n".to_owned() + &stack("net", &[]),
    );
    p.script(
        "stacks/net/note.sh",
        "echo new >>../../unseen; echo new >../../made",
    );
    p.write(NET, provisioner("x", "echo second >>../../log; ./note.sh"));
    p.write("log", "first\n");
    p.write("unseen", "by hand\n");
    p.apply("").says("unseen was not replaced");
    assert_eq!(
        [p.read("log"), p.read("made"), p.read("unseen")],
        ["first\nsecond\n", "new\n", "by hand\n"]
    );
}

fn a_downloaded_modules_path_is_as_by_hand(p: &mut Project) {
    let library = p.clone("library");
    library.write("main.tf", data("x", "\"${path.module}/code.zip\""));
    library.commit();
    p.write(
        NET,
        module("m", &format!("git::file://{}", library.root.display()), &[]),
    );
    p.by_hand("stacks/net", "apply -auto-approve");
    p.run("build --detailed-exitcode");
    p.by_hand("stacks/net", "plan -detailed-exitcode");
    p.remove("stacks/net/.terraform");
    p.run("build --refresh --detailed-exitcode");
}

fn a_mirror_has_the_tests(p: &mut Project) {
    p.write(
        "Buildfile",
        "env \"dev\" {}\n".to_owned() + &stack("net", &[]),
    );
    p.write(NET, data("x", "1"));
    p.write("fixtures/setup/main.tf", output("1"));
    let test = "run \"setup\" {\n module {\n source = \"../../fixtures/setup\"\n }\n}\nrun \"r\" {\n command = plan\n assert {\n condition = terraform_data.x.input == 1\n error_message = \"is wrong\"\n }\n}\n";
    p.write("stacks/net/tests/a.tftest.hcl", test);
    p.run("run net@dev -- test").says("2 passed");
    p.write(NET, data("x", "2"));
    p.fails("run net@dev -- test").says("is wrong");
}

#[test]
fn what_a_provisioner_writes_after_tfgraph_was_killed_arrives_with_the_next_run() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        "env \"dev\" {}\n".to_owned() + &stack("app", &[]),
    );
    let line = "touch $SCRATCH/began; until [ -e $SCRATCH/killed ]; do sleep 0.05; done; echo new >endpoint";
    p.write("stacks/app/main.tf", provisioner("x", line));
    let killed = p.spawn("apply --auto-approve");
    wait_until("the provisioner runs", || p.exists("../began"));
    killed.signal(rustix::process::Signal::KILL);
    p.write("../killed", "");
    killed.finish();
    p.apply("");
    assert_eq!(p.read("stacks/app/endpoint"), "new\n");
}
