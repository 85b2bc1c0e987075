//! A directory that cannot be looked into may hold a stack, and that stack may read any other.

use super::{CLOSED, NAMES_ONLY, as_user, unreadable};
use crate::support::*;

const EXCLUDE: &str = "project {\n  exclude = [\"volume\"]\n}\n";
const DESTROY_REMOVED: &str = "apply --since main --destroy-removed --auto-approve";

fn state_of(p: &Project, name: &str) -> String {
    format!("{}/{name}.tfstate", p.scratch.display())
}

/// A stack whose state lies outside the project, and whose resource says when it is destroyed.
fn write_stack(p: &Project, dir: &str, name: &str) {
    let path = format!("path = {:?}", state_of(p, name));
    let code = backend("local", &[&path]) + &farewell(name) + &output("1");
    p.write(&format!("{dir}/main.tf"), code);
}

#[test]
fn build_and_list_name_it() {
    let p = Project::new("tofu");
    write_stack(&p, "app", "app");
    write_stack(&p, "teams/billing", "billing");
    for mode in [CLOSED, NAMES_ONLY] {
        let _restricted = unreadable(&p, "teams", mode);
        for command in ["list", "build"] {
            as_user(&p, command).says("teams").says("app");
        }
    }
    assert_eq!(p.planned(""), ["teams/billing"]);
    p.assert_no_work();
}

#[test]
fn nothing_is_destroyed_under_a_reader_that_cannot_be_seen() {
    let p = Project::new("tofu");
    write_stack(&p, "net", "net");
    write_stack(&p, "teams/billing", "billing");
    p.append(
        "teams/billing/main.tf",
        remote_state("net", &state_of(&p, "net"))
            + &data("x", "data.terraform_remote_state.net.outputs.o"),
    );
    p.apply("");

    // A fresh clone has no record of the reader.
    let fresh = p.clone("fresh");
    for mode in [CLOSED, NAMES_ONLY] {
        let _restricted = unreadable(&fresh, "teams", mode);
        as_user(&fresh, "destroy net --auto-approve")
            .exited(1)
            .says("teams");
    }
    assert!(!p.exists("../gone"));
}

#[test]
fn a_stack_that_cannot_be_seen_is_not_taken_for_removed() {
    let p = Project::new("tofu");
    write_stack(&p, "app", "app");
    write_stack(&p, "teams/billing", "billing");
    p.apply("");
    p.commit();
    for (dir, mode) in [
        ("teams", CLOSED),
        ("teams", NAMES_ONLY),
        ("teams/billing", CLOSED),
    ] {
        let _restricted = unreadable(&p, dir, mode);
        as_user(&p, DESTROY_REMOVED).exited(1).says(dir);
    }
    assert!(!p.exists("../gone"));
}

#[test]
fn destroy_goes_on_once_it_is_excluded() {
    let p = Project::new("tofu");
    write_stack(&p, "app", "app");
    p.apply("");
    p.write("volume/database", "rows");
    let _restricted = unreadable(&p, "volume", CLOSED);
    as_user(&p, "destroy --auto-approve")
        .exited(1)
        .says("volume");
    assert!(!p.exists("../gone"));

    p.write("Buildfile", EXCLUDE);
    as_user(&p, "list").exited(0).never_says("volume");
    as_user(&p, "destroy --auto-approve").exited(0);
    assert_eq!(p.read("../gone"), "app\n");
}

#[test]
fn a_removed_stack_is_destroyed_once_it_is_excluded() {
    let p = Project::new("tofu");
    write_stack(&p, "app", "app");
    write_stack(&p, "old", "old");
    p.apply("");
    p.commit();
    p.remove("old");
    p.write("volume/database", "rows");
    let _restricted = unreadable(&p, "volume", CLOSED);
    as_user(&p, DESTROY_REMOVED).exited(1).says("volume");
    assert!(!p.exists("../gone"));

    p.write("Buildfile", EXCLUDE);
    as_user(&p, DESTROY_REMOVED).exited(0);
    assert_eq!(p.read("../gone"), "old\n");
}
