//! How each kind of backend names a workspace's state. Nothing here touches a disk or a network.

use std::path::Path;

use url::{Position, Url};

use super::address::{Location, host};
use super::backend::{Lookup, Setting};
use super::clusters::{kubernetes_cluster, s3_server};
use super::secrets::scrubbed;
use super::{Address, Backend, BackendKind, Env, Located, postgres};
use crate::base::ProjectPath;

const DEFAULT_WORKSPACE: &str = "default";

/// A backend with one of these is built for workspaces.
const WORKSPACE_SETTINGS: &[&str] = &[
    "workspace_key_prefix",
    "workspaces.tags",
    "workspaces.prefix",
];

/// In a backend of an unknown kind, settings with these words do not tell two states apart.
const INCIDENTAL_WORDS: &[&str] = &["lock", "retr", "timeout", "role", "profile", "user"];

impl Backend {
    /// A local path starts at `stack`. `workspace` is `None` if none was chosen.
    pub fn locate(
        &self,
        workspace: Option<&str>,
        stack: &ProjectPath,
        root: &Path,
        env: Env,
    ) -> Located {
        if workspace.is_none() && self.is_built_for_workspaces() {
            return Located::NeedsWorkspace;
        }
        let mut locator = Locator {
            backend: self,
            env,
            workspace: workspace.unwrap_or(DEFAULT_WORKSPACE),
            missing: Vec::new(),
        };
        let located = match self.kind {
            BackendKind::Local => locator.local(stack, root),
            BackendKind::S3 => locator.s3(),
            BackendKind::Gcs => locator.gcs(),
            BackendKind::Azurerm => locator.azure(),
            BackendKind::Http => locator.http(),
            BackendKind::Consul => locator.consul(),
            BackendKind::Pg => locator.postgres(),
            BackendKind::Kubernetes => locator.kubernetes(stack, root),
            BackendKind::Oss => locator.prefixed_bucket("env:"),
            BackendKind::Cos => locator.prefixed_bucket(""),
            BackendKind::Cloud | BackendKind::Remote | BackendKind::TfeOutputs => locator.hcp(),
            BackendKind::Other(_) => locator.unknown_kind(),
        };
        if locator.missing.is_empty() {
            located
        } else {
            Located::Missing(locator.missing)
        }
    }

    fn is_built_for_workspaces(&self) -> bool {
        let mut names = self.settings.keys();
        names.any(|name| {
            WORKSPACE_SETTINGS
                .iter()
                .any(|start| name.starts_with(start))
        })
    }
}

/// A part of an address; `None` if it is not known.
type Part = Option<String>;

fn usual_server() -> Part {
    Some(String::new())
}

fn remote(scheme: &str, container: Part, object: Part, server: Part) -> Located {
    match (container, object, server) {
        (Some(container), Some(object), Some(server)) => Located::At(Address(Location::Remote {
            scheme: scheme.into(),
            container,
            object,
            server,
        })),
        (_, object, _) => Located::Unknown { object },
    }
}

/// Joins the parts of an object's name without empty steps, as Go's `path.Join` does.
fn join(parts: &[&str]) -> String {
    ProjectPath::new(&format!("./{}", parts.join("/"))).to_string()
}

struct Locator<'a> {
    backend: &'a Backend,
    env: Env<'a>,
    workspace: &'a str,
    /// The required settings that were asked for and are not given.
    missing: Vec<String>,
}

