//! Gives the shared cache's clients the logins that `cloud` chooses. They never choose their own.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use object_store::CredentialProvider;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use url::Url;

use crate::cloud::aws::Aws;
use crate::cloud::azure::StorageLogin;
use crate::cloud::{Doubt, Environment, Settings, google};

type Values = BTreeMap<String, Option<String>>;

/// The URL's query may give a `region` and a `profile`.
pub fn for_s3(
    mut builder: AmazonS3Builder,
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
    let aws = Aws::without_engine(settings, "us-east-1")?.asking_the_cli();
    let variables = ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"];
    if let Some(endpoint) = aws
        .endpoint_of_profile()
        .filter(|_| env.lacks(&variables).is_ok())
    {
        builder = builder.with_endpoint(endpoint);
    }
    let login = aws.login()?;
    let env = env.clone();
    let credentials = Renewing::start(move || login.credential(&env))?;
    Ok(builder
        .with_region(aws.region)
        .with_credentials(credentials))
}

pub fn for_gcs(
    builder: GoogleCloudStorageBuilder,
    env: &Environment,
) -> Result<GoogleCloudStorageBuilder, Doubt> {
    let values = Values::new();
    let login = google::Login::without_engine(Settings {
        values: &values,
        env,
    })?;
    let env = env.clone();
    let credential = move || {
        let bearer = login.token(&env)?;
        Ok(Arc::new(GcpCredential { bearer }))
    };
    Ok(builder.with_credentials(Renewing::start(credential)?))
}

pub fn for_azure(
    builder: MicrosoftAzureBuilder,
    env: &Environment,
) -> Result<MicrosoftAzureBuilder, Doubt> {
    let values = Values::new();
    let settings = Settings {
        values: &values,
        env,
    };
    // The emulator's key is public, and a request without a signature needs none.
    for variable in ["AZURE_STORAGE_USE_EMULATOR", "AZURE_SKIP_SIGNATURE"] {
        if settings.is_on(variable, &[variable])? {
            return Ok(builder);
        }
    }
    let login = StorageLogin::choose(settings)?;
    let env = env.clone();
    Ok(builder.with_credentials(Renewing::start(move || login.credential(&env))?))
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
