//! A unit's `source`, and the directory in which Terragrunt would run it. A local state lies there, so
//! that directory's name must be Terragrunt's to the letter.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha1::{Digest, Sha1};
use url::Url;

use super::config::Config;
use super::evaluation::Shared;
use super::options::DOWNLOAD_DIR;
use super::section::Halt;
use crate::base::{Diagnostic, Place, ProjectPath};

const CACHE: &str = ".terragrunt-cache";
const GIT_HOSTS: [&str; 3] = ["github.com", "gitlab.com", "bitbucket.org"];

#[derive(Clone)]
pub enum Package {
    Local(ProjectPath),
    /// As a module source, with its directory.
    Remote {
        address: String,
        version: Option<String>,
    },
}

#[derive(Clone)]
pub struct Source {
    pub package: Package,
    /// What follows `//`.
    pub subdir: String,
    pub place: Place,
    pub download_dir: ProjectPath,
    pub working_dir: ProjectPath,
}

/// `GETTER::ADDRESS//SUBDIR?QUERY`
struct Parts<'a> {
    getter: &'a str,
    address: &'a str,
    subdir: &'a str,
    query: &'a str,
}

impl Parts<'_> {
    fn of(text: &str) -> Parts<'_> {
        let (rest, query) = text.split_at(text.find('?').unwrap_or(text.len()));
        let is_getter = |end: &usize| rest[..*end].chars().all(|c| c.is_ascii_alphanumeric());
        let (getter, rest) =
            rest.split_at(rest.find("::").filter(is_getter).map_or(0, |end| end + 2));
        let start = rest.find("://").map_or(0, |at| at + 3);
        let (address, subdir) = match rest[start..].find("//") {
            Some(at) => (&rest[..start + at], &rest[start + at + 2..]),
            None => (rest, ""),
        };
        Parts {
            getter,
            address,
            subdir,
            query,
        }
    }

    /// The address as Terragrunt spells it before it takes its digest; `None` for a path.
    fn canonical(&self) -> Option<String> {
        let Parts {
            getter, address, ..
        } = *self;
        let bare = address
            .trim_start_matches("https://")
            .trim_start_matches("http://");
        if let Some((host, path)) = bare
            .split_once('/')
            .filter(|(host, _)| GIT_HOSTS.contains(host))
            && (getter.is_empty() || bare == address)
        {
            return Some(format!(
                "git::https://{host}/{}.git",
                path.trim_end_matches(".git")
            ));
        }
        if address.contains("://") {
            return (!getter.is_empty() || !address.starts_with("file://"))
                .then(|| format!("{getter}{address}"));
        }
        let (login, path) = address.split_once(':')?;
        let is_login = login.contains('@') && !login.contains('/');
        is_login.then(|| format!("git::ssh://{login}/{}", path.trim_start_matches('/')))
    }
}

fn hashed(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha1::digest(text))
}

/// As Go writes a path into a URL.
fn file_url(path: &str) -> String {
    let escaped = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.~$&+,/:;=@".contains(&byte)
    {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    format!("file://{}", String::from_iter(path.bytes().map(escaped)))
}

/// What a stack file's or a unit's `source` names, with its directory and its address's spelling.
pub fn parse(
    shared: &Shared,
    dir: &ProjectPath,
    text: &str,
) -> Result<(Package, String, String), Diagnostic> {
    let parts = Parts::of(text);
    let Parts {
        getter,
        address,
        query,
        ..
    } = parts;
    let subdir = parts.subdir.trim_matches('/').to_owned();
    let with_subdir = |address: &str| {
        if subdir.is_empty() {
            address.to_owned()
        } else {
            format!("{address}//{subdir}")
        }
    };
    let download = |canonical: String| {
        let package = Package::Remote {
            address: with_subdir(&canonical) + query,
            version: None,
        };
        Ok((package, subdir.clone(), canonical))
    };
    let Some(canonical) = parts.canonical() else {
        let path = shared.locate(dir, address.trim_start_matches("file://"));
        let url = file_url(&shared.absolute(&path));
        if getter.is_empty() {
            return Ok((Package::Local(shared.origin.real(&path)), subdir, url));
        }
        return download(format!("{getter}{url}"));
    };
    if !address.starts_with("tfr://") {
        return download(canonical);
    }
    let url = Url::parse(&format!("tfr:{query}")).ok();
    let version = url.and_then(|url| {
        Some(
            url.query_pairs()
                .find(|(name, _)| name == "version")?
                .1
                .into_owned(),
        )
    });
    let version = version.ok_or_else(|| Diagnostic::new("a `tfr://` source needs `?version=`"))?;
    let mut module = address["tfr://".len()..].to_owned();
    if module.starts_with('/') {
        let host = shared
            .context
            .tree
            .getenv("TG_TF_DEFAULT_REGISTRY_HOST")
            .unwrap_or_default();
        module = (host + &module).trim_start_matches('/').to_owned();
    }
    Ok((
        Package::Remote {
            address: with_subdir(&module),
            version: Some(version),
        },
        subdir,
        canonical,
    ))
}

/// The relative paths that stand in the text of `source`, as in each branch of a condition.
pub fn named_dirs(shared: &Shared, config: &Config) -> Vec<ProjectPath> {
    let field = config
        .terraform
        .as_ref()
        .and_then(|it| it.fields.get("source"));
    let pieces = field.into_iter().flat_map(|it| it.source.split('"'));
    pieces
        .filter(|piece| piece.starts_with("../") && !piece.contains("${"))
        .map(|path| shared.origin.real(&shared.locate(&shared.origin.dir, path)))
        .collect()
}

impl Source {
    pub fn read(shared: &Shared, config: &Config) -> Result<Source, Halt> {
        let terraform = config.terraform.as_ref().unwrap_or(&config.attributes);
        let text = terraform.text("source")?.filter(|text| !text.is_empty());
        let given = config
            .attributes
            .text("download_dir")?
            .filter(|dir| !dir.is_empty());
        Ok(Source::at(
            shared,
            text.as_deref().unwrap_or("."),
            given,
            terraform.place_of("source"),
        )?)
    }

    pub fn at(
        shared: &Shared,
        text: &str,
        download_dir: Option<String>,
        place: Place,
    ) -> Result<Source, Diagnostic> {
        let dir = &shared.origin.dir;
        let (package, subdir, canonical) =
            parse(shared, dir, text).map_err(|it| it.at(place.clone()))?;
        let from_variable = DOWNLOAD_DIR.get(shared.context.tree);
        let download_dir = shared.locate(
            dir,
            from_variable.or(download_dir).as_deref().unwrap_or(CACHE),
        );
        let working_dir = download_dir
            .join(&hashed(&shared.absolute(dir)))
            .join(&hashed(&canonical))
            .join(&subdir);
        Ok(Source {
            package,
            subdir,
            place,
            download_dir,
            working_dir,
        })
    }

    /// The directory of its code, if that is on this machine.
    pub fn local_dir(&self) -> Option<ProjectPath> {
        match &self.package {
            Package::Local(package) => Some(package.join(&self.subdir)),
            Package::Remote { .. } => None,
        }
    }
}
