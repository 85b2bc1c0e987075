//! `sops_decrypt_file`, and layers that SOPS has encrypted.

use crate::support::*;

const READS: &str =
    "inputs = { password = yamldecode(sops_decrypt_file(\"secrets.yaml\")).password }";

fn uses(name: &str, lines: &[&str]) -> String {
    let resource = format!(
        "resource \"terraform_data\" \"{name}\" {{\n  triggers_replace = upper(var.{name})\n}}\n"
    );
    variable(name, lines) + &resource
}

/// The files under `.tfgraph` that hold the text, in either case.
fn holders(p: &Project, text: &str) -> String {
    Running::start(&mut p.command("grep", &format!("-rli {text} .tfgraph")))
        .finish()
        .stdout
}

on_both_engines!(
    a_file_is_decrypted_once_and_only_its_used_values_count,
    no_clear_text_stays_after_templates_previews_outputs_or_failures,
    a_layer_may_be_encrypted
);

fn a_file_is_decrypted_once_and_only_its_used_values_count(p: &mut Project) {
    let local = "locals {\n all = yamldecode(sops_decrypt_file(\"secrets.yaml\"))\n other = local.all.other\n}\n";
    let blocks = [
        stack("a", &[READS]),
        stack("b", &["inputs = { password = local.other }"]),
        stack("plain", &[]),
    ];
    p.write("Buildfile", local.to_owned() + &blocks.concat());
    p.write("stacks/a/main.tf", uses("password", &[]));
    p.write("stacks/b/main.tf", uses("password", &["sensitive = true"]));
    p.write("stacks/plain/main.tf", output("1"));
    p.encrypt("secrets.yaml", "password: marker-one\nother: marker-two\n");
    p.commit();
    for command in [
        "list",
        "graph",
        "check",
        "vars a",
        "render",
        "inspect a '*'",
    ] {
        p.run(command);
    }
    assert_eq!(p.take_decryptions(), 0);
    p.run("build").never_says("MARKER").never_says("marker");
    assert_eq!(p.take_decryptions(), 1);
    p.assert_no_work();
    assert_eq!(p.take_decryptions(), 0);
    p.run("show a --json").says("MARKER-ONE");
    assert_eq!(holders(p, "marker-"), "");

    p.encrypt("secrets.yaml", "password: marker-one\nother: marker-new\n");
    assert_eq!(
        Vec::from_iter(p.units("list --since main").into_keys()),
        ["a", "b"]
    );
    assert_eq!(p.planned(""), ["b"]);
    p.apply("");
    assert!(p.read("stacks/b/terraform.tfstate").contains("MARKER-NEW"));
    assert_eq!(holders(p, "marker-"), "");
}

fn no_clear_text_stays_after_templates_previews_outputs_or_failures(p: &mut Project) {
    let down = "inputs = { password = stack.a.o, both = { id = stack.a.id, key = sops_decrypt_file(\"key.txt\") } }";
    p.write("Buildfile", stack("a", &[READS]) + &stack("down", &[down]));
    let id = "output \"id\" { value = terraform_data.password.id }\n";
    p.write(
        "stacks/a/main.tf",
        uses("password", &[]) + &output("var.password") + id,
    );
    p.write(
        "stacks/a/more.tf.j2",
        data("rendered", "\"{{ var.password }}\""),
    );
    p.write(
        "stacks/down/main.tf",
        uses("password", &[]) + &variable("both", &[]) + &data("both", "var.both"),
    );
    p.encrypt("secrets.yaml", "password: marker-one\n");
    p.encrypt("key.txt", "marker-key");
    assert_eq!(p.planned(""), ["a", "down"]);
    assert_eq!(holders(p, "marker-"), "");
    p.assert_no_work();
    for command in [
        "show a",
        "show down",
        "apply --auto-approve",
        "output a",
        "build",
    ] {
        p.run(command).never_says("marker-").never_says("MARKER-");
        assert_eq!(holders(p, "marker-"), "", "{command}");
    }
    p.assert_no_work();
    p.append(
        "stacks/a/main.tf",
        provisioner("fails", "echo ${var.password}; exit 1"),
    );
    p.fails("apply --auto-approve").never_says("marker-");
    assert_eq!(holders(p, "marker-"), "");
}

