//! Planning across stacks, with upstream values that are planned and not applied.

use serde_json::{Value, json};

use crate::support::*;

/// Every known part of a planned value is as applied. Returns how many it compared.
fn compare(after: &Value, unknown: &Value, applied: &Value) -> usize {
    match after {
        _ if *unknown == true => 0,
        Value::Object(fields) => fields
            .iter()
            .map(|(name, it)| compare(it, &unknown[name], &applied[name]))
            .sum(),
        Value::Array(items) => {
            assert_eq!(items.len(), applied.as_array().unwrap().len());
            items
                .iter()
                .enumerate()
                .map(|(at, it)| compare(it, &unknown[at], &applied[at]))
                .sum()
        }
        known => {
            assert_eq!(known, applied);
            1
        }
    }
}

on_both_engines!(
    a_fresh_diamond_previews_what_its_apply_gives,
    a_replacement_that_only_an_unknown_causes_may_not_happen,
    what_cannot_be_planned_yet_is_deferred_and_a_real_error_fails
);

fn a_fresh_diamond_previews_what_its_apply_gives(p: &mut Project) {
    let wiring = [
        stack("top", &[]),
        stack(
            "left",
            &["inputs = { v = merge(stack.top.o, { label = upper(stack.top.o.name) }) }"],
        ),
        stack("right", &[]),
        stack(
            "join",
            &["inputs = { l = stack.left.o, r = [stack.right.o, \"${stack.right.o.id}-x\"] }"],
        ),
        stack("last", &["inputs = { v = stack.join }"]),
    ];
    p.write("Buildfile", wiring.concat());
    p.write("stacks/top/main.tf", data("x", "1") + &output(r#"{ id = terraform_data.x.id, name = "n$${x}", ports = ["80", 443], none = null }"#));
    let typed = "type = object({ id = string, label = string, ports = list(number), tier = optional(string, \"basic\") })";
    p.write(
        "stacks/left/main.tf",
        variable("v", &[typed]) + &data("x", "var.v") + &output("var.v"),
    );
    p.write(
        "modules/read/main.tf",
        remote_state("top", "../top/terraform.tfstate")
            + &output("data.terraform_remote_state.top.outputs.o"),
    );
    p.write(
        "stacks/right/main.tf",
        module("m", "../../modules/read", &[])
            + &output("{ id = module.m.o.id, count = length(module.m.o.ports) }"),
    );
    p.write(
        "stacks/join/main.tf",
        variable("l", &[])
            + &variable("r", &[])
            + &output("{ l = var.l, r = var.r, n = length(var.r) }"),
    );
    p.write(
        "stacks/last/main.tf",
        variable("v", &[])
            + &output("[var.v.o.l.tier, var.v.o.l.ports[0] + var.v.o.n, var.v.o.r[1]]"),
    );

    let units = p.units("build");
    let speculative: Vec<_> = units
        .iter()
        .filter(|(_, unit)| unit["speculative"] == true)
        .map(|(id, _)| id)
        .collect();
    assert_eq!(speculative, ["join", "last", "left", "right"], "{units:#?}");
    p.assert_no_work();
    let planned: Vec<_> = units
        .keys()
        .map(|id| {
            (
                id,
                p.json(&format!("show {id}"))["output_changes"]["o"].take(),
            )
        })
        .collect();
    assert_eq!(
        (&planned[1].1["after"], &planned[1].1["after_unknown"]),
        (&json!(["basic", 82, null]), &json!([false, false, true]))
    );

    p.apply("");
    let compared: usize = planned
        .iter()
        .map(|(id, change)| {
            compare(
                &change["after"],
                &change["after_unknown"],
                &p.applied(id, "o"),
            )
        })
        .sum();
    assert_eq!(compared, 17);
    assert!(
        p.units("build")
            .values()
            .all(|unit| unit["has_changes"] == false && unit["speculative"] == false)
    );
    p.assert_no_work();
}

fn a_replacement_that_only_an_unknown_causes_may_not_happen(p: &mut Project) {
    p.write(
        "Buildfile",
        stack("up", &[]) + &stack("down", &["inputs = { v = stack.up.o }"]),
    );
    p.write(
        "stacks/up/main.tf",
        data("x", "1") + &output("terraform_data.x.output"),
    );
    p.write(
        "stacks/down/main.tf",
        variable("v", &[]) + "resource \"terraform_data\" \"y\" { triggers_replace = var.v }",
    );
    p.apply("");
    p.replace("stacks/up/main.tf", "input = 1", "input = 2");
    p.run("build")
        .says("1 may be replaced")
        .says("up.o is known after apply");

    let alone = p.units("build down --no-deps");
    assert_eq!(
        (
            alone.len(),
            &alone["down"]["has_changes"],
            &alone["down"]["speculative"]
        ),
        (1, &json!(false), &json!(false))
    );
    assert!(
        alone["down"]["notes"][0]
            .as_str()
            .unwrap()
            .contains("what is applied of up")
    );
}

fn what_cannot_be_planned_yet_is_deferred_and_a_real_error_fails(p: &mut Project) {
    let reads = ["inputs = { v = stack.up.o }"];
    p.write(
        "Buildfile",
        [
            stack("up", &[]),
            stack("count", &reads),
            stack("import", &reads),
            stack("both", &reads),
            stack("behind", &["after = [\"count\"]"]),
        ]
        .concat(),
    );
    p.write(
        "stacks/up/main.tf",
        data("x", "1") + &output("terraform_data.x.id"),
    );
    let counted = variable("v", &[])
        + "resource \"terraform_data\" \"y\" { count = length(var.v) > 0 ? 1 : 0 }\n";
    p.write("stacks/count/main.tf", &counted);
    p.write(
        "stacks/both/main.tf",
        counted + "resource \"terraform_data\" \"z\" { input = tonumber(\"x\") }\n",
    );
    p.write("stacks/import/main.tf", variable("v", &[]) + "import {\n to = terraform_data.y\n id = var.v\n}\nresource \"terraform_data\" \"y\" {}\n");
    p.write("stacks/behind/main.tf", output("1"));

    let units = p.units("build");
    assert_eq!(
        p.statuses("build"),
        [
            "behind deferred",
            "both failed",
            "count deferred",
            "import deferred",
            "up cached"
        ]
    );
    assert!(
        units["count"]["reasons"][0]
            .as_str()
            .unwrap()
            .starts_with("waits for up.o")
    );
    assert!(
        units["import"]["reasons"][0]
            .as_str()
            .unwrap()
            .contains("stacks/import/main.tf:")
    );
    assert!(
        !p.calls()
            .iter()
            .any(|call| call.dir.ends_with("import") && call.is("plan")),
        "decided before the engine starts"
    );
    assert_eq!(p.statuses("build count --no-deps"), ["count deferred"]);
    p.fails("apply count --no-deps --auto-approve")
        .says("up.o, which is not applied");

    assert_eq!(
        p.statuses("apply --auto-approve --exclude both"),
        [
            "behind applied",
            "count applied",
            "import applied",
            "up applied"
        ]
    );
}

#[test]
fn a_remote_state_that_checks_its_own_outputs_waits_for_them() {
    let p = Project::new("tofu");
    p.write("net/main.tf", output("1"));
    let check = "  lifecycle {\n    postcondition {\n      condition = self.outputs.o == 1\n      error_message = \"no\"\n    }\n  }\n}\n";
    let read = remote_state("net", "../net/terraform.tfstate");
    p.write(
        "app/main.tf",
        read.trim_end().strip_suffix('}').unwrap().to_owned() + check,
    );
    assert_eq!(p.statuses("build"), ["app deferred", "net planned"]);
    p.apply("");
}
