//! What many units share is worked out once, and each of them still gets its own marks and reads.

use serde_json::{Value, json};

use crate::support::*;

/// Large enough to be shared. `changed` is the port of the entry `s7`.
fn catalogue(changed: u32) -> String {
    let entry = |at| {
        (
            format!("s{at}"),
            json!({"name": format!("name-of-{at}"), "port": if at == 7 { changed } else { 80 }}),
        )
    };
    Value::from_iter((0..300).map(entry)).to_string()
}

fn takes_v() -> String {
    variable("v", &[]) + &output("var.v")
}

#[test]
fn each_reader_of_one_decoded_file_follows_its_edits() {
    let p = Project::new("tofu");
    p.write("c.json", catalogue(1));
    for name in ["a", "b"] {
        let port = r#"yamldecode(file("${path.module}/../c.json")).s7.port"#;
        p.write(&format!("{name}/main.tf"), data("x", port) + &output(port));
    }
    p.apply("");
    p.write("c.json", catalogue(2));
    assert_eq!(p.planned(""), ["a", "b"]);
    assert_eq!(p.value("b", "o"), 2);
}

#[test]
fn one_text_is_a_secret_only_to_the_caller_that_marks_it() {
    let p = Project::new("tofu");
    p.write("c.json", catalogue(1));
    let plain = r#"jsondecode(file("c.json"))"#;
    let secret = r#"jsondecode(sensitive(file("c.json")))"#;
    for [first, second] in [[plain, secret], [secret, plain]] {
        p.write(
            "Buildfile",
            format!("locals {{\n both = [{first}, {second}]\n}}\n"),
        );
        let marks = p.run("eval '[for it in local.both : issensitive(it.s7.name)]'");
        marks.says(&format!("[{}, {}]", first == secret, second == secret));
    }
}

#[test]
fn one_map_takes_each_receivers_type_and_marks() {
    let p = Project::new("tofu");
    p.write("app/c.json", catalogue(1));
    let mut code = "locals { c = jsondecode(file(\"c.json\")) }\n".to_owned();
    for (name, port, is_secret) in [
        ("a", "number", true),
        ("b", "number", false),
        ("c", "string", false),
    ] {
        let lines = [
            format!("type = map(object({{ port = {port} }}))"),
            format!("sensitive = {is_secret}"),
        ];
        p.write(
            &format!("modules/{name}/main.tf"),
            variable("all", &[&lines[0], &lines[1]]) + &data("x", "var.all.s7.port"),
        );
        code += &module(name, &format!("../modules/{name}"), &["all = local.c"]);
    }
    p.write("app/main.tf", code);
    let shown = p.json("inspect app resource input");
    let blocks = shown["units"][0]["blocks"].as_array().unwrap();
    let values = Vec::from_iter(
        blocks
            .iter()
            .map(|it| it["attributes"]["input"]["value"].clone()),
    );
    assert_eq!(values, [Value::Null, json!(1), json!("1")]);
}

#[test]
fn a_change_deep_in_a_hubs_map_reaches_its_reader() {
    let p = Project::new("tofu");
    let reader = |name: &str| {
        stack(
            name,
            &[&format!("inputs = {{ v = stack.hub.o.{name}.port }}")],
        )
    };
    p.write(
        "Buildfile",
        stack("hub", &[]) + &reader("s6") + &reader("s7"),
    );
    p.write(
        "stacks/hub/main.tf",
        output(r#"jsondecode(file("c.json"))"#),
    );
    p.write("stacks/hub/c.json", catalogue(1));
    p.write("stacks/s6/main.tf", takes_v());
    p.write("stacks/s7/main.tf", takes_v());
    p.apply("");
    p.run("build");
    p.write("stacks/hub/c.json", catalogue(2));
    p.run("build");
    assert_eq!(p.value("s6", "o"), 80);
    assert_eq!(p.value("s7", "o"), 2);
}

#[test]
fn a_file_of_any_size_has_the_engines_digest() {
    let p = Project::new("tofu");
    let digest = r#"filebase64sha256("${path.module}/app.zip")"#;
    p.write(
        "Buildfile",
        stack(
            "app",
            &[r#"inputs = { v = filebase64sha256("stacks/app/app.zip") }"#],
        ),
    );
    p.write(
        "stacks/app/main.tf",
        variable("v", &[]) + &output(&format!("var.v == {digest}")),
    );
    let mut bytes = vec![b'x'; 68_000_000];
    for last in [1, 2] {
        bytes.push(last);
        p.write_bytes("stacks/app/app.zip", &bytes);
        assert_eq!(p.planned(""), ["app"]);
        assert_eq!(p.value("app", "o"), true);
    }
}

#[test]
fn inspect_repeats_a_for_each_only_when_it_is_named() {
    let p = Project::new("tofu");
    p.write(
        "app/main.tf",
        "resource \"terraform_data\" \"x\" {\n for_each = { a = 1 }\n input = each.value\n}\n",
    );
    p.run("inspect app resource")
        .says("input")
        .never_says("for_each");
    p.run("inspect app resource for_each").says("for_each");
    p.run("inspect app resource --no-expand").says("for_each");
}

#[test]
fn many_removed_units_get_a_pipeline() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        "env \"t\" { for_each = toset([for i in range(600) : \"tenant-${i}\"]) }\n",
    );
    p.write("stacks/net/main.tf", output("1"));
    p.write("stacks/queue/main.tf", output("1"));
    p.commit();
    p.remove("stacks/queue");
    p.run("ci github --since main")
        .says("more%20warnings")
        .says("queue@tenant-99");
}

