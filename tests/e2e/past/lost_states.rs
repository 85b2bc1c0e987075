//! A state that is gone, or that could not be saved, stops its unit in every clone.

use super::*;

on_both_engines!(
    a_state_that_is_gone_is_not_filled_again_unasked,
    an_unsaved_state_outlives_its_runner
);

fn on_a_server(p: &mut Project) -> HttpServer {
    let server = HttpServer::start();
    server.authorize(p);
    share_a_cache(p);
    p.write("app/main.tf", server.backend("app") + &logged("db"));
    server
}

fn a_state_that_is_gone_is_not_filled_again_unasked(p: &mut Project) {
    let server = on_a_server(p);
    p.apply("");
    // One that a destroy has emptied is in order.
    fresh(p).run("destroy --auto-approve");
    p.apply("");
    assert_eq!(events(p), "made gone made ");

    let other = br#"{"version": 4, "terraform_version": "1.5.0", "serial": 9, "lineage": "other", "resources": []}"#;
    for state in [&b""[..], other] {
        server.put("app", state);
        p.run("build").says("REFUSED");
        p.fails("apply --auto-approve --cache-mode off")
            .says("had resources");
        fresh(p).fails("apply --auto-approve").says("had resources");
    }
    fresh(p).run("migrate app --forget");
    fresh(p).apply("");
    p.append("app/main.tf", data("more", "1"));
    p.apply("");
    assert_eq!(events(p), "made gone made made ");
}

fn with_a_refused_write(p: &mut Project) -> HttpServer {
    let server = on_a_server(p);
    server.fail("POST", 403);
    fresh(p).fails("apply --auto-approve");
    server.recover();
    server
}

fn an_unsaved_state_outlives_its_runner(p: &mut Project) {
    let _server = with_a_refused_write(p);
    p.run("cache prune --shared --older-than 0s");
    for file in p.files("../shared") {
        assert!(!String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains("lineage"));
    }

    fresh(p)
        .fails("apply --auto-approve")
        .says("could not be saved");
    let refused = p.fails("apply --auto-approve");
    p.run(&printed_command(&refused, "state push"));
    p.append("app/main.tf", data("more", "1"));
    p.apply("");
    assert_eq!(fresh(p).statuses("apply --auto-approve"), ["app unchanged"]);
    assert_eq!(events(p), "made ");
}

#[test]
fn an_unsaved_state_that_is_forgotten_is_kept_as_a_file() {
    let p = &mut Project::new("tofu");
    let _server = with_a_refused_write(p);
    let other = fresh(p);
    p.run("migrate app --forget").says(".tfstate.backup");
    other.apply("");
    assert_eq!(events(p), "made made ");
}

#[test]
fn an_apply_stops_where_the_shared_cache_cannot_tell() {
    let p = &mut Project::new("tofu");
    let _server = on_a_server(p);
    p.set(
        "TFGRAPH_CACHE_URL",
        &format!("http://127.0.0.1:{}/cache", free_port()),
    );
    p.run("build");
    p.fails("apply --auto-approve").says("--cache-mode off");
    p.apply("--cache-mode off");
}

#[test]
fn a_warning_rests_on_a_look() {
    let p = &mut Project::new("tofu");
    let _server = on_a_server(p);
    p.write("keep/main.tf", output("1"));
    p.run("build");
    let pipeline = fresh(p);
    pipeline.apply("");
    p.remove("app");
    p.run("build").says("`app` is gone").says("has 1 resources");
    pipeline.run("destroy app --auto-approve");
    p.run("build").never_says("is gone");
}

#[test]
fn a_lost_state_is_not_taken_for_one_with_nothing_to_destroy() {
    let p = Project::new("tofu");
    p.write(APP, state_at(&p, "app") + &logged("db"));
    p.apply("");
    p.remove("../states");
    p.fails("destroy stacks/app --auto-approve")
        .says("nothing can be destroyed");
}

#[test]
fn a_cache_that_fails_during_the_plan_stops_the_apply() {
    let (mut p, server) = (Project::new("tofu"), HttpServer::start());
    server.authorize(&mut p);
    share_a_cache(&mut p);
    p.write(APP, server.backend("app") + &logged("db"));
    p.apply("");
    server.put("app", b"");
    p.before_next(
        "plan",
        "rm -r \"$scratch/shared\"; touch \"$scratch/shared\"",
    );
    fresh(&p).fails("apply --auto-approve");
    assert_eq!(events(&p), "made ");
}

