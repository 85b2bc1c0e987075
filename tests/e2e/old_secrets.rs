//! A secret stays hidden when it is old, transformed, or known only to the engine.

use crate::support::*;

const APP: &str = "stacks/app/main.tf";
const MARKER: &str = "marker/7be41d";

fn trigger(name: &str, expression: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n  triggers_replace = {expression}\n}}\n")
}

/// All that a command prints and reports, whatever its status.
fn published(p: &Project, args: &str) -> String {
    let printed = p
        .attempt(&format!(
            "{args} --report markdown=../plan.md --report json=../plan.json"
        ))
        .text();
    printed + &p.read("../plan.md") + &p.read("../plan.json")
}

#[track_caller]
fn assert_hidden(text: &str) {
    assert!(text.contains("terraform_data."), "{text}");
    assert!(!text.to_lowercase().contains("7be41d"), "{text}");
}

#[test]
fn one_from_the_environment_is_hidden_by_place_also_after_its_rotation() {
    for (name, settings) in [
        (
            "API_TOKEN",
            "inputs = { db_password = getenv(\"API_TOKEN\") }",
        ),
        ("TF_VAR_db_password", ""),
    ] {
        let p = &mut Project::new("tofu");
        p.set(name, MARKER);
        p.write("Buildfile", stack("app", &[settings]));
        p.write(
            APP,
            variable("db_password", &[]) + &trigger("x", "split(\"/\", upper(var.db_password))"),
        );
        assert_hidden(&published(p, "apply --auto-approve"));
        p.set(name, "the/next-one");
        assert_hidden(&published(&p.clone("fresh"), "build"));
    }
}

on_both_engines!(
    one_that_is_no_longer_passed_stays_hidden,
    one_that_a_provider_has_made_is_searched_for
);

fn one_that_is_no_longer_passed_stays_hidden(p: &mut Project) {
    p.write("../password", MARKER);
    let value = format!("file(\"{}/password\")", p.scratch.display());
    p.write(
        "stacks/db/main.tf",
        format!("output \"o\" {{\n  value = {value}\n  sensitive = true\n}}\n"),
    );
    p.write(
        "Buildfile",
        stack("db", &[]) + &stack("app", &["inputs = { v = stack.db.o }"]),
    );
    p.write(APP, variable("v", &[]) + &trigger("x", "[upper(var.v)]"));
    p.write(".gitignore", "*.tfstate*\n");
    p.commit();
    p.apply("");

    p.write("Buildfile", stack("db", &[]) + &stack("app", &[]));
    let renamed =
        trigger("y", "1") + "moved {\nfrom = terraform_data.x\nto = terraform_data.y\n}\n";
    let forgotten =
        "removed {\nfrom = terraform_data.x\nlifecycle {\ndestroy = false\n}\n}\n".to_owned();
    for (code, clone) in [
        (trigger("x", "1"), "edited"),
        (renamed, "renamed"),
        (forgotten, "forgotten"),
    ] {
        p.write(APP, code);
        assert_hidden(&published(&p.clone(clone), "build --since main"));
    }
}

fn one_that_a_provider_has_made_is_searched_for(p: &mut Project) {
    let generated = "resource \"random_password\" \"p\" {\n  length = 20\n  special = false\n}\n";
    p.write(
        APP,
        generated.to_owned() + &provisioner("x", "false ${random_password.p.result}"),
    );
    let failed = published(p, "apply --auto-approve");
    p.write(
        "Buildfile",
        shell_hook("policy", "after_plan", "cat $TFGRAPH_PLAN_JSON; false"),
    );
    let judged = published(p, "build");

    let state: serde_json::Value =
        serde_json::from_str(&p.read("stacks/app/terraform.tfstate")).unwrap();
    let password = state["resources"][0]["instances"][0]["attributes"]["result"]
        .as_str()
        .unwrap();
    assert!(
        failed.contains("provisioner error") && !failed.contains(password),
        "{failed}"
    );
    assert!(
        judged.contains("resource_changes") && !judged.contains(password),
        "{judged}"
    );
}

/// Applies with one password, and builds with another in the same checkout.
fn assert_rotation_is_hidden(p: &mut Project) {
    p.set("DB_PASSWORD", "marker-old-111");
    let applied = p.apply("");
    p.set("DB_PASSWORD", "marker-new-222");
    for run in [applied, p.run("build"), p.run("show a"), p.run("vars a")] {
        let said = (run.stdout + &run.stderr).to_lowercase();
        assert!(!said.contains("marker-"), "{said}");
    }
}

