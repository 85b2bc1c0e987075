//! Shapes of real repositories that the engine takes by hand.

use crate::support::*;

on_both_engines!(
    a_module_that_a_task_makes_is_there_for_the_first_build,
    a_template_string_and_no_input_stop_nothing
);

fn a_module_that_a_task_makes_is_there_for_the_first_build(p: &mut Project) {
    p.write(".gitignore", "vendor\n");
    p.write("library.txt", output("1"));
    p.write("Buildfile", "task \"fetch\" {\ncommand = [\"sh\", \"-c\", \"mkdir -p a/vendor/m && cp library.txt a/vendor/m/main.tf\"]\noutputs = [\"a/vendor/m/main.tf\"]\n}\n");
    p.write(
        "a/main.tf",
        module("m", "./vendor/m", &[]) + &output("module.m.o"),
    );
    p.run("build");
    assert_eq!(p.value("a", "o"), 1);
}

fn a_template_string_and_no_input_stop_nothing(p: &mut Project) {
    p.set("TF_CLI_ARGS", "-input=false");
    p.write("Buildfile", "env \"dev\" {}\n");
    let text = "locals {\ntext = \"${terraform_data.key.id}-$${name}\"\n}\n";
    p.write(
        "a/main.tf",
        data("key", "1") + text + &data("label", "templatestring(local.text, { name = 1 })"),
    );
    assert_eq!(p.planned(""), ["a@dev"]);
    p.assert_no_work();
}

#[test]
fn a_module_that_is_not_enabled_is_not_checked() {
    let p = Project::new("tofu");
    let validation = "validation {\ncondition = var.domain != \"\"\nerror_message = \"None.\"\n}";
    p.write("modules/dns/main.tf", variable("domain", &[validation]));
    let call = |enabled| {
        module(
            "dns",
            "../modules/dns",
            &[
                "domain = var.domain",
                &format!("lifecycle {{\nenabled = {enabled}\n}}"),
            ],
        )
    };
    p.write(
        "a/main.tf",
        variable("domain", &["default = \"\""]) + &call(false),
    );
    assert_eq!(p.planned(""), ["a"]);
    p.write(
        "a/main.tf",
        variable("domain", &["default = \"\""]) + &call(true),
    );
    p.fails("check").says("invalid value");
}

#[test]
fn fragments_and_examples_are_no_stacks_and_a_test_env_is_named() {
    let p = Project::new("tofu");
    let versions = "terraform {\nrequired_version = \">= 1.5\"\n}\n";
    p.write("versions.tf", versions);
    p.write("emptied/versions.tf", versions);
    p.write("emptied/terraform.tfstate", "");
    p.write(
        "envs/dev/upgrades/v2.tf",
        "moved {\nfrom = a_b.old\nto = a_b.new\n}\n",
    );
    for dir in [
        "envs/dev",
        "envs/test",
        "_modules/users",
        "_modules/users/example",
    ] {
        p.write(&format!("{dir}/main.tf"), data("x", "1"));
    }
    assert_eq!(
        Vec::from_iter(p.units("list").into_keys()),
        ["emptied", "envs/dev"]
    );
    p.run("list").says("envs/test is left out");
}

#[test]
fn what_cannot_be_read_or_known_is_named() {
    let p = Project::new("tofu");
    p.write(
        "stacks/a/main.tf",
        variable("token", &[]) + "terraform {\nbackend \"http\" {}\n}\n",
    );
    p.write(
        "Buildfile",
        stack("a", &["credentials_command = [\"true\"]"]),
    );
    p.fails("check")
        .says("prints TF_VAR_token")
        .says("cannot come from `credentials_command`");
    p.write_bytes("stacks/a/terraform.tfvars", b"\0GITCRYPT\0\xff\xfe");
    p.fails("check").says("git-crypt");
}

#[test]
fn nested_counts_meet_a_limit() {
    let p = Project::new("tofu");
    p.write("a/main.tf", module("m", "../modules/m", &["count = 10000"]));
    p.write(
        "modules/m/main.tf",
        "resource \"terraform_data\" \"x\" {\ncount = 10000\n}\n",
    );
    assert_eq!(p.units("list").len(), 1);
}

#[test]
fn a_const_variable_from_inputs_chooses_a_module() {
    let p = Project::new("terraform");
    p.write("Buildfile", stack("a", &["inputs = { flavor = \"two\" }"]));
    p.write("modules/two/main.tf", output("2"));
    let flavor = variable("flavor", &["type = string", "const = true"]);
    let call = module("m", "../../modules/${var.flavor}", &[]);
    p.write("stacks/a/main.tf", flavor + &call + &output("module.m.o"));
    p.apply("");
    assert_eq!(p.applied("a", "o"), 2);
}
