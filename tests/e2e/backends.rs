//! States on real servers: S3, HTTP and PostgreSQL.

use std::fs;

use crate::support::*;

/// `up` has a used and an unused output, `down` reads the used one, and `aside` nothing.
fn trio(p: &Project, backend: &dyn Fn(&str) -> String) {
    p.write(
        "Buildfile",
        stack("up", &[]) + &stack("down", &["inputs = { v = stack.up.o }"]) + &stack("aside", &[]),
    );
    let variables =
        variable("used", &["default = \"1\""]) + &variable("other", &["default = \"1\""]);
    p.write(
        "stacks/up/main.tf",
        backend("up")
            + &variables
            + &data("x", "var.other")
            + &output("terraform_data.used.output")
            + "resource \"terraform_data\" \"used\" {\n input = var.used\n lifecycle { ignore_changes = [input] }\n}\n",
    );
    p.write(
        "stacks/down/main.tf",
        backend("down") + &variable("v", &[]) + &output("var.v"),
    );
    p.write("stacks/aside/main.tf", backend("aside") + &output("1"));
}

/// An apply by hand in another clone dirties its unit, and the users of the outputs that it
/// changed.
fn an_apply_elsewhere_is_seen(p: &Project) {
    p.apply("");
    p.run("build --detailed-exitcode");
    p.assert_no_work();
    let colleague = p.clone("colleague");
    colleague.by_hand("stacks/up", "apply -auto-approve -var other=2");
    assert_eq!(p.planned(""), ["up"]);
    colleague.by_hand(
        "stacks/up",
        "apply -auto-approve -var used=2 -replace terraform_data.used",
    );
    assert_eq!(p.planned(""), ["down", "up"]);
    assert_eq!(p.value("down", "o"), "2");
    p.assert_no_work();
}

fn example(p: &Project, name: &str) {
    p.copy_from(&repository(&format!("examples/{name}")));
    assert_eq!(p.planned("--env dev"), ["app@dev", "network@dev"]);
    p.apply("--env dev");
    p.run("build --env dev --detailed-exitcode");
}

on_both_engines!(
    http_states_take_one_request_and_a_fault_is_never_an_empty_state,
    a_backends_password_is_neither_an_input_nor_shown,
    a_state_that_the_backend_refuses_is_moved_to_safety,
    the_http_and_local_examples_give_each_unit_its_state,
    any_other_backend_goes_through_state_pull
);

fn http_states_take_one_request_and_a_fault_is_never_an_empty_state(p: &mut Project) {
    let server = HttpServer::start();
    server.authorize(p);
    trio(p, &|name| server.backend(name));
    an_apply_elsewhere_is_seen(p);
    server.take_requests();
    p.assert_no_work();
    assert_eq!(
        (
            server.take_requests().len(),
            p.count("state pull"),
            server.locked().len()
        ),
        (3, 0, 0)
    );

    let plans = p.count("plan");
    server.fail("*", 403);
    assert_eq!(
        p.statuses("build"),
        ["aside failed", "down blocked", "up failed"]
    );
    assert_eq!(
        p.statuses("build --assume-state"),
        ["aside cached", "down cached", "up cached"]
    );
    drop(server);
    assert_eq!(
        p.statuses("apply --auto-approve"),
        ["aside failed", "down blocked", "up failed"]
    );
    assert_eq!(p.count("plan"), plans);
}

fn a_backends_password_is_neither_an_input_nor_shown(p: &mut Project) {
    let server = HttpServer::start();
    let login = format!(
        "retry_max = 0\nusername = \"{}\"\npassword = \"{{{{ getenv('JOB') }}}}\"",
        HttpServer::USERNAME
    );
    p.write(
        "a/backend.tf.j2",
        server.backend("a").replace("retry_max = 0", &login),
    );
    p.write("a/main.tf", output("1"));
    p.set("JOB", HttpServer::PASSWORD);
    assert_eq!(p.planned(""), ["a"]);
    p.set("JOB", "rotated-token");
    assert!(p.planned("--assume-state").is_empty());
    p.fails("build").never_says("rotated-token");
    let stored = p
        .files(".tfgraph")
        .into_iter()
        .filter(|file| file.ends_with("summaries") || file.ends_with("ledger"));
    assert!(
        stored
            .map(|file| fs::read(file).unwrap())
            .all(|bytes| !String::from_utf8_lossy(&bytes).contains("rotated-token"))
    );
}

fn a_state_that_the_backend_refuses_is_moved_to_safety(p: &mut Project) {
    let server = HttpServer::start();
    server.authorize(p);
    p.write(
        "Buildfile",
        stack("a", &["isolate = true", "retry = { on = [\".\"] }"]),
    );
    p.write("stacks/a/main.tf", server.backend("a") + &data("x", "1"));
    server.fail("POST", 403);
    let failed = p.fails("apply --auto-approve");
    failed.says("could not be saved");
    assert_eq!(p.count("apply"), 1);
    server.recover();
    p.run("clean");
    p.fails("apply --auto-approve").says("could not be saved");
    p.run("build").says("could not be saved");
    let advice = failed
        .stderr
        .split('`')
        .find(|words| words.starts_with("tfgraph run"))
        .unwrap();
    p.run(advice.strip_prefix("tfgraph ").unwrap());
    p.run("build --detailed-exitcode")
        .never_says("could not be saved");
}

