//! A module's source address: the package that it names, the directory in it, and its credentials.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use crate::files::Digest;
use crate::lang::Flavor;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ModuleSource {
    /// It may hold credentials.
    pub(super) written: String,
    pub(super) version: Option<String>,
    /// The engines have different default registries.
    flavor: Flavor,
}

impl ModuleSource {
    pub fn new(written: &str, version: Option<&str>, flavor: Flavor) -> ModuleSource {
        ModuleSource {
            written: written.to_owned(),
            version: version.map(str::to_owned),
            flavor,
        }
    }

    /// The address without its credentials.
    pub fn public(&self) -> String {
        let (address, options) = self.split();
        let address = match self.login() {
            Some(login) => address.replacen(&format!("{login}@"), "", 1),
            None => address.to_owned(),
        };
        let options: Vec<&str> = options.filter(|option| !is_credential(option)).collect();
        if options.is_empty() {
            address
        } else {
            format!("{address}?{}", options.join("&"))
        }
    }

    /// Each as it is written, and decoded.
    pub fn credentials(&self) -> Vec<String> {
        let (_, options) = self.split();
        let values = options
            .filter(|it| is_credential(it))
            .filter_map(|it| it.split_once('='));
        let password = self.login().map(|login| {
            login
                .split_once(':')
                .map_or(login, |(_, password)| password)
        });
        let written = values.map(|(_, value)| value).chain(password);
        written
            .flat_map(|text| {
                [
                    text.to_owned(),
                    percent_decode_str(text).decode_utf8_lossy().into_owned(),
                ]
            })
            .collect()
    }

    pub fn credentials_in(address: &str) -> Vec<String> {
        ModuleSource::new(address, None, Flavor::Tofu).credentials()
    }

    pub fn without_credentials(address: &str) -> String {
        ModuleSource::new(address, None, Flavor::Tofu).public()
    }

    /// Where its package lies, whatever the version and the way to get there.
    fn repository(&self) -> String {
        let public = self.public();
        let address = public.split('?').next().unwrap_or_default();
        let address = address.split_once("::").map_or(address, |(_, rest)| rest);
        let address = address.split_once("://").map_or(address, |(_, rest)| rest);
        let package = address.split("//").next().unwrap_or_default();
        package
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .to_owned()
    }

    /// Whether its package is at that address. One with a `ref` means only that version.
    pub fn is_at(&self, address: &str) -> bool {
        let other = ModuleSource::new(address, None, self.flavor);
        let wanted_ref = option(address, "ref");
        other.subdir().is_empty()
            && other.repository() == self.repository()
            && (wanted_ref.is_none() || wanted_ref == option(&self.written, "ref"))
    }

    /// A short name for its package, which can be a directory's.
    pub fn name(&self) -> String {
        let repository = self.repository();
        // A registry's address ends in the name of a provider.
        let skipped = usize::from(self.version.is_some());
        let name = repository
            .rsplit(['/', ':'])
            .nth(skipped)
            .unwrap_or_default();
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
        let name: String = name.chars().filter(is_plain).take(60).collect();
        match name.trim_matches('.') {
            "" => "package".into(),
            name => name.into(),
        }
    }

    /// The package of a `file://` address.
    pub fn local_path(&self) -> Option<PathBuf> {
        let url = self.written.strip_prefix("file::").unwrap_or(&self.written);
        let path = url.strip_prefix("file://")?.split("//").next()?;
        Some(PathBuf::from(
            &*percent_decode_str(path).decode_utf8_lossy(),
        ))
    }

    /// The same for all directories of one package.
    pub fn key(&self) -> Digest {
        Digest::of_value(&(self.package().public(), &self.version, self.flavor))
    }

    /// The address of the whole package.
    pub(super) fn package(&self) -> ModuleSource {
        let (address, _) = self.split();
        let query = &self.written[address.len()..];
        let package = match self.subdir() {
            "" => address,
            subdir => &address[..address.len() - subdir.len() - "//".len()],
        };
        ModuleSource {
            written: [package, query].concat(),
            ..self.clone()
        }
    }

