//! `moved` blocks: renames, and resources that change stacks.

use serde_json::{Value, json};

use crate::support::*;

const ENVS: &str = "env \"dev\" {}\nenv \"prod\" {}\n";

fn thing(name: &str) -> String {
    data(name, "1") + &output(&format!("terraform_data.{name}.id"))
}

fn moved(from: &str, to: &str, resources: &[(&str, &str)]) -> String {
    let pairs: String = resources
        .iter()
        .map(|(old, new)| format!("{old:?} = {new:?}\n"))
        .collect();
    let resources = if pairs.is_empty() {
        pairs
    } else {
        format!("resources = {{\n{pairs}}}\n")
    };
    format!("moved {{\nfrom = \"{from}\"\nto = \"{to}\"\n{resources}}}\n")
}

fn named(name: &str) -> String {
    format!("stack \"{name}\" {{\n  source = \"stacks/code\"\n}}\n")
}

fn states(p: &Project) -> Vec<Vec<u8>> {
    p.files("../states")
        .iter()
        .map(|file| std::fs::read(file).unwrap())
        .collect()
}

/// The names of the resources in a state of `states_by_name`.
fn held(p: &Project, unit: &str) -> Vec<String> {
    let state: Value = serde_json::from_str(&p.read(&format!("../states/{unit}.tfstate"))).unwrap();
    let resources = state["resources"].as_array().unwrap().iter();
    resources
        .map(|it| it["name"].as_str().unwrap().to_owned())
        .collect()
}

/// Applies `a` and `b`, then edits them so that `x` of `a` becomes `y` of `b`. Gives the id of `x`.
fn split(p: &Project, head: &str, extra: [&str; 2]) -> Value {
    let head = format!("{head}{}{}", stack("a", &[]), stack("b", &[]));
    p.write("Buildfile", &head);
    p.write("stacks/a/extra.tf", extra[0]);
    p.write("stacks/b/extra.tf", extra[1]);
    p.write("stacks/a/main.tf", thing("x") + &data("stays", "1"));
    p.write("stacks/b/main.tf", data("other", "1"));
    p.apply("");
    let id = p.applied("a", "o");
    p.write(
        "Buildfile",
        head + &moved("a", "b", &[("terraform_data.x", "terraform_data.y")]),
    );
    p.write("stacks/a/main.tf", data("stays", "1"));
    p.write("stacks/b/main.tf", data("other", "1") + &thing("y"));
    id
}

#[track_caller]
fn assert_only_moves(p: &Project, args: &str) {
    for (id, unit) in p.units(args) {
        let changes = &unit["changes"];
        assert_eq!(
            [&changes["add"], &changes["destroy"]],
            [0, 0],
            "{id}: {unit:#}"
        );
    }
}

on_both_engines!(
    a_rename_is_previewed_reviewed_and_done_in_every_env,
    a_renamed_directory_is_read_through_a_remote_state,
    a_rename_without_a_block_is_refused_and_gets_one_printed,
    a_move_needs_both_units_and_a_review_that_showed_it,
    modules_and_instances_move_into_a_new_stack,
    a_move_that_is_killed_at_any_step_is_finished_by_the_next_run,
    a_resource_moves_from_s3_to_http
);

fn a_rename_is_previewed_reviewed_and_done_in_every_env(p: &mut Project) {
    let head = p.states_by_name() + ENVS;
    let reader = |name: &str| stack("reader", &[&format!("inputs = {{ v = stack.{name}.o }}")]);
    p.write("stacks/code/main.tf", thing("x"));
    p.write(
        "stacks/reader/main.tf",
        variable("v", &[]) + &data("r", "var.v"),
    );
    p.write(
        "Buildfile",
        format!("{head}{}{}", named("app"), reader("app")),
    );
    p.apply("");
    let ids = ["dev", "prod"].map(|env| p.applied(&format!("app@{env}"), "o"));
    let old_branch = p.clone("old-branch");

    p.write(
        "Buildfile",
        format!(
            "{head}{}{}{}",
            named("web"),
            reader("web"),
            moved("app", "web", &[])
        ),
    );
    let before = states(p);
    p.run("build --report json=../review.json --report markdown=../r.md --report html=../r.html")
        .says("1 to move")
        .never_says("warning");
    assert_eq!(states(p), before);
    assert_eq!(p.units("build")["reader@dev"]["has_changes"], false);
    assert!(
        p.read("../r.md")
            .contains("`app@prod: terraform_data.x` to `terraform_data.x`")
    );
    assert!(
        p.read("../r.html")
            .contains("app@prod: terraform_data.x to")
    );
    p.run("show web@dev").says("moves to terraform_data.x");
    p.fails("destroy --auto-approve").says("a move is not done");
    p.fails("run web@dev -- apply -auto-approve")
        .says("a move is not done");

    let merged = p.clone("merged");
    assert_eq!(
        merged.statuses("apply --reviewed ../review.json"),
        [
            "reader@dev unchanged",
            "reader@prod unchanged",
            "web@dev applied",
            "web@prod applied"
        ]
    );
    assert_eq!(
        ["dev", "prod"].map(|env| p.applied(&format!("web@{env}"), "o")),
        ids
    );
    assert_eq!(held(p, "app@dev"), [""; 0]);
    merged.run("build --detailed-exitcode");
    merged.run("clean");
    assert_eq!(merged.files(".tfgraph/backups").len(), 2);

    let before = states(p);
    p.apply("").never_says("warning");
    old_branch
        .fails("apply --auto-approve")
        .says("have moved to `web@dev`");
    assert_eq!(states(p), before);
}

