//! The version of an engine that a version manager's file asks for.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;

use crate::lang::Flavor;

#[derive(Clone, Debug)]
pub struct Pin {
    pub file: PathBuf,
    pub flavor: Flavor,
    /// Such as `1.7.3`, `1.7` or `latest`.
    pub version: String,
}

impl Pin {
    /// What the nearest directory with any pin asks for, if this engine is not that. `files` come nearest first.
    pub fn unmet(files: &[PathBuf], flavor: Flavor, version: &str) -> Option<Pin> {
        let by_dir = files.chunk_by(|a, b| a.parent() == b.parent());
        let pins = by_dir
            .map(|files| Vec::from_iter(files.iter().flat_map(Pin::all_in)))
            .find(|pins| !pins.is_empty())?;
        let pin = pins
            .iter()
            .find(|pin| pin.flavor == flavor)
            .unwrap_or(&pins[0]);
        (pin.flavor != flavor || !pin.admits(version)).then(|| pin.clone())
    }

    /// Only a version manager knows what a word such as `latest` stands for.
    fn admits(&self, version: &str) -> bool {
        let wanted = self
            .version
            .trim_start_matches("prefix:")
            .trim_start_matches('v');
        if wanted.starts_with(['<', '>', '=', '~']) {
            return crate::lang::meets_constraint(version, wanted).unwrap_or(true);
        }
        !wanted.starts_with(|first: char| first.is_ascii_digit())
            || format!("{version}.").starts_with(&format!("{wanted}."))
    }

    fn all_in(file: &PathBuf) -> Vec<Pin> {
        static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?m)^\s*"?(?:\w+:[\w-]+/)?(terraform|opentofu)"?(?:[ \t]+|\s*=\s*(?:\[\s*|\{\s*version\s*=\s*)?["'])([^\s"'=][^\s"']*)"#).expect("valid")
        });
        let bytes = std::fs::read(file).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let text = text.trim_start_matches('\u{feff}');
        let pin = |tool: &str, version: &str| Pin {
            file: file.clone(),
            flavor: if tool == "terraform" {
                Flavor::Terraform
            } else {
                Flavor::Tofu
            },
            version: version.to_owned(),
        };
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        match name.trim_start_matches('.').strip_suffix("-version") {
            Some(tool) => {
                let mut lines = text
                    .lines()
                    .map(|line| line.split('#').next().unwrap_or_default().trim());
                Vec::from_iter(
                    lines
                        .find(|line| !line.is_empty())
                        .map(|version| pin(tool, version)),
                )
            }
            None if name.ends_with(".toml") => {
                let entries = tool_entries(text);
                ENTRY
                    .captures_iter(&entries)
                    .map(|found| pin(&found[1], &found[2]))
                    .collect()
            }
            None => ENTRY
                .captures_iter(text)
                .map(|found| pin(&found[1], &found[2]))
                .collect(),
        }
    }
}

/// The lines of mise's table `tools`, and one such line for each table like `tools.opentofu`.
fn tool_entries(toml: &str) -> String {
    let mut table = "";
    let mut entries = String::new();
    for line in toml.lines().map(str::trim) {
        if let Some((name, _)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            table = name.trim();
        } else if table == "tools" {
            entries += &format!("{line}\n");
        } else if let (Some(tool), Some(value)) =
            (table.strip_prefix("tools."), line.strip_prefix("version"))
        {
            entries += &format!("{tool}{value}\n");
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn which_files_admit_opentofu_1_11_5() {
        let cases: [(&[(&str, &str)], bool); 18] = [
            (
                &[("mise.toml", "[tasks]\nterraform = \"tofu plan\"\n")],
                true,
            ),
            (
                &[("mise.toml", "[tools.opentofu]\nversion = \"1.7\"\n")],
                false,
            ),
            (
                &[(
                    "mise.toml",
                    "[tools]\n\"aqua:opentofu/opentofu\" = \"1.7\"\n",
                )],
                false,
            ),
            (
                &[("mise.toml", "[tools]\nopentofu = \"prefix:1.7\"\n")],
                false,
            ),
            (&[(".opentofu-version", "1.11.5\n")], true),
            (&[(".opentofu-version", "\u{feff}v1.11.5\r\n")], true),
            (&[(".opentofu-version", "# why\n1.11\n")], true),
            (&[(".opentofu-version", "latest:^1.7")], true),
            (&[(".opentofu-version", "~> 1.7.0")], false),
            (&[(".opentofu-version", "1.1")], false),
            (&[(".terraform-version", "1.11.5")], false),
            (
                &[
                    (".terraform-version", "1.5.7"),
                    (".opentofu-version", "1.11.5"),
                ],
                true,
            ),
            (
                &[
                    ("a/.opentofu-version", "1.11.5"),
                    (".opentofu-version", "1.7.3"),
                ],
                true,
            ),
            (
                &[
                    ("a/.tool-versions", "nodejs 22.1.0"),
                    (".opentofu-version", "1.7.3"),
                ],
                false,
            ),
            (
                &[(".tool-versions", "terraform-docs 0.1.0\nopentofu 1.11.5\n")],
                true,
            ),
            (&[(".tool-versions", "opentofu 1.7.3 # old\n")], false),
            (&[("mise.toml", "[tools]\nopentofu = \"1.11\"\n")], true),
            (
                &[("mise.toml", "[tools]\nopentofu = { version = '1.7' }\n")],
                false,
            ),
        ];
        for (files, is_admitted) in cases {
            let dir = tempfile::tempdir().unwrap();
            std::fs::create_dir(dir.path().join("a")).unwrap();
            let paths = Vec::from_iter(files.iter().map(|(name, _)| dir.path().join(name)));
            for (path, (_, text)) in paths.iter().zip(files) {
                std::fs::write(path, text).unwrap();
            }
            assert_eq!(
                Pin::unmet(&paths, Flavor::Tofu, "1.11.5").is_none(),
                is_admitted,
                "{files:?}"
            );
        }
    }
}
