//! A cached plan, render or pass ends with anything that it rests on, wherever that lies.

use crate::support::*;

const APP: &str = "stacks/app/main.tf";

fn zipped(kind: &str, dir: &str, more: &str) -> String {
    let address = if kind == "data" {
        "data.archive_file.z"
    } else {
        "archive_file.z"
    };
    format!(
        "{kind} \"archive_file\" \"z\" {{\n type = \"zip\"\n source_dir = {dir}\n output_path = \"${{path.module}}/code.zip\"\n {more}\n}}\n"
    ) + &output(&format!("{address}.output_sha"))
}

#[track_caller]
fn follows(p: &Project, edited: &str) {
    p.apply("");
    p.run("build --detailed-exitcode");
    p.assert_no_work();
    p.write(edited, "edited");
    p.attempt("build --detailed-exitcode").exited(2);
}

fn in_a_subdirectory() -> Project {
    let mut p = Project::new("tofu");
    p.git("init -q");
    p.root = p.root.join("infra");
    p.write("Buildfile", stack("app", &[]));
    p
}

#[test]
fn a_directory_counts_wherever_it_lies() {
    for (dir, more, edited) in [
        ("abspath(\"../../../src\")", "", "../src/a.py"),
        (
            "\"../../..\"",
            "excludes = [\"infra\", \".git\"]",
            "../a.py",
        ),
        ("pathexpand(\"~/src\")", "", "../../home/src/a.py"),
    ] {
        for settings in [&[][..], &["isolate = true"]] {
            let p = in_a_subdirectory();
            p.write("Buildfile", stack("app", settings));
            p.write(APP, backend("local", &[]) + &zipped("data", dir, more));
            p.write(edited, "first");
            follows(&p, edited);
        }
    }
}

on_both_engines!(
    a_path_that_only_the_plan_shows_counts,
    mended_drift_is_not_served
);

fn a_path_that_only_the_plan_shows_counts(p: &mut Project) {
    p.write("stacks/net/main.tf", output("\"../../src\""));
    let dir = "data.terraform_remote_state.net.outputs.o";
    p.write(
        APP,
        remote_state("net", "../net/terraform.tfstate") + &zipped("data", dir, ""),
    );
    p.write("src/a.py", "first");
    p.commit();
    follows(p, "src/a.py");
    p.run("list --since HEAD").says("stacks/app");
}

fn mended_drift_is_not_served(p: &mut Project) {
    let (record, server) = (p.scratch.join("record"), HttpServer::start());
    let resource =
        format!("resource \"local_file\" \"f\" {{\n filename = {record:?}\n content = \"a\"\n}}\n");
    p.set(
        "TFGRAPH_CACHE_URL",
        &format!("file://{}/shared", p.scratch.display()),
    );
    server.authorize(p);
    p.set("TFGRAPH_CACHE_KEY", &"7".repeat(64));
    p.write(APP, server.backend("app") + &resource);
    p.apply("");
    p.remove("../record");
    let other = p.clone("other");
    other.attempt("drift").exited(2);
    p.apply("");
    other.run("build --detailed-exitcode");
    p.run("build --detailed-exitcode");
    p.assert_no_work();
}

#[test]
fn a_product_with_an_unknown_name_hides_no_source() {
    let p = Project::new("tofu");
    let product = "resource \"local_file\" \"f\" {\n filename = \"${path.module}/src/${terraform_data.i.id}.json\"\n content = \"{}\"\n}\n";
    p.write(
        APP,
        data("i", "1") + product + &zipped("data", "\"src\"", ""),
    );
    p.write("stacks/app/src/package.json", "first");
    p.apply("");
    follows(&p, "stacks/app/src/package.json");
}

