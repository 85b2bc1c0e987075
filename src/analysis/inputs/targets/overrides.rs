//! `dev_overrides` in the engine's CLI configuration put another program in a provider's place,
//! whatever the lock file says.

use std::sync::LazyLock;

use regex::Regex;

use super::files::read;
use crate::analysis::summary::{Part, Parts};
use crate::analysis::unit::View;
use crate::base::ProjectPath;
use crate::files::{Tree, glob};
use crate::lang::Survey;

// The file is in an older syntax than configuration is, with quoted names.
static BLOCK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"dev_overrides"?\s*[=:]?\s*\{([^}]*)\}"#).expect("valid"));
static ENTRY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""([^"]+)"\s*[=:]\s*"([^"]+)""#).expect("valid"));

const TITLE: &str = "the development override of ";

impl Part {
    pub fn is_provider_override(&self) -> bool {
        matches!(self, Part::Target(title) if title.starts_with(TITLE))
    }
}

pub fn add_parts(parts: &mut Parts, view: &View, survey: &Survey) {
    if survey.providers.is_empty() {
        return;
    }
    let texts = cli_configuration(view);
    let texts = texts.iter().filter(|text| text.contains("dev_overrides"));
    for block in texts.flat_map(|text| BLOCK.captures_iter(text)) {
        for entry in ENTRY.captures_iter(&block[1]) {
            let address = entry[1].to_lowercase();
            if !survey
                .providers
                .keys()
                .any(|used| used.ends_with(&address) || address.ends_with(used))
            {
                continue;
            }
            let dir = view.unit.source.join(&entry[2]);
            let names = glob(view, &dir, "terraform-provider-*").unwrap_or_default();
            let programs: Vec<_> = names
                .iter()
                .map(|name| view.reader.disk.probe(&dir.join(name)))
                .collect();
            let part = Part::Target(format!("{TITLE}{address}"));
            parts.insert(part, view.loaded.analyzer.hash.digest(&programs));
        }
    }
}

fn cli_configuration(view: &View) -> Vec<String> {
    let variable = |name: &str| view.getenv(name).filter(|value| !value.is_empty());
    if let Some(file) = variable("TF_CLI_CONFIG_FILE").or_else(|| variable("TERRAFORM_CONFIG")) {
        return Vec::from_iter(read(view, &file));
    }
    let Some(home) = variable("HOME") else {
        return Vec::new();
    };
    let xdg = variable("XDG_CONFIG_HOME").unwrap_or_else(|| format!("{home}/.config"));
    let mut files = vec![
        format!("{home}/.terraformrc"),
        format!("{home}/.tofurc"),
        format!("{xdg}/opentofu/tofurc"),
    ];
    for dir in [format!("{home}/.terraform.d"), format!("{xdg}/opentofu")] {
        let names = glob(view, &ProjectPath::new(&dir), "*.{tfrc,tfrc.json}").unwrap_or_default();
        files.extend(names.iter().map(|name| format!("{dir}/{name}")));
    }
    files.iter().filter_map(|file| read(view, file)).collect()
}
