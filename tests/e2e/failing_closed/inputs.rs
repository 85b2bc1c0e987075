//! An input that cannot be read fails its unit, by name.

use serde_json::Value;

use super::{CLOSED, NAMES_ONLY, as_user, unreadable};
use crate::support::*;

const APP: &str = "stacks/app/main.tf";

/// A project whose stack `app` runs in its own directory, and one where an env puts it in a mirror.
/// Each comes with its unit's id.
fn with_and_without_env(settings: &[&str]) -> [(Project, &'static str); 2] {
    [("", "app"), ("env \"dev\" {}\n", "app@dev")].map(|(env, unit)| {
        let p = Project::new("tofu");
        p.write("Buildfile", format!("{env}{}", stack("app", settings)));
        (p, unit)
    })
}

/// A directory in both ways, then a file in it.
fn each_way<'a>(dir: &'a str, file: &'a str) -> [(&'a str, u32); 3] {
    [(dir, CLOSED), (dir, NAMES_ONLY), (file, CLOSED)]
}

#[track_caller]
fn assert_refused(p: &Project, path: &str, mode: u32) {
    let _restricted = unreadable(p, path, mode);
    let report = as_user(p, "build --json").exited(1).json();
    let [units, files] = ["units", "files"].map(|list| report[list].as_array().unwrap());
    let names_it = |it: &Value| it["status"] == "failed" && it["errors"].to_string().contains(path);
    let has_no_plan = |it: &Value| it["status"] == "failed" || it["status"] == "blocked";
    assert!(
        units.iter().chain(files).any(names_it) && units.iter().all(has_no_plan),
        "with {path} at mode {mode:o}: {report:#}"
    );
    as_user(p, "apply --auto-approve").exited(1).says(path);
    assert_eq!(p.count("apply"), 0, "with {path} at mode {mode:o}");
}

/// The project's one unit fails while any of these paths has its mode: first with no cache, then
/// with a cached plan. In between, its output `o` is as expected.
#[track_caller]
fn assert_needs(p: &Project, unit: &str, paths: &[(&str, u32)], expected: &str) {
    assert_refused(p, paths[0].0, paths[0].1);
    for &(path, mode) in paths {
        as_user(p, "build").exited(0);
        assert_eq!(p.value(unit, "o"), expected);
        assert_refused(p, path, mode);
    }
    as_user(p, "build").exited(0);
    assert_eq!(p.value(unit, "o"), expected);
    p.assert_no_work();
}

#[test]
fn a_zipped_directory() {
    for (p, unit) in with_and_without_env(&[]) {
        p.write(
            APP,
            r#"
            data "archive_file" "code" {
              type             = "zip"
              source_dir       = "dist"
              output_path      = "code.zip"
              output_file_mode = "0644"
            }
            "#,
        );
        p.append(APP, output("data.archive_file.code.output_sha"));
        let library = "stacks/app/dist/vendor/library.py";
        p.write("stacks/app/dist/handler.py", "import vendor.library\n");
        p.write(library, "VALUE = 1\n");
        let oracle = p.clone("oracle");
        oracle.by_hand("stacks/app", "apply -auto-approve");
        let whole = oracle.by_hand("stacks/app", "output -raw o").stdout;
        assert_needs(
            &p,
            unit,
            &each_way("stacks/app/dist/vendor", library),
            &whole,
        );
    }
}

#[test]
fn a_directory_behind_a_fileset() {
    for (p, unit) in with_and_without_env(&[]) {
        let contents = r#"join(",", [for it in fileset(path.module, "users/**") : file(it)])"#;
        p.write(APP, output(contents));
        let bob = "stacks/app/users/ops/bob.txt";
        p.write("stacks/app/users/alice.txt", "alice");
        p.write(bob, "bob");
        assert_needs(
            &p,
            unit,
            &each_way("stacks/app/users/ops", bob),
            "alice,bob",
        );
    }
}

#[test]
fn an_overlay() {
    for (p, unit) in with_and_without_env(&["overlay = [\"shared\"]"]) {
        p.write(APP, data("own", "1"));
        p.write("shared/audit.tf", output("\"audited\""));
        assert_needs(&p, unit, &each_way("shared", "shared/audit.tf"), "audited");
    }
}

#[test]
fn a_local_module() {
    for (p, unit) in with_and_without_env(&[]) {
        p.write(
            APP,
            module("m", "../../modules/m", &[]) + &output("module.m.o"),
        );
        p.write("modules/m/main.tf", output("\"inner\""));
        p.write("modules/m/more.tf", data("x", "1"));
        assert_needs(
            &p,
            unit,
            &each_way("modules/m", "modules/m/more.tf"),
            "inner",
        );
    }
}

