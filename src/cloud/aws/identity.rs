//! A role that a unit's engine runs under, and what AWS says of whoever asks.

use std::collections::BTreeMap;
use std::time::Duration;

use http::Method;
use serde::Serialize;

use super::login::Role;
use super::{Aws, Login, Service};
use crate::cloud::{Doubt, Environment, Settings, request, send_patiently};

const USUAL_REGION: &str = "us-east-1";
const USUAL_SECONDS: u64 = 3600;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct AssumedRole {
    pub arn: String,
    pub seconds: Option<String>,
    pub session_name: Option<String>,
    /// A token, or the path of one.
    pub web_identity: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub enum Fact {
    Account,
    AccountAlias,
    Arn,
    UserId,
}

fn login(aws: &Aws, role: Option<&AssumedRole>) -> Result<Login, Doubt> {
    let Some(given) = role else {
        return aws.login();
    };
    let seconds = given
        .seconds
        .as_ref()
        .map_or(Ok(USUAL_SECONDS), |text| text.parse());
    let role = Role {
        arn: given.arn.clone(),
        session_name: given.session_name.clone(),
        duration: Some(Duration::from_secs(
            seconds.map_err(|_| Doubt::invalid("the role's duration"))?,
        )),
        endpoint: aws.endpoint(Service::Sts)?,
        region: aws.region.clone(),
        ..Role::default()
    };
    Ok(match &given.web_identity {
        Some(token) => Login::WebIdentity {
            role,
            token: aws.settings.env.file_or_text(token.clone()),
        },
        None => Login::Assumed {
            source: Box::new(aws.login()?),
            role,
        },
    })
}

impl AssumedRole {
    /// The variables that give a program the role.
    pub fn variables(&self, env: &Environment) -> Result<Vec<(String, String)>, Doubt> {
        let values = BTreeMap::new();
        let aws = Aws::new(
            Settings {
                values: &values,
                env,
            },
            USUAL_REGION,
        )?
        .asking_the_cli();
        let credential = login(&aws, Some(self))?.credential(env)?;
        let token = credential.token.clone().unwrap_or_default();
        let variables = [
            ("AWS_ACCESS_KEY_ID", credential.key_id.clone()),
            ("AWS_SECRET_ACCESS_KEY", credential.secret_key.clone()),
            ("AWS_SESSION_TOKEN", token.clone()),
            ("AWS_SECURITY_TOKEN", token),
        ];
        Ok(variables
            .map(|(name, value)| (name.to_owned(), value))
            .into())
    }
}

impl Aws<'_> {
    pub fn account_of(&self, login: &Login) -> Result<String, Doubt> {
        Fact::Account.ask_as(self.clone(), login)
    }
}

impl Fact {
    /// An account without an alias has an empty one.
    pub fn ask(self, role: Option<&AssumedRole>, env: &Environment) -> Result<String, Doubt> {
        let values = BTreeMap::new();
        let aws = Aws::new(
            Settings {
                values: &values,
                env,
            },
            USUAL_REGION,
        )?
        .asking_the_cli();
        let login = login(&aws, role)?;
        self.ask_as(aws, &login)
    }

    fn ask_as(self, mut aws: Aws, login: &Login) -> Result<String, Doubt> {
        let identity = "Action=GetCallerIdentity&Version=2011-06-15";
        let (service, action, element) = match self {
            Fact::Account => (Service::Sts, identity, "Account"),
            Fact::Arn => (Service::Sts, identity, "Arn"),
            Fact::UserId => (Service::Sts, identity, "UserId"),
            Fact::AccountAlias => (
                Service::Iam,
                "Action=ListAccountAliases&Version=2010-05-08",
                "member",
            ),
        };
        let mut endpoint = aws.endpoint(service)?;
        // IAM has one endpoint for all the usual regions.
        if self == Fact::AccountAlias
            && !aws.region.starts_with("cn-")
            && !aws.region.contains("-gov-")
        {
            endpoint = endpoint.replace(&format!("iam.{}.", aws.region), "iam.");
            aws.region = USUAL_REGION.into();
        }
        let url = url::Url::parse(&endpoint).map_err(|_| Doubt::invalid("endpoint"))?;
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        let mut request = request(Method::POST, &url, &headers, action.into())?;
        aws.sign(login, service, &mut request)?;
        let answer = send_patiently(request, &aws.settings.env.for_aws())?;
        let text = String::from_utf8_lossy(answer.body());
        let document = roxmltree::Document::parse(text.trim())
            .ok()
            .filter(|_| answer.status().is_success());
        let document = document.ok_or_else(|| {
            Doubt::new(format!("{} answered {}", service.name(), answer.status()))
        })?;
        let found = document
            .descendants()
            .find(|node| node.has_tag_name(element));
        match found.and_then(|node| node.text()) {
            Some(text) => Ok(text.to_owned()),
            None if self == Fact::AccountAlias => Ok(String::new()),
            None => Err(Doubt::new(format!("the answer of sts has no {element}"))),
        }
    }
}
