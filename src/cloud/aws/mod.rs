//! AWS: which login an `s3` backend makes, and requests that are signed with it.

mod choice;
mod identity;
mod login;
mod profiles;

use std::sync::Arc;

use object_store::aws::AwsAuthorizer;
use object_store::client::HttpRequest;
use url::Url;

use self::profiles::Profiles;
use super::doubt::fits_a_header;
use super::{Doubt, Settings, object_url};

pub use self::identity::{AssumedRole, Fact};
pub use self::login::Login;
pub use self::profiles::sections_of_profiles;

/// Variables that change how the engine asks, in ways that are not followed here.
const UNFOLLOWED: &[&str] = &[
    "AWS_USE_FIPS_ENDPOINT",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
];

#[derive(Clone, Copy)]
pub enum Service {
    S3,
    Sts,
    DynamoDb,
    Iam,
}

impl Service {
    fn name(self) -> &'static str {
        match self {
            Service::S3 => "s3",
            Service::Sts => "sts",
            Service::DynamoDb => "dynamodb",
            Service::Iam => "iam",
        }
    }

    pub fn own_endpoint(self, settings: Settings) -> Option<String> {
        let (names, variables) = match self {
            Service::S3 => (
                ["endpoints.s3", "endpoint"],
                ["AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT"],
            ),
            Service::Sts => (
                ["endpoints.sts", "sts_endpoint"],
                ["AWS_ENDPOINT_URL_STS", "AWS_STS_ENDPOINT"],
            ),
            Service::Iam => (
                ["endpoints.iam", "iam_endpoint"],
                ["AWS_ENDPOINT_URL_IAM", "AWS_IAM_ENDPOINT"],
            ),
            Service::DynamoDb => (
                ["endpoints.dynamodb", "dynamodb_endpoint"],
                ["AWS_ENDPOINT_URL_DYNAMODB", "AWS_DYNAMODB_ENDPOINT"],
            ),
        };
        settings.first(&names, &variables)
    }
}

/// A backend's settings, with the shared files that complete them.
#[derive(Clone)]
pub struct Aws<'a> {
    settings: Settings<'a>,
    profiles: Arc<Profiles>,
    /// The profile that applies. It need not exist if it is `default`.
    profile: String,
    pub region: String,
    may_ask_cli: bool,
}

impl<'a> Aws<'a> {
    /// The region is that of the settings, the variables or a profile that was named for the login,
    /// or else `usual_region`.
    pub fn new(settings: Settings<'a>, usual_region: &str) -> Result<Aws<'a>, Doubt> {
        for name in UNFOLLOWED {
            if settings.is_on(name, &[name])? {
                return Err(Doubt::unfollowed(name));
            }
        }
        let profiles = Profiles::load(settings)?;
        let named = settings.first(&["profile"], &["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]);
        if let Some(name) = named.as_ref().filter(|name| profiles.get(name).is_none()) {
            return Err(Doubt::new(format!("there is no AWS profile `{name}`")));
        }
        Aws::with_profiles(settings, profiles, named, usual_region)
    }

    /// For a bucket that no engine reads. Keys or a web identity in variables serve it even where
    /// the shared files, or the way that an engine would ask, are in doubt.
    pub fn without_engine(settings: Settings<'a>, usual_region: &str) -> Result<Aws<'a>, Doubt> {
        let variables = ["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"];
        let is_in_variables =
            settings.get("profile").is_none() && settings.first(&[], &variables).is_some();
        match Aws::new(settings, usual_region) {
            Err(_) if is_in_variables => {
                Aws::with_profiles(settings, Arc::default(), None, usual_region)
            }
            chosen => chosen,
        }
    }

    fn with_profiles(
        settings: Settings<'a>,
        profiles: Arc<Profiles>,
        named: Option<String>,
        usual_region: &str,
    ) -> Result<Aws<'a>, Doubt> {
        let has_keys = settings.env.get("AWS_ACCESS_KEY_ID").is_some();
        let logs_in = settings.get("profile").is_some() || named.is_some() && !has_keys;
        let profile = named.unwrap_or_else(|| "default".into());
        let region = settings
            .first(&["region"], &["AWS_REGION", "AWS_DEFAULT_REGION"])
            .or_else(|| {
                profiles
                    .get(&profile)
                    .filter(|_| logs_in)?
                    .get("region")
                    .ok()?
            })
            .unwrap_or_else(|| usual_region.to_owned());
        if !fits_a_header(&region) {
            return Err(Doubt::invalid("region"));
        }
        Ok(Aws {
            settings,
            profiles,
            profile,
            region,
            may_ask_cli: false,
        })
    }

    /// For what no engine can do in tfgraph's place: AWS's own command line makes a profile's login that is not
    /// followed here.
    pub fn asking_the_cli(self) -> Aws<'a> {
        Aws {
            may_ask_cli: true,
            ..self
        }
    }

    /// The server that the profile names for all services.
    pub fn endpoint_of_profile(&self) -> Option<String> {
        self.profiles.get(&self.profile)?.get("endpoint_url").ok()?
    }

    /// The engines take no region from a profile.
    pub fn of_backend(settings: Settings<'a>) -> Result<Aws<'a>, Doubt> {
        let region = settings.required("region", &["AWS_REGION", "AWS_DEFAULT_REGION"])?;
        Aws::new(settings, &region)
    }

    pub fn bucket_url(&self) -> Result<String, Doubt> {
        let settings = self.settings;
        let bucket = settings.required("bucket", &[])?;
        let endpoint = self.endpoint(Service::S3)?;
        let mut url = object_url(&endpoint, &bucket)?;
        let by_path = match settings.flag("use_path_style", &[])? {
            Some(by_path) => by_path,
            None => settings.is_on("force_path_style", &[])?,
        };
        let is_host_name = bucket
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if let Some(domain) = url.domain().filter(|_| !by_path && is_host_name) {
            let host = format!("{bucket}.{domain}");
            url = Url::parse(&endpoint).map_err(|_| Doubt::invalid("endpoint"))?;
            url.set_host(Some(&host))
                .map_err(|_| Doubt::invalid("bucket"))?;
        }
        Ok(url.into())
    }

    pub fn endpoint(&self, service: Service) -> Result<String, Doubt> {
        self.endpoint_in(service, &self.region)
    }

    fn endpoint_in(&self, service: Service, region: &str) -> Result<String, Doubt> {
        let own = service.own_endpoint(self.settings);
        if let Some(endpoint) = own.or_else(|| self.settings.env.get("AWS_ENDPOINT_URL")) {
            return Ok(endpoint);
        }
        if let Some(profile) = self.profiles.get(&self.profile) {
            profile.check_endpoints_among(&["endpoint_url"])?;
        }
        if let Some(endpoint) = self.endpoint_of_profile() {
            return Ok(endpoint);
        }
        let domain = match region {
            _ if region.starts_with("cn-") => "amazonaws.com.cn",
            _ if region.starts_with("eusc-") || region.contains("-iso") => {
                return Err(Doubt::new(format!("{region} has a domain of its own")));
            }
            _ => "amazonaws.com",
        };
        Ok(format!("https://{}.{region}.{domain}", service.name()))
    }

    /// Logs in, unless that has been done.
    pub fn sign(
        &self,
        login: &Login,
        service: Service,
        request: &mut HttpRequest,
    ) -> Result<(), Doubt> {
        let credential = login.credential(self.settings.env)?;
        AwsAuthorizer::new(&credential, service.name(), &self.region)
            .try_authorize(request, None)
            .map_err(|_| Doubt::new("the request cannot be signed"))
    }
}
