//! tfgraph's commands and guards on Terragrunt's units.

use serde_json::json;

use super::*;

fn chain(p: &mut Project) {
    start(p);
    unit(p, "live/net", "{ cidr = \"10.0.0.0/16\" }", "");
    let mocks = "mock_outputs = { o = { cidr = \"mock\" } }\nmock_outputs_allowed_terraform_commands = [\"plan\"]";
    unit(
        p,
        "live/app",
        "[dependency.net.outputs.o.cidr]",
        &dependency("net", mocks),
    );
}

fn hook(kind: &str, command: &str, line: &str, more: &str) -> String {
    format!(
        "{kind}_hook \"{kind}_{command}\" {{\n commands = [\"{command}\"]\n execute = [\"sh\", \"-c\", {line:?}]\n {more}\n}}\n"
    )
}

fn with_hooks(hooks: &[String], value: &str) -> String {
    format!(
        "{INCLUDE}{}inputs = {{ v = {value} }}\n",
        SOURCE.replace("\n}\n", &format!("\n{}}}\n", hooks.concat()))
    )
}

on_both_engines!(
    a_review_from_another_clone_is_applied_and_only_used_outputs_count,
    a_plain_stack_reads_a_unit_and_the_buildfile_adds_to_it,
    a_renamed_and_a_removed_unit_go_through_a_change,
    a_state_under_a_former_cache_address_stops_the_unit,
    an_unknown_in_a_generated_file_defers_the_unit,
    mocks_that_are_real_values_count,
    hooks_may_write_what_the_plan_reads_and_are_reviewed,
    after_a_failure_only_some_hooks_run_and_a_retry_may_follow,
    a_stack_file_gives_units_with_values_features_and_exclusions,
    watch_follows_a_shared_file
);

fn a_review_from_another_clone_is_applied_and_only_used_outputs_count(p: &mut Project) {
    chain(p);
    let states = format!("{}/states", p.scratch.display());
    p.replace("root.hcl", "${get_parent_terragrunt_dir()}/.state", &states);
    p.commit();
    p.clone("pull-request")
        .run("build --report json=../review.json")
        .says("speculative");
    p.run("apply --reviewed ../review.json");
    assert_eq!(their_output(p, "live/app"), json!(["10.0.0.0/16"]));
    p.run("build --detailed-exitcode");
    p.append("live/app/terragrunt.hcl", "# a remark\n");
    p.assert_no_work();
    p.apply("live/net --replace terraform_data.x");
    assert_eq!(p.planned(""), ["live/net"]);

    p.commit();
    p.replace("live/app/terragrunt.hcl", "outputs.o.cidr", "outputs.id");
    assert_eq!(
        Vec::from_iter(p.units("list --since main").into_keys()),
        ["live/app"]
    );
    p.fails("destroy live/net --auto-approve").says("live/app");
    assert_eq!(
        p.statuses("destroy --auto-approve"),
        ["live/app destroyed", "live/net destroyed"]
    );
}

fn a_plain_stack_reads_a_unit_and_the_buildfile_adds_to_it(p: &mut Project) {
    chain(p);
    p.write(
        "plain/main.tf",
        remote_state("n", "../.state/live/net/terraform.tfstate")
            + &output("data.terraform_remote_state.n.outputs.o.cidr"),
    );
    p.run("list")
        .says("terragrunt = true")
        .never_says("live/net ");
    let policy = shell_hook(
        "policy",
        "after_plan",
        "! grep -q forbidden $TFGRAPH_PLAN_JSON",
    );
    p.write(
        "Buildfile",
        format!("project {{ terragrunt = true }}\ndefaults {{ protect = true }}\n{policy}"),
    );
    assert_eq!(p.units("list")["plain"]["needs"], json!(["live/net"]));
    assert_eq!(p.value("plain", "o"), "10.0.0.0/16");
    p.apply("");
    p.fails("destroy --auto-approve").says("protected");
    p.replace("live/net/terragrunt.hcl", "10.0.0.0/16", "forbidden");
    p.fails("build").says("`policy` failed");
}