fn a_layer_may_be_encrypted(p: &mut Project) {
    p.write("Buildfile", "env \"dev\" {}\n");
    p.write("a/main.tf", uses("password", &[]));
    p.write(
        "b/main.tf",
        uses("token", &[]) + &variable("size", &["default = 1"]),
    );
    p.write("plain/main.tf", output("1"));
    p.encrypt("tfvars/dev.tfvars.json", r#"{"password": "marker-json"}"#);
    p.encrypt("b/tfvars/base.tfvars", "token = \"marker-whole\"\r\n");
    p.run("check");
    p.apply("").never_says("MARKER");
    assert!(
        p.read("a/terraform.tfstate.d/dev/terraform.tfstate")
            .contains("MARKER-JSON")
    );
    assert!(
        p.read("b/terraform.tfstate.d/dev/terraform.tfstate")
            .contains("MARKER-WHOLE")
    );
    assert_eq!(
        (p.take_decryptions(), holders(p, "marker-")),
        (2, String::new())
    );
    p.run("build --detailed-exitcode");

    p.encrypt("tfvars/dev.tfvars.json", r#"{"password": "marker-next"}"#);
    assert_eq!(p.planned(""), ["a@dev"]);
    p.encrypt(
        "b/tfvars/base.tfvars",
        "token = \"marker-whole\"\nsize = 2\n",
    );
    p.fails("build").says("hides its names, and sets `size`");
    p.encrypt(
        "b/tfvars/base.tfvars",
        "\u{feff}size = 1\ntoken = marker-bare\n",
    );
    p.fails("build")
        .says("line 2 of the decrypted")
        .never_says("marker");
}

#[test]
fn without_the_key_or_the_program_only_readers_fail() {
    let mut p = Project::new("tofu");
    let inherited = "defaults { inputs = { password = try(sops_decrypt_file(\"secret.txt\"), \"fallback\") } }\n";
    p.write("Buildfile", inherited);
    p.write("a/main.tf", uses("password", &["default = \"none\""]));
    p.write("b/main.tf", uses("token", &[]));
    p.write("plain/main.tf", output("1"));
    p.encrypt("secret.txt", "marker-one");
    p.encrypt("tfvars/base.tfvars.json", r#"{"token": "marker-two"}"#);
    p.rename("../age.key", "../away.key");
    p.run("check");
    assert_eq!(
        p.statuses("build"),
        ["a failed", "b failed", "plain planned"]
    );
    p.fails("apply --auto-approve")
        .says("cannot decrypt secret.txt: `sops` has no key")
        .says("cannot decrypt tfvars/base.tfvars.json");

    p.rename("../away.key", "../age.key");
    assert_eq!(p.planned("a"), ["a"]);
    p.remove("../bin/sops");
    p.set("PATH", &format!("{}/real", p.scratch.display()));
    p.fails("build b").says("`sops` is not installed");
}

#[test]
fn only_inputs_can_use_a_decrypted_file() {
    let mut p = Project::new("tofu");
    p.encrypt("secrets.yaml", "password: marker-one\n");
    p.write("stacks/a/main.tf", uses("password", &[]));
    let local = "locals { text = sops_decrypt_file(\"secrets.yaml\") }\n";
    p.write(
        "Buildfile",
        local.to_owned() + &stack("a", &["workspace = try(local.text, \"x\")"]),
    );
    p.fails("build")
        .says("`workspace` cannot use a decrypted file");
    p.write(
        "Buildfile",
        local.to_owned() + "env \"e\" { text = local.text }",
    );
    p.fails("list").says("`text` cannot use a decrypted file");
    p.write(
        "Buildfile",
        "locals {\n a = [local.b, sops_decrypt_file(\"x\")]\n b = local.a\n}",
    );
    p.fails("list").says("cannot depend on itself");

    p.write(
        "Buildfile",
        stack("a", &[&READS.replace(".password", ".pasword")]),
    );
    p.fails("build").says("Buildfile:3").never_says("marker");
    p.write(
        "Buildfile",
        stack("a", &[&READS.replace("secrets", "absent")]),
    );
    p.fails("check").says("cannot read absent.yaml");
    p.write("Buildfile", stack("a", &[READS]));
    p.write("secrets.yaml", "password: marker-plain\n");
    p.fails("build")
        .says("cannot decrypt secrets.yaml")
        .never_says("marker");
}

#[test]
fn a_key_that_goes_after_a_build_stops_every_change() {
    let mut p = Project::new("tofu");
    p.write("Buildfile", stack("a", &[READS]));
    p.write(
        "stacks/a/main.tf",
        uses("password", &["default = \"fallback\""]) + &output("upper(var.password)"),
    );
    p.encrypt("secrets.yaml", "password: marker-one\n");
    p.apply("");
    p.append("stacks/a/main.tf", data("more", "1"));
    p.run("build");
    let state = p.read("stacks/a/terraform.tfstate");
    p.remove("../age.key");
    for command in [
        "build --refresh",
        "drift",
        "apply --auto-approve",
        "destroy --auto-approve",
        "run a -- apply -auto-approve",
    ] {
        p.fails(command)
            .says("cannot decrypt secrets.yaml")
            .never_says("MARKER");
    }
    assert_eq!(p.read("stacks/a/terraform.tfstate"), state);
    p.run("output a").says("(sensitive)");
}

#[test]
fn a_file_that_the_engine_would_load_encrypted_gets_a_note() {
    let mut p = Project::new("tofu");
    p.write("a/main.tf", uses("password", &[]));
    p.encrypt("a/secret.auto.tfvars.json", r#"{"password": "marker"}"#);
    p.run("build")
        .says("a/secret.auto.tfvars.json is encrypted");
}

#[test]
fn a_shared_plan_with_a_secret_serves_those_who_have_the_key() {
    let mut p = Project::new("tofu");
    p.set("TFGRAPH_CACHE_KEY", &"7".repeat(64));
    p.set(
        "TFGRAPH_CACHE_URL",
        &format!("file://{}/shared", p.scratch.display()),
    );
    p.write("Buildfile", stack("a", &[READS]));
    p.write(
        "stacks/a/main.tf",
        variable("password", &[]) + &output("var.password"),
    );
    p.encrypt("secrets.yaml", "password: marker-one\n");
    let colleague = p.clone("colleague");
    p.run("build");
    colleague.assert_no_work();
    assert_eq!(colleague.value("a", "o"), "marker-one");
    assert_eq!(holders(&colleague, "marker-"), "");
    p.remove("../age.key");
    colleague.fails("show a --json").never_says("marker");
}

#[test]
fn a_whole_file_may_be_the_inputs() {
    let mut p = Project::new("tofu");
    let whole = "inputs = yamldecode(sops_decrypt_file(\"secrets.yaml\"))";
    p.write(
        "Buildfile",
        stack("a", &[whole]) + &stack("b", &["inputs = { password = stack.a.o }"]),
    );
    p.write(
        "stacks/a/main.tf",
        uses("password", &[]) + &output("upper(var.password)"),
    );
    p.write("stacks/b/main.tf", uses("password", &[]));
    p.write(
        "stacks/c/main.tf",
        remote_state("a", "../a/terraform.tfstate")
            + &data("x", "data.terraform_remote_state.a.outputs.o"),
    );
    p.encrypt("secrets.yaml", "password: marker-one\n");
    p.run("check");
    p.append("stacks/a/main.tf", variable("size", &["default = 1"]));
    assert_eq!(p.json("vars a")["variables"]["size"]["known"], false);
    assert_eq!(p.units("list")["stacks/c"]["needs"][0], "a");
    for command in [
        "build --json",
        "apply --auto-approve",
        "output a",
        "build --detailed-exitcode",
    ] {
        p.run(command).never_says("MARKER");
    }
    p.assert_no_work();
    assert_eq!(holders(&p, "marker-"), "");
    p.remove("../age.key");
    p.attempt("output a").never_says("MARKER");
}
