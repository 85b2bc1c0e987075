//! A state that is read directly is the one that the engine pulls.

use super::Build;
use crate::base::{ProjectPath, Result};
use crate::cloud::Environment;
use crate::engine::StateWrite;
use crate::files::{Files, Workdir};
use crate::state::{Backend, Located, Reader, State, Status};
use crate::support::{HttpServer, Postgres, Project, S3, data, free_port, output};

/// What a new build would learn without an engine.
fn status(
    p: &Project,
    kind: &str,
    settings: &[(&str, &str)],
    workspace: &str,
) -> Result<Option<Status>> {
    let settings = settings
        .iter()
        .map(|(name, value)| (name.to_string(), Some(value.to_string())))
        .collect();
    let (backend, env) = (
        Backend {
            kind: kind.into(),
            settings,
        },
        |name: &str| p.env.get(name).cloned(),
    );
    let Located::At(address) =
        backend.locate(Some(workspace), &ProjectPath::new("a"), &p.root, &env)
    else {
        panic!()
    };
    let env = Environment::exactly(p.env.clone(), p.path("a"));
    let workdir = Workdir::open(&p.root)?;
    let reader = Reader::new(&workdir, workdir.hash_key()?);
    reader
        .status(&backend, &address, &Files::open(&p.root, None), &env)
        .inspect(|_| reader.save())
}

/// Compares `direct` with `state pull` before and after an apply.
fn follow_an_apply(
    p: &Project,
    backend: &str,
    workspace: &str,
    direct: impl Fn() -> Result<Option<Status>>,
) {
    p.write(
        "a/main.tf",
        [
            backend,
            &data("x", "{ a = [1], b = sensitive(2) }"),
            &output("1"),
        ]
        .concat(),
    );
    let build = Build::new(p);
    let mut engine_dir = build.initialized("a");
    let empty = direct().unwrap().unwrap();
    assert!(!empty.exists);
    if workspace != "default" {
        let permit = build.permit(&engine_dir, StateWrite::NewWorkspace);
        engine_dir.new_workspace(&permit, workspace).unwrap();
        engine_dir.workspace = workspace.into();
    }
    let pull = || {
        State::parse(
            &engine_dir.state_pull().unwrap(),
            &build.workdir.hash_key().unwrap(),
        )
        .unwrap()
    };
    assert_eq!(pull().status.fingerprint, empty.fingerprint);
    engine_dir
        .plan(&[])
        .and_then(|_| build.apply(&engine_dir))
        .unwrap();
    let applied = pull();
    assert_eq!(
        [direct().unwrap(), direct().unwrap()],
        [Some(applied.status.clone()), Some(applied.status.clone())]
    );
    assert_eq!(
        (applied.status.resources, &applied.outputs["o"].value),
        (1, &1.into())
    );

    engine_dir.plan(&[]).unwrap();
    let shown: serde_json::Value =
        serde_json::from_str(&engine_dir.show_json().unwrap().text).unwrap();
    let instance = &applied.instances("terraform_data.x")[0];
    assert_eq!(
        instance.values,
        shown["prior_state"]["values"]["root_module"]["resources"][0]["values"]
    );
    assert_eq!(instance.sensitive["input"]["b"], true);
}

on_both_engines!(local, http, s3, any_other_backend_is_pulled);

fn local(p: &mut Project) {
    follow_an_apply(p, "", "blue", || status(p, "local", &[], "blue"));
    p.write("a/terraform.tfstate", "{ garbled");
    assert!(status(p, "local", &[], "default").is_err());
}

fn http(p: &mut Project) {
    let server = HttpServer::start();
    server.authorize(p);
    let at = |url: &str| status(p, "http", &[("address", url)], "default");
    follow_an_apply(p, &server.backend("a"), "default", || at(&server.url("a")));
    let requests = server.take_requests();
    assert!(
        requests.contains(&"GET a 304".into()) && requests.contains(&"UNLOCK a 200".into()),
        "{requests:?}"
    );
    // On any unusual answer, the engine reads the state.
    for code in [403, 500] {
        server.fail("*", code);
        assert_eq!(at(&server.url("a")), Ok(None));
    }
    assert_eq!(at(&format!("http://127.0.0.1:{}/a", free_port())), Ok(None));
}

fn s3(p: &mut Project) {
    let server = S3::start();
    let settings = |bucket| {
        [
            ("bucket", bucket),
            ("key", "a b/é"),
            ("region", "us-east-1"),
            ("endpoints.s3", &server.endpoint),
        ]
    };
    follow_an_apply(p, &server.backend("a b/é"), "blue", || {
        status(p, "s3", &settings(S3::BUCKET), "blue")
    });
    assert_eq!(status(p, "s3", &settings("missing"), "blue"), Ok(None));
    p.set("AWS_SECRET_ACCESS_KEY", "wrong");
    assert_eq!(status(p, "s3", &settings(S3::BUCKET), "blue"), Ok(None));
}

fn any_other_backend_is_pulled(p: &mut Project) {
    let server = Postgres::start();
    assert_eq!(
        status(p, "pg", &[("conn_str", &server.url)], "default"),
        Ok(None)
    );
    p.write("a/main.tf", server.backend("a") + &data("x", "1"));
    p.by_hand("a", "apply -auto-approve");
    let build = Build::new(p);
    let pulled = build.initialized("a").state_pull().unwrap();
    assert_eq!(
        State::parse(&pulled, &build.workdir.hash_key().unwrap())
            .unwrap()
            .status
            .resources,
        1
    );
}
