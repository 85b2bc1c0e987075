//! The words of a run's summary: for an outcome, for its failures and for the whole.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use console::{Style, style};

use super::defuse::defuse;
use super::document::Changes;
use super::{Level, draw};
use crate::base::shell_word;
use crate::engine::Action;
use crate::plan::{Change, Plan};
use crate::run::{Outcome, Report, Verb, Verdict};

/// Of a unit's changes that destroy nothing; all others are always shown.
const MOST_HARMLESS: usize = 12;

pub(super) const DENIED: &str = "failed: a policy denies its plan";

fn look(action: Action) -> (&'static str, Style) {
    match action {
        Action::Delete => ("-", Style::new().red().bold()),
        Action::Replace => ("±", Style::new().red().bold()),
        Action::Forget => (".", Style::new().yellow()),
        Action::Update => ("~", Style::new().yellow()),
        Action::Create => ("+", Style::new().green()),
        Action::Keep => (">", Style::new().cyan()),
    }
}

pub fn headline(outcome: &Outcome, verb: Verb) -> (&'static str, Style, String) {
    let name = outcome.verdict.name();
    let Some(plan) = outcome.verdict.plan() else {
        return match outcome.verdict {
            Verdict::Failed { .. } if outcome.verdict.shown_plan().is_some() => {
                ("✗", Style::new().red().bold(), DENIED.into())
            }
            Verdict::Failed { .. } => ("✗", Style::new().red().bold(), name.into()),
            Verdict::Passed => ("✓", Style::new().green(), name.into()),
            Verdict::Blocked => ("⊘", Style::new().red(), name.into()),
            Verdict::Skipped if verb == Verb::DryRun => {
                ("*", Style::new().yellow(), to_do(&outcome.id).into())
            }
            Verdict::Deferred | Verdict::Skipped => ("…", Style::new().cyan(), name.into()),
            _ => ("·", Style::new(), name.into()),
        };
    };
    let what = counts(plan, outcome.verdict.is_speculative());
    let gravest = plan
        .changes
        .iter()
        .filter(|change| !change.is_output())
        .map(|change| change.action)
        .min();
    let (sign, look) = gravest
        .or(plan.has_changes.then_some(Action::Update))
        .map_or(("=", Style::new()), look);
    match outcome.verdict {
        Verdict::Applied(_) | Verdict::Destroyed(_) => {
            ("✓", Style::new().green(), format!("{name}: {what}"))
        }
        Verdict::Failed { .. } => (
            "✗",
            Style::new().red().bold(),
            format!("applied: {what}; then failed"),
        ),
        _ if verb != Verb::Drift => (sign, look, what),
        _ if plan.drift.is_empty() => (sign, look, format!("no drift; the code has {what}")),
        _ => (
            "!",
            Style::new().red().bold(),
            format!("{} drifted; {what}", plan.drift.len()),
        ),
    }
}

fn to_do(id: &str) -> &'static str {
    match id.split_once('.') {
        Some(("task", _)) => "to run",
        Some(("template", _)) => "to render",
        _ => "to plan",
    }
}

/// Such as `1 to add, 2 to replace`.
pub fn counts(plan: &Plan, speculative: bool) -> String {
    let replaced = plan
        .changes
        .iter()
        .filter(|change| change.action == Action::Replace);
    name_counts(
        plan.counts.into(),
        plan.has_changes,
        replaced
            .map(|change| speculative && change.uncertain)
            .collect(),
    )
}

/// `replaced` says of each replacement whether it is uncertain.
pub fn name_counts(counts: Changes, has_changes: bool, replaced: Vec<bool>) -> String {
    let (all, maybe) = (
        replaced.len(),
        replaced.iter().filter(|&&uncertain| uncertain).count(),
    );
    let named = [
        (counts.destroy.saturating_sub(all), "to destroy"),
        (all - maybe, "to replace"),
        (maybe, "may be replaced"),
        (counts.change, "to change"),
        (counts.add.saturating_sub(all), "to add"),
        (counts.import, "to import"),
        (counts.moved, "to move"),
        (counts.forget, "to forget"),
    ];
    let named: Vec<_> = named
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
    match (named.is_empty(), counts.outputs) {
        (false, _) => named.join(", "),
        (true, 0) if has_changes => "changes".into(),
        (true, 0) => "no changes".into(),
        (true, outputs) => format!("{} to change", plural(outputs, "output")),
    }
}

