//! With each AWS login, tfgraph asks for the same object as the engine, as the same identity.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;
use sha1::{Digest, Sha1};

use crate::support::*;

const END: &str = "2099-01-01T00:00:00Z";
const ROLE: &str = "arn:aws:iam::123456789012:role/";

fn between<'t>(text: &'t str, start: &str, end: &str) -> Option<&'t str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// Plays SSO and a container's agent.
fn machine(seen: &Seen) -> Option<Reply> {
    let keys = |id: &str| {
        let keys = json!({
            "AccessKeyId": id, "SecretAccessKey": "s", "Token": "t",
            "Expiration": END,
        });
        Reply::json(200, keys)
    };
    Some(match seen.object().as_str() {
        "/container" => keys(&format!("container-{}", seen.header("authorization"))),
        "/federation/credentials" => {
            let token = seen.header("x-amz-sso_bearer_token");
            let id = format!("sso-{token}-{}", seen.parameter("role_name")?);
            let keys = json!({
                "accessKeyId": id, "secretAccessKey": "s", "sessionToken": "t",
                "expiration": 4_000_000_000_000_u64,
            });
            Reply::json(200, json!({"roleCredentials": keys}))
        }
        _ => return None,
    })
}

/// `"OBJECT as IDENTITY"` for each read. An assumed role is `ROLE<SOURCE`.
fn reads(requests: &[Seen]) -> BTreeSet<String> {
    let mut roles: BTreeMap<&str, String> = BTreeMap::new();
    let mut reads = BTreeSet::new();
    for seen in requests {
        let key = between(seen.header("authorization"), "Credential=", "/").unwrap_or_default();
        let identity = roles.get(key).cloned().unwrap_or_else(|| key.into());
        if let Some(given) = between(&seen.answer, "<AccessKeyId>", "<") {
            let role = seen.parameter("RoleArn").unwrap().replace(ROLE, "");
            let source = seen.parameter("WebIdentityToken").unwrap_or(identity);
            let id = seen.parameter("ExternalId").map(|id| format!("({id})"));
            roles.insert(given, format!("{role}{}<{source}", id.unwrap_or_default()));
        } else if seen.method == "GET" && seen.path.starts_with("/bucket/") {
            let key = seen.header("x-amz-server-side-encryption-customer-key-md5");
            reads.insert(format!("{} as {identity}{key}", seen.object()));
        }
    }
    reads
}

fn write_shared_files(p: &Project) {
    let scratch = p.scratch.display();
    let config = format!(
        "[default]\nregion = us-west-2\n\
         [profile chain]\nrole_arn = {ROLE}second\nsource_profile = link\n\
         [profile link]\nrole_arn = {ROLE}first\nsource_profile = keys\nexternal_id = ext\n\
         [profile self]\nrole_arn = {ROLE}own\nsource_profile = self\n\
         [profile from-env]\nrole_arn = {ROLE}env\ncredential_source = Environment\n\
         [profile web]\nrole_arn = {ROLE}web\nweb_identity_token_file = {scratch}/token\n\
         [profile process]\ncredential_process = $HOME/keys 'of a process' --json\n\
         [profile sso]\nsso_session = work\nsso_account_id = 123456789012\nsso_role_name = dev\n\
         [sso-session work]\nsso_region = eu-west-1\nsso_start_url = https://sso.localhost/start\n"
    );
    p.write("../home/.aws/config", config);
    let keys = |name: &str| {
        format!("[{name}]\naws_access_key_id = {name}-id\naws_secret_access_key = s\n")
    };
    p.write("../home/.aws/credentials", keys("keys") + &keys("self"));
    p.write("../other", keys("default"));
    p.write("../token", "file-token");
    let printed = r#"{"Version": 1, "AccessKeyId": "process-%s", "SecretAccessKey": "s"}"#;
    p.script("../home/keys", &format!("printf '{printed}' $#"));
    let cache = hex::encode(Sha1::digest("work"));
    let token = json!({"accessToken": "cached", "expiresAt": END});
    p.write(
        &format!("../home/.aws/sso/cache/{cache}.json"),
        token.to_string(),
    );
}

on_both_engines!(
    each_login_is_the_engines,
    a_doubt_or_a_refusal_gives_the_engine_its_turn
);

