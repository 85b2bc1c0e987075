//! The login for a storage account that no engine reads: what `AZURE_*` variables give, and else
//! the backends' principal. `ARM_ACCESS_KEY` and `ARM_SAS_TOKEN` do not count, since they are for
//! the states' account, which may be another.

use std::sync::Arc;

use object_store::azure::{AzureAccessKey, AzureCredential, split_sas};

use super::endpoints::Endpoints;
use super::entra::{Principal, Proof, STORAGE_RESOURCE};
use crate::cloud::{Doubt, Environment, Settings};

const TYPE: &str = "AZURE_CREDENTIAL_TYPE";
/// The values of that variable. Without it, the first whose variables are set is used.
const TYPES: [&str; 7] = [
    "bearer_token",
    "access_key",
    "workload_identity",
    "client_secret",
    "sas_token",
    "azure_cli",
    "managed_identity",
];

const KEY: &[&str] = &[
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_ACCESS_KEY",
    "AZURE_STORAGE_MASTER_KEY",
];
const SAS: &[&str] = &["AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY"];
const CLIENT: &[&str] = &["AZURE_STORAGE_CLIENT_ID", "AZURE_CLIENT_ID"];
const SECRET: &[&str] = &["AZURE_STORAGE_CLIENT_SECRET", "AZURE_CLIENT_SECRET"];
const TENANT: &[&str] = &[
    "AZURE_STORAGE_TENANT_ID",
    "AZURE_STORAGE_AUTHORITY_ID",
    "AZURE_TENANT_ID",
    "AZURE_AUTHORITY_ID",
];
const AUTHORITY: &[&str] = &["AZURE_STORAGE_AUTHORITY_HOST", "AZURE_AUTHORITY_HOST"];
const IDENTITY_URL: &[&str] = &["AZURE_MSI_ENDPOINT", "AZURE_IDENTITY_ENDPOINT"];
const USUAL_IDENTITY_URL: &str = "http://169.254.169.254/metadata/identity/oauth2/token";

pub enum StorageLogin {
    Given(Arc<AzureCredential>),
    Entra(Box<(Principal, Endpoints)>),
}

impl StorageLogin {
    pub fn choose(settings: Settings) -> Result<StorageLogin, Doubt> {
        if let Some(name) = settings.env.get(TYPE).filter(|name| name != "auto") {
            let login = StorageLogin::of_type(&name, settings)?;
            return login.ok_or_else(|| {
                Doubt::new(format!("the variables that `{TYPE}` needs are not set"))
            });
        }
        for name in TYPES {
            if may_choose(name, settings)?
                && let Some(login) = StorageLogin::of_type(name, settings)?
            {
                return Ok(login);
            }
        }
        let principal = match Principal::choose(settings) {
            Err(_) if settings.is_on("use_msi", &["ARM_USE_MSI"])? => managed_identity(settings),
            chosen => chosen?,
        };
        let endpoints = Endpoints::choose(settings)?;
        Ok(StorageLogin::Entra(Box::new((principal, endpoints))))
    }

    /// `None` if a variable that it needs is not set.
    fn of_type(name: &str, settings: Settings) -> Result<Option<StorageLogin>, Doubt> {
        let variable = |names: &[&str]| settings.first(&[], names);
        let given = |credential: AzureCredential| StorageLogin::Given(Arc::new(credential));
        let principal = match name {
            "bearer_token" => {
                let token = variable(&["AZURE_STORAGE_TOKEN"]);
                return Ok(token.map(AzureCredential::BearerToken).map(given));
            }
            "access_key" => {
                let key = variable(KEY).map(|key| AzureAccessKey::try_new(&key));
                let key = key.transpose().map_err(|_| Doubt::invalid(KEY[0]))?;
                return Ok(key.map(AzureCredential::AccessKey).map(given));
            }
            "sas_token" => {
                let pairs = variable(SAS).map(|token| split_sas(&token));
                let pairs = pairs.transpose().map_err(|_| Doubt::invalid(SAS[0]))?;
                return Ok(pairs.map(AzureCredential::SASToken).map(given));
            }
            "workload_identity" => {
                let file = variable(&["AZURE_FEDERATED_TOKEN_FILE"]);
                application(file.map(Proof::OidcFile), settings)
            }
            "client_secret" => application(variable(SECRET).map(Proof::Secret), settings),
            "azure_cli" => Some(Principal::Cli {
                choice: None,
                variables: settings.env.own.clone(),
            }),
            "managed_identity" => Some(managed_identity(settings)),
            _ => return Err(Doubt::invalid(TYPE)),
        };
        let mut endpoints = Endpoints::of_cloud(None)?;
        if let Some(authority) = variable(AUTHORITY) {
            endpoints.login = authority;
        }
        Ok(principal.map(|principal| StorageLogin::Entra(Box::new((principal, endpoints)))))
    }

