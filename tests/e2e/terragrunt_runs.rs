//! What is run and destroyed in a Terragrunt repository, for which command, and from which files.

use serde_json::json;

use crate::support::*;

fn echo() -> String {
    variable("v", &["type = any", "default = null"]) + &data("x", "var.v") + &output("var.v")
}

fn project(units: &[(&str, &str)]) -> Project {
    let p = Project::new("tofu");
    for (dir, config) in units {
        p.write(&format!("{dir}/terragrunt.hcl"), *config);
        p.write(&format!("{dir}/main.tf"), echo());
    }
    p
}

fn in_terraform(block: &str) -> String {
    format!("terraform {{\n{block}\n}}\n")
}

#[test]
fn files_are_read_for_the_command() {
    let hook = "before_hook \"h\" {\n commands = [\"plan\", \"apply\"]\n execute = [\"sh\", \"-c\", \"echo ${get_terraform_command()} >> ${get_terragrunt_dir()}/../../said\"]\n}";
    let spared =
        "exclude {\n if = get_terraform_command() == \"destroy\"\n actions = [\"all\"]\n}\n";
    let p = project(&[("a", &(in_terraform(hook) + spared)), ("b", "")]);
    p.run("build");
    p.apply("");
    assert_eq!(p.read("../said"), "plan\napply\n");
    p.run("destroy --auto-approve").says("1 destroyed");
    p.fails("destroy a --auto-approve").says("exclude");
}

#[test]
fn a_destroy_gets_its_own_arguments_and_mocks() {
    let only_x = "extra_arguments \"e\" {\n commands = [\"destroy\"]\n arguments = [\"-target=terraform_data.x\"]\n}";
    let reads = "dependency \"a\" {\n config_path = \"../a\"\n mock_outputs = { o = [0] }\n mock_outputs_allowed_terraform_commands = [\"destroy\"]\n}\ninputs = { v = dependency.a.outputs.o }\n";
    let p = project(&[
        ("a", "inputs = { v = [1] }\n"),
        ("b", &(in_terraform(only_x) + reads)),
    ]);
    p.append("b/main.tf", data("spared", "1"));
    p.apply("");
    p.run("run a -- state rm terraform_data.x");
    p.run("destroy b --auto-approve");
    assert_eq!(
        p.run("run b -- state list").stdout.trim(),
        "terraform_data.spared"
    );
}

#[test]
fn an_option_in_the_environment_is_followed_or_refused() {
    let mut p = project(&[("live/a", ""), ("live/b", "")]);
    p.set("TG_BUCKET_PREFIX", "the user's own");
    p.set("TERRAGRUNT_EXCLUDE_DIR", "live/b");
    assert_eq!(p.planned(""), ["live/a"]);
    p.set("TG_FILTER", "./live/b");
    p.fails("build").says("does not follow TG_FILTER");
}

#[test]
fn a_unit_that_is_left_out_is_named_and_is_no_plain_stack() {
    let state = "remote_state {\n backend = \"local\"\n config = {}\n generate = { path = \"b.tf\", if_exists = \"overwrite\" }\n}\n";
    let p = project(&[
        ("a", state),
        ("b", &in_terraform("source = \"../a\"")),
        ("made/c", ""),
    ]);
    p.write(".gitignore", "/made\n");
    p.commit();
    p.run("list")
        .says("made/c")
        .says("a is another unit's source");
    p.write("a/backend.tf", "terraform {\n backend \"local\" {}\n}\n");
    p.write("tool/main.tf", echo());
    assert_eq!(p.planned(""), ["tool"]);
}

#[test]
fn hooks_find_the_plan_and_may_not_bring_a_backend() {
    let out =
        "extra_arguments \"e\" {\n commands = [\"plan\"]\n arguments = [\"-out=review.plan\"]\n}\n";
    let looks = "after_hook \"h\" {\n commands = [\"plan\"]\n execute = [\"test\", \"-s\", \"review.plan\"]\n}";
    let p = project(&[("a", &in_terraform(&[out, looks].concat()))]);
    p.run("build");
    let copies = "before_hook \"h\" {\n commands = [\"init\"]\n execute = [\"cp\", \"backend.txt\", \"backend.tf\"]\n}";
    p.write("a/terragrunt.hcl", in_terraform(copies));
    p.write(
        "a/backend.txt",
        "terraform {\n backend \"local\" { path = \"other\" }\n}\n",
    );
    p.fails("apply --auto-approve")
        .says("backend.tf with a backend");
}

