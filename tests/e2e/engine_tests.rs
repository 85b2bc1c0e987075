//! `tfgraph test`.

use crate::support::*;

fn expects(condition: &str, command: &str) -> String {
    format!(
        "run \"it\" {{\n  command = {command}\n  assert {{\n    condition = {condition}\n    error_message = \"it is not so\"\n  }}\n}}\n"
    )
}

on_both_engines!(
    a_pass_is_cached_by_all_that_the_tests_read,
    a_stacks_tests_get_its_first_env_and_no_state
);

fn a_pass_is_cached_by_all_that_the_tests_read(p: &mut Project) {
    p.set(
        "TFGRAPH_CACHE_URL",
        &format!("file://{}/shared", p.scratch.display()),
    );
    p.set("TFGRAPH_CACHE_KEY", &"5a".repeat(32));
    p.write("app/main.tf", module("m", "../modules/m", &["v = 1"]));
    p.write(
        "modules/m/main.tf",
        variable("v", &[]) + &module("inner", "../inner", &[]) + &output("module.inner.o"),
    );
    let test = "variables {\n  v = 1\n}\n".to_owned()
        + &expects("output.o == file(\"../../fixtures/one\")", "plan");
    p.write("modules/m/tests/m.tftest.hcl", &test);
    p.write("modules/inner/main.tf", output("\"1\""));
    p.write(
        "modules/inner/inner.tftest.hcl",
        expects("output.o != \"\"", "plan"),
    );
    p.write("fixtures/one", "1");
    p.commit();
    assert_eq!(
        p.statuses("test"),
        ["modules/inner passed", "modules/m passed"]
    );
    assert_eq!(
        p.clone("runner").statuses("test"),
        ["modules/inner cached", "modules/m cached"]
    );
    assert_eq!(p.git("status --porcelain"), "");
    assert_eq!(p.statuses("test --since main"), [""; 0]);

    for (file, text) in [
        ("modules/m/tests/m.tftest.hcl", test.replace("==", "!=")),
        ("fixtures/one", "2".into()),
        ("modules/inner/main.tf", output("\"2\"")),
    ] {
        p.write(file, text);
        assert!(
            p.statuses("test --since main")
                .contains(&"modules/m failed".into()),
            "{file}"
        );
        p.git("checkout -q .");
    }
    p.write("fixtures/one", "3");
    p.fails("test modules/m --report junit=../r.xml")
        .says("it is not so")
        .says("modules/m/tests/m.tftest.hcl:");
    assert!(p.read("../r.xml").contains("it is not so"));
    assert_eq!(Vec::from_iter(p.units("list").keys()), ["app"]);
}

fn a_stacks_tests_get_its_first_env_and_no_state(p: &mut Project) {
    let server = HttpServer::start();
    p.write(
        "Buildfile",
        "env \"staging\" {}\nenv \"prod\" {}\n".to_owned()
            + &stack("app", &["inputs = { v = env.name }"]),
    );
    p.write("stacks/app/backend.tf.j2", server.backend("{{ env.name }}"));
    p.write(
        "stacks/app/main.tf",
        variable("v", &[]) + &provisioner("x", "touch made") + &output("var.v"),
    );
    p.write(
        "stacks/app/app.tftest.hcl",
        expects("output.o == \"staging\"", "apply"),
    );
    assert_eq!(p.statuses("test"), ["app@staging passed"]);
    assert_eq!(p.statuses("test app@prod"), ["app@prod failed"]);
    assert_eq!(server.take_requests(), [""; 0]);
    assert!(!p.exists("stacks/app/made"));
}
