//! With each Google login, tfgraph asks for the same object as the engine, with the same token.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::*;

fn reads(gcs: &Gcs) -> BTreeSet<String> {
    let mut requests = gcs.front.take();
    requests.retain(|seen| seen.path.starts_with("/bucket/"));
    let read = |seen: &Seen| {
        let key = seen.header("x-goog-encryption-key-sha256");
        format!("{} {}{key}", seen.object(), seen.header("authorization"))
    };
    requests.iter().map(read).collect()
}

on_both_engines!(
    each_login_is_the_engines,
    a_fresh_clone_needs_no_engine_and_a_build_creates_no_workspace
);

fn each_login_is_the_engines(p: &mut Project) {
    let gcs = Gcs::start(p);
    let url = gcs.front.url();
    p.write(
        "a/main.tf",
        gcs.backend("bucket", "a b", &[]) + &output("\"live\""),
    );
    p.clone("first").by_hand("a", "apply -auto-approve");

    let federated = gcs.workload_identity(p);
    p.write("../federated.json", federated.to_string());
    let mut impersonating = federated.clone();
    impersonating["service_account_impersonation_url"] =
        format!("{url}/v1/projects/-/serviceAccounts/robot@example.com:generateAccessToken").into();
    let user = json!({
        "type": "authorized_user", "client_id": "i", "client_secret": "s",
        "refresh_token": "person", "token_uri": format!("{url}/token"),
    });
    let file = p.scratch.join("federated.json").display().to_string();
    let key = format!("encryption_key = \"{}=\"", "A".repeat(43));
    let cases = [
        ("", vec![], "machine"),
        (
            "",
            vec![("GOOGLE_APPLICATION_CREDENTIALS", file.clone())],
            "pipeline",
        ),
        (
            "",
            vec![("GOOGLE_CREDENTIALS", impersonating.to_string())],
            "robot@example.com",
        ),
        (
            "",
            vec![
                ("GOOGLE_BACKEND_CREDENTIALS", user.to_string()),
                ("GOOGLE_CREDENTIALS", file.clone()),
            ],
            "person",
        ),
        (
            "access_token = \"for-token\"",
            vec![("GOOGLE_CREDENTIALS", file)],
            "token",
        ),
        (
            &key,
            vec![],
            "machineZmh6rfhivXdsj8GLjp+OIAiXFIVu4jOzkCpZHQ1fKSU=",
        ),
    ];
    for (at, (settings, variables, identity)) in cases.into_iter().enumerate() {
        let mut clone = p.clone(&format!("case-{at}"));
        clone.write(
            "a/main.tf",
            gcs.backend("bucket", "a b", &[settings]) + &output("\"live\""),
        );
        for (name, value) in variables {
            clone.set(name, &value);
        }
        let expected =
            BTreeSet::from([format!("/bucket/a b/default.tfstate Bearer for-{identity}")]);
        gcs.front.take();
        assert_eq!(clone.applied("a", "o"), "live");
        assert_eq!(reads(&gcs), expected, "tfgraph");
        assert_eq!(p.count("init"), 0, "{identity}");
        // The engines renew a person's login only at Google.
        if identity == "person" {
            continue;
        }
        Running::start(&mut clone.command(tool(p.engine), "-chdir=a init"))
            .finish()
            .exited(0);
        assert_eq!(reads(&gcs), expected, "the engine");
    }
}

fn a_fresh_clone_needs_no_engine_and_a_build_creates_no_workspace(p: &mut Project) {
    let gcs = Gcs::start(p);
    p.set("GOOGLE_CREDENTIALS", &gcs.workload_identity(p).to_string());
    p.set("GOOGLE_BASE_URL", &gcs.front.url());
    p.set("TFGRAPH_CACHE_URL", "gs://bucket/cache");
    p.set("TFGRAPH_CACHE_KEY", &"5a".repeat(32));
    p.write(
        "Buildfile",
        stack("a", &[]) + &stack("b", &["workspace = \"blue\""]),
    );
    for name in ["a", "b"] {
        p.write(
            &format!("stacks/{name}/main.tf"),
            gcs.backend("bucket", name, &[]) + &output("1"),
        );
    }
    assert_eq!(p.planned(""), ["a", "b"]);
    p.assert_no_work();
    assert!(
        !gcs.front
            .take()
            .iter()
            .any(|seen| seen.method == "POST" && seen.path.contains("blue"))
    );

    p.apply("");
    p.run("build").never_says("shared cache");
    let pulls = p.count("state pull");
    gcs.front.take();
    p.clone("fresh").assert_no_work();
    let logins = gcs
        .front
        .take()
        .into_iter()
        .filter(|seen| seen.path == "/token");
    assert_eq!((logins.count(), p.count("state pull")), (1, pulls));
}

#[test]
fn a_service_accounts_key_signs_for_a_token() {
    let mut p = Project::new("tofu");
    let gcs = Gcs::start(&mut p);
    let args = "genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:2048";
    let key = Running::start(&mut p.command(tool("openssl"), args)).finish();
    let account = json!({
        "type": "service_account",
        "client_email": "robot@example.com",
        "private_key": key.stdout,
        "token_uri": format!("{}/token", gcs.front.url()),
    });
    p.set("GOOGLE_CREDENTIALS", &account.to_string());
    p.write("a/main.tf", gcs.backend("bucket", "a", &[]) + &output("1"));
    p.run("explain a")
        .says("read directly, with a credentials file");
    assert_eq!(
        Vec::from_iter(reads(&gcs)),
        ["/bucket/a/default.tfstate Bearer for-key"]
    );
}
