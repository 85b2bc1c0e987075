//! What outlives one graph: the parser, the file digests and the remembered analyses.

use std::path::Path;
use std::sync::OnceLock;

use super::arguments::CLI_ARGS;
use super::options::Options;
use super::providers::is_selector;
use crate::analysis::summary::Summary;
use crate::base::{Result, inherited_variables};
use crate::files::{Files, HashKey, Memo, Workdir};
use crate::lang::Parser;
use crate::process::Cancel;
use crate::project::Outline;
use crate::template::Rendered;

/// The caches of one checkout. It outlives a build, which keeps `watch` warm.
pub struct Analyzer {
    pub workdir: Workdir,
    pub hash: HashKey,
    pub parser: Parser,
    pub cancel: Cancel,
    pub options: Options,
    /// The variables of tfgraph's own environment that may count for a unit.
    pub ambient: Vec<(String, String)>,
    files: Files,
    pub(super) outlines: Memo<Outline>,
    pub summaries: Memo<Summary>,
    /// Opened on first use: a build that analyses nothing renders nothing.
    renders: OnceLock<Memo<Rendered>>,
}

impl Analyzer {
    pub fn open(root: &Path, options: Options, cancel: Cancel) -> Result<Analyzer> {
        let workdir = Workdir::open_if_writable(root);
        let file = |name: &str| Some(workdir.path().join("memo").join(name));
        let (files, (outlines, summaries)) = rayon::join(
            || Files::open(root, file("files")),
            || (Memo::open(file("outlines")), Memo::open(file("summaries"))),
        );
        Ok(Analyzer {
            hash: workdir.hash_key()?,
            parser: Parser::default(),
            ambient: ambient(),
            renders: OnceLock::new(),
            cancel,
            options,
            files,
            outlines,
            summaries,
            workdir,
        })
    }

    pub fn root(&self) -> &Path {
        crate::files::Tree::root(&self.files)
    }

    /// The files as they are now.
    pub fn look(&self) -> Files {
        self.files.fresh_for_all()
    }

    /// Looks at the files that the remembered analyses read, so that the view has their answers.
    pub fn prefetch(&self, files: &Files) {
        self.summaries.prefetch(files, &self.hash);
    }

    pub fn save(&self) {
        rayon::join(
            || self.files.save(),
            || {
                self.outlines.save();
                self.summaries.save();
                self.renders.get().inspect(|renders| renders.save());
            },
        );
    }

    pub fn renders(&self) -> &Memo<Rendered> {
        self.renders
            .get_or_init(|| Memo::open(Some(self.workdir.path().join("memo/renders"))))
    }
}

fn ambient() -> Vec<(String, String)> {
    let steers = |(name, _): &(String, String)| name.starts_with(CLI_ARGS) || is_selector(name);
    let mut found = Vec::from_iter(inherited_variables().filter(steers));
    found.sort();
    found
}