fn each_login_is_the_engines(p: &mut Project) {
    let moto = Moto::start_behind(machine);
    moto.ask("PUT", "bucket");
    write_shared_files(p);
    let url = moto.front.url();
    p.set("AWS_ENDPOINT_URL_SSO", &url);
    p.set("HTTPS_PROXY", &url);
    p.write(
        "a/main.tf",
        moto.backend("bucket", "a b", &[]) + &output("\"live\""),
    );
    p.clone("first").by_hand("a", "apply -auto-approve");

    let role = format!(
        "assume_role = {{ role_arn = \"{ROLE}top\", external_id = \"ex\", duration = \"1h\" }}"
    );
    let web = format!(
        "assume_role_with_web_identity = {{ role_arn = \"{ROLE}w\", web_identity_token = \"inline\" }}"
    );
    let scratch = p.scratch.display().to_string();
    let other_file = format!("shared_credentials_files = [\"{scratch}/other\"]");
    let customer_key = format!("encrypt = true\nsse_customer_key = \"{}=\"", "A".repeat(43));
    let no_keys = "AWS_ACCESS_KEY_ID= AWS_SECRET_ACCESS_KEY=";
    let cases = [
        ("profile = \"keys\"".into(), String::new(), "keys-id"),
        (String::new(), "AWS_PROFILE=keys".into(), "test"),
        (
            String::new(),
            format!("{no_keys} AWS_PROFILE=chain"),
            "second<first(ext)<keys-id",
        ),
        ("profile = \"self\"".into(), String::new(), "own<self-id"),
        ("profile = \"from-env\"".into(), String::new(), "env<test"),
        ("profile = \"web\"".into(), String::new(), "web<file-token"),
        (
            format!("profile = \"process\"\n{role}"),
            String::new(),
            "top(ex)<process-2",
        ),
        ("profile = \"sso\"".into(), String::new(), "sso-cached-dev"),
        (
            format!("access_key = \"own\"\nsecret_key = \"secret\"\n{role}"),
            String::new(),
            "top(ex)<own",
        ),
        (web, String::new(), "w<inline"),
        (other_file, no_keys.into(), "default-id"),
        (customer_key, String::new(), "testcLyPS3KoaSFGi/joRB3OUQ=="),
        (
            String::new(),
            format!(
                "{no_keys} AWS_PROFILE=keys AWS_ROLE_ARN={ROLE}ci AWS_WEB_IDENTITY_TOKEN_FILE={scratch}/token"
            ),
            "ci<file-token",
        ),
        (
            String::new(),
            format!(
                "{no_keys} AWS_CONTAINER_CREDENTIALS_FULL_URI={url}/container AWS_CONTAINER_AUTHORIZATION_TOKEN=pass"
            ),
            "container-pass",
        ),
    ];
    for (at, (settings, variables, identity)) in cases.into_iter().enumerate() {
        let mut clone = p.clone(&format!("case-{at}"));
        clone.write(
            "a/main.tf",
            moto.backend("bucket", "a b", &[&settings]) + &output("\"live\""),
        );
        for (name, value) in variables
            .split_whitespace()
            .filter_map(|it| it.split_once('='))
        {
            clone.set(name, value);
        }
        let expected = BTreeSet::from([format!("/bucket/a b as {identity}")]);
        moto.front.take();
        assert_eq!(clone.applied("a", "o"), "live");
        assert_eq!(reads(&moto.front.take()), expected, "tfgraph");
        assert_eq!(p.count("init"), 0, "{identity}");
        // OpenTofu cannot be pointed at another SSO server.
        if identity.starts_with("sso") && p.engine == "tofu" {
            continue;
        }
        Running::start(&mut clone.command(tool(p.engine), "-chdir=a init"))
            .finish()
            .exited(0);
        assert_eq!(reads(&moto.front.take()), expected, "the engine");
    }
}

fn a_doubt_or_a_refusal_gives_the_engine_its_turn(p: &mut Project) {
    let moto = Moto::start_behind(|seen| {
        let is_refused = seen.is_tfgraphs() && seen.parameter("RoleArn").is_some();
        is_refused.then(|| Reply::text(403, "<Code>AccessDenied</Code> planted-answer"))
    });
    moto.ask("PUT", "bucket");
    let role = format!("assume_role = {{ role_arn = \"{ROLE}r\" }}");
    p.write(
        "a/main.tf",
        moto.backend("bucket", "a", &[&role]) + &output("1"),
    );
    p.apply("");
    assert_eq!(p.applied("a", "o"), 1);
    p.run("explain a")
        .says("read by the engine, since the login with the role")
        .never_says("planted");

    let forbidden = format!("{role}\nforbidden_account_ids = [\"123456789012\"]");
    p.replace("a/main.tf", &role, &forbidden);
    p.replace("a/main.tf", "skip_requesting_account_id = true", "");
    p.fails("output a").says("123456789012");
}

