//! The rows of a run's summary. Units that end alike share one.

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};

use super::folding::{Fold, Table, fold, group};
use super::summary::{headline, plural, resources, some_of, why};
use crate::engine::Action;
use crate::run::{Outcome, Report, Verb, Verdict};

/// Fewer are as soon read one by one.
const FEWEST_FOLDED: usize = 3;
const FEWEST_FOLDED_WITHOUT_CHANGES: usize = 10;
const MOST_NAMED: usize = 8;
const MOST_TABLE_ROWS: usize = 8;
const MOST_REMARK_LINES: usize = 8;
const WIDEST_COLUMN: usize = 44;
const INDENT: &str = "      ";

struct Row<'r> {
    outcomes: Vec<&'r Outcome>,
    /// The lines about their values.
    values: String,
}

impl Row<'_> {
    fn name(&self) -> String {
        match self.outcomes[..] {
            [only] => only.id.clone(),
            _ => plural(self.outcomes.len(), "unit"),
        }
    }

    /// A destroy is never out of sight.
    fn members(&self) -> Option<String> {
        let changes = self.outcomes[0]
            .verdict
            .shown_plan()
            .into_iter()
            .flat_map(|plan| &plan.changes);
        let destroys = changes
            .into_iter()
            .any(|it| it.action <= Action::Forget && !it.is_output());
        let most = if destroys { usize::MAX } else { MOST_NAMED };
        (self.outcomes.len() > 1).then(|| {
            format!(
                "{INDENT}{}\n",
                style(some_of(&ids(&self.outcomes), most)).bold()
            )
        })
    }
}

fn ids<'r>(outcomes: &[&'r Outcome]) -> Vec<&'r str> {
    outcomes.iter().map(|it| it.id.as_str()).collect()
}

pub(super) fn table(report: &Report) -> String {
    let verb = report.verb;
    let shown = Vec::from_iter(report.outcomes.iter().filter(|it| is_worth_a_row(it, verb)));
    if shown.is_empty() {
        return String::new();
    }
    let rows = rows(&shown, verb);
    let width = |texts: Vec<String>| {
        texts
            .iter()
            .map(|it| measure_text_width(it))
            .max()
            .unwrap_or(0)
            .min(WIDEST_COLUMN)
    };
    let name_width = width(rows.iter().map(Row::name).collect());
    let what_width = width(
        rows.iter()
            .map(|row| headline(row.outcomes[0], verb).2)
            .collect(),
    );
    let units = report
        .outcomes
        .iter()
        .filter(|it| it.identity.is_some())
        .count();
    let heading = Vec::from_iter(
        report
            .engines
            .iter()
            .cloned()
            .chain((units > 0).then(|| plural(units, "unit"))),
    );
    let mut text = format!("{}\n\n", style(heading.join(" · ")).dim())
        .trim_start()
        .to_owned();
    for row in &rows {
        let first = row.outcomes[0];
        let (sign, look, what) = headline(first, verb);
        let name =
            style(pad_str(&row.name(), name_width, Alignment::Left, None).into_owned()).bold();
        let (sign, what) = (
            look.apply_to(sign),
            look.apply_to(format!("{what:what_width$}")),
        );
        text += format!("  {sign} {name}   {what}   {}", style(why(first)).dim()).trim_end();
        text += "\n";
        text.extend(row.members());
        text += &changes_of(first, verb);
        text += &row.values;
        text.extend(
            first
                .notes
                .iter()
                .map(|note| format!("{INDENT}{} {note}\n", style("note:").yellow())),
        );
    }
    text + &remarks(&shown) + "\n"
}

fn changes_of(outcome: &Outcome, verb: Verb) -> String {
    let plan = outcome.verdict.shown_plan();
    plan.map(|plan| resources(plan, outcome.verdict.is_speculative(), verb))
        .unwrap_or_default()
}

fn is_worth_a_row(outcome: &Outcome, verb: Verb) -> bool {
    if verb == Verb::DryRun {
        return !matches!(outcome.verdict, Verdict::Cached(_) | Verdict::UpToDate);
    }
    !outcome.notes.is_empty()
        || match &outcome.verdict {
            Verdict::Planned(preview) if verb == Verb::Drift => {
                preview.plan.has_changes || !preview.plan.drift.is_empty()
            }
            Verdict::Cached(preview) => preview.plan.has_changes,
            Verdict::UpToDate => {
                matches!(verb, Verb::Render | Verb::Test) && !outcome.reasons.is_empty()
            }
            Verdict::Unchanged(_) => false,
            Verdict::Skipped => outcome.reasons != ["interrupted"],
            _ => true,
        }
}

