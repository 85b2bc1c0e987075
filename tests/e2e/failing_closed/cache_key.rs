//! Whoever has `TFGRAPH_CACHE_KEY` can read every cached plan, so no program is handed it.

use serde_json::json;

use crate::support::*;

const KEY: &str = "c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00";

fn project() -> Project {
    let mut p = Project::new("tofu");
    p.set("TFGRAPH_CACHE_KEY", KEY);
    p
}

/// A shell line that notes its whole environment.
fn spy(p: &Project, name: &str) -> String {
    format!("env >>{}/seen-by-{name}", p.scratch.display())
}

#[track_caller]
fn assert_ran_without_the_key(p: &Project, name: &str) {
    let seen = p.read(&format!("../seen-by-{name}"));
    assert!(seen.contains("PATH="), "{name} noted nothing");
    assert!(!seen.contains(KEY), "{name} got the key");
}

#[test]
fn neither_the_engine_nor_git_nor_the_buildfiles_commands_get_it() {
    let p = project();
    let calls = ["version", "init", "plan", "show", "apply", "state"];
    for call in calls {
        p.before_each(call, &spy(&p, call));
    }
    let git = tool("git");
    p.script(
        "../bin/git",
        &format!("{}\nexec {} \"$@\"", spy(&p, "git"), git.display()),
    );
    p.script(
        "../bin/login",
        &(spy(&p, "login") + "\necho SESSION=session-token"),
    );
    p.script("../bin/bundle", &(spy(&p, "task") + "\necho 1 >bundle.txt"));
    p.write(
        "Buildfile",
        r#"
        project {
          credentials_command = ["login"]
        }

        task "bundle" {
          command = ["bundle"]
          outputs = ["bundle.txt"]
        }
        "#,
    );
    p.append(
        "Buildfile",
        shell_hook("policy", "after_plan", &spy(&p, "hook")),
    );
    p.commit();
    p.write(
        "app/main.tf",
        provisioner("x", &spy(&p, "provisioner")) + &output(r#"file("../bundle.txt")"#),
    );

    p.apply("--since main");
    p.run("run app -- state list");
    for name in calls
        .into_iter()
        .chain(["git", "login", "task", "hook", "provisioner"])
    {
        assert_ran_without_the_key(&p, name);
    }
}

#[test]
fn terragrunts_commands_do_not_get_it() {
    let p = project();
    let [command, hook] = ["run_cmd", "hook"].map(|name| spy(&p, name));
    p.write(
        "app/terragrunt.hcl",
        format!(
            r#"
            terraform {{
              before_hook "spy" {{
                commands = ["plan"]
                execute  = ["sh", "-c", {hook:?}]
              }}
            }}
            inputs = {{ v = run_cmd("sh", "-c", {command:?}) }}
            "#
        ),
    );
    p.write("app/main.tf", variable("v", &[]) + &output("var.v"));
    p.run("build");
    assert_ran_without_the_key(&p, "run_cmd");
    assert_ran_without_the_key(&p, "hook");
}

#[test]
fn a_credential_process_does_not_get_it() {
    let p = project();
    let moto = Moto::start();
    moto.ask("PUT", "bucket");
    let keys = json!({"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "s"});
    p.script(
        "../bin/keys",
        &format!("{}\necho '{keys}'", spy(&p, "process")),
    );
    p.write(
        "../home/.aws/config",
        "[profile process]\ncredential_process = keys\n",
    );
    p.write(
        "a/main.tf",
        moto.backend("bucket", "a", &["profile = \"process\""]) + &output("1"),
    );
    p.run("explain a").says("read directly");
    assert_ran_without_the_key(&p, "process");
}

#[test]
fn az_does_not_get_it() {
    let mut p = project();
    let azurite = Azurite::start();
    let _front = azurite.as_cloud(&mut p, |_| {
        Reply::json(200, json!({"keys": [{"value": Azurite::KEY}]}))
    });
    p.set("ARM_TENANT_ID", "tenant");
    p.set("ARM_CLIENT_ID", "client");
    // Only tfgraph's login is under test, so a refused one ends here.
    p.before_each("init", "exit 1");
    let token = json!({"accessToken": "az", "subscription": "s"});
    p.script("../bin/az", &format!("{}\necho '{token}'", spy(&p, "az")));
    p.write(
        "a/main.tf",
        Azurite::backend("container", "a", &["resource_group_name = \"g\""]) + &output("1"),
    );
    p.run("explain a").says("read directly");
    assert_ran_without_the_key(&p, "az");
}
