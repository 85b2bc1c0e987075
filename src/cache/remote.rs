//! From a cache's URL to its object store. It does not know what is stored there.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Certificate, ClientOptions, HeaderMap, ObjectStore, RetryConfig};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::chunked::WithLengths;
use super::logins;
use crate::base::{Diagnostic, Result};
use crate::cloud::{Environment, client_options};

pub(super) type Variables = BTreeMap<String, String>;

pub(super) struct Remote {
    url: Url,
    env: Variables,
    /// Where our part of the store begins.
    pub prefix: Path,
}

impl Remote {
    pub fn new(url: &str, env: Variables) -> Result<Remote> {
        let is_known = |url: &Url| match url.scheme() {
            "file" => !url.has_host(),
            scheme => url.has_host() && ["s3", "gs", "az", "http", "https"].contains(&scheme),
        };
        let parsed = Url::parse(url).ok().filter(is_known);
        let (prefix, url) = parsed.and_then(|url| Some((Path::from_url_path(url.path()).ok()?, url))).ok_or_else(|| {
            Diagnostic::new("the shared cache's URL is not valid")
                .hint("write file:///DIR, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX or https://HOST/PATH")
        })?;
        Ok(Remote { url, env, prefix })
    }

    /// The URL without any credentials.
    pub fn name(&self) -> String {
        format!(
            "{}://{}",
            self.url.scheme(),
            &self.url[Position::BeforeHost..Position::AfterPath]
        )
    }

    pub fn is_s3(&self) -> bool {
        self.url.scheme() == "s3"
    }

    /// Sets up a client. It may log in, and asks the store nothing yet.
    pub fn connect(&self) -> Result<Arc<dyn ObjectStore>, Box<dyn std::error::Error>> {
        let retry = RetryConfig {
            max_retries: 2,
            retry_timeout: Duration::from_secs(3),
            ..RetryConfig::default()
        };
        // Entries are encrypted and authenticated by us, and the caller keeps the time.
        let options = client_options()
            .with_allow_http(true)
            .with_timeout_disabled();
        let origin = format!(
            "{}://{}",
            self.url.scheme(),
            &self.url[Position::BeforeHost..Position::AfterPort]
        );
        let here = std::env::current_dir().unwrap_or_default();
        let env = Environment::exactly(self.env.clone(), here);
        Ok(match self.url.scheme() {
            "file" => Arc::new(LocalFileSystem::new()),
            "s3" => {
                let bundle = env.for_aws().trusted.map(std::fs::read).transpose()?;
                let trusted = Certificate::from_pem_bundle(&bundle.unwrap_or_default())?;
                let options = trusted
                    .into_iter()
                    .fold(options, ClientOptions::with_root_certificate);
                let builder = AmazonS3Builder::new()
                    .with_url(origin)
                    .with_retry(retry)
                    .with_client_options(options);
                let builder = self.configure(builder, "AWS_", AmazonS3Builder::with_config);
                Arc::new(logins::for_s3(builder, &self.url, &env)?.build()?)
            }
            "gs" => {
                let builder = GoogleCloudStorageBuilder::new()
                    .with_url(origin)
                    .with_retry(retry)
                    .with_client_options(options);
                let builder =
                    self.configure(builder, "GOOGLE_", GoogleCloudStorageBuilder::with_config);
                Arc::new(logins::for_gcs(builder, &env)?.build()?)
            }
            "az" => {
                let builder = MicrosoftAzureBuilder::new()
                    .with_url(origin)
                    .with_retry(retry)
                    .with_client_options(options);
                let builder = self.configure(builder, "AZURE_", MicrosoftAzureBuilder::with_config);
                Arc::new(logins::for_azure(builder, &env)?.build()?)
            }
            _ => {
                let mut headers = HeaderMap::new();
                if let Some(password) = self.url.password() {
                    let login: Vec<u8> =
                        percent_decode_str(&format!("{}:{password}", self.url.username()))
                            .collect();
                    headers.insert(
                        "authorization",
                        format!("Basic {}", BASE64_STANDARD.encode(login)).parse()?,
                    );
                }
                let options = options.with_default_headers(headers);
                Arc::new(
                    HttpBuilder::new()
                        .with_http_connector(WithLengths)
                        .with_url(origin)
                        .with_retry(retry)
                        .with_client_options(options)
                        .build()?,
                )
            }
        })
    }

    /// Hands the client its own variables, such as an endpoint. A login among them is not used.
    fn configure<B, K: FromStr>(
        &self,
        builder: B,
        prefix: &str,
        set: impl Fn(B, K, String) -> B,
    ) -> B {
        let own = self
            .env
            .iter()
            .filter(|(name, value)| name.starts_with(prefix) && !value.is_empty());
        let known = own
            .filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value.clone())));
        known.fold(builder, |builder, (key, value)| set(builder, key, value))
    }
}
