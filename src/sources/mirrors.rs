//! Keeps one bare clone of each git repository that modules come from. The engine's own `git` is
//! steered to it by configuration, and a repository that cannot be mirrored is left to the engine.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::address::option;
use crate::files::{Digest, Lock, remove_all};
use crate::process::Git;

pub struct Mirrors {
    dir: PathBuf,
    /// The URLs whose server has been asked by this process.
    asked: Mutex<HashSet<String>>,
}

#[derive(PartialEq)]
pub struct Mirror {
    url: String,
    dir: PathBuf,
}

impl Mirrors {
    pub fn new(dir: PathBuf) -> Mirrors {
        Mirrors {
            dir,
            asked: Mutex::default(),
        }
    }

    /// The source's mirror, cloned or fetched if it lacks the revision or `upgrade` wants the latest.
    pub fn prepare(&self, git: &Git, source: &str, upgrade: bool) -> Option<Mirror> {
        let url = repository(source)?;
        let dir = self.dir.join(Digest::of(url.as_bytes()).short());
        let _lock = Lock::acquire(&dir.with_extension("lock"), || (), &|| {
            git.cancel.is_requested()
        })
        .ok()??;
        let revision = format!(
            "{}^{{commit}}",
            option(source, "ref").as_deref().unwrap_or("HEAD")
        );
        let inside = |args: &[&str]| {
            git.run(&[&["--git-dir", &dir.to_string_lossy()], args].concat())
                .is_ok()
        };
        let has_revision =
            || dir.is_dir() && inside(&["rev-parse", "--verify", "--end-of-options", &revision]);
        let mirror = Mirror {
            url: url.clone(),
            dir: dir.clone(),
        };
        if !upgrade && has_revision() {
            return Some(mirror);
        }
        if self.asked.lock().insert(url.clone()) {
            let fetch = [
                "fetch",
                "--force",
                "--prune",
                "--tags",
                "origin",
                "refs/heads/*:refs/heads/*",
            ];
            if !(dir.is_dir() && inside(&fetch)) && clone(git, &url, &dir).is_none() {
                mirror.discard();
            }
        }
        has_revision().then_some(mirror)
    }
}

impl Mirror {
    pub fn discard(&self) {
        let _ = remove_all(&self.dir);
    }
}

fn clone(git: &Git, url: &str, dir: &Path) -> Option<()> {
    let partial = dir.with_extension("partial");
    remove_all(&partial).ok()?;
    git.run(&["clone", "--bare", "--", url, &partial.to_string_lossy()])
        .ok()?;
    remove_all(dir)
        .and_then(|()| std::fs::rename(partial, dir))
        .ok()
}

/// The URL that the engine gives to `git clone` for a module source.
fn repository(source: &str) -> Option<String> {
    let forced = source.strip_prefix("git::");
    let address = forced.unwrap_or(source).split('?').next()?;
    if let Some((scheme, rest)) = address.split_once("://") {
        return forced.map(|_| {
            format!(
                "{scheme}://{}",
                rest.split_once("//")
                    .map_or(rest, |(repository, _)| repository)
            )
        });
    }
    let address = address.split("//").next()?;
    if let Some((host, path)) = address
        .split_once(':')
        .filter(|_| address.starts_with("git@"))
    {
        return Some(format!("ssh://{host}/{}", path.trim_start_matches('/')));
    }
    match address.split('/').collect::<Vec<_>>()[..] {
        [host @ ("github.com" | "bitbucket.org"), owner, name, ..] => Some(format!(
            "https://{host}/{owner}/{}.git",
            name.trim_end_matches(".git")
        )),
        _ => None,
    }
}

impl Git<'_> {
    /// The variables that send git to the mirrors, after any configuration that the environment holds
    /// already.
    pub fn redirect(&self, mirrors: &[Mirror]) -> Vec<(String, String)> {
        const COUNT: &str = "GIT_CONFIG_COUNT";
        let own = self
            .env
            .iter()
            .rfind(|(name, _)| name == COUNT)
            .map(|(_, count)| count.clone());
        let first: usize = own
            .or_else(|| std::env::var(COUNT).ok())
            .and_then(|count| count.parse().ok())
            .unwrap_or(0);
        let rules = mirrors.iter().zip(first..).flat_map(|(mirror, number)| {
            [
                (
                    format!("GIT_CONFIG_KEY_{number}"),
                    format!("url.{}.insteadOf", mirror.dir.display()),
                ),
                (format!("GIT_CONFIG_VALUE_{number}"), mirror.url.clone()),
            ]
        });
        rules
            .chain([(COUNT.to_owned(), (first + mirrors.len()).to_string())])
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_name_their_repository() {
        for (source, url) in [
            (
                "git::https://example.com/a/b.git//c?ref=x",
                Some("https://example.com/a/b.git"),
            ),
            ("git::file:///srv/b//c", Some("file:///srv/b")),
            (
                "github.com/a/b//c?ref=x",
                Some("https://github.com/a/b.git"),
            ),
            (
                "git@example.com:a/b.git//c",
                Some("ssh://git@example.com/a/b.git"),
            ),
            ("https://example.com/b.zip", None),
            ("acme/vpc/aws", None),
        ] {
            assert_eq!(repository(source).as_deref(), url);
        }
    }
}