fn the_http_and_local_examples_give_each_unit_its_state(p: &mut Project) {
    let server = HttpServer::start();
    server.authorize(p);
    p.set("CI_API_V4_URL", &server.url("api/v4"));
    example(p, "backend-http");
    assert!(
        server
            .state("api/v4/projects/1/terraform/state/dev-stacks-app")
            .is_some()
            && server.locked().is_empty()
    );

    p.root = p.scratch.join("local");
    example(p, "backend-local");
    assert!(
        p.read("state/dev-stacks-app.tfstate")
            .contains("terraform_data")
    );
}

fn any_other_backend_goes_through_state_pull(p: &mut Project) {
    let server = Postgres::start();
    trio(p, &|name| server.backend(name));
    an_apply_elsewhere_is_seen(p);
    assert!(p.count("state pull") > 0);

    p.write("Buildfile", stack("aside", &["workspace = \"new\""]));
    p.run("migrate aside --forget");
    p.write(
        "stacks/aside/main.tf",
        server.backend("aside") + &output("terraform.workspace"),
    );
    assert_eq!(p.planned("aside"), ["aside"]);
    assert_eq!(p.value("aside", "o"), "new");
    assert!(
        !p.clone("looks")
            .by_hand("stacks/aside", "workspace list")
            .stdout
            .contains("new")
    );
    p.apply("aside");
    assert_eq!(p.applied("aside", "o"), "new");
}

/// One server for both engines, since it is slow to start.
#[test]
fn s3_states() {
    let server = S3::start();
    for engine in ["tofu", "terraform"] {
        let backend = |name: &str| server.backend(&format!("{engine}/{name}"));
        let mut p = Project::new(engine);
        trio(&p, &backend);
        an_apply_elsewhere_is_seen(&p);
        assert_eq!(p.count("state pull"), 0);

        // A remote state is an edge, and a profile needs no engine either.
        let config = server.settings(&format!("{engine}/up"));
        let read = format!(
            "data \"terraform_remote_state\" \"up\" {{\n backend = \"s3\"\n config = {{\n{config}}}\n}}\n"
        );
        p.write(
            "reader/main.tf",
            backend("reader").replace("use_lockfile", "profile = \"p\"\nuse_lockfile")
                + &read
                + &output("data.terraform_remote_state.up.outputs.o"),
        );
        p.write(
            "../home/.aws/credentials",
            "[p]\naws_access_key_id = test\naws_secret_access_key = testsecret\n",
        );
        assert_eq!(p.units("list")["reader"]["needs"][0], "up");
        assert_eq!(p.planned(""), ["reader"]);
        assert!(p.value("reader", "o") == "2" && p.count("state pull") == 0);

        // From local to S3, and into a workspace that only an apply may create.
        p.write(
            "moves/main.tf",
            data("x", "1") + &output("terraform.workspace"),
        );
        p.apply("moves");
        p.append("moves/main.tf", backend("moves"));
        p.fails("build moves").says("tfgraph migrate moves");
        p.run("migrate moves --auto-approve");
        p.run("build moves --detailed-exitcode");
        p.append(
            "Buildfile",
            "stack \"blue\" {\n source = \"stacks/aside\"\n workspace = \"blue\"\n}\n",
        );
        assert_eq!(p.planned("blue"), ["blue"]);
        let workspaces = |name: &str| {
            p.clone(name)
                .by_hand("stacks/aside", "workspace list")
                .stdout
        };
        assert!(!workspaces("before").contains("blue"));
        p.apply("blue");
        assert!(workspaces("after").contains("blue"));

        p.set("AWS_SECRET_ACCESS_KEY", "wrong");
        assert_eq!(p.statuses("build down"), ["down blocked", "up failed"]);

        let mut p = Project::new(engine);
        p.set("STATE_BUCKET", S3::BUCKET);
        p.set("STATE_ENDPOINT", &server.endpoint);
        p.copy_from(&repository("examples/backend-s3"));
        p.apply("--env dev");
        p.run("build --env dev --detailed-exitcode");
        p.run("destroy --env dev --auto-approve");
    }

    let p = Project::new("tofu");
    p.write(
        "a/main.tf",
        server
            .backend("down")
            .replace("use_lockfile", "max_retries = 1\nuse_lockfile")
            + &output("1"),
    );
    drop(server);
    assert_eq!(p.statuses("build"), ["a failed"]);
    assert_eq!(p.count("plan"), 0);
}
