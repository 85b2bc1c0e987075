//! Plans as a person sees them before agreeing.

use std::collections::HashMap;
use std::io::{IsTerminal, stdout};
use std::path::Path;

use console::style;

use super::actions::fold;
use super::defuse::{defuse, in_actions};
use super::document::Document;
use super::rows::{table, values_in_columns};
use super::stream::raw_err;
use super::summary::{counts, failures, plan_in_color, plural};
use super::wording::fold_entries;
use super::{Level, confirm, draw, err, out};
use crate::change::Proposal;
use crate::process::Cancel;
use crate::run::{Outcome, Report, Verdict};

/// A question must not be about a plan that went into a file.
pub(super) fn goes_to_stderr(json: bool, ask: bool) -> bool {
    json || ask && !stdout().is_terminal()
}

pub(super) fn shown(proposal: &Proposal, to_stderr: bool, ask: bool) -> String {
    let Proposal {
        id,
        text,
        plan,
        empty_state,
    } = proposal;
    let color = has_color(to_stderr);
    let title = style(format!("── {id} ──")).bold().force_styling(color);
    let mut shown = match in_actions() && !ask {
        true => fold(&format!("{id}: {}", counts(plan, false)), text),
        false => defuse(&format!("\n{title}\n{}", plan_in_color(text, color))).into_owned(),
    };
    shown.extend(
        empty_state
            .iter()
            .map(|address| empty_state_warning(id, address, to_stderr)),
    );
    shown
}

fn has_color(to_stderr: bool) -> bool {
    if to_stderr {
        console::colors_enabled_stderr()
    } else {
        console::colors_enabled()
    }
}

fn empty_state_warning(id: &str, address: &str, to_stderr: bool) -> String {
    let warning =
        format!("The state of {id} is EMPTY ({address}), so everything in it will be created.");
    format!(
        "\n{}\n",
        style(defuse(&warning))
            .yellow()
            .bold()
            .force_styling(has_color(to_stderr))
    )
}

/// Shows all the plans of a build and asks once. Where none has changes, there is nothing to ask.
pub fn agrees_to_preview(
    report: &Report,
    document: &Document,
    root: &Path,
    json: bool,
    cancel: &Cancel,
) -> bool {
    let to_stderr = goes_to_stderr(json, true);
    let mut plans = Vec::new();
    let outcomes: HashMap<&str, &Outcome> = report
        .outcomes
        .iter()
        .map(|it| (it.id.as_str(), it))
        .collect();
    let changing = Vec::from_iter(document.units.iter().filter(|entry| entry.has_changes));
    for fold in fold_entries(&changing) {
        let entry = changing[fold.members[0]];
        let ids = Vec::from_iter(fold.members.iter().map(|&at| changing[at].id.as_str()));
        let Some(plan) = outcomes.get(ids[0]).and_then(|it| it.verdict.plan()) else {
            continue;
        };
        let proposal = Proposal {
            id: &ids.join(", "),
            text: entry.plan.as_deref().unwrap_or_default(),
            plan,
            empty_state: None,
        };
        let mut text = shown(&proposal, to_stderr, true);
        text += &defuse(&values_in_columns(
            &fold.table,
            |at| &changing[at].id,
            usize::MAX,
            usize::MAX,
        ));
        for entry in fold.members.iter().map(|&at| changing[at]) {
            let is_new = outcomes.get(entry.id.as_str()).is_some_and(|it| it.is_new);
            text.extend(
                entry
                    .state
                    .iter()
                    .filter(|_| is_new)
                    .map(|address| empty_state_warning(&entry.id, address, to_stderr)),
            );
        }
        plans.push(text);
    }
    if plans.is_empty() {
        return true;
    }
    let color = console::colors_enabled_stderr();
    let text = format!("{}\n{}", plans.concat(), defuse(&table(report)));
    if to_stderr {
        raw_err(&text)
    } else {
        out(&text)
    }
    for notice in &report.notices {
        err(&draw(Level::Warning, None, notice, None, color));
    }
    err(&failures(report, root, color));
    let has_no_plan =
        |it: &&Outcome| matches!(it.verdict, Verdict::Deferred) || it.verdict.is_failure();
    let unseen = report.outcomes.iter().filter(has_no_plan).count();
    if unseen > 0 {
        err(&format!(
            "No plan yet for {}; you are asked again before any of them changes.\n",
            plural(unseen, "unit")
        ));
    }
    confirm(
        &format!(
            "Apply all this to {} ({})?",
            plural(changing.len(), "unit"),
            document.counted_changes()
        ),
        cancel,
    )
}
