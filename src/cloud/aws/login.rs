//! An AWS identity, and how its credentials are had.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use object_store::aws::{AwsAuthorizer, AwsCredential};
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, ECSCredentialProvider,
    IMDSv2CredentialProvider, ProcessCredentialProvider, SSOCredentialProvider,
};

use crate::cloud::doubt::fits_a_header;
use crate::cloud::environment::Variables;
use crate::cloud::library::{Failed, Library};
use crate::cloud::logins::{Granted, Logins};
use crate::cloud::{Doubt, Environment, request, send_patiently};

/// As in the engines.
const USUAL_DURATION: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Login {
    Keys(Keys),
    Assumed {
        source: Box<Login>,
        role: Role,
    },
    WebIdentity {
        role: Role,
        token: String,
    },
    Sso {
        profile: String,
        config_file: PathBuf,
        account: String,
        role_name: String,
        endpoint: Option<String>,
    },
    Process {
        line: String,
        variables: Variables,
    },
    Container {
        url: String,
        token: Option<String>,
    },
    Instance {
        endpoint: Option<String>,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    pub token: Option<String>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Role {
    pub arn: String,
    pub session_name: Option<String>,
    pub external_id: Option<String>,
    pub duration: Option<Duration>,
    pub policy: Option<String>,
    pub policy_arns: Vec<String>,
    pub tags: Vec<(String, String)>,
    /// Those of STS.
    pub endpoint: String,
    pub region: String,
}

impl Role {
    fn session_name(&self) -> String {
        self.session_name.as_deref().unwrap_or("tfgraph").into()
    }

    fn seconds(&self) -> u32 {
        let seconds = self.duration.unwrap_or(USUAL_DURATION).as_secs();
        seconds.try_into().unwrap_or(u32::MAX)
    }

    fn parameters(&self) -> String {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([
            ("Action", "AssumeRole"),
            ("Version", "2011-06-15"),
            ("RoleArn", &self.arn),
            ("RoleSessionName", &self.session_name()),
            ("DurationSeconds", &self.seconds().to_string()),
        ]);
        form.extend_pairs(self.external_id.iter().map(|id| ("ExternalId", id)));
        form.extend_pairs(self.policy.iter().map(|policy| ("Policy", policy.trim())));
        for (number, arn) in (1..).zip(&self.policy_arns) {
            form.append_pair(&format!("PolicyArns.member.{number}.arn"), arn);
        }
        for (number, (key, value)) in (1..).zip(&self.tags) {
            form.append_pair(&format!("Tags.member.{number}.Key"), key);
            form.append_pair(&format!("Tags.member.{number}.Value"), value);
        }
        form.finish()
    }

    /// The library refuses ARNs and keys of another form than Amazon's, which AWS's own libraries take from any
    /// server.
    fn assume(&self, source: &AwsCredential, env: &Environment) -> Result<Credential, Failed> {
        let url = url::Url::parse(&self.endpoint).map_err(|_| Failed::OTHERWISE)?;
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        let mut request = request(http::Method::POST, &url, &headers, self.parameters())
            .map_err(|_| Failed::OTHERWISE)?;
        AwsAuthorizer::new(source, "sts", &self.region)
            .try_authorize(&mut request, None)
            .map_err(|_| Failed::OTHERWISE)?;
        let answer = send_patiently(request, env).map_err(|_| Failed::OTHERWISE)?;
        if answer.status() == http::StatusCode::FORBIDDEN {
            return Err(Failed::REFUSED);
        }
        let text = String::from_utf8_lossy(answer.body());
        let document = roxmltree::Document::parse(text.trim()).map_err(|_| Failed::OTHERWISE)?;
        let element = |name: &str| {
            let found = document.descendants().find(|node| node.has_tag_name(name));
            found
                .and_then(|node| node.text())
                .map(str::to_owned)
                .ok_or(Failed::OTHERWISE)
        };
        Ok(Credential {
            access_key_id: element("AccessKeyId")?,
            secret_access_key: element("SecretAccessKey")?,
            session_token: Some(element("SessionToken")?),
            expires_in: Some(
                element("Expiration")?
                    .parse()
                    .map_err(|_| Failed::OTHERWISE)?,
            ),
        })
    }

    fn assume_with_token(&self, token: &str, library: &Library) -> Result<Credential, Failed> {
        let mut provider = AssumeRoleWithWebIdentityCredentialProvider::new()
            .with_role_arn(&self.arn)
            .with_subject_token(token.trim())
            .with_region(self.region.clone())
            .with_sts_endpoint(&self.endpoint)
            .with_role_session_name(self.session_name())
            .with_duration_seconds(self.seconds())
            .with_policy_arns(self.policy_arns.clone());
        if let Some(policy) = &self.policy {
            provider = provider.with_policy(policy.trim().to_owned());
        }
        library.ask(provider)
    }
}

impl Login {
    pub fn credential(&self, env: &Environment) -> Result<Arc<AwsCredential>, Doubt> {
        static LOGINS: LazyLock<Logins<Login, Arc<AwsCredential>>> = LazyLock::new(Logins::new);
        LOGINS.get(self, || {
            let given = self.log_in(&env.for_aws())?;
            let token = given.session_token.as_deref().unwrap_or_default();
            if !fits_a_header(&given.access_key_id) || !fits_a_header(token) {
                return Err(Doubt::new("the AWS credentials are not valid"));
            }
            let credential = AwsCredential {
                key_id: given.access_key_id,
                secret_key: given.secret_access_key,
                token: given.session_token.filter(|token| !token.is_empty()),
            };
            Ok(Granted {
                value: Arc::new(credential),
                expires: given.expires_in.map(|time| time.as_system_time()),
            })
        })
    }

    fn log_in(&self, env: &Environment) -> Result<Credential, Doubt> {
        let given = match self {
            Login::Keys(keys) => Ok(Credential {
                access_key_id: keys.id.clone(),
                secret_access_key: keys.secret.clone(),
                session_token: keys.token.clone(),
                expires_in: None,
            }),
            Login::Assumed { source, role } => role.assume(&*source.credential(env)?, env),
            Login::WebIdentity { role, token } => role.assume_with_token(token, &Library::new(env)),
            Login::Sso {
                profile,
                config_file,
                endpoint,
                ..
            } => {
                let mut env = env.clone();
                let file = config_file.to_string_lossy().into_owned();
                env.own.insert("AWS_CONFIG_FILE".into(), file);
                let mut provider = SSOCredentialProvider::new().with_profile(profile);
                if let Some(endpoint) = endpoint {
                    let server = endpoint.trim_end_matches('/');
                    provider = provider.with_endpoint(format!("{server}/federation/credentials"));
                }
                Library::without_renewal(&env).ask(provider)
            }
            Login::Process { line, .. } => {
                let provider = ProcessCredentialProvider::new().with_command("sh");
                Library::with_shell_line(env, line).ask(provider)
            }
            Login::Container { url, token } => {
                let mut provider = ECSCredentialProvider::new().with_endpoint(url);
                if let Some(token) = token {
                    provider = provider.with_auth_token(token.trim());
                }
                Library::new(env).ask(provider)
            }
            Login::Instance { endpoint } => {
                let mut provider = IMDSv2CredentialProvider::new();
                if let Some(endpoint) = endpoint {
                    provider = provider.with_endpoint(endpoint.trim_end_matches('/'));
                }
                Library::new(env).ask_metadata(provider)
            }
        };
        given.map_err(|failed| failed.of(self))
    }

    /// Where the login itself tells.
    pub fn account(&self) -> Option<&str> {
        match self {
            Login::Assumed { role, .. } | Login::WebIdentity { role, .. } => {
                role.arn.split(':').nth(4)
            }
            Login::Sso { account, .. } => Some(account),
            _ => None,
        }
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Login::Keys(_) => f.write_str("access keys"),
            Login::Assumed { source, role } => {
                write!(f, "the role {}, assumed with {source}", role.arn)
            }
            Login::WebIdentity { role, .. } => {
                write!(f, "the role {}, assumed with a web identity", role.arn)
            }
            Login::Sso { profile, .. } => write!(f, "the SSO profile `{profile}`"),
            Login::Process { .. } => f.write_str("a `credential_process`"),
            Login::Container { .. } => f.write_str("the container's role"),
            Login::Instance { .. } => f.write_str("the instance's role"),
        }
    }
}
