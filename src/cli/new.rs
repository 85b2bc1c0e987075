//! `new`.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;

use super::adopt::buildfile;
use super::exit::{Exit, SUCCESS};
use super::session::Globals;
use crate::base::{Context, Diagnostic, Result};
use crate::project::{BUILDFILE, find_root};
use crate::report::out;

#[derive(Args)]
pub struct New {
    /// Where to write it [default: the current directory]
    dir: Option<PathBuf>,
}

const STARTER: [(&str, &str); 6] = [
    (BUILDFILE, include_str!("starter/Buildfile.in")),
    (".gitignore", ".terraform/\n*.tfstate\n*.tfstate.*\n"),
    ("stacks/network/main.tf", include_str!("starter/network.in")),
    ("stacks/app/main.tf", include_str!("starter/app.in")),
    ("tfvars/base.tfvars", "replicas = 1\n"),
    ("tfvars/prod.tfvars", "replicas = 3\n"),
];

impl New {
    pub fn run(&self, globals: &Globals) -> Exit {
        if let Some(dir) = &self.dir {
            let enter = fs::create_dir_all(dir).and_then(|()| std::env::set_current_dir(dir));
            enter.context(|| format!("cannot create {}", dir.display()))?;
        }
        let here = std::env::current_dir().context(|| "cannot find the current directory")?;
        let root = find_root(&here);
        let is_empty = fs::read_dir(&here).is_ok_and(|mut entries| entries.next().is_none());
        if root.join(BUILDFILE).exists() && (root == here || self.dir.is_none()) {
            let exists =
                Diagnostic::new(format!("{} exists already", root.join(BUILDFILE).display()));
            return Err(exists
                .hint("`tfgraph new DIR` starts another project")
                .into());
        }
        if !(is_empty && self.dir.is_some()) {
            let session = globals.open_offline()?.never_fetching();
            let graph = session.graph()?;
            if !graph.is_empty() {
                create(&root, BUILDFILE, &buildfile(&graph))?;
                out("Next: tfgraph list · tfgraph build\n");
                return Ok(SUCCESS);
            }
        }
        for (name, text) in STARTER {
            create(&here, name, text)?;
        }
        match &self.dir {
            Some(dir) => out(&format!("Next: tfgraph -C {} build\n", dir.display())),
            None => out("Next: tfgraph build\n"),
        }
        Ok(SUCCESS)
    }
}

fn create(dir: &Path, name: &str, text: &str) -> Result<()> {
    let file = dir.join(name);
    if file.symlink_metadata().is_ok() {
        out(&format!("kept {name}\n"));
        return Ok(());
    }
    let write = || {
        fs::create_dir_all(file.parent().unwrap_or(dir))?;
        OpenOptions::new()
            .write(true)
            .create_new(true)
            .open(&file)?
            .write_all(text.as_bytes())
    };
    write().context(|| format!("cannot write {}", file.display()))?;
    out(&format!("wrote {name}\n"));
    Ok(())
}
