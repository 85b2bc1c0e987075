//! With real logins, and servers that are as far away as a cloud's.

use std::time::Duration;

use crate::engines::{PLAN, terragrunt};
use crate::measure::{against, median, once, project, row, tfgraph, time};
use crate::monorepo::{State, apply, write, write_for_terragrunt};
use crate::support::{Azurite, Front, Gcs, Moto, Project, Reply, S3, repository, tool};

const UNITS: usize = 100;
const RESOURCES: usize = 500;
pub const LATENCY: Duration = Duration::from_millis(100);
const RUNS: usize = 7;

/// Applies and builds while the server is still near.
fn fill(p: &mut Project, state: &State, cache_url: &str) {
    p.set("TFGRAPH_CACHE_URL", cache_url);
    p.set("TFGRAPH_CACHE_KEY", &"5a".repeat(32));
    write(p, UNITS, state);
    apply(p, UNITS, state);
    tfgraph(p, "build --detailed-exitcode", &format!("{UNITS} planned"));
}

struct Warm {
    no_op: f64,
    fresh_clone: f64,
    /// Of one no-op.
    requests: usize,
    /// Apart from the `version` that a new checkout asks for.
    engine_calls: usize,
}

impl Warm {
    fn measure(p: &Project, front: &Front, name: &str) -> Warm {
        front.set_latency(LATENCY);
        let cached = format!("{UNITS} cached");
        let clone = |run| p.clone(&format!("{name}-{run}"));
        let fresh = (0..RUNS).map(|run| tfgraph(&clone(run), "build", &cached));
        let fresh_clone = median(fresh.collect());
        let no_op = median((0..RUNS).map(|_| tfgraph(p, "build", &cached)).collect());
        front.take();
        tfgraph(p, "build", &cached);
        let requests = front.take().len();
        // The wrapper, which counts, is on the path under this name.
        for counted in [p, &clone(RUNS)] {
            tfgraph(counted, "build --engine tofu", &cached);
        }
        Warm {
            no_op,
            fresh_clone,
            requests,
            engine_calls: p.calls().len() - p.count("version"),
        }
    }

    fn print(&self, login: &str) {
        let measured = format!(
            "no-op {} with {} requests; fresh clone {}; {} engine calls",
            time(self.no_op),
            self.requests,
            time(self.fresh_clone),
            self.engine_calls
        );
        let work = format!("{UNITS} units, 100 ms away, {login}");
        row(&work, measured, "no engine", self.engine_calls == 0);
    }
}

pub fn point_at(p: &mut Project, moto: &Moto) {
    for name in ["S3", "STS", "IAM"] {
        p.set(&format!("AWS_ENDPOINT_URL_{name}"), &moto.front.url());
    }
    p.set("HTTPS_PROXY", &moto.front.url());
}

fn log_in_through_role(p: &mut Project) {
    let config = "[default]\nrole_arn = arn:aws:iam::123456789012:role/state\nsource_profile = keys\n\
                  [profile keys]\naws_access_key_id = test\naws_secret_access_key = testsecret\n";
    p.write("../home/.aws/config", config);
    p.unset("AWS_ACCESS_KEY_ID");
    p.unset("AWS_SECRET_ACCESS_KEY");
}

pub fn assumed_role() {
    let moto = Moto::start();
    moto.ask("PUT", S3::BUCKET);
    let state = State::Moto(&moto);
    let mut p = project();
    point_at(&mut p, &moto);
    fill(&mut p, &state, "s3://bucket/cache");
    let with_keys = Warm::measure(&p, &moto.front, "keys");
    with_keys.print("s3 with static keys");
    log_in_through_role(&mut p);
    let with_role = Warm::measure(&p, &moto.front, "role");
    with_role.print("s3 through an assumed role");
    let more = with_role.requests - with_keys.requests;
    let (role_time, keys_time) = (time(with_role.no_op), time(with_keys.no_op));
    row(
        "The role's cost in that no-op",
        format!("{more} more request; {role_time} against {keys_time}"),
        "one round trip",
        more == 1,
    );

    let mut theirs = project();
    point_at(&mut theirs, &moto);
    log_in_through_role(&mut theirs);
    write_for_terragrunt(&theirs, UNITS, &state);
    let flags = "--experiment dependency-fetch-output-from-state";
    for (work, ours) in [
        ("Fresh clone", with_role.fresh_clone),
        ("No-op", with_role.no_op),
    ] {
        let seconds = terragrunt(&theirs, flags, PLAN);
        row(
            &format!("{work}, {UNITS} units, 100 ms away, s3 through an assumed role"),
            against(ours, "Terragrunt", seconds),
            "100× as fast",
            seconds / ours >= 100.0,
        );
    }
}

