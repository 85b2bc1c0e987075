//! An `s3` backend's bucket, and its DynamoDB table if it names one.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, StatusCode};
use md5::{Digest, Md5};
use serde_json::{Value, json};
use url::Url;

use super::answers::{finish, refusal, settled, succeeded, text};
use super::{Presence, Store};
use crate::base::{Diagnostic, Result};
use crate::cloud::aws::{Aws, Login, Service};
use crate::cloud::{Answer, Doubt, Settings, request, send_patiently};

const NAMESPACE: &str = r#"xmlns="http://s3.amazonaws.com/doc/2006-03-01/""#;

pub fn stores(settings: Settings<'_>) -> Result<Vec<Box<dyn Store + '_>>> {
    let bucket = Bucket {
        name: settings.required("bucket", &[])?,
        kms_key: settings.get("kms_key_id"),
        has_customer_key: settings
            .first(&["sse_customer_key"], &["AWS_SSE_CUSTOMER_KEY"])
            .is_some(),
        client: Client::new(settings, Service::S3)?,
    };
    let mut stores: Vec<Box<dyn Store>> = vec![Box::new(bucket)];
    if let Some(name) = settings.get("dynamodb_table") {
        let client = Client::new(settings, Service::DynamoDb)?;
        stores.push(Box::new(LockTable { name, client }));
    }
    Ok(stores)
}

struct Client<'a> {
    settings: Settings<'a>,
    aws: Aws<'a>,
    login: Login,
    service: Service,
    url: Url,
}

impl<'a> Client<'a> {
    fn new(settings: Settings<'a>, service: Service) -> Result<Client<'a>> {
        let aws = Aws::of_backend(settings)?.asking_the_cli();
        let url = match service {
            Service::S3 => aws.bucket_url()?,
            _ => aws.endpoint(service)?,
        };
        Ok(Client {
            url: Url::parse(&url).map_err(|_| Doubt::invalid("endpoints"))?,
            login: aws.login()?,
            settings,
            aws,
            service,
        })
    }

    fn ask(
        &self,
        method: Method,
        query: Option<&str>,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<Answer> {
        let mut url = self.url.clone();
        url.set_query(query);
        let mut request = request(method, &url, headers, body)?;
        self.aws.sign(&self.login, self.service, &mut request)?;
        Ok(send_patiently(request, &self.settings.env.for_aws())?)
    }

    /// The login, and its account where that can be told. Another server than Amazon's need have no STS.
    fn identity(&self) -> String {
        let may_ask =
            self.server().is_empty() || Service::Sts.own_endpoint(self.settings).is_some();
        let asked = || {
            may_ask
                .then(|| self.aws.account_of(&self.login).ok())
                .flatten()
        };
        match self.login.account().map(str::to_owned).or_else(asked) {
            Some(account) => format!("{}, in the account {account}", self.login),
            None => self.login.to_string(),
        }
    }

    /// Empty for Amazon's own.
    fn server(&self) -> String {
        let endpoint = self.aws.endpoint(self.service).unwrap_or_default();
        match Url::parse(&endpoint) {
            Ok(url) if !endpoint.contains(".amazonaws.com") => {
                format!(" at {}", url.origin().ascii_serialization())
            }
            _ => String::new(),
        }
    }
}

struct Bucket<'a> {
    name: String,
    kms_key: Option<String>,
    has_customer_key: bool,
    client: Client<'a>,
}

impl Bucket<'_> {
    fn configure(&self, query: &str, element: &str, content: &str) -> Result<Answer> {
        let body = format!("<{element} {NAMESPACE}>{content}</{element}>");
        let digest = BASE64_STANDARD.encode(Md5::digest(&body));
        let headers = [
            ("content-md5", digest.as_str()),
            ("content-type", "application/xml"),
        ];
        let client = &self.client;
        let put = || client.ask(Method::PUT, Some(query), &headers, body.clone());
        let is_pending = |answer: &Answer| matches!(answer.status().as_u16(), 404 | 409 | 503);
        settled(20, put, is_pending)
    }

    fn version(&self) -> Result<Answer> {
        let content = "<Status>Enabled</Status>";
        self.configure("versioning", "VersioningConfiguration", content)
    }

    fn close(&self) -> Result<Answer> {
        let switches = [
            "BlockPublicAcls",
            "IgnorePublicAcls",
            "BlockPublicPolicy",
            "RestrictPublicBuckets",
        ];
        let content = switches.map(|name| format!("<{name}>true</{name}>"));
        let element = "PublicAccessBlockConfiguration";
        self.configure("publicAccessBlock", element, &content.concat())
    }

