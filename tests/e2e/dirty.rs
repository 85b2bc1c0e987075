//! What makes a unit dirty, and what does not: each row of the table in docs/reference/caching.md, both ways.

use serde_json::json;

use crate::support::*;

/// The next build plans `unit` alone, for a reason that has these words.
#[track_caller]
fn plans_again(p: &Project, unit: &str, words: &str) {
    let before = p.count("plan");
    let mut units = p.units("build");
    units.retain(|_, unit| unit["status"] != "cached");
    assert_eq!(units.keys().collect::<Vec<_>>(), [unit], "{units:#?}");
    assert_eq!(
        (&units[unit]["status"], p.count("plan") - before),
        (&json!("planned"), 1),
        "{units:#?}"
    );
    assert!(
        units[unit]["reasons"].to_string().contains(words),
        "{words:?} is not in {}",
        units[unit]["reasons"]
    );
}

on_both_engines!(
    configuration_counts_by_its_tokens,
    files_that_the_code_reads_count,
    unread_files_count_unless_they_cannot_matter,
    a_zips_source_counts_and_the_zip_does_not,
    only_the_winning_value_of_a_declared_variable_counts,
    upstream_counts_by_what_is_used_of_it,
    the_state_counts_by_its_content_and_address,
    tools_count,
    the_environment_counts_where_it_selects_a_target,
    the_checkouts_path_counts_only_where_the_code_sees_it,
    a_plan_expires_and_can_be_forced,
    an_unbounded_read_is_never_cached,
    a_plan_during_which_an_input_changed_is_not_kept,
    verify_catches_what_no_key_can_see
);

