//! A file that may be absent is not taken for absent where it cannot be read.

use super::{CLOSED, as_user, unreadable};
use crate::support::*;

#[test]
fn what_an_engine_left_by_hand() {
    let p = Project::new("tofu");
    p.write("app/main.tf", backend("local", &[]) + &data("x", "1"));
    p.by_hand("app", "workspace new prod");
    for path in [
        "app/.terraform",
        "app/.terraform/environment",
        "app/.terraform/terraform.tfstate",
    ] {
        let _restricted = unreadable(&p, path, CLOSED);
        as_user(&p, "apply --auto-approve")
            .exited(1)
            .says("cannot read app/.terraform/");
    }
}

#[test]
fn an_optional_variable_file_of_terragrunt() {
    let p = Project::new("tofu");
    let arguments = "commands = get_terraform_commands_that_need_vars()\noptional_var_files = [\"${get_terragrunt_dir()}/../../vars/app.tfvars\"]";
    p.write(
        "live/app/terragrunt.hcl",
        format!("terraform {{\nextra_arguments \"v\" {{\n{arguments}\n}}\n}}\n"),
    );
    p.write(
        "live/app/main.tf",
        variable("n", &["default = 0"]) + &output("var.n"),
    );
    p.write("vars/app.tfvars", "n = 2\n");
    p.run("build");
    assert_eq!(p.value("live/app", "o"), 2);
    let _restricted = unreadable(&p, "vars", CLOSED);
    as_user(&p, "build").exited(1).says("vars/app.tfvars");
}

#[test]
fn the_source_of_a_broken_terragrunt_unit_is_not_applied_as_a_stack() {
    let p = Project::new("tofu");
    p.write("catalog/db/main.tf", data("x", "1"));
    p.write(
        "live/db/terragrunt.hcl",
        "terraform {\n  source = \"../../catalog/db\"\n}\ninputs = {\n",
    );
    for buildfile in ["", "project {\n  terragrunt = true\n}\n"] {
        p.write("Buildfile", buildfile);
        p.fails("apply --auto-approve")
            .says("live/db/terragrunt.hcl");
    }
    assert_eq!(p.count("apply"), 0);
}

#[test]
fn a_known_unit_that_is_out_of_sight_fails_the_run() {
    let p = Project::new("tofu");
    p.write("app/main.tf", output("1"));
    p.write("team/db/main.tf", data("x", "1"));
    p.run("build");
    let _restricted = unreadable(&p, "team", CLOSED);
    as_user(&p, "build")
        .exited(1)
        .says("`team/db` lies in team");
}
