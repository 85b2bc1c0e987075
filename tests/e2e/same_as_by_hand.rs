//! Over random projects, plain and mirrored, `tfgraph apply` and the engine by hand leave the same
//! resources and outputs. `support/seeded.rs` has the variables for other seeds and more rounds.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

const DEFAULT_ROUNDS: usize = 2;
const STACK: &str = "stacks/app";
const VARIABLES: [&str; 4] = ["a", "b", "c", "d"];

/// What the code may see of its directory and its variables.
const EXPRESSIONS: &[&str] = &[
    "file(\"data/one.txt\")",
    "file(\"${path.module}/../../shared/note.txt\")",
    "fileexists(\"${path.module}/data/extra.txt\")",
    "filemd5(\"${path.module}/main.tf\")",
    "filesha256(\"linked.txt\")",
    "sort(fileset(path.module, \"*.tf\"))",
    "sort(fileset(path.module, \"*.{tfvars,json}\"))",
    "sort(fileset(\"${path.module}/data\", \"**\"))",
    "{ for name in fileset(\"data\", \"*\") : name => filemd5(\"data/${name}\") }",
    "templatefile(\"greeting.tftpl\", { name = var.a })",
    "[path.module, path.root, basename(path.cwd), terraform.workspace]",
    "module.child.files",
    "data.local_file.read.content",
    "data.archive_file.zip.output_sha",
    "local.overridden",
];

/// Files that come, change and go between rounds.
const DATA: &[&str] = &[
    "data/extra.txt",
    "data/deep/er.txt",
    "data/.hidden",
    "data/notes.md",
    "data/old.bak",
];

const FIXED_CODE: &str = r#"
    terraform {
      backend "local" {
        path = "../../state/app.tfstate"
      }
    }
    locals {
      overridden = "original"
    }
    module "child" {
      source = "../../modules/child"
      given  = var.b
    }
    data "local_file" "read" {
      filename = "${path.module}/data/one.txt"
    }
    data "archive_file" "zip" {
      type        = "zip"
      source_dir  = "data"
      output_path = "../../out/data.zip"
    }
"#;

const CHILD: &str = r#"
    variable "given" {}
    resource "terraform_data" "inner" {
      input = [var.given, path.module, file("${path.module}/own.txt")]
    }
    output "id" {
      value = terraform_data.inner.id
    }
    output "files" {
      value = sort(fileset(path.module, "*"))
    }
"#;

#[derive(Clone, Copy, Debug)]
enum Layout {
    Plain,
    Isolated,
    InEnv,
}

/// The places from which a variable may get its value, each with its assignments.
#[derive(Default)]
struct Values {
    environment: BTreeMap<String, String>,
    /// By path in the stack.
    files: BTreeMap<&'static str, String>,
    inputs: Vec<String>,
    flags: Vec<String>,
}

impl Values {
    fn random(rng: &mut Rng) -> Values {
        let mut values = Values::default();
        for name in VARIABLES {
            let mut value = |place: &str| rng.bool().then(|| format!("{place}-{}", rng.u8(..)));
            if let Some(value) = value("environment") {
                values.environment.insert(format!("TF_VAR_{name}"), value);
            }
            for file in ["terraform.tfvars", "more.auto.tfvars", "tfvars/base.tfvars"] {
                let text = values.files.entry(file).or_default();
                if let Some(value) = value(file) {
                    *text += &format!("{name} = \"{value}\"\n");
                }
            }
            if let Some(value) = value("inputs") {
                values.inputs.push(format!("{name}=\"{value}\""));
            }
            if let Some(value) = value("flag").filter(|_| name == "d") {
                values.flags.push(format!("{name}={value}"));
            }
        }
        values
    }
}

fn random_code(rng: &mut Rng) -> String {
    let mut code = VARIABLES
        .map(|name| variable(name, &["default = \"default\""]))
        .concat();
    code += &output("[var.a, var.b, var.c, var.d]");
    for (number, expression) in EXPRESSIONS.iter().enumerate() {
        code += &match rng.u8(..5) {
            0 => continue,
            1 => data(&format!("r{number}"), expression),
            2 => data(&format!("r{number}"), &format!("{expression}\n  count = 2")),
            3 => data(
                &format!("r{number}"),
                &format!("{expression}\n  for_each = toset([var.c])"),
            ),
            _ => format!("output \"o{number}\" {{\n  value = {expression}\n}}\n"),
        };
    }
    code
}

