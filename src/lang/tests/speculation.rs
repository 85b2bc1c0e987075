//! Rewritten code, planned by both engines.

use std::collections::BTreeMap;

use super::{Project, value};
use crate::lang::{Flavor, Speculated, Speculation, Value};

fn request(variables: &[(&str, &str)], remote_states: &[(&str, &str)]) -> Speculation {
    let values = |all: &[(&str, &str)]| {
        all.iter()
            .map(|(name, json)| ((*name).to_owned(), value(json)))
            .collect()
    };
    Speculation {
        is_encrypted: false,
        variables: values(variables),
        remote_states: values(remote_states),
    }
}

/// The root's outputs in the plan of the rewritten code, by each engine.
fn planned(files: &[(&str, &str)], request: &Speculation) -> [BTreeMap<String, Value>; 2] {
    [Flavor::Tofu, Flavor::Terraform].map(|flavor| {
        let project = Project::new(files);
        let Speculated::Files(rewritten) = project.deploy(flavor, &[], |it| it.speculate(request))
        else {
            panic!("the speculation is blocked");
        };
        for (path, text) in rewritten {
            if let Some((_, old)) = files.iter().find(|(name, _)| *name == path.as_str()) {
                assert_eq!(
                    text.matches('\n').count(),
                    old.matches('\n').count(),
                    "{path}"
                );
            }
            project.write(path.as_str(), &text);
        }
        project.run(flavor, &["init"], "");
        project.run(
            flavor,
            &["plan", "-no-color", "-input=false", "-out=plan"],
            "",
        );
        let plan: serde_json::Value =
            serde_json::from_str(&project.run(flavor, &["show", "-json", "plan"], "")).unwrap();
        let outputs = plan["output_changes"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, change)| {
                let value = Value::from_planned(&change["after"], &change["after_unknown"]);
                (
                    name.clone(),
                    if change["after_sensitive"] == true {
                        value.sensitive()
                    } else {
                        value
                    },
                )
            });
        outputs.collect()
    })
}

