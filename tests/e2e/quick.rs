//! A quick preview shows what the full plan will, and is never taken for one.

use serde_json::Value;

use crate::support::*;

fn is_quick(p: &Project) -> bool {
    let refreshless = || {
        let calls = p.calls();
        let plans = calls.iter().filter(|call| call.is("plan"));
        plans
            .filter(|call| format!("{call:?}").contains("-refresh=false"))
            .count()
    };
    let before = refreshless();
    let unit = p.units("build --quick").remove("a").unwrap();
    assert_eq!(unit["status"], "planned", "{unit:#}");
    assert_eq!(unit["quick"], refreshless() > before);
    unit["quick"] == true
}

fn settle(p: &Project, code: &str) {
    p.write("a/main.tf", code);
    p.write("a/edit.tf", data("x", "0"));
    p.apply("");
    p.run("build");
}

fn edit(p: &Project, value: usize) {
    p.write("a/edit.tf", data("x", &value.to_string()));
}

/// A block that may read earlier ones, which are given as expressions.
fn random_block(rng: &mut fastrand::Rng, name: &str, earlier: &[String]) -> (String, String) {
    let mut value = || match rng.usize(..earlier.len() + 2).checked_sub(2) {
        Some(at) => earlier[at].clone(),
        None => format!("\"v{}\"", rng.usize(..3)),
    };
    let (one, other) = (value(), value());
    let resource =
        |body: String| format!("resource \"terraform_data\" \"{name}\" {{\n{body}\n}}\n");
    match rng.usize(..6) {
        0 => (
            format!("locals {{\n{name} = {one}\n}}\n"),
            format!("local.{name}"),
        ),
        1 => (
            module(name, "../../modules/m", &[&format!("v = {one}")]),
            format!("module.{name}.o"),
        ),
        2 => (
            resource(format!("count = {}\ninput = {one}", rng.usize(..3))),
            format!("jsonencode(terraform_data.{name}[*].output)"),
        ),
        3 => (
            resource(format!("triggers_replace = {one}")),
            format!("terraform_data.{name}.id"),
        ),
        4 => (
            format!(
                "resource \"random_id\" \"{name}\" {{\nbyte_length = 2\nkeepers = {{ k = {one} }}\n}}\n"
            ),
            format!("random_id.{name}.hex"),
        ),
        _ => (
            resource(format!("input = jsonencode([{one}, {other}])")),
            format!("terraform_data.{name}.output"),
        ),
    }
}

/// Each block has a seed of its own, so an edit changes one block and what refers to it.
fn write_random_stack(p: &Project, block_seeds: &[u64]) {
    let mut code = "resource \"random_pet\" \"fixed\" {}\n".to_owned();
    let mut values = Vec::new();
    for (at, &seed) in block_seeds.iter().enumerate() {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (block, value) = random_block(rng, &format!("b{at}"), &values);
        code += &block;
        values.push(value);
    }
    p.write("stacks/a/main.tf", code + &output(values.last().unwrap()));
}

/// Without the digests, which only a review needs.
fn changes(unit: &Value) -> (Value, Value) {
    let mut resources = unit["resources"].clone();
    for resource in resources.as_array_mut().unwrap() {
        resource["values"].take();
        resource["before"].take();
    }
    (unit["changes"].clone(), resources)
}

on_both_engines!(
    random_edits_are_previewed_as_they_are_planned,
    a_preview_has_the_full_plans_changes_and_outputs,
    a_preview_is_labelled_and_serves_nothing_else,
    known_drift_or_a_new_state_makes_the_plan_full
);

fn random_edits_are_previewed_as_they_are_planned(p: &mut Project) {
    for seed in seeds(p) {
        let p = &p.clone(&format!("seed-{seed}"));
        let rng = &mut fastrand::Rng::with_seed(seed);
        p.write(
            "Buildfile",
            stack("a", &[]) + &stack("b", &["inputs = { v = stack.a.o }"]),
        );
        let reader =
            variable("v", &[]) + &data("inner", "var.v") + &output("terraform_data.inner.output");
        p.write("modules/m/main.tf", &reader);
        p.write("stacks/b/main.tf", &reader);
        let mut blocks = Vec::from_iter((0..6).map(|_| rng.u64(..)));
        write_random_stack(p, &blocks);
        p.apply("");
        p.run("build");
        let mut previews = 0;
        for step in 0..steps(4) {
            let at = rng.usize(..blocks.len());
            match rng.usize(..4) {
                0 => blocks.push(rng.u64(..)),
                1 if blocks.len() > 1 => drop(blocks.remove(at)),
                _ => blocks[at] = rng.u64(..),
            }
            write_random_stack(p, &blocks);
            let alone = p.units("build a --quick");
            let quick = p.units("build --quick");
            let full = p.units("build");
            for (id, unit) in alone.iter().chain(&quick) {
                assert_eq!(
                    changes(unit),
                    changes(&full[id]),
                    "{id}, seed {seed}, step {step}"
                );
            }
            assert!(
                full.values()
                    .all(|unit| unit["quick"] == false && unit["status"] != "failed")
            );
            previews += usize::from(quick["a"]["quick"] == true);
        }
        assert!(previews > 0, "seed {seed}");
    }
}

