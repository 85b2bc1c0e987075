//! Gives the shared cache's clients the logins that the backends have.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use object_store::CredentialProvider;
use object_store::aws::AmazonS3Builder;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use url::Url;

use crate::cloud::aws::{Aws, Login};
use crate::cloud::{Doubt, Environment, Settings, azure, google};

type Values = BTreeMap<String, Option<String>>;

/// The URL's query may give a `region` and a `profile`.
pub fn for_s3(
    builder: AmazonS3Builder,
    url: &Url,
    env: &Environment,
) -> Result<AmazonS3Builder, Doubt> {
    let pairs = url.query_pairs();
    let values: Values = pairs
        .map(|(name, value)| (name.into(), Some(value.into())))
        .collect();
    let settings = Settings {
        values: &values,
        env,
    };
    settings.are_among(&["region", "profile"])?;
    let chosen = Aws::new(settings, "us-east-1").and_then(|aws| Ok((aws.login()?, aws.region)));
    let (login, region) = match chosen {
        // The client has variables of its own for this.
        Ok((Login::Instance { endpoint: None }, region)) => return Ok(builder.with_region(region)),
        Ok(chosen) => chosen,
        // The client takes these variables by itself.
        Err(_) if settings.get("profile").is_none() && has_plain_aws_login(env) => {
            return Ok(match settings.get("region") {
                Some(region) => builder.with_region(region),
                None => builder,
            });
        }
        Err(doubt) => return Err(doubt),
    };
    let env = env.clone();
    let credentials = Renewing::start(move || login.credential(&env))?;
    Ok(builder.with_region(region).with_credentials(credentials))
}

fn has_plain_aws_login(env: &Environment) -> bool {
    let has = |name| env.get(name).is_some();
    has("AWS_ACCESS_KEY_ID") || has("AWS_WEB_IDENTITY_TOKEN_FILE") && has("AWS_ROLE_ARN")
}

pub fn for_gcs(
    builder: GoogleCloudStorageBuilder,
    env: &Environment,
) -> Result<GoogleCloudStorageBuilder, Doubt> {
    let own_keys = [
        GoogleConfigKey::ServiceAccount,
        GoogleConfigKey::ServiceAccountKey,
    ];
    let has_own_login = own_keys
        .iter()
        .any(|key| builder.get_config_value(key).is_some());
    let values = Values::new();
    let login = match google::Login::choose(Settings {
        values: &values,
        env,
    }) {
        Ok(login) if !has_own_login => login,
        _ => return Ok(builder),
    };
    let env = env.clone();
    let credential = move || {
        let bearer = login.token(&env)?;
        Ok(Arc::new(GcpCredential { bearer }))
    };
    Ok(builder.with_credentials(Renewing::start(credential)?))
}

/// `ARM_*` variables count where no `AZURE_*` variable gives a login. A key or a SAS token among
/// them is for the states' account, which may be another.
pub fn for_azure(
    builder: MicrosoftAzureBuilder,
    env: &Environment,
) -> Result<MicrosoftAzureBuilder, Doubt> {
    let own_keys = [
        AzureConfigKey::AccessKey,
        AzureConfigKey::SasKey,
        AzureConfigKey::Token,
        AzureConfigKey::ClientId,
        AzureConfigKey::MsiEndpoint,
        AzureConfigKey::ObjectId,
        AzureConfigKey::MsiResourceId,
        AzureConfigKey::CredentialType,
    ];
    let has_own_login = own_keys
        .iter()
        .any(|key| builder.get_config_value(key).is_some());
    if has_own_login || env.get("AZURE_USE_AZURE_CLI").is_some() {
        return Ok(builder);
    }
    let values = Values::new();
    let settings = Settings {
        values: &values,
        env,
    };
    let Some(application) = azure::Application::choose(settings) else {
        return Ok(builder);
    };
    let env = env.clone();
    let credentials = Renewing::start(move || application.storage_credential(&env))?;
    Ok(builder.with_credentials(credentials))
}

type LogIn<T> = dyn Fn() -> Result<Arc<T>, Doubt> + Send + Sync;

/// Asks for the credential before each request. `cloud` keeps it until it expires.
struct Renewing<T>(Arc<LogIn<T>>);

impl<T> Renewing<T> {
    /// The first login may take a person's time, which no request's deadline allows for.
    fn start(
        log_in: impl Fn() -> Result<Arc<T>, Doubt> + Send + Sync + 'static,
    ) -> Result<Arc<Renewing<T>>, Doubt> {
        log_in()?;
        Ok(Arc::new(Renewing(Arc::new(log_in))))
    }
}

impl<T> fmt::Debug for Renewing<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Renewing")
    }
}

impl<T: Send + Sync + 'static> CredentialProvider for Renewing<T> {
    type Credential = T;

    fn get_credential<'s: 'f, 'f>(&'s self) -> BoxFuture<'f, object_store::Result<Arc<T>>> {
        let log_in = self.0.clone();
        let ask = async move {
            let asked = tokio::task::spawn_blocking(move || log_in()).await?;
            asked.map_err(|doubt| object_store::Error::Generic {
                store: "login",
                source: doubt.into(),
            })
        };
        ask.boxed()
    }
}
