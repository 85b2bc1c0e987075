//! `check`: the manual's examples, users' rules, comments and formats.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const SMALL: &str = r#"
rule "small" {
  resource  = "aws_instance"
  condition = resource.instance_type != local.large
  message   = "${resource.instance_type} is too large for ${self.name}"
}
locals { large = "huge" }
"#;

fn instance(name: &str, lines: &[&str]) -> String {
    format!(
        "resource \"aws_instance\" \"{name}\" {{\n{}\n}}\n",
        lines.join("\n")
    )
}

#[track_caller]
fn findings(p: &Project) -> Vec<Value> {
    let finished = p.attempt("check --json");
    let findings = finished.json()["findings"].as_array().unwrap().clone();
    finished.exited(
        findings
            .iter()
            .any(|finding| finding["severity"] == "error")
            .into(),
    );
    assert!(p.calls().is_empty());
    findings
}

/// `UNIT FILE:LINE` for each finding of a rule.
#[track_caller]
fn places(p: &Project, rule: &str) -> Vec<String> {
    let found = findings(p)
        .into_iter()
        .filter(|finding| finding["rule"] == rule);
    found
        .map(|it| format!("{} {}:{}", it["unit"], it["file"], it["line"]).replace('"', ""))
        .collect()
}

/// A `# path` line starts a file.
fn write_example(p: &Project, example: &str) {
    let mut path = "";
    for line in example.lines() {
        match line.strip_prefix("# ").filter(|name| !name.contains(' ')) {
            Some(name) => {
                path = name;
                p.write(path, "");
            }
            None => p.append(path, format!("{line}\n")),
        }
    }
}

#[test]
fn each_rule_finds_its_bad_example_and_not_its_good_one() {
    let manual = fs::read_to_string(repository("docs/reference/rules.md")).unwrap();
    let warnings_start = manual.find("\n## Warnings").unwrap();
    for (at, _) in manual.match_indices("\n### `") {
        let rule = manual[at..].split('`').nth(1).unwrap();
        let mut examples = manual[at..]
            .split("```hcl\n")
            .skip(1)
            .map(|it| it.split("```").next().unwrap());
        let p = Project::new("tofu");
        write_example(&p, examples.next().unwrap());
        let (bad, severity) = (
            findings(&p),
            if at < warnings_start {
                "error"
            } else {
                "warning"
            },
        );
        assert!(
            bad.iter()
                .any(|it| it["rule"] == rule && it["severity"] == severity),
            "{rule}: {bad:#?}"
        );
        if severity == "error" && rule != "undeclared_input" {
            let message = bad.iter().find(|it| it["rule"] == rule).unwrap()["message"]
                .as_str()
                .unwrap();
            p.fails(if rule == "missing_value" {
                "build app@prod"
            } else {
                "build app"
            })
            .says(message);
            assert!(
                p.calls()
                    .iter()
                    .all(|call| call.is("version") || call.dir.ends_with("net")),
                "{rule}"
            );
            fs::write(p.scratch.join("calls"), "").unwrap();
        }
        write_example(&p, examples.next().unwrap());
        let good = findings(&p);
        assert!(
            good.iter()
                .all(|it| it["rule"] != rule && it["severity"] != "error"),
            "{rule}: {good:#?}"
        );
    }
}

