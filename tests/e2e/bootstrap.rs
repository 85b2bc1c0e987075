//! `bootstrap` creates what is missing, and touches nothing else.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;

fn writes(front: &Front) -> Vec<String> {
    let is_read = |seen: &Seen| {
        let asks_who = String::from_utf8_lossy(&seen.body).contains("Action=GetCallerIdentity");
        seen.method == "GET" || asks_who || seen.header("x-amz-target").ends_with("DescribeTable")
    };
    let mut requests = front.take();
    requests.retain(|seen| !is_read(seen));
    let line = |seen: &Seen| format!("{} {}", seen.method, seen.path);
    requests.iter().map(line).collect()
}

on_both_engines!(
    an_s3_bucket_and_its_lock_table,
    an_azure_container,
    the_engines_own_error_names_the_command_too
);

fn an_s3_bucket_and_its_lock_table(p: &mut Project) {
    let moto = Moto::start();
    let more = ["dynamodb_table = \"locks\""];
    p.write(
        "a/main.tf",
        moto.backend("states", "a", &more) + &output("1"),
    );
    p.write(
        "b/main.tf",
        moto.backend("states", "b", &more) + &output("1"),
    );
    p.write("c/main.tf", output("1"));
    p.fails("build").says("tfgraph bootstrap");

    let refused = p.fails("bootstrap");
    refused
        .says("--auto-approve")
        .says("in eu-west-1")
        .says("+ the lock table locks");
    assert_eq!(
        refused.stdout.matches("+ the bucket s3://states").count(),
        1
    );
    assert_eq!(writes(&moto.front), [""; 0]);

    p.run("bootstrap --auto-approve").says("created the bucket");
    assert!(
        moto.ask("GET", "states?versioning")
            .contains("<Status>Enabled<")
    );
    assert!(moto.ask("GET", "states?encryption").contains("AES256"));
    assert!(moto.ask("GET", "states?location").contains("eu-west-1"));
    assert_eq!(
        moto.ask("GET", "states?publicAccessBlock")
            .matches(">true<")
            .count(),
        4
    );
    p.run("bootstrap").says("nothing to create");
    assert_eq!(writes(&moto.front), [""; 0]);

    p.apply("a");
    assert!(
        moto.front
            .take()
            .iter()
            .any(|seen| seen.header("x-amz-target").ends_with("PutItem"))
    );
    assert_eq!(p.applied("a", "o"), 1);
}

fn an_azure_container(p: &mut Project) {
    let azurite = Azurite::start();
    let front = azurite.as_cloud(p, |_| Reply::text(500, ""));
    p.set("ARM_ACCESS_KEY", Azurite::KEY);
    p.write(
        "a/main.tf",
        Azurite::backend("states", "a", &[]) + &output("1"),
    );
    p.write(
        "b/main.tf",
        Azurite::backend("container", "b", &[]) + &output("1"),
    );
    p.fails("build a").says("tfgraph bootstrap");
    front.take();
    p.run("bootstrap --auto-approve")
        .says("account/container exists");
    assert_eq!(writes(&front), ["PUT /states?restype=container"]);
    p.run("bootstrap").says("nothing to create");
    p.apply("a");
    assert_eq!(p.applied("a", "o"), 1);
}

fn the_engines_own_error_names_the_command_too(p: &mut Project) {
    let moto = Moto::start();
    p.write(
        "a/main.tf",
        moto.backend("states", "a", &["insecure = true"]) + &output("1"),
    );
    p.fails("build").says("tfgraph bootstrap");
    assert!(p.count("init") > 0);
    p.fails("bootstrap --auto-approve")
        .says("does not follow `insecure`");
}