#[test]
fn a_fresh_clone_logs_in_once_for_its_states_and_the_cache_and_starts_no_engine() {
    let mut p = Project::new("tofu");
    // As S3 answers a login that may not list the bucket.
    let stored = parking_lot::Mutex::new(BTreeSet::new());
    let moto = Moto::start_behind(move |seen| {
        let mut stored = stored.lock();
        if seen.method == "PUT" {
            stored.insert(seen.path.clone());
        }
        let is_hidden = seen.path.starts_with("/cache") && !stored.contains(&seen.path);
        is_hidden.then(|| Reply::text(403, "<Error><Code>AccessDenied</Code></Error>"))
    });
    moto.ask("PUT", "bucket");
    moto.ask("PUT", "cache");
    write_shared_files(&p);
    for name in ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_STS", "HTTPS_PROXY"] {
        p.set(name, &moto.front.url());
    }
    p.set("TFGRAPH_CACHE_KEY", &"5a".repeat(32));
    let url = "s3://cache/plans?profile=from-env&region=eu-west-1";
    p.set("TFGRAPH_CACHE_URL", url);
    for name in ["a", "b", "c"] {
        let backend = moto.backend("bucket", name, &["profile = \"from-env\""]);
        p.write(&format!("{name}/main.tf"), backend + &output("1"));
    }
    p.run("apply --auto-approve").never_says("shared cache");
    p.run("build").never_says("shared cache");

    let clone = p.clone("fresh");
    let pulls = p.count("state pull");
    moto.front.take();
    clone.assert_no_work();
    let requests = moto.front.take();
    let logins = requests
        .iter()
        .filter(|it| it.parameter("RoleArn").is_some());
    assert_eq!((logins.count(), p.count("state pull")), (1, pulls));
    let is_in_region = |seen: &Seen| seen.header("authorization").contains("/eu-west-1/");
    assert!(requests.iter().all(is_in_region));

    clone.assert_no_work();
    let mut requests = moto.front.take();
    requests.retain(|seen| seen.answer.starts_with("HTTP/1.1 304"));
    assert_eq!(requests.len(), 3);
    clone
        .run("explain a")
        .says("read directly, with the role arn:aws:iam::123456789012:role/env");
}

#[test]
fn an_encrypted_state_is_decrypted_only_when_it_or_its_key_is_new() {
    let p = Project::new("tofu");
    let encryption = r#"
terraform {
  encryption {
    key_provider "pbkdf2" "k" { passphrase = "the first long passphrase" }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state { method = method.aes_gcm.m }
  }
}
"#;
    p.write("a/encryption.tf", encryption);
    p.write("a/main.tf", data("x", "1"));
    p.apply("");
    p.run("build");
    let pulls = p.count("state pull");
    p.assert_no_work();
    assert_eq!(p.count("state pull"), pulls);

    p.by_hand("a", "apply -auto-approve -replace=terraform_data.x");
    assert_eq!(p.planned(""), ["a"]);
    p.by_hand("a", "destroy -auto-approve");
    assert_eq!(p.units("build")["a"]["changes"]["add"], 1);
    p.replace("a/encryption.tf", "first", "wrong");
    p.fails("build");
}

#[test]
fn the_states_of_a_chain_are_asked_for_at_once() {
    const UNITS: usize = 5;
    let p = Project::new("tofu");
    let arrived = AtomicUsize::new(0);
    // It answers none of the first requests until all have come.
    let server = Front::start(move |_| {
        arrived.fetch_add(1, SeqCst);
        wait_until("all are asked for", || arrived.load(SeqCst) >= UNITS);
        Reply::text(404, "")
    });
    let mut buildfile = stack("s0", &[]);
    for at in 0..UNITS {
        let address = format!("address = \"{}/s{at}\"", server.url());
        p.write(
            &format!("stacks/s{at}/main.tf"),
            backend("http", &[&address]),
        );
        if at > 0 {
            buildfile += &stack(&format!("s{at}"), &[&format!("after = [\"s{}\"]", at - 1)]);
        }
    }
    p.write("Buildfile", buildfile);
    p.run("explain s4").says("read directly");
    assert_eq!(p.count("init"), 0);
}

#[test]
fn a_broken_login_is_left_to_the_engine_and_shows_no_secret() {
    let mut p = Project::new("tofu");
    let server = Front::start(|_| Reply::text(500, "planted"));
    write_shared_files(&p);
    p.set("HTTPS_PROXY", &server.url());
    for service in ["S3", "STS", "SSO", "SSO_OIDC"] {
        p.set(&format!("AWS_ENDPOINT_URL_{service}"), &server.url());
    }
    p.before_each("init", "echo 'Error: the turn of the engine' >&2; exit 1");
    p.script("../home/keys", "echo planted; echo planted >&2");
    p.remove("../token");
    let expired = json!({
        "accessToken": "planted", "expiresAt": "2020-01-01T00:00:00Z", "refreshToken": "planted",
        "clientId": "i", "clientSecret": "planted", "registrationExpiresAt": END,
    });
    let cache = hex::encode(Sha1::digest("work"));
    let file = format!("../home/.aws/sso/cache/{cache}.json");
    p.write(&file, expired.to_string());
    let cycle = format!("[profile cycle]\nrole_arn = {ROLE}r\nsource_profile = cycle\n");
    p.append("../home/.aws/config", cycle);
    let half = "[half]\naws_access_key_id = planted\n";
    let odd = "[odd]\naws_access_key_id = é planted\naws_secret_access_key = planted\n";
    p.append("../home/.aws/credentials", [half, odd].concat());

    for profile in ["process", "web", "sso", "cycle", "half", "odd", "mistyped"] {
        let settings = "bucket = \"b\"\nkey = \"k\"\nregion = \"eu-west-1\"";
        let profile = format!("profile = \"{profile}\"");
        p.write("a/main.tf", backend("s3", &[settings, &profile]));
        p.fails("build")
            .says("the turn of the engine")
            .never_says("planted");
        p.fails("bootstrap --auto-approve")
            .says("cannot bootstrap")
            .never_says("planted");
    }
    assert_eq!(server.take().len(), 0);
}