#[test]
fn the_examples_have_no_findings() {
    let entries = fs::read_dir(repository("examples"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    // One that must be set up first fetches its sources, and is checked in its own test.
    let is_ready =
        |path: &std::path::PathBuf| path.join("Buildfile").exists() && !path.join("setup").exists();
    for example in entries.filter(is_ready) {
        let p = Project::new("tofu");
        p.copy_from(&example);
        assert_eq!(findings(&p), [] as [Value; 0], "{example:?}");
    }
}

#[test]
fn a_rule_sees_each_instance_and_names_the_call_that_passed_the_value() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        "env \"dev\" {}\nenv \"prod\" {}\nenv \"test\" {}\n".to_owned() + SMALL,
    );
    let sized = instance("x", &["count = 2", "instance_type = local.size"]);
    p.write(
        "modules/vm/main.tf",
        sized + "locals { size = lower(var.size) }\n" + &variable("size", &[]),
    );
    p.write(
        "modules/pool/main.tf",
        module("vm", "../vm", &["size = var.size"]) + &variable("size", &[]),
    );
    p.write(
        "a/main.tf",
        module("pool", "../modules/pool", &["size = var.size"])
            + &variable("size", &["default = \"HUGE\""]),
    );
    p.write("a/tfvars/dev.tfvars", "size = \"small\"\n");
    p.write(
        "a/doubt.tf",
        instance(
            "y",
            &["for_each = data.x.y.all", "instance_type = \"huge\""],
        ),
    );
    assert_eq!(
        places(&p, "small"),
        ["a@prod modules/vm/main.tf:3", "a@test modules/vm/main.tf:3"]
    );
    let found = findings(&p)
        .into_iter()
        .find(|it| it["rule"] == "small")
        .unwrap();
    assert_eq!(found["message"], "huge is too large for a");
    assert_eq!(found["call"], json!({"file": "a/main.tf", "line": 3}));
    let text = p.fails("check");
    text.says("instance_type = local.size")
        .says("through the call at a/main.tf:3")
        .says("in a@prod, a@test");
    assert_eq!(text.stdout.matches("too large").count(), 1);
    p.run("check --env dev");

    p.replace(
        "a/main.tf",
        "size = var.size",
        "size = var.size # tfgraph-ignore: small",
    );
    p.run("check");
}

#[test]
fn a_rule_sees_nested_blocks_and_its_own_slips() {
    let p = Project::new("tofu");
    let rule = |condition: &str| {
        format!(
            "rule \"r\" {{\nresource = \"aws_instance\"\ncondition = {condition}\nmessage = \"no\"\n}}\n"
        )
    };
    let disks = |sizes: &str| {
        format!("dynamic \"disk\" {{\nfor_each = {sizes}\ncontent {{ size = disk.value }}\n}}")
    };
    p.write(
        "big/main.tf",
        instance("x", &["disk {}", &disks("[1, 99]")]),
    );
    p.write("none/main.tf", instance("x", &[&disks("[]")]));
    p.write(
        "unknown/main.tf",
        instance("x", &[&disks("data.x.y.sizes")]),
    );
    p.write(
        "Buildfile",
        rule("resource.disk == null ? true : !contains(resource.disk[*].size, 99)"),
    );
    assert_eq!(places(&p, "r"), ["big big/main.tf:2"]);
    p.write("Buildfile", rule("length(resource.disk) < 9"));
    assert_eq!(places(&p, "r"), ["none none/main.tf:2"]);
    p.fails("check")
        .says("the rule cannot be evaluated: Buildfile:3");
}

#[test]
fn no_format_shows_a_secret() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        SMALL.replace("resource.instance_type != local.large", "false"),
    );
    let secret = variable("key", &["type = number", "sensitive = true"]);
    p.write(
        "modules/m/main.tf",
        secret + "locals { unused = sensitive(\"hunter-local\") }\n",
    );
    p.write(
        "a/main.tf",
        module("m", "../modules/m", &["key = \"hunter-call\""])
            + &instance("x", &["instance_type = var.s"]),
    );
    p.write("a/variables.tf", "variable \"s\" { sensitive = true }\n");
    p.write("a/terraform.tfvars", "s = \"hunter-file\"\n");
    p.write(
        "a/backend.tf",
        "terraform {\nbackend \"http\" {\naddress = \"http://me:hunter-url@127.0.0.1/a\"\n}\n}\n",
    );
    for format in ["text", "json", "sarif", "github"] {
        let finished = p.fails(&format!("check --format {format}"));
        finished
            .says("wrong_type")
            .says("unused_local")
            .says("backend_credential")
            .says("small")
            .never_says("hunter");
    }
}

