//! What the configuration files of providers' tools select. Only those settings count: the files'
//! paths differ between machines, and their tokens rotate.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use crate::analysis::loaded::ConfigFile;
use crate::analysis::unit::View;
use crate::base::ProjectPath;
use crate::files::{Kind, Tree};
use crate::lang::Value;

pub fn title(file: ConfigFile) -> &'static str {
    match file {
        ConfigFile::Aws => "the AWS profile",
        ConfigFile::Azure => "the Azure CLI's subscription",
        ConfigFile::Databricks => "the Databricks profile",
        ConfigFile::Docker => "the Docker context",
        ConfigFile::Kube => "KUBECONFIG's cluster",
        ConfigFile::Oci => "the OCI profile",
    }
}

/// `arguments` are those of the unit's `provider` blocks, by their dotted names.
pub fn selected(file: ConfigFile, view: &View, arguments: &[(String, String)]) -> Vec<String> {
    let search = Search { view, arguments };
    match file {
        ConfigFile::Aws => search.aws(),
        ConfigFile::Azure => search.azure(),
        ConfigFile::Databricks => {
            let texts = search.texts(
                &["DATABRICKS_CONFIG_FILE"],
                &["config_file"],
                "~/.databrickscfg",
            );
            let names = search.chosen(&["DATABRICKS_CONFIG_PROFILE"], &["profile"], "DEFAULT");
            settings(&texts, &names, &["account_id", "host"])
        }
        ConfigFile::Docker => search.docker(),
        ConfigFile::Kube => search.kube(),
        ConfigFile::Oci => {
            let texts = search.texts(&["OCI_CONFIG_FILE"], &[], "~/.oci/config");
            let variables = ["OCI_CONFIG_FILE_PROFILE", "TF_VAR_config_file_profile"];
            let names = search.chosen(&variables, &["config_file_profile"], "DEFAULT");
            settings(&texts, &names, &["region", "tenancy"])
        }
    }
}

/// A file's text, if it is there. The path may start with `~/`.
pub fn read(view: &View, path: &str) -> Option<String> {
    let path = match path.strip_prefix("~/") {
        Some(rest) => ProjectPath::new(&view.getenv("HOME")?).join(rest),
        None => view.unit.source.join(path),
    };
    let bytes = (view.kind(&path) == Kind::File)
        .then(|| view.read(&path))?
        .ok()?;
    Some(
        String::from_utf8_lossy(&bytes)
            .trim_start_matches('\u{feff}')
            .to_owned(),
    )
}

struct Search<'a> {
    view: &'a View<'a>,
    arguments: &'a [(String, String)],
}

impl Search<'_> {
    fn variables(&self, names: &[&str]) -> Vec<String> {
        let values = names.iter().filter_map(|name| self.view.getenv(name));
        values.filter(|value| !value.is_empty()).collect()
    }

    fn arguments(&self, names: &[&str]) -> Vec<String> {
        let is_wanted = |name: &str| name.split('.').any(|step| names.contains(&step));
        let wanted = self.arguments.iter().filter(|(name, _)| is_wanted(name));
        wanted.map(|(_, value)| value.clone()).collect()
    }

    /// What the variables choose, or else the default; and whatever any provider block chooses.
    fn chosen(&self, variables: &[&str], arguments: &[&str], default: &str) -> Vec<String> {
        let mut chosen = self.variables(variables);
        if chosen.is_empty() {
            chosen.push(default.to_owned());
        }
        chosen.extend(self.arguments(arguments));
        chosen
    }

    fn texts(&self, variables: &[&str], arguments: &[&str], default: &str) -> Vec<String> {
        let lists = self.chosen(variables, arguments, default);
        let paths = lists.iter().flat_map(|list| list.split(':'));
        paths.filter_map(|path| read(self.view, path)).collect()
    }

    fn json(&self, variable: &str, default_dir: &str, name: &str) -> Json {
        let dir = self.chosen(&[variable], &[], default_dir).remove(0);
        let text = read(self.view, &format!("{dir}/{name}")).unwrap_or_default();
        serde_json::from_str(&text).unwrap_or_default()
    }

    fn aws(&self) -> Vec<String> {
        let mut texts = self.texts(
            &["AWS_CONFIG_FILE"],
            &["shared_config_files"],
            "~/.aws/config",
        );
        let arguments = ["shared_credentials_file", "shared_credentials_files"];
        texts.extend(self.texts(
            &["AWS_SHARED_CREDENTIALS_FILE"],
            &arguments,
            "~/.aws/credentials",
        ));
        let mut open = self.chosen(
            &["AWS_PROFILE", "AWS_DEFAULT_PROFILE"],
            &["profile"],
            "default",
        );
        let mut seen = BTreeSet::new();
        let mut selected = Vec::new();
        while let Some(profile) = open.pop() {
            if !seen.insert(profile.clone()) {
                continue;
            }
            for (name, value) in texts.iter().flat_map(|text| section(text, &profile)) {
                match name {
                    "source_profile" | "sso_session" | "services" => open.push(value.to_owned()),
                    "aws_access_key_id" => selected.push(format!("{profile} {}", key_owner(value))),
                    "credential_process"
                    | "endpoint_url"
                    | "region"
                    | "role_arn"
                    | "sso_account_id"
                    | "sso_start_url"
                    | "use_dualstack_endpoint"
                    | "use_fips_endpoint" => selected.push(format!("{profile} {name} {value}")),
                    _ => {}
                }
            }
        }
        selected
    }

    fn azure(&self) -> Vec<String> {
        if !self.variables(&["ARM_SUBSCRIPTION_ID"]).is_empty() {
            return Vec::new();
        }
        let profile = self.json("AZURE_CONFIG_DIR", "~/.azure", "azureProfile.json");
        let subscriptions = profile["subscriptions"].as_array().into_iter().flatten();
        let default = subscriptions.filter(|it| it["isDefault"] == true);
        default
            .map(|it| format!("{} {}", it["id"], it["tenantId"]))
            .collect()
    }

    fn docker(&self) -> Vec<String> {
        let config = self.json("DOCKER_CONFIG", "~/.docker", "config.json");
        Vec::from_iter(config["currentContext"].as_str().map(str::to_owned))
    }

    /// The server and namespace of each context in use.
    fn kube(&self) -> Vec<String> {
        let variables = ["KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS", "KUBECONFIG"];
        let texts = self.texts(
            &variables,
            &["config_path", "config_paths"],
            "~/.kube/config",
        );
        let mut named = self.variables(&["KUBE_CTX"]);
        named.extend(self.arguments(&["config_context"]));
        let mut selected = Vec::new();
        let mut configs = Vec::new();
        for text in &texts {
            match Value::from_document(text).and_then(|value| value.to_json()) {
                Some(config) => configs.push(config),
                None => selected.extend(kube_lines(text)),
            }
        }
        let entry = |list: &str, name: &str| {
            let mut entries = configs
                .iter()
                .filter_map(|config| config[list].as_array())
                .flatten();
            entries.find(|entry| entry["name"] == name)
        };
        let current = configs
            .iter()
            .filter_map(|config| config["current-context"].as_str());
        let names = named.iter().map(String::as_str);
        // Of several blocks, one may name no context.
        let uses_current = self.variables(&["KUBE_CTX"]).is_empty();
        for name in names.chain(current.filter(|_| uses_current)) {
            let context = entry("contexts", name).map_or(&Json::Null, |it| &it["context"]);
            let cluster = context["cluster"]
                .as_str()
                .and_then(|name| entry("clusters", name));
            let server = cluster.and_then(|it| it["cluster"]["server"].as_str());
            selected.push(server.unwrap_or(name).to_owned());
            selected.extend(context["namespace"].as_str().map(str::to_owned));
        }
        selected.extend(
            self.arguments(&["config_context_cluster"])
                .iter()
                .filter_map(|name| Some(entry("clusters", name)?["cluster"]["server"].to_string())),
        );
        selected
    }
}

