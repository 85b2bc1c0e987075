//! `apply --reviewed`: whether a fresh plan does only what a report showed.

mod context;
mod shape;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

pub use context::ReviewContext;
pub use shape::Digester;

use self::shape::Comparer;
use super::binding::{Analysis, identity};
use super::context::UnitContext;
use super::plan::Entry;
use super::{Action, Change, Identity};
use crate::analysis::Summary;
use crate::base::{Diagnostic, Result};

/// By unit id.
pub type Review = BTreeMap<String, Reviewed>;

#[derive(Clone)]
pub struct Reviewed {
    /// As in the JSON document.
    pub status: String,
    pub identity: Option<Identity>,
    pub changes: Vec<Change>,
}

impl Reviewed {
    fn context(&self) -> Option<&ReviewContext> {
        self.identity.as_ref()?.context.as_ref()
    }

    /// Those reports have neither old values nor a context.
    pub(super) fn is_from_first_release(&self) -> bool {
        self.context().is_none() && self.changes.iter().any(|it| it.action != Action::Keep)
    }
}

fn refusal(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(message).hint("review a new report: `tfgraph build --report json=FILE`")
}

/// Whether the report has a plan for the unit, if it has the unit at all.
pub(super) fn check_status(review: &Review, id: &str) -> Result<()> {
    match review.get(id).map(|reviewed| reviewed.status.as_str()) {
        None | Some("planned" | "cached") => Ok(()),
        Some(status) => Err(refusal(format!(
            "it is `{status}` in the report, so nobody saw its plan"
        ))),
    }
}

/// Whether the report is about this state and this code.
pub(super) fn check_identity(reviewed: &Reviewed, summary: &Summary) -> Result<()> {
    let fresh = identity(summary);
    match &reviewed.identity {
        Some(seen) if seen.state != fresh.state => Err(refusal(format!(
            "the report is about the state {}, not {}",
            seen.state, fresh.state
        ))),
        Some(seen) if seen.configuration == fresh.configuration => Ok(()),
        _ => Err(refusal("its configuration is not the one in the report")),
    }
}

/// What the report says of a unit that is about to be changed.
fn entry_for<'r>(review: &'r Review, id: &str, summary: &Summary) -> Result<&'r Reviewed> {
    check_status(review, id)?;
    let reviewed = review.get(id);
    let reviewed = reviewed.ok_or_else(|| refusal("it has changes, and is not in the report"))?;
    check_identity(reviewed, summary)?;
    Ok(reviewed)
}

/// Holds what `moved` blocks would do to a unit's state to the report.
pub(super) fn compare_moves(
    review: &Review,
    id: &str,
    summary: &Summary,
    moves: &[Change],
) -> Result<()> {
    fn essence(change: &Change) -> (&String, &Option<String>, &String) {
        (&change.address, &change.moved_from, &change.values)
    }
    let reviewed = entry_for(review, id, summary)?;
    let seen: BTreeSet<_> = reviewed.changes.iter().map(essence).collect();
    let unseen = moves.iter().filter(|it| !seen.contains(&essence(it)));
    let lines: Vec<String> = unseen
        .map(|it| format!("the move to {} is not in the report", it.address))
        .collect();
    if lines.is_empty() {
        return Ok(());
    }
    Err(refusal("its moves are not the reviewed ones").detail(lines.join("\n")))
}

/// Holds to the report what can be told without a plan, for a unit whose hooks run before that.
pub(super) fn compare_before_hooks(
    review: &Review,
    unit: &UnitContext,
    analysis: &Analysis,
) -> Result<()> {
    let reviewed = entry_for(review, unit.id(), analysis.summary())?;
    let Some(context) = reviewed.context() else {
        return Ok(());
    };
    refuse_for(context.deviations(unit, analysis, &comparer(unit, Some(context)))?)
}

fn comparer<'u>(unit: &'u UnitContext, context: Option<&ReviewContext>) -> Comparer<'u> {
    let digester = Digester {
        mask: &unit.mask,
        hash: unit.run.hash(),
    };
    Comparer {
        has_same_key: context.is_some_and(|context| context.has_key(&digester)),
        digester,
    }
}

fn refuse_for(objections: Vec<String>) -> Result<()> {
    if objections.is_empty() {
        return Ok(());
    }
    Err(refusal("its plan is not the reviewed one").detail(objections.join("\n")))
}

/// Holds a fresh plan, given as the engine's JSON, to the report.
pub(super) fn compare(
    review: &Review,
    unit: &UnitContext,
    analysis: &Analysis,
    json: &Json,
) -> Result<()> {
    let reviewed = entry_for(review, unit.id(), analysis.summary())?;
    let context = reviewed.context();
    let comparer = comparer(unit, context);
    let mut listed: BTreeMap<&str, Vec<&Change>> = BTreeMap::new();
    for change in &reviewed.changes {
        listed.entry(&change.address).or_default().push(change);
    }
    let secrets = analysis.secrets(unit);
    let mut objections = Vec::new();
    for entry in Entry::all_changes(json) {
        let Some(fresh) = Change::read(&entry, &secrets, &comparer.digester) else {
            continue;
        };
        let address = &fresh.address;
        // Instances whose keys are secret share one address. Version 1 masked all of an address.
        let candidates = listed.get(address.as_str());
        let candidates = candidates.or_else(|| listed.get(unit.mask.text(address).as_str()));
        let candidates = candidates.map_or(&[][..], Vec::as_slice).iter();
        let found: Option<Vec<String>> = candidates
            .map(|seen| objection(&comparer, seen, &fresh, &entry))
            .collect();
        if let Some(found) = found {
            let first = found.into_iter().next();
            objections.push(format!(
                "{address}{}",
                first.unwrap_or_else(|| " is not in the report".into())
            ));
        }
    }
    if let Some(context) = context {
        objections.extend(context.deviations(unit, analysis, &comparer)?);
    }
    refuse_for(objections)
}

/// What follows the change's address in the sentence that refuses it.
fn objection(comparer: &Comparer, seen: &Change, fresh: &Change, entry: &Entry) -> Option<String> {
    let is_milder = matches!(
        (seen.action, fresh.action),
        (Action::Replace, Action::Update) | (Action::Replace | Action::Update, Action::Keep)
    );
    let has_same_origin = seen.imported == fresh.imported && seen.moved_from == fresh.moved_from;
    if !(seen.action == fresh.action || is_milder) || !has_same_origin {
        let name = |change: &Change| format!("{:?}", change.action).to_lowercase();
        return Some(format!(
            ": the report says {}, and the plan says {}",
            name(seen),
            name(fresh)
        ));
    }
    let parse = |text: &str| serde_json::from_str::<Json>(text).unwrap_or_default();
    let change = entry.change;
    if let Some(path) = comparer.deviation(
        &parse(&seen.values),
        &change["after"],
        &change["after_unknown"],
    ) {
        return Some(format!("{path} has another value"));
    }
    // A report of version 1 has no old values.
    let before = Some(parse(&seen.before)).filter(|before| !before.is_null())?;
    comparer.other_start(&before, entry)
}
