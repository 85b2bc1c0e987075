//! `--since`, in real git repositories.

use crate::support::*;

fn repository_of_five() -> Project {
    let p = Project::new("tofu");
    let stacks = [
        stack("app", &["inputs = { v = stack.net.o }"]),
        stack("db", &["inputs = { v = 1 }"]),
        stack("net", &[]),
        stack("web", &["envs = []"]),
        stack("zone", &["envs = []"]),
    ];
    let rest = r#"
env "dev" {}
renderer "shell" {
  suffix  = ".sh"
  command = ["sh", render.source]
}
task "zip" {
  files   = ["code/**"]
  command = ["cp", "code/x", "out/x"]
  outputs = ["out/x"]
}
hook "policy" {
  on      = "after_plan"
  stacks  = ["db"]
  command = ["./policy"]
}
"#;
    p.write("Buildfile", stacks.concat() + rest);
    p.write(".gitignore", "out/\n");
    p.write("modules/m/main.tf", output("1"));
    p.write(
        "stacks/net/main.tf",
        module("m", "../../modules/m", &[]) + &output("module.m.o"),
    );
    p.write(
        "stacks/app/main.tf",
        variable("v", &[]) + &output("[var.v, file(\"../../out/x\")]"),
    );
    p.write(
        "stacks/db/main.tf",
        variable("v", &[]) + &variable("size", &[]) + &output("var.size"),
    );
    p.write("stacks/web/main.tf.j2", "{% include 'parts/o.j2' %}");
    p.write(
        "stacks/web/data.tf",
        data("x", "[fileset(\"../../users\", \"*\"), file(\"link\")]"),
    );
    p.write("stacks/zone/main.tf.sh", "echo 'locals { a = 1 }'");
    p.write("parts/o.j2", output("{{ 1 }}"));
    p.write("tfvars/dev.tfvars", "size = 1\n");
    ["users/ann é", "code/x", "one", "two"]
        .iter()
        .for_each(|name| p.write(name, name));
    p.symlink("stacks/web/link", "../../one");
    p.script("policy", "true");
    p.commit();
    p.git("checkout -q -b topic");
    p
}

#[test]
fn it_follows_inputs_and_needs_no_engine() {
    let p = repository_of_five();
    let affects = |edit: &dyn Fn(), expected: &[&str]| {
        edit();
        assert_eq!(
            Vec::from_iter(p.units("list --since main").keys()),
            expected,
            "{}",
            p.git("status --short")
        );
        p.commit();
        assert_eq!(
            Vec::from_iter(p.units("list --since main").keys()),
            expected
        );
        p.git("reset -q --hard main");
    };
    affects(&|| (), &[]);
    affects(&|| p.append("modules/m/main.tf", "# why\n"), &[]);
    affects(
        &|| p.write("Buildfile", format!("# why\n\n{}", p.read("Buildfile"))),
        &[],
    );
    affects(&|| p.write("stacks/net/README.md", "x"), &[]);
    affects(
        &|| p.write("modules/m/main.tf", output("2")),
        &["app@dev", "net@dev"],
    );
    affects(&|| p.remove("modules"), &["app@dev", "net@dev"]);
    affects(&|| p.replace("Buildfile", "v = 1", "v = 2"), &["db@dev"]);
    affects(
        &|| p.replace("Buildfile", "stack.net.o", "[stack.net.o]"),
        &["app@dev"],
    );
    affects(
        &|| p.append("Buildfile", "env \"a\" {}\n"),
        &["app@a", "db@a", "net@a"],
    );
    affects(&|| p.write("tfvars/dev.tfvars", "size = 2\n"), &["db@dev"]);
    affects(&|| p.write("parts/o.j2", output("{{ 2 }}")), &["web"]);
    affects(&|| p.write("parts/o.j2", output("{{ 3 - 2 }}")), &[]);
    affects(&|| p.rename("users/ann é", "users/bob"), &["web"]);
    affects(&|| p.symlink("stacks/web/link", "../../two"), &["web"]);
    affects(&|| p.write("code/x", "new"), &["app@dev"]);
    affects(&|| p.script("policy", "false"), &["db@dev"]);
    affects(
        &|| p.write("stacks/zone/main.tf.sh", "echo 'locals { a = 2 }'"),
        &["zone"],
    );
    assert!(p.calls().is_empty());
}

