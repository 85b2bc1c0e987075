//! `cache`.

use std::time::Duration;

use clap::Subcommand;

use super::exit::{Exit, SUCCESS};
use super::session::Globals;
use crate::cache::Usage;
use crate::files::generate_key;
use crate::load::load_project;
use crate::report::out;

#[derive(Subcommand)]
pub enum Cache {
    /// Print a new key for TFGRAPH_CACHE_KEY
    Keygen,
    /// Count the entries of the local and the shared cache
    Stats,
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
        if let Cache::Prune { older_than, shared } = *self {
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