/// Of a kubeconfig that cannot be parsed, every line that could select a cluster.
fn kube_lines(text: &str) -> impl Iterator<Item = String> {
    let selects = |line: &&str| {
        ["server:", "current-context:", "cluster:", "namespace:"]
            .iter()
            .any(|it| line.contains(it))
    };
    text.lines()
        .filter(selects)
        .map(|line| line.trim().to_owned())
}

/// An access key's id spells its account in base 32, which stays the same when the key rotates. An
/// id of another form stands for itself.
fn key_owner(id: &str) -> String {
    const DIGITS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    let account = || {
        let digits = id
            .strip_prefix("AKIA")
            .or(id.strip_prefix("ASIA"))?
            .get(..9)?;
        let bits = digits.chars().try_fold(0u64, |bits, digit| {
            Some(bits << 5 | DIGITS.find(digit)? as u64)
        })?;
        // The first bit marks this form, and forty follow for the account.
        (bits >> 44 == 1).then_some(bits >> 4)
    };
    account().map_or_else(|| id.to_owned(), |account| account.to_string())
}

/// The settings of the sections with that name in an INI file, such as `[name]` and
/// `[profile name]`.
fn section<'t>(text: &'t str, name: &str) -> Vec<(&'t str, &'t str)> {
    let mut is_inside = false;
    let mut settings = Vec::new();
    for line in text.lines().map(str::trim) {
        if let Some((header, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let header = header.trim();
            is_inside = header == name
                || header
                    .split_once(' ')
                    .is_some_and(|(_, rest)| rest.trim().trim_matches('"') == name);
        } else if is_inside && let Some((key, value)) = line.split_once('=') {
            settings.push((key.trim(), value.trim()));
        }
    }
    settings
}

fn settings(texts: &[String], sections: &[String], wanted: &[&str]) -> Vec<String> {
    let mut selected = Vec::new();
    for name in sections {
        let all: BTreeMap<_, _> = texts.iter().flat_map(|text| section(text, name)).collect();
        selected.extend(
            wanted
                .iter()
                .filter_map(|key| Some(format!("{name} {key} {}", all.get(key)?))),
        );
    }
    selected
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_of_one_account_have_one_owner() {
        assert_eq!(
            key_owner("ASIAY34FZKBOKMUTVV7A"),
            key_owner("ASIAY34FZKBOAAAAAAAA")
        );
        assert_ne!(
            key_owner("ASIAY34FZKBOKMUTVV7A"),
            key_owner("ASIAY34FZKCOKMUTVV7A")
        );
        assert_eq!(key_owner("AKIAIOSFODNN7EXAMPLE"), "AKIAIOSFODNN7EXAMPLE");
    }
}