#[test]
fn a_secret_that_reaches_the_engine_as_text_is_hidden() {
    let unit = |block: &str| {
        (
            "a/terragrunt.hcl",
            block.replace("SECRET", "upper(get_env(\"DB_PASSWORD\"))"),
        )
    };
    let buildfile = |rest: &str| {
        (
            "Buildfile",
            format!("stack \"a\" {{\n source = \"a\"\n{rest}\n}}\n"),
        )
    };
    let extra = |setting: &str| {
        unit(&format!(
            "terraform {{\n extra_arguments \"x\" {{\n commands = [\"plan\", \"apply\"]\n {setting}\n }}\n}}\n"
        ))
    };
    for (path, text) in [
        extra("env_vars = { TF_VAR_v = \"pg://${SECRET}@h\" }"),
        extra("arguments = [\"-var=v=${SECRET}\"]"),
        unit(
            "generate \"x\" {\n path = \"x.auto.tfvars\"\n if_exists = \"overwrite\"\n contents = \"v = \\\"${SECRET}\\\"\"\n}\n",
        ),
        buildfile("environment = { TF_VAR_v = upper(getenv(\"DB_PASSWORD\")) }"),
    ] {
        let mut p = Project::new("tofu");
        p.write(path, text);
        p.write("a/main.tf", variable("v", &[]) + &data("r", "var.v"));
        assert_rotation_is_hidden(&mut p);
    }
}

#[test]
fn a_secret_in_a_templates_output_is_hidden_where_that_is_read() {
    let mut p = Project::new("tofu");
    p.write(
        "Buildfile",
        crate::templates::declared("t", "t.j2", "gen/x.txt"),
    );
    p.write("t.j2", "{{ getenv('DB_PASSWORD') }}\n");
    p.write(
        "a/main.tf",
        "locals { text = file(\"../gen/x.txt\") }\n".to_owned() + &data("r", "upper(local.text)"),
    );
    assert_rotation_is_hidden(&mut p);
}

#[test]
fn a_secret_stays_hidden_through_a_move_that_renames_its_resource() {
    let mut p = Project::new("tofu");
    p.set("DB_PASSWORD", "marker-old-111");
    p.write(
        "Buildfile",
        stack("a", &["inputs = { v = getenv(\"DB_PASSWORD\") }"]) + &stack("b", &[]),
    );
    p.write("stacks/a/main.tf", variable("v", &[]) + &data("r", "var.v"));
    p.write("stacks/b/main.tf", data("other", "1"));
    p.apply("");
    p.set("DB_PASSWORD", "marker-new-222");
    p.write("stacks/a/main.tf", variable("v", &[]));
    p.append("stacks/b/main.tf", data("renamed", "\"plain\""));
    p.append("Buildfile", "moved {\n from = \"a\"\n to = \"b\"\n resources = { \"terraform_data.r\" = \"terraform_data.renamed\" }\n}\n");
    p.run("build");
    p.run("show b")
        .says("terraform_data.renamed")
        .never_says("marker-");
}

/// `db` has the sensitive output `o`, which `app` gets through `expression` as the plain variable `v`.
fn with_secret_output(secret: &str, expression: &str, code: &str) -> Project {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        p.states_by_name()
            + &stack("db", &[])
            + &stack("app", &[&format!("inputs = {{ v = {expression} }}")]),
    );
    p.write(
        "stacks/db/main.tf",
        format!("output \"o\" {{\n  value = {secret}\n  sensitive = true\n}}\n"),
    );
    p.write(APP, variable("v", &[]) + code);
    p
}

#[test]
fn its_pieces_are_hidden_in_addresses_and_in_what_a_policy_prints() {
    let code = "resource \"terraform_data\" \"keyed\" {\n  for_each = toset(slice(split(\":\", var.v), 0, 2))\n}\n".to_owned()
        + &data("nested", "{ password = regex(\"@(.*)\", var.v)[0] }");
    let p = with_secret_output("\"one7be41d:two7be41d:@three7be41d\"", "stack.db.o", &code);
    p.append(
        "Buildfile",
        shell_hook(
            "print",
            "after_plan",
            "grep -o 'password.:.[a-z0-9]*' $TFGRAPH_PLAN_JSON || true",
        ),
    );
    let text = published(&p, "build");
    assert!(text.contains("password\":\"(sensitive)"), "{text}");
    assert_hidden(&text);
}

