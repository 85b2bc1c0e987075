//! What the first release stored still opens. Its reports are no reviews, since they say nothing of
//! old values, provisioners, hooks or where providers act.

use std::fs;

use super::{APP, NET, assert_quiet_build, files_named, fixture, read_fixture, report, restore};
use crate::support::*;

#[track_caller]
fn assert_sent_back(p: &Project, report: &str) {
    let refusal = p.fails(&format!("apply --reviewed {report}")).text();
    assert!(
        refusal
            .lines()
            .any(|line| line.contains("hint:") && line.contains("tfgraph build")),
        "{refusal}"
    );
    assert_eq!(p.count("apply"), 0);
}

on_both_engines!(
    its_report_of_new_units_is_sent_back,
    its_report_of_an_update_is_sent_back
);

fn its_report_of_new_units_is_sent_back(p: &mut Project) {
    p.copy_from(&fixture("v1/project"));
    assert_sent_back(p, &report(p, "v1", "create"));
}

fn its_report_of_an_update_is_sent_back(p: &mut Project) {
    restore(p, "v1/checkout");
    p.remove(".tfgraph");
    p.replace(APP, "small", "large");
    assert_sent_back(p, &report(p, "v1", "update"));

    p.run("build --report json=../review.json");
    let statuses = p.statuses("apply --reviewed ../review.json");
    assert_eq!(statuses, ["app@dev applied", "net unchanged"]);
}

#[test]
fn its_reports_are_merged_and_prove_no_more_for_it() {
    let p = Project::new("tofu");
    p.run(&format!(
        "ci merge {} --report markdown=plan.md --report json=plan.json",
        report(&p, "v1", "create")
    ));
    assert!(p.read("plan.md").contains("terraform_data.certificate"));
    p.copy_from(&fixture("v1/project"));
    assert_sent_back(&p, "plan.json");
}

#[test]
fn its_memory_of_state_addresses_is_found() {
    let p = Project::new("tofu");
    restore(&p, "v1/checkout");
    p.replace(NET, "former.tfstate", "present.tfstate");
    p.fails("apply --auto-approve net")
        .says("former.tfstate")
        .says("migrate");
    assert_eq!(p.count("apply"), 0);
    p.run("migrate net --auto-approve");
    p.run("build net --detailed-exitcode");
}

#[test]
fn its_memory_of_a_unit_that_is_gone_is_found() {
    let p = Project::new("tofu");
    restore(&p, "v1/checkout");
    p.remove(APP);
    p.write("Buildfile", stack("net", &[]));
    p.run("clean");
    p.run("build").says("app@dev");
}

#[test]
fn its_rescued_state_stops_an_apply_until_it_is_pushed() {
    let p = Project::new("tofu");
    p.copy_from(&fixture("v1/project"));
    let rescued = fs::read_dir(fixture("v1/rescued")).unwrap().next().unwrap();
    let rescued = rescued.unwrap();
    let name = rescued.file_name().into_string().unwrap();
    let file = p.path("stacks/net").join(&name);
    fs::copy(rescued.path(), &file).unwrap();

    p.fails("apply --auto-approve net").says(&name);
    p.run(&format!("run net -- state push {}", file.display()));
    assert_eq!(p.statuses("apply --auto-approve net"), ["net unchanged"]);
    assert_eq!(p.count("apply"), 0);
}

#[test]
fn an_unsaved_state_in_its_mirror_stops_an_apply() {
    let p = Project::new("tofu");
    restore(&p, "v1/checkout");
    let state = p.path("stacks/app/terraform.tfstate.d/dev/terraform.tfstate");
    let product = files_named(&p, "certificate.pem").remove(0);
    fs::rename(state, product.with_file_name("errored.tfstate")).unwrap();
    p.fails("apply --auto-approve").says("errored");
    assert_eq!(p.count("apply"), 0);
}

#[test]
fn the_products_in_its_mirrors_are_kept_and_found() {
    let p = Project::new("tofu");
    restore(&p, "v1/checkout");
    super::assert_product_is_found(&p);
}

#[test]
fn clean_keeps_the_products_in_its_mirrors() {
    let p = Project::new("tofu");
    restore(&p, "v1/checkout");
    super::assert_clean_keeps_product(&p);
}

#[test]
fn its_local_cache_gives_hits_or_silent_misses() {
    let p = Project::new("tofu");
    restore(&p, "v1/checkout");
    assert_quiet_build(&p, false);
    assert_eq!(p.read("stamp.txt"), "stamped\n");
}

#[test]
fn its_shared_cache_gives_hits_or_silent_misses() {
    let mut p = Project::new("tofu");
    p.copy_from(&fixture("v1/shared"));
    p.rename("store", "../store");
    p.remove("key");
    p.copy_from(&fixture("v1/project"));
    let url = format!("file://{}/store", p.scratch.display());
    p.set("TFGRAPH_CACHE_URL", &url);
    p.set("TFGRAPH_CACHE_KEY", read_fixture("v1/shared/key").trim());
    assert_quiet_build(&p, true);
    assert_eq!(p.read("stamp.txt"), "stamped\n");
}
