//! A slip in a `moved` block costs no resource, also where the apply goes on after a failure.

use super::*;

const NET: &str = "stacks/net/main.tf";

fn with_keys(keys: &str) -> String {
    logged("db").replacen("{\n", &format!("{{\nfor_each = toset([{keys}])\n"), 1)
}

fn pair(old: &str, new: &str) -> String {
    format!(
        "resources = {{ {:?} = {:?} }}\n",
        format!("terraform_data.{old}"),
        format!("terraform_data.{new}")
    )
}

/// Applies `app` with `before`, then gives the two stacks the code `after` and the Buildfile `block`.
#[track_caller]
fn assert_stopped(before: &str, after: [&str; 2], block: &str, words: &str) {
    let p = Project::new("tofu");
    let write = |[app, net]: [&str; 2]| {
        p.write(APP, data("keep", "1") + app);
        p.write(NET, data("keep", "1") + net);
    };
    p.write("Buildfile", stack("app", &[]) + &stack("net", &[]));
    write([before, ""]);
    p.apply("");
    let made = events(&p);
    write(after);
    p.append("Buildfile", block);
    for command in ["build", "apply --auto-approve"] {
        p.fails(command).says(words);
    }
    assert_eq!(events(&p), made);
    assert!(
        p.read("stacks/app/terraform.tfstate").contains("\"db\""),
        "it has moved"
    );
}

#[test]
fn a_mistyped_key() {
    let after = [with_keys("\"a\""), with_keys("\"b\"")];
    let block = moved("app", "net", &pair("db[\"typo\"]", "db[\"b\"]"));
    assert_stopped(
        &with_keys("\"a\", \"b\""),
        [&after[0], &after[1]],
        &block,
        "finds no terraform_data.db[\"typo\"]",
    );
}

#[test]
fn a_mistyped_giver() {
    assert_stopped(
        &logged("db"),
        ["", &logged("db")],
        &moved("ap", "net", &pair("db", "db")),
        "finds no state of ap",
    );
}

#[test]
fn swapped_stacks() {
    assert_stopped(
        &logged("db"),
        ["", &logged("db")],
        &moved("net", "app", &pair("db", "db")),
        "swap `from` and `to`",
    );
}

#[test]
fn a_key_that_the_receiver_lacks() {
    let block = moved("app", "net", &pair("db", "db"));
    assert_stopped(
        &logged("db"),
        ["", &with_keys("\"main\"")],
        &block,
        "an instance that the code does not have",
    );
}

#[test]
fn a_name_that_is_used_again_too_soon() {
    let p = Project::new("tofu");
    p.write("Buildfile", p.states_by_name() + &stack("app", &[]));
    p.write(APP, logged("db"));
    p.apply("");
    p.rename("stacks/app", "stacks/legacy");
    p.write(APP, data("other", "1"));
    p.append(
        "Buildfile",
        stack("legacy", &[]) + &moved("app", "legacy", ""),
    );
    assert_eq!(
        p.statuses("apply --auto-approve"),
        ["app failed", "legacy failed"]
    );
}

on_both_engines!(one_state_is_written_by_several_blocks);

fn one_state_is_written_by_several_blocks(p: &mut Project) {
    let server = HttpServer::start();
    server.authorize(p);
    let write = |name: &str, code: String| {
        p.write(&format!("{name}/main.tf"), server.backend(name) + &code)
    };
    write("old", logged("a") + &logged("b"));
    write("other", logged("c") + &data("keep", "1"));
    apply_on_main(p);
    p.remove("old");
    write("other", data("keep", "1"));
    write("one", logged("a"));
    write("two", logged("b") + &logged("c"));
    let blocks = [
        ("old", "one", "a"),
        ("old", "two", "b"),
        ("other", "two", "c"),
    ];
    p.write(
        "Buildfile",
        blocks
            .map(|(from, to, name)| moved(from, to, &pair(name, name)))
            .concat(),
    );
    fresh(p).run("apply --since main --destroy-removed --auto-approve");
    assert_eq!(events(p), "made made made ");

    // The giver may use the address again while the block stays.
    write("other", data("keep", "1") + &data("c", "1"));
    p.apply("");
    p.run("build --detailed-exitcode");
}

