//! Google Cloud: which login a `gcs` backend makes, and its access token.

use std::fmt;
use std::sync::LazyLock;

use reqsign_google::{
    AuthorizedUserCredentialProvider, Credential, ServiceAccountImpersonationCredentialProvider,
    ServiceAccountImpersonationGrant, ServiceAccountTokenCredentialProvider,
    StaticCredentialProvider, TokenCredentialProvider, VmMetadataCredentialProvider,
};
use serde_json::Value;
use url::Url;

use super::doubt::fits_a_header;
use super::environment::Variables;
use super::library::{Failed, Library};
use super::logins::{Granted, Logins};
use super::{Doubt, Environment, Settings};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const USUAL_FILE: &str = "~/.config/gcloud/application_default_credentials.json";
const USUAL_JSON_API: &str = "https://storage.googleapis.com/storage/v1/";
const USUAL_UNIVERSE: &str = "googleapis.com";

/// Variables that send the engine to other servers.
const UNFOLLOWED: &[&str] = &[
    "STORAGE_EMULATOR_HOST",
    "GOOGLE_BACKEND_UNIVERSE_DOMAIN",
    "GOOGLE_CLOUD_UNIVERSE_DOMAIN",
];

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Login {
    Token(String),
    /// A credentials file of any type.
    File {
        json: String,
        /// For a file that has a program or a cloud's variables say who is asking.
        variables: Variables,
    },
    Machine {
        host: Option<String>,
    },
    Impersonated {
        source: Box<Login>,
        account: String,
        delegates: Vec<String>,
    },
}

impl Login {
    pub fn choose(settings: Settings) -> Result<Login, Doubt> {
        settings.env.lacks(UNFOLLOWED)?;
        let source = Login::first(settings)?;
        let variables = [
            "GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT",
            "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT",
        ];
        let account = settings.first(&["impersonate_service_account"], &variables);
        Ok(match account {
            Some(account) => Login::Impersonated {
                source: Box::new(source),
                account,
                delegates: settings.list("impersonate_service_account_delegates"),
            },
            None => source,
        })
    }

    /// For a bucket that no engine reads. A service account that is named for it comes first.
    pub fn without_engine(settings: Settings) -> Result<Login, Doubt> {
        let variables = [
            "GOOGLE_SERVICE_ACCOUNT",
            "GOOGLE_SERVICE_ACCOUNT_PATH",
            "GOOGLE_SERVICE_ACCOUNT_KEY",
        ];
        match settings.first(&[], &variables) {
            Some(given) => Login::of_file(settings.env.file_or_text(given), settings.env),
            None => Login::choose(settings),
        }
    }

    fn first(settings: Settings) -> Result<Login, Doubt> {
        let env = settings.env;
        if let Some(token) = settings.first(&["access_token"], &["GOOGLE_OAUTH_ACCESS_TOKEN"]) {
            return Ok(Login::Token(token));
        }
        let variables = ["GOOGLE_BACKEND_CREDENTIALS", "GOOGLE_CREDENTIALS"];
        if let Some(given) = settings.first(&["credentials"], &variables) {
            return Login::of_file(env.file_or_text(given), env);
        }
        let variable = "GOOGLE_APPLICATION_CREDENTIALS";
        if let Some(file) = env.get(variable) {
            return Login::of_file(env.read(variable, &file)?, env);
        }
        if let Ok(json) = std::fs::read_to_string(env.path(USUAL_FILE)) {
            return Login::of_file(json, env);
        }
        let host = env.get("GCE_METADATA_HOST");
        let machine = std::fs::read_to_string("/sys/class/dmi/id/product_name");
        if host.is_some() || machine.is_ok_and(|name| name.starts_with("Google")) {
            return Ok(Login::Machine { host });
        }
        Err(Doubt::new("there are no Google credentials"))
    }

