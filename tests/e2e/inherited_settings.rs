//! `defaults`, `merge_variables` and `--env`.

use serde_json::json;

use crate::support::*;

const INCLUDE: &str = "project { include = [\"live/**/Buildfile.hcl\"] }\n";

fn shows(name: &str) -> String {
    variable(name, &[]) + &output(&format!("var.{name}"))
}

on_both_engines!(
    inputs_add_up_down_the_tree,
    an_inherited_input_is_an_edge_only_for_those_who_declare_it,
    named_variables_merge_across_layers_and_inputs
);

fn inputs_add_up_down_the_tree(p: &mut Project) {
    let buildfile = r#"
            defaults { inputs = { v = { org = "acme", deep = { a = 1 }, list = [1], tier = "any" } } }
            stack "db" {
              source = "live/prod/db"
              inputs = { v = { list = [3], tier = null } }
            }
        "#;
    p.write("Buildfile", INCLUDE.to_owned() + buildfile);
    p.write(
        "live/prod/Buildfile.hcl",
        "defaults { inputs = { v = { deep = { b = 2 }, list = [2] } } }",
    );
    for dir in ["prod/db", "prod/web", "production"] {
        p.write(&format!("live/{dir}/main.tf"), shows("v"));
    }
    p.run("build");
    assert_eq!(
        p.value("db", "o"),
        json!({"org": "acme", "deep": {"a": 1, "b": 2}, "list": [1, 2, 3], "tier": null})
    );
    assert_eq!(p.value("live/production", "o")["list"], json!([1]));
    p.run("vars db")
        .says("# Buildfile:6, merged with live/prod/Buildfile.hcl:1 and Buildfile:3");

    p.replace("live/prod/Buildfile.hcl", "b = 2", "b = 3");
    assert_eq!(p.planned(""), ["db", "live/prod/web"]);
    p.assert_no_work();
}

fn an_inherited_input_is_an_edge_only_for_those_who_declare_it(p: &mut Project) {
    p.write("Buildfile", "defaults { inputs = { id = stack.net.o } }");
    p.write("net/main.tf", output("7"));
    p.write("other/main.tf", output("1"));
    p.write("app/main.tf", shows("id"));
    p.write("rendered/main.tf.j2", shows("id"));
    let units = p.units("list");
    let needs = ["net", "other", "app", "rendered"].map(|id| units[id]["needs"].clone());
    assert_eq!(
        needs,
        [json!([]), json!([]), json!(["net"]), json!(["net"])]
    );
    p.run("check").never_says("has no variable");
    p.run("build");
    assert_eq!(p.value("rendered", "o"), 7);
    p.assert_no_work();
}

fn named_variables_merge_across_layers_and_inputs(p: &mut Project) {
    let buildfile = "project { merge_variables = [\"tags\"] }\nenv \"dev\" {}\n";
    p.write(
        "Buildfile",
        buildfile.to_owned() + &stack("app", &["inputs = { tags = { c = 3 } }"]),
    );
    p.write(
        "tfvars/base.tfvars",
        "tags = { a = 1 }\nother = { a = 1 }\n",
    );
    p.write("tfvars/dev.tfvars", "tags = { b = 2 }\nother = { b = 2 }\n");
    p.write("stacks/app/terraform.tfvars", "tags = { lost = 0 }\n");
    p.write(
        "stacks/app/main.tf",
        variable("tags", &[]) + &variable("other", &[]) + &output("[var.tags, var.other]"),
    );
    p.apply("");
    assert_eq!(
        p.applied("app@dev", "o"),
        json!([{"a": 1, "b": 2, "c": 3}, {"b": 2}])
    );
    let variables = &p.json("vars app")["variables"];
    assert_eq!(
        variables["tags"]["merged_with"],
        json!(["tfvars/dev.tfvars:1", "tfvars/base.tfvars:1"])
    );
    assert_eq!(
        variables["tags"]["overrides"],
        json!(["stacks/app/terraform.tfvars:1"])
    );
    assert_eq!(
        variables["other"]["overrides"],
        json!(["tfvars/base.tfvars:2"])
    );
    assert_eq!(
        p.json("vars app -var 'tags=x'")["variables"]["tags"]["value"],
        "x"
    );

    p.run("build");
    p.replace("Buildfile", "[\"tags\"]", "[]");
    assert_eq!(p.planned(""), ["app@dev"]);
    assert_eq!(p.value("app@dev", "o")[0], json!({"c": 3}));
}

