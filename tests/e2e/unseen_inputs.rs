//! Inputs that no function names: modes, the clock, climbing and secret paths, and targets.

use crate::support::*;

const NULL: &str = "resource \"null_resource\" \"x\" {}\n";

/// The inputs that differ from the last commit, without any engine.
fn affected(p: &Project) -> Vec<String> {
    p.units("list --since main").into_keys().collect()
}

on_both_engines!(
    an_archived_files_mode_counts,
    a_plan_that_reads_the_clock_is_never_reused,
    an_unknown_part_of_a_path_may_climb,
    a_path_built_from_a_secret_counts_and_is_never_named,
    a_report_is_no_input,
    a_development_override_counts_for_its_providers_users,
    a_switch_of_target_leaves_other_providers_users_clean
);

fn an_archived_files_mode_counts(p: &mut Project) {
    p.write("a/main.tf", "data \"archive_file\" \"z\" {\ntype = \"zip\"\nsource_dir = \"dist\"\noutput_path = \"z.zip\"\n}\n");
    p.write("a/dist/index.js", "1");
    p.chmod("a/dist/index.js", 0o644);
    assert_eq!(p.planned(""), ["a"]);
    p.assert_no_work();
    p.chmod("a/dist/index.js", 0o600);
    p.run("explain a").says("a file's mode in a/dist");
}

fn a_plan_that_reads_the_clock_is_never_reused(p: &mut Project) {
    p.write("clock/main.tf", output("plantimestamp()"));
    p.write("later/main.tf", output("timestamp()"));
    assert_eq!(p.planned(""), ["clock", "later"]);
    assert_eq!(p.planned(""), ["clock"]);
}

fn an_unknown_part_of_a_path_may_climb(p: &mut Project) {
    p.write(
        "a/main.tf",
        data("x", "1") + &output(r#"file("${path.module}/${terraform_data.x.id}.json")"#),
    );
    p.write("policies/strict.json", "old");
    assert_eq!(p.planned(""), ["a"]);
    p.write("policies/other.txt", "new");
    p.assert_no_work();
    p.write("policies/strict.json", "new");
    assert_eq!(p.planned(""), ["a"]);
}

fn a_path_built_from_a_secret_counts_and_is_never_named(p: &mut Project) {
    p.set("TF_VAR_name", "hunter2");
    p.write(
        "a/main.tf",
        variable("name", &["sensitive = true"])
            + &data("x", r#"fileexists("../keys/${upper(var.name)}")"#),
    );
    assert_eq!(p.planned(""), ["a"]);
    p.assert_no_work();
    for file in p.files(".tfgraph/memo") {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains("HUNTER2"),
            "{file:?}"
        );
    }
    p.write("keys/HUNTER2", "");
    p.run("explain a")
        .says("a secret path")
        .never_says("HUNTER2");
}

fn a_report_is_no_input(p: &mut Project) {
    p.write("main.tf", data("x", "1"));
    assert_eq!(p.planned("--report json=plan.json").len(), 1);
    assert_eq!(p.planned("--report json=plan.json"), [""; 0]);
}

fn a_development_override_counts_for_its_providers_users(p: &mut Project) {
    p.write("a/main.tf", NULL);
    p.write("b/main.tf", output("1"));
    assert_eq!(p.planned(""), ["a", "b"]);
    p.write("../dev/terraform-provider-null", "a newer build");
    let config = format!(
        "provider_installation {{\ndev_overrides {{\n\"hashicorp/null\" = \"{}/dev\"\n}}\nfilesystem_mirror {{\npath = {:?}\n}}\n}}\n",
        p.scratch.display(),
        repository(".tools/providers")
    );
    p.write("../dev.tfrc", config);
    p.set(
        "TF_CLI_CONFIG_FILE",
        &format!("{}/dev.tfrc", p.scratch.display()),
    );
    p.run("explain a")
        .says("the development override of hashicorp/null");
    p.run("explain b").says("b is clean");
}

fn a_switch_of_target_leaves_other_providers_users_clean(p: &mut Project) {
    p.write("a/main.tf", NULL);
    assert_eq!(p.planned(""), ["a"]);
    p.set("AWS_PROFILE", "other");
    p.set("VAULT_NAMESPACE", "other");
    p.write("../home/.kube/config", "current-context: two\n");
    p.assert_no_work();
}

#[test]
fn since_sees_an_engine_pin_the_credentials_command_and_a_tasks_backup_file() {
    let p = Project::new("tofu");
    p.write("a/main.tf", output("1"));
    p.write("stacks/b/main.tf", output("1"));
    let buildfile = |account: &str| {
        stack(
            "b",
            &[&format!(
                "credentials_command = [\"echo\", \"A={account}\"]"
            )],
        )
    };
    p.write("Buildfile", buildfile("one"));
    p.commit();
    p.write("a/.opentofu-version", "1.11.5\n");
    assert_eq!(affected(&p), ["a"]);
    p.write("Buildfile", buildfile("two"));
    assert_eq!(affected(&p), ["a", "b"]);

    p.append("Buildfile", "task \"seed\" {\nfiles = [\"seed/*\"]\ncommand = [\"sh\", \"-c\", \"cat seed/* > out\"]\noutputs = [\"out\"]\n}\n");
    for text in ["one", "two"] {
        p.write("seed/db.bak", text);
        p.run("render");
        assert_eq!(p.read("out"), text);
    }
}

#[test]
fn a_comment_or_a_rotated_token_analyses_no_unit_again() {
    let mut p = Project::new("tofu");
    let buildfile = |region: &str| {
        stack(
            "a",
            &[
                "credentials = { TOKEN = getenv(\"T\") }",
                &format!("workspace = \"{region}\""),
            ],
        )
    };
    p.write("Buildfile", buildfile("east"));
    p.write("stacks/a/main.tf", output("1"));
    p.set("T", "one");
    let summaries = |p: &Project| {
        p.run("list");
        std::fs::read(p.path(".tfgraph/memo/summaries")).unwrap()
    };
    let first = summaries(&p);
    p.set("T", "two");
    p.write("Buildfile", "# why\n".to_owned() + &buildfile("east"));
    assert!(summaries(&p) == first);
    p.write("Buildfile", buildfile("west"));
    assert_eq!(p.units("list")["a"]["workspace"], "west");
}
