//! `destroy = true`, and `--since REF --destroy-removed`.

use crate::support::*;

const READS_NET: &str = "inputs = { v = stack.net.o }";

/// `keep`, and `app` which reads `net`, applied and committed. Gives the Buildfile's start.
fn three(p: &Project, net: &[&str]) -> String {
    let head = p.states_by_name() + &stack("keep", &[]);
    p.write(
        "Buildfile",
        format!("{head}{}{}", stack("net", net), stack("app", &[READS_NET])),
    );
    p.write("stacks/keep/main.tf", data("x", "1"));
    p.write(
        "stacks/net/main.tf",
        farewell("net") + &output("terraform_data.net.id"),
    );
    p.write(
        "stacks/app/main.tf",
        variable("v", &[]) + &data("x", "var.v") + &farewell("app"),
    );
    p.write("../gone", "");
    p.apply("");
    p.commit();
    head
}

fn gone(p: &Project) -> String {
    p.read("../gone").replace('\n', " ")
}

on_both_engines!(
    doomed_units_go_after_their_readers_and_stay_gone,
    a_doomed_unit_waits_for_its_former_reader_also_in_a_fresh_clone,
    removed_units_are_destroyed_by_their_old_code,
    protect_counts_as_it_stood,
    a_removed_unit_goes_after_its_former_reader_is_applied,
    what_a_removed_unit_read_outlives_it,
    what_moves_out_of_a_removed_unit_is_not_destroyed
);

fn doomed_units_go_after_their_readers_and_stay_gone(p: &mut Project) {
    let head = three(p, &[]);
    p.write(
        "Buildfile",
        format!(
            "{head}{}{}",
            stack("net", &["destroy = true"]),
            stack("app", &[READS_NET])
        ),
    );
    p.run("build")
        .says("would be REFUSED")
        .says("still depend on it: app");
    p.fails("apply --auto-approve")
        .says("still depend on it: app");
    p.replace(
        "Buildfile",
        READS_NET,
        &format!("{READS_NET}\ndestroy = true\nprotect = true"),
    );
    p.fails("apply --auto-approve").says("protected");
    assert_eq!(gone(p), "");

    p.replace("Buildfile", "protect = true", "");
    p.run("build --report json=../review.json")
        .never_says("REFUSED")
        .says("2 to destroy");
    assert_eq!(
        p.clone("merged")
            .statuses("apply --reviewed ../review.json"),
        ["app destroyed", "keep unchanged", "net destroyed"]
    );
    assert_eq!(gone(p), "app net ");
    p.run("build --detailed-exitcode --report json=../again.json");
    p.assert_no_work();
    p.run("explain net");
    assert_eq!(
        p.statuses("apply --reviewed ../again.json"),
        ["app unchanged", "keep unchanged", "net unchanged"]
    );
}

fn a_doomed_unit_waits_for_its_former_reader_also_in_a_fresh_clone(p: &mut Project) {
    let head = three(p, &[]);
    p.write(
        "Buildfile",
        format!(
            "{head}{}{}",
            stack("net", &["destroy = true"]),
            stack("app", &["inputs = { v = 1 }"])
        ),
    );
    let clone = p.clone("ci");
    clone.break_next("apply", "no quota");
    assert_eq!(
        clone.statuses("apply --auto-approve"),
        ["app failed", "keep unchanged", "net skipped"]
    );
    assert_eq!(
        clone.statuses("apply --auto-approve"),
        ["app applied", "keep unchanged", "net destroyed"]
    );
}

fn removed_units_are_destroyed_by_their_old_code(p: &mut Project) {
    let head = three(p, &[]);
    p.script("stacks/net/bye.sh", "echo script >>$SCRATCH/gone");
    p.write("modules/m/main.tf", farewell("module"));
    p.append("stacks/net/main.tf", module("m", "../../modules/m", &[]));
    p.replace("stacks/net/main.tf", "echo net >>$SCRATCH/gone", "./bye.sh");
    p.apply("");
    p.commit();
    p.write("Buildfile", head);
    for dir in ["stacks/net", "stacks/app", "modules"] {
        p.remove(dir);
    }
    let clone = p.clone("ci");
    clone
        .run("build --since main")
        .says("tfgraph apply --since main --destroy-removed");
    clone.fails("build --destroy-removed").says("--since");
    clone
        .run("build --since main --destroy-removed --report json=../review.json")
        .says("it was removed")
        .never_says("changed during");
    assert_eq!(
        clone.statuses("build --since main --destroy-removed"),
        ["app cached", "net cached"]
    );
    assert_eq!(gone(p), "");
    assert_eq!(
        p.statuses("apply --since main --destroy-removed --fail-fast --reviewed ../review.json"),
        ["app destroyed", "net destroyed"]
    );
    assert!(
        ["app script module ", "app module script "].contains(&gone(p).as_str()),
        "{}",
        gone(p)
    );
    assert!(!p.exists("stacks/net"));
    p.run("build").never_says("is gone");
}

fn protect_counts_as_it_stood(p: &mut Project) {
    let head = three(p, &["protect = true"]);
    p.write("Buildfile", head);
    p.remove("stacks/net");
    p.remove("stacks/app");
    p.append("stacks/keep/main.tf", data("new", "1"));
    p.fails("apply --since main --destroy-removed --auto-approve")
        .says("`net` was protected");
    assert_eq!(
        p.statuses("build --since main --destroy-removed"),
        ["app failed", "keep planned", "net failed"]
    );
    assert_eq!((gone(p).as_str(), p.count("apply")), ("", 3));
}

fn a_removed_unit_goes_after_its_former_reader_is_applied(p: &mut Project) {
    let head = three(p, &[]);
    p.write("Buildfile", head + &stack("app", &["inputs = { v = 1 }"]));
    p.remove("stacks/net");
    let clone = p.clone("ci");
    clone
        .fails("apply --since main --destroy-removed --auto-approve --exclude app")
        .says("still depend on the selection: app");
    assert_eq!(
        clone.statuses("apply --since main --destroy-removed --auto-approve"),
        ["app applied", "net destroyed"]
    );
}

fn what_a_removed_unit_read_outlives_it(p: &mut Project) {
    let head = three(p, &[]);
    p.write("Buildfile", head + &stack("net", &["destroy = true"]));
    p.remove("stacks/app");
    p.fails("destroy net --auto-approve")
        .says("`app`, which was removed, depends on `net`");
    let clone = p.clone("ci");
    let apply = "apply --since main --destroy-removed --auto-approve";
    assert_eq!(clone.statuses(apply), ["app destroyed", "net failed"]);
    assert_eq!(clone.statuses(apply), ["app unchanged", "net destroyed"]);
    assert_eq!(gone(p), "app net ");
}

fn what_moves_out_of_a_removed_unit_is_not_destroyed(p: &mut Project) {
    let head = three(p, &[]) + &stack("net", &[]);
    let block = "moved {\n from = \"app\"\n to = \"keep\"\n resources = { \"terraform_data.app\" = \"terraform_data.app\" }\n}\n";
    p.write("Buildfile", head + block);
    p.remove("stacks/app");
    p.append("stacks/keep/main.tf", farewell("app"));
    assert_eq!(
        p.units("build --since main --destroy-removed")["app"]["changes"]["destroy"],
        1
    );
    p.fails("apply --since main --destroy-removed --auto-approve --exclude keep")
        .says("gives resources to `keep`");
    assert_eq!(
        p.statuses("apply --since main --destroy-removed --auto-approve"),
        ["app destroyed", "keep applied"]
    );
    assert_eq!(gone(p), "");
    p.run("build --detailed-exitcode");
}
