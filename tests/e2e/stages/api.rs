//! Stands in for the parts of GitHub's and GitLab's APIs that a pipeline uses.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tiny_http::{Request, Response, Server};

#[derive(Default)]
pub struct Contents {
    /// The bodies of tfgraph's.
    pub comments: Vec<String>,
    /// The environments for which a person has approved the run.
    pub approved: Vec<String>,
}

pub struct Api {
    server: Arc<Server>,
    pub contents: Arc<Mutex<Contents>>,
}

impl Api {
    pub fn start() -> Api {
        let api = Api {
            server: Arc::new(Server::http("127.0.0.1:0").unwrap()),
            contents: Arc::default(),
        };
        let (server, contents) = (api.server.clone(), api.contents.clone());
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let answer = contents.lock().answer(&mut request);
                let status = if answer.is_some() { 200 } else { 403 };
                let _ = request.respond(
                    Response::from_string(answer.unwrap_or_default().to_string())
                        .with_status_code(status),
                );
            }
        });
        api
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

impl Contents {
    fn answer(&mut self, request: &mut Request) -> Option<Value> {
        request
            .headers()
            .iter()
            .find(|it| it.field.equiv("authorization") && it.value == "Bearer api-token")?;
        let sent: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
        let body = || sent["body"].as_str().map(str::to_owned);
        const LISTS: [&str; 2] = [
            "/repos/acme/infra/issues/7/comments",
            "/projects/3/merge_requests/7/notes",
        ];
        Some(
            match (request.method().as_str(), request.url().split('?').next()?) {
                ("GET", "/user") => json!({"id": 5}),
                ("GET", "/repos/acme/infra/actions/runs/1/approvals") => self
                    .approved
                    .iter()
                    .map(|name| json!({"state": "approved", "environments": [{"name": name}]}))
                    .collect(),
                ("GET", list) if LISTS.contains(&list) => {
                    // A person has quoted the comment.
                    let quoted = json!({"id": 9, "user": {"login": "someone"}, "author": {"id": 6}, "body": "<!-- tfgraph -->"});
                    let own = self.comments.iter().map(|body| json!({"id": 1, "user": {"login": "github-actions[bot]"}, "author": {"id": 5}, "body": body}));
                    [quoted].into_iter().chain(own).collect()
                }
                ("POST", list) if LISTS.contains(&list) => json!(self.comments.push(body()?)),
                ("PATCH", "/repos/acme/infra/issues/comments/1")
                | ("PUT", "/projects/3/merge_requests/7/notes/1") => {
                    *self.comments.first_mut()? = body()?;
                    json!({})
                }
                _ => return None,
            },
        )
    }
}
