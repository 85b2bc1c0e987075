//! What a pipeline's jobs ask of git and of its remote. It knows nothing of what the refs mean.

use std::path::{Path, PathBuf};

use crate::analysis::Analyzer;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Digest, repository_top};
use crate::process::Git;

const REFS: &str = "refs/tfgraph/";

pub struct Repository<'a> {
    analyzer: &'a Analyzer,
    scratch: PathBuf,
    env: Vec<(String, String)>,
    pub remote: &'a str,
}

/// The project's directory, from the top of its repository.
pub fn project_dir(root: &Path) -> ProjectPath {
    ProjectPath::from_absolute(repository_top(root), root)
}

impl<'a> Repository<'a> {
    pub fn open(analyzer: &'a Analyzer, remote: &'a str) -> Result<Repository<'a>> {
        let mut env = vec![("GIT_TERMINAL_PROMPT".to_owned(), "0".to_owned())];
        for role in ["AUTHOR", "COMMITTER"] {
            env.push((format!("GIT_{role}_NAME"), "tfgraph".into()));
            env.push((format!("GIT_{role}_EMAIL"), "tfgraph@invalid".into()));
        }
        let repository = Repository {
            analyzer,
            scratch: analyzer.workdir.scratch(),
            env,
            remote,
        };
        if repository.text(&["rev-parse", "--is-shallow-repository"])? == "true" {
            let error = Diagnostic::new(
                "this clone is shallow, so it cannot tell what was merged since the last apply",
            );
            return Err(error.hint(
                "check out with `fetch-depth: 0` or `GIT_DEPTH: 0`, or run `git fetch --unshallow`",
            ));
        }
        Ok(repository)
    }

    fn text(&self, args: &[&str]) -> Result<String> {
        self.text_for(args, "")
    }

    fn text_for(&self, args: &[&str], input: &str) -> Result<String> {
        let git = Git {
            dir: self.analyzer.root(),
            env: &self.env,
            scratch: &self.scratch,
            cancel: &self.analyzer.cancel,
            timeout: None,
        };
        Ok(
            String::from_utf8_lossy(&git.run_with_input(args, input.as_bytes())?)
                .trim_end()
                .to_owned(),
        )
    }

    pub fn project_dir(&self) -> ProjectPath {
        project_dir(self.analyzer.root())
    }

    /// Each project of a repository has refs of its own.
    pub fn reference_of(&self, stage: &str) -> String {
        format!("{REFS}{stage}{}", self.suffix())
    }

    fn suffix(&self) -> String {
        match self.project_dir() {
            dir if dir.is_root() => String::new(),
            dir => format!(".{}", Digest::of(dir.as_str().as_bytes()).short()),
        }
    }

    /// The project's stages that have a ref, also those that it has no more.
    pub fn stages_with_refs(&self) -> Result<Vec<String>> {
        let listed = self.text(&[
            "ls-remote",
            "--end-of-options",
            self.remote,
            &format!("{REFS}*"),
        ])?;
        let suffix = self.suffix();
        let stage = |line: &str| Some(line.split_once(REFS)?.1.strip_suffix(&suffix)?.to_owned());
        Ok(listed
            .lines()
            .filter_map(stage)
            .filter(|it| !it.contains('.'))
            .collect())
    }

    pub fn head(&self) -> Result<String> {
        self.text(&["rev-parse", "--verify", "HEAD^{commit}"])
    }

    /// It differs once the clone has been at another commit, even if it has come back.
    pub fn position(&self) -> Result<(String, String)> {
        let moves = self.text(&["rev-list", "--walk-reflogs", "--count", "HEAD", "--"]);
        Ok((self.head()?, moves.unwrap_or_default()))
    }

    pub fn parent_of(&self, commit: &str) -> Option<String> {
        self.text(&["rev-parse", "--verify", &format!("{commit}^1")])
            .ok()
    }

    pub fn merge_base(&self, reference: &str, commit: &str) -> Result<String> {
        self.text(&["merge-base", "--end-of-options", reference, commit])
    }

    /// The files in which the work tree differs from its commit, but for what git does not track.
    pub fn edited_files(&self) -> Result<Vec<String>> {
        let names = self.text(&[
            "diff",
            "--name-only",
            "-z",
            "--no-relative",
            "--ignore-submodules=untracked",
            "HEAD",
            "--",
        ])?;
        // git sees no difference in a file that a sparse checkout lacks.
        let tagged = self.text(&["ls-files", "-t", "-z", "--full-name"])?;
        let left_out = tagged
            .split_terminator('\0')
            .filter_map(|it| it.strip_prefix("S "));
        Ok(names
            .split_terminator('\0')
            .chain(left_out)
            .map(str::to_owned)
            .collect())
    }

    /// It may have been pushed since this clone was made.
    pub fn has_commit(&self, commit: &str) -> bool {
        let is_here = || {
            self.text(&["cat-file", "-e", &format!("{commit}^{{commit}}")])
                .is_ok()
        };
        is_here()
            || self
                .text(&[
                    "fetch",
                    "--no-tags",
                    "--end-of-options",
                    self.remote,
                    commit,
                ])
                .is_ok()
                && is_here()
    }

    /// A commit descends from itself.
    pub fn descends(&self, commit: &str, ancestor: &str) -> Result<bool> {
        Ok(self
            .text(&[
                "rev-list",
                "--max-count=1",
                ancestor,
                &format!("^{commit}"),
                "--",
            ])?
            .is_empty())
    }

    /// The branch's own commits after `start` up to `end`, the newest first.
    pub fn commits_between(&self, start: &str, end: &str) -> Result<Vec<String>> {
        let listed = self.text(&[
            "rev-list",
            "--first-parent",
            end,
            &format!("^{start}"),
            "--",
        ])?;
        Ok(listed.lines().map(str::to_owned).collect())
    }

    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.text(&[
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{commit}^{{tree}}"),
        ])
    }

    /// Each file that differs, with the ids of its old and its new content.
    pub fn changes(&self, from: &str, to: &str) -> Result<String> {
        self.text(&[
            "diff-tree",
            "-r",
            "-z",
            "--raw",
            "--no-abbrev",
            "--no-renames",
            "--no-relative",
            from,
            to,
            "--",
        ])
    }

    /// What a ref of the remote points to, which is then in this clone. `None` only if the remote says that it has none.
    pub fn fetch(&self, reference: &str) -> Result<Option<String>> {
        let unreachable = |error: Diagnostic| {
            error.hint(format!(
                "a stage's progress lies in the git remote `{}`; `--remote` names another",
                self.remote
            ))
        };
        let listed = self
            .text(&["ls-remote", "--end-of-options", self.remote, reference])
            .map_err(unreachable)?;
        let mut refs = listed.lines().filter_map(|line| line.split_once('\t'));
        let Some((commit, _)) = refs.find(|(_, name)| *name == reference) else {
            return Ok(None);
        };
        self.text(&[
            "fetch",
            "--no-tags",
            "--no-recurse-submodules",
            "--end-of-options",
            self.remote,
            reference,
        ])
        .map_err(unreachable)?;
        Ok(Some(commit.to_owned()))
    }

    pub fn read(&self, commit: &str, file: &str) -> Result<String> {
        self.text(&["cat-file", "blob", &format!("{commit}:{file}")])
    }

    /// A new commit that has only this file.
    pub fn commit_file(
        &self,
        name: &str,
        text: &str,
        parent: Option<&str>,
        message: &str,
    ) -> Result<String> {
        let blob = self.text_for(&["hash-object", "-w", "--stdin"], text)?;
        let tree = self.text_for(&["mktree"], &format!("100644 blob {blob}\t{name}\n"))?;
        let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, &tree];
        args.extend(parent.iter().flat_map(|parent| ["-p", parent]));
        self.text(&args)
    }

    /// Moves a ref of the remote, unless it points elsewhere than to `expected`.
    pub fn swap(&self, reference: &str, expected: Option<&str>, new: &str) -> Result<()> {
        let lease = format!(
            "--force-with-lease={reference}:{}",
            expected.unwrap_or_default()
        );
        self.text(&[
            "push",
            "--no-verify",
            "--no-follow-tags",
            &lease,
            "--end-of-options",
            self.remote,
            &format!("{new}:{reference}"),
        ])
        .map(drop)
    }
}
