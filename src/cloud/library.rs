//! Gives `reqsign`, which speaks the logins' protocols, a unit's files, variables, commands and
//! route.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, ErrorKind, FileRead, HttpSend,
    ProvideCredential, StaticEnv,
};

use super::crypto::Ring;
use super::network::exchange_patiently;
use super::{Doubt, Environment, block_on};

/// A metadata service answers at once, or is not there.
const METADATA_PATIENCE: Duration = Duration::from_secs(2);

type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone)]
struct Access(Environment);

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Access")
    }
}

impl FileRead for Access {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(self.0.path(path))
            .map_err(|error| Error::config_invalid("a file cannot be read").with_source(error))
    }
}

impl HttpSend for Access {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let answer = exchange_patiently(request.map(Into::into), &self.0).await;
        let answer = answer.map_err(|why| Error::unexpected(why.to_string()))?;
        Ok(answer.map(Bytes::from))
    }
}

impl CommandExecute for Access {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let printed = self.0.ask(program, args);
        Ok(CommandOutput {
            status: printed.is_none().into(),
            stdout: printed.unwrap_or_default(),
            stderr: Vec::new(),
        })
    }
}

/// Answers any command with what a shell prints for this line.
#[derive(Debug)]
struct Shell(Access, String);

impl CommandExecute for Shell {
    async fn command_execute(&self, _: &str, _: &[&str]) -> Result<CommandOutput> {
        self.0.command_execute("sh", &["-c", &self.1]).await
    }
}

#[derive(Debug)]
struct OnlyReads(Access);

impl HttpSend for OnlyReads {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        if request.method() != http::Method::GET {
            return Err(Error::config_invalid("the token is not renewed here"));
        }
        self.0.http_send(request).await
    }
}

pub struct Library(pub Context);

impl Library {
    pub fn new(env: &Environment) -> Library {
        let variables = StaticEnv {
            home_dir: env.get("HOME").map(Into::into),
            envs: env.all().collect(),
        };
        let access = Access(env.clone());
        let context = Context::new()
            .with_env(variables)
            .with_file_read(access.clone())
            .with_http_send(access.clone())
            .with_command_execute(access)
            .with_crypto(Ring);
        Library(context)
    }

    /// The library splits a command into words, where the engines hand it to a shell.
    pub fn with_shell_line(env: &Environment, line: &str) -> Library {
        let shell = Shell(Access(env.clone()), line.to_owned());
        Library(Library::new(env).0.with_command_execute(shell))
    }

    /// The library would renew an SSO token and not save the new one, which may end the user's
    /// session. The engines save it.
    pub fn without_renewal(env: &Environment) -> Library {
        let sender = OnlyReads(Access(env.clone()));
        Library(Library::new(env).0.with_http_send(sender))
    }

    pub fn ask<P: ProvideCredential>(&self, provider: P) -> Result<P::Credential, Failed> {
        found(block_on(provider.provide_credential(&self.0)))
    }

    pub fn ask_metadata<P: ProvideCredential>(&self, provider: P) -> Result<P::Credential, Failed> {
        let asked = provider.provide_credential(&self.0);
        let answer = block_on(async { tokio::time::timeout(METADATA_PATIENCE, asked).await });
        found(answer.unwrap_or(Ok(None)))
    }
}

/// How a login failed. The library's own messages may quote a server's answer, and so a secret.
pub struct Failed(&'static str);

impl Failed {
    pub const REFUSED: Failed = Failed("was refused");
    pub const OTHERWISE: Failed = Failed("failed");
    pub fn of(self, login: impl fmt::Display) -> Doubt {
        Doubt::new(format!("the login with {login} {}", self.0))
    }
}

impl From<Error> for Failed {
    fn from(error: Error) -> Failed {
        match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::CredentialInvalid => Failed::REFUSED,
            ErrorKind::ConfigInvalid => Failed("is not set up, or has expired"),
            _ => Failed::OTHERWISE,
        }
    }
}

fn found<T>(answer: Result<Option<T>>) -> Result<T, Failed> {
    answer?.ok_or(Failed("gave no credentials"))
}
