//! The commands, flags, JSON fields and Rust items of the first release are still there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::{APP, NET, fixture, read_fixture};
use crate::support::*;

#[test]
fn its_commands_and_flags_are_still_there() {
    let p = Project::new("tofu");
    let listed = read_fixture("v1/flags.txt");
    assert!(listed.lines().count() > 200);
    let mut helps = BTreeMap::new();
    for line in listed.lines() {
        let (command, flag) = line.split_once(':').unwrap();
        let help = helps
            .entry(command)
            .or_insert_with(|| p.run(&format!("{command} --help")).stdout);
        let mut words = help.split([' ', ',', '\n', '[', '=']);
        assert!(words.any(|word| word == flag.trim()), "{line} is gone");
    }
}

/// Adds the path and type of each value but null. The items of an array share a path.
fn collect_fields(value: &Value, path: &str, fields: &mut BTreeSet<String>) {
    fields.insert(path.to_owned());
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            for item in items {
                collect_fields(item, &format!("{path}[]"), fields);
            }
            "array"
        }
        // The keys of these are a plan's own attributes, and no fields of the format.
        Value::Object(_) if path.ends_with(".values") => "object",
        Value::Object(members) => {
            for (name, member) in members {
                collect_fields(member, &format!("{path}.{name}"), fields);
            }
            "object"
        }
    };
    fields.insert(format!("{path}: {kind}"));
}

#[track_caller]
fn assert_has_fields_of(name: &str, document: &Value) {
    let released = serde_json::from_str(&read_fixture(&format!("v1/json/{name}.json"))).unwrap();
    let mut promised = BTreeSet::new();
    let mut present = BTreeSet::new();
    collect_fields(&released, "", &mut promised);
    collect_fields(document, "", &mut present);
    let gone: Vec<_> = promised.difference(&present).collect();
    assert!(gone.is_empty(), "{name} lacks {gone:#?} in {document:#}");
    assert_eq!(document["version"], released["version"], "{name}");
}

#[test]
fn its_json_fields_are_still_there() {
    let p = Project::new("tofu");
    p.copy_from(&fixture("v1/project"));
    assert_has_fields_of("apply", &p.json("apply --auto-approve"));
    p.run("build");
    p.replace(APP, "small", "large");
    p.run("build");
    for line in read_fixture("v1/json.txt").lines() {
        let (name, arguments) = line.split_once(' ').unwrap();
        assert_has_fields_of(name, &p.run(arguments).json());
    }
    p.write(
        "stacks/app/typo.tf",
        "output \"typo\" { value = var.sise }\n",
    );
    assert_has_fields_of("failed-build", &p.fails("build --json").json());
    assert_has_fields_of("failed-check", &p.attempt("check --json").json());
}

/// Most of this is held by the compiler: it names each public item with its type and traits.
#[test]
fn its_rust_items_are_still_there() {
    use std::fmt::Debug;

    use tfgraph::inspect::{Attribute, Block, Error, Query, Range, Schema, Unit, Value};

    fn is_data<T: Clone + Debug + PartialEq + Send + Sync>(_: &T) {}
    fn is_comparable<T: Eq>(_: &T) {}
    fn is_error<T: std::error::Error + Send + Sync + 'static>() {}

    let _: fn() -> std::process::ExitCode = tfgraph::main;
    is_error::<Error>();

    let p = Project::new("tofu");
    p.copy_from(&fixture("v1/project"));
    let schema = Schema::new()
        .attribute("input")
        .block("provisioner", Schema::default());
    let query = Query::new("resource.terraform_data.vpc", schema.clone());
    let query = query.clone().raw().unexpanded();
    let root: &Path = &p.root;
    let units: Result<Vec<Unit>, Error> = query.run(root, &["net"]);
    let unit = &units.unwrap()[0];
    let block: &Block = &unit.blocks[0];
    let attributes: &BTreeMap<String, Attribute> = &block.attributes;
    let attribute = &attributes["input"];
    let range: &Range = &attribute.range;
    is_data(unit);
    is_data(block);
    is_data(attribute);
    is_data(&attribute.value);
    is_data(range);
    is_comparable(range);

    assert_eq!((&unit.id, unit.complete), (&"net".to_owned(), true));
    assert_eq!(block.kind, "resource");
    assert_eq!(block.labels, ["terraform_data", "vpc"]);
    assert_eq!(block.address, "terraform_data.vpc");
    assert!(block.certain);
    assert_eq!(block.blocks, Vec::<Block>::new());
    assert_eq!(block.range.file, NET);
    assert_eq!([range.start.0, range.end.0], [8_u32, 8]);
    match &attribute.value {
        Value::Known(value) => assert_eq!(value["cidr"], "10.0.0.0/16"),
        Value::Unknown | Value::Sensitive => panic!("a constant is known"),
    }
}