fn a_renamed_and_a_removed_unit_go_through_a_change(p: &mut Project) {
    chain(p);
    p.apply("");
    let id = p.applied("live/net", "id");
    p.commit();
    p.rename("live/net", "live/vpc");
    p.remove("live/app");
    p.write(
        "Buildfile",
        "moved {\n from = \"live/net\"\n to = \"live/vpc\"\n}\n",
    );
    assert_eq!(
        p.statuses("apply --since main --destroy-removed --auto-approve"),
        ["live/app destroyed", "live/vpc applied"]
    );
    assert_eq!(
        terragrunt(p, "live/vpc", "output -json").json()["id"]["value"],
        id
    );
}

fn a_state_under_a_former_cache_address_stops_the_unit(p: &mut Project) {
    start(p);
    p.write(
        "live/a/terragrunt.hcl",
        format!("{SOURCE}inputs = {{ v = [1] }}\n"),
    );
    terragrunt(p, ".", "run --all -- apply");
    let id = p.applied("live/a", "id");
    let moved = p.clone("moved");
    let refused = moved.fails("apply --auto-approve").text();
    let file = refused
        .split("--from ")
        .nth(1)
        .and_then(|rest| rest.split('`').next())
        .unwrap();
    moved.run(&format!("migrate live/a --auto-approve --from {file}"));
    assert_eq!(
        terragrunt(&moved, "live/a", "output -json").json()["id"]["value"],
        id
    );
}

fn an_unknown_in_a_generated_file_defers_the_unit(p: &mut Project) {
    chain(p);
    let generate = "generate \"g\" {\n path = \"g.tf\"\n if_exists = \"error\"\n contents = \"output \\\"g\\\" { value = \\\"${dependency.net.outputs.id}\\\" }\"\n}\n";
    p.append("live/app/terragrunt.hcl", generate);
    assert_eq!(
        p.statuses("build"),
        ["live/app deferred", "live/net planned"]
    );
    p.apply("");
    assert_eq!(p.applied("live/app", "g"), p.applied("live/net", "id"));
    p.write("live/app/g.tf", "");
    p.fails("build")
        .says("live/app/terragrunt.hcl")
        .says("exists already");
}

fn mocks_that_are_real_values_count(p: &mut Project) {
    chain(p);
    let merged = dependency(
        "net",
        "mock_outputs = { o = { cidr = \"mock\", more = 1 }, extra = 2 }\nmock_outputs_merge_strategy_with_state = \"deep_map_only\"",
    );
    let off = dependency("absent", "enabled = false\nmock_outputs = { o = 3 }");
    let skipped = dependency("app", "skip_outputs = true\nmock_outputs = { o = 4 }");
    let value = "[dependency.net.outputs.o, dependency.net.outputs.extra, dependency.absent.outputs.o, dependency.app.outputs.o, try(dependency.net.outputs.none, 5)]";
    unit(p, "live/all", value, &[merged, off, skipped].concat());
    p.apply("");
    assert_eq!(
        p.applied("live/all", "o"),
        json!([{"cidr": "10.0.0.0/16", "more": 1}, 2, 3, 4, 5])
    );
    assert_terragrunt_finds_no_changes(p);
}

fn hooks_may_write_what_the_plan_reads_and_are_reviewed(p: &mut Project) {
    start(p);
    let writes = |value: &str| {
        ["plan", "apply"].map(|on| {
            hook(
                "before",
                on,
                &format!("echo 'v = [{value}]' >x.auto.tfvars"),
                "",
            )
        })
    };
    p.write("live/a/terragrunt.hcl", with_hooks(&writes("2"), "[1]"));
    p.run("build --report json=../review.json")
        .says("planned every time");
    assert_eq!(p.value("live/a", "o"), json!([2]));
    p.write(
        "live/a/terragrunt.hcl",
        with_hooks(&writes("3]'; touch $SCRATCH/unseen; echo '"), "[1]"),
    );
    p.fails("apply --reviewed ../review.json")
        .says("configuration is not the one");
    assert!(!p.exists("../unseen"));
    p.write("live/a/terragrunt.hcl", with_hooks(&writes("2"), "[1]"));
    p.run("apply --reviewed ../review.json");
    assert_terragrunt_finds_no_changes(p);
}

