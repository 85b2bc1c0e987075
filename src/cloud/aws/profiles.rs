//! The profiles in AWS's shared configuration and credentials files.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::sync::{Arc, LazyLock};

use crate::base::Once;
use crate::cloud::{Doubt, Section, Settings};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum FileKind {
    Config,
    Credentials,
}

/// Later ones win.
type Texts = Vec<(FileKind, String)>;

#[derive(Default)]
pub struct Profiles {
    profiles: BTreeMap<String, Profile>,
}

#[derive(Default)]
pub struct Profile(BTreeMap<String, String>);

impl Profiles {
    pub fn load(settings: Settings) -> Result<Arc<Profiles>, Doubt> {
        static PARSED: LazyLock<Once<Texts, Result<Arc<Profiles>, Doubt>>> =
            LazyLock::new(Once::default);
        let config = one_file(
            settings.list("shared_config_files"),
            settings.first(&[], &["AWS_SHARED_CONFIG_FILE", "AWS_CONFIG_FILE"]),
            "~/.aws/config",
        )?;
        let mut listed = settings.list("shared_credentials_files");
        let from_variable = settings.env.get("AWS_SHARED_CREDENTIALS_FILE");
        if listed.is_empty() && from_variable.is_none() {
            listed.extend(settings.get("shared_credentials_file"));
        }
        let credentials = one_file(listed, from_variable, "~/.aws/credentials")?;

        let mut texts = Texts::new();
        for (kind, path) in [
            (FileKind::Config, config),
            (FileKind::Credentials, credentials),
        ] {
            match std::fs::read_to_string(settings.env.path(&path)) {
                Ok(text) => texts.push((kind, text)),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(Doubt::new(format!("cannot read {path}: {error}"))),
            }
        }
        PARSED.get(texts.clone(), || Profiles::parse(&texts).map(Arc::new))
    }

    fn parse(texts: &Texts) -> Result<Profiles, Doubt> {
        let mut profiles: BTreeMap<String, Profile> = BTreeMap::new();
        for (kind, text) in texts {
            let sections = Section::all_in(text)
                .ok_or_else(|| Doubt::new("AWS's shared files cannot be parsed"))?;
            // In the configuration, `[profile default]` hides `[default]`.
            let hides_default = sections.iter().any(|it| it.header == "profile default");
            for Section { header, settings } in sections {
                let header = header.as_str();
                let name = match (kind, header.strip_prefix("profile ")) {
                    (FileKind::Config, Some(name)) => name.trim(),
                    (FileKind::Config, None) if header == "default" && !hides_default => header,
                    (FileKind::Credentials, None) => header,
                    _ => continue,
                };
                let profile = profiles.entry(name.to_owned()).or_default();
                profile.0.extend(settings);
            }
        }
        Ok(Profiles { profiles })
    }

    pub fn get(&self, name: &str) -> Option<&Profile> {
        self.profiles.get(name)
    }
}

/// The sections that may have a say for these profiles: their own, and all that those refer to.
/// It errs on the side of more, since the providers' libraries differ in what they take.
pub fn sections_of_profiles<'a>(sections: &'a [Section], profiles: &[String]) -> Vec<&'a Section> {
    const REFERENCES: [&str; 3] = ["source_profile", "sso_session", "services"];
    let mut open = profiles.to_vec();
    let mut seen = BTreeSet::new();
    let mut reached = Vec::new();
    while let Some(name) = open.pop() {
        if !seen.insert(name.clone()) {
            continue;
        }
        for section in sections.iter().filter(|it| it.is_named(&name)) {
            reached.push(section);
            for (key, value) in &section.settings {
                if REFERENCES.contains(&key.as_str()) {
                    open.push(value.clone());
                }
            }
        }
    }
    reached
}

/// The one file of a kind. Terraform takes several as a set, and OpenTofu in order.
fn one_file(
    mut listed: Vec<String>,
    variable: Option<String>,
    usual: &str,
) -> Result<String, Doubt> {
    if listed.len() > 1 {
        return Err(Doubt::new(
            "the engines order several shared files differently",
        ));
    }
    let path = listed.pop().or(variable).unwrap_or_else(|| usual.into());
    if path.contains('$') {
        return Err(Doubt::new("a shared file's path holds a variable"));
    }
    Ok(path)
}

impl Profile {
    /// Parsers differ on comments after a value, and on quotes around one.
    pub fn get(&self, key: &str) -> Result<Option<String>, Doubt> {
        let Some(value) = self.0.get(key).filter(|value| !value.is_empty()) else {
            return Ok(None);
        };
        let quotes = ['"', '\''];
        let is_quoted = value.starts_with(quotes) && value.ends_with(quotes);
        let has_comment = [" #", " ;", "\t#", "\t;"]
            .iter()
            .any(|start| value.contains(start));
        if is_quoted || has_comment {
            let why = format!("the profile's `{key}` is quoted, or has a comment");
            return Err(Doubt::new(why));
        }
        Ok(Some(value.clone()))
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// A doubt if it has a say in the choice of a server, by another setting than these.
    pub fn check_endpoints_among(&self, followed: &[&str]) -> Result<(), Doubt> {
        let names_one = |(key, value): &(&String, &String)| {
            let has_a_say =
                *key == "services" || key.contains("endpoint") && *key != "sts_regional_endpoints";
            has_a_say && *value != "false" && !followed.contains(&key.as_str())
        };
        match self.0.iter().find(names_one) {
            Some((key, _)) => Err(Doubt::unfollowed(key)),
            None => Ok(()),
        }
    }
}
