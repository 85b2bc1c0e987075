//! The API of the CI service in which a job runs: a pull request's one comment, and GitHub's approvals.

use http::Method;
use serde_json::{Value, json};
use url::Url;

use crate::base::{Context, Diagnostic, Result};
use crate::cloud::{Environment, request, send, send_patiently};
use crate::report::COMMENT_MARK;

const PAGE_SIZE: usize = 100;
const MOST_PAGES: usize = 100;

struct Api {
    base: String,
    token: String,
}

fn variable(name: &str) -> Result<String> {
    let value = std::env::var(name).ok().filter(|value| !value.is_empty());
    value.ok_or_else(|| Diagnostic::new(format!("{name} is not set")))
}

impl Api {
    fn of_github() -> Result<Api> {
        Ok(Api {
            base: format!(
                "{}/repos/{}",
                variable("GITHUB_API_URL")?,
                variable("GITHUB_REPOSITORY")?
            ),
            token: variable("GITHUB_TOKEN")?,
        })
    }

    fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        let failed = || format!("cannot {method} {}/{path}", self.base);
        let url = Url::parse(&format!("{}/{path}", self.base)).context(failed)?;
        let authorization = format!("Bearer {}", self.token);
        let headers = [
            ("authorization", authorization.as_str()),
            ("content-type", "application/json"),
        ];
        let outgoing = request(
            method.clone(),
            &url,
            &headers,
            body.map(|it| it.to_string()).unwrap_or_default(),
        )
        .context(failed)?;
        let env = Environment::of_process([], Default::default());
        // A second try could make a second comment.
        let answer = if method == Method::POST {
            send(outgoing, &env)
        } else {
            send_patiently(outgoing, &env)
        }
        .context(failed)?;
        if !answer.status().is_success() {
            return Err(
                Diagnostic::new(format!("{}: {}", failed(), answer.status()))
                    .detail(String::from_utf8_lossy(answer.body())),
            );
        }
        serde_json::from_slice(answer.body()).context(failed)
    }

    /// The id of the first comment in a list that tfgraph has written.
    fn own_comment(
        &self,
        list: &str,
        is_own_author: impl Fn(&Value) -> bool,
    ) -> Result<Option<Value>> {
        for page in 1..=MOST_PAGES {
            let answer = self.call(
                Method::GET,
                &format!("{list}?per_page={PAGE_SIZE}&page={page}"),
                None,
            )?;
            let comments = answer.as_array().map_or(&[][..], Vec::as_slice);
            let is_own = |it: &&Value| {
                is_own_author(it)
                    && it["body"]
                        .as_str()
                        .is_some_and(|body| body.starts_with(COMMENT_MARK))
            };
            let own = comments.iter().find(is_own);
            if own.is_some() || comments.len() < PAGE_SIZE {
                return Ok(own.map(|it| it["id"].clone()));
            }
        }
        Ok(None)
    }
}

/// Writes the pull request's comment, or updates it.
pub fn comment(markdown: &str) -> Result<()> {
    let body = json!({"body": markdown});
    let written = if variable("GITLAB_CI").is_ok() {
        comment_on_gitlab(body).map_err(|error| {
            error.hint("TFGRAPH_GITLAB_TOKEN is a project's access token with the `api` scope")
        })
    } else if variable("GITHUB_ACTIONS").is_ok() {
        comment_on_github(body)
            .map_err(|error| error.hint("the job needs GITHUB_TOKEN, with `pull-requests: write`"))
    } else {
        Err(Diagnostic::new("this is no job of GitHub or GitLab")
            .hint("show the Markdown report in your own way, and pass `--no-comment`"))
    };
    written.map(drop)
}

fn comment_on_github(body: Value) -> Result<Value> {
    let api = Api::of_github()?;
    let event =
        std::fs::read(variable("GITHUB_EVENT_PATH")?).context(|| "cannot read the job's event")?;
    let event: Value = serde_json::from_slice(&event).context(|| "cannot read the job's event")?;
    let number = event["pull_request"]["number"]
        .as_u64()
        .ok_or_else(|| Diagnostic::new("no pull request has started this job"))?;
    let list = format!("issues/{number}/comments");
    match api.own_comment(&list, |it| it["user"]["login"] == "github-actions[bot]")? {
        Some(id) => api.call(Method::PATCH, &format!("issues/comments/{id}"), Some(body)),
        None => api.call(Method::POST, &list, Some(body)),
    }
}

fn comment_on_gitlab(body: Value) -> Result<Value> {
    let api = Api {
        base: variable("CI_API_V4_URL")?,
        token: variable("TFGRAPH_GITLAB_TOKEN")?,
    };
    let list = format!(
        "projects/{}/merge_requests/{}/notes",
        variable("CI_PROJECT_ID")?,
        variable("CI_MERGE_REQUEST_IID")?
    );
    let user = api.call(Method::GET, "user", None)?;
    match api.own_comment(&list, |it| it["author"]["id"] == user["id"])? {
        Some(id) => api.call(Method::PUT, &format!("{list}/{id}"), Some(body)),
        None => api.call(Method::POST, &list, Some(body)),
    }
}

/// GitHub makes an environment that a workflow names, and lets its jobs through while it has no reviewers.
pub fn check_github_approval(environment: &str) -> Result<()> {
    let reviews = Api::of_github()?.call(
        Method::GET,
        &format!("actions/runs/{}/approvals", variable("GITHUB_RUN_ID")?),
        None,
    )?;
    let is_for_it = |it: &Value| {
        it["name"]
            .as_str()
            .is_some_and(|name| name.eq_ignore_ascii_case(environment))
    };
    let approves = |it: &Value| {
        it["state"] == "approved"
            && it["environments"]
                .as_array()
                .is_some_and(|all| all.iter().any(is_for_it))
    };
    if reviews
        .as_array()
        .is_some_and(|all| all.iter().any(approves))
    {
        return Ok(());
    }
    Err(Diagnostic::new(format!("nobody has approved this run for the environment `{environment}`"))
        .hint("give that environment required reviewers in the repository's settings, and run all jobs again"))
}
