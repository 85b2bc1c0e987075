//! What Terragrunt's files reach beyond the repository: S3, STS, programs and secrets.

use serde_json::json;

use super::*;

fn on_s3(p: &mut Project, moto: &Moto) {
    start(p);
    for service in ["STS", "IAM"] {
        p.set(&format!("AWS_ENDPOINT_URL_{service}"), &moto.front.url());
    }
    p.set("AWS_REGION", "eu-west-1");
    let settings = moto.settings(
        "states-${get_aws_account_id()}",
        "${path_relative_to_include()}/terraform.tfstate",
    );
    let generate = "generate = { path = \"backend.tf\", if_exists = \"overwrite\" }";
    p.write("root.hcl", format!("remote_state {{\n backend = \"s3\"\n {generate}\n config = {{\n{settings}s3_bucket_tags = {{ a = \"b\" }}\n }}\n}}\n"));
}

on_both_engines!(
    both_tools_share_a_bucket_that_bootstrap_made,
    the_engine_runs_under_the_iam_role,
    secrets_from_sops_commands_and_the_environment_are_hidden
);

fn both_tools_share_a_bucket_that_bootstrap_made(p: &mut Project) {
    let moto = Moto::start();
    on_s3(p, &moto);
    unit(
        p,
        "live/a",
        "[get_aws_caller_identity_arn(), get_aws_caller_identity_user_id(), get_aws_account_alias()]",
        "",
    );
    p.run("check");
    p.run("list");
    assert!(moto.front.take().is_empty());
    p.run("bootstrap --auto-approve")
        .says("states-123456789012");
    p.apply("");
    assert_terragrunt_finds_no_changes(p);
}

#[test]
fn a_bucket_that_is_named_by_its_account_is_known_at_the_base_too() {
    let (p, moto) = (&mut Project::new("tofu"), Moto::start());
    on_s3(p, &moto);
    unit(p, "live/a", "1", "");
    unit(p, "live/b", "1", "");
    p.write("live/a/kept.tf", data("kept", "1"));
    p.run("bootstrap --auto-approve");
    p.apply("");
    p.commit();
    p.remove(".tfgraph");
    p.rename("live/a", "live/c");
    p.fails("apply --auto-approve --since main")
        .says("make again the resources of `live/a`");
    p.remove("live/c");
    p.apply("--since main --destroy-removed")
        .says("1 destroyed");
}

fn the_engine_runs_under_the_iam_role(p: &mut Project) {
    let moto = Moto::start();
    on_s3(p, &moto);
    p.write("root.hcl", ROOT);
    unit(
        p,
        "live/a",
        "[get_aws_account_id()]",
        "iam_role = \"arn:aws:iam::111122223333:role/deploy\"\n",
    );
    p.before_each("apply", "echo \"$AWS_ACCESS_KEY_ID\" >\"$scratch/key\"");
    p.apply("");
    assert!(p.read("../key").starts_with("ASIA"));
    assert_eq!(p.applied("live/a", "o"), json!(["123456789012"]));
    assert_terragrunt_finds_no_changes(p);

    // Only without keys in the environment does the role answer.
    p.write(
        "../credentials",
        "[default]\naws_access_key_id = dummy\naws_secret_access_key = dummy\n",
    );
    p.set(
        "AWS_SHARED_CREDENTIALS_FILE",
        p.path("../credentials").to_str().unwrap(),
    );
    p.set("AWS_ACCESS_KEY_ID", "");
    p.set("AWS_SECRET_ACCESS_KEY", "");
    p.apply("");
    assert_eq!(p.applied("live/a", "o"), json!(["111122223333"]));
    assert_terragrunt_finds_no_changes(p);
}

fn secrets_from_sops_commands_and_the_environment_are_hidden(p: &mut Project) {
    start(p);
    p.encrypt("secrets.yaml", "password: marker-sops\n");
    p.write("../printed", "marker-command\n");
    p.set("API_TOKEN", "marker-variable");
    let locals = "locals {\n all = yamldecode(sops_decrypt_file(\"../../secrets.yaml\"))\n}\n";
    let generate = "generate \"g\" {\n path = \"g.tf\"\n if_exists = \"error\"\n contents = \"resource \\\"terraform_data\\\" \\\"g\\\" { input = \\\"${local.all.password}\\\" }\"\n}\n";
    let value = "[upper(local.all.password), run_cmd(\"--terragrunt-quiet\", \"cat\", \"../../../printed\"), get_env(\"API_TOKEN\")]";
    unit(p, "live/a", value, &format!("{locals}{generate}"));
    p.run("check");
    assert_eq!(p.take_decryptions(), 0);
    for command in [
        "build --json",
        "show live/a",
        "explain live/a",
        "vars live/a",
        "apply --auto-approve",
        "output live/a",
    ] {
        p.run(command).never_says("marker-").never_says("MARKER-");
    }
    assert_eq!(
        p.applied("live/a", "o"),
        json!(["MARKER-SOPS", "marker-command", "marker-variable"])
    );
    p.run("build --detailed-exitcode");
    p.encrypt("secrets.yaml", "password: marker-rotated\n");
    p.attempt("build --detailed-exitcode")
        .exited(2)
        .never_says("marker-");
    p.run("show live/a")
        .never_says("marker-")
        .never_says("MARKER-");
}

#[test]
fn an_address_from_a_command_is_guarded_in_a_fresh_clone() {
    let mut p = Project::new("tofu");
    start(&mut p);
    let root = ROOT.replace("/.state/", "/.state/${run_cmd(\"echo\", \"account\")}/");
    p.write("root.hcl", &root);
    unit(&p, "live/a", "1", "");
    p.apply("");
    p.commit();
    let refused = |words: &str| {
        p.remove(".tfgraph");
        p.fails("apply --since HEAD --auto-approve").says(words);
    };
    p.write("root.hcl", root.replace("terraform.tfstate", "new.tfstate"));
    refused("account/live/a/terraform.tfstate");
    p.write("root.hcl", root);
    p.rename("live/a", "live/b");
    refused("would make again the resources of `live/a`");
}
