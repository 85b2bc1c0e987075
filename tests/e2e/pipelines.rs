//! Fan-out: the generated pipelines run.

use serde_json::Value;

use crate::support::*;

const HOSTILE: &str = "it's $(touch pwned) `x`, [a]: \"b\"";

/// A hub that six stacks read, in a project below the top of its repository.
fn hub() -> Project {
    let mut p = Project::new("tofu");
    p.set(
        "TFGRAPH_CACHE_URL",
        &format!("file://{}/shared", p.scratch.display()),
    );
    p.set("TFGRAPH_CACHE_KEY", &"5a".repeat(32));
    p.write("my infra/Buildfile", "");
    ["hub", "gone"]
        .iter()
        .for_each(|name| p.write(&format!("my infra/{name}/main.tf"), output("\"old\"")));
    for name in ["a", "b", "c", "d", "e", HOSTILE] {
        let read = remote_state("hub", "../hub/terraform.tfstate")
            + &output("data.terraform_remote_state.hub.outputs.o");
        p.write(&format!("my infra/{name}/main.tf"), read);
    }
    p.commit();
    p
}

fn edit(p: &Project) {
    p.write("my infra/hub/main.tf", output("\"from the hub\""));
    p.remove("my infra/gone");
}

/// Each of the seven was planned once, against the hub's plan.
#[track_caller]
fn assert_whole(p: &Project, report: &str) {
    let report: Value = serde_json::from_str(report).unwrap();
    let is_right = |unit: &&Value| {
        unit["status"] == "planned" && unit["plan"].to_string().contains("from the hub")
    };
    let units = report["units"].as_array().unwrap();
    assert_eq!(
        (
            units.iter().filter(is_right).count(),
            units.len(),
            p.count("plan")
        ),
        (7, 7, 7),
        "{report:#}"
    );
    assert!(
        units.iter().any(|unit| unit["id"] == HOSTILE)
            && report["warnings"][0].to_string().contains("REMOVED")
    );
}

fn gitlab_ci_local(p: &Project, args: &str) -> Finished {
    Running::start(&mut p.command(tool("gitlab-ci-local"), args))
        .finish()
        .exited(0)
}

#[test]
fn gitlab_runs_the_child_pipeline() {
    let p = hub();
    p.symlink("../bin/tfgraph", env!("CARGO_BIN_EXE_tfgraph"));
    p.write(
        "jobs.yml",
        ".tfgraph:\n  before_script: [echo planning]\n.tfgraph-report:\n  before_script: [echo reporting]\n",
    );
    let run = || {
        let pipeline = p
            .run("-C 'my infra' ci gitlab --since main --max-jobs 4 --include jobs.yml")
            .stdout;
        p.write(".gitlab-ci.yml", &pipeline);
        p.git("add -A");
        gitlab_ci_local(&p, "--shell-isolation").says("reporting");
        pipeline
    };
    run();
    assert!(p.read("tfgraph-report/report.md").contains("nothing to do"));
    p.remove("tfgraph-report");
    edit(&p);
    assert_eq!(run().matches("needs: [{").count(), 3);
    assert_whole(&p, &p.read("tfgraph-report/report.json"));
    assert!(!p.files("").iter().any(|file| file.ends_with("pwned")));
}

#[test]
fn github_matrices_cover_the_selection_and_a_lost_job_fails_the_merge() {
    let p = hub();
    assert_eq!(
        p.run("-C 'my infra' ci github --since main").stdout,
        "wave1=[]\nwave2=[]\nwave3=[]\njobs=0\nwarnings=\n"
    );
    edit(&p);
    let outputs = p
        .run("-C 'my infra' ci github --since main --max-jobs 3")
        .stdout;
    let outputs: Vec<&str> = outputs
        .lines()
        .map(|line| line.split_once('=').unwrap().1)
        .collect();
    for job in outputs[..3]
        .iter()
        .flat_map(|wave| serde_json::from_str::<Vec<Value>>(wave).unwrap())
    {
        let report = format!(
            "--report json={}/jobs/{}.json",
            p.scratch.display(),
            job["number"]
        );
        p.clone(&format!("runner-{}", job["number"]))
            .run(&format!("-C 'my infra' ci job {} {report}", job["ticket"]));
    }
    let merge = format!(
        "ci merge ../jobs --expect {} --warnings={}",
        outputs[3], outputs[4]
    );
    assert_whole(
        &p,
        &p.run(&format!("{merge} --json --report json=../all.json"))
            .stdout,
    );
    p.run("-C 'my infra' apply a --reviewed ../../all.json");

    p.remove("../jobs/2.json");
    p.fails(&format!("{merge} --report markdown=../r.md"))
        .says("there are 2 reports of 3 jobs");
    assert!(p.read("../r.md").contains("failed"));
    assert!(
        p.run("-C 'my infra' ci github a --exclude hub")
            .stdout
            .contains("\"v1:a:hub\"")
    );
    assert_eq!(
        Vec::from_iter(p.units("-C 'my infra' ci job v1:a:hub").keys()),
        ["a"]
    );
    p.fails("-C 'my infra' ci job v1:gone:")
        .says("not in this checkout");
    p.fails("ci github --max-jobs 257");
}

#[test]
fn a_job_with_more_needs_than_gitlab_takes_waits_for_their_stage() {
    let p = Project::new("tofu");
    (0..60).for_each(|at| p.write(&format!("parts/{at}/main.tf"), output("1")));
    p.write("stacks/last/main.tf", output("1"));
    p.write("Buildfile", stack("last", &["after = [\"parts/*\"]"]));
    let pipeline = p.run("ci gitlab --max-jobs 100");
    pipeline
        .says("\"plan 61 last\":\n  stage: plan-2\n  dependencies: []")
        .says("there is no shared cache");
    assert_eq!(
        p.run("ci gitlab --max-jobs 31")
            .stdout
            .matches("\"job\":")
            .count(),
        30
    );
}
