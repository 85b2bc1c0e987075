//! What a newcomer meets: pins, the engines' habits, and one mistake in many stacks.

use crate::support::*;

#[test]
fn a_project_pins_tfgraph_before_all_else_and_its_base_is_not_held_to_that() {
    let p = Project::new("tofu");
    p.write("app/main.tf", output("1"));
    p.write(
        "Buildfile",
        "project {\n  required_version = \">= 99\"\n}\n",
    );
    p.commit();
    p.append(
        "Buildfile",
        "later {}\ntask \"t\" {\n  command = [\"touch\", \"ran\"]\n}\n",
    );
    p.fails("build")
        .says("needs tfgraph `>= 99`")
        .never_says("no block");
    assert!(!p.exists("ran"));
    p.write(
        "Buildfile",
        "project {\n  required_version = \"~> 0.2\"\n}\n",
    );
    p.run("list --since main").never_says("does not load");
}

on_both_engines!(an_engine_that_is_not_the_pinned_one_writes_no_state);

fn an_engine_that_is_not_the_pinned_one_writes_no_state(p: &mut Project) {
    let tool = if p.engine == "tofu" {
        "opentofu"
    } else {
        "terraform"
    };
    p.write("app/main.tf", data("x", "1"));
    p.write("../.tool-versions", format!("{tool} 1.7.3\n"));
    p.commit();
    p.run("build").never_says("1.7.3");
    p.write(".tool-versions", format!("{tool} 1.7.3\n"));
    p.run("build")
        .says("an apply would be REFUSED: .tool-versions pins");
    for command in [
        "apply -auto-approve",
        "run app -- import terraform_data.x id",
    ] {
        p.fails(command).says("1.7.3");
    }
    assert!(!p.exists("app/terraform.tfstate"));
}

#[test]
fn the_engines_flags_are_taken_or_explained() {
    let p = Project::new("tofu");
    p.write("app/main.tf", data("x", "1") + &data("y", "1"));
    let planned =
        p.attempt("plan -input=false -no-color -detailed-exitcode -target terraform_data.x");
    planned.exited(2).says("1 to add");
    p.fails("plan -out=plan").says("--report json=FILE");
    p.run("run app -- plan -out=plan -lock=false");
}

#[test]
fn the_nearest_unit_is_suggested_but_never_for_a_destroy() {
    let p = Project::new("tofu");
    p.write("Buildfile", "env \"dev\" {}\nenv \"prod\" {}\n");
    p.write("live/eu/network/main.tf", output("1"));
    p.write("live/eu/cluster/main.tf", output("1"));
    p.fails("list prod/netwrk")
        .says("did you mean `live/eu/network@prod`?");
    p.fails("list database").never_says("did you mean");
    p.fails("destroy network").never_says("did you mean");
}

#[test]
fn seven_partial_backends_are_one_warning_and_one_defaults_block() {
    let p = Project::new("tofu");
    for at in 0..7 {
        let code = backend("s3", &[&format!("key = \"s{at}\"")])
            + &variable("size", &[])
            + &output("var.size");
        p.write(&format!("s{at}/main.tf"), code);
        for env in ["dev", "prod"] {
            p.write(
                &format!("s{at}/env/{env}.tfbackend"),
                format!("bucket = \"{env}\"\n"),
            );
            p.write(
                &format!("s{at}/env/{env}.tfvars"),
                format!("size = \"{env}-{at}\"\n"),
            );
        }
        let by_hand = r#"{"backend": {"type": "s3", "config": {"bucket": "prod"}}}"#;
        p.write(&format!("s{at}/.terraform/terraform.tfstate"), by_hand);
    }
    for (command, most_lines) in [("list", 12), ("check", 40)] {
        let text = p.attempt(command).text();
        let first_hint = text.lines().find(|line| line.starts_with("hint:")).unwrap();
        assert!(
            text.lines().count() <= most_lines && first_hint.contains("`tfgraph new`"),
            "{text}"
        );
    }
    p.run("new");
    let buildfile = p.read("Buildfile");
    assert!(
        buildfile.matches("defaults {").count() == 1 && !buildfile.contains("stack \""),
        "{buildfile}"
    );
    p.run("check").says("in 14 units");
    assert_eq!(
        p.json("vars s4@prod")["variables"]["size"]["value"],
        "prod-4"
    );
}

#[test]
fn a_local_backend_is_partial_where_files_give_its_path() {
    let p = Project::new("tofu");
    p.write(
        "app/main.tf",
        backend("local", &[]) + &variable("v", &["default = 0"]) + &output("var.v"),
    );
    for env in ["dev", "prod"] {
        p.write(
            &format!("app/config/{env}.tfbackend"),
            format!("path = \"{env}.tfstate\"\n"),
        );
        p.write(
            &format!("app/config/app-{env}.tfvars"),
            format!("v = \"{env}\"\n"),
        );
    }
    p.write("app/config/other.tfvars", "");
    p.fails("apply --auto-approve").says("backend is partial");
    p.run("new");
    p.run("fmt --check Buildfile");
    assert!(p.read("Buildfile").contains("other.tfvars\" names no env"));
    p.apply("app@prod");
    assert!(p.read("app/prod.tfstate").contains("\"prod\""));
    p.fails("state list").says("tfgraph run UNIT -- state");
}

#[test]
fn a_result_that_a_full_disk_has_lost_is_a_failure() {
    let p = Project::new("tofu");
    let line = format!(
        "-c '{} cache keygen >/dev/full'",
        env!("CARGO_BIN_EXE_tfgraph")
    );
    Running::start(&mut p.command("/bin/sh", &line))
        .finish()
        .exited(1)
        .says("cannot write to stdout");
}