#[test]
fn a_variable_keeps_its_type_defaults_and_sensitivity() {
    let native = "\u{feff}variable \"net\" {\r
          type = object({ id = string, port = string, zone = optional(string, \"$${a}\"), tags = set(string) })\r
          validation {\r
            condition     = var.net.id != \"\"\r
            error_message = \"Empty.\"\r
          }\r
        }\r
        variable \"other\" {\r
          default = 1\r
          validation {\r
            condition     = var.other < var.net.port\r
            error_message = \"Large.\"\r
          }\r
        }\r
        output \"net\" { value = (var\r
          .net) }\r
        output \"shadowed\" { value = [for var in [{ net = 1 }] : var.net] }\r
        output \"marks\" { value = [issensitive(var.keys), issensitive(var.net.port)] }\r
        output \"text\" {\r
          value = <<-EOT\r
            ${var.net.port}:${ { k = 1, k = var.net.zone }.k }\r
          EOT\r
        }\r\n";
    let json = r#"{
        "variable": {"keys": {"type": "list(string)", "nullable": false}},
        "output": {"keys": {"sensitive": true, "value": ["\u00e9\"${var.keys[0]}", "${var.keys}"]}}
    }"#;
    let files = [
        ("stack/a.tf", native),
        ("stack/b.tf.json", json),
        (
            "stack/override.tf",
            "variable \"keys\" {\n  sensitive = true\n}\n",
        ),
        ("stack/terraform.tfvars", "keys = \"stale\"\n"),
    ];
    let net = r#"{"id": "?", "port": 80, "tags": ["b", "a", "b"], "extra": 1}"#;
    for outputs in planned(
        &files,
        &request(&[("net", net), ("keys", r#"[1, "?"]"#)], &[]),
    ) {
        assert_eq!(
            outputs["net"],
            value(r#"{"id": "?", "port": "80", "zone": "${a}", "tags": ["a", "b"]}"#)
        );
        assert_eq!(
            outputs["keys"],
            value(r#"["é\"1", ["1", "?"]]"#).sensitive()
        );
        assert_eq!(outputs["marks"], value("[true, false]"));
        assert_eq!(
            (&outputs["shadowed"], &outputs["text"]),
            (&value("[1]"), &value(r#""80:${a}\r\n""#))
        );
    }
}

#[test]
fn each_remote_state_instance_gets_its_own_outputs() {
    let root = r#"
        data "terraform_remote_state" "one" {
          backend  = "local"
          config   = { path = "../fresh.tfstate" }
          defaults = { extra = "default", id = "overridden" }
        }
        data "terraform_remote_state" "each" {
          for_each = toset(["fresh", "real"])
          backend  = "local"
          config   = { path = "../${[for key in [each.key] : key if key != ""][0]}.tfstate" }
        }
        resource "terraform_data" "after" { depends_on = [data.terraform_remote_state.one] }
        module "outer" {
          for_each = { "a<\"" = "fresh", b = "fresh", c = "real" }
          source   = "../outer"
          name     = each.value
        }
        module "direct" {
          source = "../inner"
          name   = "real"
        }
        output "one" { value = data.terraform_remote_state.one.outputs }
        output "each" { value = [for state in data.terraform_remote_state.each : state.outputs.id] }
        output "modules" { value = concat([for outer in module.outer : outer.id], [module.direct.id]) }
    "#;
    let outer = r#"
        variable "name" {}
        module "inner" {
          count  = 1
          source = "../inner"
          name   = var.name
        }
        output "id" { value = module.inner[0].id }
    "#;
    let inner = r#"{
        "variable": {"name": {}},
        "data": {"terraform_remote_state": {"s": {"count": 1, "backend": "local", "config": {"path": "../${var.name}.tfstate"}}}},
        "output": {"id": {"value": "${one(data.terraform_remote_state.s[*].outputs.id)}"}}
    }"#;
    let real = r#"{"version": 4, "serial": 1, "lineage": "x", "outputs": {"id": {"value": "real", "type": "string"}}}"#;
    let files = [
        ("stack/a.tf", root),
        ("outer/a.tf", outer),
        ("inner/a.tf.json", inner),
        ("real.tfstate", real),
    ];
    let states = [
        (
            "data.terraform_remote_state.one",
            r#"{"id": "?", "list": [1, "?"], "extra": null}"#,
        ),
        (
            r#"data.terraform_remote_state.each["fresh"]"#,
            r#"{"id": 5}"#,
        ),
        (
            r#"module.outer["a\u003c\""].module.inner[0].data.terraform_remote_state.s[0]"#,
            r#"{"id": ["a"]}"#,
        ),
        (
            r#"module.outer["b"].module.inner[0].data.terraform_remote_state.s[0]"#,
            r#"{"id": "?"}"#,
        ),
    ];
    for outputs in planned(&files, &request(&[], &states)) {
        assert_eq!(
            outputs["one"],
            value(r#"{"id": "?", "list": [1, "?"], "extra": "default"}"#)
        );
        assert_eq!(outputs["each"], value(r#"[5, "real"]"#));
        assert_eq!(outputs["modules"], value(r#"[["a"], "?", "real", "real"]"#));
    }
}

#[test]
fn only_an_unknown_that_could_reach_a_target_blocks() {
    let common = r#"
        variable "v" { type = object({ known = string, later = string }) }
        locals { both = merge(var.v, { more = 1 }) }
        data "terraform_remote_state" "s" { backend = "local" }
        resource "x_cluster" "waits" { name = upper(local.both.later) }
        resource "x_cluster" "free" { name = local.both.known }
        data "x_auth" "a" { cluster = x_cluster.waits.id }
        module "m" {
          source = "../m"
          in     = var.v
        }
        module "far" {
          source = "a/b/c"
          in     = var.v.later
        }
    "#;
    let module = "variable \"in\" {}\noutput \"out\" { value = var.in }";
    let half = r#"{"known": "k", "later": "?"}"#;
    let request = request(&[("v", half)], &[("data.terraform_remote_state.s", half)]);
    let blocker = |code: String| {
        let project = Project::new(&[
            ("stack/a.tf", common),
            ("stack/b.tf", &code),
            ("m/a.tf", module),
        ]);
        match project.deploy(Flavor::Tofu, &[], |deployment| {
            deployment.speculate(&request)
        }) {
            Speculated::Blocked { what, place } => format!("{what} at {place}"),
            Speculated::Files(_) => String::new(),
        }
    };
    let provider =
        |host: &str| blocker(format!("provider \"k\" {{\n exec {{ host = {host} }}\n}}"));
    let state = "data.terraform_remote_state.s.outputs";
    for host in [
        "local.both.known",
        "x_cluster.free.host",
        "module.m.out.known",
        &format!("{state}.known"),
    ] {
        assert_eq!(provider(host), "", "{host}");
    }
    for host in [
        "\"https://${local.both.later}\"",
        "data.x_auth.a.token",
        "module.m.out.later",
        "module.far.host",
        "try(var.v.later, \"x\")",
        "var.v.later == \"\" ? 1 : 2",
        "[for name in split(\",\", var.v.later) : 1]",
        &format!("{state}.later"),
    ] {
        assert_eq!(provider(host), "provider \"k\" at stack/b.tf:2", "{host}");
    }
    assert_eq!(
        blocker("import {\n to = x_y.z\n id = var.v.later\n}".into()),
        "import at stack/b.tf:3"
    );
    assert_eq!(
        blocker("terraform {\n backend \"s3\" { key = var.v.known }\n}".into()),
        "backend \"s3\" at stack/b.tf:2"
    );
    assert_eq!(
        blocker("module \"n\" { source = var.v.known }".into()),
        "the source of module \"n\" at stack/b.tf:1"
    );
}
