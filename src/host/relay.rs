//! Serves an engine's connections to one provider.
//!
//! The engine opens a connection for each instance of a provider. Until one is configured, its calls go to a
//! process that no one has configured. `Configure` takes such a process away for that connection alone, so
//! no process ever holds two configurations.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use h2::RecvStream;
use h2::server::SendResponse;
use http::Request;
use parking_lot::Mutex;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{OnceCell, RwLock};
use tokio::task::JoinSet;

use super::grpc::{Answer, UNAVAILABLE, UNIMPLEMENTED, WINDOW, read_body};
use super::launch::Launch;
use super::package::Package;
use super::provider::Provider;
use super::schema::Schema;
use crate::process::Brood;

type Starting = Shared<BoxFuture<'static, Result<Provider, String>>>;

/// The first thing that went wrong in a session.
pub type Trouble = Arc<Mutex<Option<String>>>;

pub struct Relay {
    pub package: Package,
    pub schema: Arc<Schema>,
    pub brood: Arc<Brood>,
    pub trouble: Trouble,
    /// What the engine was started with.
    pub expected: Launch,
    /// What it runs with.
    pub actual: OnceCell<Launch>,
    /// The processes that no one has configured. Calls to the first hold `in_use` for reading.
    pub unconfigured: Mutex<VecDeque<Starting>>,
    pub in_use: RwLock<()>,
}

impl Relay {
    pub fn start_provider(&self, launch: &Launch) -> Starting {
        let (program, launch, brood) = (
            self.package.program.clone(),
            launch.clone(),
            self.brood.clone(),
        );
        let task = crate::cloud::RUNTIME
            .spawn(async move { Provider::start(&program, &launch, &brood).await });
        let started = task.map(|ended| {
            ended
                .map_err(io::Error::other)
                .flatten()
                .map_err(|error| error.to_string())
        });
        started.boxed().shared()
    }

    pub async fn listen(self: Arc<Self>, listener: UnixListener) {
        // Its tasks end with it.
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            connections.spawn(self.clone().serve(stream));
        }
    }

    fn note(&self, what: impl std::fmt::Display) {
        self.trouble
            .lock()
            .get_or_insert_with(|| format!("{}: {what}", self.package.address));
    }

    /// A process that was started ahead serves only an engine that runs as it was started.
    fn meet(&self, engine: &UnixStream) -> Option<Launch> {
        let pid = engine.peer_cred().ok()?.pid()?;
        let launch = if cfg!(target_os = "linux") {
            Launch::of_process(pid)?
        } else {
            self.expected.clone()
        };
        if launch != self.expected {
            self.unconfigured.lock().clear();
        }
        let address = &self.package.address;
        (launch.variables_of(address) == self.expected.variables_of(address)).then_some(launch)
    }

    async fn serve(self: Arc<Self>, stream: UnixStream) {
        if self
            .actual
            .get_or_try_init(|| async { self.meet(&stream).ok_or(()) })
            .await
            .is_err()
        {
            return self.note("the engine runs with other variables than it was given");
        }
        let mut builder = h2::server::Builder::new();
        builder
            .initial_window_size(WINDOW)
            .initial_connection_window_size(WINDOW);
        // The engine first opens an empty connection, to see that someone listens.
        let Ok(mut connection) = builder.handshake(stream).await else {
            return;
        };
        let own = Arc::new(OnceCell::new());
        let mut calls = JoinSet::new();
        while let Some(Ok((request, respond))) = connection.accept().await {
            while calls.try_join_next().is_some() {}
            calls.spawn(self.clone().answer(own.clone(), request, respond));
        }
    }

    async fn answer(
        self: Arc<Self>,
        own: Arc<OnceCell<Starting>>,
        request: Request<RecvStream>,
        respond: SendResponse<Bytes>,
    ) {
        let path = request.uri().path();
        let is_providers = path.starts_with("/tfplugin");
        let answer = match path.rsplit('/').next().unwrap_or_default() {
            // The plugins' broker, which providers do not use. The engine keeps it open.
            "StartStream" => return std::future::pending().await,
            "Shutdown" if !is_providers => Answer::of(&[]),
            _ if !is_providers => Answer::error(UNIMPLEMENTED),
            "GetSchema" | "GetProviderSchema" => Answer::of(&self.schema.whole),
            "GetResourceIdentitySchemas" => self
                .schema
                .identities
                .as_deref()
                .map_or_else(|| Answer::error(UNIMPLEMENTED), Answer::of),
            "Stop" | "StopProvider" if !own.initialized() => Answer::of(&[]),
            _ => self.pass_on(&own, request).await.unwrap_or_else(|error| {
                self.note(error);
                Answer::error(UNAVAILABLE)
            }),
        };
        let _ = answer.send(respond);
    }

    async fn pass_on(
        &self,
        own: &OnceCell<Starting>,
        request: Request<RecvStream>,
    ) -> io::Result<Answer> {
        let (head, mut stream) = request.into_parts();
        let path = head.uri.path();
        let body = read_body(&mut stream).await.map_err(io::Error::other)?;
        if path.ends_with("/Configure") || path.ends_with("/ConfigureProvider") {
            own.get_or_init(|| self.take_unconfigured()).await;
        }
        let (provider, _sharing) = match own.get() {
            Some(provider) => (provider.clone(), None),
            None => {
                let sharing = self.in_use.read().await;
                (self.first_unconfigured(), Some(sharing))
            }
        };
        provider
            .await
            .map_err(io::Error::other)?
            .client
            .call(path, head.headers, body)
            .await
    }

    fn first_unconfigured(&self) -> Starting {
        let mut unconfigured = self.unconfigured.lock();
        if unconfigured.is_empty() {
            unconfigured
                .push_back(self.start_provider(self.actual.get().unwrap_or(&self.expected)));
        }
        unconfigured[0].clone()
    }

    async fn take_unconfigured(&self) -> Starting {
        let _alone = self.in_use.write().await;
        let taken = self.first_unconfigured();
        self.unconfigured.lock().pop_front();
        taken
    }
}
