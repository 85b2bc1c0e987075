//! `cache`.

use std::time::Duration;

use clap::Subcommand;

use super::exit::{Exit, SUCCESS};
use super::session::{Globals, Session};
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::cache::Usage;
use crate::change::BACKUPS;
use crate::files::{generate_key, write_synced};
use crate::load::load_project;
use crate::past::SharedNotes;
use crate::report::out;

#[derive(Subcommand)]
pub enum Cache {
    /// Print a new key for TFGRAPH_CACHE_KEY
    Keygen,
    /// Count the entries of the local and the shared cache
    Stats,
    /// Fetch the copies of a unit's state that were made before its moves, into .tfgraph/backups
    Backups {
        /// Its id, also if it is gone
        unit: String,
    },
    /// Remove old entries
    Prune {
        /// Such as 7d; 0s removes all
        #[arg(long, value_name = "TIME", default_value = "7d", value_parser = humantime::parse_duration)]
        older_than: Duration,
        /// Prune the shared cache in place of the local one
        #[arg(long)]
        shared: bool,
    },
}

fn describe(Usage { entries, bytes }: Usage) -> String {
    format!("{entries} entries, {}", indicatif::HumanBytes(bytes))
}

impl Cache {
    pub fn run(&self, globals: &Globals) -> Exit {
        if let Cache::Keygen = self {
            out(&(generate_key() + "\n"));
            return Ok(SUCCESS);
        }
        let session = globals.open()?;
        let cache = load_project(&session.analyzer, &session.analyzer.look())?.cache;
        if let Cache::Backups { unit } = self {
            fetch_backups(&session, &SharedNotes::new(cache.kept()), unit)?;
        } else if let Cache::Prune { older_than, shared } = *self {
            let removed = cache.prune(older_than, shared)?;
            out(&format!("removed {}\n", describe(removed)));
        } else {
            let stats = cache.stats()?;
            let local = describe(stats.local);
            let shared = stats.shared.map_or("none".into(), describe);
            out(&format!("local:  {local}\nshared: {shared}\n"));
        }
        Ok(SUCCESS)
    }
}

fn fetch_backups(session: &Session, notes: &SharedNotes, unit: &str) -> Result<()> {
    let backups = notes.backups(unit)?;
    if backups.is_empty() {
        let error = Diagnostic::new(format!("no shared cache has a backup of `{unit}`"));
        return Err(error.hint("name the unit in full, and set TFGRAPH_CACHE_URL and TFGRAPH_CACHE_KEY as the pipeline has them"));
    }
    for (name, content) in backups {
        let file = session
            .analyzer
            .workdir
            .path()
            .join(BACKUPS)
            .join(ProjectPath::new(&name).name());
        write_synced(&file, &content, 0o600)
            .context(|| format!("cannot write {}", file.display()))?;
        out(&format!("{}\n", file.display()));
    }
    Ok(())
}