    fn of_file(json: String, env: &Environment) -> Result<Login, Doubt> {
        let file: Value = serde_json::from_str(&json)
            .map_err(|_| Doubt::new("the Google credentials are neither JSON nor a file of it"))?;
        let universe = file["universe_domain"].as_str().unwrap_or_default();
        if !universe.is_empty() && universe != USUAL_UNIVERSE {
            return Err(Doubt::unfollowed("universe_domain"));
        }
        let source = &file["credential_source"];
        let uses_variables = !source["executable"].is_null() || !source["environment_id"].is_null();
        let variables = if uses_variables {
            env.own.clone()
        } else {
            Variables::new()
        };
        Ok(Login::File { json, variables })
    }

    pub fn token(&self, env: &Environment) -> Result<String, Doubt> {
        static LOGINS: LazyLock<Logins<Login, String>> = LazyLock::new(Logins::new);
        LOGINS.get(self, || {
            let token = self.log_in(env)?.token;
            let token = token.filter(|token| fits_a_header(&token.access_token));
            let token = token.ok_or_else(|| Doubt::new("the Google access token is not valid"))?;
            Ok(Granted {
                value: token.access_token,
                expires: token.expires_at.map(|time| time.as_system_time()),
            })
        })
    }

    fn log_in(&self, env: &Environment) -> Result<Credential, Doubt> {
        let library = Library::new(env);
        let given = match self {
            Login::Token(token) => library.ask(TokenCredentialProvider::new(token)),
            Login::File { json, .. } => exchange_file(json, &library),
            Login::Machine { host } => {
                let mut provider = VmMetadataCredentialProvider::new().with_scope(SCOPE);
                if let Some(host) = host {
                    provider = provider.with_endpoint(host);
                }
                library.ask_metadata(provider)
            }
            Login::Impersonated {
                source,
                account,
                delegates,
            } => {
                // The library wants to know that its source outlasts the request.
                let source = TokenCredentialProvider::new(source.token(env)?)
                    .with_expires_in(std::time::Duration::from_secs(5 * 60));
                let grant = ServiceAccountImpersonationGrant::new(account, [SCOPE])
                    .with_delegates(delegates);
                library.ask(ServiceAccountImpersonationCredentialProvider::new(
                    source, grant,
                ))
            }
        };
        given.map_err(|failed| failed.of(self))
    }
}

/// Where Cloud Storage's JSON API starts.
pub fn json_api(settings: Settings) -> Result<Url, Doubt> {
    let name = "storage_custom_endpoint";
    let variables = [
        "GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT",
        "GOOGLE_STORAGE_CUSTOM_ENDPOINT",
    ];
    let endpoint = settings.first(&[name], &variables);
    Url::parse(endpoint.as_deref().unwrap_or(USUAL_JSON_API)).map_err(|_| Doubt::invalid(name))
}

fn exchange_file(json: &str, library: &Library) -> Result<Credential, Failed> {
    let file: Value = serde_json::from_str(json).unwrap_or_default();
    let whole = StaticCredentialProvider::new(json).with_scope(SCOPE);
    let token_uri = file["token_uri"].as_str().filter(|uri| !uri.is_empty());
    match (file["type"].as_str(), token_uri) {
        (Some("service_account"), _) => {
            let mut provider =
                ServiceAccountTokenCredentialProvider::from_provider(whole).with_scope(SCOPE);
            if let Some(uri) = token_uri {
                provider = provider.with_token_uri(uri)?;
            }
            library.ask(provider)
        }
        (Some("authorized_user"), Some(uri)) if let Ok(user) = serde_json::from_str(json) => {
            library.ask(AuthorizedUserCredentialProvider::new(user).with_token_uri(uri)?)
        }
        _ => library.ask(whole),
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Login::Token(_) => f.write_str("an access token"),
            Login::File { .. } => f.write_str("a credentials file"),
            Login::Machine { .. } => f.write_str("the machine's service account"),
            Login::Impersonated {
                source, account, ..
            } => write!(f, "{account}, impersonated with {source}"),
        }
    }
}