    /// What follows `//`. A pattern there counts as a part of the package's address.
    pub fn subdir(&self) -> &str {
        let (address, _) = self.split();
        let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
        let subdir = rest.split_once("//").map_or("", |(_, subdir)| subdir);
        if subdir.contains('*') { "" } else { subdir }
    }

    /// Whether it may give other code tomorrow. A commit, a full version and a tag like one do not.
    pub fn floats(&self) -> bool {
        floats(&self.written, self.version.as_deref())
    }

    /// Its `ref`, if that is named like a release.
    pub(super) fn release(&self) -> Option<String> {
        option(&self.written, "ref").filter(|name| is_release(name))
    }

    fn split(&self) -> (&str, impl Iterator<Item = &str>) {
        let (address, query) = self.written.split_once('?').unwrap_or((&self.written, ""));
        (
            address,
            query.split('&').filter(|option| !option.is_empty()),
        )
    }

    /// Over HTTP even a user's name may be a token.
    fn login(&self) -> Option<&str> {
        let (scheme, rest) = self.split().0.split_once("://")?;
        let (login, _) = rest.split('/').next()?.rsplit_once('@')?;
        (scheme.contains("http") || login.contains(':')).then_some(login)
    }
}

fn is_credential(option: &str) -> bool {
    let name = option.split('=').next().unwrap_or_default().to_lowercase();
    let words = [
        "access_key",
        "api_key",
        "apikey",
        "credential",
        "password",
        "secret",
        "signature",
        "sshkey",
        "token",
    ];
    name == "sig" || words.iter().any(|word| name.contains(word))
}

fn option(source: &str, name: &str) -> Option<String> {
    let (_, query) = source.split_once('?')?;
    let mut options = url::form_urlencoded::parse(query.as_bytes());
    options
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

pub fn floats(source: &str, version: Option<&str>) -> bool {
    if let Some(version) = version {
        return !is_version(version.trim_start_matches(['=', ' ']).trim_end());
    }
    let is_commit =
        |name: &str| name.len() >= 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());

    let has_fixed_ref =
        option(source, "ref").is_some_and(|name| is_commit(&name) || is_release(&name));
    !has_fixed_ref && option(source, "checksum").is_none()
}

/// Branches are often called `1.4.0-dev`.
fn is_release(name: &str) -> bool {
    is_version(name) && !name.contains('-')
}

/// `1.2.3`, `v1.2.3` or `1.2.3-rc1`.
fn is_version(text: &str) -> bool {
    let numbers = text
        .trim_start_matches('v')
        .split(['-', '+'])
        .next()
        .unwrap_or_default();
    !text.contains([',', ' '])
        && numbers
            .split('.')
            .map(|part| part.parse::<u64>().is_ok())
            .eq([true; 3])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(text: &str) -> ModuleSource {
        ModuleSource::new(text, None, Flavor::Tofu)
    }

    #[test]
    fn only_a_ref_like_a_release_is_fixed() {
        for (name, expected) in [("v1.2.3", false), ("v1.2.3-hotfix", true), ("v1.2", true)] {
            assert_eq!(
                floats(&format!("git::https://example.com/m.git?ref={name}"), None),
                expected,
                "{name}"
            );
        }
    }

    #[test]
    fn neither_credentials_nor_the_directory_make_another_package() {
        let secret = source("git::https://me:p%40ss@example.com/m.git//a?sshkey=key&ref=main");
        assert_eq!(
            secret.public(),
            "git::https://example.com/m.git//a?ref=main"
        );
        assert_eq!(secret.credentials(), ["key", "key", "p%40ss", "p@ss"]);
        assert_eq!(
            secret.key(),
            source("git::https://example.com/m.git//b?ref=main").key()
        );
        assert_ne!(
            secret.key(),
            source("git::https://example.com/m.git//a?ref=next").key()
        );
        assert!(
            source("git::ssh://git@example.com/m.git")
                .credentials()
                .is_empty()
        );
    }
}