#[test]
fn what_exists_or_cannot_be_seen_is_left_alone_and_half_a_bucket_is_reported() {
    let p = Project::new("tofu");
    let moto = Moto::start_behind(|seen| match seen.path.as_str() {
        path if path.starts_with("/foreign") => {
            let echo = seen.header("authorization");
            Some(Reply::text(
                403,
                &format!("<Code>AccessDenied</Code>{echo}"),
            ))
        }
        "/odd?publicAccessBlock" => Some(Reply::text(501, "<Code>NotImplemented</Code>")),
        _ => None,
    });
    moto.ask("PUT", "old");
    for name in ["old", "foreign", "new", "odd"] {
        let key = ["kms_key_id = \"arn:aws:kms:eu-west-1:111111111111:key/k\""];
        p.write(&format!("{name}/main.tf"), moto.backend(name, "k", &key));
    }
    p.run("bootstrap old --auto-approve").says("NOT versioned");
    p.fails("bootstrap new foreign --auto-approve")
        .says("403 Forbidden (AccessDenied)")
        .never_says("Signature");
    assert_eq!(writes(&moto.front), [""; 0]);

    p.fails("bootstrap odd --auto-approve")
        .says("not fully set up")
        .says("block public access: the server answered 501");
    assert!(moto.ask("GET", "odd?versioning").contains("Enabled"));
    assert!(moto.ask("GET", "odd?encryption").contains("key/k"));
}

#[test]
fn a_real_s3_server_takes_the_signatures() {
    let p = Project::new("tofu");
    let server = S3::start();
    let backend = server.backend("a").replace("\"bucket\"", "\"fresh\"");
    p.write("a/main.tf", backend + &output("1"));
    p.attempt("bootstrap --auto-approve").never_says("403");
    p.run("bootstrap")
        .says("nothing to create")
        .never_says("NOT versioned");
}

#[test]
fn a_gcs_bucket_needs_a_location_and_a_project() {
    let mut p = Project::new("tofu");
    let gcs = Gcs::start(&mut p);
    p.set("GOOGLE_OAUTH_ACCESS_TOKEN", "for-tester");
    p.write("a/main.tf", gcs.backend("states", "a", &[]) + &output("1"));
    p.fails("build").says("tfgraph bootstrap");
    p.fails("bootstrap --auto-approve").says("--location");
    let command = "bootstrap --auto-approve --location EU";
    p.fails(command).says("GOOGLE_PROJECT");
    p.set("GOOGLE_PROJECT", "mine");
    p.run(command);
    let created = gcs.front.take().pop().unwrap();
    assert_eq!(created.path, "/storage/v1/b?project=mine");
    let bucket: Value = serde_json::from_slice(&created.body).unwrap();
    assert_eq!(bucket["location"], "EU");
    assert_eq!(
        bucket["iamConfiguration"]["publicAccessPrevention"],
        "enforced"
    );
    p.run("bootstrap")
        .says("nothing to create")
        .never_says("NOT versioned");
    p.apply("");
}

#[test]
fn resource_manager_is_asked_for_a_group_an_account_and_a_container() {
    let mut p = Project::new("tofu");
    let made = Mutex::new(BTreeMap::new());
    let azurite = Azurite::start();
    let front = azurite.as_cloud(&mut p, move |seen| {
        if seen.header("host").starts_with("login.") {
            return Reply::json(200, json!({"access_token": "t", "expires_in": 3600}));
        }
        let mut made = made.lock();
        if seen.method == "PUT" {
            let mut resource: Value = serde_json::from_slice(&seen.body).unwrap();
            resource["properties"]["provisioningState"] = "Succeeded".into();
            made.insert(seen.object(), resource);
        }
        match made.get(&seen.object()) {
            Some(resource) => Reply::json(200, resource.clone()),
            None => Reply::json(404, json!({"error": {"code": "ResourceNotFound"}})),
        }
    });
    for name in ["CLIENT_ID", "CLIENT_SECRET", "TENANT_ID", "SUBSCRIPTION_ID"] {
        p.set(&format!("ARM_{name}"), "x");
    }
    let backend = Azurite::backend("states", "a", &["resource_group_name = \"g\""]);
    p.write("a/main.tf", backend);
    p.run("bootstrap --auto-approve --location westeurope")
        .says("the new resource group g");
    let group = "PUT /subscriptions/x/resourceGroups/g";
    let account = format!("{group}/providers/Microsoft.Storage/storageAccounts/account");
    assert_eq!(
        writes(&front),
        [
            "POST /x/oauth2/v2.0/token".into(),
            format!("{group}?api-version=2021-04-01"),
            format!("{account}?api-version=2023-01-01"),
            format!("{account}/blobServices/default?api-version=2023-01-01"),
            format!("{account}/blobServices/default/containers/states?api-version=2023-01-01"),
        ]
    );
    p.run("bootstrap")
        .says("nothing to create")
        .never_says("NOT versioned");
}
