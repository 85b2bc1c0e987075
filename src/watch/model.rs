//! What the full-screen view shows, and what the keys do to it. It draws nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use ratatui::crossterm::event::{KeyCode, KeyEvent};

use super::UserCommand;
use crate::analysis::Graph;
use crate::report::{Level, draw, headline};
use crate::run::{Outcome, Verb, Verdict};

#[derive(Default)]
pub struct Row {
    pub sign: &'static str,
    /// Its result in a few words.
    pub what: String,
    /// What it is at, while its result is not final.
    pub busy: Option<String>,
    pub speculative: bool,
    pub reasons: Vec<String>,
    pub notes: Vec<String>,
    pub errors: String,
    /// The last plan, which outlasts an error so that the next one can be compared with it.
    pub plan: Option<(SystemTime, String)>,
    pub has_plan: bool,
    /// From the plan before to this one.
    pub difference: Option<String>,
    /// From the renders before the last edit to these.
    pub render_diff: String,
    /// What a task or a template reads and writes.
    pub files: Vec<String>,
}

#[derive(Default)]
pub struct ScreenModel {
    pub rows: BTreeMap<String, Row>,
    pub selected: String,
    pub scroll: usize,
    /// The height of the details as last drawn.
    pub page: usize,
    pub filter: String,
    pub typing: bool,
    pub hide_clean: bool,
    pub status: String,
    /// Of the last report.
    pub totals: String,
    pub notices: Vec<String>,
    pub broken: Option<String>,
}

impl Row {
    pub fn fail(&mut self, errors: String) {
        self.sign = "✗";
        self.what = "failed".into();
        self.errors = errors;
        self.has_plan = false;
        self.reasons.clear();
    }

    pub fn finish(&mut self, graph: &Graph, outcome: &Outcome, verb: Verb) {
        let verdict = &outcome.verdict;
        self.busy = None;
        self.speculative = verdict.is_speculative();
        self.notes = outcome.notes.clone();
        if !graph.is_unit(outcome.node) {
            let written = graph
                .node(outcome.node)
                .outputs()
                .iter()
                .map(|path| format!("writes {path}"));
            self.files = written
                .chain(
                    graph
                        .trace(outcome.node)
                        .files_read()
                        .map(|path| format!("reads {path}")),
                )
                .collect();
        }
        if let Verdict::Failed { problems, log, .. } = verdict {
            let mut errors = String::new();
            for shown in problems {
                errors += &draw(
                    Level::Error,
                    None,
                    &shown.diagnostic,
                    shown.line.as_deref(),
                    false,
                );
            }
            if let Some(log) = log {
                errors += &format!("log: {}\n", log.display());
            }
            return self.fail(errors);
        }
        (self.sign, _, self.what) = headline(outcome, verb);
        if verb == Verb::Check && matches!(verdict, Verdict::UpToDate) {
            self.what = "no errors".into();
        }
        let known = self.plan.as_ref().map(|(created, _)| *created);
        let is_new = verdict
            .plan()
            .is_none_or(|plan| Some(plan.created) != known);
        if is_new || !self.has_plan {
            self.reasons = outcome.reasons.clone();
            self.difference = None;
        }
        self.errors.clear();
        self.has_plan = verdict.plan().is_some();
        if let Some(plan) = verdict.plan().filter(|_| is_new) {
            let text = plan.text(&graph.loaded).unwrap_or_default();
            let compare = |(_, before): (_, String)| {
                similar::TextDiff::from_lines(&before, &text)
                    .unified_diff()
                    .context_radius(2)
                    .to_string()
            };
            self.difference = self.plan.take().map(compare);
            self.plan = Some((plan.created, text));
        }
    }

    fn is_clean(&self) -> bool {
        self.busy.is_none() && matches!(self.sign, "=" | "·")
    }
}

impl ScreenModel {
    pub fn load(&mut self, ids: &[&str], edited: &BTreeSet<String>) {
        self.rows = ids
            .iter()
            .map(|&id| (id.to_owned(), self.rows.remove(id).unwrap_or_default()))
            .collect();
        for id in edited {
            let row = self.rows.entry(id.clone()).or_default();
            row.busy = Some("queued".into());
            row.render_diff.clear();
        }
        self.broken = None;
        self.status = "building".into();
        // The view goes where the edit lands.
        if let Some(first) = edited.first().filter(|_| !edited.contains(&self.selected)) {
            self.selected = first.clone();
        }
        self.scroll = 0;
    }

    /// The rows that pass the filter, and which of them is selected.
    pub fn visible(&self) -> (Vec<(&String, &Row)>, usize) {
        let filter = self.filter.to_lowercase();
        let passes = |(id, row): &(&String, &Row)| {
            (id.to_lowercase().contains(&filter) || row.what.contains(&filter))
                && !(self.hide_clean && row.is_clean())
        };
        let rows: Vec<_> = self.rows.iter().filter(passes).collect();
        let at = rows
            .partition_point(|(id, _)| **id < self.selected)
            .min(rows.len().saturating_sub(1));
        (rows, at)
    }

    fn move_selection(&mut self, by: isize) {
        let (rows, at) = self.visible();
        if let Some((id, _)) = rows.get(at.saturating_add_signed(by)).or(rows.last()) {
            self.selected = (*id).clone();
            self.scroll = 0;
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<UserCommand> {
        match key.code {
            KeyCode::Esc => {
                self.filter.clear();
                self.typing = false;
            }
            KeyCode::Enter => self.typing = false,
            KeyCode::Backspace if self.typing => {
                self.filter.pop();
            }
            KeyCode::Char(letter) if self.typing => self.filter.push(letter),
            KeyCode::Char('/') => self.typing = true,
            KeyCode::Up | KeyCode::Char('k') => self.move_selection(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_selection(1),
            KeyCode::Home | KeyCode::Char('g') => self.move_selection(isize::MIN),
            KeyCode::End | KeyCode::Char('G') => self.move_selection(isize::MAX),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll += self.page,
            KeyCode::PageUp | KeyCode::Char('b') => {
                self.scroll = self.scroll.saturating_sub(self.page)
            }
            KeyCode::Char('c') => self.hide_clean = !self.hide_clean,
            KeyCode::Char('R') => return Some(UserCommand::CheckAll),
            KeyCode::Char('r') => {
                let (rows, at) = self.visible();
                return rows
                    .get(at)
                    .map(|(id, _)| UserCommand::Refresh((*id).clone()));
            }
            _ => {}
        }
        None
    }
}