/// Three stacks in two envs, of which `app` has the resource `db`.
fn three_stacks(of_app: &[&str]) -> (Project, impl Fn(&[&str], &[&str]) -> String + use<>) {
    let p = Project::new("tofu");
    let start = p.states_by_name() + "env \"dev\" {}\nenv \"prod\" {}\n" + &stack("other", &[]);
    let buildfile = move |app: &[&str], net: &[&str]| {
        format!("{start}{}{}", stack("app", app), stack("net", net))
    };
    p.write("Buildfile", buildfile(of_app, &[]));
    p.write(APP, data("keep", "1") + &logged("db"));
    p.write(NET, data("keep", "1"));
    p.write("stacks/other/main.tf", data("keep", "1"));
    apply_on_main(&p);
    p.remove(".tfgraph");
    p.write(APP, data("keep", "1"));
    p.append(NET, logged("db"));
    (p, buildfile)
}

fn app_has_db(p: &Project, env: &str) -> bool {
    p.read(&format!("../states/app@{env}.tfstate"))
        .contains("\"db\"")
}

#[test]
fn another_stack_for_the_giver() {
    let (p, _) = three_stacks(&[]);
    p.append("Buildfile", moved("other", "net", &pair("db", "db")));
    p.fails("apply --auto-approve --env dev")
        .says("would destroy terraform_data.db");
    assert!(app_has_db(&p, "dev"));
}

#[test]
fn a_receiver_that_an_env_lacks() {
    let (p, buildfile) = three_stacks(&[]);
    p.write(
        "Buildfile",
        buildfile(&[], &["envs = [\"dev\"]"]) + &moved("app", "net", &pair("db", "db")),
    );
    p.fails("apply --auto-approve")
        .says("`moved` has no receiver for app@prod");
    assert!(!app_has_db(&p, "dev") && app_has_db(&p, "prod"));
}

#[test]
fn a_protected_resource_without_its_block_is_neither_destroyed_nor_made_again() {
    let protection = ["protect_resources = [\"terraform_data.db\"]"];
    let (p, buildfile) = three_stacks(&protection);
    p.write("Buildfile", buildfile(&[], &protection));
    fresh(&p)
        .fails("apply --auto-approve --since main --env dev")
        .says("has gone from `app` to `net`");
    // No past tells of the pattern any more.
    fresh(&p)
        .fails("apply --auto-approve app@dev")
        .says("has gone from `app` to `net`");
    assert!(app_has_db(&p, "dev"));
    assert_eq!(events(&p), "made made ");
}

#[test]
fn two_stacks_that_swap_their_names() {
    let p = Project::new("tofu");
    p.write(APP, logged("a"));
    p.write(NET, logged("a"));
    p.write(
        "Buildfile",
        stack("app", &[])
            + &stack("net", &[])
            + &moved("app", "net", "")
            + &moved("net", "app", ""),
    );
    p.fails("check").says("cannot swap their states");
}

#[test]
fn a_merge_that_keeps_the_old_stack_beside_the_new() {
    let p = Project::new("tofu");
    let start = p.states_by_name();
    p.write(APP, logged("db"));
    p.write("Buildfile", start.clone() + &stack("app", &[]));
    p.apply("");
    p.write(
        "Buildfile",
        start + "stack \"web\" {\n  source = \"stacks/app\"\n}\n" + &moved("app", "web", ""),
    );
    p.apply("");
    p.append("Buildfile", stack("app", &[]));
    p.fails("apply --auto-approve")
        .says("have moved from it to `web`");
    assert_eq!(events(&p), "made ");
}

#[test]
fn a_refused_rename_of_a_young_stack_stays_refused() {
    let p = Project::new("tofu");
    let start = p.states_by_name();
    p.write("Buildfile", &start);
    (0..6).for_each(|_| p.commit());
    p.write(APP, logged("db"));
    p.write("Buildfile", start.clone() + &stack("app", &[]));
    apply_on_main(&p);
    p.remove(".tfgraph");
    p.write(
        "Buildfile",
        start + "stack \"web\" {\n  source = \"stacks/app\"\n}\n",
    );
    (0..5).for_each(|_| p.commit());
    p.append(APP, output("1"));
    fresh(&p)
        .fails("apply --auto-approve --since main")
        .says("make again the resources of `app`");
    p.commit();
    p.git(&format!(
        "clone -q --depth 2 file://{} ../shallow",
        p.root.display()
    ));
    p.fails("-C ../shallow apply --auto-approve --since HEAD~")
        .says("too shallow");
    assert_eq!(events(&p), "made ");
}

