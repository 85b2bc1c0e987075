//! The servers of one of Azure's clouds.

use std::sync::LazyLock;

use http::Method;
use serde_json::Value;

use super::parse::{json_of, parse_url};
use crate::cloud::logins::{Granted, Logins};
use crate::cloud::{Doubt, Environment, Settings, request, send};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Endpoints {
    pub login: String,
    pub resource_manager: String,
    /// What a token for Resource Manager is asked for.
    pub audience: String,
    /// What a CI system's token is asked for.
    pub exchange_audience: &'static str,
    /// A domain.
    pub storage: String,
}

const USUAL_EXCHANGE: &str = "api://AzureADTokenExchange";

impl Endpoints {
    pub fn choose(settings: Settings) -> Result<Endpoints, Doubt> {
        // Only Terraform reads these.
        let variables = ["ARM_METADATA_HOSTNAME", "ARM_USE_DNS_ZONE_ENDPOINT"];
        settings.env.lacks(&variables)?;
        if let Some(host) = settings.first(&["metadata_host"], &["ARM_METADATA_HOST"]) {
            return Endpoints::of_host(&host, settings.env);
        }
        let name = settings.first(&["environment"], &["ARM_ENVIRONMENT"]);
        Endpoints::of_cloud(name.as_deref())
    }

    /// `None` is the public cloud.
    pub fn of_cloud(name: Option<&str>) -> Result<Endpoints, Doubt> {
        let (login, manager, storage, exchange_audience) = match name {
            None | Some("public" | "global") => (
                "login.microsoftonline.com",
                "management.azure.com",
                "core.windows.net",
                USUAL_EXCHANGE,
            ),
            Some("usgovernment") => (
                "login.microsoftonline.us",
                "management.usgovcloudapi.net",
                "core.usgovcloudapi.net",
                "api://AzureADTokenExchangeUSGov",
            ),
            Some("china") => (
                "login.chinacloudapi.cn",
                "management.chinacloudapi.cn",
                "core.chinacloudapi.cn",
                "api://AzureADTokenExchangeChina",
            ),
            Some(_) => return Err(Doubt::unfollowed("environment")),
        };
        Ok(Endpoints {
            login: format!("https://{login}"),
            resource_manager: format!("https://{manager}"),
            audience: format!("https://{manager}"),
            exchange_audience,
            storage: storage.into(),
        })
    }

    fn of_host(host: &str, env: &Environment) -> Result<Endpoints, Doubt> {
        static ASKED: LazyLock<Logins<String, Endpoints>> = LazyLock::new(Logins::new);
        let url = format!("https://{host}/metadata/endpoints?api-version=2022-09-01");
        ASKED.get(&url, || {
            let url = parse_url(&url, "metadata_host")?;
            let answer = send(request(Method::GET, &url, &[], String::new())?, env)?;
            let cloud = json_of(&answer, "the cloud's endpoints")?;
            let text = |value: &Value| match value.as_str() {
                Some(text) => Ok(text.trim_end_matches('/').to_owned()),
                None => Err(Doubt::invalid("metadata_host")),
            };
            let value = Endpoints {
                login: text(&cloud["authentication"]["loginEndpoint"])?,
                resource_manager: text(&cloud["resourceManager"])?,
                audience: text(&cloud["authentication"]["audiences"][0])?,
                exchange_audience: USUAL_EXCHANGE,
                storage: text(&cloud["suffixes"]["storage"])?,
            };
            Ok(Granted {
                value,
                expires: None,
            })
        })
    }
}
