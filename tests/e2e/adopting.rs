//! `tfgraph new` in repositories whose stacks have partial backends.

use serde_json::json;

use crate::support::*;

const PARTIAL_HTTP: &str = "terraform {\n  backend \"http\" {}\n}\n";
const PARTIAL_S3: &str = "terraform {\n  backend \"s3\" {\n    key = \"KEY\"\n  }\n}\n";

fn sized(backend: &str) -> String {
    [backend, &variable("size", &[]), &output("var.size")].concat()
}

fn ids(p: &Project) -> Vec<String> {
    p.units("list").into_keys().collect()
}

on_both_engines!(new_adopts_the_states_that_were_made_by_hand);

fn new_adopts_the_states_that_were_made_by_hand(p: &mut Project) {
    let server = HttpServer::start();
    server.authorize(p);
    p.write("app/main.tf", sized(PARTIAL_HTTP));
    p.write("plain/main.tf", output("1"));
    for (env, size) in [("dev", 1), ("prod", 3)] {
        p.write(
            &format!("app/env/{env}/backend.tfvars"),
            format!("address = \"{}\"\n", server.url(env)),
        );
        p.write(
            &format!("app/env/{env}/terraform.tfvars"),
            format!("size = {size}\n"),
        );
        let colleague = p.clone(env);
        for arguments in [
            format!("init -backend-config=env/{env}/backend.tfvars"),
            format!("apply -auto-approve -var-file=env/{env}/terraform.tfvars"),
        ] {
            let mut engine = colleague.command(tool(p.engine), &format!("-chdir=app {arguments}"));
            Running::start(&mut engine).finish().exited(0);
        }
    }
    p.run("new");
    assert!(
        p.read("Buildfile")
            .contains("backend_config = \"app/env/${env.name}/backend.tfvars\"")
    );
    assert_eq!(p.planned(""), ["app@dev", "app@prod", "plain"]);
    p.run("build app --detailed-exitcode");
    assert_eq!(p.applied("app@prod", "o"), 3);
    p.assert_no_work();
}

#[test]
fn new_finds_each_usual_layout() {
    let p = Project::new("tofu");
    let layouts = [
        ("flat/dev.backend", "flat/dev.tfvars", "flat@dev"),
        (
            "flat/prod.s3.tfbackend",
            "flat/vars/prod.tfvars",
            "flat@prod",
        ),
        (
            "named/config/qa_backend.tfvars",
            "named/config/qa.tfvars",
            "named@qa",
        ),
        (
            "team/environments/dev/backend.hcl",
            "team/environments/dev/dev.tfvars",
            "team/shared@dev",
        ),
        ("single/backend.tfvars", "single/terraform.tfvars", "single"),
    ];
    for (size, (backend, variables, id)) in layouts.into_iter().enumerate() {
        let stack = id.split('@').next().unwrap();
        p.write(
            &format!("{stack}/main.tf"),
            sized(&PARTIAL_S3.replace("KEY", stack)),
        );
        p.write(backend, format!("bucket = \"bucket-{size}\"\n"));
        p.write(variables, format!("size = {size}\n"));
    }
    p.run("new");
    assert_eq!(
        ids(&p),
        [
            "flat@dev",
            "flat@prod",
            "named@qa",
            "single",
            "team/shared@dev"
        ]
    );
    p.run("check");
    for (size, (.., id)) in layouts.into_iter().enumerate() {
        let variables = p.json(&format!("vars {id}"))["variables"].take();
        assert_eq!(variables["size"]["value"], json!(size), "{id}");
    }
}

#[test]
fn new_adopts_a_partial_stack_in_the_root() {
    let p = Project::new("tofu");
    p.write("main.tf", PARTIAL_S3);
    p.write("dev.tfbackend", "bucket = \"dev\"\n");
    p.run("new");
    assert_eq!(ids(&p), ["root@dev"]);
    p.run("check");
}

#[test]
fn new_does_not_guess_a_backend() {
    let p = Project::new("tofu");
    p.write("twice/main.tf", PARTIAL_S3);
    p.write("twice/dev.backend", "bucket = \"one\"\n");
    p.write("twice/env/dev/backend.tfvars", "bucket = \"two\"\n");
    p.write("lacking/main.tf", PARTIAL_S3);
    p.write("lacking/dev.backend", "region = \"r\"\n");
    // This names another stack's state.
    p.write("envs/dev.backend", "bucket = \"b\"\nkey = \"other\"\n");
    p.run("new");
    let buildfile = p.read("Buildfile");
    assert!(
        buildfile.contains("choose from \"twice/dev.backend\", \"twice/env/dev/backend.tfvars\"")
    );
    assert!(buildfile.contains("# backend_config = { bucket = \"…\" }"));
    assert_eq!(ids(&p), ["lacking", "twice"]);
}
