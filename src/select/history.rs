//! What the files were at another commit, from git.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Overlay, repository_top};
use crate::process::Git;
use crate::project::BUILDFILE;

pub struct History<'a>(pub Git<'a>);

impl History<'_> {
    fn text(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.0.run(args)?)
            .trim_end_matches('\n')
            .to_owned())
    }

    pub fn merge_base(&self, reference: &str) -> Result<String> {
        let found = self.text(&["merge-base", "--end-of-options", reference, "HEAD"]);
        found.map_err(|error| {
            Diagnostic::new(format!("git finds no merge base of `{reference}` and HEAD"))
                .detail(error.detail.clone().unwrap_or(error.message.clone()))
                .hint(self.how_to_get(reference))
        })
    }

    pub fn commit_of(&self, reference: &str) -> Result<String> {
        self.text(&[
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{reference}^{{commit}}"),
        ])
    }

    /// The commits before this one on its own branch, the nearest first.
    pub fn ancestors(&self, commit: &str, most: usize) -> Result<Vec<String>> {
        let listed = self.text(&[
            "rev-list",
            "--first-parent",
            "--skip=1",
            &format!("--max-count={most}"),
            commit,
            "--",
        ])?;
        Ok(listed.lines().map(str::to_owned).collect())
    }

    /// The commits between this one and HEAD, the newest first.
    pub fn commits_after(&self, commit: &str, most: usize) -> Result<Vec<String>> {
        let listed = self.text(&[
            "rev-list",
            "--skip=1",
            &format!("--max-count={most}"),
            &format!("{commit}..HEAD"),
            "--",
        ])?;
        Ok(listed.lines().map(str::to_owned).collect())
    }

    /// The first parents of those among the last commits of HEAD's branch whose changed lines match a pattern.
    pub fn before_changes_to(
        &self,
        pattern: &str,
        farthest: &str,
        most: usize,
    ) -> Result<Vec<String>> {
        let (search, most) = (format!("-G{pattern}"), format!("--max-count={most}"));
        let range = format!("{farthest}..HEAD");
        let listed = self.text(&[
            "log",
            "--first-parent",
            "--no-textconv",
            "--no-show-signature",
            "--no-patch",
            "--diff-filter=DM",
            "--format=%P",
            &search,
            &most,
            &range,
            "--",
        ])?;
        let parents = listed
            .lines()
            .filter_map(|line| line.split_whitespace().next());
        Ok(parents.map(str::to_owned).collect())
    }

    pub fn is_shallow(&self) -> bool {
        self.text(&["rev-parse", "--is-shallow-repository"])
            .as_deref()
            == Ok("true")
    }

    fn how_to_get(&self, reference: &str) -> String {
        let branch = reference.strip_prefix("origin/").unwrap_or(reference);
        let is_commit = branch.len() >= 40 || branch.starts_with("HEAD");
        let fetch = match is_commit {
            true => "origin".to_owned(),
            false => format!("origin +{branch}:refs/remotes/origin/{branch}"),
        };
        match self
            .text(&["rev-parse", "--is-shallow-repository"])
            .as_deref()
        {
            Ok("true") => format!("this clone is shallow: run `git fetch --unshallow {fetch}`"),
            Ok(_) => format!(
                "check the name, or run `git fetch {fetch}` and compare with `origin/{branch}`"
            ),
            Err(_) => "`--since` works in a git repository with at least one commit".to_owned(),
        }
    }

    /// What each path that differs was at the commit.
    pub fn changes(&self, commit: &str) -> Result<BTreeMap<ProjectPath, Overlay>> {
        let mut deleted = BTreeSet::new();
        let mut changes = self.changes_seen_from(self.0.dir, commit, &mut deleted)?;
        follow_moved_project(&mut changes, &deleted, self.0.dir);
        Ok(changes)
    }

    /// In this repository, which may be a submodule, with paths that start at `root`.
    fn changes_seen_from(
        &self,
        root: &Path,
        commit: &str,
        deleted: &mut BTreeSet<ProjectPath>,
    ) -> Result<BTreeMap<ProjectPath, Overlay>> {
        let (tracked, untracked) = rayon::join(
            || {
                self.text(&[
                    "diff",
                    "--raw",
                    "-z",
                    "--no-renames",
                    "--no-abbrev",
                    "--no-relative",
                    "--ignore-submodules=none",
                    commit,
                    "--",
                ])
            },
            || {
                self.text(&[
                    "ls-files",
                    "-z",
                    "--others",
                    "--exclude-standard",
                    "--full-name",
                    ":/",
                ])
            },
        );
        let (tracked, untracked) = (tracked?, untracked?);
        let top = repository_top(self.0.dir);
        let path = |name: &str| {
            ProjectPath::new(
                &pathdiff::diff_paths(top.join(name), root)
                    .unwrap_or_default()
                    .to_string_lossy(),
            )
        };
        let mut changes: BTreeMap<_, _> = untracked
            .split_terminator('\0')
            .map(|name| (path(name), Overlay::Absent))
            .collect();

        // Each entry is ":OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS", then its path.
        let fields: Vec<&str> = tracked.split_terminator('\0').collect();
        let mut blobs = Vec::new();
        for [status, name] in fields.as_chunks().0 {
            match status
                .trim_start_matches(':')
                .split(' ')
                .collect::<Vec<_>>()[..]
            {
                [mode @ ("100644" | "100755" | "120000"), _, id, ..] => {
                    deleted.extend(status.ends_with('D').then(|| path(name)));
                    blobs.push((*name, mode, id));
                }
                [mode, _, id, ..] => {
                    let dir = top.join(name);
                    let is_submodule = mode == "160000" && dir.join(".git").exists();
                    let inside = is_submodule.then(|| {
                        History(Git {
                            dir: &dir,
                            ..self.0
                        })
                        .changes_seen_from(root, id, deleted)
                    });
                    // A submodule that lacks that commit counts as all new.
                    let all_new = || [(path(name), Overlay::Absent)].into();
                    changes.extend(inside.and_then(Result::ok).unwrap_or_else(all_new));
                }
                _ => {}
            }
        }
        let ids: String = blobs.iter().map(|(_, _, id)| format!("{id}\n")).collect();
        let contents = self
            .0
            .run_with_input(&["cat-file", "--batch=%(objectsize)"], ids.as_bytes())?;
        let mut rest = contents.as_slice();
        let filtered = self.filtered(top, blobs.iter().map(|(name, ..)| *name))?;
        for (name, mode, id) in blobs {
            let path = path(name);
            let bytes = take_blob(&mut rest)
                .ok_or_else(|| Diagnostic::new(format!("git does not have {path} at {commit}")))?;
            let overlay = match mode {
                "120000" => Overlay::Symlink(String::from_utf8_lossy(bytes).into_owned()),
                _ => Overlay::File {
                    bytes: filtered
                        .contains(name)
                        .then(|| self.as_checked_out(top, name, id))
                        .flatten()
                        .unwrap_or_else(|| bytes.to_vec()),
                    executable: mode == "100755",
                },
            };
            changes.insert(path, overlay);
        }
        Ok(changes)
    }

    /// Those of these files that git stores in another form, as with git-crypt. Large files stay where they are.
    fn filtered<'n>(
        &self,
        top: &Path,
        names: impl Iterator<Item = &'n str>,
    ) -> Result<BTreeSet<String>> {
        let names: String = names.map(|name| format!("{name}\0")).collect();
        if names.is_empty() {
            return Ok(BTreeSet::new());
        }
        let told = Git { dir: top, ..self.0 }
            .run_with_input(&["check-attr", "-z", "--stdin", "filter"], names.as_bytes())?;
        let told = String::from_utf8_lossy(&told);
        let fields = Vec::from_iter(told.split_terminator('\0'));
        let with_filter = fields
            .as_chunks()
            .0
            .iter()
            .filter(|[_, _, filter]| !matches!(*filter, "unspecified" | "unset" | "lfs"));
        Ok(with_filter.map(|[name, ..]| name.to_string()).collect())
    }

    fn as_checked_out(&self, top: &Path, name: &str, id: &str) -> Option<Vec<u8>> {
        let git = Git { dir: top, ..self.0 };
        git.run(&["cat-file", "--filters", &format!("--path={name}"), id])
            .ok()
    }
}