/// The same seed writes the same files.
fn write_round(p: &mut Project, seed: u64, layout: Layout) -> Values {
    let rng = &mut Rng::with_seed(seed);
    let in_stack = |name: &str| format!("{STACK}/{name}");
    p.write(&in_stack("fixed.tf"), FIXED_CODE);
    p.write(&in_stack("main.tf"), random_code(rng));
    p.write(
        &in_stack("z_override.tf"),
        format!("locals {{\n  overridden = {}\n}}\n", rng.u8(..)),
    );
    p.write(&in_stack("ordered.tf"), data("ordered", "1"));
    p.write(&in_stack("greeting.tftpl"), "hello ${name}");
    p.write("modules/child/main.tf", CHILD);
    for file in [
        &in_stack("data/one.txt"),
        "shared/note.txt",
        "modules/child/own.txt",
    ] {
        p.write(file, rng.u8(..3).to_string());
    }
    p.symlink(&in_stack("linked.txt"), "../../shared/note.txt");
    for file in DATA.iter().map(|name| in_stack(name)) {
        p.write(&file, rng.u8(..3).to_string());
        p.chmod(&file, pick(rng, &[0o644, 0o755]));
        if rng.u8(..3) == 0 {
            p.remove(&file);
        }
    }

    let values = Values::random(rng);
    p.env.retain(|name, _| !name.starts_with("TF_VAR_"));
    p.env.extend(values.environment.clone());
    for (file, text) in &values.files {
        p.write(&in_stack(file), text);
    }
    let inputs = format!("inputs = {{ {} }}", values.inputs.join(", "));
    let buildfile = match layout {
        Layout::Plain => stack("app", &[&inputs]),
        Layout::Isolated => stack("app", &[&inputs, "isolate = true"]),
        Layout::InEnv => stack("app", &[&inputs]) + "env \"dev\" {}\n",
    };
    p.write("Buildfile", buildfile);
    values
}

/// The outputs, and each managed instance's input and order. Ids are random, and left out.
fn what_is_left(p: &Project) -> BTreeMap<String, Value> {
    let state: Value = serde_json::from_str(&p.read("state/app.tfstate")).unwrap();
    let mut left: BTreeMap<_, _> = state["outputs"]
        .as_object()
        .unwrap()
        .clone()
        .into_iter()
        .collect();
    for resource in state["resources"].as_array().unwrap() {
        if resource["mode"] != "managed" {
            continue;
        }
        for instance in resource["instances"].as_array().unwrap() {
            let address = json!([resource["module"], resource["name"], instance["index_key"]]);
            left.insert(
                address.to_string(),
                json!([
                    instance["attributes"]["input"],
                    instance["dependencies"],
                    instance["create_before_destroy"]
                ]),
            );
        }
    }
    left
}

fn assert_same(p: &Project, by_hand: &Project, case: &str) {
    let (ours, theirs) = (what_is_left(p), what_is_left(by_hand));
    assert!(
        ours.keys().eq(theirs.keys()),
        "{case}: {ours:#?} against {theirs:#?}"
    );
    for (name, value) in &theirs {
        assert_eq!(
            &ours[name], value,
            "{case}: {name} differs from what the engine gives by hand"
        );
    }
}

/// Changes no value, and so shows in no plan.
fn change_the_order(p: &Project, seed: u64) {
    let lines = [
        "depends_on = [module.child]",
        "lifecycle { create_before_destroy = true }",
        "lifecycle {\n precondition {\n condition = module.child.id != \"\"\n error_message = \"none\"\n }\n }",
    ];
    let line = pick(&mut Rng::with_seed(seed), &lines);
    p.write(
        &format!("{STACK}/ordered.tf"),
        data("ordered", &format!("1\n{line}")),
    );
}

fn compare(engine: &'static str, seed: u64, layout: Layout) {
    let mut p = Project::new(engine);
    let mut by_hand = p.clone("by-hand");
    let mut rng = Rng::with_seed(seed);
    for round in 0..steps(DEFAULT_ROUNDS) {
        let round_seed = rng.u64(..);
        write_round(&mut by_hand, round_seed, layout);
        let values = write_round(&mut p, round_seed, layout);
        let as_flags =
            |all: &[String]| -> String { all.iter().map(|one| format!(" -var {one}")).collect() };
        let inputs = as_flags(&values.inputs);
        let flags = as_flags(&values.flags);
        let by_hand_args =
            format!("apply -auto-approve -var-file=tfvars/base.tfvars{inputs}{flags}");
        let case = format!("seed {seed}, {layout:?}, round {round}");
        let run = |command: &str| {
            p.spawn_tested(&format!("{command}{flags}"))
                .finish()
                .exited(0)
        };
        by_hand.by_hand(STACK, &by_hand_args);
        // An apply plans afresh, so only a build can show that the last round's plan is served stale.
        run("build --verify");
        run("apply --auto-approve");
        run("build --detailed-exitcode");
        assert_same(&p, &by_hand, &case);

        change_the_order(&by_hand, round_seed);
        change_the_order(&p, round_seed);
        by_hand.by_hand(STACK, &by_hand_args);
        run("apply --auto-approve");
        assert_same(&p, &by_hand, &case);
    }
}

on_both_engines!(apply_leaves_what_the_engine_leaves);

fn apply_leaves_what_the_engine_leaves(p: &mut Project) {
    for seed in seeds(p) {
        let mirrored = if seed % 2 == 0 {
            Layout::InEnv
        } else {
            Layout::Isolated
        };
        compare(p.engine, seed, Layout::Plain);
        compare(p.engine, seed + 1000, mirrored);
    }
}
