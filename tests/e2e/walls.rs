//! What lies beyond a run's walls is read as it is applied, and never changed.

use crate::support::*;

const ENVS: &str = "env \"dev\" {}\nenv \"prod\" {}\n";

fn write_stacks(p: &Project, names: &[&str]) {
    for name in names {
        let code = variable("v", &["default = 0"]) + &data("x", "var.v") + &output("1");
        p.write(&format!("stacks/{name}/main.tf"), code);
    }
}

#[test]
fn an_env_takes_only_its_own_units_and_those_in_none_that_they_need() {
    let p = Project::new("tofu");
    let app = stack(
        "app",
        &["inputs = { v = stack[\"dns@prod\"].o + stack.base.o }"],
    );
    let others = stack("dns", &["envs = [\"prod\"]"])
        + &stack("base", &["envs = []"])
        + &stack("live", &["envs = []"]);
    p.write("Buildfile", format!("{ENVS}{app}{others}"));
    write_stacks(&p, &["app", "dns", "base", "live"]);
    p.apply("dns");
    p.append("stacks/dns/main.tf", data("more", "1"));
    assert_eq!(
        p.statuses("apply --auto-approve --env dev"),
        ["app@dev applied", "base applied"]
    );
    assert_eq!(
        p.statuses("apply live --auto-approve --env dev"),
        ["live applied"]
    );
    assert_eq!(
        p.statuses("destroy --auto-approve --env dev"),
        ["app@dev destroyed"]
    );
}

#[test]
fn a_target_or_a_replacement_takes_no_upstream() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        stack("net", &[]) + &stack("app", &["inputs = { v = stack.net.o }"]),
    );
    write_stacks(&p, &["app", "net"]);
    p.apply("");
    p.append("stacks/net/main.tf", data("more", "1"));
    assert_eq!(
        p.statuses("apply app --auto-approve --target terraform_data.x"),
        ["app unchanged"]
    );
    assert_eq!(
        p.statuses("apply app --auto-approve --replace terraform_data.x"),
        ["app applied"]
    );
}

#[test]
fn a_terragrunt_directory_takes_nothing_from_outside() {
    let p = Project::new("tofu");
    p.write("shared/net/terragrunt.hcl", "");
    p.write(
        "dev/app/terragrunt.hcl",
        "dependencies {\n  paths = [\"../../shared/net\"]\n}\n",
    );
    ["shared/net", "dev/app"]
        .iter()
        .for_each(|dir| p.write(&format!("{dir}/main.tf"), data("x", "1")));
    p.commit();
    assert_eq!(
        p.statuses("-C dev apply --auto-approve"),
        ["dev/app applied"]
    );
}

#[test]
fn an_entry_of_after_orders_or_is_an_error() {
    let p = Project::new("tofu");
    write_stacks(&p, &["app", "dns"]);
    let dns = stack("dns", &["envs = [\"dev\"]"]);
    p.write(
        "Buildfile",
        format!(
            "{ENVS}{dns}{}",
            stack("app", &["envs = [\"prod\"]", "after = [\"*@dev\"]"])
        ),
    );
    assert_eq!(p.units("list")["app@prod"]["needs"][0], "dns@dev");
    p.replace("Buildfile", "*@dev", "d*");
    p.fails("build app")
        .says("`d*` names no unit in the env of `app@prod`");
}

on_both_engines!(
    an_apply_through_run_applies_the_plan_that_the_policies_saw,
    a_destroy_says_which_output_it_lacks
);

fn an_apply_through_run_applies_the_plan_that_the_policies_saw(p: &mut Project) {
    p.write(
        "Buildfile",
        shell_hook(
            "policy",
            "after_plan",
            "! grep -q forbidden $TFGRAPH_PLAN_JSON",
        ),
    );
    p.write(
        "app/main.tf",
        variable("v", &[]) + &data("x", "var.v") + &output("terraform_data.x.output"),
    );

    p.fails("run app -- apply -auto-approve -var v=forbidden")
        .says("the hook `policy` failed");
    p.fails("run app -- apply -var v=fine").says("declined");
    assert_eq!(p.count("apply"), 0);

    p.set("TF_CLI_ARGS_apply", "-refresh=false -auto-approve");
    let plans = p.count("plan");
    p.run("run app -- apply -no-color -var v=given")
        .says("Apply complete!");
    assert_eq!(p.applied("app", "o"), "given");
    assert_eq!(p.count("plan"), plans + 1);
    let calls = p.calls();
    assert!(
        calls
            .iter()
            .any(|call| call.is("apply") && call.args.contains("plan")),
        "it applied no saved plan"
    );
}

fn a_destroy_says_which_output_it_lacks(p: &mut Project) {
    p.write(
        "Buildfile",
        stack("net", &[]) + &stack("app", &["inputs = { v = stack.net.o }"]),
    );
    write_stacks(p, &["app", "net"]);
    p.apply("");
    p.by_hand("stacks/net", "destroy -auto-approve");
    p.run("destroy app --auto-approve")
        .says("it gets null for net.o");
}

#[test]
fn a_target_in_the_environment_is_not_dropped() {
    let p = &mut Project::new("tofu");
    p.write("app/main.tf", data("a", "1") + &data("b", "1"));
    p.apply("");
    p.set("TF_CLI_ARGS_destroy", "-target terraform_data.a");
    p.fails("destroy --auto-approve")
        .says("TF_CLI_ARGS_destroy has a `-target`");
    p.set("TF_CLI_ARGS_plan", "-target=terraform_data.a");
    p.run("destroy --auto-approve").says("1 to destroy");
}
