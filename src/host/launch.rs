//! The environment and the directory with which an engine would start a provider.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::environment_of;
use crate::secrets::sounds_secret;

/// A shell sets these as it goes, and the last is what leads the engine here.
const INCIDENTAL: [&str; 4] = ["OLDPWD", "SHLVL", "_", "TF_REATTACH_PROVIDERS"];

#[derive(Clone, PartialEq)]
pub struct Launch {
    pub(super) env: BTreeMap<OsString, OsString>,
    pub(super) dir: PathBuf,
}

impl Launch {
    fn new(mut env: BTreeMap<OsString, OsString>, dir: &Path) -> Launch {
        env.retain(|name, _| !INCIDENTAL.iter().any(|it| name == it));
        Launch {
            env,
            dir: dir.canonicalize().unwrap_or_else(|_| dir.to_owned()),
        }
    }

    /// That of an engine which this command starts itself.
    pub fn of_command(command: &Command) -> Launch {
        Launch::new(
            environment_of(command),
            command.get_current_dir().unwrap_or(Path::new(".")),
        )
    }

    /// That of a running engine. A wrapper in front of it may have given it another login.
    pub(super) fn of_process(pid: i32) -> Option<Launch> {
        let listed = std::fs::read(format!("/proc/{pid}/environ")).ok()?;
        let variable = |entry: &[u8]| {
            let equals = entry.iter().position(|&byte| byte == b'=')?;
            let [name, value] =
                [&entry[..equals], &entry[equals + 1..]].map(|it| OsStr::from_bytes(it).to_owned());
            Some((name, value))
        };
        let dir = std::fs::read_link(format!("/proc/{pid}/cwd")).ok()?;
        Some(Launch::new(
            listed
                .split(|&byte| byte == 0)
                .filter_map(variable)
                .collect(),
            &dir,
        ))
    }

    /// The variables that may change a provider's schema: those with its name, but for logins and places.
    pub(super) fn variables_of(&self, address: &str) -> Vec<(&[u8], &[u8])> {
        const ENDINGS: [&str; 5] = ["_ID", "_FILE", "_PROFILE", "_REGION", "_ARN"];
        let kind = address.rsplit('/').next().unwrap_or(address);
        let word = match kind {
            "azurerm" | "azuread" | "azapi" => "ARM".to_owned(),
            _ => kind.split('-').next().unwrap_or(kind).to_uppercase(),
        };
        let counts = |name: &str| {
            let is_login = sounds_secret(name)
                || ENDINGS.iter().any(|end| name.ends_with(end))
                || name.contains("ENDPOINT");
            name.split('_').any(|it| it == word) && !name.starts_with("TF_VAR_") && !is_login
        };
        let own = self
            .env
            .iter()
            .filter(|(name, _)| counts(&name.to_string_lossy()));
        own.map(|(name, value)| (name.as_bytes(), value.as_bytes()))
            .collect()
    }
}
