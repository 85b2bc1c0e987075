//! `ci setup`, `ci plan`, `ci drift` and `ci status`.

use clap::Args;

use super::build::drift_status;
use super::exit::{Exit, SUCCESS, warn};
use super::frame::{Outputs, status};
use super::session::{Globals, Selectors, Session};
use crate::analysis::Graph;
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::ci::{
    GITLAB_MAIN, GITLAB_PIPELINE, Pipeline, Progress, Repository, Service, WRITTEN,
    check_states_outlive_job, checked_stages, project_dir, project_served_by, stages_of_job,
};
use crate::files::{repository_top, write_atomic};
use crate::project::BUILDFILE;
use crate::report::out;
use crate::run::{Builder, Mode};
use crate::select::{Request, select_since};

#[derive(Args)]
pub struct Remote {
    /// The git remote that has the stages' refs
    #[arg(long = "remote", value_name = "NAME", default_value = "origin")]
    pub name: String,
}

/// All of a stage, wherever the command was started.
pub fn request_of_stage(stage: &str, request: Request) -> Result<Request> {
    if !request.envs.is_empty() {
        return Err(Diagnostic::new(
            "`--env` does not go with a stage, which is planned and applied whole",
        ));
    }
    Ok(Request {
        stage: Some(stage.to_owned()),
        from: ProjectPath::root(),
        ..request
    })
}

impl Remote {
    /// Adds what the stage has yet to apply of earlier merges.
    pub fn request_to_plan(
        &self,
        session: &Session,
        graph: &Graph,
        stage: &str,
        request: Request,
    ) -> Result<Request> {
        stages_of_job(graph, Some(stage))?;
        let repository = Repository::open(&session.analyzer, &self.name)?;
        let progress = Progress::read(&repository, stage)?;
        // The apply refuses a commit that is gone.
        let earlier = progress
            .open_commits()
            .filter(|it| repository.has_commit(it))
            .cloned()
            .collect();
        request_of_stage(
            stage,
            Request {
                earlier,
                owed: progress.left_out().clone(),
                destroy_removed: true,
                ..request
            },
        )
    }

    pub fn print_status(&self, globals: &Globals) -> Exit {
        let session = globals.open_offline()?.never_fetching();
        let graph = session.graph()?;
        let repository = Repository::open(&session.analyzer, &self.name)?;
        let stages = checked_stages(&graph)?;
        let width = stages.iter().map(|it| it.len()).max().unwrap_or(0);
        for stage in stages {
            let progress = Progress::read(&repository, stage)?;
            let applied = progress
                .applied()
                .map_or("has applied no commit whole".into(), |it| {
                    format!("has applied {it:.12}")
                });
            let attempted = String::from_iter(
                progress
                    .attempted()
                    .iter()
                    .rev()
                    .map(|it| format!(", has attempted {it:.12}")),
            );
            out(&format!("{stage:width$}  {applied}{attempted}\n"));
        }
        Ok(SUCCESS)
    }
}

#[derive(Args)]
pub struct Setup {
    service: Service,
    /// The branch that is applied
    #[arg(long, value_name = "NAME", default_value = "main")]
    branch: String,
    /// Plan a pull request on several runners for each stage
    #[arg(long)]
    fan_out: bool,
}

impl Setup {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open_offline()?.fetching();
        let builder = Builder::new(&session.analyzer);
        let graph = session.settled_graph_with_warnings(&builder)?;
        let stages = checked_stages(&graph)?;
        for error in stages
            .iter()
            .filter_map(|stage| check_states_outlive_job(&graph, stage).err())
        {
            warn(None, &error);
        }
        let pipeline = Pipeline {
            stages: &stages,
            project: &project_dir(&session.root),
            branch: &self.branch,
            fans_out: self.fan_out,
        };
        let top = repository_top(&session.root);
        for (name, text) in pipeline.files(self.service)? {
            let file = top.join(name);
            let is_there = file.symlink_metadata().is_ok();
            let existing = is_there
                .then(|| std::fs::read(&file).context(|| format!("cannot read {name}")))
                .transpose()?;
            match existing.as_deref().map(String::from_utf8_lossy) {
                Some(existing) if !existing.trim_start_matches('\u{feff}').starts_with(WRITTEN) => {
                    let lacks_include = name == GITLAB_MAIN && !existing.contains(GITLAB_PIPELINE);
                    let advice = if lacks_include {
                        format!("; add `- local: {GITLAB_PIPELINE}` to its `include`")
                    } else {
                        String::new()
                    };
                    out(&format!("kept {name}, which is yours{advice}\n"));
                }
                existing => {
                    let served = existing.and_then(|it| project_served_by(&it));
                    if let Some(other) = served.filter(|it| {
                        it != pipeline.project && it.join(BUILDFILE).absolute(top).exists()
                    }) {
                        let error = Diagnostic::new(format!(
                            "{name} is the pipeline of the project in {other}"
                        ));
                        return Err(error.hint("a repository has one such pipeline; join the projects with `include`, or call `tfgraph ci` from jobs of your own").into());
                    }
                    write_atomic(&file, text.as_bytes(), 0o644)
                        .context(|| format!("cannot write {name}"))?;
                    out(&format!("wrote {name}\n"));
                }
            }
        }
        out(&format!("The stages are {}.\n", stages.join(", then ")));
        out(match self.service {
            Service::Github => NEXT_ON_GITHUB,
            Service::Gitlab => NEXT_ON_GITLAB,
        });
        Ok(SUCCESS)
    }
}

const NEXT_ON_GITHUB: &str = "\
Next:
  In .github/actions/tfgraph/action.yml, name tfgraph's archive and add your login.
  Set the variable TFGRAPH_CACHE_URL and the secret TFGRAPH_CACHE_KEY.
  For each STAGE, give the environment STAGE-review required reviewers.
";

const NEXT_ON_GITLAB: &str = "\
Next:
  In .gitlab/tfgraph.yml, name an image and add your login.
  Set the variables TFGRAPH_CACHE_URL, TFGRAPH_CACHE_KEY and TFGRAPH_GITLAB_TOKEN.
  Allow the job token to push to the repository, and add a nightly pipeline schedule.
";

#[derive(Args)]
pub struct StagePlan {
    stage: String,
    /// The branch into which the pull request is to be merged
    #[arg(long, value_name = "REF")]
    since: String,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    outputs: Outputs,
}

impl StagePlan {
    pub fn run(&self, globals: &Globals) -> Exit {
        let report = self.outputs.run_on(
            globals,
            |session, graph| {
                let request = Request {
                    since: Some(self.since.clone()),
                    ..session.request(&Selectors::default(), true)
                };
                let request = self
                    .remote
                    .request_to_plan(session, graph, &self.stage, request)?;
                select_since(graph, &request)
            },
            |session| Ok(session.options(Mode::Build)),
        )?;
        Ok(status(&report, false))
    }
}

#[derive(Args)]
pub struct StageDrift {
    stage: String,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    outputs: Outputs,
}

impl StageDrift {
    pub fn run(&self, globals: &Globals) -> Exit {
        let report = self.outputs.run_on(
            globals,
            |session, graph| {
                let request = Request {
                    takes_unaffected: true,
                    ..session.request(&Selectors::default(), true)
                };
                let request = self
                    .remote
                    .request_to_plan(session, graph, &self.stage, request)?;
                select_since(graph, &request)
            },
            |session| Ok(session.options(Mode::Drift)),
        )?;
        Ok(drift_status(&report, true))
    }
}
