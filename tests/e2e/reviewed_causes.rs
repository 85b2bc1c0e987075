//! A review binds the causes of a plan, also behind an unknown, and accounts for every unit.

use crate::support::*;

const REVIEW: &str = "build --report json=../review.json";
const APPLY: &str = "apply --reviewed ../review.json";

/// All its values hide behind an id that only the apply gives.
fn hidden(expression: &str) -> String {
    data("bucket", "1")
        + &data(
            "policy",
            &format!("\"${{terraform_data.bucket.id}} ${{{expression}}}\""),
        )
}

on_both_engines!(each_cause_is_bound_in_another_clone);

fn each_cause_is_bound_in_another_clone(p: &mut Project) {
    let settings = [
        "inputs = { wired = \"${local.word} ${stack.net.o} ${file(\"word.txt\")} ${getenv(\"IMAGE\")}\" }",
        "credentials_command = [\"sh\", \"login.sh\", \"sandbox\"]",
        "plan_args = [\"-parallelism=3\"]",
    ];
    p.write(
        "Buildfile",
        format!(
            "locals {{\n  word = \"first\"\n}}\n{}{}",
            stack("net", &[]),
            stack("app", &settings)
        ),
    );
    p.append("Buildfile", "task \"copy\" {\n command = [\"cp\", \"source.txt\", \"made.txt\"]\n outputs = [\"made.txt\"]\n}\n");
    p.write(".gitignore", "made.txt\n");
    p.write("source.txt", "small");
    p.write("word.txt", "red");
    p.set("IMAGE", "1.0");
    p.write("login.sh", "echo ACCOUNT=$1\n");
    p.write(
        "stacks/net/main.tf",
        data("x", "1") + &output("terraform_data.x.id"),
    );
    let variables = variable("plain", &[])
        + &variable("wired", &[])
        + &variable("hidden", &["sensitive = true"]);
    p.write(
        "stacks/app/main.tf",
        variables + &hidden("join(\"\", [var.plain, var.wired, var.hidden, file(\"rules.txt\"), file(\"../../made.txt\")])"),
    );
    p.write("stacks/app/terraform.tfvars", "plain = \"read\"\n");
    p.write("stacks/app/secret.auto.tfvars", "hidden = \"marker-one\"\n");
    p.write("stacks/app/rules.txt", "deny");
    p.clone("request").run(REVIEW);
    assert!(!p.read("../review.json").contains("marker-one"));

    let mut merged = p.clone("merged");
    for (file, old, new, named) in [
        ("stacks/app/terraform.tfvars", "read", "write", "var.plain"),
        ("stacks/app/secret.auto.tfvars", "one", "two", "var.hidden"),
        (
            "stacks/app/rules.txt",
            "deny",
            "allow",
            "stacks/app/rules.txt",
        ),
        (
            "Buildfile",
            "first",
            "second",
            "what its inputs are made from",
        ),
        ("Buildfile", "sandbox", "production", "the login command"),
        ("Buildfile", "=3", "=4", "`plan_args`"),
        ("login.sh", "$1", "other", "login.sh"),
        ("word.txt", "red", "blue", "word.txt"),
        ("source.txt", "small", "large", "source.txt"),
    ] {
        merged.replace(file, old, new);
        merged
            .fails(APPLY)
            .says(&format!("{named} is not as it was"));
        merged.replace(file, new, old);
    }
    merged
        .fails(&format!("{APPLY} -var plain=write"))
        .says("var.plain");
    merged.set("IMAGE", "2.0");
    merged.fails(APPLY).says("$IMAGE is not as it was");
    merged.set("IMAGE", "1.0");
    assert_eq!(merged.statuses(APPLY), ["app applied", "net unchanged"]);
}

