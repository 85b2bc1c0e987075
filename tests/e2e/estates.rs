//! What large existing repositories need: many units from few lines, odd edges, credentials and
//! version managers.

use serde_json::json;

use crate::support::*;

fn backend(kind: &str, settings: &str) -> String {
    format!(
        "terraform {{\n backend \"{kind}\" {{\n{}\n }}\n}}\n",
        settings.replace(", ", "\n")
    )
}

fn reads(name: &str, kind: &str, settings: &str, more: &str) -> String {
    format!(
        "data \"terraform_remote_state\" \"{name}\" {{\n backend = \"{kind}\"\n config = {{ {settings} }}\n {more}\n}}\n"
    )
}

/// These backends are only read as text.
#[test]
fn remote_states_are_matched_on_every_backend() {
    let p = Project::new("tofu");
    let backends = [
        ("s3", "bucket = \"b\", key = \"k\", region = \"r\""),
        ("gcs", "bucket = \"b\", prefix = \"p\""),
        (
            "azurerm",
            "storage_account_name = \"a\", container_name = \"c\", key = \"k\"",
        ),
        ("http", "address = \"http://127.0.0.1:1/s\""),
        ("consul", "address = \"127.0.0.1:1\", path = \"p\""),
        (
            "pg",
            "conn_str = \"postgres://127.0.0.1:1/d\", schema_name = \"s\"",
        ),
    ];
    for (kind, settings) in backends {
        p.write(&format!("{kind}/main.tf"), backend(kind, settings));
        p.write(
            &format!("reader/{kind}.tf"),
            reads(kind, kind, settings, ""),
        );
    }
    p.write(
        "remote/main.tf",
        backend(
            "remote",
            "hostname = \"localhost:1\", organization = \"o\", workspaces { name = \"w\" }",
        ),
    );
    p.write(
        "reader/remote.tf",
        reads(
            "r",
            "remote",
            "hostname = \"localhost:1\", organization = \"o\", workspaces = { name = \"w\" }",
            "",
        ),
    );
    assert_eq!(
        p.units("list")["reader"]["needs"],
        json!(["azurerm", "consul", "gcs", "http", "pg", "remote", "s3"])
    );
    assert!(p.calls().is_empty());
}

#[test]
fn remote_states_follow_workspaces_and_say_what_is_unresolved() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        r#"
        project { workspace = self.name == "single" ? null : env.name }
        env "stage" {
          for_each = { for pair in setproduct(["eu", "us"], ["dev"]) : join("-", pair) => pair[0] }
          region   = each.value
        }
        stack "single" {
          source = "single"
          envs   = []
        }
    "#,
    );
    let net = "bucket = \"b\", key = \"net\", region = \"r\", workspace_key_prefix = \"w\"";
    p.write("net/main.tf", backend("s3", net));
    p.write(
        "single/main.tf",
        backend("s3", "bucket = \"b\", key = \"unique\", region = \"r\""),
    );
    let unknown = "terraform_data.x.id";
    p.write(
        "app/main.tf",
        [
            data("x", "1"),
            reads("net", "s3", net, "workspace = terraform.workspace"),
            reads(
                "far",
                "s3",
                "bucket = \"other\", key = \"net\", region = \"r\"",
                "",
            ),
            reads(
                "guess",
                "s3",
                &format!("bucket = {unknown}, key = \"unique\", region = \"r\""),
                "",
            ),
            reads(
                "lost",
                "s3",
                &format!("bucket = \"b\", key = {unknown}, region = \"r\""),
                "",
            ),
        ]
        .concat(),
    );
    assert_eq!(
        p.units("list")["app@us-dev"]["needs"],
        json!(["net@us-dev", "single"])
    );
    let graph = p.run("graph app@eu-dev");
    graph
        .says("net: matched, net@eu-dev")
        .says("far: external, s3://other/net")
        .says("guess: unresolved, probably single")
        .says("lost: unresolved");
    graph.says("warning").says("`after`");
}

on_both_engines!(
    a_credentials_command_runs_once_and_only_when_needed,
    only_a_matching_error_is_retried_and_an_apply_is_planned_again,
    an_unresolved_remote_state_is_planned_every_time_until_after_bounds_it,
    a_floating_git_module_is_cloned_once_and_stays_until_an_upgrade
);

