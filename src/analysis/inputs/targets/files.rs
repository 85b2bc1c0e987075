//! What the configuration files of providers' tools select. Only those settings count: the files'
//! paths differ between machines, and their tokens rotate.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::analysis::loaded::ConfigFile;
use crate::analysis::unit::View;
use crate::base::ProjectPath;
use crate::cloud::Section;
use crate::cloud::aws::sections_of_profiles;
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
        let profiles = self.chosen(
            &["AWS_PROFILE", "AWS_DEFAULT_PROFILE"],
            &["profile"],
            "default",
        );
        aws_settings(&texts, &profiles)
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
/// older one stands for itself. `None` for what is no key of AWS.
pub fn key_account(id: &str) -> Option<String> {
    const DIGITS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    let digits = id.strip_prefix("AKIA").or(id.strip_prefix("ASIA"))?;
    let add = |bits: u64, digit| Some(bits << 5 | DIGITS.find(digit)? as u64);
    let bits = digits
        .get(..9)
        .and_then(|digits| digits.chars().try_fold(0, add));
    // The first bit marks this form, and forty follow for the account.
    let account = bits.filter(|bits| bits >> 44 == 1).map(|bits| bits >> 4);
    Some(account.map_or_else(|| id.to_owned(), |account| account.to_string()))
}

fn key_owner(id: &str) -> String {
    key_account(id).unwrap_or_else(|| id.to_owned())
}

/// The sections of the INI files that parse, and the whole text of each that does not.
fn parse_ini(texts: &[String]) -> (Vec<Section>, Vec<String>) {
    let mut sections = Vec::new();
    let mut unparsed = Vec::new();
    for text in texts {
        match Section::all_in(text) {
            Some(found) => sections.extend(found),
            None => unparsed.push(text.clone()),
        }
    }
    (sections, unparsed)
}

fn aws_settings(texts: &[String], profiles: &[String]) -> Vec<String> {
    let (sections, unparsed) = parse_ini(texts);
    // A file that does not parse may refer to any section of the others.
    let in_use = if unparsed.is_empty() {
        sections_of_profiles(&sections, profiles)
    } else {
        sections.iter().collect()
    };
    let mut selected = unparsed;
    for Section { header, settings } in in_use {
        for (name, value) in settings {
            match name.as_str() {
                "aws_access_key_id" => selected.push(format!("{header} {}", key_owner(value))),
                "credential_process"
                | "endpoint_url"
                | "region"
                | "role_arn"
                | "sso_account_id"
                | "sso_start_url"
                | "use_dualstack_endpoint"
                | "use_fips_endpoint" => selected.push(format!("{header} {name} {value}")),
                _ => {}
            }
        }
    }
    selected
}

/// The last value of each wanted setting in each of the profiles.
fn settings(texts: &[String], profiles: &[String], wanted: &[&str]) -> Vec<String> {
    let (sections, unparsed) = parse_ini(texts);
    let mut selected = unparsed;
    for profile in profiles {
        let own = sections.iter().filter(|it| it.is_named(profile));
        let all: BTreeMap<String, String> = own.flat_map(|it| it.settings.clone()).collect();
        for &name in wanted {
            selected.extend(
                all.get(name)
                    .map(|value| format!("{profile} {name} {value}")),
            );
        }
    }
    selected
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = "\
        [profile work]\nsource_profile = base\nservices = local\n\
        [services local]\ns3 =\n  endpoint_url = first\nsts =\n  endpoint_url = second\n\
        [base]\nregion = north\naws_secret_access_key = rotating\n\
        [profile other]\nregion = south\n";

    fn counts(word: &str, other_file: &str) -> bool {
        let selected =
            |config: String| aws_settings(&[config, other_file.into()], &["work".into()]);
        selected(CONFIG.into()) != selected(CONFIG.replace(word, "changed"))
    }

    #[test]
    fn a_profile_counts_with_what_it_refers_to_and_without_its_secrets() {
        let words = ["first", "second", "north", "south", "rotating"];
        assert_eq!(
            words.map(|word| counts(word, "")),
            [true, true, true, false, false]
        );
    }

    #[test]
    fn a_file_that_does_not_parse_counts_whole_and_may_refer_to_any_profile() {
        assert!(counts("south", "[broken") && !counts("rotating", "[broken"));
        let texts = ["[broken".to_owned()];
        assert_eq!(aws_settings(&texts, &[]), texts);
        assert_eq!(settings(&texts, &[], &[]), texts);
    }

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
