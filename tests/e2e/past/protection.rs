//! Protection follows a resource, and a pattern that protects nothing is an error.

use super::*;

const PROTECT_DB: &str = "protect_resources = [\"terraform_data.db\"]";

fn replaced_by(name: &str, trigger: u8) -> String {
    logged(name).replacen("{\n", &format!("{{\ntriggers_replace = {trigger}\n"), 1)
}

#[test]
fn a_protected_unit_does_not_lose_all_its_resources() {
    let p = Project::new("tofu");
    p.write("Buildfile", stack("app", &["protect = true"]));
    p.write(APP, logged("db") + &output("1"));
    p.apply("");
    for code in [output("1"), data("other", "1")] {
        p.write(APP, code);
        p.run("build").says("REFUSED");
        p.fails("apply --auto-approve").says("it is protected");
    }
}

#[test]
fn it_follows_a_rename_in_the_code() {
    let p = Project::new("tofu");
    p.write("Buildfile", stack("app", &[PROTECT_DB]));
    p.write(APP, replaced_by("db", 1));
    p.apply("");
    p.write(
        APP,
        replaced_by("main", 2) + "moved {\nfrom = terraform_data.db\nto = terraform_data.main\n}\n",
    );
    p.fails("apply --auto-approve")
        .says("names: terraform_data.main");
}

#[test]
fn it_follows_a_move_to_another_stack() {
    let p = Project::new("tofu");
    let head = p.states_by_name() + &stack("net", &[]);
    p.write("Buildfile", head.clone() + &stack("app", &[PROTECT_DB]));
    p.write(APP, replaced_by("db", 1));
    p.write("stacks/net/main.tf", output("1"));
    apply_on_main(&p);
    p.remove("stacks/app");
    p.append("stacks/net/main.tf", replaced_by("main", 2));
    p.write(
        "Buildfile",
        head + &moved(
            "app",
            "net",
            "resources = { \"terraform_data.db\" = \"terraform_data.main\" }\n",
        ),
    );
    fresh(&p)
        .fails("apply --since main --auto-approve")
        .says("names: terraform_data.main");
    assert_eq!(events(&p), "made ");
}

#[test]
fn a_pattern_must_match_in_one_of_its_units() {
    let p = Project::new("tofu");
    let stacks = stack("app", &[]) + &stack("net", &[]);
    p.write(
        "Buildfile",
        format!("defaults {{\n{PROTECT_DB}\n}}\n{stacks}"),
    );
    p.write(APP, module("m", "../../modules/db", &[]));
    p.write("modules/db/main.tf", data("db", "1"));
    p.write("stacks/net/main.tf", output("1"));
    p.run("build net");
    p.write(
        "Buildfile",
        stack("app", &[PROTECT_DB]) + &stack("net", &[PROTECT_DB]),
    );
    p.fails("build")
        .says("net: `terraform_data.db` in `protect_resources` matches no resource");
}

#[test]
fn an_included_buildfile_is_no_root() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        "project {\n  include = [\"live/*/Buildfile\"]\n}\ndefaults {\n  protect = true\n}\n",
    );
    p.write("live/prod/Buildfile", "");
    p.write("live/prod/db/main.tf", logged("db"));
    p.write("other/Buildfile", "");
    p.write("other/db/main.tf", output("1"));
    p.apply("live/prod/db");
    p.fails("-C live/prod/db destroy --auto-approve")
        .says("protected");
    assert_eq!(p.statuses("-C other build"), ["db planned"]);
}

#[test]
fn a_pattern_that_leaves_with_its_resource_still_protects() {
    let p = Project::new("tofu");
    let head = p.states_by_name();
    p.write(
        "Buildfile",
        head.clone() + &stack("app", &[PROTECT_DB]) + &stack("net", &[]),
    );
    p.write(APP, logged("db") + &data("keep", "1"));
    p.write("stacks/net/main.tf", output("1"));
    apply_on_main(&p);
    p.write(
        "Buildfile",
        head + &stack("app", &[]) + &stack("net", &[PROTECT_DB]),
    );
    p.write(APP, data("keep", "1"));
    p.append("stacks/net/main.tf", logged("db"));
    fresh(&p)
        .fails("apply app --since main --auto-approve")
        .says("names: terraform_data.db");
    p.fails("apply app --auto-approve")
        .says("names: terraform_data.db");
}

#[test]
fn it_outlasts_the_revert_of_a_move() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        p.states_by_name() + &stack("app", &[PROTECT_DB]) + &stack("net", &[]),
    );
    p.write(APP, logged("db") + &data("keep", "1"));
    p.write("stacks/net/main.tf", data("keep", "1"));
    apply_on_main(&p);
    p.append(
        "Buildfile",
        moved(
            "app",
            "net",
            "resources = { \"terraform_data.db\" = \"terraform_data.db\" }\n",
        ),
    );
    p.write(APP, data("keep", "1"));
    p.append("stacks/net/main.tf", logged("db"));
    apply_on_main(&p);
    p.git("revert --no-commit HEAD");
    fresh(&p)
        .fails("apply net --since main --auto-approve")
        .says("names: terraform_data.db");
}
