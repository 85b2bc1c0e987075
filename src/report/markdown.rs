//! A pull request's comment or a job's summary: the gravest first, and as much as fits.

use super::document::{Document, Entry};
use super::folding::{Fold, Table, group};
use super::markup::{code_block, code_cell, code_span, one_line, xml};
use super::summary::{plural, some_of};
use super::wording::{Gravity, fold_entries};
use crate::engine::Action;

/// By this first line a pipeline finds its earlier comment.
pub const COMMENT_MARK: &str = "<!-- tfgraph -->";

const MOST_NAMED: usize = 6;
const LEFTOVERS: &str = "Left over from earlier merges\n\nThis pull request has not changed these, and is no review of them.";

/// GitHub's limit for a comment. Bytes are counted, of which a character has at least one.
const LIMIT: usize = 65_536;
/// For the closing line, which says what was left out.
const RESERVE: usize = 600;
/// A plan cut shorter than this tells nothing.
const SHORTEST_PLAN: usize = 1500;
const LONGEST_ERROR: usize = 3000;
const LONGEST_LINE: usize = 400;

struct Comment {
    text: String,
    left_out: Vec<String>,
}

impl Comment {
    fn room(&self) -> usize {
        (LIMIT - RESERVE).saturating_sub(self.text.len())
    }

    /// Adds the items that fit into `room`, under their heading.
    fn section(
        &mut self,
        heading: &str,
        what: &str,
        room: usize,
        items: impl IntoIterator<Item = String>,
    ) {
        let (mut body, mut missing) = (String::new(), 0);
        for item in items {
            match heading.len() + body.len() + item.len() < room {
                true => body += &item,
                false => missing += 1,
            }
        }
        if !body.is_empty() {
            self.text += &format!("{heading}{body}\n");
        }
        self.left_out
            .extend((missing > 0).then(|| format!("{missing} of the {what}")));
    }
}

fn shorten(text: &str) -> String {
    let end = text.floor_char_boundary(LONGEST_LINE);
    format!(
        "{}{}",
        &text[..end],
        if end < text.len() { "…" } else { "" }
    )
}

/// At most about `most` bytes, with a last line that says how much is missing.
fn clip(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(most);
    let end = text[..end].rfind('\n').unwrap_or(end);
    format!(
        "{}\n… left out: {} more lines",
        &text[..end],
        text[end..].trim_start_matches('\n').lines().count()
    )
}

/// Moves each sign into the first column, where a `diff` block colours it.
fn as_diff(plan: &str) -> String {
    let line = |line: &str| match line.trim_start().split_once(' ') {
        Some((sign @ ("+" | "-" | "~"), rest)) => {
            format!(
                "{sign}{} {rest}\n",
                &line[..line.len() - line.trim_start().len()]
            )
        }
        _ => format!("{line}\n"),
    };
    plan.lines().map(line).collect()
}

fn destructions(entry: &Entry) -> Vec<String> {
    let listed = entry
        .resources
        .iter()
        .filter(|resource| resource.destroys())
        .map(|resource| {
            let verb = match resource.action {
                Action::Delete => "destroy",
                _ if resource.uncertain => "may replace",
                _ => "replace",
            };
            format!("**{verb}** {}", code_span(&shorten(&resource.address)))
        });
    // A plan that ran remotely has counts only.
    let counted = entry
        .changes
        .filter(|it| it.destroy > 0 && entry.resources.is_empty());
    listed
        .chain(counted.map(|it| format!("**destroy** {} resources", it.destroy)))
        .collect()
}

/// Each saying once, after all the units of which it is said.
fn list_by_unit(entries: &[&Entry], sayings: impl Fn(&Entry) -> Vec<String>) -> Vec<String> {
    let all = entries.iter().flat_map(|entry| {
        sayings(entry)
            .into_iter()
            .map(|saying| (saying, code_span(&entry.id)))
    });
    let item = |same: Vec<(String, String)>| {
        let ids = Vec::from_iter(same.iter().map(|(_, id)| id.as_str()));
        format!("- {}: {}\n", ids.join(", "), same[0].0)
    };
    group(all, |(saying, _)| saying.clone())
        .into_iter()
        .map(item)
        .collect()
}

fn moves(entry: &Entry) -> Vec<String> {
    let moved = entry.resources.iter().filter_map(|resource| {
        let [old, new] =
            [resource.moved_from.as_ref()?, &resource.address].map(|it| code_span(&shorten(it)));
        Some(format!("{old} to {new}"))
    });
    moved.collect()
}