fn a_renamed_directory_is_read_through_a_remote_state(p: &mut Project) {
    let backend = |name: &str| {
        format!("terraform {{\n backend \"local\" {{\n path = \"../../{name}.tfstate\"\n }}\n}}\n")
    };
    let reads = |name: &str| {
        remote_state("n", &format!("../../{name}.tfstate"))
            + &output("data.terraform_remote_state.n.outputs.o")
    };
    p.write("old/main.tf", backend("old") + &thing("x"));
    p.write("reader/main.tf", reads("old"));
    p.apply("");
    let id = p.applied("old", "o");
    p.rename("old", "new");
    p.write("new/main.tf", backend("new") + &thing("x"));
    p.write("reader/main.tf", reads("new"));
    p.write("Buildfile", "moved {\n from = \"old\"\n to = \"new\"\n backend_config = { path = \"../../old.tfstate\" }\n}\n");
    assert_eq!(p.units("build")["reader"]["has_changes"], false);
    assert_eq!(
        p.statuses("apply --auto-approve"),
        ["new applied", "reader unchanged"]
    );
    assert_eq!(p.applied("new", "o"), id);
}

fn a_rename_without_a_block_is_refused_and_gets_one_printed(p: &mut Project) {
    let head = p.states_by_name();
    p.write("stacks/code/main.tf", thing("x"));
    p.write("Buildfile", format!("{head}{}", named("app")));
    p.apply("");
    p.commit();
    p.write("Buildfile", format!("{head}{}", named("web")));
    let clone = p.clone("ci");
    for (checkout, flags) in [(&*p, ""), (&clone, "--since main")] {
        checkout
            .run(&format!("build {flags}"))
            .says("would be REFUSED")
            .says("from = \"app\"")
            .says("to   = \"web\"");
        checkout
            .fails(&format!("apply --auto-approve {flags}"))
            .says("make again the resources of `app`");
    }
    p.fails("run web -- apply -auto-approve").says("make again");
    assert_eq!(p.count("apply"), 1);
    assert_eq!(
        p.statuses("apply --auto-approve --allow-destroy"),
        ["web applied"]
    );
}

fn a_move_needs_both_units_and_a_review_that_showed_it(p: &mut Project) {
    let id = split(p, &p.states_by_name(), ["", ""]);
    let buildfile = p.read("Buildfile");
    p.write("Buildfile", buildfile.split("moved").next().unwrap());
    p.replace("stacks/b/main.tf", "\"y\"", "\"x\"");
    p.replace("stacks/b/main.tf", ".y.", ".x.");
    p.run("build")
        .says("\"terraform_data.x\" = \"terraform_data.x\"");
    p.write("stacks/b/main.tf", data("other", "1") + &thing("y"));
    p.run("build --report json=../unmoved.json");

    p.write("Buildfile", &buildfile);
    let before = states(p);
    p.fails("apply --reviewed ../unmoved.json")
        .says("not the reviewed ones");
    p.fails("apply a --auto-approve")
        .says("`b`, which is not selected");
    p.fails("apply --auto-approve --exclude a")
        .says("`a`, which is not selected");
    p.write("stacks/b/main.tf", data("other", "1"));
    p.fails("apply --auto-approve").says("terraform_data.y");
    p.write("stacks/b/main.tf", data("other", "1") + &thing("y"));
    assert_eq!(states(p), before);

    assert_only_moves(p, "build --report json=../review.json");
    p.run("apply --fail-fast --reviewed ../review.json");
    assert_eq!(p.applied("b", "o"), id);
    assert_eq!(
        (held(p, "a"), held(p, "b")),
        (vec!["stays".into()], vec!["other".into(), "y".into()])
    );
    p.run("build --detailed-exitcode");
}

fn modules_and_instances_move_into_a_new_stack(p: &mut Project) {
    let head = p.states_by_name() + &stack("a", &[]);
    let counted = "resource \"terraform_data\" \"c\" {\n count = 2\n}\n";
    let call = |name| {
        module(
            name,
            "../../modules/m",
            &["for_each = toset([\"k\", \"l\"])"],
        )
    };
    p.write("modules/m/main.tf", thing("inner"));
    p.write("Buildfile", &head);
    p.write(
        "stacks/a/main.tf",
        call("m") + counted + &data("stays", "1"),
    );
    p.apply("");
    let pairs = [
        ("module.m", "module.n"),
        ("terraform_data.c", "terraform_data.c"),
    ];
    p.write(
        "Buildfile",
        head + &stack("b", &[]) + &moved("a", "b", &pairs),
    );
    p.write("stacks/a/main.tf", data("stays", "1"));
    p.write("stacks/b/main.tf", call("n") + counted);
    assert_only_moves(p, "build");
    assert_eq!(
        p.units("apply --auto-approve")["b"]["changes"]["move"],
        json!(4)
    );
    assert_eq!(p.count("apply"), 1);
    p.run("build --detailed-exitcode --refresh");
}

