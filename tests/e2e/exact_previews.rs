//! For random typed outputs and random readers, whatever a preview shows as known is what the apply
//! then gives. `support/seeded.rs` has the variables for other seeds and more outputs.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::Value;

use crate::support::*;

const DEFAULT_OUTPUTS: usize = 24;
const NULL: &str = "tobool(null)";
const READERS: [&str; 3] = ["untyped", "typed", "remote"];

/// Each works on any value `X`. Several tell a set from a list, and a list from a tuple.
const READS: &[&str] = &[
    "X",
    "jsonencode(X)",
    "try(length(X), -1)",
    "try(X[0], \"no index\")",
    "try([for key, item in X : key], \"no collection\")",
    "try(X == [for item in X : item], \"no collection\")",
    "try(X == { for key, item in X : key => item }, \"no collection\")",
    "try(concat(X, [\"end\"]), \"no sequence\")",
    "try(merge(X, { added = 1 }), \"no mapping\")",
    "X == null",
];

enum Type {
    String,
    Number,
    Bool,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Box<[Type; 2]>),
    Object(Box<[Type; 2]>),
}

impl Type {
    fn random(rng: &mut Rng, depth: usize) -> Type {
        let kind = if depth == 0 {
            rng.u8(..3)
        } else {
            rng.u8(..12)
        };
        let mut inner = || Type::random(rng, depth - 1);
        match kind {
            0 => Type::String,
            1 => Type::Number,
            2 => Type::Bool,
            3 | 4 => Type::List(inner().into()),
            5..=7 => Type::Set(inner().into()),
            8 | 9 => Type::Map(inner().into()),
            10 => Type::Tuple([inner(), inner()].into()),
            _ => Type::Object([inner(), inner()].into()),
        }
    }

    fn constraint(&self) -> String {
        match self {
            Type::String => "string".into(),
            Type::Number => "number".into(),
            Type::Bool => "bool".into(),
            Type::List(item) => format!("list({})", item.constraint()),
            Type::Set(item) => format!("set({})", item.constraint()),
            Type::Map(item) => format!("map({})", item.constraint()),
            Type::Tuple(pair) => format!(
                "tuple([{}, {}])",
                pair[0].constraint(),
                pair[1].constraint()
            ),
            Type::Object(pair) => format!(
                "object({{ a = {}, b = {} }})",
                pair[0].constraint(),
                pair[1].constraint()
            ),
        }
    }

    /// An expression of this type. Some of its leaves are known only after the apply.
    fn value(&self, rng: &mut Rng) -> String {
        let items = |item: &Type, rng: &mut Rng| -> Vec<String> {
            (0..rng.usize(1..=3)).map(|_| item.value(rng)).collect()
        };
        let is_late = rng.u8(..6) == 0;
        match self {
            Type::String if is_late => "terraform_data.late.id".into(),
            Type::Number if is_late => "parseint(substr(terraform_data.late.id, 0, 2), 16)".into(),
            Type::String => pick(rng, &["\"a\"", "\"b\"", "\"10\"", "\"\"", "\"$${é}\\n\""]).into(),
            Type::Number => pick(rng, &["0", "2", "10", "-1.5", "12345678901234567890123"]).into(),
            Type::Bool => pick(rng, &["true", "false", NULL]).into(),
            Type::List(item) => format!("tolist([{}])", items(item, rng).join(", ")),
            Type::Set(item) => format!("toset([{}])", items(item, rng).join(", ")),
            Type::Map(item) => {
                let entries = ["z", "y", "x"].iter().zip(items(item, rng));
                let entries: Vec<_> = entries
                    .map(|(key, item)| format!("{key} = {item}"))
                    .collect();
                format!("tomap({{ {} }})", entries.join(", "))
            }
            Type::Tuple(pair) => format!("[{}, {}]", pair[0].value(rng), pair[1].value(rng)),
            Type::Object(pair) => format!(
                "{{ a = {}, b = {} }}",
                pair[0].value(rng),
                pair[1].value(rng)
            ),
        }
    }
}

fn named_output(name: &str, value: &str) -> String {
    format!("output \"{name}\" {{\n  value = {value}\n}}\n")
}

/// Returns what each reader's output computes, by its name.
fn write_readers(p: &Project, rng: &mut Rng, types: &[Type]) -> BTreeMap<String, String> {
    let mut reads = BTreeMap::new();
    let mut buildfile = stack("up", &[]);
    for reader in READERS {
        let mut code = String::new();
        let mut inputs = String::new();
        for (number, kind) in types.iter().enumerate() {
            let name = format!("o{number}");
            let value = match reader {
                "remote" => format!("data.terraform_remote_state.up.outputs.{name}"),
                _ => {
                    let constraint = if reader == "typed" {
                        kind.constraint()
                    } else {
                        "any".into()
                    };
                    code += &variable(&name, &[&format!("type = {constraint}")]);
                    inputs += &format!("{name} = stack.up.{name}, ");
                    format!("var.{name}")
                }
            };
            for copy in 0..3 {
                let read = pick(rng, READS).replace('X', &value);
                let output = format!("{reader}_{name}_{copy}");
                code += &named_output(&output, &read);
                reads.insert(output, read);
            }
            code += &format!(
                "resource \"terraform_data\" \"{name}\" {{\n  triggers_replace = {value}\n}}\n"
            );
        }
        if reader == "remote" {
            code += &remote_state("up", "../up/terraform.tfstate");
        }
        p.write(&format!("stacks/{reader}/main.tf"), code);
        buildfile += &stack(reader, &[&format!("inputs = {{ {inputs} }}")]);
    }
    p.write("Buildfile", buildfile);
    reads
}

