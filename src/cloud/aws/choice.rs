//! The order in which the engines look for AWS credentials, which is that of `aws-sdk-go-base` and
//! AWS's Go library. Nothing here touches a network.

use std::time::Duration;

use super::login::{Keys, Role};
use super::profiles::Profile;
use super::{Aws, Login, Service};
use crate::base::shell_word;
use crate::cloud::Doubt;

const CONTAINER_SERVER: &str = "http://169.254.170.2";
/// Longer chains of `source_profile` are taken for cycles.
const LONGEST_CHAIN: usize = 10;

impl Aws<'_> {
    pub fn login(&self) -> Result<Login, Doubt> {
        let mut login = self.first_login()?;
        if let Some(role) = self.role_in_settings()? {
            login = Login::Assumed {
                source: Box::new(login),
                role,
            };
        }
        self.check_account(&login)?;
        Ok(login)
    }

    fn first_login(&self) -> Result<Login, Doubt> {
        let settings = self.settings;
        let env = settings.env;
        if settings
            .first(&["access_key", "secret_key", "token"], &[])
            .is_some()
        {
            return Ok(Login::Keys(Keys {
                id: settings.required("access_key", &[])?,
                secret: settings.required("secret_key", &[])?,
                token: settings.get("token"),
            }));
        }
        if !settings.map("assume_role_with_web_identity").is_empty() {
            return self.web_identity_in_settings();
        }
        if settings.get("profile").is_none() {
            if let Some(keys) = self.keys_in_environment() {
                return Ok(Login::Keys(keys));
            }
            let variable = "AWS_WEB_IDENTITY_TOKEN_FILE";
            if let Some(file) = env.get(variable) {
                let arn = env.get("AWS_ROLE_ARN");
                let mut role = self.role(arn.ok_or_else(|| Doubt::invalid("AWS_ROLE_ARN"))?)?;
                role.session_name = env.get("AWS_ROLE_SESSION_NAME");
                let token = env.read(variable, &file)?;
                return Ok(Login::WebIdentity { role, token });
            }
        }
        let login = self.of_profile(&self.profile, 0);
        let Some(profile) = self
            .profiles
            .get(&self.profile)
            .filter(|_| self.may_ask_cli)
        else {
            return login;
        };
        let works = |login: Login| login.credential(env).map(|_| login);
        match login {
            // Its token may only be due for renewal.
            Ok(login) if profile.has("sso_session") || profile.has("source_profile") => {
                works(login)
            }
            other => other,
        }
        .or_else(|doubt| works(self.of_cli()).map_err(|_| doubt))
    }

    fn of_cli(&self) -> Login {
        Login::Process {
            line: format!(
                "aws configure export-credentials --format process --profile {}",
                shell_word(&self.profile)
            ),
            variables: self.settings.env.own.clone(),
        }
    }

    fn keys_in_environment(&self) -> Option<Keys> {
        let variable = |names: &[&str]| self.settings.first(&[], names);
        Some(Keys {
            id: variable(&["AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"])?,
            secret: variable(&["AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY"])?,
            token: variable(&["AWS_SESSION_TOKEN"]),
        })
    }

    /// `depth` counts the `source_profile`s that led here.
    fn of_profile(&self, name: &str, depth: usize) -> Result<Login, Doubt> {
        let profile = match self.profiles.get(name) {
            Some(profile) if depth < LONGEST_CHAIN => profile,
            None if depth == 0 => return self.of_machine(),
            _ => return Err(Doubt::invalid("source_profile")),
        };
        let keys = keys_of(profile)?;
        // A source's own keys end the chain, whatever role it names.
        if let Some(keys) = keys.clone().filter(|_| depth > 0) {
            return Ok(Login::Keys(keys));
        }
        if let Some(key) = ["mfa_serial", "login_session"]
            .iter()
            .find(|key| profile.has(key))
        {
            return Err(Doubt::unfollowed(key));
        }
        let role = self.role_of(profile)?;
        let source = if let Some(source) = profile.get("source_profile")? {
            if role.is_none() {
                return Err(Doubt::invalid("source_profile"));
            }
            self.of_profile(&source, depth + 1)?
        } else if let Some(keys) = keys {
            Login::Keys(keys)
        } else if let Some(source) = profile.get("credential_source")? {
            self.of_credential_source(&source)?
        } else if let Some(file) = profile.get("web_identity_token_file")? {
            return Ok(Login::WebIdentity {
                role: role.ok_or_else(|| Doubt::invalid("role_arn"))?,
                token: self.settings.env.read("web_identity_token_file", &file)?,
            });
        } else if profile.has("sso_session") || profile.has("sso_start_url") {
            self.sso(name, profile)?
        } else if let Some(line) = profile.get("credential_process")? {
            self.process(line)?
        } else if depth == 0 {
            self.of_machine()?
        } else {
            return Err(Doubt::invalid("source_profile"));
        };
        Ok(match role {
            Some(role) => Login::Assumed {
                source: Box::new(source),
                role,
            },
            None => source,
        })
    }

    fn of_credential_source(&self, source: &str) -> Result<Login, Doubt> {
        let login = match source {
            "Environment" => self.keys_in_environment().map(Login::Keys),
            "EcsContainer" => self.container()?,
            "Ec2InstanceMetadata" => Some(self.instance()?),
            _ => None,
        };
        login.ok_or_else(|| Doubt::invalid("credential_source"))
    }

    fn sso(&self, name: &str, profile: &Profile) -> Result<Login, Doubt> {
        let settings = self.settings;
        let listed = settings.list("shared_config_files").pop();
        let file = listed
            .or_else(|| settings.first(&[], &["AWS_SHARED_CONFIG_FILE", "AWS_CONFIG_FILE"]))
            .unwrap_or_else(|| "~/.aws/config".into());
        let required = |key| profile.get(key)?.ok_or_else(|| Doubt::invalid(key));
        Ok(Login::Sso {
            profile: name.to_owned(),
            config_file: settings.env.path(&file),
            account: required("sso_account_id")?,
            role_name: required("sso_role_name")?,
            endpoint: settings.first(&["endpoints.sso"], &["AWS_ENDPOINT_URL_SSO"]),
        })
    }

    fn process(&self, line: String) -> Result<Login, Doubt> {
        // Such a program may be another in each unit's directory.
        let is_relative = |word: &str| word.starts_with("./") || word.starts_with("../");
        if line.split_whitespace().any(is_relative) {
            return Err(Doubt::new("`credential_process` names a relative path"));
        }
        Ok(Login::Process {
            line,
            variables: self.settings.env.own.clone(),
        })
    }

    fn of_machine(&self) -> Result<Login, Doubt> {
        match self.container()? {
            Some(login) => Ok(login),
            None => self.instance(),
        }
    }

    fn container(&self) -> Result<Option<Login>, Doubt> {
        let env = self.settings.env;
        let relative = env.get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
        let url = match (relative, env.get("AWS_CONTAINER_CREDENTIALS_FULL_URI")) {
            (None, None) => return Ok(None),
            (Some(path), None) => format!("{CONTAINER_SERVER}{path}"),
            (None, Some(url)) => url,
            (Some(_), Some(_)) => return Err(Doubt::new("two container endpoints are set")),
        };
        let variable = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";
        let token = match env.get(variable) {
            Some(file) => Some(env.read(variable, &file)?),
            None => env.get("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
        };
        Ok(Some(Login::Container { url, token }))
    }

    fn instance(&self) -> Result<Login, Doubt> {
        let settings = self.settings;
        let disabled = settings.env.get("AWS_EC2_METADATA_DISABLED");
        if disabled.is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || settings.is_on("skip_metadata_api_check", &[])?
        {
            return Err(Doubt::new("there are no AWS credentials"));
        }
        settings
            .env
            .lacks(&["AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"])?;
        let variables = ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_URL"];
        let endpoint = settings.first(&["ec2_metadata_service_endpoint"], &variables);
        if let Some(profile) = self.profiles.get(&self.profile) {
            profile.check_endpoints_among(&[])?;
        }
        Ok(Login::Instance { endpoint })
    }

    fn role(&self, arn: String) -> Result<Role, Doubt> {
        // The engines' first login ignores it, and it may be a server that must see no token.
        if Service::Sts.own_endpoint(self.settings).is_none() {
            self.settings.env.lacks(&["AWS_ENDPOINT_URL"])?;
            if self.endpoint_of_profile().is_some() {
                return Err(Doubt::unfollowed("endpoint_url"));
            }
        }
        let region = self.settings.get("sts_region");
        let region = region.unwrap_or_else(|| self.region.clone());
        Ok(Role {
            arn,
            endpoint: self.endpoint_in(Service::Sts, &region)?,
            region,
            ..Role::default()
        })
    }

    fn role_of(&self, profile: &Profile) -> Result<Option<Role>, Doubt> {
        let Some(arn) = profile.get("role_arn")? else {
            return Ok(None);
        };
        Ok(Some(Role {
            session_name: profile.get("role_session_name")?,
            external_id: profile.get("external_id")?,
            ..self.role(arn)?
        }))
    }

    fn role_in_block(&self, block: &str) -> Result<Role, Doubt> {
        let settings = self.settings;
        let name = |key: &str| format!("{block}.{key}");
        let duration = settings.get(&name("duration"));
        let duration = duration.map(|text| humantime::parse_duration(&text));
        Ok(Role {
            session_name: settings.get(&name("session_name")),
            external_id: settings.get(&name("external_id")),
            duration: duration
                .transpose()
                .map_err(|_| Doubt::invalid(&name("duration")))?,
            policy: settings.get(&name("policy")),
            policy_arns: settings.list(&name("policy_arns")),
            tags: settings.map(&name("tags")),
            ..self.role(settings.required(&name("role_arn"), &[])?)?
        })
    }

    fn role_in_settings(&self) -> Result<Option<Role>, Doubt> {
        let settings = self.settings;
        if !settings.map("assume_role").is_empty() {
            return self.role_in_block("assume_role").map(Some);
        }
        let Some(arn) = settings.get("role_arn") else {
            return Ok(None);
        };
        let seconds = settings.get("assume_role_duration_seconds");
        Ok(Some(Role {
            session_name: settings.get("session_name"),
            external_id: settings.get("external_id"),
            duration: seconds.and_then(|text| text.parse().ok().map(Duration::from_secs)),
            policy: settings.get("assume_role_policy"),
            policy_arns: settings.list("assume_role_policy_arns"),
            tags: settings.map("assume_role_tags"),
            ..self.role(arn)?
        }))
    }

    /// Only OpenTofu completes this block from variables, so that is left to the engine.
    fn web_identity_in_settings(&self) -> Result<Login, Doubt> {
        let settings = self.settings;
        let file = "assume_role_with_web_identity.web_identity_token_file";
        let token = match settings.get("assume_role_with_web_identity.web_identity_token") {
            Some(token) => token,
            None => settings.env.read(file, &settings.required(file, &[])?)?,
        };
        let role = self.role_in_block("assume_role_with_web_identity")?;
        Ok(Login::WebIdentity { role, token })
    }

    fn check_account(&self, login: &Login) -> Result<(), Doubt> {
        let allowed = self.settings.list("allowed_account_ids");
        let forbidden = self.settings.list("forbidden_account_ids");
        if allowed.is_empty() && forbidden.is_empty() {
            return Ok(());
        }
        let Some(account) = login.account().map(str::to_owned) else {
            let why = "the backend limits the accounts, and the login does not name its own";
            return Err(Doubt::new(why));
        };
        if forbidden.contains(&account) || !allowed.is_empty() && !allowed.contains(&account) {
            let why = format!("the backend does not allow the account {account}");
            return Err(Doubt::new(why));
        }
        Ok(())
    }
}

fn keys_of(profile: &Profile) -> Result<Option<Keys>, Doubt> {
    let id = profile.get("aws_access_key_id")?;
    let secret = profile.get("aws_secret_access_key")?;
    let token = profile.get("aws_session_token")?;
    match (id, secret) {
        (Some(id), Some(secret)) => Ok(Some(Keys { id, secret, token })),
        (None, None) => Ok(None),
        _ => Err(Doubt::new("a profile has only half of its keys")),
    }
}