#[test]
fn a_rename_in_the_change_that_moves_the_project() {
    let p = Project::new("tofu");
    p.write("Buildfile", p.states_by_name() + &stack("app", &[]));
    p.write(APP, logged("db"));
    apply_on_main(&p);
    p.remove(".tfgraph");
    p.write("infra/README", "");
    p.git("mv Buildfile config stacks infra");
    p.run("-C infra build --since main").never_says("to add");
    p.remove("infra/.tfgraph");
    p.replace("infra/Buildfile", "stack \"app\"", "stack \"web\"");
    p.fails("-C infra apply --auto-approve --since main")
        .says("make again the resources of `app`");
    assert_eq!(events(&p), "made ");
}

#[test]
fn a_key_that_the_giver_keeps() {
    let both = with_keys("\"a\", \"b\"");
    let block = moved("app", "net", &pair("db[\"b\"]", "db[\"b\"]"));
    assert_stopped(
        &both,
        [&both, &with_keys("\"b\"")],
        &block,
        "still declares terraform_data.db[\"b\"]",
    );
}

#[test]
fn a_receiver_with_no_instance_or_a_mistyped_one() {
    for keys in ["", "\"a\", \"typo\""] {
        let block = moved("app", "net", &pair("db", "db"));
        assert_stopped(
            &with_keys("\"a\", \"b\""),
            ["", &with_keys(keys)],
            &block,
            "an instance that the code does not have",
        );
    }
}

#[test]
fn a_protected_resource_that_is_renamed_with_its_pattern() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        stack("app", &["protect_resources = [\"terraform_data.db\"]"]),
    );
    p.write(APP, logged("db"));
    p.apply("");
    p.commit();
    let made = events(&p);
    p.replace("Buildfile", ".db", ".main");
    p.write(APP, logged("main"));
    p.fails("apply --auto-approve --since HEAD")
        .says("what `protect_resources` names: terraform_data.db");
    assert_eq!(events(&p), made);
}

#[test]
fn a_copy_of_a_state_is_not_destroyed_by_a_mark() {
    let p = Project::new("tofu");
    p.write("Buildfile", stack("app", &[]));
    p.write(APP, logged("db"));
    p.apply("");
    let made = events(&p);
    p.write(NET, logged("db"));
    p.write(
        "stacks/net/terraform.tfstate",
        p.read("stacks/app/terraform.tfstate"),
    );
    p.append("Buildfile", stack("net", &["destroy = true"]));
    p.fails("apply --auto-approve")
        .says("`app` has one of its objects too");
    assert_eq!(events(&p), made);
}

#[test]
fn an_old_block_does_not_hide_that_a_new_stack_of_that_name_is_deleted() {
    let p = Project::new("tofu");
    let with_state = |name: &str| {
        stack(
            name,
            &[&format!(
                "backend_config = {{ path = \"{}/${{self.name}}.tfstate\" }}",
                p.scratch.display()
            )],
        )
    };
    let renamed = with_state("net") + &moved("app", "net", "");
    p.write("Buildfile", with_state("net") + &with_state("app"));
    p.write(NET, backend("local", &[]) + &logged("db"));
    p.write(APP, backend("local", &[]) + &logged("queue"));
    p.apply("");
    p.write("Buildfile", renamed.clone() + &with_state("app"));
    p.commit();
    p.write("Buildfile", renamed);
    p.remove("stacks/app");
    p.fails("build --since HEAD --destroy-removed")
        .says("remove the `moved` block");
    p.write("Buildfile", with_state("net"));
    p.run("build --since HEAD --destroy-removed")
        .says("1 to destroy");
}

#[test]
fn a_rename_that_was_applied_and_then_got_another_name() {
    let p = Project::new("tofu");
    let named = |name: &str| {
        let path = format!(
            "backend_config = {{ path = \"{}/${{self.name}}.tfstate\" }}",
            p.scratch.display()
        );
        format!("stack \"{name}\" {{\n source = \"stacks/app\"\n {path}\n}}\n")
    };
    p.write("Buildfile", named("app"));
    p.write(APP, backend("local", &[]) + &logged("db"));
    apply_on_main(&p);
    p.write("Buildfile", named("first") + &moved("app", "first", ""));
    fresh(&p).apply(SINCE);
    p.write("Buildfile", named("second") + &moved("app", "second", ""));
    fresh(&p)
        .fails("apply --auto-approve --since main")
        .says("has moved to `first` already");
    p.append("Buildfile", moved("first", "second", ""));
    fresh(&p).apply(SINCE);
    assert_eq!(events(&p), "made ");
}

