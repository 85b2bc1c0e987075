//! Who logs in to Entra ID, in the engines' order, and the token that this gives. The login
//! libraries ask only for storage's tokens, and a backend also needs Resource Manager's.

use std::fmt;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use http::Method;
use serde_json::Value;
use url::form_urlencoded::Serializer;

use super::Endpoints;
use super::parse::{json_of, parse_url};
use crate::cloud::doubt::fits_a_header;
use crate::cloud::environment::Variables;
use crate::cloud::logins::{Granted, Logins};
use crate::cloud::network::exchange;
use crate::cloud::{Doubt, Environment, NoAnswer, Settings, block_on, object_url, request, send};

pub const STORAGE_RESOURCE: &str = "https://storage.azure.com";

/// Off Azure, a request for a managed identity's token may never be answered.
const IDENTITY_PATIENCE: Duration = Duration::from_secs(5);

/// Variables that choose a certificate or Azure Pipelines.
const UNFOLLOWED: &[&str] = &[
    "ARM_CLIENT_CERTIFICATE",
    "ARM_CLIENT_CERTIFICATE_PATH",
    "ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID",
    "ARM_OIDC_AZURE_SERVICE_CONNECTION_ID",
    "AZURESUBSCRIPTION_SERVICE_CONNECTION_ID",
];

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Principal {
    Application {
        tenant: String,
        client: String,
        proof: Proof,
    },
    Cli {
        /// The flag that chooses among its accounts, and its value.
        choice: Option<(&'static str, String)>,
        variables: Variables,
    },
    Managed {
        url: String,
        /// The parameter that chooses among the machine's identities, and its value.
        choice: Option<(&'static str, String)>,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Proof {
    Secret(String),
    OidcToken(String),
    /// A path. The file is read at each login, since Kubernetes renews its token.
    OidcFile(String),
    /// As GitHub Actions hands tokens out.
    OidcRequest {
        url: String,
        bearer: String,
    },
}

#[derive(Clone)]
pub struct Token {
    pub value: String,
    /// The CLI's present one.
    pub subscription: Option<String>,
}

impl Principal {
    pub fn choose(settings: Settings) -> Result<Principal, Doubt> {
        settings.env.lacks(UNFOLLOWED)?;
        let aks = "use_aks_workload_identity";
        if settings.is_on(aks, &["ARM_USE_AKS_WORKLOAD_IDENTITY"])? {
            return Err(Doubt::unfollowed(aks));
        }
        if let Some(proof) = Proof::choose(settings)? {
            let client = value_or_file(settings, "client_id")?;
            return Ok(Principal::Application {
                tenant: settings.required("tenant_id", &["ARM_TENANT_ID"])?,
                client: client.ok_or_else(|| Doubt::new("`client_id` is not set"))?,
                proof,
            });
        }
        if settings.is_on("use_msi", &["ARM_USE_MSI"])? {
            return Err(Doubt::unfollowed("use_msi"));
        }
        if settings.flag("use_cli", &["ARM_USE_CLI"])? == Some(false) {
            return Err(Doubt::new("there are no Azure credentials"));
        }
        let subscription = settings.first(&["subscription_id"], &["ARM_SUBSCRIPTION_ID"]);
        let tenant = settings.first(&["tenant_id"], &["ARM_TENANT_ID"]);
        let choice = match subscription {
            Some(id) => Some(("--subscription", id)),
            None => tenant.map(|id| ("--tenant", id)),
        };
        Ok(Principal::Cli {
            choice,
            variables: settings.env.own.clone(),
        })
    }

    pub fn token(
        &self,
        endpoints: &Endpoints,
        resource: &str,
        env: &Environment,
    ) -> Result<Token, Doubt> {
        static TOKENS: LazyLock<Logins<(Principal, String, String), Token>> =
            LazyLock::new(Logins::new);
        let key = (self.clone(), endpoints.login.clone(), resource.to_owned());
        TOKENS.get(&key, || match self {
            Principal::Application {
                tenant,
                client,
                proof,
            } => {
                let form = proof.form(client, resource, endpoints, env)?;
                ask_entra(&endpoints.login, tenant, form, env)
            }
            Principal::Cli { choice, .. } => ask_cli(choice.as_ref(), resource, env),
            Principal::Managed { url, choice } => ask_machine(url, choice.as_ref(), resource, env),
        })
    }
}

impl Proof {
    fn choose(settings: Settings) -> Result<Option<Proof>, Doubt> {
        if let Some(secret) = value_or_file(settings, "client_secret")? {
            return Ok(Some(Proof::Secret(secret)));
        }
        if !settings.is_on("use_oidc", &["ARM_USE_OIDC"])? {
            return Ok(None);
        }
        if let Some(token) = value_or_file(settings, "oidc_token")? {
            return Ok(Some(Proof::OidcToken(token)));
        }
        // Only OpenTofu reads it.
        settings.env.lacks(&["AZURE_FEDERATED_TOKEN_FILE"])?;
        let urls = ["ARM_OIDC_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_URL"];
        let bearers = ["ARM_OIDC_REQUEST_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"];
        Ok(Some(Proof::OidcRequest {
            url: settings.required("oidc_request_url", &urls)?,
            bearer: settings.required("oidc_request_token", &bearers)?,
        }))
    }

    /// OAuth's grant of client credentials.
    fn form(
        &self,
        client: &str,
        resource: &str,
        endpoints: &Endpoints,
        env: &Environment,
    ) -> Result<String, Doubt> {
        let mut form = Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.append_pair("client_id", client);
        form.append_pair("scope", &format!("{resource}/.default"));
        let assertion = match self {
            Proof::Secret(secret) => return Ok(form.append_pair("client_secret", secret).finish()),
            Proof::OidcToken(token) => token.clone(),
            Proof::OidcFile(path) => env
                .read("AZURE_FEDERATED_TOKEN_FILE", path)?
                .trim()
                .to_owned(),
            Proof::OidcRequest { url, bearer } => ask_ci(url, bearer, endpoints, env)?,
        };
        let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
        form.append_pair("client_assertion_type", kind);
        Ok(form.append_pair("client_assertion", &assertion).finish())
    }
}

/// A setting that `NAME_file_path` may give too. Both have variables of their own names.
fn value_or_file(settings: Settings, name: &str) -> Result<Option<String>, Doubt> {
    let get = |name: &str| settings.first(&[name], &[&format!("ARM_{}", name.to_uppercase())]);
    let value = get(name);
    let setting = format!("{name}_file_path");
    let Some(path) = get(&setting) else {
        return Ok(value);
    };
    let content = settings.env.read(&setting, &path)?.trim().to_owned();
    if value.is_some_and(|value| value != content) {
        return Err(Doubt::new(format!("`{name}` and `{setting}` differ")));
    }
    Ok(Some(content))
}

fn ask_ci(
    url: &str,
    bearer: &str,
    endpoints: &Endpoints,
    env: &Environment,
) -> Result<String, Doubt> {
    let mut url = parse_url(url, "oidc_request_url")?;
    if !url.query_pairs().any(|(name, _)| name == "audience") {
        url.query_pairs_mut()
            .append_pair("audience", endpoints.exchange_audience);
    }
    let bearer = format!("Bearer {bearer}");
    let headers = [("authorization", bearer.as_str())];
    let answer = send(request(Method::GET, &url, &headers, String::new())?, env)?;
    token_in(&json_of(&answer, "an OIDC token")?["value"])
}

fn ask_entra(
    server: &str,
    tenant: &str,
    form: String,
    env: &Environment,
) -> Result<Granted<Token>, Doubt> {
    let url = object_url(server, &format!("{tenant}/oauth2/v2.0/token"))?;
    let headers = [("content-type", "application/x-www-form-urlencoded")];
    let answer = send(request(Method::POST, &url, &headers, form)?, env)?;
    let given = json_of(&answer, "an Entra ID token")?;
    let lifetime = given["expires_in"].as_u64().map(Duration::from_secs);
    Ok(Granted {
        value: Token {
            value: token_in(&given["access_token"])?,
            subscription: None,
        },
        expires: lifetime.and_then(|lifetime| SystemTime::now().checked_add(lifetime)),
    })
}

fn ask_cli(
    choice: Option<&(&str, String)>,
    resource: &str,
    env: &Environment,
) -> Result<Granted<Token>, Doubt> {
    let mut args = vec!["account", "get-access-token", "--output", "json"];
    args.extend(["--resource", resource]);
    if let Some((flag, id)) = choice {
        args.extend([*flag, id.as_str()]);
    }
    let printed = env.ask("az", &args);
    let given = printed.and_then(|printed| serde_json::from_slice::<Value>(&printed).ok());
    let given = given.ok_or_else(|| Doubt::new("`az account get-access-token` failed"))?;
    let end = given["expires_on"].as_u64().map(Duration::from_secs);
    Ok(Granted {
        value: Token {
            value: token_in(&given["accessToken"])?,
            subscription: given["subscription"].as_str().map(str::to_owned),
        },
        expires: end.and_then(|end| SystemTime::UNIX_EPOCH.checked_add(end)),
    })
}

fn ask_machine(
    url: &str,
    choice: Option<&(&str, String)>,
    resource: &str,
    env: &Environment,
) -> Result<Granted<Token>, Doubt> {
    let mut url = parse_url(url, "AZURE_MSI_ENDPOINT")?;
    url.query_pairs_mut()
        .append_pair("api-version", "2019-08-01")
        .append_pair("resource", resource);
    if let Some((parameter, id)) = choice {
        url.query_pairs_mut().append_pair(parameter, id);
    }
    let secret = env.get("IDENTITY_HEADER");
    let mut headers = vec![("metadata", "true")];
    if let Some(secret) = &secret {
        headers.push(("x-identity-header", secret.as_str()));
    }
    let asked = exchange(request(Method::GET, &url, &headers, String::new())?, env);
    let answer = block_on(async { tokio::time::timeout(IDENTITY_PATIENCE, asked).await });
    let answer = answer.unwrap_or(Err(NoAnswer::Silence))?;
    let given = json_of(&answer, "a managed identity's token")?;
    let end = given["expires_on"]
        .as_str()
        .and_then(|it| it.parse::<u64>().ok());
    Ok(Granted {
        value: Token {
            value: token_in(&given["access_token"])?,
            subscription: None,
        },
        expires: end.and_then(|end| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(end))),
    })
}

fn token_in(value: &Value) -> Result<String, Doubt> {
    let token = value.as_str().filter(|token| fits_a_header(token));
    let token = token.ok_or_else(|| Doubt::new("the Azure login gave no token"))?;
    Ok(token.to_owned())
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Principal::Application {
                proof: Proof::Secret(_),
                ..
            } => "a client secret",
            Principal::Application { .. } => "OIDC",
            Principal::Cli { .. } => "the Azure CLI",
            Principal::Managed { .. } => "a managed identity",
        })
    }
}
