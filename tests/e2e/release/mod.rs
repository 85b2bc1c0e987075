//! What each release promised, held by files that its binary wrote. The `make` script beside each
//! set in `tests/release` shows how. A change that fails here breaks someone's checkout or pipeline.

mod interface;
mod newer;
mod v1;
mod v2;

use std::fs;
use std::path::PathBuf;

use crate::support::*;

/// Where the project lay when the fixtures were made, without the leading slash.
const FORMER_ROOT: &str = "tmp/tfgraph-release/project";
const APP: &str = "stacks/app/main.tf";
const NET: &str = "stacks/net/main.tf";

fn fixture(name: &str) -> PathBuf {
    repository("tests/release").join(name)
}

fn read_fixture(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

/// The path of a release's report for the project's engine.
fn report(p: &Project, release: &str, name: &str) -> String {
    let file = fixture(&format!("{release}/reports/{name}-{}.json", p.engine));
    file.display().to_string()
}

/// Lays out a checkout that a release left, as if it had run here.
fn restore(p: &Project, name: &str) {
    let checkout = fixture(name);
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
    p.assert_no_work();
}

fn assert_product_is_found(p: &Project) {
    p.append(APP, output(r#"file("${path.module}/certificate.pem")"#));
    p.replace(
        "Buildfile",
        "inputs =",
        "generates = [\"stacks/app/*.pem\"]\n  inputs =",
    );
    p.apply("");
    assert_eq!(p.applied("app@dev", "o"), "issued once\n");
}

fn assert_clean_keeps_product(p: &Project) {
    p.run("clean").says("certificate.pem");
    let kept = files_named(p, "certificate.pem");
    assert_eq!(kept.len(), 1);
    assert_eq!(fs::read_to_string(&kept[0]).unwrap(), "issued once\n");
}
