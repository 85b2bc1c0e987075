//! A repository with the pipeline that `ci setup` writes, and the service that runs it.

use std::cell::Cell;

use super::api::Api;
use crate::support::*;

/// Each resource notes in `$SCRATCH/log` that it is made and destroyed. One in an env fails while `$SCRATCH/broken-ENV` exists.
pub fn things(names: &[&str]) -> String {
    let thing = |name: &&str| {
        format!(
            r#"resource "terraform_data" "{name}" {{
  input = var.env
  provisioner "local-exec" {{
    command = "test ! -e $SCRATCH/broken-${{var.env}} && echo made {name}@${{var.env}} >>$SCRATCH/log"
  }}
  provisioner "local-exec" {{
    when    = destroy
    command = "echo gone {name}@${{self.input}} >>$SCRATCH/log"
  }}
}}
"#
        )
    };
    variable("env", &[]) + &names.iter().map(thing).collect::<String>()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    Github,
    Gitlab,
}

pub struct Team {
    /// Where people work. The project lies below the top of the repository.
    pub p: Project,
    pub api: Api,
    pub states: HttpServer,
    blank: Project,
    service: Service,
    runners: Cell<usize>,
}

pub const BUILDFILE: &str = "my infra/Buildfile";

impl Team {
    /// With the stack `app` and the pipeline on main, and nothing applied.
    pub fn new(engine: &'static str, service: Service, flags: &str) -> Team {
        let (mut p, api, states) = (Project::new(engine), Api::start(), HttpServer::start());
        states.authorize(&mut p);
        p.set(
            "TFGRAPH_CACHE_URL",
            &format!("file://{}/shared", p.scratch.display()),
        );
        p.set("TFGRAPH_CACHE_KEY", &"5a".repeat(32));
        p.set("ORIGIN", &format!("{}/origin", p.scratch.display()));
        p.set("GITHUB_API_URL", &api.url());
        p.symlink("../bin/tfgraph", env!("CARGO_BIN_EXE_tfgraph"));
        p.write("../log", "");
        let blank = p.clone("blank");
        p.write(
            "my infra/config/backend.tf.j2",
            states.backend("{{ self.name }}-{{ env.name }}"),
        );
        let project = "project {\n  overlay = [\"config\"]\n}\ndefaults {\n  inputs = { env = env.name }\n}\n";
        p.write(
            BUILDFILE,
            format!(
                "{project}env \"dev\" {{}}\nenv \"prod\" {{}}\n{}",
                stack("app", &[])
            ),
        );
        p.write("my infra/stacks/app/main.tf", things(&["a"]));
        p.git("init -q -b main");
        let name = if service == Service::Github {
            "github"
        } else {
            "gitlab"
        };
        p.run(&format!("-C 'my infra' ci setup {name} {flags}"));
        if service == Service::Gitlab {
            p.replace(".gitlab/tfgraph.yml", "image: $TFGRAPH_IMAGE", "");
            p.replace(
                ".gitlab/tfgraph.yml",
                "stage=$TFGRAPH_STAGE access=$TFGRAPH_ACCESS",
                "login $TFGRAPH_STAGE $TFGRAPH_ACCESS",
            );
        }
        p.commit();
        p.git("init -q --bare -b main ../origin");
        p.git("remote add origin ../origin");
        p.git("push -q origin main");
        Team {
            p,
            api,
            states,
            blank,
            service,
            runners: Cell::new(0),
        }
    }

    pub fn head(&self) -> String {
        self.p.git("rev-parse HEAD").trim().to_owned()
    }

    /// Commits what `edit` does on a branch from main.
    pub fn push(&self, branch: &str, edit: impl FnOnce(&Project)) {
        self.p.git(&format!("checkout -q -B {branch} main"));
        edit(&self.p);
        self.p.commit();
        self.p.git(&format!("push -q -f origin {branch}"));
    }

    /// The same, and runs the pull request's jobs. Gives the comment.
    #[track_caller]
    pub fn propose(&self, branch: &str, edit: impl FnOnce(&Project)) -> String {
        self.push(branch, edit);
        let commit = self.head();
        match self.service {
            Service::Github => self.actions("plan", "pull_request", &commit, ""),
            Service::Gitlab => self.gitlab(&self.runner(&commit), "merge_request_event", ""),
        }
        .exited(0);
        let comments = &self.api.contents.lock().comments;
        assert_eq!(comments.len(), 1);
        comments[0].clone()
    }

