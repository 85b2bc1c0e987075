//! `watch` in a pipe: plain lines, or one JSON document a line.

use std::collections::HashSet;
use std::time::Duration;

use super::Ui;
use crate::analysis::Graph;
use crate::base::Diagnostic;
use crate::files::{Files, Tree};
use crate::process::Cancel;
use crate::report::{Document, Level, draw, err, print_outcomes, totals, try_out};
use crate::run::{Outcome, Report, ShownError};
use crate::secrets::Mask;

pub struct Lines {
    pub json: bool,
    pub interval: Duration,
    /// Requested when nobody reads any more.
    pub quit: Cancel,
}

impl Lines {
    fn print(&self, line: String) {
        if try_out(&(line + "\n")).is_err() {
            self.quit.request();
        }
    }

    fn document(&self, document: &Document) {
        self.print(serde_json::to_string(document).unwrap_or_default());
    }
}

impl Ui for Lines {
    fn early_errors(&self, id: &str, problems: &[Diagnostic]) {
        for problem in problems {
            self.line(id, &format!("error: {problem}"));
        }
    }

    fn waiting(&self) {
        err("waiting for another tfgraph in this project\n");
    }

    fn step(&self, id: &str, step: &str) {
        self.line(id, step);
    }

    fn line(&self, id: &str, text: &str) {
        err(&format!("[{id}] {text}\n"));
    }

    fn rendered(&self, id: &str, diff: &str) {
        diff.lines().for_each(|line| self.line(id, line));
    }

    fn publish(&self, graph: &Graph, report: &Report, fresh: &HashSet<String>) {
        let shown =
            |outcome: &&Outcome| fresh.contains(&outcome.id) || outcome.verdict.is_failure();
        let outcomes = report.outcomes.iter().filter(shown).cloned().collect();
        let news = Report {
            outcomes,
            notices: report.notices.clone(),
            errors: report.errors.clone(),
            replace: Vec::new(),
            engines: report.engines.clone(),
            secrets: report.secrets.clone(),
            ..*report
        };
        print_outcomes(&news, graph.files.root(), self.json);
        if self.json {
            return self.document(&Document::new(graph, report));
        }
        let totals = totals(report);
        let interval = humantime::format_duration(self.interval);
        self.print(format!(
            "{totals}\nwatching; remote states are checked every {interval}"
        ));
    }

    fn broken(&self, error: &Diagnostic, files: &Files) {
        let ShownError { diagnostic, line } =
            ShownError::new(error.clone(), files, &Mask::default());
        err(&draw(
            Level::Error,
            None,
            &diagnostic,
            line.as_deref(),
            console::colors_enabled_stderr(),
        ));
        if self.json {
            self.document(&Document::of_error(error));
        }
    }
}