pub(super) fn why(outcome: &Outcome) -> String {
    let reasons = match &outcome.reasons[..] {
        _ if matches!(outcome.verdict, Verdict::Failed { .. }) => "see below".into(),
        [first, second, _, _, ..] => {
            format!("{first}, {second} and {} more", outcome.reasons.len() - 2)
        }
        few => few.join(", "),
    };
    let when = match &outcome.verdict {
        Verdict::Cached(preview) => format!("cached {} ago", age(preview.plan.age())),
        _ if outcome.duration.as_millis() >= 50 => seconds(outcome.duration),
        _ => String::new(),
    };
    let speculative = if outcome.verdict.is_speculative() {
        "speculative"
    } else {
        ""
    };
    [reasons.as_str(), speculative, &when]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("   ")
}

pub(super) fn resources(plan: &Plan, speculative: bool, verb: Verb) -> String {
    let drifted = plan
        .drift
        .iter()
        .filter(|_| verb == Verb::Drift)
        .map(|change| {
            let verb = if change.action == Action::Delete {
                "deleted"
            } else {
                "changed"
            };
            format!(
                "      {}\n",
                style(format!("! {} was {verb} outside", change.address)).red()
            )
        });
    let mut changes: Vec<&Change> = plan
        .changes
        .iter()
        .filter(|change| !change.is_output())
        .collect();
    changes.sort_by_key(|change| change.action);
    let shown = changes
        .iter()
        .filter(|change| change.action <= Action::Forget)
        .count()
        + MOST_HARMLESS;
    let lines = changes.iter().take(shown).map(|change| {
        let (sign, look) = look(change.action);
        let mut line = format!("{sign} {}", change.address);
        line += match change.action {
            Action::Delete => " (destroy)",
            Action::Replace if speculative && change.uncertain => " (may be replaced)",
            Action::Replace => " (replace)",
            Action::Forget => " (forget)",
            _ if change.imported => " (import)",
            _ => "",
        };
        line.extend(change.moved_from.iter().map(|old| format!(" (was {old})")));
        format!("      {}\n", look.apply_to(line))
    });
    let more =
        (changes.len() > shown).then(|| format!("      and {} more\n", changes.len() - shown));
    drifted.chain(lines).chain(more).collect()
}

/// One error that many units share, as one in a module does, is drawn once.
pub(super) fn failures(report: &Report, root: &Path, color: bool) -> String {
    let mut groups: Vec<(String, Vec<&Outcome>)> = Vec::new();
    for outcome in &report.outcomes {
        let Verdict::Failed { problems, .. } = &outcome.verdict else {
            continue;
        };
        let key: String = problems
            .iter()
            .map(|it| draw(Level::Error, None, &it.diagnostic, None, false))
            .collect();
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, sharing)) => sharing.push(outcome),
            None => groups.push((key, vec![outcome])),
        }
    }
    let mut text = String::new();
    for (_, sharing) in groups {
        let Verdict::Failed { problems, log, .. } = &sharing[0].verdict else {
            continue;
        };
        let about = match &sharing[..] {
            [first, _, _, _, ..] => format!("{} and {} more", first.id, sharing.len() - 1),
            few => few
                .iter()
                .map(|outcome| outcome.id.as_str())
                .collect::<Vec<_>>()
                .join(", "),
        };
        text.extend(problems.iter().map(|it| {
            draw(
                Level::Error,
                Some(&about),
                &it.diagnostic,
                it.line.as_deref(),
                color,
            )
        }));
        let here = std::env::current_dir().unwrap_or_else(|_| root.to_owned());
        text.extend(log.iter().map(|log| {
            format!(
                "log: {}\n",
                log.strip_prefix(&here).unwrap_or(log).display()
            )
        }));
        text += "\n";
    }
    text
}

