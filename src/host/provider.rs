//! One running provider, started as an engine starts it but for TLS, whose work a private directory does.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{ChildStdout, Command};
use std::sync::Arc;
use std::time::Duration;

use super::grpc::Client;
use super::launch::Launch;
use crate::process::Brood;

/// By this a provider knows that no person has started it.
const COOKIE: (&str, &str) = (
    "TF_PLUGIN_MAGIC_COOKIE",
    "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
);

/// As in the engines.
const LONGEST_START: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Provider {
    pub client: Client,
    /// 5 or 6.
    pub protocol: u8,
    /// It would die of a closed pipe.
    _stdout: Arc<BufReader<ChildStdout>>,
}

impl Provider {
    pub async fn start(program: &Path, launch: &Launch, brood: &Brood) -> io::Result<Provider> {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&launch.env)
            .current_dir(&launch.dir)
            .env_remove("PLUGIN_CLIENT_CERT");
        command
            .env(COOKIE.0, COOKIE.1)
            .env("PLUGIN_PROTOCOL_VERSIONS", "5,6")
            .env("PLUGIN_UNIX_SOCKET_DIR", brood.dir());
        let mut stdout = BufReader::new(brood.start(command)?);
        let greeting = tokio::task::spawn_blocking(move || {
            let mut line = String::new();
            stdout.read_line(&mut line).map(|_| (line, stdout))
        });
        let (line, stdout) = tokio::time::timeout(LONGEST_START, greeting).await???;
        let (protocol, socket) = match Vec::from_iter(line.trim_end().split('|'))[..] {
            ["1", protocol @ ("5" | "6"), "unix", socket, "grpc", ..] => {
                (if protocol == "5" { 5 } else { 6 }, Path::new(socket))
            }
            _ => return Err(io::Error::other("it did not start as a provider")),
        };
        if !socket.starts_with(brood.dir()) {
            return Err(io::Error::other(
                "it is too old to listen in a private directory",
            ));
        }
        let client = Client::connect(socket).await?;
        // What it prints from now on comes this way, and would block it if nobody took it.
        tokio::spawn(client.clone().drain("/plugin.GRPCStdio/StreamStdio"));
        Ok(Provider {
            client,
            protocol,
            _stdout: Arc::new(stdout),
        })
    }
}