    /// Logs in, unless that has been done.
    pub fn credential(&self, env: &Environment) -> Result<Arc<AzureCredential>, Doubt> {
        match self {
            StorageLogin::Given(credential) => Ok(credential.clone()),
            StorageLogin::Entra(login) => {
                let (principal, endpoints) = &**login;
                let token = principal.token(endpoints, STORAGE_RESOURCE, env)?;
                Ok(Arc::new(AzureCredential::BearerToken(token.value)))
            }
        }
    }
}

/// The CLI and a managed identity need no variable, so one must ask for them.
fn may_choose(name: &str, settings: Settings) -> Result<bool, Doubt> {
    match name {
        "azure_cli" => settings.is_on("AZURE_USE_AZURE_CLI", &["AZURE_USE_AZURE_CLI"]),
        "managed_identity" => {
            Ok(named_identity(settings).is_some() || settings.first(&[], IDENTITY_URL).is_some())
        }
        _ => Ok(true),
    }
}

fn application(proof: Option<Proof>, settings: Settings) -> Option<Principal> {
    Some(Principal::Application {
        tenant: settings.first(&[], TENANT)?,
        client: settings.first(&[], CLIENT)?,
        proof: proof?,
    })
}

fn managed_identity(settings: Settings) -> Principal {
    let url = settings.first(&[], IDENTITY_URL);
    Principal::Managed {
        url: url.unwrap_or_else(|| USUAL_IDENTITY_URL.into()),
        choice: named_identity(settings),
    }
}

/// The parameter that names one of the machine's identities, and its value.
fn named_identity(settings: Settings) -> Option<(&'static str, String)> {
    let named = |parameter: &'static str, variables: &[&str]| {
        settings.first(&[], variables).map(|id| (parameter, id))
    };
    named("msi_res_id", &["AZURE_MSI_RESOURCE_ID"])
        .or_else(|| named("object_id", &["AZURE_OBJECT_ID"]))
        .or_else(|| named("client_id", CLIENT))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn chosen(variables: &str) -> String {
        let pairs = variables
            .split_whitespace()
            .filter_map(|it| it.split_once('='));
        let own = pairs.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let env = Environment::exactly(own.collect(), ".".into());
        let values = BTreeMap::new();
        let settings = Settings {
            values: &values,
            env: &env,
        };
        match StorageLogin::choose(settings) {
            Ok(StorageLogin::Given(credential)) => match *credential {
                AzureCredential::AccessKey(_) => "a key".into(),
                AzureCredential::SASToken(_) => "a SAS token".into(),
                AzureCredential::BearerToken(_) => "a token".into(),
            },
            Ok(StorageLogin::Entra(login)) => login.0.to_string(),
            Err(doubt) => doubt.to_string(),
        }
    }

    #[test]
    fn variables_choose_the_login() {
        let application = "AZURE_TENANT_ID=t AZURE_CLIENT_ID=c";
        let backends = "ARM_TENANT_ID=t ARM_CLIENT_ID=c ARM_CLIENT_SECRET=s";
        for (common, own, login) in [
            ("", "", "the Azure CLI"),
            ("", "ARM_ACCESS_KEY=a2V5", "the Azure CLI"),
            ("", "ARM_USE_MSI=true", "a managed identity"),
            ("", "AZURE_STORAGE_TOKEN=t", "a token"),
            ("", "AZURE_STORAGE_SAS_TOKEN=sig=s", "a SAS token"),
            (
                "",
                "AZURE_CREDENTIAL_TYPE=managed_identity",
                "a managed identity",
            ),
            (
                "",
                "AZURE_CREDENTIAL_TYPE=other",
                "`AZURE_CREDENTIAL_TYPE` is not valid",
            ),
            (backends, "", "a client secret"),
            (backends, "AZURE_STORAGE_ACCOUNT_KEY=a2V5", "a key"),
            (application, "", "a managed identity"),
            (application, "AZURE_CLIENT_SECRET=s", "a client secret"),
            (application, "AZURE_FEDERATED_TOKEN_FILE=token", "OIDC"),
            (application, "AZURE_USE_AZURE_CLI=true", "the Azure CLI"),
        ] {
            assert_eq!(chosen(&format!("{common} {own}")), login, "{common} {own}");
        }
    }
}
