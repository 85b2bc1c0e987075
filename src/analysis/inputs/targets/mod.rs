//! Where a unit's providers act. A variable or file that selects one provider's target counts for
//! that provider's users and no others. In doubt about a provider, all count.

mod files;
mod overrides;

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::loaded::{CLI_ARGS, ConfigFile, PROVIDERS, Provider, USUAL_ENDINGS};
use crate::analysis::summary::{Part, Parts, flatten};
use crate::analysis::unit::View;
use crate::files::Tree;
use crate::lang::{Survey, Value};

pub use files::key_account;

/// Adds the parts of the key, and returns what a review must hold of them.
pub fn add_parts(
    parts: &mut Parts,
    view: &View,
    survey: &Survey,
    partial: bool,
) -> BTreeMap<String, Value> {
    let hash = &view.loaded.analyzer.hash;
    let names: Vec<&str> = survey
        .providers
        .keys()
        .filter_map(|it| it.rsplit('/').next())
        .collect();
    let (known, other): (Vec<&str>, Vec<&str>) = names
        .iter()
        .partition(|name| Provider::named(name).is_some());
    // A provisioner may run any cloud's command line.
    let may_act_anywhere = survey.runs_commands || survey.calls.iter().any(|call| call.is_unseen());
    let in_doubt = partial || !other.is_empty() || may_act_anywhere;
    let providers: Vec<&Provider> = match in_doubt {
        true => PROVIDERS.iter().collect(),
        false => known.iter().copied().filter_map(Provider::named).collect(),
    };

    let mut targets = BTreeMap::new();
    for name in variables(view, &providers, &other) {
        if let Some(value) = view.getenv(&name) {
            parts.insert(Part::Environment(name.clone()), hash.digest(&value));
            let is_login = view.unit.settings.credentials.contains_key(&name);
            if !is_login && let Some(value) = reviewed(&name, &Value::string(value)) {
                targets.insert(format!("${name}"), value);
            }
        }
    }

    let blocks = survey.provider_blocks.iter();
    let arguments = blocks.flat_map(|block| flatten(&block.values));
    let arguments: Vec<_> = arguments
        .filter_map(|(name, value)| Some((name, value?)))
        .collect();
    let config_files: BTreeSet<ConfigFile> = providers.iter().filter_map(|it| it.file).collect();
    if config_files.contains(&ConfigFile::Aws) {
        let id = view
            .getenv("AWS_ACCESS_KEY_ID")
            .and_then(|id| key_account(&id));
        parts.extend(id.map(|account| {
            (
                Part::Target("the account of the AWS key".into()),
                hash.digest(&account),
            )
        }));
    }
    for file in config_files {
        let selected = files::selected(file, view, &arguments);
        if selected.is_empty() {
            continue;
        }
        parts.insert(
            Part::Target(files::title(file).into()),
            hash.digest(&selected),
        );
        // A laptop and a CI job reach one account through different files, but one cluster at one
        // address.
        if file == ConfigFile::Kube {
            targets.insert(files::title(file).into(), Value::string(selected.join(" ")));
        }
    }
    overrides::add_parts(parts, view, survey);

    for block in &survey.provider_blocks {
        targets.extend(
            reviewed("", &Value::object(block.values.clone()))
                .map(|it| (block.address.clone(), it)),
        );
    }
    targets
}

fn variables(view: &View, providers: &[&Provider], others: &[&str]) -> BTreeSet<String> {
    let settings = &view.unit.settings;
    let ambient = view.loaded.analyzer.ambient.iter().map(|(name, _)| name);
    let mut names: BTreeSet<String> = ambient
        .filter(|name| providers.iter().any(|it| it.reads(name)))
        .cloned()
        .collect();
    for provider in others {
        let prefix = provider.to_uppercase().replace('-', "_");
        names.extend(USUAL_ENDINGS.map(|ending| format!("{prefix}_{ending}")));
    }
    // `TF_CLI_ARGS*` and `TF_VAR_*` count by what they mean.
    let is_plain = |name: &&String| !name.starts_with(CLI_ARGS) && !name.starts_with("TF_VAR_");
    let declared = settings.environment.keys().chain(&settings.env_inputs);
    names.extend(declared.filter(is_plain).cloned());
    names.retain(|name| !settings.credentials.contains_key(name));
    // What selects a target counts, also where it is given with the login.
    let credentials = settings.credentials.keys();
    names.extend(
        credentials
            .filter(|name| providers.iter().any(|it| it.reads(name)))
            .cloned(),
    );
    names
}

/// A setting without what differs between the one who plans and the one who applies: credentials,
/// paths on the machine, and the role within an account.
fn reviewed(name: &str, value: &Value) -> Option<Value> {
    const CREDENTIALS: [&str; 14] = [
        "access_key",
        "api_key",
        "app_key",
        "cert",
        "client_id",
        "client_key",
        "credential",
        "external_id",
        "password",
        "private_key",
        "secret",
        "session_name",
        "source_identity",
        "token",
    ];
    const PATHS: [&str; 6] = ["_dir", "_file", "_files", "_path", "_paths", "kubeconfig"];
    let name = name.to_lowercase();
    let is_credential =
        CREDENTIALS.iter().any(|word| name.contains(word)) && !name.contains("secretsmanager");
    if is_credential
        || PATHS.iter().any(|end| name.ends_with(end))
        || matches!(name.as_str(), "path" | "home")
    {
        return None;
    }
    let kept = if let Some(fields) = value.fields() {
        let is_free_form = matches!(name.as_str(), "tags" | "default_labels");
        let field = |(name, field): (String, Value)| {
            let field = if is_free_form {
                field
            } else {
                reviewed(&name, &field)?
            };
            Some((name, field))
        };
        Value::object(fields.into_iter().filter_map(field).collect())
    } else if let Some(items) = value.items() {
        Value::tuple(
            items
                .iter()
                .filter_map(|item| reviewed(&name, item))
                .collect(),
        )
    } else {
        match value.as_str() {
            Some(arn) if name.ends_with("role_arn") => Value::string(account_of(arn)),
            _ => return Some(value.clone()),
        }
    };
    let is_secret = value.is_wholly_sensitive();
    Some(if is_secret { kept.sensitive() } else { kept })
}

/// `arn:aws:iam::123456789012` of a role's ARN.
fn account_of(arn: &str) -> &str {
    arn.match_indices(':')
        .nth(4)
        .map_or(arn, |(end, _)| &arn[..end])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_review_keeps_the_account_and_drops_credentials_and_paths() {
        let block = json!({
            "region": "eu-west-1", "secret_key": "s", "shared_config_files": ["/home/me/config"],
            "assume_role": [{"role_arn": "arn:aws:iam::123456789012:role/plan", "session_name": "me"}],
            "default_tags": [{"tags": {"secret": "no"}}],
        });
        let kept = json!({
            "region": "eu-west-1", "assume_role": [{"role_arn": "arn:aws:iam::123456789012"}],
            "default_tags": [{"tags": {"secret": "no"}}],
        });
        assert_eq!(
            reviewed("", &Value::from_json(&block)).unwrap().to_json(),
            Some(kept)
        );
    }
}