/// For units that end alike.
fn row(entries: &[&Entry], oddities: &[(String, String)]) -> String {
    let first = entries[0];
    let reasons = group(entries.iter().flat_map(|it| &it.reasons), |it| *it);
    let notes = group(entries.iter().flat_map(|it| &it.notes), |it| *it);
    let mut why = Vec::new();
    for texts in [reasons, notes] {
        why.extend(
            texts
                .iter()
                .take(3)
                .map(|same| code_cell(&shorten(same[0]))),
        );
        why.extend((texts.len() > 3).then(|| format!("and {} more", texts.len() - 3)));
    }
    let speculative = if first.speculative {
        " (speculative)"
    } else {
        ""
    };
    let places = Vec::from_iter(oddities.iter().map(|(place, _)| code_cell(&shorten(place))));
    let odd = if places.is_empty() {
        String::new()
    } else {
        format!("<br>**unlike the others** at {}", some_of(&places, 3))
    };
    let ids = Vec::from_iter(entries.iter().map(|it| code_cell(&it.id)));
    format!(
        "| {} | {}{speculative}{odd} | {} |\n",
        some_of(&ids, MOST_NAMED),
        first.summary(),
        why.join("<br>")
    )
}

/// One row for each change, and one for the units without a plan that have the same to say.
fn rows(entries: &[&Entry], folds: &[Fold]) -> Vec<String> {
    let looks = |fold: &&Fold| {
        let first = entries[fold.members[0]];
        let own = (first.plan.is_some() || first.has_changes).then_some(fold.members[0]);
        (own, first.summary(), &first.reasons, &first.notes)
    };
    let members = |same: &[&Fold]| {
        Vec::from_iter(
            same.iter()
                .flat_map(|fold| &fold.members)
                .map(|&at| entries[at]),
        )
    };
    group(folds, looks)
        .iter()
        .map(|same| row(&members(same), &same[0].oddities))
        .collect()
}

fn values_by_unit(table: &Table, entries: &[&Entry]) -> String {
    let cells = |texts: &[String]| {
        String::from_iter(
            texts
                .iter()
                .map(|text| format!(" {} |", code_cell(&shorten(text.trim())))),
        )
    };
    let mut text = format!(
        "| Unit |{}\n|---|{}\n",
        cells(&table.places),
        "---|".repeat(table.places.len())
    );
    for (members, values) in &table.rows {
        let ids = Vec::from_iter(members.iter().map(|&at| code_cell(&entries[at].id)));
        text += &format!("| {} |{}\n", ids.join(", "), cells(values));
    }
    if table.left_out > 0 {
        text += &format!(
            "\nThe old values also differ at {} more.\n",
            plural(table.left_out, "place")
        );
    }
    text
}

/// `most` is for the plan, and again for the names and values beside it.
fn folded_plan(entries: &[&Entry], fold: &Fold, most: usize) -> Option<String> {
    let first = entries[fold.members[0]];
    let plan = code_block("diff", &as_diff(&clip(first.plan.as_deref()?, most)));
    let (name, others) = match fold.members.len() {
        1 => (
            format!("<code>{}</code>", xml(&one_line(&first.id))),
            String::new(),
        ),
        count if fold.table.places.is_empty() => {
            let ids = Vec::from_iter(fold.members.iter().map(|&at| code_span(&entries[at].id)));
            (
                plural(count, "unit"),
                format!("The same change in {}.\n\n", ids.join(", ")),
            )
        }
        count => {
            let table = clip(&values_by_unit(&fold.table, entries), most)
                .replace("\n… left out", "\n\n… left out");
            (
                plural(count, "unit"),
                format!("{table}\n\nAs in {}:\n\n", code_span(&first.id)),
            )
        }
    };
    Some(format!(
        "<details><summary>{name}: {}</summary>\n\n{others}{plan}\n</details>\n\n",
        first.summary()
    ))
}

/// What many units' policies say alike is shown once.
fn remarks(document: &Document) -> Vec<String> {
    let all = document
        .units
        .iter()
        .flat_map(|entry| entry.policies.iter().map(move |remark| (remark, entry)));
    let item = |same: Vec<((&String, &String), &Entry)>| {
        let (policy, said) = same[0].0;
        let ids = Vec::from_iter(same.iter().map(|(_, entry)| code_span(&entry.id)));
        format!(
            "{} of {}:\n\n{}\n",
            code_span(policy),
            some_of(&ids, MOST_NAMED),
            code_block("text", &clip(said, LONGEST_ERROR))
        )
    };
    group(all, |(remark, _)| *remark)
        .into_iter()
        .map(item)
        .collect()
}

/// Its further lines are a block to paste.
fn warning(text: &str) -> String {
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    let item = format!("- {}\n", code_span(&shorten(first)));
    if rest.is_empty() {
        return item;
    }
    format!(
        "{item}\n{}\n",
        code_block("text", &clip(rest, LONGEST_ERROR))
    )
}

