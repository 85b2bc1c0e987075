//! What the first release promised, held by files that its binary wrote. `tests/release/v1/make`
//! shows how they were made. A change that fails here breaks someone's checkout or pipeline.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::*;

/// Where the project lay when the fixtures were made, without the leading slash.
const FORMER_ROOT: &str = "tmp/tfgraph-release/project";
const APP: &str = "stacks/app/main.tf";
const NET: &str = "stacks/net/main.tf";

fn fixture(name: &str) -> PathBuf {
    repository("tests/release/v1").join(name)
}

fn read_fixture(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

fn report(name: &str, p: &Project) -> String {
    let file = fixture(&format!("reports/{name}-{}.json", p.engine));
    file.display().to_string()
}

/// Lays out the checkout that the release left after an apply and a build, as if it had run here.
fn restore_checkout(p: &Project) {
    let checkout = fixture("checkout");
    let root = p.root.to_str().unwrap().trim_start_matches('/');
    for entry in walkdir::WalkDir::new(&checkout) {
        let entry = entry.unwrap();
        let name = entry.path().strip_prefix(&checkout).unwrap();
        let name = name.to_str().unwrap().replacen("workdir", ".tfgraph", 1);
        let name = name.replace(FORMER_ROOT, root);
        if entry.file_type().is_symlink() {
            let target = fs::read_link(entry.path()).unwrap();
            p.symlink(&name, &target.to_str().unwrap().replace(FORMER_ROOT, root));
        } else if entry.file_type().is_file() {
            let bytes = fs::read(entry.path()).unwrap();
            let bytes = match String::from_utf8(bytes) {
                Ok(text) => text.replace(FORMER_ROOT, root).into_bytes(),
                Err(binary) if name.ends_with("/manifest") => relocate(binary.as_bytes(), root),
                Err(binary) => binary.into_bytes(),
            };
            p.write_bytes(&name, &bytes);
        }
    }
}

/// A mirror's manifest lists paths, each after its length, and ends with a checksum.
fn relocate(manifest: &[u8], root: &str) -> Vec<u8> {
    let mut rest = &manifest[..manifest.len() - 32];
    let mut moved = Vec::new();
    while let Some(first) = rest.first() {
        if rest[1..].starts_with(FORMER_ROOT.as_bytes()) {
            let (path, after): (&str, _) = postcard::take_from_bytes(rest).unwrap();
            moved.extend(postcard::to_stdvec(&path.replace(FORMER_ROOT, root)).unwrap());
            rest = after;
        } else {
            moved.push(*first);
            rest = &rest[1..];
        }
    }
    let checksum = blake3::hash(&moved);
    moved.extend(checksum.as_bytes());
    moved
}

fn files_named(p: &Project, name: &str) -> Vec<PathBuf> {
    let mut files = p.files("");
    files.retain(|file| file.ends_with(name));
    files
}

/// Each unit is a hit or is planned again, and nothing complains.
#[track_caller]
fn assert_quiet_build(p: &Project, has_changes: bool) {
    let finished = p.run("build --json");
    finished.never_says("warning:").never_says("damaged");
    let report = finished.json();
    assert_eq!(report["warnings"], serde_json::json!([]));
    let units = report["units"].as_array().unwrap();
    assert_eq!(units.len(), 2);
    for unit in units {
        let status = unit["status"].as_str().unwrap();
        assert!(matches!(status, "cached" | "planned"), "{unit:#}");
        assert_eq!(unit["has_changes"], has_changes, "{unit:#}");
    }
    assert_eq!(p.read("stamp.txt"), "stamped\n");
    p.assert_no_work();
}

on_both_engines!(
    its_report_of_new_units_is_applied,
    its_report_of_an_update_allows_that_update_only
);

fn its_report_of_new_units_is_applied(p: &mut Project) {
    p.copy_from(&fixture("project"));
    let statuses = p.statuses(&format!("apply --reviewed {}", report("create", p)));
    assert_eq!(statuses, ["app@dev applied", "net applied"]);
}

fn its_report_of_an_update_allows_that_update_only(p: &mut Project) {
    restore_checkout(p);
    p.remove(".tfgraph");
    let apply = format!("apply --reviewed {}", report("update", p));
    p.replace(APP, "small", "large");

    // The configuration is the reviewed one, so only the value can give this away.
    let statuses = p.statuses(&format!("{apply} -var size=huge"));
    assert_eq!(statuses, ["app@dev failed", "net unchanged"]);
    assert_eq!(p.count("apply"), 0);
    assert_eq!(p.statuses(&apply), ["app@dev applied", "net unchanged"]);
}

#[test]
fn its_reports_are_merged() {
    let p = Project::new("tofu");
    p.run(&format!(
        "ci merge {} --report markdown=plan.md --report json=plan.json",
        report("create", &p)
    ));
    assert!(p.read("plan.md").contains("terraform_data.certificate"));
    p.copy_from(&fixture("project"));
    p.run("apply --reviewed plan.json");
    assert_eq!(p.applied("net", "cidr"), "10.0.0.0/16");
}

#[test]
fn its_memory_of_state_addresses_is_found() {
    let p = Project::new("tofu");
    restore_checkout(&p);
    p.replace(NET, "former.tfstate", "present.tfstate");
    p.fails("apply --auto-approve net")
        .says("former.tfstate")
        .says("migrate");
    assert_eq!(p.count("apply"), 0);
    p.run("migrate net --auto-approve");
    p.run("build net --detailed-exitcode");
}

#[test]
fn its_memory_of_a_unit_that_is_gone_is_found() {
    let p = Project::new("tofu");
    restore_checkout(&p);
    p.remove(APP);
    p.write("Buildfile", stack("net", &[]));
    p.run("clean");
    p.run("build").says("app@dev");
}

#[test]
fn its_rescued_state_stops_an_apply_until_it_is_pushed() {
    let p = Project::new("tofu");
    p.copy_from(&fixture("project"));
    let rescued = fs::read_dir(fixture("rescued")).unwrap().next().unwrap();
    let rescued = rescued.unwrap();
    let name = rescued.file_name().into_string().unwrap();
    let file = p.path("stacks/net").join(&name);
    fs::copy(rescued.path(), &file).unwrap();

    p.fails("apply --auto-approve net").says(&name);
    p.run(&format!("run net -- state push {}", file.display()));
    assert_eq!(p.statuses("apply --auto-approve net"), ["net unchanged"]);
    assert_eq!(p.count("apply"), 0);
}

#[test]
fn an_unsaved_state_in_its_mirror_stops_an_apply() {
    let p = Project::new("tofu");
    restore_checkout(&p);
    let state = p.path("stacks/app/terraform.tfstate.d/dev/terraform.tfstate");
    let product = files_named(&p, "certificate.pem").remove(0);
    fs::rename(state, product.with_file_name("errored.tfstate")).unwrap();
    p.fails("apply --auto-approve").says("errored");
    assert_eq!(p.count("apply"), 0);
}

#[test]
fn the_products_in_its_mirrors_are_kept_and_found() {
    let p = Project::new("tofu");
    restore_checkout(&p);
    p.append(APP, output(r#"file("${path.module}/certificate.pem")"#));
    p.replace(
        "Buildfile",
        "inputs =",
        "generates = [\"stacks/app/*.pem\"]\n  inputs =",
    );
    p.apply("");
    assert_eq!(p.applied("app@dev", "o"), "issued once\n");
}

#[test]
fn clean_keeps_the_products_in_its_mirrors() {
    let p = Project::new("tofu");
    restore_checkout(&p);
    p.run("clean").says("certificate.pem");
    let kept = files_named(&p, "certificate.pem");
    assert_eq!(kept.len(), 1);
    assert_eq!(fs::read_to_string(&kept[0]).unwrap(), "issued once\n");
}

#[test]
fn its_local_cache_gives_hits_or_silent_misses() {
    let p = Project::new("tofu");
    restore_checkout(&p);
    assert_quiet_build(&p, false);
}

#[test]
fn its_shared_cache_gives_hits_or_silent_misses() {
    let mut p = Project::new("tofu");
    p.copy_from(&fixture("shared"));
    p.rename("store", "../store");
    p.remove("key");
    p.copy_from(&fixture("project"));
    let url = format!("file://{}/store", p.scratch.display());
    p.set("TFGRAPH_CACHE_URL", &url);
    p.set("TFGRAPH_CACHE_KEY", read_fixture("shared/key").trim());
    assert_quiet_build(&p, true);
}

#[test]
fn its_commands_and_flags_are_still_there() {
    let p = Project::new("tofu");
    let listed = read_fixture("flags.txt");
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
    let released = serde_json::from_str(&read_fixture(&format!("json/{name}.json"))).unwrap();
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
    p.copy_from(&fixture("project"));
    assert_has_fields_of("apply", &p.json("apply --auto-approve"));
    p.run("build");
    p.replace(APP, "small", "large");
    p.run("build");
    for line in read_fixture("json.txt").lines() {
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
    p.copy_from(&fixture("project"));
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
