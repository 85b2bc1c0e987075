//! A secret stays hidden when it is old, transformed, or known only to the engine.

use crate::support::*;

const APP: &str = "stacks/app/main.tf";
const MARKER: &str = "marker/7be41d";

fn trigger(name: &str, expression: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n  triggers_replace = {expression}\n}}\n")
}

/// All that a command prints and reports, whatever its status.
fn published(p: &Project, args: &str) -> String {
    let printed = p
        .attempt(&format!(
            "{args} --report markdown=../plan.md --report json=../plan.json"
        ))
        .text();
    printed + &p.read("../plan.md") + &p.read("../plan.json")
}

#[track_caller]
fn assert_hidden(text: &str) {
    assert!(text.contains("terraform_data."), "{text}");
    assert!(!text.to_lowercase().contains("7be41d"), "{text}");
}

#[test]
fn one_from_the_environment_is_hidden_by_place_also_after_its_rotation() {
    for (name, settings) in [
        (
            "API_TOKEN",
            "inputs = { db_password = getenv(\"API_TOKEN\") }",
        ),
        ("TF_VAR_db_password", ""),
    ] {
        let p = &mut Project::new("tofu");
        p.set(name, MARKER);
        p.write("Buildfile", stack("app", &[settings]));
        p.write(
            APP,
            variable("db_password", &[]) + &trigger("x", "split(\"/\", upper(var.db_password))"),
        );
        assert_hidden(&published(p, "apply --auto-approve"));
        p.set(name, "the/next-one");
        assert_hidden(&published(&p.clone("fresh"), "build"));
    }
}

on_both_engines!(
    one_that_is_no_longer_passed_stays_hidden,
    one_that_a_provider_has_made_is_searched_for
);

fn one_that_is_no_longer_passed_stays_hidden(p: &mut Project) {
    p.write("../password", MARKER);
    let value = format!("file(\"{}/password\")", p.scratch.display());
    p.write(
        "stacks/db/main.tf",
        format!("output \"o\" {{\n  value = {value}\n  sensitive = true\n}}\n"),
    );
    p.write(
        "Buildfile",
        stack("db", &[]) + &stack("app", &["inputs = { v = stack.db.o }"]),
    );
    p.write(APP, variable("v", &[]) + &trigger("x", "[upper(var.v)]"));
    p.write(".gitignore", "*.tfstate*\n");
    p.commit();
    p.apply("");

    p.write("Buildfile", stack("db", &[]) + &stack("app", &[]));
    let renamed =
        trigger("y", "1") + "moved {\nfrom = terraform_data.x\nto = terraform_data.y\n}\n";
    let forgotten =
        "removed {\nfrom = terraform_data.x\nlifecycle {\ndestroy = false\n}\n}\n".to_owned();
    for (code, clone) in [
        (trigger("x", "1"), "edited"),
        (renamed, "renamed"),
        (forgotten, "forgotten"),
    ] {
        p.write(APP, code);
        assert_hidden(&published(&p.clone(clone), "build --since main"));
    }
}

fn one_that_a_provider_has_made_is_searched_for(p: &mut Project) {
    let generated = "resource \"random_password\" \"p\" {\n  length = 20\n  special = false\n}\n";
    p.write(
        APP,
        generated.to_owned() + &provisioner("x", "false ${random_password.p.result}"),
    );
    let failed = published(p, "apply --auto-approve");
    p.write(
        "Buildfile",
        shell_hook("policy", "after_plan", "cat $TFGRAPH_PLAN_JSON; false"),
    );
    let judged = published(p, "build");

    let state: serde_json::Value =
        serde_json::from_str(&p.read("stacks/app/terraform.tfstate")).unwrap();
    let password = state["resources"][0]["instances"][0]["attributes"]["result"]
        .as_str()
        .unwrap();
    assert!(
        failed.contains("provisioner error") && !failed.contains(password),
        "{failed}"
    );
    assert!(
        judged.contains("resource_changes") && !judged.contains(password),
        "{judged}"
    );
}