#[test]
fn one_that_a_try_has_given_stays_hidden_when_it_falls_back() {
    for (expression, code) in [
        ("try(stack.db.o.b, \"none\")", "var.v"),
        ("stack.db.o", "try(var.v.b, \"none\")"),
    ] {
        let p = with_secret_output(
            "{ a = 1, b = \"was7be41d\" }",
            expression,
            &trigger("x", code),
        );
        p.apply("");
        p.replace("stacks/db/main.tf", ", b = \"was7be41d\"", "");
        p.apply("db");
        p.remove(".tfgraph");
        assert_hidden(&published(&p, "build"));
    }
}

#[test]
fn the_shared_cache_tells_any_clone_where_the_applied_code_has_put_one() {
    let mut p = with_secret_output("\"d14eb7\"", "stack.db.o", &trigger("x", "strrev(var.v)"));
    p.set(
        "TFGRAPH_CACHE_URL",
        &format!("file://{}/shared", p.scratch.display()),
    );
    p.set("TFGRAPH_CACHE_KEY", &"5a".repeat(32));
    p.apply("");
    p.remove(".tfgraph");
    p.replace("Buildfile", "stack.db.o", "\"public\"");
    assert_hidden(&published(&p, "drift"));
}

#[test]
fn one_in_a_generated_file_is_hidden_from_tasks_logs_and_in_what_reads_it() {
    let mut p = with_secret_output(
        "\"d14eb7-7be41d\"",
        "1",
        &(variable("w", &[])
            + &trigger("x", "[strrev(var.w)]")
            + &trigger("y", "[file(\"../../token\")]")),
    );
    p.write("w.j2", "w = \"{{ output('db.o') }}\"\n");
    p.append(
        "Buildfile",
        "template \"w\" {\n  source = \"w.j2\"\n  output = \"stacks/app/w.auto.tfvars\"\n}\n",
    );
    p.append(
        "Buildfile",
        "task \"lint\" {\n  command = [\"cat\", \"stacks/app/w.auto.tfvars\"]\n}\n",
    );
    p.append("Buildfile", "task \"token\" {\n  command = [\"sh\", \"-c\", \"echo $API_TOKEN >token\"]\n  env_inputs = [\"API_TOKEN\"]\n  outputs = [\"token\"]\n}\n");
    p.set("API_TOKEN", "first-7be41d");
    let text = published(&p, "apply --auto-approve");
    assert!(text.contains("w = \"(sensitive)\""), "{text}");
    assert_hidden(&(text + &p.run("vars app").text()));
    p.set("API_TOKEN", "the-next-one");
    p.remove(".tfgraph");
    assert_hidden(&published(&p, "build"));
}

#[test]
fn one_that_a_task_quotes_is_hidden_however_the_task_got_it() {
    for (word, setting) in [
        ("\"x\"", "environment = { LOGIN = getenv(\"API_TOKEN\") }"),
        ("getenv(\"API_TOKEN\")", ""),
    ] {
        let mut p = Project::new("tofu");
        p.write(
            "conf.sh",
            "mkdir -p dist; echo \"token: $1 $LOGIN\" > dist/conf",
        );
        let command = format!("command = [\"sh\", \"conf.sh\", {word}]");
        p.write(
            "Buildfile",
            format!("task \"conf\" {{\n{command}\n{setting}\noutputs = [\"dist/conf\"]\n}}\n"),
        );
        p.write(
            "app/main.tf",
            data("plain", "file(\"../dist/conf\")")
                + &data("packed", "base64gzip(file(\"../dist/conf\"))"),
        );
        p.set("API_TOKEN", "first-marker-123");
        p.apply("");
        p.set("API_TOKEN", "second-marker-456");
        p.run("build");
        p.run("show app")
            .says("(sensitive")
            .never_says("marker")
            .never_says("H4sI");
    }
}

#[test]
fn a_provisioner_does_not_print_a_password_that_the_same_apply_makes() {
    let p = Project::new("tofu");
    p.write(
        "app/main.tf",
        r#"
        resource "random_password" "p" {
          length  = 20
          special = false
        }
        resource "local_sensitive_file" "f" {
          filename = "password"
          content  = random_password.p.result
        }
        resource "terraform_data" "x" {
          depends_on = [local_sensitive_file.f]
          provisioner "local-exec" { command = "echo login $(cat password)" }
        }"#,
    );
    p.apply("")
        .says("login (sensitive)")
        .never_says(&p.read("app/password"));
}