#[test]
fn it_compares_with_the_merge_base_in_a_project_below_the_top() {
    let p = Project::new("tofu");
    p.write("infra/Buildfile", "");
    p.write("shared/x", "1");
    ["a", "b", "gone"]
        .iter()
        .for_each(|name| p.write(&format!("infra/{name}/main.tf"), output("1")));
    p.write("infra/c/main.tf", output("file(\"../../shared/x\")"));
    p.commit();
    p.git("branch topic");
    p.write("infra/a/main.tf", output("2"));
    p.commit();
    p.git("checkout -q topic");
    p.write("shared/x", "2");
    p.rename("infra/gone", "infra/moved");
    assert_eq!(
        p.statuses("-C infra build --since main"),
        ["c planned", "moved planned"]
    );
    p.run("-C infra build --since main --report markdown=../../r.md")
        .says("`gone` was REMOVED");
    assert!(p.read("../r.md").contains("was REMOVED"));
}

#[test]
fn a_shallow_clone_gets_the_command_that_mends_it() {
    let p = repository_of_five();
    p.replace("Buildfile", "v = 1", "v = 2");
    p.commit();
    p.git(&format!(
        "clone -q --depth 1 --branch topic file://{} ../shallow",
        p.root.display()
    ));
    let refusal = p.fails("-C ../shallow list --since origin/main").stderr;
    let fetch = refusal
        .split('`')
        .find_map(|part| part.strip_prefix("git fetch "))
        .expect(&refusal);
    p.git(&format!("-C ../shallow fetch {fetch}"));
    assert_eq!(
        Vec::from_iter(p.units("-C ../shallow list --since origin/main").keys()),
        ["db@dev"]
    );
    p.fails("list --since nowhere").says("no merge base");
}

/// Applies `stacks/app`, and then expects a fresh clone to know that its state has had another address.
fn assert_new_key_is_refused(p: &Project, commit: impl Fn()) {
    let at = |name: &str| {
        backend(
            "local",
            &[&format!("path = \"{}/{name}\"", p.scratch.display())],
        )
    };
    p.write("stacks/app/main.tf", data("x", "1") + &at("old.tfstate"));
    commit();
    p.apply("");
    p.write("stacks/app/main.tf", data("x", "1") + &at("new.tfstate"));
    commit();
    p.remove(".tfgraph");
    p.fails("apply --since HEAD~ --auto-approve")
        .says("old.tfstate");
}

#[test]
fn the_base_of_a_file_that_git_filters_is_read_as_it_was_checked_out() {
    let p = Project::new("tofu");
    p.git("init -q -b main");
    p.git("config filter.crypt.clean base64");
    p.git("config filter.crypt.smudge 'base64 -d'");
    p.write(".gitattributes", "*.tf filter=crypt\n");
    assert_new_key_is_refused(&p, || p.commit());
}

#[test]
fn the_base_of_a_submodule_is_its_earlier_commit_also_where_git_ignores_it() {
    let p = Project::new("tofu");
    p.write("Buildfile", stack("app", &[]));
    p.write(
        ".gitmodules",
        "[submodule \"stacks\"]\n path = stacks\n url = ../stacks\n ignore = all\n",
    );
    p.git("init -q -b main");
    p.git("init -q -b main stacks");
    assert_new_key_is_refused(&p, || {
        p.git("-C stacks add app/main.tf");
        p.git("-C stacks commit -qm next");
        p.git("add --force Buildfile .gitmodules stacks");
        p.git("commit -q --allow-empty -m bump");
    });
}