#[test]
fn comments_and_severities_switch_rules() {
    let p = Project::new("tofu");
    let lines = [
        "# tflint-ignore: terraform_unused_declarations",
        "variable \"a\" { default = 1 }",
        "variable \"b\" { default = 1 } // tfgraph-ignore: untyped_variable, unused_variable",
        "variable \"c\" { default = 1 }",
        "variable \"d\" {} # tflint-ignore: all",
    ];
    p.write("a/main.tf", lines.join("\r\n"));
    p.write(
        "a/more.tf.json",
        r#"{"//": "tfgraph-ignore-file: all", "variable": {"e": {}}}"#,
    );
    assert_eq!(places(&p, "unused_variable"), ["a a/main.tf:4"]);
    assert_eq!(
        places(&p, "untyped_variable"),
        ["a a/main.tf:2", "a a/main.tf:4"]
    );
    assert_eq!(places(&p, "missing_value"), ["a a/main.tf:5"]);

    let severity = |text: &str| {
        p.write(
            "Buildfile",
            format!("check {{\n  severity = {{ {text} }}\n}}\n"),
        )
    };
    severity("missing_value = \"warning\", unused_variable = \"off\"");
    p.run("check")
        .says("warning: missing_value")
        .never_says("unused_variable:");
    severity("unused_variabel = \"off\"");
    p.fails("check")
        .says("Buildfile:2")
        .says("did you mean `unused_variable`?");
    severity("unused_variable = \"loud\"");
    p.fails("check").says("`loud` is no severity");
    p.write("Buildfile", SMALL.replace("small", "cycle"));
    p.fails("check").says("there is a rule `cycle` already");
}

#[test]
fn what_a_template_or_another_unit_uses_is_not_unused() {
    let p = Project::new("tofu");
    p.write("Buildfile", "project { overlay = [\"config\"] }\n");
    p.write(
        "config/shared.tf",
        ["by_b", "by_template", "by_none"]
            .map(|name| variable(name, &["default = 1"]))
            .concat(),
    );
    p.write("a/main.tf.j2", output("{{ var.by_template }}"));
    p.write("b/main.tf", output("var.by_b"));
    assert_eq!(
        places(&p, "unused_variable"),
        ["a config/shared.tf:7", "b config/shared.tf:7"]
    );
}

#[test]
fn code_hosts_get_paths_from_the_top_of_the_repository_and_text_stays_text() {
    let p = Project::new("tofu");
    p.write(
        "infra/Buildfile",
        SMALL.replace("is too", "100%\\n::error::too"),
    );
    p.write(
        "infra/a, b/main.tf",
        instance("x", &["instance_type = \"huge\""]),
    );
    p.commit();
    let line = "::error file=infra/a%2C b/main.tf,line=2,title=small::huge 100%25%0A::error::too large for a, b%0Ain a, b\n";
    p.fails("-C infra check --format github").says(line);
    let sarif = p.fails("-C infra check --format sarif").json();
    let result = sarif["runs"][0]["results"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["ruleId"] == "small")
        .unwrap();
    assert_eq!(result["level"], "error");
    let region = json!({"startLine": 2, "startColumn": 1, "endLine": 2, "endColumn": 14});
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "infra/a%2C%20b/main.tf"}, "region": region})
    );
}

#[test]
fn the_tflint_example_runs_the_real_one_once() {
    let p = Project::new("tofu");
    p.copy_from(&repository("examples/tflint"));
    p.replace("run-tflint", "exec tflint", "echo >>../runs; exec tflint");
    p.run("build");
    p.assert_no_work();
    assert_eq!(p.read("../runs"), "\n");
    p.replace("stacks/app/main.tf", "web_server", "WebServer");
    p.fails("build").says("terraform_naming_convention");
}
