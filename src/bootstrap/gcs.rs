//! A `gcs` backend's bucket.

use http::{Method, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::answers::{refusal, succeeded};
use super::store::needs_location;
use super::{Presence, Store};
use crate::base::{Diagnostic, Result};
use crate::cloud::google::{Login, json_api};
use crate::cloud::{Answer, Settings, object_url, request, send};

/// As Google's provider reads them.
const PROJECT_VARIABLES: &[&str] = &[
    "GOOGLE_PROJECT",
    "GOOGLE_CLOUD_PROJECT",
    "GCLOUD_PROJECT",
    "CLOUDSDK_CORE_PROJECT",
];

pub fn stores<'a>(
    settings: Settings<'a>,
    location: Option<&'a str>,
) -> Result<Vec<Box<dyn Store + 'a>>> {
    Ok(vec![Box::new(Bucket {
        name: settings.required("bucket", &[])?,
        kms_key: settings.first(&["kms_encryption_key"], &["GOOGLE_KMS_ENCRYPTION_KEY"]),
        api: json_api(settings)?,
        login: Login::choose(settings)?,
        settings,
        location,
    })])
}

struct Bucket<'a> {
    name: String,
    kms_key: Option<String>,
    api: Url,
    login: Login,
    settings: Settings<'a>,
    location: Option<&'a str>,
}

impl Bucket<'_> {
    fn ask(&self, method: Method, url: &Url, body: String) -> Result<Answer> {
        let env = self.settings.env;
        let bearer = format!("Bearer {}", self.login.token(env)?);
        let headers = [
            ("authorization", bearer.as_str()),
            ("content-type", "application/json"),
        ];
        Ok(send(request(method, url, &headers, body)?, env)?)
    }

    fn get(&self, path: &str, query: Option<&str>) -> Result<Answer> {
        let mut url = object_url(self.api.as_str(), &format!("b/{}{path}", self.name))?;
        url.set_query(query);
        self.ask(Method::GET, &url, String::new())
    }

    fn project(&self) -> Result<String> {
        self.settings.first(&[], PROJECT_VARIABLES).ok_or_else(|| {
            Diagnostic::new("it is missing, and its backend does not name a project")
                .hint("set GOOGLE_PROJECT, in your shell or in the stack's `environment`")
        })
    }
}

impl Store for Bucket<'_> {
    fn name(&self) -> String {
        format!("the bucket gs://{}", self.name)
    }

    fn look(&self) -> Result<Presence> {
        let answer = self.get("", None)?;
        let bucket: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        match answer.status() {
            StatusCode::OK if bucket["versioning"]["enabled"] == true => Ok(Presence::Present),
            StatusCode::OK => Ok(Presence::Unversioned),
            StatusCode::NOT_FOUND => Ok(Presence::Missing(format!(
                "in {} and the project {}, with {}\nversioned, encrypted with {}, \
                 all public access prevented",
                self.location.ok_or_else(needs_location)?,
                self.project()?,
                self.login,
                self.kms_key.as_deref().unwrap_or("Google's own keys"),
            ))),
            // A backend's login need not be allowed to read the bucket's own settings.
            _ if self.get("/o", Some("maxResults=1"))?.status().is_success() => {
                Ok(Presence::Present)
            }
            _ => {
                Err(refusal(&answer)
                    .hint("it may be another project's, or the login may not list it"))
            }
        }
    }

    fn create(&self) -> Result<()> {
        let mut bucket = json!({
            "name": self.name,
            "location": self.location,
            "versioning": {"enabled": true},
            "iamConfiguration": {
                "uniformBucketLevelAccess": {"enabled": true},
                "publicAccessPrevention": "enforced",
            },
        });
        if let Some(key) = &self.kms_key {
            bucket["encryption"] = json!({"defaultKmsKeyName": key});
        }
        let mut url = object_url(self.api.as_str(), "b")?;
        url.query_pairs_mut()
            .append_pair("project", &self.project()?);
        succeeded(self.ask(Method::POST, &url, bucket.to_string())?).map(drop)
    }
}