/// Where the project has come from another directory, its files of then count as if they had been here.
fn follow_moved_project(
    changes: &mut BTreeMap<ProjectPath, Overlay>,
    deleted: &BTreeSet<ProjectPath>,
    root: &Path,
) {
    let is_new = |name: &str| changes.get(name) == Some(&Overlay::Absent);
    if !is_new(BUILDFILE) {
        return;
    }
    let files_of = |buildfile: &ProjectPath| {
        let former_root = ProjectPath::new(&buildfile.parent().absolute(root).to_string_lossy());
        let inside = |path: &ProjectPath| {
            let whole = ProjectPath::new(&path.absolute(root).to_string_lossy());
            Some((
                ProjectPath::new(whole.under(&former_root)?),
                changes.get(path)?.clone(),
            ))
        };
        Vec::from_iter(deleted.iter().filter_map(inside))
    };
    let has_come_here = |files: &Vec<(ProjectPath, Overlay)>| {
        files
            .iter()
            .filter(|(path, _)| is_new(path.as_str()))
            .count()
            > 1
    };
    let former = deleted
        .iter()
        .filter(|path| path.name() == BUILDFILE)
        .map(files_of);
    if let Ok([files]) = <[_; 1]>::try_from(Vec::from_iter(former.filter(has_come_here))) {
        // Those that lay below the present root would be there twice.
        changes.retain(|path, _| path.is_outside() || !deleted.contains(path));
        changes.extend(files);
    }
}

/// `cat-file --batch` prints the size, a newline, the bytes, and a newline.
fn take_blob<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (size, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')?);
    let size: usize = str::from_utf8(size).ok()?.parse().ok()?;
    *rest = after.get(size + 2..)?;
    after.get(1..=size)
}
