//! The one asynchronous runtime, started only when something needs the network, and requests that
//! take the route that an engine's would.

use std::fmt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use http::{Method, Response};
use object_store::ClientOptions;
use object_store::client::HttpRequest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Certificate, Client, Proxy, redirect};
use tokio::runtime::{Builder, Runtime};
use url::Url;

use super::proxy::{Route, route};
use super::{Doubt, Environment};
use crate::base::Once;

/// A slow transfer may go on, but a server that is silent for this long is given up.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);

const KEY_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'/');

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .expect("the system allows two more threads")
});

/// Waits for network I/O. Any number of threads may do so at once.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// Comes before any HTTP client is made. TLS uses `ring`, which compiles in a fraction of the
/// default library's time.
fn install_tls() {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange")]
    // It fails only if a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The options from which the shared cache's clients start.
pub fn client_options() -> ClientOptions {
    install_tls();
    ClientOptions::new()
}

pub type Answer = Response<Vec<u8>>;

/// The client's own message would show the URL, which may hold a token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoAnswer {
    Silence,
    NoConnection,
    /// Also where the server's certificate is not trusted.
    NoSecureConnection,
    UnknownRoute,
    Broken,
}

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            NoAnswer::Silence => "the server does not answer",
            NoAnswer::NoConnection => "cannot connect to the server",
            NoAnswer::NoSecureConnection => "cannot connect securely to the server",
            NoAnswer::UnknownRoute => "the engine may choose another proxy",
            NoAnswer::Broken => "the request failed",
        })
    }
}

impl From<NoAnswer> for Doubt {
    fn from(why: NoAnswer) -> Doubt {
        Doubt::new(why.to_string())
    }
}

/// `base` with an object's name, or any other path, appended.
pub fn object_url(base: &str, name: &str) -> Result<Url, Doubt> {
    if name.split('/').any(|step| matches!(step, "" | "." | "..")) {
        return Err(Doubt::new("a URL cannot spell the object's name"));
    }
    let mut url = Url::parse(base).map_err(|_| Doubt::new("the endpoint is not a URL"))?;
    let name = utf8_percent_encode(name, KEY_ESCAPES);
    let path = format!("{}/{name}", url.path().trim_end_matches('/'));
    url.set_path(&path);
    Ok(url)
}

pub fn request(
    method: Method,
    url: &Url,
    headers: &[(&str, &str)],
    body: String,
) -> Result<HttpRequest, Doubt> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err(Doubt::new("the endpoint is not an HTTP URL"));
    }
    let mut builder = http::Request::builder().uri(url.as_str());
    if matches!(method, Method::PUT | Method::POST) {
        builder = builder.header("content-length", body.len());
    }
    for (name, value) in headers {
        builder = builder.header(*name, *value);
    }
    let request = builder.method(method).body(body.into());
    request.map_err(|_| Doubt::new("a setting cannot be sent in a request"))
}

/// It follows no redirect, and tries once.
pub fn send(request: HttpRequest, env: &Environment) -> Result<Answer, NoAnswer> {
    block_on(exchange(request, env))
}

/// For what has no engine to fall back on. As AWS's libraries do, it tries three times where the server is
/// busy or throttles.
pub fn send_patiently(request: HttpRequest, env: &Environment) -> Result<Answer, NoAnswer> {
    block_on(exchange_patiently(request, env))
}

pub(super) async fn exchange_patiently(
    request: HttpRequest,
    env: &Environment,
) -> Result<Answer, NoAnswer> {
    // To the library, an error is what is worth another try.
    let attempt = || async {
        let answer = exchange(request.clone(), env).await;
        if may_pass(&answer) {
            Err(answer)
        } else {
            Ok(answer)
        }
    };
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(300))
        .with_max_times(2)
        .with_jitter();
    attempt.retry(pauses).await.unwrap_or_else(|last| last)
}

fn may_pass(answer: &Result<Answer, NoAnswer>) -> bool {
    const CODES: [&str; 4] = [
        "Throttl",
        "RequestLimitExceeded",
        "SlowDown",
        "IDPCommunicationError",
    ];
    let Ok(answer) = answer else {
        return matches!(answer, Err(NoAnswer::Broken));
    };
    match answer.status().as_u16() {
        429 | 500 | 502..=504 => true,
        400 => CODES
            .iter()
            .any(|code| String::from_utf8_lossy(answer.body()).contains(code)),
        _ => false,
    }
}

pub(super) async fn exchange(request: HttpRequest, env: &Environment) -> Result<Answer, NoAnswer> {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    // The rest of a URL may hold a token.
    let host = uri.host().unwrap_or_default();
    let started = Instant::now();
    let answer = exchange_unlogged(request, env).await;
    let took = started.elapsed();
    match &answer {
        Ok(answer) => tracing::debug!(?took, "{method} to {host}: {}", answer.status()),
        Err(why) => tracing::debug!(?took, "{method} to {host}: {why}"),
    }
    answer
}

async fn exchange_unlogged(request: HttpRequest, env: &Environment) -> Result<Answer, NoAnswer> {
    type Kind = (bool, Route, Option<PathBuf>);
    static CLIENTS: LazyLock<Once<Kind, Option<Client>>> = LazyLock::new(Once::default);
    let url = Url::parse(&request.uri().to_string()).map_err(|_| NoAnswer::Broken)?;
    let route = route(&url, &|name| env.get(name)).ok_or(NoAnswer::UnknownRoute)?;
    let tls = url.scheme() == "https";
    let client = CLIENTS.get((tls, route.clone(), env.trusted.clone()), || {
        connect(tls, &route, env)
    });
    let client = client.ok_or(NoAnswer::NoSecureConnection)?;
    let (parts, body) = request.into_parts();
    let mut outgoing = client.request(parts.method, url).headers(parts.headers);
    if let Some(bytes) = body.as_bytes().filter(|bytes| !bytes.is_empty()) {
        outgoing = outgoing.body(bytes.clone());
    }
    receive(outgoing).await.map_err(|error| match error {
        _ if error.is_timeout() => NoAnswer::Silence,
        _ if error.is_connect() && tls => NoAnswer::NoSecureConnection,
        _ if error.is_connect() => NoAnswer::NoConnection,
        _ => NoAnswer::Broken,
    })
}

fn connect(tls: bool, route: &Route, env: &Environment) -> Option<Client> {
    install_tls();
    let mut builder = Client::builder()
        .user_agent(concat!("tfgraph/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .no_proxy()
        .http1_only()
        .connect_timeout(LONGEST_SILENCE)
        .read_timeout(LONGEST_SILENCE);
    if let Route::Proxy(proxy) = route {
        builder = builder.proxy(Proxy::all(proxy.clone()).ok()?);
    }
    if !tls {
        // Loading the system's certificates takes longer than a build with nothing to do.
        builder = builder.tls_certs_only([]);
    } else if let Some(file) = &env.trusted {
        builder =
            builder.tls_certs_only(Certificate::from_pem_bundle(&std::fs::read(file).ok()?).ok()?);
    }
    builder.build().ok()
}

async fn receive(request: reqwest::RequestBuilder) -> reqwest::Result<Answer> {
    let mut response = request.send().await?;
    // Growing by steps would need twice the room. A length that cannot be had is only a bad hint.
    let mut body = Vec::new();
    let _ = body.try_reserve_exact(response.content_length().unwrap_or(0) as usize);
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
    }
    let mut answer = Response::new(body);
    *answer.status_mut() = response.status();
    *answer.headers_mut() = std::mem::take(response.headers_mut());
    Ok(answer)
}