#[test]
fn an_apply_without_changes_tells_other_clones_where_secrets_lie() {
    let mut p = Project::new("tofu");
    p.set(
        "TFGRAPH_CACHE_URL",
        &format!("file://{}/shared", p.scratch.display()),
    );
    p.set("TFGRAPH_CACHE_KEY", &"5a".repeat(32));
    p.set("DB_PASSWORD", "marker-of-a-secret");
    let state = backend(
        "local",
        &[&format!("path = \"{}/app.tfstate\"", p.scratch.display())],
    );
    p.write(
        "Buildfile",
        stack("app", &["inputs = { v = getenv(\"DB_PASSWORD\") }"]),
    );
    p.write(
        "stacks/app/main.tf",
        state.clone() + &variable("v", &[]) + &data("x", "var.v"),
    );
    p.apply("--cache-mode off");
    p.clone("adopting").apply("");
    p.unset("DB_PASSWORD");
    p.write("Buildfile", stack("app", &[]));
    p.write("stacks/app/main.tf", state);
    let later = p.clone("later");
    later.run("build");
    later
        .run("show app")
        .says("will be destroyed")
        .never_says("marker-of-a-secret");
}

#[test]
fn one_that_was_dropped_before_the_base_and_is_still_in_the_state_stays_hidden() {
    let p = &mut Project::new("tofu");
    let secret = variable("v", &["sensitive = true"])
        + "output \"o\" {\nvalue = var.v\nsensitive = true\n}\n";
    p.set("TF_VAR_v", MARKER);
    p.write("stacks/db/main.tf", secret);
    p.write(
        APP,
        variable("password", &[]) + &trigger("x", "var.password") + &trigger("plain", "\"open\""),
    );
    p.write(
        "Buildfile",
        stack("db", &[]) + &stack("app", &["inputs = { password = stack.db.o }"]),
    );
    p.apply("");
    // It is at the third ancestor alone, which is no sample.
    let with_secret = p.read("Buildfile");
    p.write(
        "Buildfile",
        stack("db", &[]) + &stack("app", &["inputs = { password = 1 }"]),
    );
    p.commit();
    p.write("Buildfile", with_secret);
    p.commit();
    p.write("Buildfile", stack("db", &[]) + &stack("app", &[]));
    for round in 1..4 {
        p.write(APP, trigger("plain", &round.to_string()));
        p.commit();
    }
    for (name, since) in [("review", " --since HEAD~1"), ("nightly", "")] {
        let fresh = p.clone(name);
        fresh.run("build db");
        let shown = published(&fresh, &format!("build app{since}"));
        assert_hidden(&shown);
        assert!(shown.contains("\"open\""), "{shown}");
        fresh.append(APP, output("1"));
        assert_hidden(&published(&fresh, "build app"));
    }
}

#[test]
fn one_that_an_import_hashes_into_its_id_is_hidden() {
    let p = &mut Project::new("tofu");
    p.set("TF_VAR_db_password", MARKER);
    let import = "import {\nto = terraform_data.x[0]\nid = \"user:${sha1(var.db_password)}\"\n}\n";
    p.write(
        APP,
        variable("db_password", &[]) + import + "resource \"terraform_data\" \"x\" { count = 1 }\n",
    );
    let shown = published(p, "build") + &published(p, "apply --auto-approve");
    let id = p.read("stacks/app/terraform.tfstate");
    let (_, hash) = id.split_once("user:").unwrap();
    assert!(
        shown.contains("imported") && !shown.contains(&hash[..40]),
        "{shown}"
    );
}

#[test]
fn a_token_that_the_environment_no_longer_has_stays_hidden() {
    for (name, settings) in [
        ("API_TOKEN", "inputs = { token = getenv(\"API_TOKEN\") }"),
        ("TF_VAR_token", ""),
    ] {
        let p = &mut Project::new("tofu");
        p.set(name, MARKER);
        p.write("Buildfile", stack("app", &[settings]));
        p.write(APP, variable("token", &[]) + &trigger("x", "var.token"));
        p.apply("");
        p.commit();
        p.unset(name);
        p.write("Buildfile", stack("app", &[]));
        p.write(APP, trigger("x", "1"));
        assert_hidden(&published(&p.clone("fresh"), "build --since main"));
    }
}
