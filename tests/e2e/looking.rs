//! What a person can ask about a build: what it would do, what it renders, and where its time goes.

use crate::support::*;

fn project() -> Project {
    let p = Project::new("tofu");
    let task = "task \"pack\" {\n command = [\"cp\", \"in\", \"out\"]\n outputs = [\"out\"]\n}\n";
    let stacks =
        stack("net", &[]) + &stack("app", &["inputs = { v = stack.net.o }"]) + &stack("other", &[]);
    p.write(
        "Buildfile",
        "locals { base = 40 }\nenv \"dev\" { size = 2 }\n".to_owned() + task + &stacks,
    );
    p.write(
        "stacks/net/main.tf.j2",
        output("{{ yamldecode(file('sizes.yaml')).net }}"),
    );
    p.write("stacks/app/main.tf", variable("v", &[]) + &output("var.v"));
    p.write("stacks/other/main.tf", output("file(\"../../out\")"));
    p.write("sizes.yaml", "net: 1\n");
    p.write("in", "1");
    p.apply("");
    p.run("build");
    p
}

#[test]
fn a_dry_run_says_what_a_build_then_does() {
    let p = project();
    p.run("build -n --detailed-exitcode");
    p.write("sizes.yaml", "net: 2\n");
    let calls = p.count("plan");
    let dry = p.attempt("build -n --detailed-exitcode").exited(2);
    dry.says("sizes.yaml changed")
        .says("app@dev")
        .never_says("other@")
        .never_says("main.tf.j2");
    p.write("in", "2");
    p.run("build -n").says("to run").says("other@dev");
    p.run("explain other")
        .says("may be dirty")
        .says("in changed");
    p.run("explain task.pack")
        .says("is out of date")
        .says("other@dev");
    assert_eq!((p.count("plan"), p.read("out")), (calls, "1".into()));
    let built = p.units("build");
    assert_eq!(
        built["net@dev"]["reasons"],
        serde_json::json!(["sizes.yaml changed"])
    );
    assert_eq!(built["other@dev"]["reasons"][0], "in changed");
    p.run("show task.pack").says("wrote out");
    p.run("list").says("task.pack").says("writes out");
    p.run("graph --files").says("./sizes.yaml").says("./in");
}

#[test]
fn a_render_is_printed_and_compared_with_the_last_builds() {
    let p = project();
    assert_eq!(p.run("render net --print main.tf").stdout, output("1"));
    p.fails("render net --print mian.tf")
        .says("it renders main.tf");
    assert_eq!(p.run("render --diff").stdout, "");
    p.write("sizes.yaml", "net: 2\n");
    p.run("render");
    p.run("render --diff").says("-  value = 1\n+  value = 2");
    p.run("build");
    assert_eq!(p.run("render --diff").stdout, "");
}

#[test]
fn a_render_shows_no_secret_old_or_new() {
    let mut p = Project::new("tofu");
    p.write(
        "Buildfile",
        "template \"t\" {\n source = \"t.j2\"\n output = \"conf\"\n}\n",
    );
    p.write("t.j2", "key={{ getenv('API_TOKEN') }}\n");
    p.set("API_TOKEN", "first-7be41d");
    p.run("build");
    p.set("API_TOKEN", "second-7be41d");
    p.append("t.j2", "more\n");
    for command in [
        "render --diff",
        "render template.t --print conf",
        "show template.t",
    ] {
        p.run(command).says("key=(sensitive)").never_says("7be41d");
    }
    p.run("eval 'getenv(\"API_TOKEN\")'").says("(sensitive)");
}

#[test]
fn an_expression_is_evaluated_as_a_unit_sees_it() {
    let p = project();
    assert_eq!(
        p.run("eval 'local.base + env.size + stack.net.o' app")
            .stdout,
        "43\n"
    );
    p.fails("eval local.bsae").says("base");
    p.fails("eval env.size").says("`env` has no value here");
}

#[test]
fn timings_name_the_steps_and_the_critical_path() {
    let p = project();
    p.write("sizes.yaml", "net: 2\n");
    p.run("build --timings --report trace=../trace.json")
        .says("critical path: net@dev → app@dev")
        .says("render ");
    let trace: serde_json::Value = serde_json::from_str(&p.read("../trace.json")).unwrap();
    let plans = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["name"] == "plan");
    let [net, app] = Vec::from_iter(plans)[..] else {
        panic!("{trace}")
    };
    assert!(
        net["ts"].as_u64().unwrap() + net["dur"].as_u64().unwrap() <= app["ts"].as_u64().unwrap()
    );
}

#[test]
fn fail_fast_starts_nothing_after_a_failure() {
    let p = Project::new("tofu");
    for name in ["a", "b", "c"] {
        p.write(
            &format!("{name}/main.tf"),
            "resource \"terraform_data\" \"x\" { nope = 1 }\n",
        );
    }
    p.fails("build --fail-fast -j 1")
        .says("1 failed, 2 skipped");
}