#[test]
fn past_the_limit_of_modules_a_unit_in_place_is_planned_every_time() {
    let p = Project::new("tofu");
    let labels: String = (0..11)
        .map(|at| module(&format!("l{at}"), "../label", &[]))
        .collect();
    p.write("Buildfile", stack("app", &["files = [\"*.txt\"]"]));
    p.write(
        "stacks/app/main.tf",
        module("m", "../../modules/m", &["count = 5000"]),
    );
    p.write("modules/m/main.tf", labels);
    p.write("modules/label/main.tf", "locals {}\n");
    p.before_each("init", "exit 0");
    p.before_each("plan", "echo 'No changes.'; exit 0");
    p.run("build")
        .says("1 planned")
        .says("more than 50000 module instances");
}

#[test]
fn a_templates_functions_get_a_shared_collection_as_a_small_one() {
    let p = Project::new("tofu");
    p.write("c.json", catalogue(1));
    p.write(
        "t.j2",
        "{{ lookup(local.c, 's7').port }} {{ length(concat(local.names, ['x'])) }}",
    );
    let locals = "locals {\n c = jsondecode(file(\"c.json\"))\n names = toset(keys(local.c))\n}\n";
    p.write(
        "Buildfile",
        locals.to_owned() + "template \"t\" {\n source = \"t.j2\"\n output = \"t.txt\"\n}\n",
    );
    p.run("render");
    assert_eq!(p.read("t.txt").trim(), "1 301");
}

#[test]
fn one_entry_of_a_hub_concerns_only_its_readers() {
    let p = Project::new("tofu");
    p.write(
        "stacks/hub/main.tf",
        output(r#"jsondecode(file("c.json"))"#),
    );
    p.write("stacks/hub/c.json", catalogue(1));
    let mut buildfile = stack("hub", &[]);
    for (name, read) in [
        ("all", "length(stack.hub.o)"),
        ("both", "[stack.hub.o.s1.port, stack.hub.o.s7.port]"),
        ("late", "try(stack.hub.o.extra, 0)"),
        ("other", "stack.hub.o.s1.port"),
        ("own", r#"stack.hub.o["s7"].port"#),
    ] {
        buildfile += &stack(name, &[&format!("inputs = {{ v = {read} }}")]);
        p.write(&format!("stacks/{name}/main.tf"), takes_v());
    }
    p.write("Buildfile", buildfile);
    p.apply("");
    p.run("build");
    p.write("stacks/hub/c.json", catalogue(2));
    assert_eq!(p.planned(""), ["all", "both", "hub", "late", "own"]);
    assert_eq!(p.value("own", "o"), 2);
}

#[test]
fn a_loop_over_one_collection_is_shared_only_where_nothing_else_goes_into_it() {
    let p = Project::new("tofu");
    p.write("c.json", catalogue(1));
    let code = r#"
        locals {
          c     = jsondecode(file("../c.json"))
          own   = trimspace(file("own.txt"))
          plain = { for key, it in local.c : key => it.port }
          reads = { for key, it in local.c : key => file("own.txt") }
          names = { for key, it in local.c : key => local.own }
        }
        output "o" {
          value = [local.plain.s7, local.reads.s7, local.names.s7, merge(local.c, { x = local.own }).x]
        }
    "#;
    for name in ["a", "b"] {
        p.write(&format!("{name}/main.tf"), code);
        p.write(&format!("{name}/own.txt"), name);
    }
    for (unit, name) in p.json("inspect . output")["units"]
        .as_array()
        .unwrap()
        .iter()
        .zip(["a", "b"])
    {
        assert_eq!(
            unit["blocks"][0]["attributes"]["value"]["value"],
            json!([1, name, name, name])
        );
    }
}
