//! The main paths with the oldest engines that are tested.

use serde_json::json;

use crate::support::*;

fn with(engine: &str, command: &str) -> String {
    let program = repository(".tools/old/conda/bin").join(engine);
    format!("--engine {} {command}", program.display())
}

fn plans_applies_and_destroys(engine: &'static str) {
    let p = Project::new(engine);
    let inputs = "inputs = { v = stack.a.o }";
    p.write(
        "Buildfile",
        stack("a", &["inputs = { v = [\"x ${\"$\"}{y}\"] }"]) + &stack("b", &[inputs]),
    );
    for name in ["a", "b"] {
        let code = variable("v", &["type = list(string)"])
            + &data("x", "var.v")
            + &output("terraform_data.x.output");
        p.write(&format!("stacks/{name}/main.tf"), code);
    }
    p.run(&with(engine, "build")).says("2 planned");
    p.run(&with(engine, "apply --auto-approve"));
    assert_eq!(
        p.json(&with(engine, "output b"))["o"]["value"],
        json!(["x ${y}"])
    );
    p.run(&with(engine, "build --detailed-exitcode"));
    p.run(&with(engine, "destroy --auto-approve"))
        .says("2 destroyed");
}

#[test]
fn terraform_1_5_takes_the_main_paths() {
    plans_applies_and_destroys("terraform");
}

#[test]
fn opentofu_1_9_takes_the_main_paths() {
    plans_applies_and_destroys("tofu");
}

#[test]
fn opentofu_1_9_applies_an_encrypted_plan() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        stack("a", &["inputs = { key = \"a long enough passphrase\" }"]),
    );
    let uses = ["plan", "state"]
        .map(|it| format!("{it} {{\n method = method.aes_gcm.m\n}}\n"))
        .concat();
    let keys = "key_provider \"pbkdf2\" \"k\" {\n passphrase = var.key\n}\nmethod \"aes_gcm\" \"m\" {\n keys = key_provider.pbkdf2.k\n}\n";
    let encryption = format!("terraform {{\n encryption {{\n{keys}{uses}}}\n}}\n");
    p.write(
        "stacks/a/main.tf",
        variable("key", &[]) + &encryption + &data("x", "1"),
    );
    p.run(&with("tofu", "apply --auto-approve"));
    assert!(
        p.read("stacks/a/terraform.tfstate")
            .contains("encrypted_data")
    );
    p.run(&with("tofu", "build --detailed-exitcode"));
}

#[test]
fn an_engine_that_is_too_old_is_refused() {
    let p = Project::new("terraform");
    p.script("../terraform", "echo Terraform v1.4.7");
    p.write("a/main.tf", output("1"));
    p.fails("--engine ../terraform build").says("1.5 or newer");
}
