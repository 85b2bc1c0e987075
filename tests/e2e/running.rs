//! Where the engine runs: in place or in a mirror, with no state in `.tfgraph/`, and beside other
//! processes.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

fn states_in_the_work_directory(p: &Project) -> Vec<std::path::PathBuf> {
    let holds_resources = |file: &std::path::PathBuf| {
        std::fs::read_to_string(file).is_ok_and(|text| text.contains("\"instances\""))
    };
    p.files(".tfgraph")
        .into_iter()
        .filter(holds_resources)
        .collect()
}

on_both_engines!(
    a_plain_unit_runs_in_place_and_leaves_git_clean,
    a_mirror_holds_the_inputs_and_nothing_that_is_gone,
    no_state_lives_in_the_work_directory,
    a_new_lock_file_is_copied_back_and_providers_are_shared,
    settings_of_an_init_by_hand_are_not_lost,
    anything_damaged_in_the_work_directory_is_rebuilt,
    the_second_process_says_that_it_waits,
    after_a_crash_the_next_run_waits_for_the_surviving_engine,
    at_most_j_engines_run_at_once,
    run_passes_any_command_on_in_order
);

fn a_plain_unit_runs_in_place_and_leaves_git_clean(p: &mut Project) {
    p.write("a/main.tf", output("path.cwd"));
    p.commit();
    p.run("build").says("[a] plan").says("1 planned");
    assert_eq!(p.value("a", "o"), p.path("a").to_str().unwrap());
    assert_eq!(p.git("status --porcelain --ignored"), "!! .tfgraph/\n");
    assert_eq!(
        p.path(".tfgraph").metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert_eq!(p.attempt("build --detailed-exitcode").status, 2);

    p.by_hand("a", "apply -auto-approve");
    let shows = p.count("show");
    p.run("build --detailed-exitcode");
    assert_eq!(
        p.count("show"),
        shows,
        "a plan without changes takes one call"
    );
    assert_eq!(p.run("build").stdout.lines().count(), 1);
    assert_eq!(
        p.json("show a")["output_changes"]["o"]["actions"],
        json!(["no-op"])
    );
}

fn a_mirror_holds_the_inputs_and_nothing_that_is_gone(p: &mut Project) {
    p.write(
        "Buildfile",
        "project { \n overlay = [\"config\"]\n stacks = []\n}\nenv \"dev\" {}\n".to_owned()
            + &stack("a", &[]),
    );
    p.write("config/shared.tf", "locals { shared = \"overlay\" }");
    p.write("config/own.tf", "not even HCL");
    p.write("stacks/a/own.tf.j2", "locals { own = \"{{ env.name }}\" }");
    p.write(
        "real/one/main.tf",
        output("file(\"${path.module}/../name\")"),
    );
    p.write("real/two/main.tf", output("\"two\""));
    p.write("real/name", "one");
    p.write("../far", "far");
    p.symlink("modules/link", "../real/one");
    p.write(
        "stacks/a/main.tf",
        module("m", "../../modules/link", &[])
            + &output("[local.shared, local.own, module.m.o, file(\"../../../far\")]"),
    );
    p.write("stacks/a/extra.tf", data("x", "1"));
    assert_eq!(p.planned(""), ["a@dev"]);
    assert_eq!(p.value("a", "o"), json!(["overlay", "dev", "one", "far"]));

    let mirror = p
        .calls()
        .into_iter()
        .find(|call| call.is("plan"))
        .unwrap()
        .dir;
    let inode = || {
        mirror
            .join("main.tf")
            .metadata()
            .map(|it| (it.ino(), it.ctime_nsec()))
            .unwrap()
    };
    let before = inode();
    p.remove("stacks/a/extra.tf");
    p.symlink("modules/link", "../real/two");
    assert_eq!(p.units("build")["a@dev"]["changes"]["add"], 0);
    assert_eq!(
        (p.value("a", "o")[2].clone(), inode()),
        (json!("two"), before)
    );

    p.write("config/shared.tf", "# a note\nlocals { shared = nope }");
    p.fails("build")
        .says("config/shared.tf:2")
        .never_says("mirror/root");
}

fn no_state_lives_in_the_work_directory(p: &mut Project) {
    p.write(
        "Buildfile",
        r#"
        env "dev" {}
        stack "by_env" { source = "a" }
        stack "by_workspace" {
          source    = "a"
          workspace = "blue"
        }
        stack "by_key" {
          for_each = toset(["k"])
          source   = "a"
        }
        stack "by_path" { source = "b" }
    "#,
    );
    p.write("a/main.tf", provisioner("x", "echo made > product.txt"));
    p.write(
        "b/main.tf",
        data("x", "1") + "terraform {\n backend \"local\" {\n path = \"../states/b.json\"\n }\n}\n",
    );
    p.apply("");
    for state in [
        "a/terraform.tfstate.d/dev",
        "a/terraform.tfstate.d/blue",
        "a/terraform.tfstate.d/by_key/k/dev",
    ] {
        assert!(
            p.read(&format!("{state}/terraform.tfstate"))
                .contains("terraform_data"),
            "{state}"
        );
    }
    assert!(p.read("states/b.json").contains("terraform_data"));
    assert_eq!(
        states_in_the_work_directory(p),
        [] as [std::path::PathBuf; 0]
    );

    p.run("clean");
    assert_eq!(p.read("a/product.txt"), "made\n");
    p.run("build --detailed-exitcode");
}

fn a_new_lock_file_is_copied_back_and_providers_are_shared(p: &mut Project) {
    p.write(
        "Buildfile",
        "env \"a\" {}\nenv \"b\" {}\nenv \"c\" {}\n".to_owned() + &stack("x", &[]),
    );
    p.write(
        "stacks/x/main.tf",
        "resource \"random_id\" \"x\" { byte_length = 1 }",
    );
    assert_eq!(p.planned("-j 3").len(), 3);
    assert!(
        p.read("stacks/x/.terraform.lock.hcl")
            .contains("hashicorp/random")
    );
    assert!(
        p.files(".tfgraph")
            .iter()
            .all(|file| file.metadata().unwrap().len() < 1 << 20),
        "a provider was copied"
    );
    p.assert_no_work();

    let locked = p.read("stacks/x/.terraform.lock.hcl");
    p.append("stacks/x/main.tf", "\nresource \"null_resource\" \"y\" {}");
    assert_eq!(p.planned("").len(), 3);
    assert_eq!(p.read("stacks/x/.terraform.lock.hcl"), locked);
    p.assert_no_work();
    p.run("build --upgrade");
    assert!(
        p.read("stacks/x/.terraform.lock.hcl")
            .contains("hashicorp/null")
    );
    p.assert_no_work();
}

fn settings_of_an_init_by_hand_are_not_lost(p: &mut Project) {
    p.write(
        "a/main.tf",
        data("x", "1") + "terraform {\n backend \"local\" {}\n}\n",
    );
    p.by_hand("a", "init -reconfigure -backend-config=path=real.tfstate");
    let refusal = p.fails("build");
    refusal.says("path = \"real.tfstate\"");
    let block = refusal
        .stderr
        .lines()
        .skip_while(|line| !line.contains("stack \"a\""))
        .take_while(|line| !line.starts_with("hint"));
    p.write("Buildfile", block.collect::<Vec<_>>().join("\n"));
    p.apply("");
    assert!(p.exists("a/real.tfstate") && !p.exists("a/terraform.tfstate"));

    p.write(
        "b/main.tf",
        "terraform {\n backend \"s3\" {\n key = \"k\"\n }\n}\n",
    );
    p.fails("build b")
        .says("partial")
        .says("backend_config = { bucket");
}

fn anything_damaged_in_the_work_directory_is_rebuilt(p: &mut Project) {
    p.write("Buildfile", stack("a", &["isolate = true"]));
    p.write(
        "modules/m/main.tf",
        "resource \"null_resource\" \"x\" {}\n".to_owned() + &output("1"),
    );
    for name in ["a", "b"] {
        p.write(
            &format!("stacks/{name}/main.tf"),
            module("m", "../../modules/m", &[]) + &output("module.m.o"),
        );
    }
    p.write("stacks/a/gone.tf", data("gone", "1"));
    p.run("build");
    p.remove("stacks/a/gone.tf");
    for (round, damage) in [
        |bytes: Vec<u8>| bytes[..bytes.len() / 2].to_vec(),
        |bytes: Vec<u8>| bytes.iter().map(|byte| byte ^ 1).collect(),
    ]
    .iter()
    .enumerate()
    {
        for file in p.files(".tfgraph") {
            std::fs::write(&file, damage(std::fs::read(&file).unwrap())).unwrap();
        }
        p.replace(
            "modules/m/main.tf",
            &format!("= {}", round + 1),
            &format!("= {}", round + 2),
        );
        let units = p.units("build");
        assert_eq!(
            [
                &units["a"]["changes"]["add"],
                &units["stacks/b"]["changes"]["add"]
            ],
            [1, 1],
            "{units:#?}"
        );
        assert_eq!(p.value("a", "o"), round + 2);
        p.assert_no_work();
    }
}

fn the_second_process_says_that_it_waits(p: &mut Project) {
    p.write("a/main.tf", output("1"));
    let pause = p.pause_next("plan");
    let first = p.spawn("build");
    pause.wait_until_reached();
    let mut second = p.spawn("build");
    second.wait_for("waiting for another tfgraph");
    p.run("list");
    drop(pause);
    first.finish().exited(0).says("1 planned");
    second.finish().exited(0).says("1 cached");
}

fn after_a_crash_the_next_run_waits_for_the_surviving_engine(p: &mut Project) {
    p.write("a/main.tf", output("1"));
    let pause = p.pause_next("plan");
    let first = p.spawn("build");
    pause.wait_until_reached();
    first.signal(Signal::KILL);
    first.finish();
    let mut second = p.spawn("build");
    second.wait_for("waiting for an engine");
    drop(pause);
    second.finish().exited(0).says("1 planned");
    p.assert_no_work();
}

fn at_most_j_engines_run_at_once(p: &mut Project) {
    (0..4).for_each(|n| p.write(&format!("s{n}/main.tf"), output("1")));
    p.before_each("plan", "mkdir \"$scratch/busy\" || exit 1; \"$scratch/real/${0##*/}\" \"$@\"; s=$?; rmdir \"$scratch/busy\"; exit $s");
    assert_eq!(p.planned("-j 1").len(), 4);

    // Neither of two plans starts before the other has arrived.
    p.before_each("plan", "touch \"$scratch/at-${PWD##*/}\"; until [ -e \"$scratch/at-s0\" ] && [ -e \"$scratch/at-s1\" ]; do sleep 0.02; done");
    assert_eq!(p.planned("s0 s1 --refresh -j 2").len(), 2);
}

fn run_passes_any_command_on_in_order(p: &mut Project) {
    p.write(
        "Buildfile",
        stack("up", &["inputs = { v = \"given\" }"])
            + &stack("down", &["inputs = { v = stack.up.o }"]),
    );
    ["up", "down"].iter().for_each(|name| {
        p.write(
            &format!("stacks/{name}/main.tf"),
            variable("v", &[]) + &data("x", "1") + &output("var.v"),
        )
    });
    p.fails("run down -- plan").says("up.o");
    p.fails("run -- apply -auto-approve")
        .says("states of 2 units: up, down");
    p.run("run --auto-approve -- apply -auto-approve");
    assert_eq!(p.run("run down -- output -raw o").stdout, "given");
    p.fails("run up -- state show nothing.here");

    let before = p.calls().len();
    p.run("run --auto-approve -- destroy -auto-approve");
    let order: Vec<_> = p
        .calls()
        .into_iter()
        .skip(before)
        .filter(|call| call.is("apply"))
        .map(|call| call.dir)
        .collect();
    assert_eq!(order, [p.path("stacks/down"), p.path("stacks/up")]);
}

#[test]
fn a_setting_that_would_not_last_is_refused() {
    let p = Project::new("tofu");
    p.write("a/main.tf", data("x", "1"));
    for words in [
        "workspace new scratch",
        "workspace select scratch",
        "init -reconfigure -backend-config=path=scratch",
    ] {
        p.fails(&format!("run a -- {words}")).says("would not last");
    }
}
