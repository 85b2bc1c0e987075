//! For each well-known provider, what selects where it acts. Credentials are not among these.

pub struct Provider {
    /// Without their namespaces.
    pub names: &'static [&'static str],
    /// A `*` stands for any text.
    pub variables: &'static [&'static str],
    pub file: Option<ConfigFile>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConfigFile {
    Aws,
    Azure,
    Databricks,
    Docker,
    Kube,
    Oci,
}

/// Other providers mostly take these after their own name: `ACME_REGION`.
pub const USUAL_ENDINGS: [&str; 16] = [
    "ACCOUNT",
    "ACCOUNT_ID",
    "ADDR",
    "ADDRESS",
    "API_URL",
    "BASE_URL",
    "DOMAIN",
    "ENDPOINT",
    "HOST",
    "ORG",
    "ORGANIZATION",
    "PROFILE",
    "PROJECT",
    "PROJECT_ID",
    "REGION",
    "URL",
];

pub const PROVIDERS: &[Provider] = &[
    Provider {
        names: &["aws", "awscc"],
        variables: &[
            "AWS_DEFAULT_PROFILE",
            "AWS_DEFAULT_REGION",
            "AWS_DYNAMODB_ENDPOINT",
            "AWS_ENDPOINT_URL*",
            "AWS_IAM_ENDPOINT",
            "AWS_PROFILE",
            "AWS_REGION",
            "AWS_ROLE_ARN",
            "AWS_S3_ENDPOINT",
            "AWS_STS_ENDPOINT",
            "AWS_USE_DUALSTACK_ENDPOINT",
            "AWS_USE_FIPS_ENDPOINT",
            "TF_AWS_DEFAULT_TAGS_*",
            "TF_AWS_IGNORE_TAGS_*",
            "TF_AWS_TAG_POLICY_COMPLIANCE",
        ],
        file: Some(ConfigFile::Aws),
    },
    Provider {
        names: &["azapi", "azuread", "azurerm"],
        variables: &[
            "ARM_AUXILIARY_TENANT_IDS",
            "ARM_ENVIRONMENT",
            "ARM_METADATA_HOSTNAME",
            "ARM_SUBSCRIPTION_ID",
            "ARM_TENANT_ID",
        ],
        file: Some(ConfigFile::Azure),
    },
    Provider {
        names: &["google", "google-beta"],
        variables: &[
            "CLOUDSDK_ACTIVE_CONFIG_NAME",
            "CLOUDSDK_COMPUTE_REGION",
            "CLOUDSDK_COMPUTE_ZONE",
            "CLOUDSDK_CORE_PROJECT",
            "GCLOUD_PROJECT",
            "GCLOUD_REGION",
            "GCLOUD_ZONE",
            "GOOGLE_*_CUSTOM_ENDPOINT",
            "GOOGLE_BILLING_PROJECT",
            "GOOGLE_CLOUD_PROJECT",
            "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT",
            "GOOGLE_PROJECT",
            "GOOGLE_REGION",
            "GOOGLE_ZONE",
        ],
        file: None,
    },
    Provider {
        names: &["kubectl", "kubernetes"],
        variables: &["KUBE_CTX*", "KUBE_HOST", "KUBE_TLS_SERVER_NAME"],
        file: Some(ConfigFile::Kube),
    },
    Provider {
        names: &["helm"],
        variables: &[
            "HELM_DRIVER",
            "HELM_NAMESPACE",
            "KUBE_CTX*",
            "KUBE_HOST",
            "KUBE_TLS_SERVER_NAME",
        ],
        file: Some(ConfigFile::Kube),
    },
    Provider {
        names: &["alicloud"],
        variables: &[
            "ALIBABA_CLOUD_PROFILE",
            "ALIBABA_CLOUD_REGION",
            "ALICLOUD_ACCOUNT_ID",
            "ALICLOUD_ASSUME_ROLE_ARN",
            "ALICLOUD_PROFILE",
            "ALICLOUD_REGION",
        ],
        file: None,
    },
    Provider {
        names: &["cloudflare"],
        variables: &[
            "CLOUDFLARE_ACCOUNT_ID",
            "CLOUDFLARE_API_HOSTNAME",
            "CLOUDFLARE_BASE_URL",
        ],
        file: None,
    },
    Provider {
        names: &["consul"],
        variables: &["CONSUL_HTTP_ADDR", "CONSUL_NAMESPACE"],
        file: None,
    },
    Provider {
        names: &["databricks"],
        variables: &[
            "ARM_ENVIRONMENT",
            "ARM_TENANT_ID",
            "DATABRICKS_ACCOUNT_ID",
            "DATABRICKS_AZURE_RESOURCE_ID",
            "DATABRICKS_CONFIG_PROFILE",
            "DATABRICKS_HOST",
        ],
        file: Some(ConfigFile::Databricks),
    },
    Provider {
        names: &["datadog"],
        variables: &["DATADOG_HOST", "DD_HOST"],
        file: None,
    },
    Provider {
        names: &["docker"],
        variables: &["DOCKER_CONTEXT", "DOCKER_HOST"],
        file: Some(ConfigFile::Docker),
    },
    Provider {
        names: &["github"],
        variables: &["GITHUB_BASE_URL", "GITHUB_ORGANIZATION", "GITHUB_OWNER"],
        file: None,
    },
    Provider {
        names: &["gitlab"],
        variables: &["GITLAB_BASE_URL"],
        file: None,
    },
    Provider {
        names: &["grafana"],
        variables: &["GRAFANA_CLOUD_API_URL", "GRAFANA_ORG_ID", "GRAFANA_URL"],
        file: None,
    },
    Provider {
        names: &["newrelic"],
        variables: &["NEW_RELIC_ACCOUNT_ID", "NEW_RELIC_REGION"],
        file: None,
    },
    Provider {
        names: &["nomad"],
        variables: &["NOMAD_ADDR", "NOMAD_NAMESPACE", "NOMAD_REGION"],
        file: None,
    },
    Provider {
        names: &["oci"],
        variables: &[
            "OCI_CONFIG_FILE_PROFILE",
            "OCI_REGION",
            "OCI_TENANCY_OCID",
            "TF_VAR_config_file_profile",
            "TF_VAR_region",
            "TF_VAR_tenancy_ocid",
        ],
        file: Some(ConfigFile::Oci),
    },
    Provider {
        names: &["okta"],
        variables: &["OKTA_BASE_URL", "OKTA_ORG_NAME"],
        file: None,
    },
    Provider {
        names: &["openstack"],
        variables: &[
            "OS_AUTH_URL",
            "OS_CLOUD",
            "OS_PROJECT_DOMAIN_*",
            "OS_PROJECT_ID",
            "OS_PROJECT_NAME",
            "OS_REGION_NAME",
            "OS_TENANT_ID",
            "OS_TENANT_NAME",
        ],
        file: None,
    },
    Provider {
        names: &["postgresql"],
        variables: &["PGDATABASE", "PGHOST", "PGPORT"],
        file: None,
    },
    Provider {
        names: &["snowflake"],
        variables: &[
            "SNOWFLAKE_ACCOUNT*",
            "SNOWFLAKE_HOST",
            "SNOWFLAKE_ORGANIZATION_NAME",
            "SNOWFLAKE_PROFILE",
            "SNOWFLAKE_ROLE",
        ],
        file: None,
    },
    Provider {
        names: &["tfe"],
        variables: &["TFE_HOSTNAME", "TFE_ORGANIZATION"],
        file: None,
    },
    Provider {
        names: &["vault"],
        variables: &["VAULT_ADDR", "VAULT_NAMESPACE"],
        file: None,
    },
    Provider {
        names: &["vsphere"],
        variables: &["VSPHERE_SERVER"],
        file: None,
    },
    Provider {
        names: &[
            "archive",
            "assert",
            "cloudinit",
            "http",
            "local",
            "null",
            "random",
            "template",
            "time",
            "tls",
        ],
        variables: &[],
        file: None,
    },
];

impl Provider {
    pub fn named(name: &str) -> Option<&'static Provider> {
        PROVIDERS
            .iter()
            .find(|provider| provider.names.contains(&name))
    }

    pub fn reads(&self, variable: &str) -> bool {
        self.variables
            .iter()
            .any(|pattern| match pattern.split_once('*') {
                Some((start, end)) => variable.starts_with(start) && variable.ends_with(end),
                None => variable == *pattern,
            })
    }
}

/// Whether a variable of tfgraph's own environment may count for some unit.
pub fn is_selector(name: &str) -> bool {
    PROVIDERS.iter().any(|provider| provider.reads(name))
}