#[test]
fn settings_join_or_are_replaced_and_explain_says_which() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        r#"
        project {
          include     = ["live/Buildfile.hcl"]
          environment = { TF_VAR_project = "p" }
          max_age     = "1h"
        }
        defaults {
          environment = { TF_VAR_high = "h", TF_VAR_gone = "g" }
          max_age     = env.missing
        }
        stack "own" {
          source      = "live/own"
          environment = { TF_VAR_own = "o", TF_VAR_gone = null }
        }
        stack "reset" {
          source      = "live/reset"
          environment = null
        }
        "#,
    );
    p.write("live/Buildfile.hcl", "defaults { max_age = \"2h\" }");
    let code = ["project", "high", "gone", "own"].map(|name| variable(name, &["default = \"-\""]));
    for name in ["own", "reset", "found"] {
        p.write(&format!("live/{name}/main.tf"), code.concat());
    }
    let values = |unit: &str| -> String {
        let variables = &p.json(&format!("vars {unit}"))["variables"];
        let all = ["project", "high", "gone", "own"]
            .map(|name| variables[name]["value"].as_str().unwrap());
        all.concat()
    };
    assert_eq!(
        ["live/found", "own", "reset"].map(values),
        ["phg-", "-h-o", "----"]
    );
    p.run("explain own")
        .says("environment: Buildfile:12, merged with Buildfile:7, overrides Buildfile:3")
        .says("max_age: live/Buildfile.hcl:1, overrides Buildfile:8 and Buildfile:4")
        .says("high: TF_VAR_high");
}

#[test]
fn defaults_follow_tags_and_blocks_and_a_mistyped_selector_is_refused() {
    let p = Project::new("tofu");
    let guard = "defaults {\n stacks = [\"tag:core\"]\n protect = true\n}\n";
    p.write(
        "Buildfile",
        [INCLUDE, guard, "env \"a\" {}\nenv \"b\" {}\n"].concat(),
    );
    p.write(
        "live/core/Buildfile.hcl",
        "defaults {\n tags = [\"core\"]\n envs = [\"b\"]\n}\nstack \"db\" { source = \"../../modules/db\" }",
    );
    p.write("modules/db/main.tf", data("x", "1"));
    p.write("live/web/main.tf", data("x", "1"));
    assert_eq!(
        Vec::from_iter(p.units("list").into_keys()),
        ["db@b", "live/web@a", "live/web@b"]
    );
    p.apply("--env b");
    p.fails("destroy db --auto-approve").says("protect");
    p.run("destroy live/web@b --auto-approve");

    p.replace("Buildfile", "tag:core", "tag:cor");
    p.fails("list")
        .says("Buildfile:3")
        .says("did you mean `tag:core`?");
}

#[test]
fn envs_are_selected_by_glob_and_by_attribute() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        r#"
        env "all" {
          for_each = { for pair in setproduct(["eu", "us"], ["dev", "prod"]) : join("-", pair) => pair }
          region   = each.value[0]
          stage    = each.value[1]
        }
        env "odd=[1]" { size = 3 }
        "#,
    );
    p.write("a/main.tf", "");
    let envs = |flags: &str| {
        Vec::from_iter(p.units(&format!("list {flags}")).into_keys())
            .join(" ")
            .replace("a@", "")
    };
    assert_eq!(envs("--env 'eu-*' --env us-dev"), "eu-dev eu-prod us-dev");
    assert_eq!(envs("--env stage=prod --env region=us"), "us-prod");
    assert_eq!(
        envs("--env stage=prod --env 'stage=d*' --env 'us-*'"),
        "us-dev us-prod"
    );
    assert_eq!(envs("--env 'odd=[1]'"), envs("--env size=3"));
    p.fails("list --env stag=prod")
        .says("did you mean `stage`?");
    p.fails("list --env stage=test")
        .says("no env's `stage` is `test`");
    p.fails("list --env 'ap-*'").says("there is no env");
    p.fails("list --env size=3 --env stage=dev")
        .says("no env matches all");
}