fn a_credentials_command_runs_once_and_only_when_needed(p: &mut Project) {
    p.write("Buildfile", "project { credentials_command = [\"./assume\", env.name] }\nenv \"dev\" {}\nenv \"prod\" {}\n");
    p.write("../suffix", "first");
    p.script("assume", "echo \"$1\" >> ../runs; echo SESSION=$$; echo \"export TF_VAR_token='tok-$1-$(cat ../suffix)'\"");
    for name in ["a", "b"] {
        p.write(
            &format!("{name}/main.tf"),
            variable("token", &[]) + &data("x", "var.token") + &output("substr(var.token, 0, 7)"),
        );
    }
    p.run("list");
    assert!(!p.exists("../runs"));
    assert_eq!(p.planned("").len(), 4);
    assert_eq!(
        (p.read("../runs").lines().count(), p.value("a@dev", "o")),
        (2, json!("tok-dev"))
    );
    p.run("show b@prod")
        .says("(sensitive)")
        .never_says("tok-prod-");
    p.remove("../runs");
    p.assert_no_work();
    assert_eq!(p.read("../runs").lines().count(), 2);

    // A variable that it prints counts. Where no variable is declared, a clean build needs no credentials.
    p.write("../suffix", "second");
    assert_eq!(p.planned("").len(), 4);
    for name in ["a", "b"] {
        p.write(&format!("{name}/main.tf"), output("1"));
    }
    p.run("build");
    p.remove("../runs");
    p.assert_no_work();
    assert!(!p.exists("../runs"));

    p.script(
        "assume",
        "echo TOKEN=half-a-secret; echo 'expired: half-a-secret' >&2; exit 1",
    );
    p.fails("build --refresh")
        .says("expired")
        .never_says("half-a-secret");
    p.script("assume", "echo just-a-secret");
    p.fails("build --refresh")
        .says("line 1")
        .never_says("just-a-secret");
}

fn only_a_matching_error_is_retried_and_an_apply_is_planned_again(p: &mut Project) {
    p.write(
        "Buildfile",
        stack(
            "a",
            &["retry = { on = [\"Request.*Exceeded\"], attempts = 2 }"],
        ),
    );
    p.write("stacks/a/main.tf", data("x", "1"));
    p.break_next("plan", "AccessDenied");
    p.fails("build");
    assert_eq!(p.count("plan"), 1);
    p.break_next("plan", "RequestLimitExceeded");
    p.run("build")
        .says("tried again after: RequestLimitExceeded");

    p.break_next("apply", "RequestLimitExceeded");
    let before = p.calls().len();
    p.apply("");
    let calls: Vec<_> = p
        .calls()
        .split_off(before)
        .into_iter()
        .filter(|call| call.is("plan") || call.is("apply"))
        .collect();
    assert_eq!(
        calls.iter().map(|call| call.is("plan")).collect::<Vec<_>>(),
        [true, false, true, false]
    );

    p.before_each(
        "plan",
        "printf '\\nError: RequestLimitExceeded\\n' >&2; exit 1",
    );
    let plans = p.count("plan");
    p.fails("build");
    assert_eq!(p.count("plan"), plans + 2);
}

fn an_unresolved_remote_state_is_planned_every_time_until_after_bounds_it(p: &mut Project) {
    p.write("stacks/up/main.tf", output("1"));
    p.write(
        "stacks/a/main.tf",
        data("x", "\"../up\"") + &remote_state("r", "${terraform_data.x.output}/terraform.tfstate"),
    );
    p.run("build");
    assert_eq!(p.planned(""), ["stacks/a"]);
    p.run("explain stacks/a")
        .says("planned every time")
        .says("unresolved");
    p.write("Buildfile", stack("a", &["after = [\"stacks/up\"]"]));
    assert_eq!(p.planned(""), ["a"]);
    p.assert_no_work();
}

