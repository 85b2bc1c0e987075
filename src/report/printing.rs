//! Prints what a person reads after a run: what changes, what waits, and last what failed.

use std::path::Path;

use super::aftermath::aftermath;
use super::defuse::defuse;
use super::rows::table;
use super::summary::{failures, next_steps, totals};
use super::{Level, draw, err, out};
use crate::run::Report;

pub fn print_summary(report: &Report, root: &Path, json: bool) {
    print_outcomes(report, root, json);
    if !json {
        out(&defuse(&format!(
            "{}\n{}{}",
            totals(report),
            aftermath(report),
            next_steps(report)
        )));
    }
}

/// The summary without its last lines.
pub fn print_outcomes(report: &Report, root: &Path, json: bool) {
    let color = console::colors_enabled_stderr();
    report
        .notices
        .iter()
        .for_each(|notice| err(&draw(Level::Warning, None, notice, None, color)));
    if !json {
        out(&defuse(&table(report)));
    }
    err(&failures(report, root, color));
    for error in &report.errors {
        err(&draw(Level::Error, None, error, None, color));
    }
}