#[test]
fn a_command_counts_what_its_words_name() {
    for block in [
        "task \"t\" {\n outputs = [\"out\"]",
        "hook \"h\" {\n on = \"before_plan\"",
    ] {
        for (word, edited) in [("src", "src/a"), ("--from=../far", "../far/a")] {
            let p = in_a_subdirectory();
            p.script("pack", "cat \"${1#*=}\"/* >out");
            p.append(
                "Buildfile",
                format!("{block}\n command = [\"./pack\", \"{word}\"]\n}}\n"),
            );
            p.write(APP, output("file(\"../../out\")"));
            p.write(edited, "first");
            follows(&p, edited);
        }
    }
}

#[test]
fn env_inputs_and_refresh_run_tasks_and_renderers_again() {
    let mut p = Project::new("tofu");
    p.script("render", "echo \"v = \\\"$TAG$(cat ../unseen)\\\"\"");
    let task = "task \"t\" {\n outputs = [\"out\"]\n env_inputs = [\"TAG\"]\n command = [\"sh\", \"-c\", \"echo $TAG$(cat ../unseen) >out\"]\n}\n";
    let renderer = "renderer \"r\" {\n suffix = \".gen\"\n command = [\"./render\"]\n}\n";
    p.write(
        "Buildfile",
        stack("app", &["env_inputs = [\"TAG\"]"]) + task + renderer,
    );
    p.write(APP, variable("v", &[]) + &output("var.v"));
    p.write("stacks/app/terraform.tfvars.gen", "");
    for (tag, unseen, flags, expected) in [
        ("a", "1", "", "a1"),
        ("b", "1", "", "b1"),
        ("b", "2", "", "b1"),
        ("b", "2", "--refresh", "b2"),
    ] {
        p.set("TAG", tag);
        p.write("../unseen", unseen);
        p.run(&format!("build {flags}"));
        assert_eq!(
            (p.value("app", "o").as_str(), p.read("out").trim()),
            (Some(expected), expected)
        );
    }
}

#[test]
fn a_glob_that_matches_nothing_is_named() {
    let p = Project::new("tofu");
    p.write("Buildfile", stack("app", &["files = [\"confg/*\"]"]) + "task \"t\" {\n outputs = [\"out\"]\n files = [\"scr/**\"]\n command = [\"touch\", \"out\"]\n}\n");
    p.write(APP, output("1"));
    p.run("build")
        .says("`scr/**` in its `files` matches no file")
        .says("`confg/*`");
}

#[test]
fn a_key_counts_by_its_account_wherever_it_comes_from() {
    for settings in [
        "",
        "credentials = { AWS_ACCESS_KEY_ID = getenv(\"ID\") }",
        "credentials_command = [\"sh\", \"-c\", \"echo AWS_ACCESS_KEY_ID=$ID\"]",
    ] {
        let mut p = Project::new("tofu");
        p.write("Buildfile", stack("app", &[settings]));
        p.write(APP, provisioner("x", "true"));
        for (id, plans) in [
            ("AKIAQQQQQQQQQAAAAAAA", 1),
            ("ASIAQQQQQQQQQBBBBBBB", 0),
            ("AKIAZZZZZZZZZAAAAAAA", 1),
        ] {
            p.set(
                if settings.is_empty() {
                    "AWS_ACCESS_KEY_ID"
                } else {
                    "ID"
                },
                id,
            );
            assert_eq!(p.planned("").len(), plans, "{settings} {id}");
        }
    }
}

#[test]
fn a_quick_preview_misses_no_change_of_the_full_plan() {
    let p = Project::new("tofu");
    p.write(APP, zipped("resource", "\"src\"", ""));
    p.write("stacks/app/src/a.py", "first");
    p.write(
        "stacks/app/more.tf",
        data("x", "1") + "output \"t\" { value = tolist([\"a\"]) }\n",
    );
    p.apply("");
    p.run("build");
    p.write(
        "stacks/app/more.tf",
        data("x", "2") + "output \"t\" { value = toset([\"a\"]) }\n",
    );
    let counts = |flags: &str| p.units(&format!("build {flags}"))["stacks/app"]["changes"].clone();
    assert_eq!(counts("--quick"), counts(""));
    p.write("stacks/app/src/a.py", "edited");
    assert_eq!(counts("--quick"), counts(""));
}