fn rows<'r>(shown: &[&'r Outcome], verb: Verb) -> Vec<Row<'r>> {
    let looks = |it: &'r Outcome| {
        (
            headline(it, verb).2,
            changes_of(it, verb),
            it.verdict.is_speculative(),
            &it.notes,
        )
    };
    let alone = |at: usize, values: String| {
        (
            at,
            Row {
                outcomes: vec![shown[at]],
                values,
            },
        )
    };
    let together = |members: &[usize], values: String| {
        (
            members[0],
            Row {
                outcomes: members.iter().map(|&at| shown[at]).collect(),
                values,
            },
        )
    };
    let mut rows = Vec::new();

    let (with_text, others): (Vec<usize>, Vec<usize>) =
        (0..shown.len()).partition(|&at| shown[at].text_to_fold.is_some());
    let plans = Vec::from_iter(with_text.iter().map(|&at| {
        (
            looks(shown[at]),
            shown[at].text_to_fold.as_deref().unwrap_or_default(),
        )
    }));
    for Fold {
        members,
        table,
        oddities,
    } in fold(&plans)
    {
        let members = Vec::from_iter(members.iter().map(|&at| with_text[at]));
        let mut values = unlike_the_others(&oddities);
        if members.len() < FEWEST_FOLDED {
            rows.extend(members.into_iter().map(|at| alone(at, values.clone())));
        } else {
            values += &values_by_unit(&table, |at| &shown[with_text[at]].id);
            rows.push(together(&members, values));
        }
    }

    for members in group(others, |&at| (looks(shown[at]), &shown[at].reasons)) {
        let first = shown[members[0]];
        let has_changes = first
            .verdict
            .shown_plan()
            .is_some_and(|plan| plan.has_changes);
        if has_changes || first.identity.is_none() || members.len() < FEWEST_FOLDED_WITHOUT_CHANGES
        {
            rows.extend(members.into_iter().map(|at| alone(at, String::new())));
        } else {
            rows.push(together(&members, String::new()));
        }
    }
    rows.sort_by_key(|(at, _)| *at);
    rows.into_iter().map(|(_, row)| row).collect()
}

fn unlike_the_others(oddities: &[(String, String)]) -> String {
    let line = |(place, value): &(String, String)| {
        format!(
            "{INDENT}{} {place} = {}\n",
            style("unlike the others:").yellow(),
            truncate_str(value.trim(), 2 * WIDEST_COLUMN, "…")
        )
    };
    oddities.iter().take(MOST_TABLE_ROWS).map(line).collect()
}

pub(super) fn values_by_unit<'i>(table: &Table, id: impl Fn(usize) -> &'i str) -> String {
    values_in_columns(table, id, MOST_TABLE_ROWS, WIDEST_COLUMN)
}

pub(super) fn values_in_columns<'i>(
    table: &Table,
    id: impl Fn(usize) -> &'i str,
    most_rows: usize,
    widest: usize,
) -> String {
    if table.places.is_empty() {
        return String::new();
    }
    let mut lines = vec![[&[String::new()], &table.places[..]].concat()];
    for (members, values) in table.rows.iter().take(most_rows) {
        let ids = Vec::from_iter(members.iter().map(|&at| id(at)));
        lines.push([&[some_of(&ids, most_rows / 4)], &values[..]].concat());
    }
    for column in 1..lines[0].len() {
        drop_common_start(&mut lines[1..], column, widest);
    }
    let width = |column: usize| {
        lines
            .iter()
            .map(|line| measure_text_width(&line[column]))
            .max()
            .unwrap_or(0)
            .min(widest)
    };
    let widths = Vec::from_iter((0..lines[0].len()).map(width));
    let mut text = String::new();
    for line in &lines {
        let cells = line.iter().zip(&widths).map(|(cell, &width)| {
            pad_str(
                cell.trim(),
                width,
                Alignment::Left,
                (measure_text_width(cell.trim()) > width).then_some("…"),
            )
        });
        text += format!("{INDENT}  {}", Vec::from_iter(cells).join("   ")).trim_end();
        text += "\n";
    }
    if table.rows.len() > most_rows {
        text += &format!("{INDENT}  and {} more\n", table.rows.len() - most_rows);
    }
    text
}

/// Values that are cut must not look alike.
fn drop_common_start(rows: &mut [Vec<String>], column: usize, widest: usize) {
    const KEPT: usize = 8;
    let cells = Vec::from_iter(
        rows.iter()
            .map(|row| Vec::from_iter(row[column].trim().chars())),
    );
    if cells.iter().all(|cell| cell.len() <= widest) {
        return;
    }
    let is_common = |&at: &usize| cells.iter().all(|cell| cell.get(at) == cells[0].get(at));
    let common = (0..cells[0].len()).take_while(is_common).count();
    for (row, cell) in rows.iter_mut().zip(&cells).filter(|_| common > KEPT) {
        row[column] = format!("…{}", String::from_iter(&cell[common - KEPT..]));
    }
}

/// What the policies said of the plans with changes, each saying once.
fn remarks(shown: &[&Outcome]) -> String {
    let changing = shown
        .iter()
        .filter(|it| it.verdict.shown_plan().is_some_and(|plan| plan.has_changes));
    let all =
        changing.flat_map(|&outcome| outcome.remarks.iter().map(move |remark| (remark, outcome)));
    let groups = group(all, |(remark, _)| *remark);
    let mut text = String::new();
    for same in groups.iter().take(MOST_TABLE_ROWS) {
        let (policy, said) = same[0].0;
        let ids = Vec::from_iter(same.iter().map(|(_, outcome)| outcome.id.as_str()));
        text += &format!(
            "\n  {} of {}:\n",
            style(policy).bold(),
            some_of(&ids, FEWEST_FOLDED)
        );
        let lines = Vec::from_iter(said.lines().filter(|line| !line.trim().is_empty()));
        text.extend(
            lines
                .iter()
                .take(MOST_REMARK_LINES)
                .map(|line| format!("{INDENT}{line}\n")),
        );
        if lines.len() > MOST_REMARK_LINES {
            text += &format!(
                "{INDENT}and {} more lines\n",
                lines.len() - MOST_REMARK_LINES
            );
        }
    }
    if groups.len() > MOST_TABLE_ROWS {
        text += &format!(
            "\n  A report has {} more remarks of policies.\n",
            groups.len() - MOST_TABLE_ROWS
        );
    }
    text
}
