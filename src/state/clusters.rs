//! Which cloud or cluster a backend talks to, where one name can exist in several.

use std::path::Path;

use super::address::host;
use super::backend::Setting;
use super::{Backend, Env};
use crate::base::ProjectPath;

const USUAL_KUBECONFIG: &str = "~/.kube/config";

/// The partitions beside the usual one, by how their regions start. Each has its own buckets.
const AWS_PARTITIONS: &[(&str, &str)] = &[
    ("cn-", "aws-cn"),
    ("us-gov-", "aws-us-gov"),
    ("us-iso-", "aws-iso"),
    ("us-isob-", "aws-iso-b"),
    ("eu-isoe-", "aws-iso-e"),
    ("us-isof-", "aws-iso-f"),
    ("eusc-", "aws-eusc"),
];

pub(super) const S3_ENDPOINT: Setting = Setting {
    names: &["endpoints.s3", "endpoint"],
    variables: &["AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT", "AWS_ENDPOINT_URL"],
};
pub(super) const S3_REGION: Setting = Setting {
    names: &["region"],
    variables: &["AWS_REGION", "AWS_DEFAULT_REGION"],
};

/// Empty for Amazon's usual partition, where a bucket's name is unique across all endpoints. A
/// region that is not known is taken to lie there. `None` if the endpoint is not known.
pub(super) fn s3_server(backend: &Backend, env: Env) -> Option<String> {
    let endpoint = host(&backend.lookup(S3_ENDPOINT, env).or("")?);
    let is_amazon = endpoint.ends_with(".amazonaws.com") || endpoint.is_empty();
    if !is_amazon {
        return Some(endpoint);
    }
    let region = backend.lookup(S3_REGION, env).known().unwrap_or_default();
    let partition = AWS_PARTITIONS
        .iter()
        .find(|(start, _)| region.starts_with(start));
    match partition {
        Some((_, name)) => Some(format!("partition {name}")),
        None => Some(String::new()),
    }
}

/// The cluster's host, or else its context and the kubeconfig files that define it. Those files are
/// not read, so that the address is the same where they are missing. `None` if it is not known.
pub(super) fn kubernetes_cluster(
    backend: &Backend,
    stack: &ProjectPath,
    root: &Path,
    env: Env,
) -> Option<String> {
    let setting = |name, variable| {
        let setting = Setting {
            names: &[name],
            variables: &[variable],
        };
        backend.lookup(setting, env).or("")
    };
    let server = setting("host", "KUBE_HOST")?;
    if !server.is_empty() {
        return Some(host(&server));
    }

    let mut files = vec![setting("config_path", "KUBE_CONFIG_PATH")?];
    if files == [""] {
        files = backend.list("config_paths")?;
    }
    if files.is_empty() {
        let listed = env("KUBE_CONFIG_PATHS").unwrap_or_default();
        files = listed.split_terminator(':').map(str::to_owned).collect();
    }
    let mut details: Vec<String> = files
        .iter()
        .map(|file| portable_path(file, stack, root, env))
        .collect();
    if details == [USUAL_KUBECONFIG] {
        details.clear();
    }
    let cluster = setting("config_context_cluster", "KUBE_CTX_CLUSTER")?;
    if !cluster.is_empty() {
        details.push(format!("cluster {cluster}"));
    }

    let context = host(&setting("config_context", "KUBE_CTX")?);
    if details.is_empty() {
        return Some(context);
    }
    let named = format!("{context} [{}]", details.join(", "));
    Some(named.trim_start().to_owned())
}

/// The same text in every clone: from the project's root, or else from the home directory.
fn portable_path(file: &str, stack: &ProjectPath, root: &Path, env: Env) -> String {
    if file.starts_with('~') {
        return file.to_owned();
    }
    let path = ProjectPath::from_absolute(root, &stack.join(file).absolute(root));
    if !Path::new(file).is_absolute() || !path.is_outside() {
        return path.to_string();
    }
    let in_home = env("HOME").and_then(|home| Path::new(file).strip_prefix(home).ok());
    match in_home {
        Some(rest) => format!("~/{}", rest.display()),
        None => file.to_owned(),
    }
}