#[test]
fn a_jobs_login_may_differ_within_its_account() {
    let p = &mut Project::new("tofu");
    p.write(
        "app/main.tf",
        variable("role", &[])
            + &variable("token", &["sensitive = true"])
            + &variable("unmarked", &[])
            + &data("x", "1"),
    );
    p.write(
        "Buildfile",
        "defaults {\n  inputs = { unmarked = getenv(\"API_TOKEN\") }\n}\n",
    );
    let log_in = |p: &mut Project, account: u8, role: &str| {
        p.set(
            "TF_VAR_role",
            &format!("arn:aws:iam::{account}:role/{role}"),
        );
        p.set("API_TOKEN", &format!("api-token-of-{role}"));
        p.set("TF_VAR_token", &format!("token-of-{role}"));
    };
    log_in(p, 1, "plan");
    p.run(REVIEW);
    log_in(p, 2, "apply");
    p.fails(APPLY).says("var.role");
    log_in(p, 1, "apply");
    p.run(APPLY)
        .says("not compared with the report: var.token, var.unmarked");
}

#[test]
fn each_unit_of_a_report_is_applied_or_named() {
    let p = Project::new("tofu");
    let reader = stack("app", &["inputs = { v = stack.net.o }"]);
    p.write(
        "Buildfile",
        stack("net", &[]) + &reader + &stack("dns", &[]),
    );
    p.write("stacks/net/main.tf", output("1"));
    p.write("stacks/app/main.tf", variable("v", &[]));
    p.write("stacks/dns/main.tf", data("x", "1"));
    p.apply("net app");
    p.append("stacks/app/main.tf", data("x", "var.v"));
    p.run(REVIEW);
    p.append("stacks/net/main.tf", data("unreviewed", "1"));

    p.run(&format!("{APPLY} app"))
        .says("leaves alone: dns")
        .says("1 applied, 1 unchanged");
    p.commit();
    // `--since` is no wall.
    assert_eq!(
        p.statuses(&format!("{APPLY} --since main")),
        ["app unchanged", "dns applied", "net unchanged"]
    );
    p.remove("stacks/dns");
    p.write("Buildfile", stack("net", &[]) + &reader);
    p.fails(&format!("{APPLY} --exclude net"))
        .says("are no units here: dns");
}

#[test]
fn a_deferred_unit_holds_up_only_its_dependents() {
    let p = Project::new("tofu");
    let stacks =
        stack("net", &[]) + &stack("app", &["inputs = { v = stack.net.o }"]) + &stack("dns", &[]);
    p.write("Buildfile", stacks);
    p.write(
        "stacks/net/main.tf",
        data("x", "1") + &output("terraform_data.x.id"),
    );
    p.write(
        "stacks/app/main.tf",
        variable("v", &[])
            + "resource \"terraform_data\" \"each\" {\n  for_each = toset([var.v])\n}\n",
    );
    p.write("stacks/dns/main.tf", data("x", "1"));
    p.run(REVIEW);
    p.fails(&format!("{APPLY} --fail-fast"))
        .says("2 applied, 1 deferred")
        .says("second review: app");
    p.run(REVIEW);
    p.run(APPLY).says("1 applied");
}

#[test]
fn a_reviewed_replacement_is_not_dropped() {
    let p = Project::new("tofu");
    p.write("app/main.tf", data("x", "1"));
    p.apply("");
    p.run(&format!("{REVIEW} --replace terraform_data.x"));
    p.fails(APPLY).says("pass `--replace terraform_data.x`");
    p.run(&format!("{APPLY} --replace terraform_data.x"))
        .says("1 to replace");
}

#[test]
fn what_is_public_in_a_secret_is_bound_without_a_common_key() {
    for (expression, sensitive) in [("local.both", "false"), ("local.catalogue.size", "true")] {
        let p = &mut Project::new("tofu");
        p.encrypt("secrets.json", "{\"password\": \"marker-7be41d\"}");
        p.write("catalogue.json", "{\"size\": \"small\"}");
        let locals = "locals {\n  catalogue = jsondecode(file(\"catalogue.json\"))\n  both = merge(local.catalogue, jsondecode(sops_decrypt_file(\"secrets.json\")))\n}\n";
        p.write(
            "Buildfile",
            locals.to_owned() + &stack("app", &[&format!("inputs = {{ v = {expression} }}")]),
        );
        p.write(
            "stacks/app/main.tf",
            variable("v", &[&format!("sensitive = {sensitive}")]) + &data("x", "var.v"),
        );
        p.commit();
        let (same, edited) = (p.clone("same"), p.clone("edited"));
        p.run(REVIEW);
        edited.replace("catalogue.json", "small", "large");
        edited.fails(APPLY).says("made from");
        same.run(APPLY);
    }
}
