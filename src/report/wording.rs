//! What every format says of a document in words: an entry's summary, how grave it is, and the
//! totals.

use super::document::{Changes, Document, Entry, Error, Resource};
use super::folding::{Fold, fold};
use super::summary::{DENIED, name_counts, tally};
use crate::engine::Action;
use crate::select::BEHIND;

/// Gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Gravity {
    Destroys,
    Failed,
    Blocked,
    Drifted,
    Changes,
    Adds,
    Waits,
    Clean,
}

impl Resource {
    pub fn destroys(&self) -> bool {
        matches!(self.action, Action::Delete | Action::Replace)
            && !self.address.starts_with("output.")
    }
}

impl Error {
    pub fn text(&self) -> String {
        let place = self
            .file
            .as_ref()
            .zip(self.line)
            .map(|(file, line)| format!("{file}:{line}: "));
        let rest = self.detail.iter().map(|it| it.trim_end().to_owned());
        let rest = rest.chain(self.hint.iter().map(|hint| format!("hint: {hint}")));
        [place.unwrap_or_default() + &self.message]
            .into_iter()
            .chain(rest)
            .collect::<Vec<_>>()
            .join("\n")
    }
}

impl Entry {
    pub fn gravity(&self) -> Gravity {
        let changes = self.changes.unwrap_or_default();
        match self.status.as_str() {
            "failed" => Gravity::Failed,
            "blocked" => Gravity::Blocked,
            "deferred" | "skipped" => Gravity::Waits,
            _ if changes.destroy > 0 => Gravity::Destroys,
            _ if !self.drift.is_empty() => Gravity::Drifted,
            _ if changes.add > 0 && changes.change == 0 => Gravity::Adds,
            _ if self.has_changes => Gravity::Changes,
            _ => Gravity::Clean,
        }
    }

    /// Such as `1 to add, 2 to replace`, or `deferred`.
    pub fn summary(&self) -> String {
        let Some(changes) = self.changes else {
            return if self.plan.is_some() {
                DENIED.into()
            } else {
                self.status.clone()
            };
        };
        if self.status == "failed" {
            return "applied, then failed".into();
        }
        let replaced = self
            .resources
            .iter()
            .filter(|it| it.action == Action::Replace)
            .map(|it| it.uncertain);
        let drifted = if self.drift.is_empty() {
            String::new()
        } else {
            format!("{} drifted; ", self.drift.len())
        };
        let done = if matches!(&*self.status, "applied" | "destroyed") {
            self.status.clone() + ": "
        } else {
            drifted
        };
        done + &name_counts(changes, self.has_changes, replaced.collect())
    }

    pub fn error_text(&self) -> String {
        self.errors
            .iter()
            .map(Error::text)
            .collect::<Vec<_>>()
            .join("\n\n")
    }
}

impl Document {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.units.iter().chain(&self.files)
    }

    pub fn title(&self) -> String {
        let known = ["build", "apply", "destroy", "drift", "render", "test"]
            .contains(&self.command.as_str());
        if known {
            format!("tfgraph {}", self.command)
        } else {
            "tfgraph".into()
        }
    }

    pub fn has_applied(&self) -> bool {
        matches!(self.command.as_str(), "apply" | "destroy")
    }

    pub fn failed(&self) -> bool {
        !self.errors.is_empty()
            || self
                .entries()
                .any(|it| matches!(it.gravity(), Gravity::Failed | Gravity::Blocked))
    }

    pub fn sum(&self, count: impl Fn(Changes) -> usize) -> usize {
        self.units
            .iter()
            .filter_map(|unit| unit.changes)
            .map(count)
            .sum()
    }

    /// Counts a replacement as the engines do: once to add, and once to destroy.
    pub fn counted_changes(&self) -> String {
        let [add, change, destroy] = [
            self.sum(|it| it.add),
            self.sum(|it| it.change),
            self.sum(|it| it.destroy),
        ];
        let moved = self
            .units
            .iter()
            .flat_map(|unit| &unit.resources)
            .any(|it| it.moved_from.is_some());
        let others = [
            (moved, ", with moves"),
            (self.sum(|it| it.import) > 0, ", with imports"),
        ];
        let others: String = others
            .iter()
            .filter_map(|(holds, words)| holds.then_some(*words))
            .collect();
        match self.has_applied() {
            true => format!("{add} added, {change} changed, {destroy} destroyed{others}"),
            false => format!("{add} to add, {change} to change, {destroy} to destroy{others}"),
        }
    }

    pub fn headline(&self) -> String {
        let has = |gravity| self.entries().any(|entry| entry.gravity() == gravity);
        let has_changes = self.units.iter().any(|unit| unit.has_changes);
        let counts = has_changes.then(|| self.counted_changes());
        let flags = [
            (self.failed(), "failed"),
            (
                self.units.iter().any(|unit| !unit.drift.is_empty()),
                "drift",
            ),
            (has(Gravity::Waits), "incomplete"),
        ];
        let parts: Vec<_> = flags
            .iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, it)| it.to_string())
            .chain(counts)
            .collect();
        if parts.is_empty() && self.command == "test" {
            "passed".into()
        } else if parts.is_empty() {
            "no changes".into()
        } else {
            parts.join("; ")
        }
    }

    /// Such as `2 planned, 39 cached at 1a2b3c4d5e6f`.
    pub fn totals(&self) -> String {
        let mut text = tally(self.entries().map(|entry| entry.status.as_str()));
        if let Some(commit) = &self.commit {
            text += " at ";
            text.extend(commit.chars().filter(char::is_ascii_hexdigit).take(12));
        }
        text
    }

    /// The warning that the branch lacks changes to its units, which comes before all else.
    pub fn behind(&self) -> Option<&String> {
        self.warnings.iter().find(|it| it.starts_with(BEHIND))
    }
}

/// An entry without a plan's text stays by itself.
pub fn fold_entries(entries: &[&Entry]) -> Vec<Fold> {
    fn looks<'e>(entry: &'e Entry) -> (impl std::hash::Hash + Eq + Sync + 'e, &'e str) {
        let changes = Vec::from_iter(
            entry
                .resources
                .iter()
                .map(|it| (&it.address, &it.moved_from)),
        );
        let own = entry.plan.is_none().then_some(&entry.id);
        (
            (
                own,
                entry.summary(),
                entry.speculative,
                entry.leftover,
                &entry.notes,
                changes,
            ),
            entry.plan.as_deref().unwrap_or_default(),
        )
    }
    fold(&Vec::from_iter(entries.iter().map(|entry| looks(entry))))
}