/// Whether `applied` is `planned`, but for the parts that `unknown` marks.
fn agrees(planned: &Value, unknown: &Value, applied: &Value) -> bool {
    match (unknown, applied) {
        (Value::Bool(true), _) => true,
        (Value::Object(marks), Value::Object(fields)) => {
            let mut names = marks
                .keys()
                .chain(fields.keys())
                .chain(planned.as_object().into_iter().flat_map(|it| it.keys()));
            names.all(|name| agrees(&planned[name], &unknown[name], &applied[name]))
        }
        // A set with unknown items may shrink and change its order, but keeps its known items.
        (Value::Array(marks), Value::Array(items)) if unknown.to_string().contains("true") => {
            let is_kept = |at: usize| {
                items
                    .iter()
                    .any(|item| agrees(&planned[at], &marks[at], item))
            };
            items.len() <= marks.len() && (0..marks.len()).all(is_kept)
        }
        _ => planned == applied,
    }
}

fn json(p: &Project, args: &str) -> Value {
    p.spawn_tested(&format!("{args} --json"))
        .finish()
        .exited(0)
        .json()
}

/// `"UNIT ADDRESS ACTION"` for each resource change in a report that is not marked as uncertain.
fn certain_changes(report: &Value) -> Vec<String> {
    let mut changes = Vec::new();
    for unit in report["units"].as_array().unwrap() {
        for change in unit["resources"].as_array().unwrap() {
            let is_output = change["address"].as_str().unwrap().starts_with("output.");
            if !is_output && change["uncertain"] == false {
                changes.push(format!(
                    "{} {} {}",
                    unit["id"], change["address"], change["action"]
                ));
            }
        }
    }
    changes
}

/// Previews, applies, and returns each difference between the two.
fn differences(p: &Project, reads: &BTreeMap<String, String>) -> Vec<String> {
    let preview = json(p, "build");
    let plans = READERS.map(|reader| json(p, &format!("show {reader}")));
    let applied = certain_changes(&json(p, "apply --auto-approve"));

    let mut found = certain_changes(&preview);
    found.retain(|change| !applied.contains(change));
    let mut known = 0;
    for (reader, plan) in READERS.iter().zip(plans) {
        let outputs = json(p, &format!("output {reader}"));
        for (name, change) in plan["output_changes"].as_object().unwrap() {
            let value = &outputs[name]["value"];
            known += usize::from(change["after_unknown"] != true);
            if !agrees(&change["after"], &change["after_unknown"], value) {
                found.push(format!(
                    "{}: previewed as {}, applied as {value}",
                    reads[name], change["after"]
                ));
            }
        }
    }
    assert!(
        known > reads.len() / 3,
        "only {known} of {} previews are known",
        reads.len()
    );
    found
}

on_both_engines!(
    a_list_of_sets_with_an_unknown_one_is_previewed,
    what_a_preview_knows_is_what_the_apply_gives
);

fn a_list_of_sets_with_an_unknown_one_is_previewed(p: &mut Project) {
    p.write(
        "down/main.tf",
        remote_state("up", "../up/terraform.tfstate")
            + &output("data.terraform_remote_state.up.outputs.o"),
    );
    let up = |sets: &str| data("late", "1") + &output(&format!("tolist([{sets}])"));
    p.write("up/main.tf", output("tolist([toset([1])])"));
    p.apply("");
    p.write(
        "up/main.tf",
        up("toset([2]), toset([length(terraform_data.late.id)]), toset([10, 0])"),
    );
    assert_eq!(p.planned(""), ["down", "up"]);
    p.assert_no_work();
}

fn what_a_preview_knows_is_what_the_apply_gives(p: &mut Project) {
    for seed in seeds(p) {
        let p = Project::new(p.engine);
        let mut rng = Rng::with_seed(seed);
        let types: Vec<_> = (0..steps(DEFAULT_OUTPUTS))
            .map(|_| Type::random(&mut rng, 2))
            .collect();
        let reads = write_readers(&p, &mut rng, &types);
        let mut values: Vec<_> = types.iter().map(|kind| kind.value(&mut rng)).collect();

        // First nothing is applied. Then half of the outputs change.
        for round in 0..2 {
            let mut code = format!(
                "resource \"terraform_data\" \"late\" {{\n  triggers_replace = {round}\n}}\n"
            );
            for (number, value) in values.iter().enumerate() {
                // A state leaves out a null output, and a remote state then cannot read it.
                let value = if value == NULL { "true" } else { value };
                code += &named_output(&format!("o{number}"), value);
            }
            p.write("stacks/up/main.tf", &code);
            let found = differences(&p, &reads);
            assert!(
                found.is_empty(),
                "seed {seed}, round {round}:\n{}\n{code}",
                found.join("\n")
            );
            for (value, kind) in values.iter_mut().zip(&types).step_by(2) {
                *value = kind.value(&mut rng);
            }
        }
    }
}