pub fn tally<'a>(statuses: impl Iterator<Item = &'a str>) -> String {
    const ORDER: [&str; 11] = [
        "failed",
        "blocked",
        "passed",
        "planned",
        "applied",
        "destroyed",
        "built",
        "deferred",
        "skipped",
        "unchanged",
        "cached",
    ];
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    statuses.for_each(|status| *counts.entry(status).or_default() += 1);
    let named: Vec<String> = ORDER
        .iter()
        .filter_map(|name| Some(format!("{} {name}", counts.get(name)?)))
        .collect();
    if named.is_empty() {
        "nothing to do".into()
    } else {
        named.join(", ")
    }
}

pub fn totals(report: &Report) -> String {
    let cached = report
        .outcomes
        .iter()
        .filter(|outcome| matches!(outcome.verdict, Verdict::Cached(_)));
    let oldest = cached
        .filter_map(|outcome| outcome.verdict.plan())
        .map(|plan| plan.age())
        .max();
    let oldest = oldest
        .map(|oldest| format!(" (oldest {})", age(oldest)))
        .unwrap_or_default();
    let mut all = tally(report.outcomes.iter().map(|outcome| outcome.verdict.name()));
    if report.verb == Verb::DryRun {
        all = all.replace("skipped", "out of date");
    }
    let settled = report.outcomes.iter().all(|it| {
        matches!(
            it.verdict,
            Verdict::Planned(_) | Verdict::Cached(_) | Verdict::Built | Verdict::UpToDate
        )
    });
    let verdict = match report.verb {
        _ if report.interrupted => ": interrupted",
        Verb::Drift if settled && report.plans().all(|plan| plan.drift.is_empty()) => ": no drift",
        Verb::Build
            if settled
                && report.plans().next().is_some()
                && report.plans().all(|plan| !plan.has_changes) =>
        {
            ": no changes"
        }
        _ => "",
    };
    format!("{all}{oldest} in {}{verdict}", seconds(report.duration))
}

pub(super) fn next_steps(report: &Report) -> String {
    let changing = report
        .outcomes
        .iter()
        .find(|outcome| outcome.verdict.plan().is_some_and(|plan| plan.has_changes));
    match changing.filter(|_| report.verb == Verb::Build && !report.failed() && !report.interrupted)
    {
        Some(first) => format!(
            "{}\n",
            style(format!(
                "Next: tfgraph show {} · tfgraph apply",
                shell_word(&first.id)
            ))
            .dim()
        ),
        None => String::new(),
    }
}

/// Such as `a, b and 7 more`.
pub fn some_of<S: AsRef<str>>(names: &[S], most: usize) -> String {
    let (named, rest) = names.split_at(names.len().min(most));
    let named = Vec::from_iter(named.iter().map(AsRef::as_ref)).join(", ");
    match rest.len() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn seconds(duration: Duration) -> String {
    match duration.as_millis() {
        millis @ ..1000 => format!("{millis}ms"),
        ..120_000 => format!("{:.1}s", duration.as_secs_f64()),
        _ => format!("{}m {}s", duration.as_secs() / 60, duration.as_secs() % 60),
    }
}

pub fn age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// A plan's text for stdout.
pub fn colored_plan(text: &str) -> String {
    plan_in_color(&defuse(text), console::colors_enabled())
}

/// A unified diff for stdout.
pub fn colored_diff(text: &str) -> String {
    let line = |line: &str| {
        let look = match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => Style::new().bold(),
            [b'+', ..] => Style::new().green(),
            [b'-', ..] => Style::new().red(),
            _ => Style::new(),
        };
        format!("{}\n", look.apply_to(line))
    };
    defuse(text).lines().map(line).collect()
}

pub fn plan_in_color(text: &str, color: bool) -> String {
    let line = |line: &str| {
        let look = match line.trim_start().split(' ').next() {
            Some("+") => Style::new().green(),
            Some("-" | "-/+" | "+/-") => Style::new().red(),
            Some("~") => Style::new().yellow(),
            Some("#" | "Plan:") => Style::new().bold(),
            _ => Style::new(),
        };
        format!("{}\n", look.force_styling(color).apply_to(line))
    };
    text.lines().map(line).collect()
}