#[test]
fn a_branch_from_before_a_move_does_not_make_the_resource_again() {
    let p = &mut Project::new("tofu");
    let server = on_a_server(p);
    p.append("app/main.tf", data("kept", "1"));
    p.apply("");
    let (old_branch, old_code) = (fresh(p), p.read("app/main.tf"));
    p.write("app/main.tf", server.backend("app") + &data("kept", "1"));
    p.write("store/main.tf", server.backend("store") + &logged("main"));
    let resources = "resources = { \"terraform_data.db\" = \"terraform_data.main\" }\n";
    p.write("Buildfile", moved("app", "store", resources));
    p.apply("");
    let refusal = "terraform_data.db has moved from `app` to `store`";
    old_branch.fails("apply --auto-approve").says(refusal);

    // The record tells as much as the shared cache.
    let store = p.read("store/main.tf");
    p.remove("Buildfile");
    p.write("store/main.tf", server.backend("store"));
    p.write("app/main.tf", old_code);
    let refused = p.fails("apply --auto-approve --cache-mode off");
    refused.says(refusal);
    assert!(
        refused
            .text()
            .contains("\"terraform_data.main\" = \"terraform_data.db\"")
    );
    fresh(p).fails("apply store --auto-approve").says(refusal);
    assert_eq!(events(p), "made ");

    // Beside the moved one, the old address is free.
    p.write("store/main.tf", store);
    p.apply("");
    assert_eq!(events(p), "made made ");
}

#[test]
fn the_base_tells_of_a_move_that_is_reverted() {
    let p = &mut Project::new("tofu");
    let old_code = state_at(p, "app") + &logged("db") + &data("kept", "1");
    p.write("app/main.tf", &old_code);
    p.apply("");
    p.write("app/main.tf", state_at(p, "app") + &data("kept", "1"));
    p.write(
        "store/main.tf",
        state_at(p, "store") + &logged("db") + &data("a", "1") + &data("b", "1"),
    );
    let resources = "resources = { \"terraform_data.db\" = \"terraform_data.db\" }\n";
    p.write("Buildfile", moved("app", "store", resources));
    apply_on_main(p);
    p.write("Buildfile", "");
    p.write("app/main.tf", old_code);
    p.remove("store");
    let clone = fresh(p);
    let apply = format!("apply --auto-approve {SINCE}");
    let refused = clone.fails(&apply);
    refused.says("has moved from `app` to `store`");
    clone.write("Buildfile", printed_block(&refused) + "}\n");
    clone.run(&apply);
    assert_eq!(events(p), "made ");
}

#[test]
fn a_block_that_is_removed_before_its_move_is_done_stops_both_units() {
    let p = &mut Project::new("tofu");
    let kept = state_at(p, "app") + &data("kept", "1");
    p.write("app/main.tf", kept.clone() + &logged("db"));
    p.apply("");
    p.write("app/main.tf", &kept);
    p.write("store/main.tf", state_at(p, "store") + &logged("main"));
    let resources = "resources = { \"terraform_data.db\" = \"terraform_data.main\" }\n";
    p.write("Buildfile", moved("app", "store", resources));
    p.commit();
    p.write("Buildfile", "");
    let apply = format!("apply --auto-approve {SINCE}");
    p.run(&format!("build {SINCE}")).says("REFUSED");
    let refused = p.fails(&apply);
    refused.says("has yet to move");
    assert_eq!(events(p), "made ");
    p.write("Buildfile", printed_block(&refused) + "}\n");
    p.apply("");

    // Once the moved one is destroyed, its first address is free again.
    p.write("Buildfile", "");
    p.write("store/main.tf", state_at(p, "store") + &data("other", "1"));
    p.apply("");
    p.write("app/main.tf", kept + &logged("db"));
    p.apply("");
    assert_eq!(events(p), "made made ");
}

#[test]
fn a_moved_instance_may_be_deleted_while_its_old_stack_keeps_the_others() {
    let p = Project::new("tofu");
    let write = |stack: &str, keys: &str| {
        p.write(
            &format!("{stack}/main.tf"),
            data("it", &format!("1\nfor_each = toset({keys})")),
        );
    };
    write("app", r#"["a", "b"]"#);
    write("store", r#"["c"]"#);
    p.apply("");
    write("app", r#"["a"]"#);
    write("store", r#"["b", "c"]"#);
    let address = r#""terraform_data.it[\"b\"]""#;
    p.write(
        "Buildfile",
        moved(
            "app",
            "store",
            &format!("resources = {{ {address} = {address} }}\n"),
        ),
    );
    p.apply("");
    p.write("Buildfile", "");
    write("store", r#"["c"]"#);
    write("app", r#"["a", "b"]"#);
    p.fails("apply store --auto-approve").says("has moved from");
    p.fails("apply app --auto-approve").says("has moved from");
    write("app", r#"["a"]"#);
    p.apply("").says("1 destroyed");
}