fn after_a_failure_only_some_hooks_run_and_a_retry_may_follow(p: &mut Project) {
    start(p);
    let note = |word: &str| format!("echo {word} >>$SCRATCH/log");
    let hooks = [
        hook("after", "apply", &note("skipped"), ""),
        hook("after", "apply", &note("anyway"), "run_on_error = true")
            .replace("after_apply", "second"),
        hook(
            "error",
            "apply",
            &note("matched"),
            "on_errors = [\".*no quota.*\"]",
        ),
    ];
    p.write("live/a/terragrunt.hcl", with_hooks(&hooks, "[1]"));
    p.break_next("apply", "no quota");
    p.fails("apply --auto-approve");
    assert_eq!(p.read("../log"), "anyway\nmatched\n");
    p.append("live/a/terragrunt.hcl", "errors {\n retry \"r\" {\n retryable_errors = [\"(?s).*Error: no quota.*\"]\n max_attempts = 2\n sleep_interval_sec = 1\n }\n}\n");
    p.break_next("apply", "no quota");
    p.apply("").says("tried again");
}

fn a_stack_file_gives_units_with_values_features_and_exclusions(p: &mut Project) {
    start(p);
    let more = "feature \"loud\" {\n default = false\n}\nexclude {\n if = values.name == \"off\"\n actions = [\"all\"]\n}\n";
    unit(p, "units/echo", "[values.name, feature.loud.value]", more);
    let member = |name: &str| {
        format!(
            "unit \"{name}\" {{\n source = \"../units/echo\"\n path = \"{name}\"\n values = {{ name = \"{name}\" }}\n}}\n"
        )
    };
    p.write("live/terragrunt.stack.hcl", member("on") + &member("off"));
    p.set("TG_FEATURE", "other=x, loud = 1");
    assert_eq!(
        p.statuses("apply --auto-approve"),
        ["live/.terragrunt-stack/on applied"]
    );
    terragrunt(p, "live", "run --all -- plan -detailed-exitcode");
    assert_eq!(
        their_output(p, "live/.terragrunt-stack/on"),
        json!(["on", true])
    );
}

fn watch_follows_a_shared_file(p: &mut Project) {
    start(p);
    p.write("size.hcl", "locals { size = 1 }\n");
    unit(
        p,
        "live/a",
        "[read_terragrunt_config(\"../../size.hcl\").locals.size]",
        "",
    );
    let mut watch = p.spawn("watch --json");
    watch.json_line(1);
    p.write("size.hcl", "locals { size = 22 }\n");
    watch.wait_for("+ 22,");
}

#[test]
fn check_finds_what_terragrunt_finds_only_at_run_time() {
    let mut p = Project::new("tofu");
    chain(&mut p);
    p.run("check")
        .never_says("applicable_mock")
        .never_says("unused_module");
    unit(
        &p,
        "live/typo",
        "[dependency.net.outputs.oo]",
        &dependency("net", ""),
    );
    unit(
        &p,
        "live/mock",
        "[dependency.net.outputs.o]",
        &dependency("net", "mock_outputs = { o = 1 }"),
    );
    p.write(
        "live/none/terragrunt.hcl",
        format!("{INCLUDE}{SOURCE}inputs = {{ w = 1 }}\n"),
    );
    let report = p.fails("check --json").json();
    let found = |rule: &str, file: &str| {
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["rule"] == rule && it["file"] == file)
    };
    assert!(
        found("missing_output", "live/typo/terragrunt.hcl"),
        "{report:#}"
    );
    assert!(
        found("applicable_mock", "live/mock/terragrunt.hcl"),
        "{report:#}"
    );
    assert!(
        found("unused_input", "live/none/terragrunt.hcl"),
        "{report:#}"
    );
    assert!(found("missing_value", "modules/echo/main.tf"), "{report:#}");
    assert!(p.calls().is_empty());
}

#[test]
fn files_as_people_save_them_give_the_same_units() {
    let mut p = Project::new("tofu");
    start(&mut p);
    let text = format!("{SOURCE}inputs = {{ v = [\"é\"] }}\n");
    p.write("lïve dir/a b/terragrunt.hcl", &text);
    terragrunt(&p, "lïve dir/a b", "apply -auto-approve");
    p.write(
        "lïve dir/a b/terragrunt.hcl",
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    );
    p.run("build --detailed-exitcode");
    p.write(
        "lïve dir/a b/terragrunt.hcl",
        "locals {\n a = local.b\n b = read_terragrunt_config(\"terragrunt.hcl\")\n}\n",
    );
    p.fails("build").says("terragrunt.hcl").says("levels deep");
}
