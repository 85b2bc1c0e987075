//! Azure: which login an `azurerm` backend makes for its storage account, and requests that are
//! authorised with it.

mod endpoints;
mod entra;
mod parse;
mod storage_login;

use std::fmt;
use std::sync::{Arc, LazyLock};

use http::Method;
use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential, split_sas};
use object_store::client::HttpRequest;
use parse::json_of;
use serde_json::Value;

use self::endpoints::Endpoints;
use self::entra::{Principal, STORAGE_RESOURCE};
use super::logins::{Granted, Logins};
use super::{Answer, Doubt, Environment, Settings, object_url, request, send};

pub use self::storage_login::StorageLogin;

pub const STORAGE_API: &str = "2023-01-01";

#[derive(Clone, PartialEq, Eq, Hash)]
enum Login {
    Key(String),
    Sas(String),
    Token(Principal),
    /// The principal asks Resource Manager for the account's key.
    ListedKey(Principal),
}

/// A storage account, and the login for it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Account {
    pub name: String,
    pub resource_group: Option<String>,
    subscription: Option<String>,
    endpoints: Endpoints,
    login: Login,
}

impl Account {
    pub fn choose(settings: Settings) -> Result<Account, Doubt> {
        let name = settings.required("storage_account_name", &[])?;
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(Doubt::invalid("storage_account_name"));
        }
        let login = if let Some(key) = settings.first(&["access_key"], &["ARM_ACCESS_KEY"]) {
            Login::Key(key)
        } else if let Some(token) = settings.first(&["sas_token"], &["ARM_SAS_TOKEN"]) {
            Login::Sas(token)
        } else if settings.is_on("use_azuread_auth", &["ARM_USE_AZUREAD"])? {
            Login::Token(Principal::choose(settings)?)
        } else {
            settings.required("resource_group_name", &[])?;
            Login::ListedKey(Principal::choose(settings)?)
        };
        Ok(Account {
            name,
            resource_group: settings.get("resource_group_name"),
            subscription: settings.first(&["subscription_id"], &["ARM_SUBSCRIPTION_ID"]),
            endpoints: Endpoints::choose(settings)?,
            login,
        })
    }

    pub fn blob_server(&self) -> String {
        format!("https://{}.blob.{}", self.name, self.endpoints.storage)
    }

    /// Logs in, unless that has been done.
    pub fn authorize(&self, request: &mut HttpRequest, env: &Environment) -> Result<(), Doubt> {
        AzureAuthorizer::new(&*self.credential(env)?, &self.name)
            .try_authorize(request)
            .map_err(|_| Doubt::new("the request cannot be signed"))
    }

    fn credential(&self, env: &Environment) -> Result<Arc<AzureCredential>, Doubt> {
        let of_key = |key: &str| {
            let key = AzureAccessKey::try_new(key).map_err(|_| Doubt::invalid("access_key"));
            key.map(AzureCredential::AccessKey)
        };
        Ok(Arc::new(match &self.login {
            Login::Key(key) => of_key(key)?,
            Login::Sas(token) => {
                let pairs = split_sas(token).map_err(|_| Doubt::invalid("sas_token"))?;
                AzureCredential::SASToken(pairs)
            }
            Login::Token(principal) => {
                let token = principal.token(&self.endpoints, STORAGE_RESOURCE, env)?;
                AzureCredential::BearerToken(token.value)
            }
            Login::ListedKey(_) => of_key(&self.listed_key(env)?)?,
        }))
    }

    fn listed_key(&self, env: &Environment) -> Result<String, Doubt> {
        static KEYS: LazyLock<Logins<Account, String>> = LazyLock::new(Logins::new);
        KEYS.get(self, || {
            let path = format!("{}/listKeys", self.path_in_group());
            let answer = self.manage(Method::POST, &path, STORAGE_API, None, env)?;
            let keys = json_of(&answer, "the list of the account's keys")?;
            let key = keys["keys"][0]["value"].as_str();
            Ok(Granted {
                value: key.unwrap_or_default().to_owned(),
                expires: None,
            })
        })
    }

    pub fn path_in_group(&self) -> String {
        format!("/providers/Microsoft.Storage/storageAccounts/{}", self.name)
    }

    /// Whether [`manage`](Account::manage) has a login and a resource group.
    pub fn is_manageable(&self) -> bool {
        self.resource_group.is_some() && matches!(self.login, Login::Token(_) | Login::ListedKey(_))
    }

    /// Asks Resource Manager. `path` starts at the resource group.
    pub fn manage(
        &self,
        method: Method,
        path: &str,
        api_version: &str,
        body: Option<Value>,
        env: &Environment,
    ) -> Result<Answer, Doubt> {
        let group = self
            .resource_group
            .as_ref()
            .ok_or_else(|| Doubt::new("`resource_group_name` is not set"))?;
        self.ask_manager(
            method,
            &format!("resourceGroups/{group}{path}"),
            api_version,
            body,
            env,
        )
    }

    /// A new subscription can make no storage account before this.
    pub fn register_storage(&self, env: &Environment) -> Result<Answer, Doubt> {
        self.ask_manager(
            Method::POST,
            "providers/Microsoft.Storage/register",
            "2021-04-01",
            None,
            env,
        )
    }

    /// `path` starts at the subscription.
    fn ask_manager(
        &self,
        method: Method,
        path: &str,
        api_version: &str,
        body: Option<Value>,
        env: &Environment,
    ) -> Result<Answer, Doubt> {
        let (Login::Token(principal) | Login::ListedKey(principal)) = &self.login else {
            return Err(Doubt::new("there is no login for Resource Manager"));
        };
        let token = principal.token(&self.endpoints, &self.endpoints.audience, env)?;
        let subscription = self.subscription.clone().or(token.subscription);
        let subscription =
            subscription.ok_or_else(|| Doubt::new("`subscription_id` is not set"))?;
        let path = format!("subscriptions/{subscription}/{path}");
        let mut url = object_url(&self.endpoints.resource_manager, &path)?;
        url.set_query(Some(&format!("api-version={api_version}")));
        let bearer = format!("Bearer {}", token.value);
        let headers = [
            ("authorization", bearer.as_str()),
            ("content-type", "application/json"),
        ];
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        Ok(send(request(method, &url, &headers, body)?, env)?)
    }
}

/// Names the login.
impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.login {
            Login::Key(_) => f.write_str("an access key"),
            Login::Sas(_) => f.write_str("a SAS token"),
            Login::Token(principal) => principal.fmt(f),
            Login::ListedKey(principal) => write!(f, "the account's key, listed with {principal}"),
        }
    }
}
