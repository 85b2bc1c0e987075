//! A pull request's comment or a job's summary: the gravest first, and as much as fits.

use super::document::{Document, Entry};
use super::markup::{code_block, code_cell, code_span, one_line, xml};
use super::wording::Gravity;
use crate::engine::Action;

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
    let id = code_span(&entry.id);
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
            format!(
                "- {id}: **{verb}** {}\n",
                code_span(&shorten(&resource.address))
            )
        });
    // A plan that ran remotely has counts only.
    let counted = entry
        .changes
        .filter(|it| it.destroy > 0 && entry.resources.is_empty());
    listed
        .chain(counted.map(|it| format!("- {id}: **destroy** {} resources\n", it.destroy)))
        .collect()
}

fn moves(entry: &Entry) -> impl Iterator<Item = String> {
    entry.resources.iter().filter_map(|resource| {
        let [old, new] =
            [resource.moved_from.as_ref()?, &resource.address].map(|it| code_span(&shorten(it)));
        Some(format!("- {}: {old} to {new}\n", code_span(&entry.id)))
    })
}

fn row(entry: &Entry) -> String {
    let reasons = entry
        .reasons
        .iter()
        .take(3)
        .chain(entry.notes.iter().take(3))
        .map(|it| code_cell(&shorten(it)));
    let more = (entry.reasons.len() > 3).then(|| format!("and {} more", entry.reasons.len() - 3));
    let why = reasons.chain(more).collect::<Vec<_>>().join("<br>");
    let speculative = if entry.speculative {
        " (speculative)"
    } else {
        ""
    };
    format!(
        "| {} | {}{speculative} | {why} |\n",
        code_cell(&entry.id),
        entry.summary()
    )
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
        "<!-- tfgraph -->\n## {}: {}\n\n{}\n\n",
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

    let destroyed = entries.iter().flat_map(|entry| destructions(entry));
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
    let drifted = entries.iter().flat_map(|entry| {
        entry.drift.iter().map(|it| {
            format!(
                "- {}: {}\n",
                code_span(&entry.id),
                code_span(&shorten(&it.address))
            )
        })
    });
    comment.section(
        "### Changed outside the code\n\n",
        "drifted resources",
        comment.room() / 2,
        drifted,
    );
    let moves = entries.iter().flat_map(|entry| moves(entry));
    comment.section("### Moves\n\n", "moves", comment.room() / 2, moves);
    let heading = "### Units\n\n| Unit | Result | Why |\n|---|---|---|\n";
    comment.section(
        heading,
        "units",
        comment.room() * 3 / 4,
        entries.iter().map(|entry| row(entry)),
    );

    let plans: Vec<_> = entries
        .iter()
        .filter_map(|entry| Some((entry, entry.plan.as_deref()?)))
        .collect();
    let most = fair_share(
        plans.iter().map(|(_, plan)| plan.len()).collect(),
        comment.room(),
    );
    let plans = plans.iter().map(|(entry, plan)| {
        let title = format!(
            "<code>{}</code>: {}",
            xml(&one_line(&entry.id)),
            entry.summary()
        );
        format!(
            "<details><summary>{title}</summary>\n\n{}\n</details>\n\n",
            code_block("diff", &as_diff(&clip(plan, most)))
        )
    });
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