fn a_floating_git_module_is_cloned_once_and_stays_until_an_upgrade(p: &mut Project) {
    let library = p.clone("library");
    library.write("main.tf", output("1"));
    library.commit();
    let source = format!("git::file://{}?ref=main", library.root.display());
    for name in ["a", "b"] {
        p.write(
            &format!("{name}/main.tf"),
            module("m", &source, &[]) + &module("n", &source, &[]) + &output("module.m.o"),
        );
    }
    assert_eq!(p.planned(""), ["a", "b"]);
    library.write("main.tf", output("2"));
    library.commit();
    p.assert_no_work();
    p.write(
        "c/main.tf",
        module("m", &source, &[]) + &output("module.m.o"),
    );
    assert_eq!(
        (p.planned(""), p.value("c", "o")),
        (vec!["c".to_owned()], json!(1))
    );

    assert_eq!(p.planned("--upgrade"), ["a", "b", "c"]);
    assert_eq!(p.value("b", "o"), 2);
    p.assert_no_work();
}

/// The shim picks one of the two real engines by the nearest version file, as tfenv picks a
/// version.
#[test]
fn each_stack_runs_and_is_keyed_by_the_version_that_its_shim_picks() {
    let mut p = Project::new("terraform");
    let find = "d=$PWD; until [ -f \"$d/.terraform-version\" ]; do d=${d%/*}; done";
    p.script(
        "../shims/terraform",
        &format!(
            "{find}\nexec {}/bin/$(cat \"$d/.terraform-version\") \"$@\"",
            p.scratch.display()
        ),
    );
    p.set(
        "TFGRAPH_ENGINE",
        p.scratch.join("shims/terraform").to_str().unwrap(),
    );
    p.write(
        "Buildfile",
        stack("mirrored", &["isolate = true"])
            + &stack("plain", &[])
            + "stack \"other\" { source = \"other\" }",
    );
    ["stacks/mirrored", "stacks/plain", "other"]
        .iter()
        .for_each(|dir| p.write(&format!("{dir}/main.tf"), output("1")));
    p.write(".terraform-version", "terraform");
    p.write("stacks/.terraform-version", "tofu");
    let versions = |p: &Project| {
        ["mirrored", "plain", "other"]
            .map(|unit| p.json(&format!("show {unit}"))["terraform_version"].take())
    };
    assert_eq!(p.planned("").len(), 3);
    let [mirrored, plain, other] = versions(&p);
    assert!(mirrored == plain && plain != other);
    p.assert_no_work();

    p.write("stacks/.terraform-version", "terraform");
    assert_eq!(p.planned(""), ["mirrored", "plain"]);
    assert_eq!(versions(&p), [other.clone(), other.clone(), other]);
}

/// There is no HCP Terraform on loopback, so the wrapper answers for it.
#[test]
fn a_unit_that_runs_remotely_gets_a_plain_uncached_plan() {
    let p = Project::new("terraform");
    let cloud = |name: &str| {
        format!(
            "terraform {{\n cloud {{\n hostname = \"localhost:1\"\n organization = \"o\"\n workspaces {{ name = \"{name}\" }}\n }}\n}}\n"
        )
    };
    p.write(
        "vpc/main.tf",
        cloud("vpc") + &variable("set_in_the_workspace", &[]),
    );
    p.write(
        "tagged/main.tf",
        cloud("x").replace("name = \"x\"", "tags = [\"t\"]"),
    );
    p.run("list")
        .says("(needs a workspace)")
        .never_says("warning");
    assert!(p.calls().is_empty());

    p.before_each("init", "exit 0");
    p.before_each(
        "plan",
        "echo 'Plan: 2 to add, 1 to change, 0 to destroy.'; exit 2",
    );
    for _ in 0..2 {
        let units = p.units("build");
        assert_eq!(
            [&units["vpc"]["status"], &units["tagged"]["status"]],
            ["planned", "skipped"]
        );
        assert_eq!(
            [
                &units["vpc"]["changes"]["add"],
                &units["vpc"]["changes"]["change"]
            ],
            [2, 1]
        );
    }
    assert!(
        p.calls()
            .iter()
            .all(|call| !call.args.contains("-out") && !call.is("show") && !call.is("state"))
    );
    p.write(
        "Buildfile",
        "hook \"h\" {\n on = \"after_plan\"\n command = [\"true\"]\n}",
    );
    p.fails("build").says("runs remotely");
}