    fn encrypt(&self) -> Result<Answer> {
        let method = match &self.kms_key {
            Some(key) => format!(
                "<SSEAlgorithm>aws:kms</SSEAlgorithm><KMSMasterKeyID>{}</KMSMasterKeyID>",
                escaped(key)
            ),
            None => "<SSEAlgorithm>AES256</SSEAlgorithm>".into(),
        };
        let element = "ApplyServerSideEncryptionByDefault";
        // A new bucket blocks customer keys.
        let unblocked = "<BlockedEncryptionTypes><EncryptionType>NONE</EncryptionType></BlockedEncryptionTypes>";
        let blocks = if self.has_customer_key { unblocked } else { "" };
        let rule = format!("<Rule><{element}>{method}</{element}>{blocks}</Rule>");
        self.configure("encryption", "ServerSideEncryptionConfiguration", &rule)
    }
}

impl Store for Bucket<'_> {
    fn name(&self) -> String {
        format!("the bucket s3://{}{}", self.name, self.client.server())
    }

    fn look(&self) -> Result<Presence> {
        let client = &self.client;
        let ask = |query| client.ask(Method::GET, Some(query), &[], String::new());
        let answer = ask("versioning")?;
        let body = text(&answer);
        match answer.status() {
            StatusCode::OK if body.contains("<Status>Enabled<") => Ok(Presence::Present),
            StatusCode::OK => Ok(Presence::Unversioned),
            StatusCode::NOT_FOUND if body.contains("<Code>NoSuchBucket<") => {
                let key = self.kms_key.as_deref().unwrap_or("S3's own keys");
                Ok(Presence::Missing(format!(
                    "in {}, with {}\nversioned, encrypted with {key}, all public access blocked",
                    client.aws.region,
                    client.identity()
                )))
            }
            // A backend's login need not be allowed to ask about versioning.
            _ if ask("list-type=2&max-keys=1")?.status().is_success() => Ok(Presence::Present),
            _ => Err(refusal(&answer).hint(
                "it may be another account's or in another region, or the login may not list it",
            )),
        }
    }

    fn create(&self) -> Result<()> {
        let region = &self.client.aws.region;
        let body = match region.as_str() {
            "us-east-1" => String::new(),
            _ => format!(
                "<CreateBucketConfiguration {NAMESPACE}><LocationConstraint>{}\
                 </LocationConstraint></CreateBucketConfiguration>",
                escaped(region)
            ),
        };
        succeeded(self.client.ask(Method::PUT, None, &[], body)?)?;
        finish(&[
            ("switch versioning on", &|| self.version()),
            ("block public access", &|| self.close()),
            ("set its encryption", &|| self.encrypt()),
        ])
    }
}

fn escaped(text: &str) -> String {
    let text = text.replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}

struct LockTable<'a> {
    name: String,
    client: Client<'a>,
}

impl LockTable<'_> {
    fn call(&self, action: &str, body: Value) -> Result<Answer> {
        let target = format!("DynamoDB_20120810.{action}");
        let headers = [
            ("x-amz-target", target.as_str()),
            ("content-type", "application/x-amz-json-1.0"),
        ];
        self.client
            .ask(Method::POST, None, &headers, body.to_string())
    }

    fn describe(&self) -> Result<Answer> {
        self.call("DescribeTable", json!({"TableName": self.name}))
    }
}

impl Store for LockTable<'_> {
    /// Unlike a bucket's, a table's name is its account's own.
    fn name(&self) -> String {
        let client = &self.client;
        format!(
            "the lock table {} in {}{}, for s3://{}",
            self.name,
            client.aws.region,
            client.server(),
            client.settings.get("bucket").unwrap_or_default()
        )
    }

    fn look(&self) -> Result<Presence> {
        let answer = self.describe()?;
        if !is_not_found(&answer) {
            return succeeded(answer).map(|_| Presence::Present);
        }
        if self.name.starts_with("arn:") {
            let message = "it is missing, and its ARN may name another account";
            return Err(Diagnostic::new(message).hint("create it by hand, or give its plain name"));
        }
        Ok(Presence::Missing(format!(
            "with {}\nkeyed by LockID, paid by request",
            self.client.identity()
        )))
    }

    fn create(&self) -> Result<()> {
        let table = json!({
            "TableName": self.name,
            "AttributeDefinitions": [{"AttributeName": "LockID", "AttributeType": "S"}],
            "KeySchema": [{"AttributeName": "LockID", "KeyType": "HASH"}],
            "BillingMode": "PAY_PER_REQUEST",
        });
        succeeded(self.call("CreateTable", table)?)?;
        let is_pending = |answer: &Answer| {
            let table: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
            is_not_found(answer) || table["Table"]["TableStatus"] == "CREATING"
        };
        settled(120, || self.describe(), is_pending).map(drop)
    }
}

fn is_not_found(answer: &Answer) -> bool {
    answer.status() == StatusCode::BAD_REQUEST && text(answer).contains("ResourceNotFoundException")
}
