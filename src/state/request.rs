//! The one request that fetches a remote state. There is none wherever the engine might reach
//! another object, or reach it as someone else.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use md5::{Digest, Md5};
use object_store::client::HttpRequest;
use percent_encoding::percent_decode_str;
use sha2::Sha256;
use url::Url;

use super::understood::understood_settings;
use super::{Address, Backend, BackendKind};
use crate::cloud::aws::{Aws, Service};
use crate::cloud::{self, Doubt, Environment, Settings, azure, google, object_url};

const HTTP_UNFOLLOWED: &[&str] = &[
    "TF_HTTP_CLIENT_CA_CERTIFICATE_PEM",
    "TF_HTTP_CLIENT_CERTIFICATE_PEM",
];

pub(super) struct Request {
    pub http: HttpRequest,
    /// Names the login.
    pub login: String,
}

type Headers = Vec<(&'static str, String)>;

/// Logs in if need be. With the `etag` of an earlier answer, an unchanged state is not sent again.
pub(super) fn request(
    backend: &Backend,
    address: &Address,
    env: &Environment,
    etag: Option<&str>,
) -> Result<Request, Doubt> {
    let settings = understood_settings(backend, env)?;
    let headers = Headers::from_iter(etag.map(|etag| ("if-none-match", etag.to_owned())));
    match backend.kind {
        BackendKind::S3 => s3(settings, address.object(), headers),
        BackendKind::Gcs => gcs(settings, address.object(), headers),
        BackendKind::Azurerm => azurerm(settings, address.object(), headers),
        _ => http(settings, headers),
    }
}

fn get(url: &Url, headers: &Headers) -> Result<HttpRequest, Doubt> {
    let headers = headers.iter().map(|(name, value)| (*name, value.as_str()));
    cloud::request(Method::GET, url, &Vec::from_iter(headers), String::new())
}

fn s3(settings: Settings, key: &str, mut headers: Headers) -> Result<Request, Doubt> {
    let aws = Aws::of_backend(settings)?;
    let url = object_url(&aws.bucket_url()?, key)?;
    let login = aws.login()?;
    let customer_key = settings.first(&["sse_customer_key"], &["AWS_SSE_CUSTOMER_KEY"]);
    if let Some(key) = customer_key
        && settings.is_on("encrypt", &[])?
    {
        let digest = Md5::digest(decode_key(&key, "sse_customer_key")?);
        headers.extend([
            (
                "x-amz-server-side-encryption-customer-algorithm",
                "AES256".into(),
            ),
            ("x-amz-server-side-encryption-customer-key", key),
            (
                "x-amz-server-side-encryption-customer-key-md5",
                BASE64_STANDARD.encode(digest),
            ),
        ]);
    }
    let mut http = get(&url, &headers)?;
    aws.sign(&login, Service::S3, &mut http)?;
    Ok(Request {
        http,
        login: login.to_string(),
    })
}

/// By the XML API, as the engines read it.
fn gcs(settings: Settings, object: &str, mut headers: Headers) -> Result<Request, Doubt> {
    let bucket = settings.required("bucket", &[])?;
    let server = google::json_api(settings)?.origin().ascii_serialization();
    let url = object_url(&server, &format!("{bucket}/{object}"))?;
    let login = google::Login::choose(settings)?;
    if let Some(given) = settings.first(&["encryption_key"], &["GOOGLE_ENCRYPTION_KEY"]) {
        let key = settings.env.file_or_text(given).trim().to_owned();
        let digest = Sha256::digest(decode_key(&key, "encryption_key")?);
        headers.extend([
            ("x-goog-encryption-algorithm", "AES256".into()),
            ("x-goog-encryption-key", key),
            (
                "x-goog-encryption-key-sha256",
                BASE64_STANDARD.encode(digest),
            ),
        ]);
    }
    let token = login.token(settings.env)?;
    headers.push(("authorization", format!("Bearer {token}")));
    Ok(Request {
        http: get(&url, &headers)?,
        login: login.to_string(),
    })
}

fn azurerm(settings: Settings, blob: &str, headers: Headers) -> Result<Request, Doubt> {
    settings.env.lacks(&["ARM_CUSTOMER_PROVIDED_KEY"])?;
    let account = azure::Account::choose(settings)?;
    let container = settings.required("container_name", &[])?;
    let url = object_url(&account.blob_server(), &format!("{container}/{blob}"))?;
    let mut http = get(&url, &headers)?;
    account.authorize(&mut http, settings.env)?;
    Ok(Request {
        http,
        login: account.to_string(),
    })
}

fn decode_key(key: &str, setting: &str) -> Result<Vec<u8>, Doubt> {
    let decoded = BASE64_STANDARD.decode(key);
    decoded.map_err(|_| Doubt::invalid(setting))
}

fn http(settings: Settings, mut headers: Headers) -> Result<Request, Doubt> {
    settings.env.lacks(HTTP_UNFOLLOWED)?;
    let address = settings.required("address", &["TF_HTTP_ADDRESS"])?;
    if !is_sent_as_written(&address) {
        return Err(Doubt::new("a URL cannot spell the object's name"));
    }
    let invalid = || Doubt::invalid("address");
    let mut url = Url::parse(&address).map_err(|_| invalid())?;
    let login = match settings.first(&["username"], &["TF_HTTP_USERNAME"]) {
        Some(user) => {
            let password = settings.first(&["password"], &["TF_HTTP_PASSWORD"]);
            format!("{user}:{}", password.unwrap_or_default())
        }
        None => {
            let encoded = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let decoded = percent_decode_str(&encoded).decode_utf8();
            decoded.map_err(|_| invalid())?.into_owned()
        }
    };
    url.set_username("").map_err(|()| invalid())?;
    url.set_password(None).map_err(|()| invalid())?;
    let has_login = login != ":";
    if has_login {
        let encoded = BASE64_STANDARD.encode(login);
        headers.push(("authorization", format!("Basic {encoded}")));
    }
    Ok(Request {
        http: get(&url, &headers)?,
        login: if has_login { "a password" } else { "no login" }.into(),
    })
}

/// Our URL parser resolves dots and backslashes, where the engines send them on.
fn is_sent_as_written(address: &str) -> bool {
    let decoded = percent_decode_str(address).decode_utf8_lossy();
    let mut steps = decoded.split(['/', '?']);
    !address.contains('\\') && !steps.any(|step| matches!(step, "." | ".."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::ProjectPath;
    use crate::state::Located;

    /// Builds the request, and does not send it. Only logins that need no server are chosen.
    fn target(backend: &str, variables: &[&str]) -> Result<String, String> {
        let backend = Backend::written(backend);
        let variables = variables
            .iter()
            .map(|name| (name.to_string(), "eA==".into()));
        let disabled = ("AWS_EC2_METADATA_DISABLED".into(), "true".into());
        let env = Environment::exactly(variables.chain([disabled]).collect(), "/none".into());
        let stack = ProjectPath::root();
        let Located::At(address) = backend.locate(Some("w"), &stack, "/".as_ref(), &|_| None)
        else {
            panic!()
        };
        match request(&backend, &address, &env, None) {
            Ok(request) => Ok(request.http.uri().to_string()),
            Err(doubt) => Err(doubt.to_string()),
        }
    }

    const S3: &str = "s3 bucket=b 'key=a b' region=r";
    const KEYS: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
    const AZURE: &str = "azurerm storage_account_name=a container_name=c key=k";

    #[test]
    fn each_backend_is_asked_for_the_engines_object() {
        let variables = [
            KEYS[0],
            KEYS[1],
            "GOOGLE_OAUTH_ACCESS_TOKEN",
            "ARM_ACCESS_KEY",
        ];
        for (backend, expected) in [
            (S3, "https://b.s3.r.amazonaws.com/env%3A/w/a%20b"),
            (
                &format!("{S3} endpoint=http://127.0.0.1:9"),
                "http://127.0.0.1:9/b/env%3A/w/a%20b",
            ),
            (
                "s3 bucket=b.c key=k region=cn-north-1",
                "https://s3.cn-north-1.amazonaws.com.cn/b.c/env%3A/w/k",
            ),
            (
                "gcs bucket=b prefix=p",
                "https://storage.googleapis.com/b/p/w.tfstate",
            ),
            (
                "gcs bucket=b storage_custom_endpoint=http://h:9/storage/v1/",
                "http://h:9/b/w.tfstate",
            ),
            (AZURE, "https://a.blob.core.windows.net/c/kenv%3Aw"),
            (
                &format!("{AZURE} environment=china"),
                "https://a.blob.core.chinacloudapi.cn/c/kenv%3Aw",
            ),
            ("http address=http://h/a.b/c", "http://h/a.b/c"),
        ] {
            assert_eq!(target(backend, &variables).unwrap(), expected);
        }
    }

    #[test]
    fn a_doubt_names_its_cause() {
        for (backend, cause) in [
            (format!("{S3} profile=p"), "no AWS profile `p`"),
            (format!("{S3} token=?"), "`token` is not known"),
            (format!("{S3} https_proxy=p"), "`https_proxy`"),
            (format!("{S3} assume_role.source_identity=i"), "source_id"),
            (format!("{S3} allowed_account_ids.0=1"), "limits the acc"),
            (format!("{S3} encrypt=true sse_customer_key=!"), "not valid"),
            (format!("{AZURE} use_azuread_auth=1 use_msi=1"), "use_msi"),
            (format!("{AZURE} lookup_blob_endpoint=true"), "lookup_blob"),
            (format!("{AZURE} access_key=!"), "`access_key` is not valid"),
            ("gcs bucket=b universe_domain=u".into(), "universe_domain"),
            ("gcs bucket=b credentials=lost.json".into(), "neither JSON"),
            ("http address=http://h/a/../b".into(), "cannot spell"),
            ("http address=http://h/%2e/b".into(), "cannot spell"),
            (r"http 'address=http://h/a\b'".into(), "cannot spell"),
            ("consul path=p".into(), "`consul` backend"),
        ] {
            let doubt = target(&backend, &KEYS).unwrap_err();
            assert!(doubt.contains(cause), "{backend}: {doubt}");
        }
        assert_eq!(target(S3, &[]).unwrap_err(), "there are no AWS credentials");
    }
}