/// An error that many entries share is shown once.
fn errors(document: &Document) -> Vec<String> {
    let mut groups: Vec<(String, Vec<&str>)> = Vec::new();
    for entry in document.entries().filter(|entry| !entry.errors.is_empty()) {
        let text = entry.error_text();
        match groups.iter_mut().find(|(known, _)| *known == text) {
            Some((_, ids)) => ids.push(&entry.id),
            None => groups.push((text, vec![&entry.id])),
        }
    }
    let block = |text: &str| code_block("text", &clip(text, LONGEST_ERROR));
    let shared = groups.iter().map(|(text, ids)| {
        let more = if ids.len() > 1 {
            format!(" and {} more", ids.len() - 1)
        } else {
            String::new()
        };
        format!("In {}{more}:\n\n{}\n", code_span(ids[0]), block(text))
    });
    document
        .errors
        .iter()
        .map(|error| block(error))
        .chain(shared)
        .collect()
}

pub fn markdown(document: &Document) -> String {
    let text = format!(
        "{COMMENT_MARK}\n## {}: {}\n\n{}\n\n",
        document.title(),
        document.headline(),
        document.totals()
    );
    let mut comment = Comment {
        text,
        left_out: Vec::new(),
    };
    if let Some(behind) = document.behind() {
        comment.text += &format!("**⚠️ Out of date:** {}\n\n", code_span(&shorten(behind)));
    }
    let is_shown = |entry: &&Entry| entry.gravity() != Gravity::Clean || !entry.notes.is_empty();
    let mut entries: Vec<&Entry> = document.entries().filter(is_shown).collect();
    entries.sort_by_key(|entry| entry.gravity());

    let destroyed = list_by_unit(&entries, destructions);
    comment.section(
        "### ⚠️ Destroys\n\n",
        "destroyed resources",
        comment.room() * 3 / 4,
        destroyed,
    );
    let warnings = document
        .warnings
        .iter()
        .filter(|it| Some(*it) != document.behind());
    let warnings = warnings.map(|it| warning(it));
    comment.section("### Warnings\n\n", "warnings", comment.room() / 2, warnings);
    comment.section(
        "### Errors\n\n",
        "errors",
        comment.room() / 2,
        errors(document),
    );
    let drifted = list_by_unit(&entries, |entry| {
        entry
            .drift
            .iter()
            .map(|it| code_span(&shorten(&it.address)))
            .collect()
    });
    comment.section(
        "### Changed outside the code\n\n",
        "drifted resources",
        comment.room() / 2,
        drifted,
    );
    let moves = list_by_unit(&entries, moves);
    comment.section("### Moves\n\n", "moves", comment.room() / 2, moves);
    let mut folds = fold_entries(&entries);
    // The odd one comes after those from which it differs.
    folds.sort_by_key(|fold| {
        (
            entries[fold.members[0]].leftover,
            entries[fold.members[0]].gravity(),
            !fold.oddities.is_empty(),
        )
    });
    let (own, leftovers) =
        folds.split_at(folds.partition_point(|fold| !entries[fold.members[0]].leftover));
    for (title, folds) in [("Units", own), (LEFTOVERS, leftovers)] {
        let heading = format!("### {title}\n\n| Unit | Result | Why |\n|---|---|---|\n");
        comment.section(
            &heading,
            "units",
            comment.room() * 3 / 4,
            rows(&entries, folds),
        );
    }
    let remarks = remarks(document);
    if remarks.len() > MOST_NAMED {
        let before = comment.text.len();
        let heading = format!(
            "### Policies\n\n<details><summary>{} remarks</summary>\n\n",
            remarks.len()
        );
        comment.section(&heading, "policies' remarks", comment.room() / 3, remarks);
        comment.text += if comment.text.len() > before {
            "</details>\n\n"
        } else {
            ""
        };
    } else {
        comment.section(
            "### Policies\n\n",
            "policies' remarks",
            comment.room() / 3,
            remarks,
        );
    }

    let lengths = folds.iter().flat_map(|fold| {
        let table =
            (!fold.table.places.is_empty()).then(|| values_by_unit(&fold.table, &entries).len());
        entries[fold.members[0]]
            .plan
            .as_ref()
            .map(String::len)
            .into_iter()
            .chain(table)
    });
    let names: usize = folds
        .iter()
        .filter(|it| it.members.len() > 1)
        .flat_map(|it| &it.members)
        .map(|&at| entries[at].id.len() + 4)
        .sum();
    let most = fair_share(lengths.collect(), comment.room().saturating_sub(names));
    let plans = folds
        .iter()
        .filter_map(|fold| folded_plan(&entries, fold, most));
    comment.section("### Plans\n\n", "plans", comment.room(), plans);
    if !comment.left_out.is_empty() {
        let all = comment.left_out.join(", ");
        comment.text +=
            &format!("**Left out to fit: {all}.** The HTML and JSON reports have everything.\n");
    }
    comment.text
}

/// The length to cut plans at, so that the short ones stay whole and the long ones share the rest.
fn fair_share(mut lengths: Vec<usize>, room: usize) -> usize {
    const FRAME: usize = 400;
    lengths.sort_unstable();
    let mut room = room.saturating_sub(lengths.len() * FRAME);
    for (at, &length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - at);
        if length > share {
            return share.max(SHORTEST_PLAN);
        }
        room -= length;
    }
    usize::MAX
}