#[test]
fn a_tflint_hook_gets_the_rules_above_the_unit() {
    let lints = "before_hook \"h\" {\n commands = [\"plan\"]\n execute = [\"tflint\", \"--terragrunt-external-tflint\"]\n}";
    let p = project(&[("live/a", &in_terraform(lints))]);
    let rule = |name: &str| {
        format!(
            "config {{\n disabled_by_default = true\n}}\nrule \"{name}\" {{\n enabled = true\n}}\n"
        )
    };
    p.write(".tflint.hcl", rule("terraform_typed_variables"));
    p.run("build");
    p.write(".tflint.hcl", rule("terraform_documented_outputs"));
    p.fails("build").says("terraform_documented_outputs");
}

#[test]
fn a_stack_file_wires_its_units_and_stacks() {
    let p = project(&[(
        "catalog/echo",
        "inputs = { v = try(values.v, [\"own\"]) }\n",
    )]);
    let unit = |name: &str, rest: &str| {
        format!(
            "unit \"{name}\" {{\n source = \"${{get_repo_root()}}/catalog/echo\"\n path = \"{name}\"\n{rest}\n}}\n"
        )
    };
    p.write(
        "catalog/net/terragrunt.stack.hcl",
        unit(
            "vpc",
            "values = { v = [\"vpc\"] }\n description = \"ignored\"",
        ),
    );
    p.write(
        "live/shared.hcl",
        unit("db", "values = { v = [local.name] }"),
    );
    let reads = "autoinclude {\n dependency \"db\" { config_path = unit.db.path }\n dependency \"net\" { config_path = stack.net.path }\n\
                 inputs = { v = concat(dependency.db.outputs.o, dependency.net.outputs.vpc.o, dependency.net.outputs.extra.o, [local.name]) }\n}";
    let net = format!(
        "stack \"net\" {{\n source = \"../catalog/net\"\n path = \"net\"\n autoinclude {{\n{}}}\n}}\n",
        unit("extra", "")
    );
    let start = "include \"shared\" { path = \"shared.hcl\" }\nlocals { name = \"live\" }\n";
    p.write(
        "live/terragrunt.stack.hcl",
        [start, &net, &unit("app", reads)].concat(),
    );
    p.commit();
    p.run("build");
    assert_eq!(
        p.value("live/.terragrunt-stack/app", "o"),
        json!(["live", "vpc", "own", "live"])
    );
}

#[test]
fn paths_into_terragrunts_copies_lead_to_the_present_files() {
    let p = Project::new("tofu");
    p.write(
        "live/terragrunt.stack.hcl",
        "unit \"a\" {\n source = \"../catalog/a\"\n path = \"a\"\n}\n",
    );
    let inputs = "inputs = {\n own = \"${get_terragrunt_dir()}/text\"\n working = \"${get_working_dir()}/text\"\n said = run_cmd(\"sh\", \"-c\", \"echo $(basename $(dirname $PWD)) $(cat text)\")\n}\n";
    p.write("catalog/a/terragrunt.hcl", inputs);
    let variables = ["own", "working", "said"]
        .map(|name| variable(name, &[]))
        .concat();
    p.write(
        "catalog/a/main.tf",
        variables + &output("[file(var.own), file(var.working), var.said]"),
    );
    for text in ["old", "new"] {
        p.write("catalog/a/text", text);
        p.run("build");
        assert_eq!(
            p.value("live/.terragrunt-stack/a", "o"),
            json!([text, text, format!(".terragrunt-stack {text}")])
        );
    }
}

#[test]
fn ordinary_files_give_the_engines_values() {
    let call = "[yamldecode(file(\"v.yaml\")), try(yamldecode(file(\"empty.yaml\")), 0), csvdecode(file(\"v.csv\")), true ? { a = null } : { a = { b = 1 } }]";
    let p = project(&[("a", &format!("inputs = {{ v = {call} }}\n"))]);
    p.write(
        "a/v.yaml",
        "list: [\n  1,\n  0x1F\n]\nat: 2031-03-05T10:00:00.5+02:00\ntext: !!str 1\n",
    );
    p.write("a/empty.yaml", "# nothing\n");
    p.write_bytes("a/v.csv", "\u{feff}a,b\n1,2\n".as_bytes());
    p.append(
        "a/main.tf",
        format!("output \"same\" {{ value = jsonencode(var.v) == jsonencode({call}) }}\n"),
    );
    p.run("build");
    assert_eq!(p.value("a", "same"), json!(true));
}