fn configuration_counts_by_its_tokens(p: &mut Project) {
    p.write("modules/inner/main.tf", output("1"));
    p.write(
        "modules/outer/main.tf",
        module("m", "../inner", &[]) + &output("module.m.o"),
    );
    p.write("modules/unused/main.tf", output("1"));
    p.write(
        "a/main.tf",
        module("m", "../modules/outer", &[]) + &output("module.m.o"),
    );
    p.write("b/main.tf.json", r#"{"output": {"o": {"value": 1}}}"#);
    assert_eq!(p.planned(""), ["a", "b"]);

    p.write(
        "modules/inner/main.tf",
        "\u{feff}/* why */\r\noutput \"o\" {\r\n\r\n\tvalue=1 # so\r\n}\r\n",
    );
    p.write(
        "b/main.tf.json",
        "{\n  \"output\": {\"o\": {\"value\": 1}}\n}\n",
    );
    p.write("modules/unused/main.tf", output("2"));
    p.assert_no_work();

    let inits = p.count("init");
    p.write("modules/inner/main.tf", output("2"));
    p.run("explain a")
        .says("a is dirty")
        .says("modules/inner/main.tf changed");
    plans_again(p, "a", "modules/inner/main.tf changed");
    assert_eq!((p.value("a", "o"), p.count("init")), (json!(2), inits));
    p.write("b/b_override.tf", output("3"));
    plans_again(p, "b", "b/b_override.tf is new");

    p.write("modules/inner/main.tf", output("1"));
    p.assert_no_work();
    assert_eq!(p.value("a", "o"), 1);
    p.run("explain a").says("a is clean");

    p.write("b/extra.tofu", data("x", "1"));
    assert_eq!(p.planned("").len(), usize::from(p.engine == "tofu"));
}

fn files_that_the_code_reads_count(p: &mut Project) {
    p.write(".gitignore", "secret.txt\n");
    p.write("a/main.tf", output(r#"[
            file("secret.txt"), file("../../outside.txt"), file("NOTES.md"), fileexists("../flag"),
            fileset("../users", "*.json"), templatefile("../t.tpl", {}), "${path.module}/../run.sh", file("link"),
        ]"#));
    for name in [
        "a/secret.txt",
        "../outside.txt",
        "a/NOTES.md",
        "users/x.json",
        "inner.txt",
        "run.sh",
        "one",
        "two",
    ] {
        p.write(name, name);
    }
    p.write("t.tpl", "${file(\"../inner.txt\")}");
    p.symlink("a/link", "../one");
    p.commit();
    assert_eq!(p.planned(""), ["a"]);

    for name in [
        "a/secret.txt",
        "../outside.txt",
        "a/NOTES.md",
        "inner.txt",
        "flag",
    ] {
        p.write(name, "edited");
        plans_again(p, "a", &format!("{name} changed"));
    }
    p.chmod("run.sh", 0o755);
    plans_again(p, "a", "run.sh changed");
    p.write("users/y.json", "");
    plans_again(p, "a", "the listing of users/*.json");
    p.symlink("a/link", "../two");
    plans_again(p, "a", "a/link changed");

    p.write("users/x.json", "only its name is read");
    p.write("users/z.txt", "");
    p.write("one", "no longer the target");
    p.assert_no_work();
}

fn unread_files_count_unless_they_cannot_matter(p: &mut Project) {
    p.write(
        "Buildfile",
        "env \"dev\" {}\n".to_owned()
            + &stack(
                "a",
                &["generates = [\"stacks/a/*.log\"]", "files = [\"extra/**\"]"],
            ),
    );
    p.write(".gitignore", "*.cache\n");
    p.write("stacks/a/main.tf", output("1"));
    p.symlink("stacks/a/loop", ".");
    assert_eq!(p.planned(""), ["a@dev"]);

    for name in [
        "README.md",
        "main.tftest.hcl",
        "tests/fixture.json",
        ".main.tf.swp",
        "main.tf~",
        "#main.tf#",
        "x.cache",
        ".git/HEAD",
        ".terraform/x",
        "old.tfstate",
        "terraform.tfstate.backup",
        "run.log",
        "tfvars/prod.tfvars",
        "modules/unused/main.tf",
        "modules/unused/data.txt",
        "other.tfvars",
    ] {
        p.write(&format!("stacks/a/{name}"), "");
    }
    p.assert_no_work();

    for name in ["stacks/a/scripts/hook.py", "extra/deep/x"] {
        p.write(name, "");
        plans_again(p, "a@dev", &format!("{name} is new"));
    }
    p.symlink("stacks/a/dangling", "nowhere");
    plans_again(p, "a@dev", "stacks/a/dangling is new");
}

fn a_zips_source_counts_and_the_zip_does_not(p: &mut Project) {
    p.write("src/handler.py", "one");
    p.write(
        "a/main.tf",
        r#"
        data "archive_file" "z" {
          type        = "zip"
          source_dir  = "${path.module}/../src"
          output_path = "${path.module}/lambda.zip"
        }
    "#,
    );
    p.write("a/out.tf", output("data.archive_file.z.output_sha"));
    assert_eq!(p.planned(""), ["a"]);
    assert!(p.exists("a/lambda.zip") && p.exists("a/.terraform.lock.hcl"));
    p.assert_no_work();
    let before = p.value("a", "o");

    p.write("a/lambda.zip", "garbage");
    p.assert_no_work();
    p.write("src/handler.py", "two");
    plans_again(p, "a", "src/handler.py changed");
    assert_ne!(p.value("a", "o"), before);
    p.assert_no_work();
}

fn only_the_winning_value_of_a_declared_variable_counts(p: &mut Project) {
    p.write("Buildfile", "");
    p.write(
        "a/main.tf",
        variable("v", &[]) + &variable("token", &["ephemeral = true"]) + &output("var.v"),
    );
    p.write("a/terraform.tfvars", "v = \"low\"\n");
    p.write("tfvars/base.tfvars", "v = \"layer\"\nundeclared = 1\n");
    p.set("TF_VAR_token", "one");
    assert_eq!(p.planned(""), ["a"]);
    assert_eq!(p.value("a", "o"), "layer");

    p.write("a/terraform.tfvars", "v = \"overridden\"\n");
    p.write(
        "tfvars/base.tfvars",
        "# a note\nundeclared = 2\nv = \"layer\"\n",
    );
    p.set("TF_VAR_v", "overridden");
    p.set("TF_VAR_token", "two");
    p.assert_no_work();

    p.set("TF_CLI_ARGS_plan", "-var v=arguments");
    plans_again(p, "a", "var.v changed");
    assert_eq!(p.value("a", "o"), "arguments");
    assert_eq!(p.planned("-var v=flag"), ["a"]);
    assert_eq!(p.value("a", "o"), "flag");
    p.assert_no_work();
}

fn upstream_counts_by_what_is_used_of_it(p: &mut Project) {
    let up = |used: u8, other: u8| {
        output(&used.to_string()) + &format!("output \"other\" {{ value = {other} }}\n")
    };
    p.write(
        "Buildfile",
        stack("up", &[])
            + &stack("user", &["inputs = { v = stack.up.o }"])
            + &stack("later", &["after = [\"up\"]"]),
    );
    p.write("stacks/up/main.tf", up(1, 1));
    p.write("stacks/user/main.tf", variable("v", &[]) + &output("var.v"));
    p.write(
        "stacks/later/main.tf",
        remote_state("x", "../../../far/terraform.tfstate")
            + &output("data.terraform_remote_state.x.outputs.o"),
    );
    p.write("../far/main.tf", output("1"));
    p.by_hand("../far", "apply -auto-approve");
    assert_eq!(p.planned(""), ["later", "up", "user"]);

    p.write("stacks/up/main.tf", up(1, 2));
    assert_eq!(p.planned(""), ["up"]);
    p.write("stacks/up/main.tf", up(2, 2));
    assert_eq!(p.planned(""), ["up", "user"]);
    p.by_hand("stacks/up", "apply -auto-approve");
    assert_eq!(p.planned(""), ["later", "up"]);

    p.write("../far/main.tf", output("2"));
    p.by_hand("../far", "apply -auto-approve");
    plans_again(p, "later", "the remote state");
    assert_eq!(p.value("later", "o"), 2);
    p.assert_no_work();
}

fn the_state_counts_by_its_content_and_address(p: &mut Project) {
    p.write("a/main.tf", data("x", "1"));
    assert_eq!(p.planned(""), ["a"]);
    p.write("a/terraform.tfstate", "");
    p.assert_no_work();

    p.by_hand("a", "apply -auto-approve");
    assert!(p.planned("--assume-state").is_empty());
    p.run("build --assume-state").says("--assume-state");
    plans_again(p, "a", "the state changed");
    p.replace(
        "a/terraform.tfstate",
        "\"serial\":",
        "\"serial\": 7, \"was\":",
    );
    p.assert_no_work();

    p.by_hand("a", "workspace new other");
    plans_again(p, "a", "the state's address changed");
    p.by_hand("a", "workspace select default");
    p.assert_no_work();

    p.write("a/terraform.tfstate", "{ half");
    p.fails("build")
        .says("a/terraform.tfstate")
        .says("not valid");
}

fn tools_count(p: &mut Project) {
    p.write("Buildfile", stack("a", &[]));
    p.write("stacks/a/main.tf", "resource \"null_resource\" \"x\" {}\n");
    assert_eq!(p.planned(""), ["a"]);
    p.append("stacks/a/.terraform.lock.hcl", "# a note\n");
    p.assert_no_work();

    p.replace(
        "stacks/a/.terraform.lock.hcl",
        "hashes = [",
        "hashes = [\n\"zh:00\",",
    );
    plans_again(p, "a", "the lock file changed");
    p.write(
        "Buildfile",
        stack("a", &["plan_args = [\"-refresh=false\"]"]),
    );
    plans_again(p, "a", "argument list");
    p.before_each(
        "version",
        "\"$scratch/real/${0##*/}\" \"$@\" | sed 's/1\\.1[0-9]\\./1.99./'; exit",
    );
    plans_again(p, "a", "the engine changed");
    p.assert_no_work();

    let other = if p.engine == "tofu" {
        "terraform"
    } else {
        "tofu"
    };
    p.fails(&format!("build --engine {other}"))
        .says(".terraform.lock.hcl")
        .says(&format!("--engine {}", p.engine));
}

fn the_environment_counts_where_it_selects_a_target(p: &mut Project) {
    let settings = [
        "environment = { STAGE = getenv(\"S\", \"\") }",
        "env_inputs = [\"FLAG\"]",
        "credentials = { KEY = getenv(\"K\", \"\") }",
    ];
    p.write("Buildfile", stack("a", &settings));
    // Nothing is known of what this provider reads, so every selector counts.
    p.write(
        "stacks/a/main.tf",
        "terraform {\nrequired_providers {\nexternal = { source = \"hashicorp/external\" }\n}\n}\n"
            .to_owned()
            + &output("1"),
    );
    p.write("../home/.kube/config", "current-context: one\ntoken: 1\n");
    assert_eq!(p.planned(""), ["a"]);

    for name in ["K", "AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "EDITOR"] {
        p.set(name, "other");
    }
    p.write("../home/.kube/config", "current-context: one\ntoken: 2\n");
    p.assert_no_work();

    for (name, words) in [
        ("AWS_REGION", "$AWS_REGION"),
        ("S", "$STAGE"),
        ("FLAG", "$FLAG"),
    ] {
        p.set(name, "other");
        plans_again(p, "a", words);
    }
    p.set("TF_CLI_ARGS_plan", "-compact-warnings");
    plans_again(p, "a", "argument list");
    p.write("../home/.kube/config", "current-context: two\n");
    plans_again(p, "a", "KUBECONFIG");
}

fn the_checkouts_path_counts_only_where_the_code_sees_it(p: &mut Project) {
    p.write("sees/main.tf", output("abspath(path.root)"));
    p.write("blind/main.tf", output("basename(abspath(path.root))"));
    assert_eq!(p.planned(""), ["blind", "sees"]);
    std::fs::rename(&p.root, p.scratch.join("moved")).unwrap();
    p.root = p.scratch.join("moved");
    plans_again(p, "sees", "the checkout's path changed");
    assert_eq!(p.value("sees", "o"), p.path("sees").to_str().unwrap());
}

fn a_plan_expires_and_can_be_forced(p: &mut Project) {
    p.write(
        "Buildfile",
        stack("a", &["max_age = \"0s\""]) + &stack("b", &[]),
    );
    p.write("stacks/a/main.tf", output("1"));
    p.write("stacks/b/main.tf", output("1"));
    assert_eq!(p.planned(""), ["a", "b"]);
    plans_again(p, "a", "max_age");
    assert_eq!(p.planned("b --refresh"), ["b"]);
    assert!(p.planned("b").is_empty());
}

fn an_unbounded_read_is_never_cached(p: &mut Project) {
    p.write(
        "stacks/a/main.tf",
        data("x", "\"f\"") + &output("file(terraform_data.x.output)"),
    );
    assert_eq!(p.planned(""), ["stacks/a"]);
    plans_again(p, "stacks/a", "stacks/a/main.tf:5");

    p.write("Buildfile", stack("a", &["isolate = true"]));
    p.fails("build").says("stacks/a/main.tf:5").says("`files`");
    p.write(
        "Buildfile",
        stack("a", &["isolate = true", "files = [\"config/**\"]"]),
    );
    assert_eq!(p.planned(""), ["a"]);
    p.assert_no_work();
}

fn a_plan_during_which_an_input_changed_is_not_kept(p: &mut Project) {
    p.write("a/main.tf", output("1"));
    p.write("two", output("2"));
    p.before_next("plan", "cp main.tf ../one; cp ../two main.tf; \"$scratch/real/${0##*/}\" \"$@\"; s=$?; cp ../one main.tf; exit $s");
    p.run("build").says("changed during the plan");
    assert_eq!(p.planned(""), ["a"]);
    assert_eq!(p.value("a", "o"), 1);
    p.assert_no_work();
}

fn verify_catches_what_no_key_can_see(p: &mut Project) {
    // Only the provider knows which file this is.
    let far = format!("/proc/self/root{}/far", p.scratch.display());
    p.write(
        "a/main.tf",
        format!("data \"local_file\" \"f\" {{ filename = {far:?} }}\n")
            + &output("data.local_file.f.content"),
    );
    p.write("../far", "one");
    assert_eq!(p.planned(""), ["a"]);
    assert_eq!(p.planned("--verify"), ["a"]);

    p.write("../far", "two");
    p.run("explain a").says("data.local_file.f");
    p.fails("build --verify").says("differs").says("output.o");
    p.assert_no_work();
    assert_eq!(p.value("a", "o"), "two");
}

#[test]
fn a_zip_that_another_unit_reads_follows_a_revert() {
    let p = Project::new("tofu");
    p.write("stacks/pack/main.tf", "data \"archive_file\" \"z\" {\n type = \"zip\"\n source_dir = \"../../src\"\n output_path = \"../../out/z.zip\"\n}\n");
    p.write("stacks/app/main.tf", output("filemd5(\"../../out/z.zip\")"));
    p.write(
        "Buildfile",
        stack("pack", &[]) + &stack("app", &["after = [\"pack\"]"]),
    );
    let [first, second, reverted] = ["one", "two", "one"].map(|text| {
        p.write("src/main.py", text);
        p.run("build");
        p.value("app", "o")
    });
    assert_ne!(first, second);
    assert_eq!(first, reverted);
}

#[test]
fn a_file_of_gits_that_a_provider_reads_counts() {
    let p = Project::new("tofu");
    p.write(
        "a/main.tf",
        "data \"local_file\" \"id\" { filename = \"../.git/refs/heads/main\" }\n".to_owned()
            + &output("data.local_file.id.content"),
    );
    p.commit();
    p.run("build");
    p.git("commit -q --allow-empty -m next");
    p.run("build");
    assert_eq!(p.value("a", "o"), p.git("rev-parse HEAD"));
}