impl Locator<'_> {
    fn lookup(&self, names: &[&str], variables: &[&str]) -> Lookup {
        self.backend.lookup(Setting { names, variables }, self.env)
    }

    fn required(&mut self, name: &str, variables: &[&str]) -> Part {
        let found = self.lookup(&[name], variables);
        if found == Lookup::Unset {
            self.missing.push(name.to_owned());
        }
        found.known()
    }

    fn optional(&self, name: &str, variables: &[&str], default: &str) -> Part {
        self.lookup(&[name], variables).or(default)
    }

    fn in_default_workspace(&self) -> bool {
        self.workspace == DEFAULT_WORKSPACE
    }

    /// The name itself in the default workspace, and with the workspace appended in any other.
    fn suffixed(&self, name: Part, separator: &str) -> Part {
        if self.in_default_workspace() {
            return name;
        }
        Some(format!("{}{separator}{}", name?, self.workspace))
    }

    fn local(&self, stack: &ProjectPath, root: &Path) -> Located {
        let path = if self.in_default_workspace() {
            self.optional("path", &[], "terraform.tfstate")
        } else {
            let dir = self.optional("workspace_dir", &[], "terraform.tfstate.d");
            dir.map(|dir| format!("{dir}/{}/terraform.tfstate", self.workspace))
        };
        let Some(path) = path else {
            return Located::Unknown { object: None };
        };
        let mut path = stack.join(&path);
        if path.is_outside() {
            // It may lead back into the project.
            path = ProjectPath::from_absolute(root, &path.absolute(root));
        }
        Located::At(Address(Location::Local(path)))
    }

    fn s3(&mut self) -> Located {
        let bucket = self.required("bucket", &[]);
        let key = self.required("key", &[]);
        // Here an empty prefix differs from none.
        let prefix = match self.backend.settings.get("workspace_key_prefix") {
            Some(prefix) => prefix.clone(),
            None => Some("env:".into()),
        };
        let object = if self.in_default_workspace() {
            key
        } else {
            let parts = prefix.zip(key);
            parts.map(|(prefix, key)| join(&[&prefix, self.workspace, &key]))
        };
        remote("s3", bucket, object, s3_server(self.backend, self.env))
    }

    /// `oss` and `cos`, whose buckets' names are unique across regions and endpoints.
    fn prefixed_bucket(&mut self, default_prefix: &str) -> Located {
        let bucket = self.required("bucket", &[]);
        let prefix = self.optional("prefix", &[], default_prefix);
        let key = self.optional("key", &[], "terraform.tfstate");
        let folder = if self.in_default_workspace() {
            ""
        } else {
            self.workspace
        };
        let object = prefix
            .zip(key)
            .map(|(prefix, key)| join(&[&prefix, folder, &key]));
        remote(self.backend.kind.as_str(), bucket, object, usual_server())
    }

    fn gcs(&mut self) -> Located {
        let bucket = self.required("bucket", &[]);
        let file = format!("{}.tfstate", self.workspace);
        let prefix = self.optional("prefix", &[], "");
        let object = prefix.map(|prefix| join(&[&prefix, &file]));
        let variables = [
            "GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT",
            "GOOGLE_STORAGE_CUSTOM_ENDPOINT",
        ];
        let endpoint = self.optional("storage_custom_endpoint", &variables, "");
        remote("gs", bucket, object, endpoint.as_deref().map(host))
    }

    fn azure(&mut self) -> Located {
        let account = self.required("storage_account_name", &[]);
        let name = self.required("container_name", &[]);
        let key = self.required("key", &[]);
        let container = account
            .zip(name)
            .map(|(account, name)| format!("{account}/{name}"));
        let cloud = self.optional("environment", &["ARM_ENVIRONMENT"], "");
        let variables = ["ARM_METADATA_HOSTNAME", "ARM_METADATA_HOST"];
        let own_cloud = self
            .optional("metadata_host", &variables, "")
            .as_deref()
            .map(host);
        let server = cloud.zip(own_cloud).map(|(name, own)| match own.as_str() {
            "" | "management.azure.com" => name.replace("public", ""),
            _ => own,
        });
        remote("azurerm", container, self.suffixed(key, "env:"), server)
    }

    fn http(&mut self) -> Located {
        let Some(address) = self.required("address", &["TF_HTTP_ADDRESS"]) else {
            return Located::Unknown { object: None };
        };
        let address = scrubbed(&address);
        let Some(url) = Url::parse(&address).ok().filter(Url::has_host) else {
            return remote("http", Some(String::new()), Some(address), usual_server());
        };
        let host = url[Position::BeforeHost..Position::AfterPort].to_owned();
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let object = path.trim_end_matches(['?', '&']).trim_start_matches('/');
        remote(
            url.scheme(),
            Some(host),
            Some(object.to_owned()),
            usual_server(),
        )
    }

    fn consul(&mut self) -> Located {
        let path = self.required("path", &[]);
        let agent = self.optional("address", &["CONSUL_HTTP_ADDR"], "127.0.0.1:8500");
        let datacenter = self.optional("datacenter", &[], "");
        let object = self.suffixed(path, "-env:");
        let scopes = ["CONSUL_PARTITION", "CONSUL_NAMESPACE"]
            .into_iter()
            .filter_map(self.env);
        let scopes: String = scopes
            .filter(|it| !matches!(it.as_str(), "" | "default"))
            .map(|it| format!("/{it}"))
            .collect();
        remote(
            "consul",
            agent.as_deref().map(host),
            object,
            datacenter.map(|it| it + &scopes),
        )
    }

    fn postgres(&mut self) -> Located {
        let has_libpq_variables = ["PGHOST", "PGDATABASE"]
            .iter()
            .any(|name| (self.env)(name).is_some());
        let connection = if has_libpq_variables {
            self.optional("conn_str", &["PG_CONN_STR"], "")
        } else {
            self.required("conn_str", &["PG_CONN_STR"])
        };
        let database = connection.map(|text| postgres::database(&text, self.env));
        let schema = self.optional("schema_name", &["PG_SCHEMA_NAME"], "terraform_remote_state");
        let table = self.optional("table_name", &["PG_TABLE_NAME"], "states");
        let object = schema
            .zip(table)
            .map(|(schema, table)| format!("{schema}.{table}/{}", self.workspace));
        remote("pg", database, object, usual_server())
    }

    fn kubernetes(&mut self, stack: &ProjectPath, root: &Path) -> Located {
        let suffix = self.required("secret_suffix", &[]);
        let secret = suffix.map(|suffix| format!("tfstate-{}-{suffix}", self.workspace));
        let namespace = self.optional("namespace", &["KUBE_NAMESPACE"], "default");
        let cluster = kubernetes_cluster(self.backend, stack, root, self.env);
        remote("kubernetes", namespace, secret, cluster)
    }

    /// The host is left out: `tfe_outputs` takes it from its provider, so a reader could never
    /// match.
    fn hcp(&mut self) -> Located {
        let variables = ["TF_CLOUD_ORGANIZATION", "TFE_ORGANIZATION"];
        let organization = self.required("organization", &variables);
        let name = match self.lookup(&["workspaces.name", "workspace"], &[]) {
            Lookup::Unset if !self.in_default_workspace() => {
                let prefix = self.optional("workspaces.prefix", &[], "");
                prefix.map(|prefix| prefix + self.workspace)
            }
            Lookup::Unset if self.backend.kind == BackendKind::Remote => {
                self.required("workspaces.name", &[])
            }
            Lookup::Unset => match (self.env)("TF_WORKSPACE") {
                None => return Located::NeedsWorkspace,
                name => name,
            },
            given => given.known(),
        };
        // The service ignores case.
        let lower = |part: Part| part.map(|text| text.to_lowercase());
        remote("hcp", lower(organization), lower(name), usual_server())
    }

    /// Any setting may tell two states apart, unless it is a secret or incidental.
    fn unknown_kind(&self) -> Located {
        let mut settings = self.backend.without_secrets().settings;
        settings.retain(|name, _| !INCIDENTAL_WORDS.iter().any(|word| name.contains(word)));
        let pairs: Option<Vec<_>> = settings
            .into_iter()
            .map(|(name, value)| Some(format!("{name}={}", value?)))
            .collect();
        let object = pairs.map(|pairs| format!("?{}", pairs.join("&")));
        let workspace = Some(self.workspace.to_owned());
        remote(
            self.backend.kind.as_str(),
            workspace,
            object,
            usual_server(),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn locate(backend: &str, workspace: Option<&str>) -> Located {
        let env = |name: &str| {
            (name == "TF_HTTP_ADDRESS").then(|| "https://me:pw@Host:443/state/a?token=t".to_owned())
        };
        Backend::written(backend).locate(
            workspace,
            &ProjectPath::new("stacks/a"),
            Path::new("/repo"),
            &env,
        )
    }

    #[test]
    fn each_backend_names_its_object_as_the_engines_do() {
        for (backend, workspace, expected) in [
            ("local", None, "stacks/a/terraform.tfstate"),
            ("local path=../../../repo/x", None, "x"),
            (
                "local path=ignored",
                Some("w"),
                "stacks/a/terraform.tfstate.d/w/terraform.tfstate",
            ),
            (
                "s3 bucket=b key=k endpoint=https://s3.eu-west-1.amazonaws.com",
                Some("w"),
                "s3://b/env:/w/k",
            ),
            (
                "s3 bucket=b key=k workspace_key_prefix=p/ endpoints.s3=http://h:9/",
                Some("w"),
                "s3://b/p/w/k at h:9",
            ),
            ("gcs bucket=b prefix=p/", None, "gs://b/p/default.tfstate"),
            (
                "azurerm storage_account_name=a container_name=c key=k",
                Some("w"),
                "azurerm://a/c/kenv:w",
            ),
            ("http", None, "https://host/state/a"),
            (
                "consul path=p",
                Some("w"),
                "consul://127.0.0.1:8500/p-env:w",
            ),
            (
                "pg conn_str=postgres://u:pw@h/d schema_name=s",
                None,
                "pg://h:5432/d/s.states/default",
            ),
            (
                "pg 'conn_str=host=h password=pw dbname=d' schema_name=s",
                None,
                "pg://h:5432/d/s.states/default",
            ),
            (
                "kubernetes secret_suffix=s",
                None,
                "kubernetes://default/tfstate-default-s",
            ),
            (
                "remote organization=o workspaces.prefix=app-",
                Some("w"),
                "hcp://o/app-w",
            ),
            (
                "cloud organization=o workspaces.tags.0=t",
                Some("app-w"),
                "hcp://o/app-w",
            ),
            (
                "tfe_outputs organization=o workspace=app-w",
                None,
                "hcp://o/app-w",
            ),
            (
                "other bucket=b key=k secret_key=pw",
                None,
                "other://default/?bucket=b&key=k",
            ),
            (
                "oss bucket=b acl=private",
                None,
                "oss://b/env:/terraform.tfstate",
            ),
            ("oss bucket=b prefix=/p/ key=k", Some("w"), "oss://b/p/w/k"),
            (
                "cos bucket=b encrypt=true",
                None,
                "cos://b/terraform.tfstate",
            ),
            ("cos bucket=b prefix=p key=k", Some("w"), "cos://b/p/w/k"),
            ("s3 bucket=b key=k region=?", None, "s3://b/k"),
            (
                "s3 bucket=b key=k region=cn-north-1",
                None,
                "s3://b/k at partition aws-cn",
            ),
            (
                "s3 bucket=b key=k region=us-gov-west-1 endpoint=https://s3-fips.us-gov-west-1.amazonaws.com",
                None,
                "s3://b/k at partition aws-us-gov",
            ),
        ] {
            let Located::At(address) = locate(backend, workspace) else {
                panic!("{backend} has no address")
            };
            assert_eq!(address.to_string(), expected);
        }
    }

    fn address(backend: &str) -> Address {
        match locate(backend, None) {
            Located::At(address) => address,
            other => panic!("{backend} is {other:?}"),
        }
    }

    #[test]
    fn a_cluster_is_named_by_its_host_or_its_kubeconfig() {
        let cluster = |settings| address(&format!("kubernetes secret_suffix=s {settings}"));
        let distinct = [
            "",
            "config_path=east",
            "config_path=west",
            "config_path=west config_context=c",
            "config_paths.0=east config_paths.1=west",
            "config_context_cluster=c",
            "host=https://h",
        ];
        assert_eq!(BTreeSet::from(distinct.map(cluster)).len(), distinct.len());
        for (one, other) in [
            ("", "config_path=~/.kube/config"),
            ("config_path=../../east", "config_paths.0=/repo/east"),
            ("host=https://h", "host=https://h/ config_path=east"),
        ] {
            assert_eq!(cluster(one), cluster(other));
        }
    }

    #[test]
    fn what_is_lacking_is_named() {
        assert_eq!(
            locate("s3 key=k", None),
            Located::Missing(vec!["bucket".into()])
        );
        assert_eq!(
            locate("s3 bucket=? key=k", Some("w")),
            Located::Unknown {
                object: Some("env:/w/k".into())
            }
        );
        assert_eq!(
            locate("s3 bucket=b key=k workspace_key_prefix=p", None),
            Located::NeedsWorkspace
        );
    }
}
