//! A stack's `source` and `home`: where its code lies, and where its own files do.

use super::scope::Names;
use super::shape::{attribute, home, required};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::Kind;
use crate::lang::Block;
use crate::project::spec::{Mount, RemoteSource};
use crate::secrets::Secret;

pub struct Location {
    pub source: ProjectPath,
    pub home: ProjectPath,
    pub remote: Option<RemoteSource>,
}

impl Location {
    pub fn of_dir(dir: ProjectPath) -> Location {
        Location {
            source: dir.clone(),
            home: dir,
            remote: None,
        }
    }

    pub fn read(names: Names, block: &Block) -> Result<Location> {
        let given = required(block, "source")?;
        let text = names.text(given)?;
        let version = match attribute(block, "version") {
            Some(version) => names.optional_text(version)?,
            None => None,
        };
        let path = home(given).join(&text);
        // Looking for an address with credentials would put it into the trace.
        let is_dir =
            || !text.contains("://") && !text.contains('?') && names.tree.kind(&path) == Kind::Dir;
        let mut location = if version.is_some() || is_address(&text) && !is_dir() {
            Location {
                source: ProjectPath::new(Mount::PARENT),
                home: names.tree.resolve(&home(given).join(&block.labels[0])),
                remote: Some(RemoteSource {
                    address: Secret::new(text.as_str()),
                    version: version.clone(),
                    place: given.place(),
                    mount: None,
                }),
            }
        } else {
            Location::of_dir(names.tree.resolve(&path))
        };
        if version.is_some() && !is_in_registry(&text) {
            return Err(
                Diagnostic::new("only a source in a registry takes a `version`")
                    .at(attribute(block, "version").map(|it| it.place()))
                    .hint("a git source names its version with `?ref=`"),
            );
        }
        if let Some(given) = attribute(block, "home")
            && let Some(text) = names.optional_text(given)?
        {
            location.home = names.tree.resolve(&home(given).join(&text));
            check_home(&location.home).map_err(|error| error.at(given.place()))?;
        }
        Ok(location)
    }
}

/// `clean` and the engines remove what lies in these, and a home holds states.
fn check_home(home: &ProjectPath) -> Result<()> {
    let mut names = home.as_str().split('/');
    match names.find(|name| matches!(*name, ".tfgraph" | ".terraform" | ".git")) {
        Some(name) => Err(Diagnostic::new(format!("a home cannot lie in `{name}`"))
            .hint("name a directory of your own: it holds the lock file and any local state")),
        None => Ok(()),
    }
}

/// Whether the engines would download it. A registry's address looks like a path, and is known by
/// its `version`.
fn is_address(text: &str) -> bool {
    const HOSTS: [&str; 2] = ["github.com/", "bitbucket.org/"];
    const ARCHIVES: [&str; 7] = [
        ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz",
    ];
    let package = text.split("//").next().unwrap_or_default();
    let first = text.split('/').next().unwrap_or_default();
    let is_archive = ARCHIVES.iter().any(|end| package.ends_with(end));
    first.contains(':')
        || HOSTS.iter().any(|host| text.starts_with(host))
        || first.ends_with(".amazonaws.com")
        || first == "www.googleapis.com"
        || text.starts_with('/') && is_archive
}

/// `[HOST/]NAMESPACE/NAME/SYSTEM`, perhaps with a directory.
fn is_in_registry(text: &str) -> bool {
    let package = text.split("//").next().unwrap_or_default();
    let is_path = text.starts_with(['.', '/']);
    !is_path && !text.contains("::") && matches!(package.split('/').count(), 3 | 4)
}
