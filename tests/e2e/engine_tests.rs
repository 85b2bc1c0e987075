//! `tfgraph test`.

use crate::support::*;

fn expects(condition: &str, command: &str) -> String {
    format!(
        "run \"it\" {{\n  command = {command}\n  assert {{\n    condition = {condition}\n    error_message = \"it is not so\"\n  }}\n}}\n"
    )
}

on_both_engines!(
    a_pass_is_cached_by_all_that_the_tests_read,
    a_stacks_tests_get_its_first_env_and_no_state,
    tests_see_the_workspace_and_the_files_that_they_name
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
        expects("output.o == \"staging\"", "plan"),
    );
    assert_eq!(p.statuses("test"), ["app@staging passed"]);
    assert_eq!(p.statuses("test app@prod"), ["app@prod failed"]);
    // With the unit's values, it would make and then destroy what the unit has.
    p.write(
        "stacks/app/app.tftest.hcl",
        expects("output.o == \"own\"", "apply"),
    );
    p.fails("test").says("its tests get no inputs");
    p.run("test -var v=own");
    assert_eq!(server.take_requests(), [""; 0]);
    assert!(!p.exists("stacks/app/made"));
}

fn tests_see_the_workspace_and_the_files_that_they_name(p: &mut Project) {
    p.write(
        "Buildfile",
        "project {\n  workspace = env.name\n}\nenv \"dev\" {}\n",
    );
    p.write("app/main.tf", output("terraform.workspace"));
    p.write(
        "app/a.tftest.hcl",
        expects(
            "output.o == \"dev\" && length(fileset(\"../fixtures\", \"*\")) == 1",
            "plan",
        ),
    );
    p.write("fixtures/one", "");
    p.write(
        "modules/m/main.tf",
        variable("f", &[]) + &output("file(var.f)"),
    );
    p.write("modules/m/tests/text", "a");
    p.write(
        "modules/m/tests/a.tftest.hcl",
        "variables {\n  f = \"tests/text\"\n}\n".to_owned() + &expects("output.o == \"a\"", "plan"),
    );
    assert_eq!(p.statuses("test"), ["app@dev passed", "modules/m passed"]);
    assert!(!p.exists("app/terraform.tfstate.d"));
    p.write("fixtures/two", "");
    p.fails("test app").says("it is not so");
}

#[test]
fn a_shared_sources_tests_get_no_units_inputs() {
    let p = Project::new("tofu");
    p.write(
        "modules/m/main.tf",
        variable("v", &["default = \"own\""]) + &output("var.v"),
    );
    p.write(
        "modules/m/tests/a.tftest.hcl",
        expects("output.o == \"own\"", "plan"),
    );
    p.write(
        "live/prod/terragrunt.hcl",
        "terraform {\n  source = \"../../modules/m\"\n}\ninputs = { v = \"prod\" }\n",
    );
    assert_eq!(p.statuses("test"), ["live/prod passed"]);
}

#[test]
fn a_test_sees_the_files_to_which_its_variables_and_helpers_lead() {
    let p = Project::new("tofu");
    let names = "fileset(\"${path.module}/../../catalogue/${var.env}\", \"*\")";
    p.write(
        "stacks/app/main.tf",
        variable("env", &["default = \"dev\""]) + &output(names),
    );
    p.write(
        "stacks/app/tests/setup/main.tf",
        output("file(\"${path.module}/../../../../limit\")"),
    );
    let setup = "run \"setup\" {\n  module {\n    source = \"./tests/setup\"\n  }\n  assert {\n    condition = output.o == \"1\"\n    error_message = \"another limit\"\n  }\n}\n";
    let test = expects("length(output.o) <= 1", "plan");
    p.write(
        "stacks/app/tests/a.tftest.hcl",
        format!("variables {{\n  env = \"prod\"\n}}\n{setup}{test}"),
    );
    p.write("catalogue/prod/one", "");
    p.write("limit", "1");
    p.commit();
    assert_eq!(p.statuses("test"), ["stacks/app passed"]);
    p.write("catalogue/prod/two", "");
    p.fails("test --since HEAD").says("it is not so");
    p.remove("catalogue/prod/two");
    p.write("limit", "2");
    p.fails("test --since HEAD").says("another limit");
}

#[test]
fn a_test_that_makes_resources_never_gets_the_units_names() {
    let file = |more: &str, name: &str| {
        format!(
            "resource \"local_file\" \"f\" {{\n {more}\n filename = \"${{var.dir}}/{name}\"\n content = \"x\"\n}}\n"
        )
    };
    let alias = "provider \"local\" {\n alias = \"east\"\n}\n".to_owned();
    let remover = "provisioner \"local-exec\" {\n when = destroy\n command = \"rm -f $SCRATCH/${self.input}\"\n}";
    let removes =
        format!("resource \"terraform_data\" \"d\" {{\n input = var.name\n {remover}\n}}\n");
    let (plain, mocked) = (
        "run \"a\" {}\n",
        "mock_provider \"local\" {}\nrun \"a\" {}\n",
    );
    for (code, test_name, test) in [
        (
            alias + &file("provider = local.east", "${var.name}"),
            "a.tftest.hcl",
            mocked,
        ),
        (file("", "${var.name}") + &removes, "a.tftest.hcl", mocked),
        (
            file("", "${var.name}"),
            "a.tftest.json",
            "{\"run\": {\"a\": {}}}",
        ),
        (file("", "${terraform.workspace}"), "a.tftest.hcl", plain),
        (file("", "{{ env.name }}"), "a.tftest.hcl", plain),
    ] {
        let p = Project::new("tofu");
        p.write(
            "Buildfile",
            "env \"prod\" {}\n".to_owned()
                + &stack(
                    "app",
                    &["workspace = env.name", "inputs = { name = env.name }"],
                ),
        );
        p.write(
            "stacks/app/main.tf",
            variable("name", &["default = \"test\""])
                + &variable("dir", &[&format!("default = {:?}", p.scratch)]),
        );
        let is_template = code.contains("{{ ");
        p.write(
            if is_template {
                "stacks/app/f.tf.j2"
            } else {
                "stacks/app/f.tf"
            },
            &code,
        );
        p.write(&format!("stacks/app/{test_name}"), test);
        p.apply("");
        p.attempt("test").exited(is_template.into());
        assert!(p.exists("../prod"), "{code}");
    }
}