#[test]
fn a_protected_resource_of_a_stack_that_is_gone_is_not_made_again() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        stack("app", &["protect_resources = [\"terraform_data.db\"]"]) + &stack("net", &[]),
    );
    p.write(
        APP,
        state_at(&p, "app") + &logged("db") + &data("a", "1") + &data("b", "1"),
    );
    p.write(NET, state_at(&p, "net") + &data("keep", "1"));
    apply_on_main(&p);
    p.remove("stacks/app");
    p.write("Buildfile", stack("net", &[]));
    p.append(NET, logged("db"));
    fresh(&p)
        .fails("apply --auto-approve --since main")
        .says("has gone from `app` to `net`");
    assert_eq!(events(&p), "made ");
}

#[test]
fn a_stack_that_was_applied_from_a_branch_and_renamed_there() {
    let p = Project::new("tofu");
    p.write(APP, state_at(&p, "app") + &data("keep", "1"));
    apply_on_main(&p);
    p.git("checkout -qb hotfix");
    p.write(NET, state_at(&p, "net") + &logged("db"));
    p.commit();
    fresh(&p).apply("");
    p.remove("stacks/net");
    p.write("stacks/waf/main.tf", state_at(&p, "waf") + &logged("db"));
    p.commit();
    fresh(&p)
        .fails("apply --auto-approve --since main")
        .says("would make again the resources of `stacks/net`");
    assert_eq!(events(&p), "made ");
}

#[test]
fn a_forgotten_rename_is_noticed_though_a_move_has_filled_the_state() {
    let p = Project::new("tofu");
    let named = |name: &str| {
        format!(
            "stack \"{name}\" {{\n source = \"stacks/net\"\n backend_config = {{ path = \"{}/{name}.tfstate\" }}\n}}\n",
            p.scratch.display()
        )
    };
    p.write("Buildfile", stack("app", &[]) + &named("net"));
    p.write(
        APP,
        state_at(&p, "app") + &data("keep", "1") + &data("db", "1"),
    );
    p.write(NET, backend("local", &[]) + &logged("vpc"));
    apply_on_main(&p);
    p.write(APP, state_at(&p, "app") + &data("keep", "1"));
    p.append(NET, data("db", "1"));
    p.write(
        "Buildfile",
        stack("app", &[]) + &named("new") + &moved("app", "new", &pair("db", "db")),
    );
    fresh(&p)
        .fails("apply --auto-approve --since main")
        .says("would make again the resources of `net`");
    assert_eq!(events(&p), "made ");
}

#[test]
fn a_block_for_one_env_lets_no_other_make_a_copy() {
    let p = Project::new("tofu");
    let stacks =
        "env \"dev\" {}\nenv \"prod\" {}\n".to_owned() + &stack("app", &[]) + &stack("net", &[]);
    p.write("Buildfile", &stacks);
    p.write(APP, data("keep", "1") + &logged("db"));
    p.write(NET, data("keep", "1"));
    p.apply("");
    p.write(APP, data("keep", "1"));
    p.append(NET, logged("db"));
    p.write(
        "Buildfile",
        stacks + &moved("app@dev", "net@dev", &pair("db", "db")),
    );
    p.fails("apply --auto-approve")
        .says("`moved` does not lead to net@prod");
    assert_eq!(events(&p), "made made ");
}

#[test]
fn a_new_stack_whose_key_changes_after_it_was_applied() {
    let p = Project::new("tofu");
    p.write(APP, state_at(&p, "app") + &data("keep", "1"));
    apply_on_main(&p);
    p.git("checkout -qb new");
    p.write(NET, state_at(&p, "first") + &logged("db"));
    p.commit();
    fresh(&p).apply("");
    p.write(NET, state_at(&p, "second") + &logged("db"));
    p.commit();
    fresh(&p)
        .fails("apply --auto-approve --since main")
        .says("first.tfstate");
    assert_eq!(events(&p), "made ");
}

#[test]
fn a_move_between_two_spellings_of_one_state_empties_nothing() {
    let (mut p, server) = (Project::new("tofu"), HttpServer::start());
    server.authorize(&mut p);
    p.write("Buildfile", stack("app", &[]));
    p.write(APP, server.backend("app") + &logged("db"));
    p.apply("");
    p.write(
        APP,
        server.backend("app").replace("127.0.0.1", "localhost") + &logged("db"),
    );
    p.append("Buildfile", moved("app", "app", ""));
    p.fails("apply --auto-approve")
        .says("one state under two spellings");
    assert_eq!(server.state("app").unwrap()["resources"][0]["name"], "db");
}
