//! States in Azurite are read without an engine, with each login.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::*;

/// Plays Entra ID, Resource Manager and GitHub. A token names its proof and its resource.
fn services(seen: &Seen) -> Reply {
    let body = match seen.header("host") {
        "login.cloud.localhost" => {
            let secret = seen.parameter("client_secret");
            let proof = secret.or(seen.parameter("client_assertion")).unwrap();
            let token = format!("{proof}@{}", seen.parameter("scope").unwrap());
            json!({"access_token": token, "expires_in": 3600})
        }
        "github.cloud.localhost" => {
            let bearer = seen.header("authorization").replace("Bearer ", "");
            json!({"value": format!("{bearer}+{}", seen.parameter("audience").unwrap())})
        }
        _ => json!({"keys": [{"value": Azurite::KEY}]}),
    };
    Reply::json(200, body)
}

fn blobs_read(front: &Front) -> BTreeSet<String> {
    let mut requests = front.take();
    requests.retain(|seen| seen.method == "GET" && seen.path.starts_with("/container/"));
    let read = |seen: &Seen| format!("{}{}", seen.header("host"), seen.object());
    requests.iter().map(read).collect()
}

on_both_engines!(a_key_reads_the_engines_blob);

fn a_key_reads_the_engines_blob(p: &mut Project) {
    let azurite = Azurite::start();
    let front = azurite.as_cloud(p, services);
    p.set("ARM_ACCESS_KEY", Azurite::KEY);
    p.write("Buildfile", stack("a", &["workspace = \"blue\""]));
    p.write(
        "stacks/a/main.tf",
        Azurite::backend("container", "dir/a", &[]) + &output("1"),
    );
    assert_eq!(p.planned(""), ["a"]);
    assert!(
        !front
            .take()
            .iter()
            .any(|seen| seen.method == "PUT" && seen.path.contains("blue"))
    );
    p.apply("");
    p.run("build");

    let blob = "account.blob.cloud.localhost/container/dir/aenv:blue";
    assert!(
        front
            .take()
            .iter()
            .any(|seen| !seen.is_tfgraphs() && blob.ends_with(&seen.object()))
    );
    let pulls = p.count("state pull");
    p.assert_no_work();
    assert_eq!(p.count("state pull"), pulls);
    assert_eq!(Vec::from_iter(blobs_read(&front)), [blob]);

    let colleague = p.clone("colleague");
    colleague.write("stacks/a/more.tf", data("x", "1"));
    colleague.apply("");
    assert_eq!(p.planned(""), ["a"]);
}

#[test]
fn entra_id_gives_the_accounts_key_or_a_token_for_the_blob() {
    let mut p = Project::new("tofu");
    let azurite = Azurite::start();
    let front = azurite.as_cloud(&mut p, services);
    let backend = Azurite::backend("container", "a", &["resource_group_name = \"g\""]);
    p.write("a/main.tf", backend + &output("1"));
    let printed = r#"{"accessToken": "az@%s", "subscription": "s"}"#;
    p.script("../bin/az", &format!("printf '{printed}' \"$6\""));
    p.set("ARM_TENANT_ID", "tenant");
    p.set("ARM_CLIENT_ID", "client");
    // Only tfgraph's logins are under test, so a refused one ends here.
    p.before_each("init", "exit 1");

    let github = "ARM_USE_OIDC=true ACTIONS_ID_TOKEN_REQUEST_TOKEN=job \
                  ACTIONS_ID_TOKEN_REQUEST_URL=https://github.cloud.localhost/token?x=1";
    let cases = [
        ("", "az"),
        ("ARM_CLIENT_SECRET=secret ARM_USE_OIDC=true", "secret"),
        ("ARM_USE_OIDC=true ARM_OIDC_TOKEN=given", "given"),
        (github, "job+api://AzureADTokenExchange"),
    ];
    for (at, (variables, proof)) in cases.into_iter().enumerate() {
        let mut clone = p.clone(&format!("case-{at}"));
        for pair in variables.split_whitespace() {
            let (name, value) = pair.split_once('=').unwrap();
            clone.set(name, value);
        }
        if proof != "az" {
            clone.set("ARM_SUBSCRIPTION_ID", "s");
        }
        let login_for = |path: &str| {
            let mut requests = front.take().into_iter();
            let seen = requests.find(|seen| seen.object() == path).unwrap();
            seen.header("authorization").replace("/.default", "")
        };
        clone
            .run("explain a")
            .says("read directly, with the account's key");
        let keys = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Storage\
                    /storageAccounts/account/listKeys";
        assert_eq!(
            login_for(keys),
            format!("Bearer {proof}@https://manager.cloud.localhost")
        );

        // Azurite refuses such a token, and a refusal is the engine's to judge.
        clone.set("ARM_USE_AZUREAD", "true");
        let inits = p.count("init");
        clone.fails("output a");
        assert_eq!(
            login_for("/container/a"),
            format!("Bearer {proof}@https://storage.azure.com")
        );
        assert!(p.count("init") > inits);
    }

    p.set("ARM_SAS_TOKEN", "?sv=2020-01-01&sig=a%2Bb");
    p.fails("output a").never_says("a%2Bb");
    let mut requests = front.take().into_iter();
    let read = requests.find(|seen| seen.object() == "/container/a");
    assert_eq!(read.unwrap().parameter("sig").unwrap(), "a+b");
}

#[test]
fn the_shared_cache_takes_the_backends_application() {
    let mut p = Project::new("tofu");
    let azurite = Azurite::start();
    let front = azurite.as_cloud(&mut p, services);
    p.env.extend(azurite.cache_env());
    p.unset("AZURE_STORAGE_ACCOUNT_KEY");
    p.set(
        "AZURE_STORAGE_ENDPOINT",
        "https://account.blob.cloud.localhost",
    );
    // A request for a managed identity would stay on loopback.
    p.set("HTTP_PROXY", &front.url());
    p.set("TFGRAPH_CACHE_KEY", &"5a".repeat(32));
    for name in ["TENANT_ID", "CLIENT_ID", "CLIENT_SECRET"] {
        p.set(&format!("ARM_{name}"), "app");
    }
    p.write("a/main.tf", output("1"));
    // Azurite refuses such a token.
    p.run("build").says("cannot be read");
    let mut requests = front.take().into_iter();
    let read = requests.find(|seen| seen.path.starts_with("/container/cache/"));
    assert_eq!(
        read.unwrap().header("authorization"),
        "Bearer app@https://storage.azure.com/.default"
    );
}