/// tfgraph dies before or after each call of the engine that the move makes.
fn a_move_that_is_killed_at_any_step_is_finished_by_the_next_run(p: &mut Project) {
    let id = split(p, &p.states_by_name(), ["", ""]);
    let saved = ["a", "b"].map(|unit| {
        (
            format!("../states/{unit}.tfstate"),
            p.read(&format!("../states/{unit}.tfstate")),
        )
    });
    for (call, nth, after) in [
        ("init", 1, false),
        ("state", 1, false),
        ("state", 1, true),
        ("init", 2, false),
        ("state", 2, false),
        ("state", 2, true),
    ] {
        saved.iter().for_each(|(file, text)| p.write(file, text));
        p.remove(".tfgraph");
        p.write("../seen", "");
        let engine = if after {
            "\"$scratch/real/${0##*/}\" \"$@\";"
        } else {
            ""
        };
        let is_nth = format!("echo >>\"$scratch/seen\"; [ $(wc -l <\"$scratch/seen\") = {nth} ]");
        p.before_each(
            call,
            &format!("if {is_nth}; then {engine} kill -KILL $PPID; exit 1; fi"),
        );
        assert_ne!(p.attempt("apply --auto-approve").status, 0);
        p.before_each(call, "");
        assert!(held(p, "a").contains(&"x".into()) || held(p, "b").contains(&"y".into()));

        assert_only_moves(p, "apply --auto-approve");
        assert_eq!(
            p.applied("b", "o"),
            id,
            "killed at {call} {nth}, after it: {after}"
        );
        assert_eq!(
            (held(p, "a"), held(p, "b")),
            (vec!["stays".into()], vec!["other".into(), "y".into()])
        );
    }
}

fn a_resource_moves_from_s3_to_http(p: &mut Project) {
    let (s3, http) = (S3::start(), HttpServer::start());
    http.authorize(p);
    let id = split(p, "", [&s3.backend("a"), &http.backend("b")]);
    assert_only_moves(p, "build");
    http.fail("POST", 403);
    p.fails("apply --auto-approve");
    p.by_hand("stacks/a", "state list").says("terraform_data.x");
    http.recover();
    assert_only_moves(p, "apply --auto-approve");
    assert_eq!(p.applied("b", "o"), id);
    p.by_hand("stacks/a", "plan -detailed-exitcode");
    p.by_hand("stacks/b", "plan -detailed-exitcode");
}

#[test]
fn an_encrypted_state_is_never_in_clear_during_a_move() {
    let p = Project::new("tofu");
    let id = split(&p, &p.states_by_name(), [&encryption(), &encryption()]);
    assert_only_moves(&p, "build");
    assert_only_moves(&p, "apply --auto-approve");
    assert_eq!(p.applied("b", "o"), id);
    let files = [p.files("../states"), p.files(".tfgraph")].concat();
    let states = files
        .iter()
        .filter(|file| file.to_string_lossy().contains("tfstate") || file.ends_with("pushed.json"));
    let texts: Vec<String> = states
        .map(|file| std::fs::read_to_string(file).unwrap())
        .collect();
    assert!(
        texts
            .iter()
            .filter(|text| text.contains("encrypted_data"))
            .count()
            >= 4
    );
    assert!(
        texts
            .iter()
            .all(|text| !text.contains(id.as_str().unwrap()))
    );
}

#[test]
fn the_revert_of_half_a_move_destroys_nothing() {
    let mut p = Project::new("tofu");
    let http = HttpServer::start();
    http.authorize(&mut p);
    p.set(
        "TFGRAPH_CACHE_URL",
        &format!("file://{}/shared", p.scratch.display()),
    );
    p.set("TFGRAPH_CACHE_KEY", &"ab".repeat(32));
    let at_b = backend(
        "local",
        &[&format!("path = \"{}/b.tfstate\"", p.scratch.display())],
    );
    split(&p, "", [&http.backend("a"), &at_b]);
    http.fail("POST", 403);
    p.fails("apply --auto-approve").says("Half done: a, b");
    http.recover();

    p.write("Buildfile", stack("a", &[]) + &stack("b", &[]));
    p.write("stacks/a/main.tf", thing("x") + &data("stays", "1"));
    p.write("stacks/b/main.tf", data("other", "1"));
    let fresh = p.clone("fresh");
    let words = "destroy terraform_data.y, which `a` has too";
    fresh.fails("apply b --auto-approve").says(words);
    p.fails("apply b --auto-approve --cache-mode off")
        .says(words);
    p.run("run b -- state rm terraform_data.y");
    assert_only_moves(&p, "apply b --auto-approve");
}