pub fn gcs() {
    let mut p = project();
    let server = Gcs::start(&mut p);
    let credentials = server.workload_identity(&p).to_string();
    p.set("GOOGLE_CREDENTIALS", &credentials);
    p.set("GOOGLE_BASE_URL", &server.front.url());
    let block = |name: &str| server.backend("bucket", name, &[]);
    fill(&mut p, &State::Block(&block), "gs://bucket/cache");
    Warm::measure(&p, &server.front, "clone").print("gcs with a workload identity");
}

pub fn azurerm() {
    let mut p = project();
    let server = Azurite::start();
    let front = server.as_cloud(&mut p, |_| Reply::text(404, ""));
    p.env.extend(server.cache_env());
    p.set(
        "AZURE_STORAGE_ENDPOINT",
        "https://account.blob.cloud.localhost",
    );
    p.set("ARM_ACCESS_KEY", Azurite::KEY);
    let block = |name: &str| Azurite::backend("container", name, &[]);
    fill(&mut p, &State::Block(&block), "az://container/cache");
    Warm::measure(&p, &front, "clone").print("azurerm with a key");
}

fn write_roles(p: &Project, edited: &str) {
    let mut code = r#"provider "aws" {
  region                      = "us-east-1"
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
}
"#
    .to_owned();
    let policy = r#"jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })"#;
    for at in 0..RESOURCES {
        let description = if at == 0 { edited } else { "unedited" };
        code += &format!(
            "resource \"aws_iam_role\" \"r{at}\" {{\n  name = \"r{at}\"\n  \
             description = \"{description}\"\n  assume_role_policy = {policy}\n}}\n"
        );
    }
    p.write("roles/main.tf", code);
}

pub fn quick_preview() {
    let moto = Moto::start();
    let mut p = project();
    point_at(&mut p, &moto);
    let mirror = repository(".tools/aws/terraformrc");
    p.set("TF_CLI_CONFIG_FILE", mirror.to_str().unwrap());
    write_roles(&p, "applied");
    tfgraph(&p, "apply --auto-approve", "1 applied");
    tfgraph(&p, "build", "1 planned");
    let by_hand = p.clone("by-hand");
    by_hand.by_hand("roles", "version");

    moto.front.set_latency(LATENCY);
    let mut rounds = Vec::new();
    let mut requests = (0, 0);
    for round in 0..3 {
        write_roles(&p, &format!("edit {round}"));
        write_roles(&by_hand, &format!("edit {round}"));
        moto.front.take();
        let ours = tfgraph(&p, "build --quick", "QUICK");
        let our_requests = moto.front.take().len();
        let engine = once(&by_hand, tool("tofu"), "-chdir=roles plan -lock=false").0;
        requests = (our_requests, moto.front.take().len());
        rounds.push((ours, engine));
    }
    let (ours, engine) = crate::measure::median_by(rounds, |(ours, engine)| engine / ours);
    let (our_requests, engine_requests) = requests;
    row(
        &format!("One edit of {RESOURCES} AWS resources, 100 ms away, `--quick`"),
        format!(
            "{}; {our_requests} requests against {engine_requests}",
            against(ours, "`tofu plan`", engine)
        ),
        "8× as fast; 100× fewer requests",
        engine / ours >= 8.0 && our_requests * 100 <= engine_requests,
    );
}
