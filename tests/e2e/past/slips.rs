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