    /// Squashes it, so that nothing in git leads from the merge to the branch.
    pub fn merge(&self, branch: &str) -> String {
        self.p.git("checkout -q main");
        self.p.git(&format!("merge -q --squash {branch}"));
        self.p.git("commit -q -m merge");
        self.p.git("push -q origin main");
        self.head()
    }

    /// Runs the jobs after a merge. A person approves what these stages ask.
    pub fn deliver(&self, commit: &str, approved: &[&str]) -> Finished {
        if self.service == Service::Gitlab {
            return self.deliver_on_gitlab(commit, approved);
        }
        let environments = Vec::from_iter(approved.iter().map(|stage| format!("{stage}-review")));
        self.api.contents.lock().approved = environments.clone();
        self.actions("apply", "push", commit, &environments.join(" "))
    }

    /// `gitlab-ci-local` does not wait for a child's manual job, so this takes the jobs one by one.
    fn deliver_on_gitlab(&self, commit: &str, approved: &[&str]) -> Finished {
        let mut all = Finished {
            status: 0,
            stdout: String::new(),
            stderr: String::new(),
        };
        for stage in ["dev", "prod"] {
            let runner = self.runner(commit);
            let mut ran = self.gitlab(&runner, "push", &format!("'apply {stage}'"));
            let child = format!("tfgraph-report/{stage}.yml");
            let waits = ran.status == 0 && runner.read(&child).contains("when: manual");
            if waits && approved.contains(&stage) {
                all.stdout += &ran.text();
                let next = self.runner(commit);
                next.write("child.yml", runner.read(&child));
                ran = self.gitlab(
                    &next,
                    "parent_pipeline",
                    &format!(
                        "--file child.yml --variable 'TFGRAPH_DIR=my infra' 'approve {stage}'"
                    ),
                );
            }
            all.stdout += &ran.text();
            all.status = ran.status;
            if ran.status != 0 || waits && !approved.contains(&stage) {
                break;
            }
        }
        all
    }

    pub fn look_for_drift(&self) -> Finished {
        match self.service {
            Service::Github => self.actions("drift", "schedule", "main", ""),
            Service::Gitlab => self.gitlab(&self.runner("main"), "schedule", ""),
        }
    }

    pub fn actions(&self, workflow: &str, event: &str, commit: &str, approved: &str) -> Finished {
        let script = repository("tests/e2e/stages/actions.py");
        let args = format!(
            "{} .github/workflows/tfgraph-{workflow}.yml {event} {commit}",
            script.display()
        );
        Running::start(
            self.blank
                .command(tool("python"), &args)
                .env("APPROVED", approved),
        )
        .finish()
    }

    /// A fresh clone.
    pub fn runner(&self, commit: &str) -> Project {
        let runner = self.blank.clone(&format!(
            "runner{}",
            self.runners.replace(self.runners.get() + 1)
        ));
        runner.git(&format!("clone -q {} .", runner.env["ORIGIN"]));
        runner.git(&format!("checkout -q {commit}"));
        runner
    }

    pub fn gitlab(&self, runner: &Project, source: &str, args: &str) -> Finished {
        let variables = [
            &format!("CI_PIPELINE_SOURCE={source}"),
            &format!("CI_API_V4_URL={}", self.api.url()),
            "GITLAB_CI=true",
            "CI_COMMIT_BRANCH=main",
            "CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main",
            "CI_MERGE_REQUEST_IID=7",
            "CI_PROJECT_ID=3",
            "CI_MERGE_REQUEST_PROJECT_ID=3",
            "CI_MERGE_REQUEST_SOURCE_PROJECT_ID=3",
            "TFGRAPH_GITLAB_TOKEN=api-token",
        ];
        let variables = variables.map(|it| format!("--variable {it}")).join(" ");
        let args = format!("{variables} --shell-isolation {args}");
        Running::start(&mut runner.command(tool("gitlab-ci-local"), &args)).finish()
    }

    /// What the resources and hooks have noted since the last call, sorted.
    pub fn take_log(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.p.read("../log").lines().map(str::to_owned));
        lines.sort();
        self.p.write("../log", "");
        lines
    }
}
