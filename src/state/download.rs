//! Sends the request for a remote state, and judges the answer. "There is no state" is believed
//! only from the server that the engine would ask, reached by the same route. On any unusual answer the
//! engine reads the state.

use http::StatusCode;
use http::header::ETAG;

use super::request::request;
use super::{Address, Backend, BackendKind};
use crate::base::Diagnostic;
use crate::cloud::{Answer, Doubt, Environment, send};

/// How the engines and the servers say that a bucket or a container is missing.
const MISSING_STORE: &[&str] = &[
    "NoSuchBucket",
    "bucket does not exist",
    "bucket must have been previously created",
    "bucket doesn't exist",
    "container does not exist",
    "ContainerNotFound",
    "ResourceGroupNotFound",
    "ResourceNotFound",
];

pub(super) enum Fetched {
    /// No bytes stand for no state.
    Body {
        bytes: Vec<u8>,
        etag: Option<String>,
    },
    NotModified,
    /// The engine retries, follows redirects with its login and may trust other certificates, so it
    /// gets its turn.
    AskTheEngine(Doubt),
}

/// Also names the login, if there was one.
pub(super) fn download(
    backend: &Backend,
    address: &Address,
    env: &Environment,
    etag: Option<&str>,
) -> (Fetched, String) {
    let request = match request(backend, address, env, etag) {
        Ok(request) => request,
        Err(doubt) => return (Fetched::AskTheEngine(doubt), String::new()),
    };
    let fetched = match send(request.http, env) {
        Ok(answer) => judge(answer, backend),
        Err(why) => Fetched::AskTheEngine(why.into()),
    };
    (fetched, request.login)
}

fn judge(answer: Answer, backend: &Backend) -> Fetched {
    let status = answer.status();
    if status == StatusCode::OK {
        let etag = answer.headers().get(ETAG).and_then(|it| it.to_str().ok());
        let etag = etag.filter(|etag| names_content(etag)).map(str::to_owned);
        let bytes = answer.into_body();
        return Fetched::Body { bytes, etag };
    }
    let text = String::from_utf8_lossy(answer.body());
    let has_code = |code: &str| text.contains(&format!("<Code>{code}</Code>"));
    let no_state = Fetched::Body {
        bytes: Vec::new(),
        etag: None,
    };
    let has_lock_table = backend.settings.contains_key("dynamodb_table");
    match status {
        StatusCode::NOT_MODIFIED => Fetched::NotModified,
        StatusCode::NO_CONTENT | StatusCode::NOT_FOUND if backend.kind == BackendKind::Http => {
            no_state
        }
        StatusCode::NOT_FOUND if has_lock_table => Fetched::AskTheEngine(Doubt::new(
            "the object is missing, and the lock table may know of it",
        )),
        StatusCode::NOT_FOUND if has_code("NoSuchKey") || has_code("BlobNotFound") => no_state,
        _ => Fetched::AskTheEngine(Doubt::new(format!("the server answered {status}"))),
    }
}

/// Names the command that mends an error, if that says that a backend's store is missing.
pub fn hint_at_bootstrap(backend: &Backend, error: Diagnostic) -> Diagnostic {
    let can_be_made = matches!(
        backend.kind,
        BackendKind::S3 | BackendKind::Gcs | BackendKind::Azurerm
    );
    let text = format!("{error:?}");
    // A storage account that does not exist has no host name.
    let lacks_account = text.contains(".blob.") && text.contains("no such host");
    let is_missing = lacks_account || MISSING_STORE.iter().any(|words| text.contains(words));
    if can_be_made && is_missing {
        return error.hint("if its name is right, `tfgraph bootstrap` creates it");
    }
    error
}

/// Whether an ETag looks like a hash. One made of a time and a size misses a second write in the
/// same second.
fn names_content(etag: &str) -> bool {
    let mut runs = etag.split(|letter: char| !letter.is_ascii_alphanumeric());
    !etag.starts_with("W/") && runs.any(|run| run.len() >= 16)
}