/// A layer that is absent is skipped, so one that cannot be seen would leave the default.
#[test]
fn a_variable_file() {
    for (p, unit) in with_and_without_env(&[]) {
        let variables = ["size", "zone"].map(|name| variable(name, &["default = \"default\""]));
        p.write(
            APP,
            variables.concat() + &output("\"${var.size} ${var.zone}\""),
        );
        let own = "stacks/app/terraform.tfvars";
        p.write("tfvars/base.tfvars", "size = \"large\"\n");
        p.write(own, "zone = \"west\"\n");
        let mut paths = each_way("tfvars", "tfvars/base.tfvars").to_vec();
        paths.push((own, CLOSED));
        assert_needs(&p, unit, &paths, "large west");
    }
}

/// Its command succeeds with what it can read, so only tfgraph can notice.
#[test]
fn the_files_of_a_task() {
    let task = r#"task "bundle" {
      files   = ["src/**"]
      command = ["sh", "-c", "cat src/*/*.txt >bundle.txt; true"]
      outputs = ["bundle.txt"]
    }"#;
    for (p, unit) in with_and_without_env(&[]) {
        p.append("Buildfile", format!("{task}\n"));
        p.write(APP, output(r#"file("../../bundle.txt")"#));
        p.write("src/first/a.txt", "a");
        p.write("src/second/b.txt", "b");
        assert_needs(&p, unit, &each_way("src/second", "src/second/b.txt"), "ab");
    }
}

#[test]
fn the_source_of_a_terragrunt_unit() {
    let p = Project::new("tofu");
    p.write(
        "live/app/terragrunt.hcl",
        "terraform {\n  source = \"../../modules//app\"\n}\n",
    );
    p.write(
        "modules/app/main.tf",
        output(r#"join(",", fileset(path.module, "users/*"))"#),
    );
    p.write("modules/app/more.tf", data("x", "1"));
    p.write("modules/app/users/bob.txt", "bob");
    let mut paths = each_way("modules/app", "modules/app/more.tf").to_vec();
    paths.push(("modules/app/users", CLOSED));
    assert_needs(&p, "live/app", &paths, "users/bob.txt");
}

#[test]
fn no_function_hides_it() {
    let cases = [
        (r#"try(file("../../keys/a.pub"), "fallback")"#, "key"),
        (r#"tostring(can(file("../../keys/a.pub")))"#, "true"),
        (r#"tostring(fileexists("../../keys/a.pub"))"#, "true"),
        (r#"join(",", try(fileset("../../keys", "*"), []))"#, "a.pub"),
    ];
    for (expression, expected) in cases {
        for (p, unit) in with_and_without_env(&[]) {
            p.write(APP, output(expression));
            p.write("keys/a.pub", "key");
            assert_needs(
                &p,
                unit,
                &[("keys", CLOSED), ("keys", NAMES_ONLY)],
                expected,
            );
        }
    }
}

#[test]
fn the_buildfiles_try_does_not_hide_it() {
    let p = Project::new("tofu");
    let inputs = r#"inputs = { v = try(file("keys/a.pub"), "fallback") }"#;
    p.write("Buildfile", stack("app", &[inputs]));
    p.write(APP, variable("v", &[]) + &output("var.v"));
    p.write("keys/a.pub", "key");
    for (path, mode) in each_way("keys", "keys/a.pub") {
        let _restricted = unreadable(&p, path, mode);
        as_user(&p, "apply --auto-approve").exited(1).says(path);
    }
    assert_eq!(p.count("apply"), 0);
    p.apply("");
    assert_eq!(p.applied("app", "o"), "key");
}

#[test]
fn only_its_readers_fail_and_an_edit_meanwhile_is_seen() {
    let p = Project::new("tofu");
    p.write("app/main.tf", output(r#"try(file("../word.txt"), "none")"#));
    p.write("other/main.tf", output("1"));
    p.write("word.txt", "old");
    assert_eq!(p.planned(""), ["app", "other"]);

    p.write("word.txt", "new");
    let restricted = unreadable(&p, "word.txt", CLOSED);
    as_user(&p, "build")
        .exited(1)
        .says("1 failed")
        .says("1 cached");
    drop(restricted);
    assert_eq!(p.planned(""), ["app"]);
    assert_eq!(p.value("app", "o"), "new");
    p.assert_no_work();
}