fn a_preview_has_the_full_plans_changes_and_outputs(p: &mut Project) {
    let code = |kind: &str, input: &str| {
        let keyed = format!(
            "resource \"terraform_data\" \"k\" {{\nfor_each = toset([\"b\", \"a \\\"é\", {input}])\n}}\n"
        );
        keyed + &data("x", input) + &output(&format!("{kind}([\"b\", \"c\"])"))
    };

    p.write(
        "Buildfile",
        stack("a", &[]) + &stack("b", &["inputs = { v = stack.a.o }"]),
    );
    p.write("stacks/a/main.tf", code("tolist", "\"b\""));
    p.write(
        "stacks/b/main.tf",
        variable("v", &[]) + &data("y", "can(var.v[0])"),
    );
    p.apply("");
    p.run("build");

    p.write("stacks/a/main.tf", code("tolist", "\"new\""));
    let quick = p.units("build a --quick");
    assert!(quick["a"]["quick"] == true);
    assert_eq!(changes(&quick["a"]), changes(&p.units("build")["a"]));

    // The engines' text leaves out a change of an output's type.
    p.write("stacks/a/main.tf", code("toset", "\"new\""));

    let quick = p.units("build --quick");
    for (id, unit) in p.units("build") {
        assert_eq!(changes(&quick[&id]), changes(&unit), "{id}");
    }

    p.write(
        "stacks/a/main.tf",
        data("x", "2") + &output("tolist([\"b\", \"c\"])"),
    );
    let quick = p.units("build a --quick");
    assert!(quick["a"]["changes"]["destroy"] == 2);
}

fn a_preview_is_labelled_and_serves_nothing_else(p: &mut Project) {
    settle(p, "");
    edit(p, 1);
    p.run("build --quick --report json=../quick.json --report markdown=../quick.md")
        .says("QUICK");
    assert!(p.read("../quick.md").contains("QUICK"));
    let plans = p.count("plan");
    let again = &p.units("build --quick")["a"];
    assert!(again["status"] == "cached" && again["quick"] == true && p.count("plan") == plans);
    p.run("show a").says("only a quick preview");
    p.fails("apply --reviewed ../quick.json")
        .says("quick preview");
    p.run("ci merge ../quick.json --report json=../merged.json");
    p.fails("apply --reviewed ../merged.json")
        .says("quick preview");

    assert_eq!(p.planned(""), ["a"]);
    assert_eq!(p.units("build --quick")["a"]["quick"], false);
    p.assert_no_work();
}

fn known_drift_or_a_new_state_makes_the_plan_full(p: &mut Project) {
    settle(
        p,
        "resource \"local_file\" \"f\" {\n  filename = \"../../made\"\n  content = \"x\"\n}\n",
    );
    edit(p, 1);
    assert!(is_quick(p));
    p.remove("../made");
    p.attempt("drift").exited(2);
    edit(p, 2);
    assert!(!is_quick(p));
    p.by_hand("a", "apply -auto-approve");
    edit(p, 3);
    assert!(!is_quick(p));
    edit(p, 4);
    assert!(is_quick(p));
}

#[test]
fn another_provider_or_an_old_basis_makes_the_plan_full() {
    let p = &Project::new("tofu");
    let provider = "provider \"random\" {\n  alias = \"one\"\n}\n";
    settle(
        p,
        &format!("{provider}resource \"random_pet\" \"p\" {{\n}}\n"),
    );
    p.replace("a/main.tf", "\"p\" {", "\"p\" {\n  provider = random.one");
    assert!(!is_quick(p));
    p.append("a/main.tf", provider.replace("one", "two"));
    assert!(!is_quick(p));
    edit(p, 1);
    assert!(is_quick(p));

    p.write("Buildfile", "project {\n  max_age = \"1ms\"\n}\n");
    edit(p, 2);
    assert!(!is_quick(p));
    p.fails("build --quick --refresh");
}

#[test]
fn a_policy_judges_a_preview_each_time() {
    let p = &Project::new("tofu");
    p.script("policy", "! grep -q forbidden \"$TFGRAPH_PLAN_JSON\"");
    p.write(
        "Buildfile",
        "hook \"policy\" {\n  on = \"after_plan\"\n  command = [\"./policy\"]\n}\n",
    );
    settle(p, "");
    p.write("a/edit.tf", data("x", "\"forbidden\""));
    p.fails("build --quick").says("policy");
    p.fails("build --quick").says("policy");
}

#[test]
fn watch_previews_an_edit_and_then_plans_it_in_full() {
    let p = &Project::new("tofu");
    settle(p, "");
    let mut watch = p.spawn("watch --json --quick");
    watch.json_line(1);
    edit(p, 1);
    let shown = [2, 3].map(|line| watch.json_line(line)["units"][0].take());
    assert!(shown[0]["quick"] == true && shown[1]["quick"] == false);
    assert_eq!(changes(&shown[0]), changes(&shown[1]));
    drop(watch);
    p.assert_no_work();
}

#[test]
fn watch_previews_a_slow_unit_unasked_but_not_for_a_program() {
    let p = &Project::new("tofu");
    settle(p, "");
    p.before_next("plan", "sleep 5");
    p.run("build --refresh");
    let mut watch = p.spawn("watch");
    watch.wait_for("watching");
    edit(p, 1);
    watch.wait_for("QUICK");
    p.before_next("plan", "sleep 5");
    watch.wait_for("only a quick preview");
    drop(watch);

    let mut watch = p.spawn("watch --json");
    watch.json_line(1);
    edit(p, 2);
    assert_eq!(watch.json_line(2)["units"][0]["quick"], false);
}
