//! `TFGRAPH_LOG`: what tfgraph starts, requests and decides, on stderr.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::layer;
use tracing_subscriber::fmt::time::uptime;
use tracing_subscriber::prelude::*;

use crate::base::{Diagnostic, Result};

const VARIABLE: &str = "TFGRAPH_LOG";

/// The libraries' own events stay off: they may show URLs and headers.
pub fn start_log() -> Result<()> {
    let Some(text) = std::env::var(VARIABLE).ok().filter(|it| !it.is_empty()) else {
        return Ok(());
    };
    let level: LevelFilter = text.parse().map_err(|_| {
        Diagnostic::new(format!("{VARIABLE} names no level")).hint("set it to `debug`, or unset it")
    })?;
    let lines = layer()
        .with_writer(std::io::stderr)
        .with_timer(uptime())
        .log_internal_errors(false);
    let own = Targets::new().with_target("tfgraph", level);
    // It fails only if a program that embeds tfgraph has a log of its own.
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(own)
        .try_init();
    Ok(())
}
