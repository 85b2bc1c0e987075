//! Only a unit whose declaration git shows deleted is destroyed.

use super::*;

const REMOVE: &str = "apply --since main --destroy-removed --auto-approve";

/// `change` is made to a project that `files` describe; `app` has the one resource that counts.
#[track_caller]
fn assert_events(files: &[(&str, &str)], change: impl Fn(&Project), expected: &str) {
    let p = Project::new("tofu");
    p.write("live/app/main.tf", logged("db") + &state_at(&p, "app"));
    p.write("live/keep/main.tf", output("1") + &state_at(&p, "keep"));
    files.iter().for_each(|(name, text)| p.write(name, text));
    apply_on_main(&p);
    change(&p);
    let finished = fresh(&p).run(REMOVE);
    assert_eq!(events(&p), expected, "{}", finished.text());
    if expected == "made " {
        finished.says("is gone, and its state");
    }
}

const TERRAGRUNT: [(&str, &str); 2] = [
    ("live/app/terragrunt.hcl", ""),
    ("live/keep/terragrunt.hcl", ""),
];
const INCLUDED: [(&str, &str); 2] = [
    (
        "Buildfile",
        "project {\n  include = [\"*.hcl\"]\n  stacks = [\"live/keep\"]\n}\n",
    ),
    ("team.hcl", "stack \"app\" {\n  source = \"live/app\"\n}\n"),
];

#[test]
fn a_unit_that_is_only_left_out_stays() {
    assert_events(&[], |p| p.write(".gitignore", "live/app\n"), "made ");
    assert_events(
        &[],
        |p| p.write("Buildfile", "project {\n  exclude = [\"live/app\"]\n}\n"),
        "made ",
    );
    assert_events(
        &INCLUDED,
        |p| p.replace("Buildfile", "*.hcl", "teams/*.hcl"),
        "made ",
    );
    let leave_out =
        |p: &Project| p.write("Buildfile", "project {\n  exclude = [\"live/app\"]\n}\n");
    assert_events(&TERRAGRUNT, leave_out, "made ");
    assert_events(&[], |p| p.rename("live/app", "live/.parked"), "made ");
}

#[test]
fn a_unit_whose_declaration_is_deleted_goes() {
    assert_events(&[], |p| p.remove("live/app"), "made gone ");
    assert_events(&INCLUDED, |p| p.write("team.hcl", ""), "made gone ");
    assert_events(&TERRAGRUNT, |p| p.remove("live/app"), "made gone ");
}

#[test]
fn a_deleted_env_takes_its_units_along() {
    let p = Project::new("tofu");
    let head = p.states_by_name() + &stack("app", &[]) + "env \"prod\" {}\n";
    p.write("Buildfile", format!("{head}env \"dev\" {{}}\n"));
    p.write(APP, logged("db"));
    apply_on_main(&p);
    p.write("Buildfile", head);
    assert_eq!(fresh(&p).statuses(REMOVE), ["app@dev destroyed"]);
}

#[test]
fn a_copy_of_a_present_units_state_is_not_destroyed() {
    let p = Project::new("tofu");
    p.write("app/main.tf", logged("db") + &state_at(&p, "app"));
    p.apply("");
    p.write("../states/web.tfstate", p.read("../states/app.tfstate"));
    p.write("web/main.tf", logged("db") + &state_at(&p, "web"));
    p.commit();
    p.remove("app");
    let refused = fresh(&p).fails(REMOVE);
    refused.says("`web` has one of its objects too");
    p.write("Buildfile", printed_block(&refused));
    fresh(&p).run(REMOVE);
    assert_eq!(events(&p), "made ");
}
