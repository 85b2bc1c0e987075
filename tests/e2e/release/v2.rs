//! What the second release stored still opens.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::{APP, NET, assert_quiet_build, fixture, read_fixture, report, restore};
use crate::support::*;

fn restored(name: &str) -> Project {
    let p = Project::new("tofu");
    restore(&p, &format!("v2/{name}"));
    p
}

/// The id of `net`'s resource, read from a state file without tfgraph.
fn vpc_in(state: &str) -> Value {
    let state: Value = serde_json::from_str(state).unwrap();
    let id = &state["resources"][0]["instances"][0]["attributes"]["id"];
    assert!(id.is_string(), "{state:#}");
    id.clone()
}

fn rescued_state(p: &Project) -> (String, PathBuf) {
    let named = |file: PathBuf| {
        let name = file.file_name()?.to_str()?.to_owned();
        name.starts_with("errored-").then_some((name, file))
    };
    p.files("stacks/net").into_iter().find_map(named).unwrap()
}

/// They do not bind the variables behind an unknown.
#[test]
fn its_reports_are_sent_back_for_a_new_build() {
    let p = restored("checkout");
    p.replace(APP, "small", "large");
    for name in ["create", "update"] {
        p.fails(&format!("apply --reviewed {}", report(&p, "v2", name)))
            .says("from an earlier tfgraph")
            .says("tfgraph build");
    }
    assert_eq!(p.count("apply"), 0);
}

#[test]
fn its_reports_are_merged() {
    let p = Project::new("tofu");
    p.run(&format!(
        "ci merge {} --report markdown=../plan.md --report json=../plan.json",
        report(&p, "v2", "create")
    ));
    assert!(p.read("../plan.md").contains("terraform_data.certificate"));
    p.copy_from(&fixture("v2/project"));
    p.fails("apply --reviewed ../plan.json")
        .says("from an earlier tfgraph");
}

#[test]
fn its_record_of_state_addresses_is_found() {
    let p = restored("checkout");
    let vpc = vpc_in(&p.read("stacks/net/former.tfstate"));
    p.replace(NET, "former.tfstate", "present.tfstate");
    p.fails("apply --auto-approve net")
        .says("former.tfstate")
        .says("migrate");
    assert_eq!(p.count("apply"), 0);
    p.run("migrate net --auto-approve");
    assert_eq!(vpc_in(&p.read("stacks/net/present.tfstate")), vpc);
    p.run("build net --detailed-exitcode");
}

#[test]
fn its_record_of_a_unit_that_is_gone_is_found() {
    let p = restored("checkout");
    p.remove(APP);
    p.write("Buildfile", stack("net", &[]));
    p.run("clean");
    p.run("build").says("app@dev");
}

#[test]
fn its_record_of_readers_is_found() {
    let p = restored("checkout");
    p.replace("Buildfile", "stack.net.vpc", "\"none\"");
    p.fails("destroy net --auto-approve").says("app@dev");
    assert_eq!(p.count("apply"), 0);
}

#[test]
fn its_record_of_where_secrets_went_is_found() {
    let p = restored("checkout");
    p.write(APP, variable("vpc", &[]));
    p.run("show app@dev")
        .says("terraform_data.login")
        .never_says("correct-horse-battery");
}

#[test]
fn its_record_of_a_hook_that_failed_is_found() {
    let p = restored("unannounced");
    p.apply("net");
    p.apply("net");
    assert_eq!(p.read("../announced"), "net\n");
    assert_eq!(p.count("apply"), 0);
}

#[test]
fn its_rescued_state_stops_an_apply_until_it_is_pushed() {
    let p = restored("rescued");
    let (name, file) = rescued_state(&p);
    let vpc = vpc_in(&fs::read_to_string(&file).unwrap());
    p.fails("apply --auto-approve net").says(&name);
    p.run(&format!("run net -- state push {}", file.display()));
    assert_eq!(p.statuses("apply --auto-approve net"), ["net unchanged"]);
    assert_eq!(p.count("apply"), 0);
    assert_eq!(p.applied("net", "vpc"), vpc);
}

/// The file stays behind in a directory that no unit has, so only the record knows of it.
#[test]
fn its_record_of_a_rescued_state_is_found() {
    let p = restored("rescued");
    let (name, _) = rescued_state(&p);
    p.rename(NET, "stacks/elsewhere/main.tf");
    p.replace("stacks/elsewhere/main.tf", "former", "../net/former");
    p.replace("Buildfile", "stacks/net", "stacks/elsewhere");
    p.fails("apply --auto-approve net").says(&name);
    assert_eq!(p.count("apply"), 0);
}

#[test]
fn its_finished_move_is_not_done_again() {
    let p = restored("moved");
    let states = || ["net", "network"].map(|it| p.read(&format!("stacks/{it}/former.tfstate")));
    let before = states();
    assert_eq!(
        p.statuses("apply --auto-approve network"),
        ["network unchanged"]
    );
    assert_eq!(states(), before);
}

#[test]
fn its_marked_state_stops_the_code_from_before_the_move() {
    let p = Project::new("tofu");
    p.copy_from(&fixture("v2/project"));
    p.write(
        "stacks/net/former.tfstate",
        read_fixture("v2/moved/stacks/net/former.tfstate"),
    );
    p.fails("apply --auto-approve net")
        .says("have moved to `network`");
    assert_eq!(p.count("apply"), 0);
}

#[test]
fn its_backup_of_a_moved_state_outlives_clean_and_can_be_put_back() {
    let p = restored("moved");
    let vpc = vpc_in(&p.read("stacks/network/former.tfstate"));
    p.run("clean");
    let backups = p.files(".tfgraph/backups");
    assert_eq!(backups.len(), 1);

    p.remove("stacks/network/former.tfstate");
    p.by_hand(
        "stacks/network",
        &format!("state push {}", backups[0].display()),
    );
    p.run("build network --detailed-exitcode");
    assert_eq!(p.applied("network", "vpc"), vpc);
}

#[test]
fn the_products_in_its_mirrors_are_kept_and_found() {
    let p = restored("checkout");
    super::assert_product_is_found(&p);
}

#[test]
fn clean_keeps_the_products_in_its_mirrors() {
    let p = restored("checkout");
    super::assert_clean_keeps_product(&p);
}

#[test]
fn its_local_cache_gives_hits_or_silent_misses() {
    assert_quiet_build(&restored("checkout"), false);
}
