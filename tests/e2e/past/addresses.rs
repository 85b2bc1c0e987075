//! A state's old address comes from the past, and each way out that a hint prints works.

use super::*;

on_both_engines!(
    a_new_key_goes_through_a_pull_request,
    a_renamed_env_takes_its_state_along,
    a_stack_that_names_its_own_state_is_renamed_and_renamed_back
);

fn with_a_changed_key(p: &Project) {
    p.write("Buildfile", stack("app", &[]));
    p.write(APP, logged("db") + &state_at(p, "old"));
    apply_on_main(p);
    p.write(APP, logged("db") + &state_at(p, "new"));
}

fn a_new_key_goes_through_a_pull_request(p: &mut Project) {
    with_a_changed_key(p);
    let refused = fresh(p).fails("build --since main");
    p.append("Buildfile", printed_block(&refused));

    // Without a past, the block finds nothing.
    fresh(p)
        .fails("apply --auto-approve")
        .says("`moved` finds no state of app");
    // The report brings the past along.
    fresh(p).run("build --since main --report json=../review.json");
    fresh(p).run("apply --reviewed ../review.json");
    fresh(p).run("build --since main --detailed-exitcode");
    assert_eq!(events(p), "made ");
}

#[test]
fn the_commands_for_a_changed_key_work_in_any_clone() {
    for (word, expected) in [("migrate", "made "), ("--forget", "made made ")] {
        let p = Project::new("tofu");
        with_a_changed_key(&p);
        let refused = fresh(&p).fails("apply --since main --auto-approve");
        let clone = fresh(&p);
        clone.run(&format!(
            "{} --auto-approve",
            printed_command(&refused, word)
        ));
        clone.apply(SINCE);
        assert_eq!(events(&p), expected);
    }
}

fn a_renamed_env_takes_its_state_along(p: &mut Project) {
    let head = p.states_by_name() + &stack("app", &[]);
    p.write("Buildfile", format!("{head}env \"stage\" {{}}\n"));
    p.write(APP, logged("db"));
    apply_on_main(p);
    p.write("Buildfile", format!("{head}env \"staging\" {{}}\n"));
    let apply = "apply --since main --destroy-removed --auto-approve";
    let refused = fresh(p).fails(apply);
    refused.says("nothing is destroyed while app@staging is not applied");
    p.append("Buildfile", printed_block(&refused));
    fresh(p).run(apply);
    assert_eq!(events(p), "made ");
}

fn a_stack_that_names_its_own_state_is_renamed_and_renamed_back(p: &mut Project) {
    p.write("Buildfile", stack("app", &[]));
    p.write(APP, logged("db") + &state_at(p, "app"));
    apply_on_main(p);
    p.remove("stacks/app");
    p.write("Buildfile", stack("web", &[]) + &moved("app", "web", ""));
    p.write("stacks/web/main.tf", logged("db") + &state_at(p, "web"));
    let apply = "apply --since main --destroy-removed --auto-approve";
    fresh(p).run(apply);
    p.commit();

    p.git("revert --no-commit HEAD");
    let refused = fresh(p).fails(apply);
    p.append("Buildfile", printed_block(&refused));
    fresh(p).run(apply);
    assert_eq!(events(p), "made ");
}

#[test]
fn a_block_is_inert_only_in_an_env_that_never_had_the_old_unit() {
    let p = Project::new("tofu");
    let head = p.states_by_name() + "env \"dev\" {}\nenv \"prod\" {}\n";
    p.write("Buildfile", head.clone() + &stack("app", &[]));
    p.write(APP, logged("db"));
    p.apply("--env dev");
    p.rename("stacks/app", "stacks/web");

    p.write(
        "Buildfile",
        head.clone() + &stack("web", &[]) + &moved("ap", "web", ""),
    );
    fresh(&p)
        .fails("apply --auto-approve")
        .says("`moved` finds no state of ap@dev");
    assert_eq!(events(&p), "made ");

    p.write(
        "Buildfile",
        head + &stack("web", &[]) + &moved("app", "web", ""),
    );
    fresh(&p).apply("");
    assert_eq!(events(&p), "made made ");
}

#[test]
fn a_mistyped_address_stops_both_units() {
    let p = Project::new("tofu");
    let head = stack("app", &[]) + &stack("net", &[]);
    p.write("Buildfile", &head);
    p.write(APP, logged("db") + &data("keep", "1"));
    p.write("stacks/net/main.tf", data("keep", "1"));
    p.apply("");
    p.write(APP, data("keep", "1"));
    p.append("stacks/net/main.tf", logged("db"));
    p.write(
        "Buildfile",
        head + &moved(
            "app",
            "net",
            "resources = { \"terraform_data.bd\" = \"terraform_data.db\" }\n",
        ),
    );
    for command in ["build", "apply --auto-approve"] {
        assert_eq!(p.statuses(command), ["app failed", "net failed"]);
    }
    assert_eq!(events(&p), "made ");
}

#[test]
fn a_reader_of_the_old_address_stops_the_move() {
    let p = Project::new("tofu");
    let head = p.states_by_name() + &stack("app", &[]);
    p.write("Buildfile", head.clone() + &stack("net", &[]));
    p.write("stacks/net/main.tf", output("1"));
    let old = format!("{}/states/net.tfstate", p.scratch.display());
    p.write(
        APP,
        remote_state("net", &old) + &output("try(data.terraform_remote_state.net.outputs.o, 0)"),
    );
    p.apply("");
    let reader = p.read(APP);
    p.rename("stacks/net", "stacks/vpc");
    p.write(
        "Buildfile",
        head + &stack("vpc", &[]) + &moved("net", "vpc", ""),
    );
    p.fails("apply --auto-approve").says("`app` still reads");

    p.replace(APP, "net.tfstate", "vpc.tfstate");
    p.apply("");
    p.write(APP, reader);
    p.fails("build").says("have moved to `vpc`");
    assert_eq!(p.applied("app", "o"), 1);
}

#[test]
fn an_ancestor_stands_in_for_a_base_that_does_not_load() {
    let p = Project::new("tofu");
    with_a_changed_key(&p);
    p.append("Buildfile", "}\n");
    p.commit();
    p.write("Buildfile", stack("app", &[]));
    fresh(&p)
        .fails("apply --since main --auto-approve")
        .says("stands in")
        .says("address changed");
}

#[test]
fn a_refused_change_is_still_refused_some_merges_later() {
    let p = Project::new("tofu");
    with_a_changed_key(&p);
    for round in 0..3 {
        p.commit();
        p.write("stacks/app/more.tf", output(&round.to_string()));
    }
    let refused = fresh(&p).fails("apply --since main --auto-approve");
    p.append("Buildfile", printed_block(&refused));
    fresh(&p).apply(SINCE);
    assert_eq!(events(&p), "made ");
}
