//! An `azurerm` backend's container. Where the login reaches Resource Manager, also its storage
//! account and resource group.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::answers::{finish, refusal, settled, succeeded, text};
use super::store::needs_location;
use super::{Presence, Store};
use crate::base::{Diagnostic, Result};
use crate::cloud::azure::{Account, STORAGE_API};
use crate::cloud::{Answer, Environment, Settings, object_url, request, send};

const GROUP_API: &str = "2021-04-01";
const BLOB_SERVICE: &str = "/blobServices/default";

pub fn stores<'a>(
    settings: Settings<'a>,
    location: Option<&'a str>,
) -> Result<Vec<Box<dyn Store + 'a>>> {
    let client = Client {
        account: Account::choose(settings)?,
        env: settings.env,
    };
    let mut stores: Vec<Box<dyn Store>> = Vec::new();
    if client.account.is_manageable() {
        let client = client.clone();
        stores.push(Box::new(StorageAccount { client, location }));
    }
    let name = settings.required("container_name", &[])?;
    stores.push(Box::new(Container { name, client }));
    Ok(stores)
}

#[derive(Clone)]
struct Client<'a> {
    account: Account,
    env: &'a Environment,
}

impl Client<'_> {
    /// `path` starts at the account. With a body it is a `PUT`.
    fn manage(&self, path: &str, body: Option<Value>) -> Result<Answer> {
        let path = self.account.path_in_group() + path;
        self.ask_manager(&path, STORAGE_API, body)
    }

    fn ask_manager(&self, path: &str, api: &str, body: Option<Value>) -> Result<Answer> {
        let method = if body.is_some() {
            Method::PUT
        } else {
            Method::GET
        };
        Ok(self.account.manage(method, path, api, body, self.env)?)
    }
}

/// A missing subscription is a 404 too.
fn is_not_found(answer: &Answer) -> bool {
    let body = text(answer);
    let codes = [
        "\"ResourceNotFound\"",
        "\"ResourceGroupNotFound\"",
        "\"ParentResourceNotFound\"",
        "\"StorageAccountNotFound\"",
        "ContainerNotFound",
    ];
    answer.status() == StatusCode::NOT_FOUND && codes.iter().any(|code| body.contains(code))
}

fn properties(answer: &Answer) -> Value {
    let resource: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
    resource["properties"].clone()
}

struct StorageAccount<'a> {
    client: Client<'a>,
    location: Option<&'a str>,
}

impl StorageAccount<'_> {
    fn lacks_group(&self) -> Result<bool> {
        Ok(is_not_found(&self.client.ask_manager("", GROUP_API, None)?))
    }
}

impl Store for StorageAccount<'_> {
    fn name(&self) -> String {
        format!("the storage account {}", self.client.account.name)
    }

    fn look(&self) -> Result<Presence> {
        let account = &self.client.account;
        let answer = self.client.manage("", None)?;
        if is_not_found(&answer) {
            let new = if self.lacks_group()? { "new " } else { "" };
            return Ok(Presence::Missing(format!(
                "in {} and the {new}resource group {}, with {account}\nversioned, encrypted with \
                 Microsoft's own keys, no anonymous access, locally redundant",
                self.location.ok_or_else(needs_location)?,
                account.resource_group.as_deref().unwrap_or_default(),
            )));
        }
        // A login that may use only the blobs: the container's answer tells whether it exists.
        if answer.status() == StatusCode::FORBIDDEN {
            return Ok(Presence::Present);
        }
        succeeded(answer)?;
        let service = self.client.manage(BLOB_SERVICE, None)?;
        if service.status().is_success() && properties(&service)["isVersioningEnabled"] != true {
            return Ok(Presence::Unversioned);
        }
        Ok(Presence::Present)
    }

    fn create(&self) -> Result<()> {
        let client = &self.client;
        if self.lacks_group()? {
            let group = json!({"location": self.location});
            succeeded(client.ask_manager("", GROUP_API, Some(group))?)?;
        }
        let account = json!({
            "location": self.location,
            "kind": "StorageV2",
            "sku": {"name": "Standard_LRS"},
            "properties": {
                "allowBlobPublicAccess": false,
                "minimumTlsVersion": "TLS1_2",
                "supportsHttpsTrafficOnly": true,
            },
        });
        let create = || client.manage("", Some(account.clone()));
        let is_unregistered =
            |answer: &Answer| text(answer).contains("MissingSubscriptionRegistration");
        let mut answer = create()?;
        if is_unregistered(&answer) {
            succeeded(client.account.register_storage(client.env)?)?;
            answer = settled(300, create, is_unregistered)?;
        }
        succeeded(answer)?;
        let version = || {
            let is_pending = |answer: &Answer| {
                let is_ready = properties(answer)["provisioningState"] == "Succeeded";
                is_not_found(answer) || answer.status().is_success() && !is_ready
            };
            settled(300, || client.manage("", None), is_pending)?;
            let service = json!({"properties": {"isVersioningEnabled": true}});
            succeeded(client.manage(BLOB_SERVICE, Some(service))?)
        };
        finish(&[("switch versioning on", &version)])
    }
}

struct Container<'a> {
    name: String,
    client: Client<'a>,
}

impl Container<'_> {
    fn ask_blob_server(&self, method: Method) -> Result<Answer> {
        let Client { account, env } = &self.client;
        let mut url = object_url(&account.blob_server(), &self.name)?;
        let query = match method {
            // A SAS for one container may list it, and not read its properties.
            Method::GET => "restype=container&comp=list&maxresults=1",
            _ => "restype=container",
        };
        url.set_query(Some(query));
        let mut request = request(method, &url, &[], String::new())?;
        account.authorize(&mut request, env)?;
        send(request, env).map_err(|why| {
            Diagnostic::from(why).hint(
                "if the storage account is missing too, give the backend `resource_group_name` \
                 and an Entra ID login",
            )
        })
    }

    /// `None` where the login does not reach Resource Manager.
    fn ask_manager(&self, body: Option<Value>) -> Result<Option<Answer>> {
        if !self.client.account.is_manageable() {
            return Ok(None);
        }
        let path = format!("{BLOB_SERVICE}/containers/{}", self.name);
        let answer = self.client.manage(&path, body)?;
        Ok((answer.status() != StatusCode::FORBIDDEN).then_some(answer))
    }
}

impl Store for Container<'_> {
    fn name(&self) -> String {
        format!("the container {}/{}", self.client.account.name, self.name)
    }

    fn look(&self) -> Result<Presence> {
        let answer = match self.ask_manager(None)? {
            Some(answer) => answer,
            None => self.ask_blob_server(Method::GET)?,
        };
        if is_not_found(&answer) {
            return Ok(Presence::Missing(format!(
                "with {}\nprivate; its account decides on versioning and encryption",
                self.client.account
            )));
        }
        if !answer.status().is_success() {
            return Err(refusal(&answer));
        }
        Ok(Presence::Present)
    }

    fn create(&self) -> Result<()> {
        let private = json!({"properties": {"publicAccess": "None"}});
        let answer = match self.ask_manager(Some(private))? {
            Some(answer) => answer,
            None => self.ask_blob_server(Method::PUT)?,
        };
        succeeded(answer).map(drop)
    }
}
